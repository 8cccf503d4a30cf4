"""The pose of every frame: it tracks, hands keyframes to the mapper, and keeps the trajectory that is published."""
