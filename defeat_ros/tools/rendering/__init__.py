"""A small rasteriser with exact depth, labels and poses, for the demo, the tests and training."""
