"""Where a file's bytes come from: a path, or a place inside another file."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

Media: TypeAlias = str | Callable[[], BinaryIO]


def opened(media: Media) -> BinaryIO:
    return Path(media).open("rb") if isinstance(media, str) else media()


class Embedded(NamedTuple):
    """The bytes of a file from `offset` on, which open as a file of their own."""

    path: Path
    offset: int
    size: int

    def __call__(self) -> BinaryIO:
        return byte_range(self.path.open("rb", buffering=0), self.offset, self.size)


def byte_range(file: io.FileIO, offset: int, size: int) -> BinaryIO:
    """Closing it closes the file."""
    return io.BufferedReader(_ByteRange(file, offset, size))


class SideBySide(NamedTuple):
    """One of several clips that a file holds side by side: an audio stream by number, or a dataset by name."""

    path: Path
    name: int | str

    def __call__(self) -> BinaryIO:
        return self.path.open("rb")


class _ByteRange(io.RawIOBase):
    def __init__(self, file: io.FileIO, offset: int, size: int) -> None:
        self._file, self._offset, self._size, self._position = file, offset, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset + min(self._position, self._size))
        count = self._file.readinto(memoryview(buffer)[: max(0, self._size - self._position)])
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
