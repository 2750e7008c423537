"""Where a file's bytes come from: a path, or a place inside another file."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from wavefeed.system.seekable import Seekable

_LOW_BITS = (1 << 63) - 1  # Python's whole numbers agree in these with a kernel's, which wrap round.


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


class _ByteRange(Seekable):
    def __init__(self, file: io.FileIO, offset: int, size: int) -> None:
        self._file, self._offset, self._size = file, offset, size

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset + min(self._position, self._size))
        count = self._file.readinto(memoryview(buffer)[: max(0, self._size - self._position)])
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


class MappedFile(pa.BufferReader):  # type: ignore[misc]
    """A file in memory that is known by its checksum. `ledger` is the address of that of its blocks, if it has one."""

    sha256: str
    ledger = 0


def holder_of(file: BinaryIO) -> tuple[Any, int, int]:
    """The open file that this one lies in, or else itself, with its offset there and its size."""
    raw = getattr(file, "raw", file)
    if not isinstance(raw, _ByteRange):
        return raw, 0, file.seek(0, os.SEEK_END)
    holder, offset, size = holder_of(raw._file)
    return holder, offset + raw._offset, max(0, min(raw._size, size - raw._offset))


def identity(file: BinaryIO) -> tuple[int, int, int] | None:
    """Values that differ whenever an open file's bytes may. None if there are none."""
    holder, offset, size = holder_of(file)
    if isinstance(holder, MappedFile):
        return checksum_identity(holder.sha256), offset, size
    if not isinstance(holder, io.FileIO):
        return None
    status = os.fstat(holder.fileno())
    stamp = stamp_from(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return file_identity(stamp, status.st_ino), offset, size


def checksum_identity(sha256: str) -> int:
    return int(sha256[:15], 16)


def stamp_from(size: int, modified_ns: int, changed_ns: int) -> int:
    """The change time gives away a replacement that kept the size and the modification time. Kernels call it too."""
    return (size * 0x2545F4914F6CDD1D + modified_ns * 0x5851F42D4C957F2D + changed_ns) & _LOW_BITS


def file_identity(stamp: int, inode: int) -> int:
    return (stamp + inode * 0x369DEA0F31A53F85) & _LOW_BITS
