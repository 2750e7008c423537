"""Where a file's bytes come from: a path, or a place inside another file."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias

import pyarrow as pa


class Opener(Protocol):
    def __call__(self) -> BinaryIO: ...

    def __hash__(self) -> int: ...


Media: TypeAlias = str | Opener


def opened(media: Media) -> BinaryIO:
    return Path(media).open("rb") if isinstance(media, str) else media()


def bytes_at(file: BinaryIO, place: int, count: int) -> bytes:
    """Fewer where the file ends, whatever place a damaged header gives."""
    file.seek(min(place, file.seek(0, os.SEEK_END)))
    return file.read(count)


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
    content: Media | None = None  # For a file that lies inside another.

    def __call__(self) -> BinaryIO:
        return opened(self.content or str(self.path))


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


class MappedFile(pa.BufferReader):  # type: ignore[misc]
    """A file in memory that is known by its checksum."""

    sha256: str


def identity(file: BinaryIO) -> tuple[int | str, ...] | None:
    """Values that differ whenever an open file's bytes may. None if there are none."""
    raw = getattr(file, "raw", file)
    place = []
    if isinstance(raw, _ByteRange):
        place = [raw._offset, raw._size]
        raw = raw._file
    if isinstance(raw, MappedFile):
        return raw.sha256, *place
    if not isinstance(raw, io.FileIO):
        return None
    status = os.fstat(raw.fileno())
    # The change time gives away a replacement that kept the size and the modification time.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, *place
