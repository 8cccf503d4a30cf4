"""How the pipeline is doing, as a DiagnosticArray."""

from __future__ import annotations

import statistics
import time
from collections import deque

from defeat_ros.data import Depth, Motion, Result, State
from defeat_ros.messages.store import DIAGNOSTICS, Message, header, make

OK, WARN, ERROR = 0, 1, 2
HOW_TO_GET_METRES = (
    "One camera cannot know metres, so depth goes out as relative_depth/... and translation has no unit. "
    "For metres, set scale.camera_height or scale.wheel_topic, or use a model trained with one of them."
)
UNCALIBRATED = "uncalibrated, so no depth or pose: publish CameraInfo, or set camera.calibration to a calibration file"
_FAULT_SECONDS = 5.0


class Health:
    """One thread may record while another reports."""

    def __init__(self, name: str, device: str, needs_calibration: bool = True) -> None:
        self._name, self._device, self._needs_calibration = name, device, needs_calibration
        self.processed = self.dropped = self.failed = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=30)
        self._depths: deque[float] = deque(maxlen=30)
        self._depth_fault = ""
        self._motion: Motion | None = None
        self._calibrated, self._calibration_fault = True, ""
        self._fault = -_FAULT_SECONDS, ""
        self.warning = ""
        """A lasting fault of the set-up."""
        self.camera_is_dead = False

    def record(self, result: Result, latency: float) -> None:
        self.processed += 1
        self._recent.append((time.monotonic(), latency))
        self._motion, self._calibrated = result.motion, result.frame.camera is not None
        self._calibration_fault = result.frame.calibration_fault

    def record_depth(self, depth: Depth) -> None:
        self._depth_fault = depth.fault
        self._depths.append(time.monotonic())

    def fail(self, reason: str) -> None:
        self.failed += 1
        self._fault = time.monotonic(), reason

    def forget_fault(self) -> None:
        self._fault = -_FAULT_SECONDS, ""

    def summary(self, waiting: str = "") -> tuple[int, str]:
        """`waiting` says why no frames come, if none do."""
        motion = self._motion
        if time.monotonic() - self._fault[0] < _FAULT_SECONDS:
            return ERROR, self._fault[1]
        if waiting:
            return ERROR if self.camera_is_dead else WARN, waiting
        if self._needs_calibration and not self._calibrated:
            return (ERROR, self._calibration_fault) if self._calibration_fault else (WARN, self.warning or UNCALIBRATED)
        if motion and motion.state is State.LOST:
            return ERROR, motion.state.value
        if warning := self.warning or self._calibration_fault or self._depth_fault:
            return WARN, warning
        if motion is None:
            return OK, "running"
        if motion.state is State.TRACKING and motion.scale_source != "none" and not motion.metric:
            return WARN, f"tracking, but no metres from the {motion.scale_source} until the camera travels"
        return WARN if motion.state is State.POSENET_ONLY else OK, motion.state.value

    def encode(self, stamp: int, waiting: str = "") -> Message:
        recent, motion = list(self._recent), self._motion
        values: dict[str, object] = {
            "rate_hz": 0.0 if waiting else _rate([moment for moment, _ in recent]),
            "depth_rate_hz": 0.0 if waiting else _rate(list(self._depths)),
            "latency_ms": round(1000 * statistics.median(each for _, each in recent), 1) if recent else "",
            "processed_frames": self.processed,
            "dropped_frames": self.dropped,
            "failed_frames": self.failed,
            "device": self._device,
        }
        if motion:
            values |= {
                "tracking_state": motion.state.value,
                "scale_source": motion.scale_source,
                "metric": motion.metric,
                "inliers": motion.inliers,
            }
        pairs = [make("diagnostic_msgs/msg/KeyValue", key, str(value)) for key, value in values.items()]
        level, text = self.summary(waiting)
        return make(
            DIAGNOSTICS,
            header(stamp, ""),
            [make("diagnostic_msgs/msg/DiagnosticStatus", level, self._name, text, self._device, pairs)],
        )


def _rate(moments: list[float]) -> float:
    return round((len(moments) - 1) / (moments[-1] - moments[0]), 1) if len(moments) > 1 else 0.0
