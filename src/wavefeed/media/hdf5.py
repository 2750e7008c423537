"""bytesep's HDF5 files: a dataset of channels × samples for each stem."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.info import HDF5_SCALE, BadMediaError, MediaInfo
from wavefeed.media.sources import SideBySide


def stem_names(path: Path) -> list[str]:
    with _opened(path) as file:
        return list(file)


def probe(media: SideBySide) -> MediaInfo:
    return _described(media, media.path.stat().st_ctime_ns)[0]


def decode(media: SideBySide, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[np.generic]:
    stored = np.empty((info.channels, count), np.int16)
    with media() as file:
        found, offset = _described(media, os.fstat(file.fileno()).st_ctime_ns)
        if found != info:
            raise BadMediaError.changed()
        if offset is None:
            with _opened(media.path) as chunked:
                stored[...] = chunked[media.name][..., start : start + count]
        else:  # h5py would take a lock that all threads share.
            for channel, samples in enumerate(stored):
                file.seek(offset + 2 * (channel * info.frames + start))
                if file.readinto(samples) != samples.nbytes:  # type: ignore[attr-defined]
                    raise BadMediaError.damaged("cut short")
    out = room[: stored.size].reshape(stored.shape)
    out[...] = stored
    out *= np.float32(1 / HDF5_SCALE)
    return out


@functools.lru_cache(maxsize=1 << 17)
def _described(media: SideBySide, changed_ns: int) -> tuple[MediaInfo, int | None]:
    """With the byte at which the samples start, if they are stored plainly."""
    with _opened(media.path) as file:
        if not isinstance(file.get(media.name, getlink=True), h5py.HardLink):
            raise BadMediaError(f"has no dataset {media.name!r} of its own. Store the samples in the file.")
        dataset = file[media.name]
        rate = file.attrs.get("sample_rate")
        if not isinstance(rate, np.number) or rate < 1:
            raise BadMediaError("has no sample_rate attribute. Pack it with bytesep.")
        shape = (1, *(getattr(dataset, "shape", None) or ()))[-2:]
        if len(shape) < 2 or dataset.ndim > 2 or dataset.dtype != np.int16 or not 0 < shape[0] <= max(shape[1], 8):
            raise BadMediaError(f"holds {dataset} as {media.name!r}. Store int16, channels × samples.")
        if dataset.external or dataset.is_virtual:
            raise BadMediaError(f"keeps {media.name!r} in other files. Store the samples in the file.")
        return MediaInfo(int(rate), shape[0], shape[1], "hdf5"), dataset.id.get_offset()


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except OSError as error:
        if error.errno:
            raise
        raise BadMediaError.damaged(error) from error
