"""The part of a read-only file that is the same whatever holds its bytes."""

import io
import os


class Seekable(io.RawIOBase):
    """A subclass sets `_size`, and has a `readinto` that moves `_position` on."""

    _size: int
    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position
