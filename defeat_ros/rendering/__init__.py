"""A small ray tracer with exact depth and poses, for the demo, the tests and training."""
