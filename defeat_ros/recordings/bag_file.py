"""One file of a bag: MCAP, SQLite or ROS 1; whole, compressed or damaged. The file itself is never written to."""

from __future__ import annotations

import contextlib
import logging
import shutil
import sqlite3
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError

from defeat_ros.errors import InputError, one_line
from defeat_ros.messages.store import IMAGE, TF, Message, deserialise, types
from defeat_ros.recordings import salvage
from defeat_ros.recordings.compression import ZSTD_MAGIC, cap_rosbags, decompress, decompress_file

log = logging.getLogger(__name__)

cap_rosbags()


def _current(kind: str) -> str:
    """Older ROS 1 bags have TF under its former type, which has the same fields."""
    return TF if kind == "tf/msg/tfMessage" else kind


def _from_ros1(data: bytes, kind: str) -> bytes:
    """The message as ROS 2 serialises it."""
    try:
        return types().ros1_to_cdr(data, kind)
    except (AssertionError, SerdeError):
        if kind != IMAGE:
            raise
        # librealsense writes its depth unit, a float32, after the pixels of every image.
        return types().ros1_to_cdr(data[:-4], kind)


class BagFile:
    """Each container, compressor and parser has errors of its own, which is why this catches them all."""

    def __init__(self, path: Path) -> None:
        self._name, self._is_ros1 = path, path.name.endswith((".bag", ".bag.active"))
        self.damage = ""
        self.counts: Counter[tuple[str, str]] = Counter()
        """Of the messages of each topic and type."""
        self._path = self._readable(path)
        try:
            with self._indexed() as reader:
                for each in reader.connections:
                    self.counts[each.topic, _current(each.msgtype)] += each.msgcount
            self._has_index = True
        except Exception:
            self._has_index = False
            self.counts = Counter((record[0], _current(record[1])) for record in self._read(None))

    def _readable(self, path: Path) -> Path:
        """A plain copy, if the file is compressed, or if SQLite's log holds messages that the file lacks."""
        journal = path.with_name(f"{path.name}-wal")
        if path.suffix != ".zstd" and not (journal.exists() and journal.stat().st_size):
            return path
        folder = Path(tempfile.mkdtemp(prefix="defeat_bag"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copy = folder / path.name.removesuffix(".zstd")
        if path.suffix == ".zstd":
            decompress_file(path, copy)
        else:
            for each in (path, journal):
                shutil.copyfile(each, folder / each.name)
            with contextlib.closing(sqlite3.connect(copy)) as database, contextlib.suppress(sqlite3.DatabaseError):
                database.execute("PRAGMA wal_checkpoint")
        return copy

    def _indexed(self) -> Any:
        return (rosbag1.Reader if self._is_ros1 else rosbag2.Reader)(self._path)

    def _read(self, topics: Collection[str] | None) -> Iterator[salvage.Record]:
        try:
            if not self._has_index:
                yield from (record for record in salvage.scan(self._path) if topics is None or record[0] in topics)
                return
            with self._indexed() as reader:
                for each, time, data in reader.messages(
                    [each for each in reader.connections if each.topic in (topics or ())]
                ):
                    yield each.topic, each.msgtype, time, data
        except Exception as error:
            self.damage = self.damage or one_line(error)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Message | InputError]]:
        if not any(topic in topics for topic, _ in +self.counts):
            return
        known = self.damage
        for topic, kind, time, data in self._read(topics):
            try:
                if self._is_ros1:
                    data = _from_ros1(data, _current(kind))
                elif data[:4] == ZSTD_MAGIC:
                    data = decompress(data)
                message = deserialise(data, _current(kind))
            except Exception as error:
                message = InputError(f"a message on {topic} is damaged: {one_line(error)}")
            yield topic, time, message
        if self.damage != known:
            self.warn()

    def warn(self) -> None:
        log.warning("%s is cut short or damaged (%s): only what comes before that is used", self._name, self.damage)
