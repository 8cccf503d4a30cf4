"""Send many frames through the live node, with faults among them, and watch its memory and latency.

    python benchmarks/soak.py [FRAMES]

The frames and the networks' input are small, so that 100,000 frames take minutes and not hours.
"""

import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import resize
from defeat_ros.messages import store
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.networks.model import load_keypoint_net, load_model, save_model
from defeat_ros.nodes.transport import listen
from defeat_ros.tools.benchmark.measures import megabytes
from defeat_ros.tools.live.bench import probed
from defeat_ros.tools.rendering.drive import Drive

PERIOD = 50_000_000
FAULT_EVERY, LOOP_EVERY, REPORT_EVERY = 97, 40_000, 5000
FAULTS = ["cut", "garbage", "black", "noise", "stale", "wild stamp", "resized", "no calibration"]


def spoilt(frame, fault, rng):
    """The messages for a frame with this fault, and whether the node should answer them."""
    changes = {
        "black": {"rgb": frame.rgb * 0},
        "noise": {"rgb": rng.integers(256, size=frame.rgb.shape, dtype=np.uint8)},
        "stale": {"stamp": frame.stamp - 2 * PERIOD},
        "wild stamp": {"stamp": frame.stamp + 10**15},
        "resized": {"rgb": resize(frame.rgb, (320, 240)), "camera": frame.camera.resized((320, 240))},
    }
    frame = replace(frame, **changes.get(fault, {}))
    (_, info), (_, image) = messages = camera_messages(frame)
    if fault == "cut":
        image.data = image.data[: len(image.data) // 2]
    elif fault == "garbage":
        image.data = rng.integers(256, size=500, dtype=np.uint8)
    elif fault == "no calibration":
        info.k = info.p[:9] = np.full(9, np.nan)
    return frame.stamp, messages, fault not in ("cut", "garbage", "stale")


def processor_seconds(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def soak(count, model):
    walk = [shot.frame for shot in Drive(300, 2, indoors=True, camera=Camera(160, 120, 120.0, 120.0, 79.5, 59.5))]
    walk, rng, status = walk + walk[-2:0:-1], np.random.default_rng(0), {}
    delays, silent, spent = [], 0, 0.0

    def on_odometry(data):
        assert np.isfinite(store.deserialise(data, store.ODOMETRY).pose.covariance).all()

    def on_diagnostics(data):
        status.update((pair.key, pair.value) for pair in store.deserialise(data, store.DIAGNOSTICS).status[0].values)

    with probed("-p", f"model:={model}", "-p", "keypoints.max:=200") as probe:
        listen(probe.node, "odom", store.ODOMETRY, on_odometry, 10)
        listen(probe.node, "path", store.PATH, len, 10)
        listen(probe.node, "/diagnostics", store.DIAGNOSTICS, on_diagnostics, 10)
        while not probe.arrivals:
            probe.send(camera_messages(replace(walk[0], stamp=time.monotonic_ns())), time.monotonic() + 0.2)
        for number in range(1, count + 1):
            frame = replace(walk[number % len(walk)], stamp=10**18 + number % LOOP_EVERY * PERIOD)
            fault = FAULTS[number // FAULT_EVERY % len(FAULTS)] if number % FAULT_EVERY == 0 else ""
            stamp, messages, answered = spoilt(frame, fault, rng)
            probe.arrivals.clear()
            sent = probe.send(messages)
            probe.spin(sent + (10 if answered else 0.03), lambda stamp=stamp: "keypoints" in probe.arrivals[stamp])
            silent += answered and "keypoints" not in probe.arrivals[stamp]
            delays.append(time.monotonic() - sent)
            if number % REPORT_EVERY == 0:
                before, spent = spent, processor_seconds(probe.process.pid)
                print(
                    f"frame {number}: {megabytes(probe.process.pid, 'VmRSS'):.1f} MB, "
                    f"median latency {1000 * statistics.median(delays):.1f} ms, "
                    f"processor {1000 * (spent - before) / REPORT_EVERY:.1f} ms a frame, "
                    f"{status['failed_frames']} failed, {silent} unanswered, {status.get('tracking_state')}",
                    flush=True,
                )
                delays.clear()
    print(f"The node ended with exit code {probe.process.returncode}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        small = replace(load_model("lite"), depth_net=None)
        small.card = small.card.model_copy(update={"input_size": (96, 64)})
        save_model(Path(folder), small, load_keypoint_net("lite"))
        soak(int(sys.argv[1]) if sys.argv[1:] else 100_000, folder)
