"""Features stored as `.npy` files, bins × frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.info import BadMediaError, MediaInfo


def probe(path: str) -> MediaInfo:
    bins, frames = _mapped(path).shape
    return MediaInfo(0, bins, frames, "numpy")


def decode(path: str, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[np.generic]:
    stored = _mapped(path)
    if stored.shape != (info.channels, info.frames):
        raise BadMediaError.changed()
    out = room[: count * info.channels].reshape(info.channels, count)
    out[...] = stored[:, start : start + count]
    return out


def is_other_array(path: str) -> bool:
    """Whether it is a whole array that cannot be features."""
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError):
        return False
    return stored.ndim != 2 or stored.dtype.kind != "f"


def _mapped(path: str) -> NDArray[Any]:
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise BadMediaError.damaged(error) from error
    if stored.ndim != 2 or stored.dtype.kind != "f":
        raise BadMediaError(f"holds {stored.dtype} of shape {stored.shape}. Save features as floats, bins × frames.")
    return stored
