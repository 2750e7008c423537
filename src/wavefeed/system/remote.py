"""The folder of a pack or of tars, behind an fsspec URL."""

import contextlib
import functools
import hashlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa

from wavefeed.errors import WavefeedError
from wavefeed.system import cache
from wavefeed.system.extras import require
from wavefeed.system.folders import Folder, Listed, Status

Result = TypeVar("Result")

_CHUNK_BYTES = 16 << 20  # What a dropped connection costs, and what a download holds in memory.
_PAUSES_SECONDS = (0.1, 0.5, 2.0, 8.0)
_DOWNLOADS = 3
_STAMP_KEYS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "created")  # Each store has its own.


class ChecksumError(OSError):
    """The store holds other bytes than were expected."""


class UnreachableError(WavefeedError):
    """The store gives no answer, so nothing is known of what it holds."""


@dataclass(frozen=True)
class RemoteFolder(Folder):
    """An object appears whole or not at all, so nothing here is renamed or locked."""

    is_local = False

    def sizes(self) -> dict[str, int]:
        try:
            entries = self._call("ls", "", detail=True)
        except FileNotFoundError:
            return {}
        return {name: entry["size"] for entry in entries if (name := entry["name"].rpartition("/")[2])}

    def statuses(self) -> dict[str, Status]:
        try:
            entries = self._call("ls", "", detail=True)
        except FileNotFoundError:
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
        root = _system(self.location)[1].rstrip("/")
        return sorted(path.removeprefix(f"{root}/") for path in self._call("find", ""))

    def read(self, name: str, most_bytes: int | None = None) -> bytes:
        return bytes(self._call("cat_file", name, end=most_bytes)) if most_bytes != 0 else b""

    def chunks(self, name: str, size_bytes: int) -> Iterator[bytes]:
        for start in range(0, size_bytes, _CHUNK_BYTES):
            yield self._call("cat_file", name, start=start, end=min(start + _CHUNK_BYTES, size_bytes))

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
        system, path = _system(self.place(name))
        pauses = list(_PAUSES_SECONDS)
        while True:
            try:
                return action(system, path)
            except Exception as error:  # Each store's client has its own errors for a lost connection.
                if isinstance(error, FileNotFoundError) and missing_ok:
                    raise
                no_credentials = getattr(sys.modules.get("botocore.exceptions"), "NoCredentialsError", PermissionError)
                if isinstance(error, (FileNotFoundError, PermissionError, no_credentials)) or not pauses:
                    raise UnreachableError(
                        f"{self.place(name)}: cannot be reached ({type(error).__name__}: {error}). "
                        "Check the bucket's name, your credentials and the connection."
                    ) from error
            time.sleep(pauses.pop(0))


def _status(entry: dict[str, Any]) -> Status | None:
    if entry["type"] != "file" or entry["size"] is None:  # A web server's listing has no sizes.
        return None
    return Status(entry["size"], str(next(filter(None, map(entry.get, _STAMP_KEYS)), "")))


def _system(url: str) -> tuple[Any, str]:
    """fsspec keeps its clients, so this is cheap."""
    import fsspec

    if url.startswith(("s3://", "s3a://")):
        require("s3fs", "s3", url.rpartition("/")[0])
    try:
        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise WavefeedError(
            f"{url}: cannot be opened ({error}). Check the URL, or install fsspec's package."
        ) from error
    return system, path
