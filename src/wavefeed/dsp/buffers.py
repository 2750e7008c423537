"""Large arrays whose memory is used again once nothing refers to them: fresh pages cost more than the arithmetic."""

import math
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wavefeed.errors import WavefeedError
from wavefeed.limits import MOST_ARRAY_BYTES

_ALIGNMENT_BYTES = 64


class Buffers:
    """A pool of memory blocks, shared by threads. It keeps at most `spares` idle blocks for each purpose."""

    def __init__(self, spares: int = 0) -> None:
        self._spares = spares
        self._idle: dict[str, deque[memoryview]] = defaultdict(lambda: deque(maxlen=self._spares))
        self._watchers: dict[int, object] = {}
        self._by_user: dict[str, Buffers] = {}

    def of(self, user: str) -> "Buffers":
        """A pool of its own for one of several users, which would otherwise run out of spares together."""
        return self._by_user.get(user) or self._by_user.setdefault(user, Buffers(self._spares))

    def keep(self, spares: int) -> None:
        """Change that number."""
        if spares != self._spares:
            self._spares = spares
            self._idle.clear()
            self._by_user.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, (self._spares,)

    def take(self, purpose: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An array with arbitrary contents that starts on a cache line."""
        count = math.prod(map(int, shape))
        needed_bytes = count * np.dtype(dtype).itemsize
        if needed_bytes > MOST_ARRAY_BYTES:
            raise WavefeedError(
                f"An array of the shape {shape} would take {needed_bytes >> 30:,} GiB, and the limit is "
                f"{MOST_ARRAY_BYTES >> 30}. Make the batch smaller, or its rows shorter."
            )
        idle = self._idle[purpose]
        try:
            block = idle.pop()  # The latest is the likeliest to be in cache.
        except IndexError:
            block = None
        if block is None or len(block) < needed_bytes:
            block = _aligned_block(needed_bytes + (needed_bytes // 4 if self._spares else 0))
        lease = np.frombuffer(block, dtype, count)
        if self._spares:
            self._lend(lease, block, idle)
        return lease.reshape(shape)

    def _lend(self, lease: NDArray[Any], block: memoryview, idle: deque[memoryview]) -> None:
        watchers = self._watchers

        def take_back(watcher: object) -> None:
            del watchers[id(watcher)]
            idle.append(block)

        watcher = weakref.ref(lease, take_back)
        watchers[id(watcher)] = watcher


def _aligned_block(size_bytes: int) -> memoryview:
    """No array, so that NumPy makes the array that is taken from it the base of every later view."""
    block = np.empty(size_bytes + _ALIGNMENT_BYTES, np.uint8)
    return block.data[-block.ctypes.data % _ALIGNMENT_BYTES :]
