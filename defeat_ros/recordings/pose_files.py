"""Files of poses: TUM's, KITTI's, EuRoC's, and any table whose header names its columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from defeat_ros.errors import InputError
from defeat_ros.recordings.ground_truth import TruePoses
from defeat_ros.recordings.stamps import stamp_unit, stamps_in_column
from defeat_ros.recordings.tables import Table, read_table

_TOLERANCE = 0.02
"""Of a quaternion's length, and of a rotation matrix's entries: files are rounded to as few as two digits."""


class _Columns(NamedTuple):
    stamp: int
    position: Sequence[int]
    xyzw: Sequence[int]


_TUM, _EUROC = _Columns(0, (1, 2, 3), (4, 5, 6, 7)), _Columns(0, (1, 2, 3), (5, 6, 7, 4))
_TUM_WIDTH, _KITTI_WIDTH, _EUROC_WIDTH = 8, 12, 17


def _named_columns(names: list[str]) -> _Columns | None:
    """Takes `tx` and `qw`, `p_RS_R_x` and `q_RS_w`, `pose.position.x` and `pose.orientation.w`, and the like."""

    def find(*patterns: str) -> int:
        return next((index for each in patterns for index, name in enumerate(names) if re.fullmatch(each, name)), -1)

    stamp = find(r".*header[./_]stamp", r".*(time|stamp).*|t|ts|secs?|seconds")
    position = [find(rf".*(position|translation).{axis}", rf"(t|p|p_.*|pos|pose)?[._]?{axis}(_m)?") for axis in "xyz"]
    xyzw = [find(rf"(q.*|.*(orientation|rotation).){axis}") for axis in "xyzw"]
    return _Columns(stamp, position, xyzw) if min(stamp, *position, *xyzw) >= 0 else None


def _columns(table: Table) -> _Columns | None:
    """None for KITTI's matrices."""
    width = table.width()
    for names in table.headers():
        # Words may come before the names, as in "# TUM format: time x y z qx qy qz qw".
        if columns := _named_columns(names[:width]) or _named_columns(names[-width:]):
            return columns
        if len(names) >= _TUM_WIDTH and any(re.fullmatch(r"(.*[._]|[qr])?w", name) for name in names[:-1]):
            raise InputError(f"cannot tell the columns of {table.path} by their names: use time x y z qx qy qz qw")
    if width == _KITTI_WIDTH:
        return None
    if width == _EUROC_WIDTH:
        return _EUROC
    if width != _TUM_WIDTH:
        raise InputError(
            f"{table.path} has {width} columns: poses are read from 8 (TUM), 12 (KITTI) or 17 (EuRoC), "
            "or under a header such as '# time x y z qx qy qz qw'"
        )
    if stamp_unit(table) == 1:
        raise InputError(
            f"{table.path} has nanosecond stamps and no header, so its quaternions may have w first or last: "
            "add the line '# time x y z qw qx qy qz' (EuRoC, TUM-VI) or '# time x y z qx qy qz qw' (ORB-SLAM3)"
        )
    return _TUM


def _numbers(table: Table, columns: Sequence[int]) -> np.ndarray:
    return np.array([[float(table.number(row, column)) for column in columns] for row in table.rows])


def _poses(rotations: Rotation, positions: np.ndarray) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations.as_matrix(), positions
    return poses


def _from_matrices(table: Table) -> np.ndarray:
    matrices = _numbers(table, range(_KITTI_WIDTH)).reshape(-1, 3, 4)
    rotations = matrices[..., :3]
    errors = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max((1, 2))
    if (wrong := (errors > _TOLERANCE) | (np.linalg.det(rotations) < 0)).any():
        raise table.fault(table.rows[wrong.argmax()], "its 12 numbers are not the 3x4 matrix of a pose, row by row")
    return _poses(Rotation.from_matrix(rotations), matrices[..., 3])


def _from_quaternions(table: Table, columns: _Columns) -> np.ndarray:
    quaternions = _numbers(table, columns.xyzw)
    lengths = np.linalg.norm(quaternions, axis=1)
    if (wrong := np.abs(lengths - 1) > _TOLERANCE).any():
        span = f"columns {min(columns.xyzw) + 1} to {max(columns.xyzw) + 1}"
        raise table.fault(table.rows[wrong.argmax()], f"{span} are not a unit quaternion")
    return _poses(Rotation.from_quat(quaternions), _numbers(table, columns.position))


def read_pose_file(path: Path, frames: int) -> TruePoses:
    """A file without stamps must have a line for each of the recording's `frames`."""
    table = read_table(path)
    if columns := _columns(table):
        return TruePoses.timed(path.name, stamps_in_column(table, columns.stamp), _from_quaternions(table, columns))
    poses = _from_matrices(table)
    if len(poses) != frames:
        raise InputError(f"{path} has {len(poses)} poses without stamps, but the recording has {frames} frames")
    return TruePoses(path.name, None, poses)
