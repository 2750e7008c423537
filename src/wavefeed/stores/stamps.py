"""Numbers that change when a file or a folder does."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.media.sources import stamp_from

NO_FILE = 0  # In place of a stamp.

_PATHS_PER_SLICE = 8192


def stamp_of(path: str, is_right_kind: Callable[[int], bool] = stat.S_ISREG) -> int:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return NO_FILE
    if not is_right_kind(status.st_mode):
        return NO_FILE
    return stamp_from(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def stamps_of(paths: pa.ChunkedArray) -> Integers:
    return np.fromiter(map(stamp_of, each_of(paths)), np.int64, len(paths))


def stamp_of_folders(paths: pa.ChunkedArray) -> str:
    """It changes when a file is added to, removed from or renamed in any folder of these files."""
    folders: set[str] = set()
    for chunk in paths.chunks:
        folders.update(
            pc.list_element(pc.split_pattern(chunk, "/", max_splits=1, reverse=True), 0).unique().to_pylist()
        )
    stamps = np.array([stamp_of(f"{folder}/", stat.S_ISDIR) for folder in sorted(folders)], np.int64)
    return hashlib.blake2b(stamps.tobytes(), digest_size=16).hexdigest()


def each_of(paths: pa.ChunkedArray) -> Iterator[str]:
    for first in range(0, len(paths), _PATHS_PER_SLICE):
        yield from paths.slice(first, _PATHS_PER_SLICE).to_pylist()
