"""Robots as they really are: body frames, turned cameras, unusual TF, odd topics and video."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from defeat_ros.data import Failure, Output, Result
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.messages import store, topics
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.camera_stream import CameraStream, camera_messages
from defeat_ros.messages.diagnostics import ERROR, WARN, Health
from defeat_ros.messages.images import encode_image
from defeat_ros.messages.outputs import Encoder
from defeat_ros.messages.poses import decode_pose, encode_links
from defeat_ros.recordings.bag import write_bag
from defeat_ros.recordings.sources import open_recording
from defeat_ros.sensors.axes import has_body_axes, upright_turns
from defeat_ros.sensors.frame_tree import FrameTree, Link
from defeat_ros.sensors.mount import camera_stance
from defeat_ros.sensors.robot import Robot
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.drive import Drive

OPTICAL = rigid.BODY_FROM_OPTICAL
LITE = Settings().changed({"model": "lite"})


def mount(roll=0, pitch=0, yaw=0, at=(0, 0, 0)):
    return rigid.transform(Rotation.from_euler("xyz", [roll, pitch, yaw], degrees=True).as_matrix(), at)


def tree(*links):
    frames = FrameTree()
    for link in links:
        frames.add(Link(*link), static=True)
    return frames


def record(path, rows, settings=LITE):
    with write_bag(path) as write:
        for time, (topic, message) in enumerate(rows):
            write(topic, time + 1, message)
    return open_recording(path, settings)


@pytest.fixture(scope="module")
def drive():
    return list(Drive(frames=6, seed=1))


@pytest.mark.parametrize(
    ("name", "pose", "is_body"),
    [
        ("camera_link", mount(), True),
        ("camera", mount(pitch=30, yaw=180), True),
        ("camera_link", mount(roll=180), True),
        ("camera_link", mount(roll=90), True),
        ("camera_link", mount(roll=-90), True),
        ("camera_link", mount(pitch=90), True),
        ("camera_link", OPTICAL, False),
        ("camera_link", mount(pitch=25, yaw=180) @ OPTICAL, False),
        ("camera_link", mount(pitch=90) @ OPTICAL, False),
        ("camera", mount(pitch=-30) @ OPTICAL, False),
        ("camera", mount(roll=90) @ OPTICAL, False),
        ("camera", mount(roll=180) @ OPTICAL, False),
        ("ceiling_optical_frame", mount(), False),
    ],
)
def test_a_body_frame_is_told_from_an_optical_one(name, pose, is_body):
    assert has_body_axes(tree(("chassis", name, pose)), name, ()) == is_body


def test_a_sensor_at_the_root_says_nothing_of_up():
    for root in ("imu0", "cam0", "left_optical"):
        frames = tree((root, "cam1", mount(yaw=90)))
        assert not has_body_axes(frames, "cam1", ()) and list(camera_stance(frames, "cam1", LITE).down) == [0, 1, 0]
    assert has_body_axes(tree(("camera", "lens", OPTICAL)), "camera", ())


def test_down_comes_from_any_base_and_height_only_from_the_footprint():
    pose = mount(roll=180, at=(0, 0, 0.4)) @ OPTICAL
    for base, height in (("hull", 0), ("base_link", 0), ("base_footprint", 0.4)):
        stance = camera_stance(tree((base, "eye", pose)), "eye", LITE)
        np.testing.assert_allclose([*stance.down, stance.height], [0, -1, 0, height], atol=1e-9)
    assert upright_turns(np.array([0.1, -0.1, 0.99])) == 0


@pytest.mark.parametrize("turns", [1, 2])
def test_a_turned_camera_gives_the_upright_one_s_results_in_its_own_orientation(drive, perceive, turns):
    robot, taken_from_upright = Robot(), mount(yaw=-90 * turns)
    robot.add_link(Link("chassis", drive[0].frame.frame_id, OPTICAL @ taken_from_upright.T), static=True)
    frames = [shot.frame for shot in drive[:2]]
    turned = [replace(each, rgb=np.rot90(each.rgb, turns).copy(), camera=each.camera.turned(turns)) for each in frames]
    wanted = Output.DEPTH | Output.FEATURES | Output.MOTION
    (first, second), (turned_first, turned_second) = (
        list(perceive(each, odometry__method="posenet").stream(given, wanted))
        for each, given in ((None, frames), (robot, turned))
    )
    assert np.isclose(turned_first.depth.values, np.rot90(first.depth.values, turns), rtol=0.01).mean() > 0.5
    assert np.mean(turned_first.features * np.rot90(first.features, turns)) * first.features.shape[2] > 0.98
    step = second.motion.start_from_camera
    np.testing.assert_allclose(
        taken_from_upright.T @ turned_second.motion.start_from_camera @ taken_from_upright,
        step,
        atol=0.1 * np.linalg.norm(step[:3, 3]),
    )


def test_a_body_frame_upside_down_on_a_namespaced_tf_moves_the_base_forward(tmp_path, drive, perceive):
    rows = []
    for shot in drive:
        frame = shot.frame
        frame = replace(frame, rgb=np.rot90(frame.rgb, 2).copy(), camera=frame.camera.turned(2), frame_id="camera_link")
        for robot, pose in (("/one", mount(roll=180, at=(1, 0, 1))), ("/other", mount(yaw=90))):
            links = [Link("odom", "chassis", np.eye(4)), Link("chassis", "camera_link", pose)]
            rows.append((f"{robot}/tf", encode_links(frame.stamp, links)))
        rows += [(f"/one{topic}", message) for topic, message in camera_messages(frame, compressed=False)]
    recording = record(tmp_path / "bag", rows)
    perception = perceive(recording.robot, scale__camera_height=1.65)
    last = list(perception.stream(recording, Output.MOTION))[-1]
    odometry = dict(Encoder(perception.settings, recording.robot.frames)(last))["odom"]
    length = np.linalg.norm(drive[-1].world_from_camera[:3, 3] - drive[0].world_from_camera[:3, 3])
    assert odometry.child_frame_id == "chassis"
    np.testing.assert_allclose(decode_pose(odometry)[:3, 3], [length, 0, 0], atol=0.1 * length)
    (own,) = recording.static_transforms
    assert (own.header.frame_id, own.child_frame_id) == ("camera_link", last.frame.frame_id)
    np.testing.assert_allclose(decode_pose(own), OPTICAL, atol=1e-9)


def test_a_link_on_tf_is_fixed_until_it_changes():
    frames = FrameTree()
    for link in (Link("robot/odom", "base", mount()), Link("base", "head", mount(at=(0, 0, 1)))):
        frames.add(link, static=False)
    frames.add(Link("base", "head", mount(at=(0, 0, 1.0001))), static=False)
    assert frames.root("head")[0] == "base" and frames.has_parent("base")
    for yaw in (5, 0):
        frames.add(Link("base", "head", mount(yaw=yaw, at=(0, 0, 1))), static=False)
    assert frames.root("head")[0] == "head" and frames.has_parent("head")
    frames.add(Link("vicon", "base_link", mount()), static=False)
    assert frames.root("base_link")[0] == "base_link"


def test_camera_info_s_r_and_baseline_place_the_view(drive):
    frame = drive[0].frame

    def placed(topic, named, rotation=0, baseline=0.0):
        frames = tree(("base_link", "a_optical", OPTICAL), ("a_optical", "b_optical", mount(at=(0.12, 0, 0))))
        stream = CameraStream(LITE, topic, frames)
        stream.info = encode_camera(store.header(0, named), frame.camera)
        stream.info.r, stream.info.p[3] = mount(pitch=rotation)[:3, :3].ravel(), -frame.camera.fx * baseline
        return frames.lookup("a_optical", stream.frame(frame.rgb, 1, named).frame_id)

    np.testing.assert_allclose(placed("/image_rect", "a_optical", rotation=4), mount(pitch=-4), atol=1e-9)
    np.testing.assert_allclose(placed("/image_raw", "a_optical", rotation=4), np.eye(4), atol=1e-9)
    for named in ("a_optical", "b_optical"):
        np.testing.assert_allclose(placed("/image_rect", named, baseline=0.12), mount(at=(0.12, 0, 0)), atol=1e-9)


def test_the_camera_is_told_by_encoding_from_depth_and_from_our_outputs():
    encodings = {
        "/front_depth/preview/image": "bgr8",
        "/front_depth/stereo/image": "16UC1",
        "/tof/range": "32FC1",
        "/device/Depth_0/image": "mono16",
        "/second/depth/color": "rgb8",
        "/second/preview/keypoints": "rgb8",
    }
    names = dict.fromkeys(encodings, store.IMAGE) | {"/front_depth/preview/image/ffmpeg": store.FFMPEG_PACKET}
    assert topics.only_camera(topics.without_our_outputs(names), encodings) == "/front_depth/preview/image"
    assert topics.only_camera({"/thermal": store.IMAGE}, {"/thermal": "16UC1"}) == "/thermal"
    with pytest.raises(InputError, match=r"several.*/rear/image"):
        topics.only_camera(topics.without_our_outputs(names) | {"/rear/image": store.IMAGE}, encodings)


def test_camera_info_is_matched_by_frame(drive):
    def choose(image_frame, frames, focal_step=0):
        camera = drive[0].frame.camera
        infos = {
            name: encode_camera(store.header(0, frame), replace(camera, fx=camera.fx + number * focal_step))
            for number, (name, frame) in enumerate(frames.items())
        }
        return topics.choose_info_topic(dict.fromkeys(infos, store.CAMERA_INFO), infos, "/left/image", image_frame)

    assert choose("eye", {"/info/a": "ear", "/info/b": "eye"}) == "/info/b"
    assert choose("eye", {"/left/camera_info": "ear", "/left/other_info": "eye"}) == "/left/other_info"
    assert choose("eye", {"/info/right": "eye", "/info/left": "eye"}, focal_step=9) == "/info/left"
    assert choose("", {"/camera_info": ""}) == "/camera_info"
    assert choose("", {"/camera_info": "", "/right/camera_info": ""}) == "/left/camera_info"
    with pytest.raises(InputError, match=r"camera\.info_topic: /info/a, /info/b"):
        choose("eye", {"/info/a": "eye", "/info/b": "eye"}, focal_step=9)


def test_ros_1_bags_of_realsense_and_with_the_old_tf_type(tmp_path, drive):
    from rosbags.rosbag1 import Writer

    frame, types = drive[0].frame, store.types()
    head = store.header(frame.stamp, "eye")
    info = replace(encode_camera(store.header(0, ""), frame.camera), distortion_model="Inverse Brown Conrady")
    depth = replace(encode_image(head, frame.rgb), encoding="mono16")
    rows = [
        ("/tf", "tf/msg/tfMessage", encode_links(frame.stamp, [Link("/base", "/eye", OPTICAL)]), b""),
        ("/device_0/sensor_0/Depth_0/image/data", store.IMAGE, depth, bytes(4)),
        ("/device_0/sensor_1/Color_0/info/camera_info", store.CAMERA_INFO, info, b""),
        ("/device_0/sensor_1/Color_0/image/data", store.IMAGE, encode_image(head, frame.rgb), bytes(4)),
    ]
    with Writer(tmp_path / "old.bag") as writer:
        for topic, kind, message, tail in rows:
            data = bytes(types.cdr_to_ros1(store.serialise(message), message.__msgtype__))
            writer.write(writer.add_connection(topic, kind, msgdef="unread", md5sum="0" * 32), 1, data + tail)
    recording = open_recording(tmp_path / "old.bag", LITE)
    (read,) = recording
    assert read.camera == frame.camera and np.array_equal(read.rgb, frame.rgb)
    assert recording.robot.frames.root("eye")[0] == "base"


def video_packets(encoder, levels, b_frames):
    """Each flat grey picture's number and packet, in the order of decoding."""
    av = pytest.importorskip("av", reason="needs the extra video")
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt, context.framerate = 96, 64, "yuv420p", 10
    tuning = f"bframes={b_frames}:b-adapt=0:scenecut=0:keyint=5:min-keyint=5:open-gop=0:repeat-headers=1"
    context.options = {f"{encoder[3:]}-params": tuning + ":log-level=none" * (encoder == "libx265")}
    packets = []
    for number, level in enumerate(levels):
        picture = av.VideoFrame.from_ndarray(np.full((64, 96, 3), level, np.uint8), "rgb24")
        picture.pts = number
        packets += context.encode(picture)
    return [(each.pts, np.frombuffer(bytes(each), np.uint8)) for each in packets + context.encode(None)]


CARRIERS = {
    "compressed": lambda head, name, data: store.make(store.COMPRESSED_IMAGE, head, name, data),
    "ffmpeg": lambda head, name, data: store.make(store.FFMPEG_PACKET, head, 96, 64, name, 0, 0, False, data),
    "foxglove": lambda head, name, data: store.make(store.COMPRESSED_VIDEO, head.stamp, head.frame_id, data, name),
}


@pytest.mark.parametrize("stamped_as_sent", [False, True])
@pytest.mark.parametrize(
    ("carrier", "encoder", "name", "b_frames"),
    [("compressed", "libx264", "h264", 2), ("ffmpeg", "libx265", "hevc_nvenc", 2), ("foxglove", "libx264", "h264", 0)],
)
def test_video_that_is_joined_late_gives_each_picture_at_its_stamp(
    tmp_path, carrier, encoder, name, b_frames, stamped_as_sent
):
    levels = range(20, 240, 15)
    rows = []
    for place, (number, data) in enumerate(video_packets(encoder, levels, b_frames)):
        head = store.header((1 + (place if stamped_as_sent else number)) * 10**9, "eye")
        rows.append((f"/image/{carrier}", CARRIERS[carrier](head, name, data)))
    frames = list(record(tmp_path / "bag", rows[2:]))
    assert [frame.stamp // 10**9 - 1 for frame in frames] == list(range(5, 15))
    np.testing.assert_allclose([frame.rgb.mean() for frame in frames], levels[5:], atol=4)


def test_a_frame_of_another_size_than_its_camera_costs_only_itself(drive, perceive):
    def frames():
        yield from (drive[0].frame, replace(drive[1].frame, rgb=drive[1].frame.rgb[:100].copy()), drive[2].frame)
        raise OSError("unplugged")

    results = []
    with pytest.raises(OSError, match="unplugged"):
        for result in perceive().stream(frames(), Output.KEYPOINTS):
            results.append(result)
    assert [type(each) for each in results] == [Result, Failure, Result] and "640x100" in results[1].reason


def test_a_dead_camera_is_an_error():
    health = Health("node", "cpu")
    assert health.summary("waiting") == (WARN, "waiting")
    health.camera_is_dead = True
    assert health.summary("no images") == (ERROR, "no images")
