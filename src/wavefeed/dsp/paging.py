"""Asking for a file's bytes before they are used. The disk then reads many places at once, and nothing around them."""

import sys

from wavefeed.dsp.foreign import call
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import Value
from wavefeed.system.libc import PAGE_BYTES, WILL_NEED

if sys.platform == "linux":
    import resource

_BYTES_PER_CALL = 128 << 10  # Linux ignores what lies beyond a disk's read-ahead, and this is the usual least.
_MOST_BYTES = 16 << 20  # Beyond this, a long read is well served by Linux's own read-ahead.
_QUIET_BATCHES = 64


class _Disk:
    """Asking for what is in memory anyway costs up to a tenth of a batch."""

    _reads = _quiet_batches = 0

    def is_in_use(self) -> bool:
        """Whether this process has lately had to wait for a disk. Ask it once for each batch."""
        if sys.platform != "linux":
            return False
        usage = resource.getrusage(resource.RUSAGE_SELF)
        reads = usage.ru_inblock + usage.ru_majflt
        self._quiet_batches = self._quiet_batches + 1 if reads == self._reads else 0
        self._reads = reads
        return self._quiet_batches < _QUIET_BATCHES


DISK = _Disk()


@subroutine
def ask_for_mapped(libc: Value, address: int, size: int) -> None:
    end = address + min(size, _MOST_BYTES) if libc.madvise and size > 0 else 0
    for first in range(address // PAGE_BYTES * PAGE_BYTES, end, _BYTES_PER_CALL):
        call(libc.madvise, (first, min(_BYTES_PER_CALL, end - first), WILL_NEED))


@subroutine
def ask_for_file(libc: Value, descriptor: int, offset: int, size: int) -> None:
    end = offset + min(size, _MOST_BYTES) if libc.posix_fadvise and size > 0 else 0
    for first in range(offset // PAGE_BYTES * PAGE_BYTES, end, _BYTES_PER_CALL):
        call(libc.posix_fadvise, (descriptor, first, min(_BYTES_PER_CALL, end - first), WILL_NEED))
