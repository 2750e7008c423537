"""The bytes of a pack's shards, wherever the pack lies, each checked before it is first used."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.checksums import BLOCK_BYTES, LEDGER, are_intact, ask_for_spans, attach_ledgers
from wavefeed.dsp.paging import DISK
from wavefeed.errors import WavefeedError
from wavefeed.media.sources import checksum_identity
from wavefeed.stores.block_sums import SUM_BYTES, seed_of, sums_of_older
from wavefeed.stores.watching import GONE, Watch
from wavefeed.system.files import atomic_write, cache_folder
from wavefeed.system.folders import Folder, Listed, mapped_file
from wavefeed.system.forking import lock_of
from wavefeed.system.libc import LIBC

REMEDY = "Copy the pack again, or pack again from its source to mend it."
MISMATCH = "does not match its checksum"

_MOST_KEPT_MAPPED = 4096  # Linux gives a process 65,530 mappings, and making them all would delay the first batch.
_SLOW_TO_HASH_BYTES = 64 << 20


class Download(NamedTuple):
    """A shard that is worth fetching before it is read. `run` takes a function that says when to give up.

    It `is_optional` if its clips can be fetched without it.
    """

    sha256: str
    size_bytes: int
    run: Callable[[Callable[[], bool]], object]
    is_optional: bool = False


class _Opened(NamedTuple):
    """A shard, and the LEDGER of its blocks. `ledger` is an address, which `owners` keep valid."""

    content: int
    ledger: int
    owners: list[Any]


class Shards:
    """Those of a local pack stay mapped, unless there are very many. The others are mapped for each use.

    Args:
        block_counts: For shards that hold the checksums of their blocks.
    """

    def __init__(self, folder: Folder, files: list[Listed], block_counts: list[int] | None) -> None:
        self.folder, self.files, self._block_counts = folder, files, block_counts
        self.sizes = np.array([file.bytes for file in files], np.int64)
        self.identities = np.array([checksum_identity(file.sha256) for file in files], np.int64)
        if block_counts and not ((counts := np.array(block_counts)) <= self.sizes // (BLOCK_BYTES + SUM_BYTES)).all():
            raise ValueError(f"it counts up to {counts.max()} blocks, more than a shard holds")
        self._kept: list[pa.Buffer] = []
        self._owners: list[Any] = []  # It only grows, since a batch may still read a shard that was mapped anew.
        self._addresses = np.zeros((len(files), 2), np.int64)  # Of a kept shard and its ledger, once it is opened.
        self._passed: dict[int, NDArray[np.int32]] = {}
        self._older_sums: dict[int, Path | pa.Buffer | None] = {}
        self._wrong_sizes: dict[int, int] = {}
        self.passed_files: dict[int, set[int]] = {}  # By shard, the offsets of long files that matched their own CRC.
        if folder.is_local and len(files) <= _MOST_KEPT_MAPPED:
            self._watch = Watch([folder.place(file.name) for file in files])
            self._kept = [mapped(folder, file) for file in files]
        else:
            found = folder.sizes()
            for file in files:
                if found.get(file.name) != file.bytes:
                    raise damaged(folder, file.name, f"it has {found.get(file.name, 0)} of {file.bytes} bytes")

    def __getitem__(self, number: int) -> pa.Buffer:
        return self._kept[number] if self._kept else mapped(self.folder, self.files[number])

    @property
    def has_block_sums(self) -> bool:
        return self._block_counts is not None

    def place(self, numbers: Integers, spans: NDArray[np.void], *, lazily: bool = False) -> tuple[Flags, list[Any]]:
        """Turn the spans' offsets in these shards into addresses. Gives which are intact, and what must be held.

        `lazily` leaves the checksums of a local pack to the caller, who must ask `are_intact` once it has read them.
        """
        offsets = spans["address"].copy()
        is_intact = np.empty(len(spans), bool)
        for may_fetch in (not self.folder.is_local, False):
            addresses, owners = self.addresses_of(numbers)
            spans["address"] = offsets + addresses[:, 0]
            attach_ledgers(spans, ledgers := addresses[:, 1].copy(), is_intact)
            if DISK.is_in_use():
                ask_for_spans(LIBC, spans, ledgers)
            if not (lazily and self.folder.is_local):
                is_intact &= are_intact(spans)
            if not may_fetch or is_intact.all():
                break
            for number in set(numbers[~is_intact].tolist()):
                self.fetch_anew(number)
        return is_intact, owners

    def is_whole(self, number: int) -> bool:
        """Whether it still has its size."""
        if self._kept:
            self._notice_changes(np.array([number]))
        return number not in self._wrong_sizes

    def fault(self, number: int) -> str:
        if number in self._wrong_sizes:
            return f"now has {self._wrong_sizes[number]} of its {self.files[number].bytes} bytes"
        return MISMATCH

    def fetch_anew(self, number: int) -> bool:
        """Whether only the cache's copy was damaged, and has been replaced."""
        self._forget(number)
        return _fetched_anew(self.folder, self.files[number])

    def addresses_of(self, numbers: Integers) -> tuple[Integers, list[Any]]:
        """For each, where the shard and its ledger lie, for as long as the list is held."""
        if not self._kept:
            distinct, places = np.unique(numbers, return_inverse=True)
            opened = [self._opened(number) for number in distinct.tolist()]
            return np.array([each[:2] for each in opened], np.int64).reshape(-1, 2)[places], opened
        self._notice_changes(numbers)
        while not (addresses := self._addresses[numbers]).all():
            for number in set(numbers[~addresses.all(axis=1)].tolist()):
                with lock_of(self.files[number]):
                    if not self._addresses[number].all():
                        self._owners.append(shard := self._opened(number))
                        self._addresses[number] = shard[:2]
        return addresses, [self._owners]

    def _opened(self, number: int) -> _Opened:
        content = self[number]
        ledger = np.zeros(1, LEDGER)
        owners = [content, ledger]
        if number not in self._wrong_sizes and (sums := self._sums(number, content)) is not None:
            blocks = self._block_counts[number] if self._block_counts else -(-content.size // BLOCK_BYTES)
            passed = self._passed.setdefault(number, np.zeros(blocks // 32 + 1, np.int32))
            ledger[0] = content.address, blocks, sums.address, seed_of(self.files[number].name), passed.ctypes.data
            owners += [sums, passed]
        return _Opened(content.address, ledger.ctypes.data, owners)

    def _sums(self, number: int, content: pa.Buffer) -> pa.Buffer | None:
        if self._block_counts:
            return content[self._block_counts[number] * BLOCK_BYTES :]
        with lock_of(self.files[number]):
            known = self._older_sums.get(number)
            if number not in self._older_sums or (isinstance(known, Path) and not known.is_file()):
                known = self._older_sums[number] = sums_of_older(self.files[number], content)
        return mapped_file(known) if isinstance(known, Path) else known

    def _notice_changes(self, numbers: Integers) -> None:
        """A file that has changed is mapped and checked anew. One that was removed stays whole in its mapping."""
        for number, state in self._watch.changed(numbers).items():
            with lock_of(file := self.files[number]):
                if state.bytes == file.bytes:
                    self._owners.append(self._kept[number])
                    self._kept[number] = mapped(self.folder, file)
                    self._wrong_sizes.pop(number, None)
                elif state != GONE:
                    self._wrong_sizes[number] = state.bytes
                self._forget(number)
                self._watch.note(number, state)

    def _forget(self, number: int) -> None:
        self._addresses[number] = 0
        for known in (self._passed, self._older_sums, self.passed_files):
            known.pop(number, None)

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
