"""Reading a bag's file from its start, without its index: what a recorder leaves when it loses power."""

from __future__ import annotations

import contextlib
import io
import os
import sqlite3
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rosbags.typesys.msg import normalize_msgtype

from defeat_ros.errors import InputError
from defeat_ros.recordings.compression import decompress_start

Record = tuple[str, str, int, bytes]
"""Topic, type, time of recording, and the serialised message."""
_MCAP, _SQLITE, _ROS1 = b"\x89MCAP0\r\n", b"SQLite format 3", b"#ROSBAG V2.0\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = range(2, 7)


def scan(path: Path) -> Iterator[Record]:
    """Every whole message up to the damage, at which it raises."""
    with path.open("rb") as file:
        start = file.read(16)
        if start.startswith(_MCAP):
            file.seek(len(_MCAP))
            yield from _mcap(file, {}, {}, outermost=True)
        elif start.startswith(_ROS1):
            file.seek(len(_ROS1))
            yield from _ros1(file, {})
            raise EOFError("it has no index")
        elif start.startswith(_SQLITE):
            yield from _sqlite(path)
        else:
            raise InputError("it is not MCAP, SQLite or a ROS 1 bag")


def _left(file: BinaryIO) -> int:
    here = file.tell()
    end = file.seek(0, os.SEEK_END)
    return end - file.seek(here)


def _take(file: BinaryIO, size: int) -> bytes:
    """A damaged length must not be allocated."""
    if size < 0 or size > _left(file):
        raise EOFError("it ends inside a record")
    return file.read(size)


def _numbers(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, _take(file, struct.calcsize(layout)))


def _sized(file: BinaryIO) -> bytes:
    return _take(file, *_numbers(file, "<I"))


def _mcap(
    file: BinaryIO, schemas: dict[int, str], channels: dict[int, tuple[str, str]], outermost: bool
) -> Iterator[Record]:
    while outermost or _left(file):
        opcode, size = _numbers(file, "<BQ")
        if opcode == _FOOTER:
            return
        if opcode == _CHUNK and outermost:
            _take(file, 28)
            compression, (length,) = _sized(file).decode(), _numbers(file, "<Q")
            content = decompress_start(file.read(min(length, _left(file))), compression)
            yield from _mcap(io.BytesIO(content), schemas, channels, outermost=False)
            continue
        if not opcode:
            raise EOFError("it ends in zeros")
        record = io.BytesIO(_take(file, size))
        if opcode == _SCHEMA:
            (number,) = _numbers(record, "<H")
            schemas[number] = _sized(record).decode()
        elif opcode == _CHANNEL:
            number, schema = _numbers(record, "<HH")
            channels[number] = _sized(record).decode(), schemas.get(schema, "")
        elif opcode == _MESSAGE:
            number, _, time, _ = _numbers(record, "<HIQQ")
            yield *channels[number], time, record.read()


def _fields(content: bytes) -> dict[bytes, bytes]:
    record, fields = io.BytesIO(content), {}
    while _left(record):
        name, _, value = _sized(record).partition(b"=")
        fields[name] = value
    return fields


def _ros1(file: BinaryIO, connections: dict[bytes, tuple[str, str]]) -> Iterator[Record]:
    while _left(file):
        fields = _fields(_sized(file))
        if fields[b"op"] == b"\x05":
            # The chunk that was being written declares no length.
            (length,), compression = _numbers(file, "<I"), fields[b"compression"].decode()
            if compression != "none":
                content = decompress_start(file.read(min(length or _left(file), _left(file))), compression)
                yield from _ros1(io.BytesIO(content), connections)
            continue
        data = _sized(file)
        if fields[b"op"] == b"\x07":
            connections[fields[b"conn"]] = fields[b"topic"].decode(), normalize_msgtype(_fields(data)[b"type"].decode())
        elif fields[b"op"] == b"\x02":
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            yield *connections[fields[b"conn"]], seconds * 10**9 + nanoseconds, data


def _sqlite(path: Path) -> Iterator[Record]:
    uri = f"{path.resolve().as_uri()}?immutable=1"
    with contextlib.closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
        # Otherwise SQLite refuses a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        topics = {number: (name, kind) for number, name, kind in database.execute("SELECT id, name, type FROM topics")}
        # One row a query: a cursor reads a row ahead, and would lose the last whole one.
        query, last = "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1", -1
        while row := database.execute(query, (last,)).fetchone():
            last, topic, time, data = row
            yield *topics[topic], time, data
