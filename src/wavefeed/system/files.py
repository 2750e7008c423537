"""Files that appear whole or not at all."""

import contextlib
import functools
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from wavefeed.errors import WavefeedError
from wavefeed.system import forking

PARTIAL_SUFFIX = ".wavefeed-partial"
_LOCK_NAME = ".wavefeed-lock"
_POLL_SECONDS = 0.01


@contextlib.contextmanager
def locked(folder: Path, name: str = _LOCK_NAME, *, wait: bool = True) -> Iterator[bool]:
    """Make the folder, and shut out other processes and threads. A killed one's lock goes with it.

    Without `wait`, it gives False if another has the lock.
    """
    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Without fcntl a lock is its file's existence, so the file that flock leaves behind would block for ever.
            lock = _filelock().FileLock(folder / (name if _filelock().has_fcntl else f"{name}-soft"))
            held.enter_context(lock.acquire(blocking=wait, poll_interval=_POLL_SECONDS))
        except _filelock().Timeout:
            pass
        except OSError as error:
            raise _unwritable(folder, error) from error
        yield lock.is_locked


@functools.cache
def _filelock() -> ModuleType:
    import filelock  # Slow to import, and reading a local pack takes no lock.

    forking.register_hooks()
    return filelock


def cache_folder() -> Path:
    """For what can be made again. It is never inside a corpus, which may be read-only."""
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  # Needs no home.
    return Path(os.environ.get("WAVEFEED_CACHE") or Path(shared, "wavefeed"))


def _unwritable(path: Path, error: OSError) -> WavefeedError:
    cause = error.strerror or error
    return WavefeedError(f"{path}: cannot be written ({cause}). Free some space or choose another place.")


@contextlib.contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write under a temporary name, then rename: overwriting a mapped file would kill its readers with SIGBUS.

    A `durable` file reaches the disk before it gets its name, so that it is whole after a power cut too.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
