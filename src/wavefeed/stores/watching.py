"""Noticing that a mapped file has changed. Touching the part that it has lost would kill the process with SIGBUS."""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.foreign import call
from wavefeed.dsp.jit import kernel
from wavefeed.system import libc as c


class FileState(NamedTuple):
    bytes: int
    changed_ns: int


GONE = FileState(-1, -1)


class Watch:
    """On Linux one call without the GIL looks at all of a batch's files. `os.stat` would give up the GIL for each."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._noted = np.array([*map(_state, paths)], np.int64).reshape(-1, 2)
        self._names = np.array([os.fsencode(path) + b"\0" for path in paths], np.bytes_)
        self._statx = int(c.LIBC["statx"][0])
        self._names_at = self._names.ctypes.data, self._names.itemsize

    def changed(self, numbers: Integers) -> dict[int, FileState]:
        """Those of these files that are not as they were noted."""
        distinct = np.bincount(numbers).nonzero()[0]
        room = np.empty(c.STATX_WORDS, np.int64)
        if self._statx and _are_unchanged(self._statx, *self._names_at, distinct, self._noted, room):
            return {}
        states = {number: _state(self._paths[number]) for number in distinct.tolist()}
        return {number: state for number, state in states.items() if state != tuple(self._noted[number])}

    def note(self, number: int, state: FileState) -> None:
        self._noted[number] = state


def _state(path: str) -> FileState:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return GONE
    return FileState(status.st_size, status.st_ctime_ns)


@kernel
def _are_unchanged(
    statx: int, names: int, name_bytes: int, numbers: Integers, noted: NDArray[np.int64], room: Integers
) -> bool:
    for number in numbers:
        arguments = (c.AT_WORKING_FOLDER, names + number * name_bytes, 0, c.STATX_FIELDS, np.int64(room.ctypes.data))
        size_bytes = changed_ns = -1
        if np.int32(call(statx, arguments)) == 0:
            size_bytes = room[c.SIZE_WORD]
            changed_ns = room[c.CHANGED_WORD] * 10**9 + np.int32(room[c.CHANGED_WORD + 1])
        if size_bytes != noted[number, 0] or changed_ns != noted[number, 1]:
            return False
    return True
