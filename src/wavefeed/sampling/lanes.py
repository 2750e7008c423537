"""Plans whose batches come from several lanes in turn, so that a rank reads only its own lanes' shards.

Stored loader states replay these plans, so for the same options they must never change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.sampling.buckets import Bucket
from wavefeed.sampling.keys import Dice, key_of, permuted, permuted_each
from wavefeed.sampling.plan import Plan, Slot
from wavefeed.sampling.windows import Windows

_KEPT_PASSES = 4


class _Lane(NamedTuple):
    """A lane's buckets in the order of its blocks, and how many batches each bucket and each block gives."""

    buckets: Integers
    by_bucket: Windows
    by_block: Windows


class DealtPlan(Plan):
    """Each pass deals whole blocks to the lanes, of which there may be no more than blocks.

    All lanes must give the same number of batches, in every pass. So blocks are dealt in rounds of like size, and a
    lane that falls short cuts its examples into more and smaller batches. With `drop_last`, the others stop early.
    """

    def __init__(
        self, blocks: Sequence[Sequence[Bucket]], examples: int, *, seed: int, drop_last: bool, lanes: int
    ) -> None:
        super().__init__(blocks, examples, seed=seed, shuffle=True, drop_last=drop_last)
        self._lanes = lanes
        self._sizes = np.array([bucket.size for bucket in self.buckets])
        self._block_buckets = np.split(np.arange(len(self.buckets)), np.cumsum(list(map(len, blocks[:-1])), dtype=int))
        self._largest_first = np.argsort(-self._blocks.counts, kind="stable")
        rounds = np.pad(self._blocks.counts[self._largest_first], (0, -len(blocks) % lanes)).reshape(-1, lanes)
        self._lane_batches = int((rounds.min(axis=1) if drop_last else rounds.max(axis=1)).sum())
        self.batches_per_pass = self._lane_batches * lanes
        self._passes: dict[int, list[_Lane]] = {}

    def slot(self, number: int) -> Slot:
        data_pass, position = divmod(number, self.batches_per_pass)
        step, lane_number = divmod(position, self._lanes)
        lane = self._pass(data_pass)[lane_number]
        if is_filler := step >= lane.by_block.total:  # The lane has fewer examples than steps.
            step = ~step % lane.by_block.total  # Backwards from its end, where the shards are still at hand.
        turn, step = map(int, lane.by_block.locate(step))
        key = key_of(self._seed, "batches", data_pass, lane_number, turn)
        step = int(permuted(key, int(lane.by_block.counts[turn]), np.array([step], np.int64))[0])
        place, batch = map(int, lane.by_bucket.locate(step + lane.by_block.firsts(turn)))
        bucket, batches = int(lane.buckets[place]), int(lane.by_bucket.counts[place])
        size, rows = self.buckets[bucket].size, self.buckets[bucket].rows
        if batches == self._batches.counts[bucket]:
            return Slot(data_pass, bucket, batch * rows, min(rows, size - batch * rows), is_filler)
        first = size * batch // batches
        return Slot(data_pass, bucket, first, size * (batch + 1) // batches - first, is_filler)

    def _pass(self, data_pass: int) -> list[_Lane]:
        if (known := self._passes.get(data_pass)) is None:
            rounds, seats = np.divmod(np.arange(len(self._largest_first)), self._lanes)
            keys = Dice((self._seed, data_pass), rounds, 0.0).keys("lanes")
            dealt = permuted_each(keys, np.full_like(keys, self._lanes), seats)
            known = [
                self._lane(self._largest_first[dealt == lane], key_of(self._seed, "blocks", data_pass, lane))
                for lane in range(self._lanes)
            ]
            # Replaced whole, since other threads read it.
            self._passes = dict([*self._passes.items(), (data_pass, known)][-_KEPT_PASSES:])
        return known

    def _lane(self, blocks: Integers, key: int) -> _Lane:
        shuffled = [self._block_buckets[block] for block in blocks[permuted(key, len(blocks), np.arange(len(blocks)))]]
        buckets = np.concatenate(shuffled)
        counts = self._batches.counts[buckets]
        room = np.cumsum(self._sizes[buckets] - counts)  # A batch needs at least one example.
        if not self.drop_last and (extra := min(self._lane_batches - counts.sum(), room[-1])):
            counts = counts + np.diff(room * extra // room[-1], prepend=0)
        firsts = np.cumsum([0, *map(len, shuffled[:-1])])
        return _Lane(buckets, Windows(counts), Windows(np.add.reduceat(counts, firsts)))


class StripedPlan(Plan):
    """For a task that goes through blocks by itself: each lane takes one unbroken run of a pass's batches."""

    def __init__(
        self, blocks: Sequence[Sequence[Bucket]], examples: int, *, seed: int, drop_last: bool, lanes: int
    ) -> None:
        super().__init__(blocks, examples, seed=seed, shuffle=True, drop_last=drop_last, in_order=True)
        self._runs = Windows(-((np.arange(lanes) - self.batches_per_pass) // lanes))

    def slot(self, number: int) -> Slot:
        position = number % self.batches_per_pass
        step, lane = divmod(position, len(self._runs.counts))
        return super().slot(number - position + int(self._runs.firsts(lane)) + step)
