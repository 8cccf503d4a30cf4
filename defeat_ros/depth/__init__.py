"""From a depth network's answer to what is published: fusion with parallax, the ground, and obstacles."""
