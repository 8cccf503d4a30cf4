"""The renderer, the benchmark, the doctor and the player."""
