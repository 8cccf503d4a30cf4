"""People made of limbs and ellipsoids: standing, walking, sitting and cycling."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from defeat_ros.tools.rendering.materials import CAN_MOVE, RUBBER, Material
from defeat_ros.tools.rendering.mesh import BALL, CUSHION, lathe
from defeat_ros.tools.rendering.model import Model, placement
from defeat_ros.tools.rendering.palette import Palette

_HEIGHT = 1.75
"""Metres: the figure that the lengths below describe."""
_THIGH, _SHIN, _UPPER_ARM, _FOREARM = 0.43, 0.42, 0.29, 0.26
_TORSO = lathe([0, 0.9, 0.95, 0.88, 1, 0.98, 0.4, 0], [-0.1, -0.06, 0.08, 0.25, 0.42, 0.52, 0.59, 0.59], 0.75)
_SKIRT = lathe([1, 0.95, 0.78, 0], [-0.5, 0, 0.5, 0.5], 0.85)


class Posture(NamedTuple):
    """Radians forward of straight down, for the left and the right limb."""

    thighs: tuple[float, float]
    shins: tuple[float, float]
    upper_arms: tuple[float, float]
    forearms: tuple[float, float]
    lean: float = 0.03
    hip_height: float | None = None
    """Without it, the lower foot is on the ground."""


SITTING = Posture((1.5, 1.45), (0.0, 0.2), (0.3, 0.4), (1.4, 1.5), 0.05, 0.55)
CYCLING = Posture((1.15, 0.55), (-0.35, -0.1), (0.7, 0.7), (1.0, 1.0), 0.45, 0.98)


def walking(phase: float, stride: float = 0.4, elbow: float = 0.3) -> Posture:
    """`phase` runs through 2π in two steps. `stride` is the swing of the thighs."""
    swing, lift = stride * math.sin(phase), 1.8 * stride * math.cos(phase)
    shins = swing - 0.1 - max(lift, 0), -swing - 0.1 - max(-lift, 0)
    return Posture((swing, -swing), shins, (-0.8 * swing, 0.8 * swing), (elbow - swing, 0.3 + swing))


def _along(start: np.ndarray, length: float, angle: float, outward: float = 0.0) -> np.ndarray:
    return start + np.array([length * math.sin(angle), outward, -length * math.cos(angle)])


class Person:
    """One build and one set of clothes, in any posture."""

    def __init__(self, palette: Palette) -> None:
        rng = palette.rng
        self.height = rng.uniform(1.1, 1.5) if palette.chance(0.06) else rng.normal(1.71, 0.08)
        self._girth = rng.uniform(0.92, 1.25)
        self._skin = Material(rng.uniform(95, 240) * np.array([1, 0.77, 0.64]), gloss=0.15)
        self._hair = Material(palette.pick([30, 40, 70, 110, 180]) * np.array([1, 0.85, 0.65]), gloss=0.2)
        self._top = palette.surface("cloth", palette.colour(20, palette.pick([80, 255]), palette.pick([6, 20, 55])))
        self._trousers = palette.surface("cloth", np.array(palette.colour(25, 130, 8)) * [0.85, 0.95, 1.15])
        self._sleeves = self._top if palette.chance(0.7) else self._skin
        self._socks = self._trousers if palette.chance(0.85) else self._skin
        self._shoes = RUBBER if palette.chance(0.7) else palette.plastic()
        self._bag = palette.plastic() if palette.chance(0.25) else None
        self._coat_length = palette.pick([0, 0, 0.25, 0.3, 0.55])
        self._hair_length = palette.pick([0.19, 0.19, 0.24, 0.36])

    def posed(self, posture: Posture) -> Model:
        legs = zip(posture.thighs, posture.shins, strict=True)
        standing = 0.07 + max(_THIGH * math.cos(thigh) + _SHIN * math.cos(shin) for thigh, shin in legs)
        hips = np.array([0, 0, posture.hip_height or standing])
        body = Model()
        body.add(self._upper_body(), placement(hips, pitch=posture.lean))
        if self._coat_length and posture.hip_height is None:
            size = 0.33 * self._girth, 0.42 * self._girth, self._coat_length
            body.shape(_SKIRT, hips + np.array([0, 0, 0.1 - self._coat_length / 2]), size, self._top)
        for index, side in enumerate((1, -1)):
            hip = hips + np.array([0, 0.085 * side * self._girth, 0])
            knee = _along(hip, _THIGH, posture.thighs[index], 0.01 * side)
            ankle = _along(knee, _SHIN, posture.shins[index])
            body.rod(hip, knee, 0.175 * self._girth, self._trousers)
            body.rod(knee, ankle, 0.13 * self._girth, self._socks)
            body.shape(CUSHION, ankle + np.array([0.05, 0, -0.03]), (0.26, 0.095, 0.08), self._shoes)
            shoulder = _along(hips, -0.48, -posture.lean, 0.185 * side * self._girth)
            elbow = _along(shoulder, _UPPER_ARM, posture.upper_arms[index], 0.045 * side)
            wrist = _along(elbow, _FOREARM, posture.forearms[index])
            body.rod(shoulder, elbow, 0.11 * self._girth, self._top)
            body.rod(elbow, wrist, 0.088 * self._girth, self._sleeves)
            body.rod(wrist, _along(wrist, 0.1, posture.forearms[index]), 0.065, self._skin)
        person = Model((0.55, 0.55, self.height))
        person.add(body, placement((0, 0, 0), scale=[self.height / _HEIGHT] * 3), CAN_MOVE)
        return person

    def _upper_body(self) -> Model:
        """With the hips at the origin."""
        body = Model()
        body.shape(_TORSO, (0, 0, 0), (0.25 * self._girth, 0.38 * self._girth, 1), self._top)
        body.rod((0, 0, 0.56), (0.01, 0, 0.64), 0.105, self._skin)
        body.shape(BALL, (0.02, 0, 0.71), (0.195, 0.155, 0.23), self._skin)
        body.shape(BALL, (0.115, 0, 0.7), (0.035, 0.03, 0.05), self._skin)
        body.shape(BALL, (-0.012, 0, 0.84 - self._hair_length / 2), (0.205, 0.18, self._hair_length), self._hair)
        for side in (1, -1):
            body.shape(BALL, (0.103, 0.033 * side, 0.73), (0.015, 0.03, 0.016), self._hair)
        if self._bag:
            body.shape(CUSHION, (-0.19, 0, 0.3), (0.17, 0.3, 0.42), self._bag)
        return body


def pedestrian(palette: Palette) -> Model:
    if model := palette.ready_made("pet", 0.04) or palette.ready_made("person", 0.4):
        return model
    rng = palette.rng
    posture = walking(rng.uniform(0, 2 * np.pi), palette.pick([0.06, 0.35, 0.45]), palette.pick([0.2, 0.4, 1.6]))
    return Person(palette).posed(posture)
