"""An audio file that lies in a shard of an encoded pack."""

from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from wavefeed.arrays import Integers
from wavefeed.dsp.spans import SPAN
from wavefeed.media.info import BadMediaError
from wavefeed.media.sources import MappedFile, byte_range
from wavefeed.stores.shards import MISMATCH, Shards

LONG_BYTES = 1 << 20
MARK_BYTES = 4

_SEEKABLE_MARKS = (b"fLaC", b"RIFF", b"RF64")  # Other formats are read whole for their first window anyway.


class PackedFile(NamedTuple):
    """It opens as a file of its own."""

    shards: Shards
    number: int
    offset: int
    size: int
    crc32: int

    def content(self) -> pa.Buffer:
        return self.shards[self.number][self.offset : self.offset + self.size]

    def is_checked_in_parts(self) -> bool:
        """Whether only what a decoder reads of it is checked. A window is not worth reading a long recording for."""
        if self.size <= LONG_BYTES or not self.shards.has_block_sums or not self.shards.is_whole(self.number):
            return False
        return self.content()[:MARK_BYTES].to_pybytes() in _SEEKABLE_MARKS

    def __call__(self) -> BinaryIO:
        shard: MappedFile
        if self.is_checked_in_parts():
            addresses, owners = self.shards.addresses_of(np.array([self.number]))
            content, ledger = addresses[0].tolist()
            shard = _CheckedOnClosing(pa.foreign_buffer(content, self.shards.sizes[self.number], owners))
            shard.file = self
            shard.reads = []
            shard.ledger = ledger
        else:
            shard = MappedFile(self.shards[self.number])
        shard.sha256 = self.shards.files[self.number].sha256  # So that a recording's index of packets is kept.
        return byte_range(shard, self.offset, self.size)


class _CheckedOnClosing(MappedFile):
    """Not while it is read, since libsndfile loses an error that is raised in its callback."""

    file: PackedFile
    reads: list[tuple[int, int]]  # Offsets and sizes.

    def readinto(self, buffer: Any) -> int:
        offset = self.tell()
        count: int = super().readinto(buffer)
        self.reads.append((offset, count))
        return count

    def close(self) -> None:
        super().close()
        reads = np.array(self.reads, np.int64).reshape(-1, 2)
        self.reads = []
        if len(reads) and not are_intact(self.file.shards, np.full(len(reads), self.file.number), *reads.T):
            raise BadMediaError(f"{MISMATCH}.")


def are_intact(shards: Shards, numbers: Integers, offsets: Integers, sizes: ArrayLike) -> bool:
    """Whether the blocks of all these byte ranges pass."""
    spans = np.zeros(len(numbers), SPAN)
    spans["address"] = offsets
    spans["count"] = sizes
    spans["channels"] = spans["sample_bytes"] = 1
    return bool(shards.place(numbers, spans)[0].all())
