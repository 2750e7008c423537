"""The bytes of a pack's shards, wherever the pack lies."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError
from wavefeed.storage.folders import Folder, Listed

REMEDY = "Copy the pack again, or pack again to mend it."

_MOST_KEPT_MAPPED = 4096  # Linux gives a process 65,530 mappings, and making them all would delay the first batch.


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


def damaged(folder: Folder, name: str, cause: object) -> WavefeedError:
    return WavefeedError(f"{folder.place(name)}: is missing or damaged ({cause}). {REMEDY}")
