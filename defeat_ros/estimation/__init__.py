"""Poses, landmarks and scale from observations in pixels. It takes only plain data, and knows no image or network."""
