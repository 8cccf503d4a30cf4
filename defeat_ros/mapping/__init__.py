"""The work on keyframes, which runs beside the next frames."""
