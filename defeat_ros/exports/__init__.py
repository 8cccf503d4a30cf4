"""What a run writes, and files for other programs."""
