"""The `defeat` command."""
