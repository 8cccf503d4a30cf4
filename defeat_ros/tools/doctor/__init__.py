"""The checks of `defeat doctor`."""
