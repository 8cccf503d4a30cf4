"""Every container, whole and damaged, gives the frames that were recorded and is left as it was."""

import bz2
import shutil
import sqlite3

import lz4.frame
import numpy as np
import pytest
from mcap.writer import CompressionType, Writer
from rosbags import rosbag2
from rosbags.convert import convert

from defeat_ros.errors import InputError
from defeat_ros.messages import store
from defeat_ros.recordings import compression
from defeat_ros.recordings.compression import zstd
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings

CAMERA = "/camera/camera_info", "/camera/image_raw/compressed"


@pytest.fixture(scope="module")
def records(drive_bag):
    with rosbag2.Reader(drive_bag) as reader:
        return [
            (each.topic, each.msgtype, time, bytes(data))
            for each, time, data in reader.messages()
            if each.topic in CAMERA
        ]


def write_sqlite(path, records, mode=None):
    writer = rosbag2.Writer(path, version=8)
    if mode:
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        topics = {
            topic: writer.add_connection(topic, kind, typestore=store.types())
            for topic, kind in {each[:2] for each in records}
        }
        for topic, _, time, data in records:
            writer.write(topics[topic], time, data)
    return next(path.glob("*.db3*"))


def write_mcap(file, records, packing=CompressionType.ZSTD, chunk_size=100_000):
    """By MCAP's own library, and as Humble does it: without definitions. One topic is of a foreign kind."""
    file.parent.mkdir(exist_ok=True)
    writer = Writer(str(file), chunk_size, packing)
    writer.start("ros2")
    topics = {
        topic: writer.register_channel(topic, "cdr", writer.register_schema(kind, "", b""))
        for topic, kind in {each[:2] for each in records}
    }
    writer.add_message(
        writer.register_channel("/json", "json", writer.register_schema("Foreign", "ros2msg", b"?")), 0, b"{}", 0
    )
    for topic, _, time, data in records:
        writer.add_message(topics[topic], time, data, time)
    writer.finish()
    return file


def write_ros1(file, source, packing=None):
    file.parent.mkdir()
    convert([source], file, None, None, packing, "file", None, None, (), CAMERA, (), ())
    return file


def frames_of(path, drive_bag):
    """How many of the drive's frames it gives, all of which must be right."""
    before = {each: each.read_bytes() for each in (path if path.is_dir() else path.parent).iterdir()}
    frames = list(open_recording(path, Settings()))
    for ours, expected in zip(frames, open_recording(drive_bag, Settings()), strict=False):
        assert (ours.stamp, ours.camera) == (expected.stamp, expected.camera) and np.array_equal(ours.rgb, expected.rgb)
    assert before == {each: each.read_bytes() for each in (path if path.is_dir() else path.parent).iterdir()}
    return len(frames)


@pytest.mark.parametrize("mode", [None, rosbag2.CompressionMode.FILE, rosbag2.CompressionMode.MESSAGE])
def test_sqlite_as_a_folder_a_bare_file_and_without_metadata(drive_bag, records, tmp_path, mode, caplog):
    file = write_sqlite(tmp_path / "bag", records, mode)
    assert frames_of(file.parent, drive_bag) == frames_of(file, drive_bag) == 12
    (file.parent / "metadata.yaml").write_text("")
    assert frames_of(file.parent.rename(tmp_path / "take #2?"), drive_bag) == 12 and not caplog.text


def test_a_split_bag_is_read_in_the_order_of_its_numbers(drive_bag, records, tmp_path):
    for part in range(12):
        write_mcap(tmp_path / f"bag/drive_{part}.mcap", records[2 * part : 2 * part + 2])
    first = tmp_path / "bag/drive_0.mcap"
    first.with_suffix(".mcap.zstd").write_bytes(zstd.compress(first.read_bytes()))
    first.unlink()
    assert frames_of(tmp_path / "bag", drive_bag) == 12


@pytest.mark.parametrize("tail", [b"", bytes(4096)], ids=["cut", "zeros"])
@pytest.mark.parametrize("container", ["mcap", "one chunk", "lz4", "sqlite", "ros1", "ros1 lz4"])
def test_a_recording_cut_short_gives_its_first_frames_and_says_so(
    drive_bag, records, tmp_path, container, tail, caplog
):
    file = {
        "mcap": lambda: write_mcap(tmp_path / "bag/a.mcap", records),
        "one chunk": lambda: write_mcap(tmp_path / "bag/a.mcap", records, CompressionType.NONE, 10**8),
        "lz4": lambda: write_mcap(tmp_path / "bag/a.mcap", records, CompressionType.LZ4),
        "sqlite": lambda: write_sqlite(tmp_path / "bag", records),
        "ros1": lambda: write_ros1(tmp_path / "bag/a.bag", drive_bag),
        "ros1 lz4": lambda: write_ros1(tmp_path / "bag/a.bag", drive_bag, "lz4"),
    }[container]()
    assert frames_of(file.parent, drive_bag) == 12 and not caplog.text
    file.write_bytes(file.read_bytes()[: int(0.7 * file.stat().st_size)] + tail)
    assert 5 <= frames_of(file.parent, drive_bag) <= 8 and "cut short" in caplog.text


def test_messages_that_only_sqlites_log_holds_are_read(drive_bag, records, tmp_path):
    database = sqlite3.connect(write_sqlite(tmp_path / "open", records[:4]))
    database.execute("PRAGMA journal_mode = WAL")
    topics = dict(database.execute("SELECT name, id FROM topics"))
    rows = [(topics[topic], time, data) for topic, _, time, data in records[4:]]
    with database:
        database.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)", rows)
    shutil.copytree(tmp_path / "open", tmp_path / "bag", ignore=shutil.ignore_patterns("*.yaml"))
    database.close()
    assert frames_of(tmp_path / "bag", drive_bag) == 12


def test_a_message_that_cannot_be_parsed_costs_only_its_frame(records, tmp_path):
    damaged = [(*each[:3], each[3][:30]) if index in (6, 7) else each for index, each in enumerate(records)]
    recording = open_recording(write_mcap(tmp_path / "a.mcap", damaged), Settings())
    assert [frame.number for frame in recording] == [0, 1, 2, *range(4, 12)] and "is damaged" in recording.fault


@pytest.mark.parametrize(
    ("name", "pack"), [("zstd", zstd.compress), ("lz4", lz4.frame.compress), ("bz2", bz2.compress)]
)
def test_what_is_unpacked_is_capped(monkeypatch, name, pack):
    monkeypatch.setattr(compression, "MOST_BYTES", 4 << 20)
    content = bytes(3 << 20)
    assert compression.decompress(pack(content) + pack(b"more"), name) == content + b"more"
    with pytest.raises(InputError, match="cut short"):
        compression.decompress(pack(content)[:-5], name)
    for unpack in (compression.decompress, compression.decompress_start):
        with pytest.raises(InputError, match="unpacks to more than 4 MB"):
            unpack(pack(content) * 2, name)


@pytest.mark.parametrize("container", ["file", "message", "mcap", "mcap lz4"])
def test_a_bag_that_unpacks_without_bound_is_refused(records, tmp_path, monkeypatch, container, caplog):
    monkeypatch.setattr(compression, "MOST_BYTES", 1 << 20)
    huge = [(*records[1][:3], bytes(8 << 20))]
    file = {
        "file": lambda: write_sqlite(tmp_path / "bag", huge, rosbag2.CompressionMode.FILE),
        "message": lambda: write_sqlite(tmp_path / "bag", huge, rosbag2.CompressionMode.MESSAGE),
        "mcap": lambda: write_mcap(tmp_path / "a.mcap", huge),
        "mcap lz4": lambda: write_mcap(tmp_path / "a.mcap", huge, CompressionType.LZ4),
    }[container]()
    monkeypatch.setattr(compression, "_MOST_RATIO", 10)
    with pytest.raises(InputError) as refusal:
        list(open_recording(file, Settings()))
    assert "unpacks to" in f"{refusal.value} {caplog.text}"
