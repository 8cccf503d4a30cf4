"""Ego-motion: tracks, a window of keyframes, scale, and the trajectory that is published."""
