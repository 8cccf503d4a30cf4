"""Reading ROS 1 and ROS 2 bags, and writing MCAP."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from defeat_ros.errors import InputError, one_line
from defeat_ros.messages.store import TF, TYPES, Message, deserialise, serialise

SUFFIXES = (".bag", ".mcap", ".db3")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").exists() or any(each.suffix in SUFFIXES for each in path.iterdir())
    return path.suffix in SUFFIXES


class Bag:
    """Only standard types are ever parsed, so embedded definitions may be absent or unreadable."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._parts = [path]
        if path.is_dir() and not (path / "metadata.yaml").exists():
            self._parts = sorted(
                (each for each in path.iterdir() if each.suffix in SUFFIXES),
                key=lambda each: (len(each.name), each.name),
            )
        self.topics: dict[str, str] = {}
        """The type of each topic that has messages."""
        self.counts: Counter[str] = Counter()
        for part in self._parts:
            with self._open(part) as (reader, _):
                for connection in reader.connections:
                    if connection.msgcount:
                        self.topics[connection.topic] = connection.msgtype
                        self.counts[connection.topic] += connection.msgcount

    @contextlib.contextmanager
    def _open(self, part: Path) -> Iterator[tuple[Any, Callable[[Any, str], Message]]]:
        try:
            if part.suffix == ".bag" and part.is_file():
                types = get_typestore(Stores.ROS1_NOETIC)
                types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
                with rosbag1.Reader(part) as old:
                    yield old, types.deserialize_ros1
            else:
                with rosbag2.Reader(part) as reader:
                    yield reader, deserialise
        except Exception as error:  # Each container, compressor and parser has errors of its own.
            raise InputError(f"cannot read the bag {part}: {one_line(error)}") from error

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Message]]:
        """Topic, time of recording in nanoseconds, and message."""
        for part in self._parts:
            with self._open(part) as (reader, parse):
                if connections := [each for each in reader.connections if each.topic in topics]:
                    for connection, time, data in reader.messages(connections):
                        yield connection.topic, time, parse(data, connection.msgtype)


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
                    topic, message.__msgtype__, typestore=TYPES, offered_qos_profiles=offered
                )
            writer.write(connections[topic], time, serialise(message))

        yield write
