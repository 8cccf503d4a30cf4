"""The errors that a user can mend. Each message is one line that names the cause."""

EXTRAS = {
    "jinja2": "report",
    "matplotlib": "report",
    "tensorboard": "train",
    "trimesh": "train",
    "h5py": "sfm",
    "pycolmap": "sfm",
    "onnx": "export",
    "onnxscript": "export",
    "av": "video",
    "transformers": "depth",
}
"""The extra that brings each optional library."""


class DefeatError(Exception):
    """Base of every error that the commands and nodes report without a traceback."""


class InputError(DefeatError):
    """A recording, image or calibration cannot be used."""


class ModelError(DefeatError):
    """A model folder or checkpoint is missing or damaged."""


class FrameError(DefeatError):
    """One frame gave numbers that cannot be published. The next may be fine."""


class SettingsError(DefeatError):
    """A setting is unknown, out of range, or impossible on this machine."""


class OutputError(DefeatError):
    """The place to write to cannot be used."""


def one_line(error: BaseException) -> str:
    """A library's error message, fit for quoting inside one of ours."""
    return " ".join(str(error).split())[:200] or type(error).__name__


def printable(text: str) -> str:
    """A name from a bag must not carry control characters into the terminal."""
    return text if text.isprintable() else repr(text)


class StaleFrame(InputError):
    """A frame that is left out, since a newer one has been taken."""


class NetworkError(FrameError):
    """A network failed on a frame. What earlier frames built is unharmed."""
