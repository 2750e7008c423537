"""The C library's functions, for kernels. One that this system lacks has the address 0."""

import ctypes
import mmap
import os
import sys

import numpy as np

PAGE_BYTES = mmap.PAGESIZE
# Linux's numbers. Other systems get none of the functions that take them.
WILL_NEED = 3
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_CLOEXEC", 0) | getattr(os, "O_NONBLOCK", 0)  # A pipe would block.
AT_WORKING_FOLDER, AT_DESCRIPTOR = -100, 0x1000
STATX_FIELDS = 0x3C0  # The size, the inode and both times.
# Unlike stat's, the layout of statx's answer is the same on every processor. These count words of 8 bytes.
STATX_WORDS, INODE_WORD, SIZE_WORD, CHANGED_WORD, MODIFIED_WORD = 32, 4, 5, 12, 14

_ON_LINUX = ("open", "lseek", "close", "statx", "posix_fadvise", "madvise")
_NAMES = ("pread", *_ON_LINUX)


def _address(name: str) -> int:
    if sys.platform == "win32" or (name in _ON_LINUX and sys.platform != "linux"):
        return 0
    function = getattr(ctypes.CDLL(None), name, 0)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


LIBC = np.array([tuple(map(_address, _NAMES))], [(name, np.int64) for name in _NAMES])
