"""Reading ROS 1 and ROS 2 bags, and writing MCAP."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import yaml
from rosbags import rosbag2
from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

from defeat_ros.errors import InputError
from defeat_ros.messages.store import Message, serialised_view, types
from defeat_ros.recordings.bag_file import BagFile
from defeat_ros.recordings.recording import BAG_SUFFIXES


def _files(path: Path) -> list[Path]:
    """Those that metadata.yaml lists. A recorder writes that last, so it may be missing or empty."""
    if not path.is_dir():
        return [path]
    try:
        names = yaml.safe_load((path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"][
            "relative_file_paths"
        ]
        listed = [path / Path(name).name for name in names]
    except (OSError, yaml.YAMLError, TypeError, KeyError):
        listed = []
    if listed and all(each.exists() for each in listed):
        return listed
    # Beside its compressed copy, which may be unfinished, a file counts once.
    found = [each for each in path.glob("[!.]*") if each.name.endswith(BAG_SUFFIXES)]
    found = [each for each in found if not (each.suffix == ".zstd" and each.with_suffix("").exists())]
    if len(found) < max(1, len(listed)):
        missing = next((each.name for each in listed if not each.exists()), "its files")
        raise InputError(f"cannot read the bag {path}: it lacks {missing}")
    return sorted(found, key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(20), each.name))


class Bag:
    """Only standard types are ever parsed, so embedded definitions may be absent or unreadable."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"there is no bag {path}")
        self.path, self._files = path, [BagFile(each) for each in _files(path)]
        self.topics: dict[str, str] = {}
        """The type of each topic that has messages."""
        self.counts: Counter[str] = Counter()
        for file in self._files:
            for (topic, kind), count in (+file.counts).items():
                self.topics[topic] = kind
                self.counts[topic] += count
        for file in self._files:
            if file.damage and not self.topics:
                raise InputError(f"cannot read the bag {path}: {file.damage}")
            if file.damage:
                file.warn()

    def entries(self, topics: Collection[str]) -> Iterator[tuple[str, int, Message | InputError]]:
        """Topic, time of recording in nanoseconds, and the message or why it cannot be parsed."""
        for file in self._files:
            yield from file.messages(topics)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Message]]:
        """The entries that can be parsed."""
        return (entry for entry in self.entries(topics) if not isinstance(entry[2], InputError))


_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


@contextlib.contextmanager
def write_bag(path: Path) -> Iterator[Callable[[str, int, Message], None]]:
    """Gives a function of topic, time and message. The bag embeds its message definitions."""
    connections: dict[str, Connection] = {}
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:

        def write(topic: str, time: int, message: Message) -> None:
            if topic not in connections:
                offered = [_LATCHED] if topic == "/tf_static" else []
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=types(), offered_qos_profiles=offered
                )
            writer.write(connections[topic], time, serialised_view(message))

        yield write
