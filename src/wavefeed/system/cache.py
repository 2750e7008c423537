"""Downloaded files, named by their checksums, which all processes of a host share.

A file is written as `<sha256>.part`, under a lock and at its full size, and gets its name once it has been checked.
So others wait for a download that is under way, count it against the limit, and can tell one that was killed.
"""

import contextlib
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from wavefeed.errors import WavefeedError
from wavefeed.system.files import cache_folder, locked
from wavefeed.system.folders import Listed, mapped_file

LIMIT_VARIABLE = "WAVEFEED_CACHE_GB"

_SHARDS = "wavefeed-shards"
_LOCKS = ".locks"
_DEFAULT_GB = 20
_INDEXES_BYTES = 8 * 10**9  # Indexes stay mapped for a whole run, so they do not compete with the shards.
_WAIT_SECONDS = 0.05
_LOCK_DIGITS = 3  # A lock's file cannot safely be removed, so downloads share 4096 of them.
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.part)?")  # The folder may hold users' files too.


def limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_GB
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return round(float(text) * 1e9)
    raise WavefeedError(f"The environment variable {LIMIT_VARIABLE} is {text!r}. Set it to a number such as 50.")


def touch(sha256: str) -> bool:
    """Mark a shard as needed, if it is there."""
    return _touched(cache_folder() / _SHARDS / sha256)


def held(file: Listed) -> pa.Buffer | None:
    """The file, if it has arrived."""
    return _cached(_path(file), file.bytes)


def forget(file: Listed) -> None:
    _path(file).unlink(missing_ok=True)


def _path(file: Listed) -> Path:
    return cache_folder() / ("wavefeed-indexes" if file.name.endswith(".ipc") else _SHARDS) / file.sha256


def mapped(file: Listed, download: Callable[[BinaryIO], None], cancelled: Callable[[], bool]) -> pa.Buffer:
    """The file from the cache. `download` must raise unless it wrote the right bytes."""
    path = _path(file)
    limit = limit_bytes() if path.parent.name == _SHARDS else max(_INDEXES_BYTES, file.bytes)
    if file.bytes > limit:
        raise WavefeedError(f"{file.name}: has {file.bytes / 1e9:.3g} GB, more than the cache. Raise {LIMIT_VARIABLE}.")
    while (buffer := _cached(path, file.bytes)) is None:
        with _blaming_the_cache(path.parent):
            (path.parent / _LOCKS).mkdir(parents=True, exist_ok=True)
        with _download_lock(path) as is_ours:
            if is_ours and (buffer := _cached(path, file.bytes)) is None:  # Another may just have finished.
                buffer = _downloaded(path, file.bytes, limit, download)
        if buffer is not None:
            break
        if cancelled():
            raise CancelledError
        time.sleep(_WAIT_SECONDS)
    return buffer


def _download_lock(path: Path) -> contextlib.AbstractContextManager[bool]:
    return locked(path.parent / _LOCKS, path.name[:_LOCK_DIGITS], wait=False)


def _downloaded(path: Path, size_bytes: int, limit: int, download: Callable[[BinaryIO], None]) -> pa.Buffer | None:
    """None if other downloads fill the cache."""
    part = path.with_suffix(".part")
    try:
        with _blaming_the_cache(path.parent), part.open("wb") as out:
            if not _reserve(out, part, size_bytes, limit):
                return None
            download(out)
            out.flush()
            os.fsync(out.fileno())  # It is checked only now, so it must survive a power cut.
        with locked(path.parent):  # Or `_reserve` in another process could miss the file, or remove it at once.
            return mapped_file(part.replace(path))
    finally:
        with contextlib.suppress(OSError):
            part.unlink()


def _cached(path: Path, size_bytes: int) -> pa.Buffer | None:
    with contextlib.suppress(FileNotFoundError):
        if _touched(path) and (buffer := mapped_file(path)).size == size_bytes:
            return buffer
    return None


def _touched(path: Path) -> bool:
    try:
        os.utime(path, ns=(time.time_ns(),) * 2)  # The system's own stamps are too coarse to keep the order.
    except PermissionError:  # Another user's file.
        return True
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _reserve(out: BinaryIO, part: Path, size_bytes: int, limit: int) -> bool:
    """Remove the files that were used longest ago until this one fits. False if downloads fill the cache."""
    with locked(part.parent):
        others = []
        for path in part.parent.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if _OWN_NAME.fullmatch(path.name) and path != part:
                    others.append((path.suffix != ".part", (status := path.stat()).st_mtime_ns, status.st_size, path))
        excess = sum(size for _, _, size, _ in others) + size_bytes - limit
        for _, _, size, path in sorted(others):
            if excess <= 0:
                break
            # A part whose lock is free, or is the one that we hold, was left by a killed process.
            may_be_busy = path.suffix == ".part" and path.name[:_LOCK_DIGITS] != part.name[:_LOCK_DIGITS]
            with _download_lock(path) if may_be_busy else contextlib.nullcontext(True) as is_idle:
                if is_idle:
                    path.unlink(missing_ok=True)
                    excess -= size
        if excess <= 0:
            out.truncate(size_bytes)
        return excess <= 0


@contextlib.contextmanager
def _blaming_the_cache(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno is None or isinstance(error, FileNotFoundError):  # These come from the store.
            raise
        raise WavefeedError(
            f"{folder}: cannot be written ({error.strerror}). Set WAVEFEED_CACHE to a folder on a larger disk, "
            f"or lower {LIMIT_VARIABLE}."
        ) from error
