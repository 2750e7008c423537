"""Parts of a file on object storage: read when they are needed, or kept in the cache."""

import bisect
import hashlib
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from wavefeed.errors import WavefeedError
from wavefeed.system import cache
from wavefeed.system.clients import CONNECTIONS
from wavefeed.system.finding import Located
from wavefeed.system.folders import Listed
from wavefeed.system.remote import RemoteFolder
from wavefeed.system.seekable import Seekable
from wavefeed.system.threads import ordered_map

_PIECE_BYTES = 16 << 20


class ByteRange(NamedTuple):
    file: Located
    start: int
    size: int

    @classmethod
    def whole(cls, file: Located) -> "ByteRange":
        return cls(file, 0, file.status.bytes if file.status else 0)

    @property
    def listed(self) -> Listed:
        """Its name in the cache, which changes with the file's stamp."""
        name = ascii((str(self.file), self.file.status, self.start, self.size))
        return Listed(self.file.name, hashlib.sha256(name.encode()).hexdigest(), self.size)

    def fetched(self) -> bytes:
        return fetched_together([self])[0]

    def cached(self, cancelled: Callable[[], bool] = bool) -> pa.Buffer:
        return cache.mapped(self.listed, self._download, cancelled)

    def _download(self, out: BinaryIO) -> None:
        for done in range(0, self.size, _PIECE_BYTES):
            out.write(ByteRange(self.file, self.start + done, min(_PIECE_BYTES, self.size - done)).fetched())
        if not _is_unchanged(self.file):
            raise WavefeedError(f"{self.file}: has changed since the corpus was opened. Open the corpus again.")


def _is_unchanged(file: Located) -> bool:
    """A listing and a request for one file may spell its stamp differently, so the listing has the last word."""
    return file.status == file.folder.status(file.name) or file.status == file.folder.statuses().get(file.name)


def fetched_together(ranges: list[ByteRange]) -> list[bytes]:
    by_root: dict[RemoteFolder, list[ByteRange]] = {}
    for each in dict.fromkeys(ranges):
        if each.size and isinstance(each.file.folder, RemoteFolder):
            by_root.setdefault(each.file.folder.root, []).append(each)

    def fetched(root: RemoteFolder) -> list[bytes]:
        return root.ranges([(str(each.file).removeprefix(root.place("")), *each[1:]) for each in by_root[root]])

    threads = min(len(by_root), CONNECTIONS) if len(by_root) > 1 else 0  # Each signed URL is a root of its own.
    contents: dict[ByteRange, bytes] = {}
    for own, answers in zip(
        by_root.values(), ordered_map(fetched, by_root, threads=threads, ahead=threads), strict=True
    ):
        contents.update(zip(own, answers, strict=True))
    return [contents.get(each, b"") for each in ranges]


class RangedFile(Seekable):
    """A read is a request, unless it lies within one of the `parts`, which are given by their offsets."""

    def __init__(self, file: Located, parts: dict[int, Any] | None = None) -> None:
        self._file = file
        self._size = ByteRange.whole(file).size
        self._parts = parts or {}
        self._starts = sorted(self._parts)

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._position))
        content = self._at_hand(count)
        if len(content) < count:
            content = ByteRange(self._file, self._position, count).fetched()
        memoryview(buffer).cast("B")[:count] = content
        self._position += count
        return count

    def _at_hand(self, count: int) -> Any:
        if not (place := bisect.bisect(self._starts, self._position)):
            return b""
        start = self._starts[place - 1]
        return memoryview(self._parts[start]).cast("B")[self._position - start :][:count]
