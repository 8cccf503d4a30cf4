import os
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from defeat_ros import KeypointDetector
from defeat_ros.data import Output
from defeat_ros.errors import InputError, ModelError
from defeat_ros.evaluation.pairs import find_scenes, score_pairs
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import rescale_pixels
from defeat_ros.networks.keypoint_net import strongest_peaks
from defeat_ros.networks.model import SHIPPED, load_keypoint_net, load_model
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_ros.pipeline import Perception
from defeat_ros.settings import Settings
from defeat_ros.tracking.matching import mutual_neighbours
from defeat_ros.views.pictures import read_picture

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


@pytest.fixture(scope="module")
def detect():
    return KeypointDetector()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [(640, 480), (333, 250)])
def test_the_authors_disk_gives_kornias_keypoints(shared, size, device):
    if size[0] % 16:
        pytest.importorskip("kornia", minversion="0.10", reason="0.8 has another non-maximum suppression")
    from kornia.feature import DISK

    weights, peer = shared / "weights/depth-save.pth", DISK().eval()
    peer.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True)["extractor"])
    rgb = cv2.resize(read_picture(shared / "pairs/graf/1.jpg"), size)
    with torch.no_grad():
        (theirs,) = peer(torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255, 2048, pad_if_not_divisible=True)
    expected = dict(zip(map(tuple, theirs.keypoints.tolist()), theirs.descriptors.numpy(), strict=True))
    ours = KeypointDetector(weights, 2048, "fp32", device)(rgb)
    cosines = [
        expected[xy] @ each
        for xy, each in zip(map(tuple, ours.xy.tolist()), ours.descriptors, strict=True)
        if xy in expected
    ]
    assert len(cosines) >= 0.995 * max(len(expected), len(ours)) and min(cosines) >= 0.999


def test_of_equal_neighbours_one_is_a_peak_and_a_plateau_has_none():
    heat = torch.ones(1, 1, 32, 32)
    heat[0, 0, 10, 7:9], heat[0, 0, 20, 29] = 3, 2
    x, y, scores = strongest_peaks(heat, 4)
    assert (x[0, :2].tolist(), y[0, :2].tolist(), scores[0].tolist()) == ([7, 29], [10, 20], [3, 2, 0, 0])


def test_shipped_keypoints_match_real_pairs(shared, detect):
    figures = score_pairs(find_scenes(shared / "pairs"), detect)["matching"]
    assert figures["pairs"] == 20 and figures["accuracy_3px"] >= 0.70 and figures["right_matches_3px"] >= 600


def test_a_large_image_is_answered_in_its_own_pixels(detect, shots):
    rgb = shots[0].frame.rgb
    small, large = detect(rgb), KeypointDetector(max_pixels=640 * 256)(cv2.resize(rgb, (3840, 1536)))
    ours, theirs = mutual_neighbours(small.descriptors, large.descriptors)
    offsets = rescale_pixels(small.xy[ours], (640, 256), (3840, 1536)) - large.xy[theirs]
    assert len(ours) > 500 and np.abs(np.median(offsets, 0)).max() < 0.01
    np.testing.assert_allclose(np.linalg.norm(large.descriptors, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_image_has_no_keypoints(detect, level):
    found = detect(np.full((100, 130, 3), level, np.uint8))
    assert (found.xy.shape, found.descriptors.shape) == ((0, 2), (0, 128))


def test_other_arrays_are_refused(detect):
    for wrong in (np.zeros((64, 64), np.uint8), np.zeros((64, 64, 3)), np.zeros((8, 64, 3), np.uint8)):
        with pytest.raises(InputError):
            detect(wrong)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("auto", 0.03)])
def test_the_runtime_gives_what_pytorch_does(perceive, shots, device, precision, tolerance):
    perception = perceive(device=device, precision=precision)
    result, model = perception(shots[0].frame, Output.DEPTH | Output.FEATURES), perception.model
    image = torch.from_numpy(result.depth.rgb).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        expected = model.depth_net(image, torch.from_numpy(result.depth.camera.intrinsics)[None])
        features = F.normalize(model.net.features(model.net.encode(image)))[0].permute(1, 2, 0)
    error = np.abs(np.log(result.depth.values) - expected.log_depth[0, 0].numpy())
    assert error[result.depth.certain].mean() < tolerance
    assert (result.depth.labels != expected.logits[0].argmax(0).numpy()).mean() < tolerance
    assert np.abs(result.features - features.numpy()).mean() < tolerance


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_answers_alike_from_any_stream(shots):
    detect = KeypointDetector(device="cuda")
    expected = [detect(shot.frame.rgb).xy for shot in shots[:4]]
    for shot, xy in zip(shots, expected, strict=False):
        with torch.cuda.stream(torch.cuda.Stream()):
            np.testing.assert_array_equal(detect(shot.frame.rgb).xy, xy)
    assert detect.runtime.device.index is not None


def test_a_cpu_without_bf16_gets_exact_numbers_by_default(shots, tmp_path):
    program = (
        "import sys, numpy as np, defeat_ros; detect = defeat_ros.KeypointDetector(device='cpu');"
        "np.save(sys.argv[1], detect(np.load(sys.argv[1])).xy); print(detect.runtime.description)"
    )
    np.save(file := tmp_path / "array.npy", shots[0].frame.rgb)
    capped = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.run([sys.executable, "-c", program, file], env=capped, capture_output=True, check=True).stdout
    exact = KeypointDetector(precision="fp32", device="cpu")(shots[0].frame.rgb).xy
    assert b"f32" in printed and len({*map(tuple, exact)} & {*map(tuple, np.load(file))}) >= 0.995 * len(exact)


def test_openvino_sends_no_telemetry():
    program = "import sys, defeat_ros.runtime.cpu as cpu; print(cpu.openvino.tools.ovc.telemetry.__module__)"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.strip().endswith("telemetry_stub")


def authors_name(name):
    """Our parameter's name in the DeFeat-Net authors' checkpoints."""
    if not name.startswith("feat_net"):
        return re.sub(
            r"(depth_net\.decoder\.(\d+))", lambda found: found[1] + ".conv" * (1 + (int(found[2]) < 10)), name
        )
    name = re.sub(r"pyramid\.(\d)", r"spp_module.\1.block", name).replace("merge.0", "last_conv.block")
    name = re.sub(r"(first_conv|layer\d|\.body)\.(\d+)", lambda found: f"{found[1]}.block{int(found[2]) + 1}", name)
    return re.sub(r"\.(conv|bn)\.", r".layers.\1.", name).replace(".body", "").replace("merge.1", "last_conv.conv")


def test_a_checkpoint_in_the_authors_layout_runs(tmp_path, shots):
    torch.manual_seed(0)
    net = PaperDeFeat(PaperOptions(n_dims=3)).eval()
    options = {"num_layers": 18, "preres": True, "scales": range(4), "n_dims": 3, "spp_branches": None, "im_pad": None}
    weights = {authors_name(name): value for name, value in net.state_dict().items()}
    assert "feat_net.layer2.block1.downsample.layers.bn.weight" in weights
    torch.save({"model": weights | options | {"depth_net.encoder.fc.bias": torch.zeros(1000)}}, tmp_path / "authors.pt")

    perception = Perception(
        Settings(model=str(tmp_path / "authors.pt"), precision="fp32").changed({"odometry.method": "posenet"})
    )
    first, second = (perception(shot.frame) for shot in shots[:2])
    earlier, later = (torch.from_numpy(each.depth.rgb).permute(2, 0, 1)[None] / 255 for each in (first, second))
    with torch.no_grad():
        nearness, pose = 0.01 + 9.99 * net.depth_net(later)[0], net.pose_net(later, earlier)[0]
        np.testing.assert_allclose(second.features, F.normalize(net.feat_net(later))[0].permute(1, 2, 0), atol=1e-4)
    np.testing.assert_allclose(second.depth.values, 1 / nearness[0, 0], rtol=1e-4)
    later_from_earlier = rigid.from_step(torch.cat([pose[3:] * nearness.mean(), pose[:3]]).numpy())
    np.testing.assert_allclose(second.motion.start_from_camera, rigid.inverse(later_from_earlier), atol=1e-6)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("load", [load_model, load_keypoint_net])
def test_a_checkpoint_cannot_run_code(tmp_path, load):
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / "weights.pt")
    with pytest.raises(ModelError, match="more than weights"):
        load(tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("defeat.safetensors", lambda content: content[:-100], "damaged"),
        ("defeat.safetensors", lambda content: content[:-400] + b"\xff" * 400, "not finite"),
        (
            "model.json",
            lambda content: content.replace(b'"format_version": 2', b'"format_version": 3'),
            "newer release",
        ),
        (
            "model.json",
            lambda content: content.replace(b'"architecture": "lite"', b'"architecture": "paper"'),
            "does not fit",
        ),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, file, damage, message):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(ModelError, match=message):
        load_model(folder)


def test_the_shipped_weights_are_small_and_claim_no_metres():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 20e6
    assert not load_model("lite").card.metric
