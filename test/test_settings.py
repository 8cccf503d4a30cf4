from pathlib import Path

import pytest

from defeat_ros.errors import SettingsError
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.settings import Settings, read_values, reference_table

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("keypoints.maks", 1, "did you mean 'keypoints.max'"),
        ("camera_height", 1, "did you mean 'scale.camera_height'"),
        ("keypoints.max", 0, "from 1 to 16384"),
        ("keypoints.max", True, "keypoints.max cannot be True"),
        ("scale.camera_height", "1,65", "scale.camera_height cannot be '1,65'"),
        ("scale.camera_height", "nan", "from 0 to 100"),
        ("device", "gpu", "auto, cpu, cuda or cuda:N"),
        ("odometry.method", "orb", "refined or posenet"),
    ],
)
def test_a_bad_setting_is_named(name, value, message):
    with pytest.raises(SettingsError, match=message):
        Settings().changed({name: value})


@pytest.mark.parametrize(
    "text",
    [
        "scale:\n  camera_height: 2\ncamera:\n",
        "\ufeffscale.camera_height: '2.0'\r\n",
        "/**:\n  ros__parameters:\n    use_sim_time: true\n    scale: {camera_height: 2e0}\n",
        "defeat:\n  perception:\n    ros__parameters:\n      scale.camera_height: 2.0\n",
    ],
)
def test_files_in_any_layout_give_the_same_settings(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text, "utf-8")
    assert Settings().changed(read_values(tmp_path / "settings.yaml")) == Settings().changed({"scale.camera_height": 2})


def test_the_example_file_holds_the_defaults():
    assert Settings().changed(read_values(ROOT / "config/perception.yaml")) == Settings()


def test_the_manual_lists_every_setting_and_topic():
    assert reference_table() in (ROOT / "docs/settings.md").read_text()
    nodes = (ROOT / "docs/nodes.md").read_text()
    assert [topic for topic in TOPICS if f"`{topic.removeprefix('relative_')}`" not in nodes] == []
