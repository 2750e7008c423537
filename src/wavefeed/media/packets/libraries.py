"""The C functions of FFmpeg and libopus that PyAV has loaded."""

import ctypes
from pathlib import Path
from typing import Any

import av._core
import numpy as np

# A name is also looked up in what a library links to, except on Windows.
_FILES = [av._core.__file__, *(Path(av.__file__).parents[1] / "av.libs").glob("*.dll")]
_LIBRARIES = [ctypes.CDLL(str(file)) for file in _FILES]


def function(name: str, *parameters: type, returns: type = ctypes.c_void_p) -> Any:
    library = next((library for library in _LIBRARIES if hasattr(library, name)), _LIBRARIES[0])
    return ctypes.CFUNCTYPE(returns, *parameters)((name, library))


def addresses(*names: str) -> np.ndarray:
    """For kernels: one record, with each function's address under its name."""
    found = tuple(ctypes.cast(function(name), ctypes.c_void_p).value for name in names)
    return np.array([found], [(name, np.int64) for name in names])
