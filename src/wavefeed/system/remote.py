"""The folder of a pack or of tars, behind an fsspec URL."""

import contextlib
import functools
import hashlib
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa

from wavefeed.system import cache
from wavefeed.system.clients import CONNECTIONS, DeniedError, client_of, retried
from wavefeed.system.folders import Folder, Listed, Status
from wavefeed.system.threads import ordered_map

Result = TypeVar("Result")

_CHUNK_BYTES = 16 << 20  # What a dropped connection costs, and what a download holds in memory.
_DOWNLOADS = 3
_STAMP_KEYS = (
    "ETag",
    "etag",
    "mtime",
    "LastModified",
    "Last-Modified",
    "blob_id",
    "created",
)


class ChecksumError(OSError):
    """The store holds other bytes than were expected."""


@dataclass(frozen=True)
class RemoteFolder(Folder):
    """An object appears whole or not at all, so nothing here is renamed or locked.

    Attributes:
        query: What follows `?` in each URL, such as a signature. It is in no message and no file.
    """

    query: str = field(default="", repr=False)
    is_local = False

    @property
    def root(self) -> "RemoteFolder":
        """The bucket or the host."""
        return RemoteFolder("/".join(self.location.split("/")[:3]), self.query)

    def sizes(self) -> dict[str, int]:
        try:
            entries = self._call("ls", "", detail=True)
        except FileNotFoundError:
            return {}
        return {name: entry["size"] for entry in entries if (name := entry["name"].rpartition("/")[2])}

    def statuses(self) -> dict[str, Status]:
        try:
            entries = [] if self.query else self._call("ls", "", detail=True)
        except (FileNotFoundError, DeniedError):  # Its files may be readable all the same.
            return {}
        named = {entry["name"].rpartition("/")[2]: _status(entry) for entry in entries}
        return {name: status for name, status in named.items() if name and status}

    def status(self, name: str) -> Status | None:
        try:
            return _status(self._call("info", name))
        except FileNotFoundError:
            return None

    def walk(self) -> list[str]:
        """The paths of the files at any depth, sorted."""
        root = client_of(self.location)[1].rstrip("/")
        return sorted(path.removeprefix(f"{root}/") for path in self._call("find", ""))

    def read(self, name: str, most_bytes: int | None = None) -> bytes:
        return bytes(self._call("cat_file", name, end=most_bytes))[:most_bytes] if most_bytes != 0 else b""

    def ranges(self, wanted: list[tuple[str, int, int]]) -> list[bytes]:
        """For each name, offset and size, those bytes. They are asked for together."""
        system, names, starts, sizes = client_of(self.location, self.query)[0], *zip(*wanted, strict=True)
        if not system.async_impl:
            threads = min(len(wanted) - 1, CONNECTIONS)
            return list(ordered_map(lambda each: self._range(*each), wanted, threads=threads, ahead=threads))
        by_name = {name: client_of(self.place(name), self.query)[1] for name in set(names)}
        ends = [start + size for start, size in zip(starts, sizes, strict=True)]
        paths = [by_name[name] for name in names]
        answers = system.cat_ranges(paths, list(starts), ends, on_error="return", batch_size=CONNECTIONS)
        return [_cut(answer, *each[1:]) or self._range(*each) for answer, each in zip(answers, wanted, strict=True)]

    def chunks(self, name: str, size_bytes: int) -> Iterator[bytes]:
        for start in range(0, size_bytes, _CHUNK_BYTES):
            chunk = self._call("cat_file", name, start=start, end=min(start + _CHUNK_BYTES, size_bytes))
            if len(chunk) == size_bytes:  # The server may know no ranges.
                yield chunk[start:]
                return
            yield chunk

    def mapped(self, file: Listed, cancelled: Callable[[], bool] = bool) -> pa.Buffer:
        return cache.mapped(file, functools.partial(self._download, file, cancelled), cancelled)

    def is_intact(self, file: Listed) -> bool:
        """The store's own bytes. A new download also replaces a copy that was damaged in the cache."""
        cache.forget(file)
        try:
            self.mapped(file)
        except OSError:
            return False
        return True

    @contextlib.contextmanager
    def editing(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="wavefeed-") as scratch:
            file = Path(scratch, name)
            with contextlib.suppress(FileNotFoundError):
                self._call("get_file", name, str(file))
            before = file.exists() and file.stat().st_ino
            yield file
            if file.stat().st_ino != before:
                self._retried(name, lambda system, path: system.put_file(str(file), path), missing_ok=False)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call("rm_file", name)

    def locked(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def _download(self, file: Listed, cancelled: Callable[[], bool], out: BinaryIO) -> None:
        for _ in range(_DOWNLOADS):
            out.seek(0)
            hashed = hashlib.sha256()
            for chunk in self.chunks(file.name, file.bytes):
                if cancelled():
                    raise CancelledError
                hashed.update(chunk)
                out.write(chunk)
            if hashed.hexdigest() == file.sha256:
                return
        raise ChecksumError(f"{_DOWNLOADS} downloads did not match its checksum")

    def _call(self, method: str, name: str, *arguments: Any, **options: Any) -> Any:
        return self._retried(name, lambda system, path: getattr(system, method)(path, *arguments, **options))

    def _retried(self, name: str, action: Callable[[Any, str], Result], *, missing_ok: bool = True) -> Result:
        return retried(self.place(name), self.query, action, missing_ok=missing_ok)

    def _range(self, name: str, start: int, size_bytes: int) -> bytes:
        def fetched(system: Any, path: str) -> bytes:
            if (content := _cut(system.cat_file(path, start=start, end=start + size_bytes), start, size_bytes)) is None:
                raise OSError("it sent too few bytes")
            return content

        return self._retried(name, fetched)


def _status(entry: dict[str, Any]) -> Status | None:
    if entry["type"] != "file" or entry["size"] is None:  # A web server's listing has no sizes.
        return None
    return Status(entry["size"], str(next(filter(None, map(entry.get, _STAMP_KEYS)), "")))


def _cut(answer: Any, start: int, size_bytes: int) -> bytes | None:
    """A web server that knows no ranges sends the whole file. None for a failure."""
    if not isinstance(answer, bytes):
        return None
    content = answer[start : start + size_bytes] if len(answer) > size_bytes else answer
    return content if len(content) == size_bytes else None
