"""The bytes of a pack's shards, wherever the pack lies."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError
from wavefeed.forking import lock_of
from wavefeed.storage.files import atomic_write, cache_folder
from wavefeed.storage.folders import Folder, Listed, Status

REMEDY = "Copy the pack again, or pack again from its source to mend it."
MISMATCH = "does not match its checksum"

_MOST_KEPT_MAPPED = 4096  # Linux gives a process 65,530 mappings, and making them all would delay the first batch.
_SLOW_TO_HASH_BYTES = 64 << 20


class Download(NamedTuple):
    """A shard that is worth fetching before it is read. `run` takes a function that says when to give up."""

    sha256: str
    size_bytes: int
    run: Callable[[Callable[[], bool]], object]


class Shards:
    """Those of a local pack stay mapped, unless there are very many. The others are mapped for each use."""

    def __init__(self, folder: Folder, files: list[Listed]) -> None:
        self.folder, self.files = folder, files
        self.sizes = np.array([file.bytes for file in files], np.int64)
        self._kept: list[pa.Buffer] = []
        self._verdicts: dict[tuple[int, Status | None], bool] = {}
        if folder.is_local and len(files) <= _MOST_KEPT_MAPPED:
            self._kept = [mapped(folder, file) for file in files]
            self._addresses = np.array([shard.address for shard in self._kept], np.int64)
        else:
            found = folder.sizes()
            for file in files:
                if found.get(file.name) != file.bytes:
                    raise damaged(folder, file.name, f"it has {found.get(file.name, 0)} of {file.bytes} bytes")

    def __getitem__(self, number: int) -> pa.Buffer:
        return self._kept[number] if self._kept else mapped(self.folder, self.files[number])

    def is_intact(self, number: int) -> bool:
        """It is hashed when first asked for, and again once its file has changed."""
        file = self.files[number]
        status = self.folder.status(file.name) if self.folder.is_local else None
        if status and status.bytes < file.bytes:  # Touching the lost part of a mapping would kill the process.
            return False
        with lock_of(file):
            if (number, status) not in self._verdicts:
                self._verdicts[number, status] = _matches(self[number], file) or _fetched_anew(self.folder, file)
        return self._verdicts[number, status]

    def addresses(self, numbers: Integers) -> tuple[Integers, list[Any]]:
        """Where each of these shards begins, for as long as the list is held."""
        if self._kept:
            return self._addresses[numbers], [self._kept]
        distinct, places = np.unique(numbers, return_inverse=True)
        buffers = [self[number] for number in distinct]
        return np.array([buffer.address for buffer in buffers], np.int64)[places], buffers

    def downloads(self, numbers: Integers) -> list[Download]:
        files = [] if self.folder.is_local else [self.files[number] for number in np.unique(numbers)]
        return [Download(file.sha256, file.bytes, functools.partial(self.folder.mapped, file)) for file in files]


def mapped(folder: Folder, file: Listed) -> pa.Buffer:
    try:
        buffer = folder.mapped(file)
    except OSError as error:
        raise damaged(folder, file.name, error) from error
    if buffer.size != file.bytes:
        raise damaged(folder, file.name, f"it has {buffer.size} of {file.bytes} bytes")
    return buffer


def checked(folder: Folder, file: Listed, known_xxh3: str | None = None) -> pa.Buffer:
    """For a file that is parsed. SHA-256 takes 3 s for an index of ten million rows, and XXH3 a fifth of that.

    Where no XXH3 is known, the cache notes the one that a large file had when it matched its SHA-256.
    """
    buffer = mapped(folder, file)
    found_xxh3 = xxh3_of(buffer)
    note = cache_folder() / "checked" / f"{file.sha256}-{found_xxh3}"
    if found_xxh3 == known_xxh3 or os.path.exists(note):  # noqa: PTH110  # pathlib raises for a forbidden folder.
        return buffer
    if not _matches(buffer, file):
        if _fetched_anew(folder, file):
            return mapped(folder, file)
        raise damaged(folder, file.name, f"it {MISMATCH}")
    if file.bytes >= _SLOW_TO_HASH_BYTES:
        with contextlib.suppress(WavefeedError), atomic_write(note, durable=False):
            pass
    return buffer


def xxh3_of(buffer: pa.Buffer) -> str:
    return xxhash.xxh3_128_hexdigest(buffer)


def _matches(buffer: pa.Buffer, file: Listed) -> bool:
    return hashlib.sha256(buffer).hexdigest() == file.sha256


def _fetched_anew(folder: Folder, file: Listed) -> bool:
    """Whether only the cache's copy was damaged, and has been replaced."""
    return not folder.is_local and folder.is_intact(file)


def damaged(folder: Folder, name: str, cause: object) -> WavefeedError:
    return WavefeedError(f"{folder.place(name)}: is missing or damaged ({cause}). {REMEDY}")
