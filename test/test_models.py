"""Which model is loaded, what is refused, and the depth networks of others."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from defeat_ros.data import Output
from defeat_ros.depth import estimator
from defeat_ros.errors import ModelError
from defeat_ros.evaluation.depth import score_depth
from defeat_ros.networks import dinov2, hub
from defeat_ros.networks.depth_net import LiteDepth
from defeat_ros.networks.model import SHIPPED, load_keypoint_net, load_model, save_model
from defeat_ros.pipeline import Perception
from defeat_ros.settings import Settings

CHOICE = "from defeat_ros.networks.model import load_model; print(load_model('auto').card.depth_architecture)"


def test_the_default_is_base_with_depth_of_at_least_480_pixels(base_model):
    model = Perception().model
    assert model.card.depth_architecture == "base" and model.depth_net.input_size((320, 240)) == (512, 384)


def test_with_a_hub_that_never_answers_the_default_is_lite(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub_here = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        ran = subprocess.run([sys.executable, "-c", CHOICE], env=os.environ | hub_here, capture_output=True, text=True)
    assert ran.stdout == "lite\n" and "-m defeat_ros.networks.hub" in ran.stderr


def test_our_dinov2_gives_the_tokens_of_transformers(base_model):
    transformers = pytest.importorskip("transformers")
    theirs = transformers.Dinov2Model(transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518))
    theirs = theirs.from_pretrained(hub.fetch(hub.DINOV2).parent, config=theirs.config)
    image = torch.rand(1, 3, 84, 112, generator=torch.Generator().manual_seed(0))
    normalised = (image - torch.tensor(dinov2.MEAN).view(3, 1, 1)) / torch.tensor(dinov2.DEVIATION).view(3, 1, 1)
    with torch.no_grad():
        states, ours = theirs(normalised, output_hidden_states=True).hidden_states, base_model.depth_net.encoder(image)
    expected = torch.cat([torch.nn.functional.layer_norm(states[each][0, 1:], (384,)) for each in dinov2.LAYERS], 1)
    torch.testing.assert_close(ours[0].flatten(1).T, expected, atol=2e-3, rtol=0)


def test_training_sees_the_pixels_that_are_published():
    torch.manual_seed(0)
    net, image = LiteDepth().eval(), torch.rand(2, 3, 32, 48)
    torch.nn.init.normal_(net.decoder.mixing)
    cells = net.decode(net.encode(image), image, torch.tensor([[40.0, 40, 24, 16]] * 2))
    chosen, whole = net.decoder.one_pixel(cells, torch.tensor([1, 14])), net.decoder.all_pixels(cells)
    for one, every in zip(chosen, whole, strict=True):
        torch.testing.assert_close(one, torch.stack([every[0, :, 0::4, 1::4], every[1, :, 3::4, 2::4]]))


@pytest.fixture
def version_1(tmp_path):
    """A model folder as release 0.2 wrote it."""
    for name in ("defeat.safetensors", "keypoints.safetensors"):
        safetensors.torch.save_file(safetensors.torch.load_file(SHIPPED / name), tmp_path / name)
    card = json.loads((SHIPPED / "model.json").read_text()) | {"format_version": 1}
    del card["depth_architecture"]
    (tmp_path / "model.json").write_text(json.dumps(card))
    return tmp_path


def test_a_folder_of_version_1_gives_its_own_depth(version_1, shots):
    perception = Perception(Settings(model=str(version_1)).changed({"scale.camera_height": 1.65}))
    depth = [perception(shot.frame).depth for shot in shots[:8]][-1]
    assert depth.labels is None and depth.camera.size == (416, 160) and depth.certain.mean() > 0.5
    assert score_depth(depth, shots[7].depth, shots[7].frame.camera)["metric"]["abs_rel"] < 0.12


@pytest.mark.parametrize("name", ["defeat", "keypoints", "depth_lite"])
@pytest.mark.parametrize("version", [1, 2])
def test_weights_that_are_half_zeros_are_refused(version_1, name, version):
    save_model(version_1, load_model("lite"), load_keypoint_net("lite"))
    file = version_1 / f"{name}.safetensors"
    if version == 1:
        safetensors.torch.save_file(
            {key: each.clone() for key, each in safetensors.torch.load_file(file).items()}, file
        )
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(ModelError, match=f"{name}.safetensors is damaged"):
        Perception(Settings(model=str(version_1)))


@pytest.mark.parametrize("size", [[100_000, 100_000], [0, 144], [-480, -144]])
def test_an_input_size_out_of_bounds_is_refused(version_1, size):
    card = json.loads((version_1 / "model.json").read_text())
    (version_1 / "model.json").write_text(json.dumps(card | {"input_size": size}))
    with pytest.raises(ModelError, match="input_size"):
        load_model(version_1)


def test_a_checkpoint_that_can_hold_code_is_refused(tmp_path):
    shutil.make_archive(tmp_path / "weights", "tar", SHIPPED, "model.json")
    with pytest.raises(ModelError, match="holds more than weights") as refusal:
        load_model(tmp_path / "weights.tar")
    assert "can hold code" in str(refusal.value.__cause__)


@pytest.mark.parametrize("disguise", [lambda z: 37 / z + 4, lambda z: 0.02 / z - 0.001, lambda z: 3 * z - 8])
def test_landmarks_give_another_network_its_scale_and_shift(perceive, shots, monkeypatch, disguise):
    answers = (disguise(np.minimum(shot.depth, 300)) for shot in shots)
    monkeypatch.setattr(estimator, "load_other_network", lambda *_: lambda _: next(answers))
    perception = perceive(scale__camera_height=1.65, depth__network="truth")
    depth = [perception(shot.frame).depth for shot in shots[:8]][-1]
    assert score_depth(depth, shots[7].depth, shots[7].frame.camera)["metric"]["abs_rel"] < 0.05


def depth_anything():
    transformers = pytest.importorskip("transformers")
    backbone = transformers.Dinov2Config(
        hidden_size=32,
        num_attention_heads=2,
        num_hidden_layers=4,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    sizes = {"reassemble_hidden_size": 32, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "head_hidden_size": 8}
    torch.manual_seed(0)
    config = transformers.DepthAnythingConfig(backbone_config=backbone, initializer_range=0.2, **sizes)
    return transformers.DepthAnythingForDepthEstimation(config).eval()


def depth_anything_with_processor(transformers):
    options = {"size": {"height": 252, "width": 252}, "keep_aspect_ratio": True, "ensure_multiple_of": 14}
    return depth_anything(), transformers.DPTImageProcessorPil(**options)


TINY_TRANSFORMER = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 4, "intermediate_size": 32}


def dpt(transformers):
    sizes = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "image_size": 128, **TINY_TRANSFORMER}
    config = transformers.DPTConfig(backbone_out_indices=[0, 1, 2, 3], initializer_range=0.2, **sizes)
    return transformers.DPTForDepthEstimation(config), transformers.DPTImageProcessorPil(size=128)


def glpn(transformers):
    sizes = {"hidden_sizes": [8, 16, 16, 32], "num_attention_heads": [1, 2, 2, 2], "decoder_hidden_size": 8}
    config = transformers.GLPNConfig(depths=[1] * 4, initializer_range=0.1, **sizes)
    return transformers.GLPNForDepthEstimation(config), transformers.GLPNImageProcessorPil()


def zoedepth(transformers):
    options = {"use_relative_position_bias": True, "reshape_hidden_states": False, "out_indices": [1, 2, 3, 4]}
    backbone = transformers.BeitConfig(image_size=128, **options, **TINY_TRANSFORMER)
    sizes = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "bottleneck_features": 8, "bin_embedding_dim": 8}
    config = transformers.ZoeDepthConfig(backbone_config=backbone, initializer_range=0.2, **sizes)
    processor = transformers.ZoeDepthImageProcessorPil(size={"height": 128, "width": 128}, do_pad=False)
    return transformers.ZoeDepthForDepthEstimation(config), processor


@pytest.mark.parametrize("build", [depth_anything_with_processor, dpt, glpn, zoedepth])
def test_another_network_gives_the_answer_of_its_own_library(shots, tmp_path, build):
    torch.manual_seed(0)
    (model, processor), rgb = build(pytest.importorskip("transformers")), shots[0].frame.rgb
    model.eval().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    runtime = Perception(Settings(model="lite", precision="fp32")).runtime
    with torch.no_grad():
        expected = model(**processor(rgb, return_tensors="pt")).predicted_depth[0].numpy()
    answer = estimator.load_other_network(str(tmp_path), runtime)(rgb)
    assert answer.shape == expected.shape and np.corrcoef(answer.ravel(), expected.ravel())[0, 1] > 0.98


class Ramp(torch.nn.Module):
    """Nearness that grows down the image, or nothing at all."""

    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, image):
        return self.gain * (0 * image[:, 0] + torch.arange(image.shape[2])[:, None])


@pytest.mark.parametrize("gain", [1.0, 0.0])
def test_an_onnx_file_gives_the_depth_unless_it_shows_nothing(perceive, shots, tmp_path, caplog, gain):
    torch.onnx.export(Ramp(gain), (torch.ones(1, 3, 64, 96),), tmp_path / "ramp.onnx", dynamo=False)
    own = perceive()(shots[0].frame, Output.DEPTH).depth
    with caplog.at_level(logging.WARNING):
        depth = perceive(depth__network=str(tmp_path / "ramp.onnx"))(shots[0].frame, Output.DEPTH).depth
    assert (np.ptp(depth.values[-30]) < 1e-3, "shows nothing" in caplog.text) == (bool(gain), not gain)
    assert np.median(depth.values[-10]) == pytest.approx(np.median(own.values[-10]), rel=0.25)


@pytest.mark.parametrize("name", ["missing.onnx", "model.json", "."])
def test_what_is_no_depth_network_is_refused(perceive, name):
    pytest.importorskip("transformers")
    with pytest.raises(ModelError, match=r"no ONNX file|no depth model"):
        perceive(depth__network=str(SHIPPED / name))
