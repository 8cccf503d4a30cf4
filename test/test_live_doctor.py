"""`defeat doctor` beside a running node."""

import subprocess
import sys

import yaml
from live import Camera, running


def test_the_doctor_checks_with_the_settings_of_the_running_node(peer, shots, tmp_path):
    """On its own settings it would find two cameras, neither calibrated, and no source of metres."""
    lens = shots[0].frame.camera
    calibration = {"image_width": lens.width, "image_height": lens.height}
    calibration["camera_matrix"] = {"data": lens.matrix.ravel().tolist()}
    (tmp_path / "camera.yaml").write_text(yaml.safe_dump(calibration))
    cameras = [Camera(peer, shots, name=name, compressed=True) for name in ("front", "rear")]
    parameters = "model:=lite", "scale.camera_height:=1.65", f"camera.calibration:={tmp_path / 'camera.yaml'}"

    def send():
        for camera in cameras:
            camera(camera=None)

    with running("features", *parameters, namespace="/robot", remap=["image:=/rear/image_raw/compressed"]):
        peer.until(lambda: peer.status("/robot")["processed_frames"] not in ("", "0"), send)
        with subprocess.Popen(
            [sys.executable, "-m", "defeat_ros", "doctor"], stdout=subprocess.PIPE, text=True
        ) as doctor:
            peer.until(lambda: doctor.poll() is not None, send)
            printed = doctor.stdout.read()
    assert "the settings of the running /robot/features" in printed and "the camera is calibrated" in printed
    assert "'rear_optical'" in printed and "metres come from the camera height" in printed and not doctor.returncode
