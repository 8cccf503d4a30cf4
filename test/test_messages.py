import contextlib
import struct
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from defeat_ros.data import Depth, Keypoints
from defeat_ros.errors import InputError
from defeat_ros.geometry.camera import Camera
from defeat_ros.messages import store
from defeat_ros.messages.calibration import decode_camera, encode_camera, is_rectified, read_calibration
from defeat_ros.messages.camera_stream import CameraStream
from defeat_ros.messages.clouds import decode_keypoints, encode_cloud, encode_keypoints
from defeat_ros.messages.images import ImageDecoder, decode_depth, encode_image, encode_jpeg
from defeat_ros.settings import Settings

HEAD = store.header(1_500_000_000, "camera")
RAMP = np.linspace(0, 1, 48)
RGB = np.dstack(np.broadcast_arrays(200 - 40 * RAMP, 90 + 50 * RAMP[:40, None], 40)).astype(np.uint8)
CAMERA = Camera(640, 480, 500.0, 510.0, 315.0, 245.0, (-0.2, 0.05, 1e-05))


def image(pixels, encoding, padding=0, big_endian=False, height=40):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<")).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    return store.make(store.IMAGE, HEAD, height, 48, encoding, int(big_endian), rows.shape[1], rows.ravel())


def compressed(payload, description):
    return store.make(store.COMPRESSED_IMAGE, HEAD, description, np.frombuffer(payload, np.uint8))


def mosaic(pattern):
    raw = np.empty((40, 48), np.uint8)
    for place, colour in enumerate(pattern):
        raw[place // 2 :: 2, place % 2 :: 2] = RGB[place // 2 :: 2, place % 2 :: 2, "rgb".index(colour)]
    return raw


def semi_planar(order):
    planes = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420)
    return np.vstack([planes[:40], planes[40:].reshape(2, -1)[order].T.reshape(20, 48)])


ENCODINGS = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "8UC3": RGB[..., ::-1],
    "rgba8": cv2.cvtColor(RGB, cv2.COLOR_RGB2RGBA),
    "bgra8": cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA),
    "rgb16": RGB.astype(np.uint16) << 8,
    "bgr16": RGB[..., ::-1].astype(np.uint16) << 4,
    "bayer_rggb16": mosaic("rggb").astype(np.uint16) << 2,
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    **dict.fromkeys(("yuv422", "uyvy"), cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_YUY2)),
    "nv12": semi_planar([0, 1]),
    "nv21": semi_planar([1, 0]),
    "rgba16": cv2.cvtColor(RGB, cv2.COLOR_RGB2RGBA).astype(np.uint16) << 6,
    "bgra16": cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA).astype(np.uint16) << 8,
    **{f"bayer_{pattern}16": mosaic(pattern).astype(np.uint16) << 4 for pattern in ("bggr", "gbrg", "grbg")},
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(st.integers(0, 9), st.booleans())
def test_every_encoding_gives_the_same_picture(encoding, padding, big_endian):
    message = store.deserialise(store.serialise(image(ENCODINGS[encoding], encoding, padding, big_endian)), store.IMAGE)
    assert np.abs(ImageDecoder()(message).astype(int) - RGB).max() <= 4


def test_a_dark_frame_of_a_12_bit_camera_stays_dark():
    decode = ImageDecoder()
    assert decode(image(np.full((40, 48), 4000, np.uint16), "mono16")).max() == 250
    assert decode(image(np.full((40, 48), 160, np.uint16), "mono16")).max() == 10


def test_one_corrupt_frame_of_a_12_bit_camera_darkens_no_other():
    decode, levels = ImageDecoder(), [4000, 4000, 65535, 4000]
    assert [decode(image(np.full((40, 48), each, np.uint16), "mono16")).max() for each in levels] == [
        250,
        250,
        255,
        250,
    ]


@pytest.mark.parametrize("stuck", [65535, 40000])
def test_a_stuck_pixel_of_a_12_bit_camera_darkens_no_frame(stuck):
    decode, pixels = ImageDecoder(), np.full((40, 48), 4000, np.uint16)
    pixels[0, 0] = stuck
    for _ in range(5):
        assert decode(image(pixels, "mono16"))[0, :2, 0].tolist() == [255, 250]


def test_noise_in_the_first_frame_is_forgotten():
    decode = ImageDecoder()
    levels = [decode(image(np.full((40, 48), each, np.uint16), "mono16")).max() for each in (50000, *[4000] * 4)]
    assert levels[3:] == [250, 250]


@given(st.integers(0, 5))
def test_nv24(padding):
    y, u, v = np.moveaxis(
        RGB @ np.array([[0.257, -0.148, 0.439], [0.504, -0.291, -0.368], [0.098, 0.439, -0.071]]), 2, 0
    )
    luma, chroma = np.rint(y + 16).astype(np.uint8), np.rint(np.dstack([u, v]) + 128).astype(np.uint8)
    message = image(luma, "nv24", padding)
    message.data = np.concatenate([message.data, image(chroma, "", 2 * padding).data])
    assert np.abs(ImageDecoder()(message).astype(int) - RGB).max() <= 2


@given(
    st.sampled_from([*ENCODINGS, "nv24", "mono8", "32FC1", ""]),
    st.integers(0, 70),
    st.integers(0, 70),
    st.integers(0, 600),
    st.integers(0, 30000),
)
def test_any_raw_image_is_decoded_or_refused(encoding, width, height, step, length):
    message = store.make(store.IMAGE, HEAD, height, width, encoding, 0, step, np.zeros(length, np.uint8))
    with contextlib.suppress(InputError):
        assert ImageDecoder()(message).shape == (height, width, 3)


@given(st.sampled_from([".jpg", ".png"]), st.floats(0, 0.99))
def test_a_picture_that_is_cut_short_is_refused(suffix, share):
    payload = cv2.imencode(suffix, np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))[1]
    with pytest.raises(InputError):
        CameraStream(Settings()).decode(compressed(payload[: int(share * len(payload))], suffix), 0)


def test_a_large_jpeg_is_decoded_smaller_under_its_own_calibration():
    stream, camera = CameraStream(Settings()), CAMERA.resized((3840, 2880))
    stream.info = encode_camera(HEAD, camera)
    frame = stream.decode(encode_jpeg(HEAD, cv2.resize(RGB, camera.size)), 0)
    assert (frame.rgb.shape, frame.size, frame.camera) == ((720, 960, 3), camera.size, camera)
    assert np.abs(frame.rgb.astype(int) - cv2.resize(RGB, (960, 720))).max() <= 4


def test_a_calibration_that_wavers_is_held_and_one_that_changes_is_followed():
    stream, focals = CameraStream(Settings()), []
    for focal in (500.0, 500.5, 499.4, 520.0):
        stream.info = encode_camera(HEAD, replace(CAMERA, fx=focal))
        focals.append(stream.frame(np.zeros((480, 640, 3), np.uint8), 0).camera.fx)
    assert focals == [500, 500, 500, 520]


def test_images_agree_with_cv_bridge():
    bridge = pytest.importorskip("cv_bridge", reason="comes only with a ROS distribution", exc_type=ImportError)
    from rclpy.serialization import serialize_message

    theirs = serialize_message(bridge.CvBridge().cv2_to_imgmsg(RGB[..., ::-1].copy(), "bgr8"))
    np.testing.assert_array_equal(ImageDecoder()(store.deserialise(theirs, store.IMAGE)), RGB)


def test_the_payload_wins_over_the_format_string():
    message = compressed(cv2.imencode(".png", RGB[..., ::-1])[1], "jpeg")
    np.testing.assert_array_equal(CameraStream(Settings()).decode(message, 0).rgb, RGB)


def huge_png():
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 9000, 9000, 8, 2, 0, 0, 0)) + chunk(b"IDAT", b"")
    )


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (image(RGB, "rgb9"), "rgb9"),
        (image(RGB, "rgb8", height=41), "cannot have"),
        (image(RGB, "rgb8", height=100_000), "8192"),
        (compressed(b"", "jpeg"), "not a JPEG"),
        (compressed(huge_png(), "png"), "9000x9000"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        CameraStream(Settings()).decode(message, 0)


def test_depth_encodings_give_metres():
    millimetres = np.full((40, 48), 2500, np.uint16)
    millimetres[0, 0] = 0
    inverse = (millimetres > 0) * np.uint16(4000 / 2.5 - 100)
    for message in (
        image(millimetres, "16UC1"),
        encode_image(HEAD, (millimetres / 1000).astype(np.float32)),
        compressed(bytes(12) + cv2.imencode(".png", millimetres)[1].tobytes(), "16UC1; compressedDepth png"),
        compressed(
            struct.pack("<iff", 0, 4000, -100) + cv2.imencode(".png", inverse)[1].tobytes(), "32FC1; compressedDepth"
        ),
    ):
        depth = decode_depth(message)
        assert np.isnan(depth[0, 0]) and depth[1, 1] == pytest.approx(2.5)


def test_either_matrix_of_camera_info_serves():
    info = encode_camera(HEAD, CAMERA)
    assert decode_camera(info, (640, 480), False) == CAMERA
    assert decode_camera(info, (640, 480), True) == CAMERA.rectified()
    info.k = info.k * 0
    assert decode_camera(info, (640, 480), False) == CAMERA
    info.p = info.p * np.nan
    assert decode_camera(info, (640, 480), False) is None


def test_roi_and_binning_are_applied_once():
    info = encode_camera(HEAD, CAMERA)
    info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height = 100, 40, 400, 400
    info.binning_x = info.binning_y = 2
    np.testing.assert_allclose(decode_camera(info, (200, 200), False).intrinsics, [250, 255, 107.25, 102.25])


def test_a_calibration_that_cannot_fit_is_refused():
    info = encode_camera(HEAD, CAMERA)
    with pytest.raises(InputError, match="another shape"):
        decode_camera(info, (1280, 720), False)
    info.distortion_model = "double_sphere"
    with pytest.raises(InputError, match="double_sphere"):
        decode_camera(info, (640, 480), False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "image_width: 640\r\nimage_height: 480\r\ncamera_matrix: {data: [500., 0, 315, 0, 510, 245, 0, 0, 1]}\r\n"
        "distortion_model: plumb_bob\r\ndistortion_coefficients: {data: [-0.2, 0.05, 1e-05, 0, 0]}\r\n",
        "cam0:\n  intrinsics: [500, 510, 315, 245]\n  resolution: [640, 480]\n  distortion_model: radtan\n"
        "  distortion_coeffs: [-0.2, 0.05, 1e-05, 0]\n  rostopic: /left\n"
        "cam1: {intrinsics: [1, 1, 1, 1], rostopic: /right}\n",
    ],
)
def test_calibration_files(tmp_path, text, encoding):
    (tmp_path / "camera.yaml").write_bytes(text.encode(encoding))
    assert decode_camera(read_calibration(tmp_path / "camera.yaml", "/left"), (640, 480), False) == CAMERA


def test_rectified_topics_are_known_by_name():
    assert all(map(is_rectified, ["/cam/image_rect", "/cam/image_rect_color/compressed", "/zed/rect/image"]))
    assert not any(map(is_rectified, ["/cam/image_raw", "/direct/image", "/cam/corrected"]))


@given(st.integers(0, 5))
def test_keypoints_survive_the_wire(count):
    numbers = np.random.default_rng(count).random((count, 134), np.float32)
    sent = Keypoints(numbers[:, :2], numbers[:, 2], numbers[:, 6:], numbers[:, 3:6], np.arange(count, dtype=np.int32))
    message = store.deserialise(store.serialise(encode_keypoints(HEAD, sent)), store.CLOUD)
    assert [(field.name, field.count) for field in message.fields] == [
        *((name, 1) for name in ("x", "y", "z", "u", "v", "score", "track_id")),
        ("descriptor", 128),
    ]
    for name, value in vars(decode_keypoints(message)).items():
        np.testing.assert_array_equal(value, getattr(sent, name))


def test_the_cloud_has_the_valid_pixels_with_packed_colour():
    values = np.array([[np.nan, np.inf], [np.nan, 4]], np.float32)
    cloud = encode_cloud(
        HEAD, Depth(values, np.full((2, 2, 3), (1, 2, 3), np.uint8), Camera(2, 2, 2, 4, 0, 0), True), 1
    )
    assert struct.unpack("<fffI", cloud.data) == (2, 1, 4, 0x010203)
