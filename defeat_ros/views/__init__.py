"""Pictures: their files, and the outputs drawn for people."""
