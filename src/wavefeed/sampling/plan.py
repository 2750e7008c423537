"""Which examples make up batch k.

Stored loader states replay this plan, so for the same options it must never change.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers
from wavefeed.sampling.buckets import Bucket
from wavefeed.sampling.keys import Dice, key_of, permuted, permuted_each
from wavefeed.sampling.windows import Windows


@dataclass(frozen=True)
class Slot:
    """A batch's place: `count` positions from `first` in a bucket, as shuffled in one pass over the data."""

    data_pass: int
    bucket: int
    first: int
    count: int
    is_filler: bool = False  # Its examples have had their turn in this pass.


class Runs(NamedTuple):
    """Each run of `length` batches is from one bucket. They count from each pass's start, unless `across_passes`."""

    length: int = 1
    across_passes: bool = False


_NO_RUNS = Runs()


class Plan:
    """An endless stream of batches, in passes that go through the blocks. Any batch costs the same to find.

    It gives "uses", the numbers that draws are keyed by. Without weights, the use of example n is n. Weights can bring
    it up again in one pass, and that use is n plus a multiple of `examples`, so that it is augmented differently.

    Args:
        blocks: The buckets of each block.
        shuffle: Whether passes differ.
        in_order: Leave the examples unshuffled even then, for a task that shuffles each stem itself.
        runs: How batches that follow each other are kept in one bucket.
    """

    def __init__(
        self,
        blocks: Sequence[Sequence[Bucket]],
        examples: int,
        *,
        seed: int,
        shuffle: bool,
        drop_last: bool = False,
        in_order: bool = False,
        runs: Runs = _NO_RUNS,
    ) -> None:
        self.runs, self.drop_last = runs, drop_last
        self.block_numbers = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))  # Of each bucket.
        self.buckets = [bucket for block in blocks for bucket in block]
        self._examples = examples
        self._seed = seed
        self._shuffle = shuffle
        self._permute = shuffle and not in_order
        sizes, rows = np.array([(bucket.size, bucket.rows) for bucket in self.buckets]).T
        self._batches = Windows(sizes // rows if drop_last else -(-sizes // rows))
        self._blocks = Windows(np.add.reduceat(self._batches.counts, np.cumsum([0, *map(len, blocks[:-1])])))
        self.batches_per_pass = self._batches.total

    def slot(self, number: int) -> Slot:
        data_pass, block, position = self._place(number)
        before = (number if self.runs.across_passes else number % self.batches_per_pass) - position
        position = self.shuffled(data_pass, block, before, int(self._blocks.counts[block]), position)
        bucket, batch = map(int, self._batches.locate(position + self._blocks.firsts(block)))
        rows, size = self.buckets[bucket].rows, self.buckets[bucket].size
        return Slot(data_pass if self._shuffle else 0, bucket, batch * rows, min(rows, size - batch * rows))

    def shuffled(self, data_pass: int, block: int, before: int, count: int, position: int) -> int:
        """Which of a block's `count` batches, listed bucket by bucket, comes at this position.

        Runs begin at multiples of their length, counting the batches `before` the block. The shortest examples fill
        the places before the first whole run and after the last.
        """
        length = self.runs.length
        head = min(-before % length, count)
        whole_runs = (count - head) // length
        run, step = divmod(position - head, length)
        if run < 0:
            return count - head + position
        if self._permute and run < whole_runs:
            key = key_of(self._seed, "batches", data_pass, *[block] * (len(self._blocks.counts) > 1))
            run = int(permuted(key, whole_runs, np.array([run], np.int64))[0])
        return run * length + step

    def uses(self, slot: Slot) -> Integers:
        return self._uses_at(slot.data_pass, slot.bucket, np.arange(slot.first, slot.first + slot.count))

    def repeats(self, slot: Slot) -> Flags:
        """Which rows have had their turn in this pass."""
        return np.full(slot.count, slot.is_filler)

    def stand_ins(self, slot: Slot) -> list[Iterator[int]]:
        """For each row, what may replace its example if that is bad. Here they all draw on one supply."""
        return [self._rest_of_bucket(slot)] * slot.count

    def _rest_of_bucket(self, slot: Slot) -> Iterator[int]:
        """All of it, from the example after this batch on."""
        size = (bucket := self.buckets[slot.bucket]).size
        if bucket.is_stratified:  # From the shortest on, which keeps the batch within its budget.
            yield from bucket.examples(np.arange(size)).tolist()
            return
        for step in range(size):
            position = np.array([(slot.first + slot.count + step) % size], np.int64)
            yield int(self._uses_at(slot.data_pass, slot.bucket, position)[0])

    def _place(self, number: int) -> tuple[int, int, int]:
        """The pass, the block, and the position in the block."""
        data_pass, position = divmod(number, self.batches_per_pass)
        if len(self._blocks.counts) == 1:
            return data_pass, 0, position
        order, blocks = _shuffled_blocks(self._blocks, key_of(self._seed, "blocks", data_pass))
        turn, position = map(int, blocks.locate(position))
        return data_pass, int(order[turn]), position

    def _uses_at(self, data_pass: int, number: int, positions: Integers) -> Integers:
        bucket = self.buckets[number]
        if bucket.is_stratified:
            (batches, strata) = np.divmod(positions, bucket.rows)
            size = bucket.size // bucket.rows
            keys = Dice((self._seed, "examples", data_pass, number), strata, 0.0).keys("stratum")
            positions = strata * size + permuted_each(keys, np.full_like(keys, size), batches)
        elif self._permute:
            positions = permuted(key_of(self._seed, "examples", data_pass, number), bucket.size, positions)
        if bucket.blend is None:
            return bucket.examples(positions)
        ranks, laps = bucket.blend.ranks((self._seed, "blend", number), data_pass * bucket.size, bucket.size, positions)
        return bucket.examples(ranks) + self._examples * (laps * len(self.buckets) + number)


@functools.lru_cache(maxsize=32)
def _shuffled_blocks(blocks: Windows, key: int) -> tuple[Integers, Windows]:
    order = permuted(key, len(blocks.counts), np.arange(len(blocks.counts)))
    return order, Windows(blocks.counts[order])
