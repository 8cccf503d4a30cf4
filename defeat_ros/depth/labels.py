"""What a pixel shows."""

import enum


class Label(enum.IntEnum):
    OTHER = 0
    GROUND = 1
    """Floor, rugs, road, pavement and lawn."""
    SKY = 2
    CAN_MOVE = 3
    """People, cyclists, vehicles and animals, whether they move or not."""
