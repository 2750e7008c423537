"""The C functions of FFmpeg and libopus that PyAV has loaded. Some builds of it lack some of them."""

import ctypes
from pathlib import Path
from typing import Any

import av._core

# A name is also looked up in what a library links to, except on Windows.
_FILES = [av._core.__file__, *(Path(av.__file__).parents[1] / "av.libs").glob("*.dll")]
_LIBRARIES = [ctypes.CDLL(str(file)) for file in _FILES]


def address(name: str) -> int:
    """0 for a function that is missing."""
    found = next((getattr(library, name) for library in _LIBRARIES if hasattr(library, name)), None)
    return ctypes.cast(found, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def addresses(*names: str) -> dict[str, int]:
    """All are 0 if one is missing."""
    found = {name: address(name) for name in names}
    return found if all(found.values()) else dict.fromkeys(names, 0)


def function(name: str, *parameters: type, returns: type = ctypes.c_void_p) -> Any:
    """One that is known to be there."""
    return ctypes.CFUNCTYPE(returns, *parameters)(address(name))
