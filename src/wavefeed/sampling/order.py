"""An endless order of single examples, for a task that draws from several pools."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.sampling.buckets import Block, Bucket
from wavefeed.sampling.keys import key_of, permuted
from wavefeed.sampling.windows import Windows

_KEPT_PASSES = 4


class Units(NamedTuple):
    """What weights and shards apply to: the clips, tracks or runs of notes that examples are cut from.

    Attributes:
        rows: Each unit's row among the task's clips. None if unit n is row n.
        windows: How many examples each unit gives. None if each gives one.
        pool: Their name, such as `vocals`, if the task draws from several sets of units.
        shard_rows: For each unit, the row whose shard it counts as lying in. None if unit n lies with row n.
        remixed: Whether one example takes from several units.
    """

    rows: Integers | None = None
    windows: Windows | None = None
    pool: str = ""
    shard_rows: Integers | None = None
    remixed: bool = False


class Order:
    """One stem's segments, a block of shards at a time. Each pass can deal its blocks anew: no epoch's length changes.

    Args:
        blocks_of: A pass's blocks, given its key. That is the same for all pools, so that they read the same shards.
        name: The pool's, by which it shuffles within a block.
    """

    def __init__(self, blocks_of: Callable[[int], Sequence[Block]], windows: Windows, seed: int, name: str) -> None:
        self._blocks_of, self._windows, self._seed, self._name = blocks_of, windows, seed, name
        self._passes: dict[int, tuple[list[Bucket], Windows]] = {}
        buckets, places = self._pass(0)
        self._pass_length = places.total
        self._block_length = -(-places.total // len(buckets))

    def examples(self, turns: Integers) -> Integers:
        return self._examples(turns, None)

    def others(self, turns: Integers, uniform: Reals, blocks_ahead: int) -> Integers:
        """Random examples from the blocks of these turns, or from later ones."""
        return self._examples(turns + blocks_ahead * self._block_length, uniform)

    def _examples(self, turns: Integers, uniform: Reals | None) -> Integers:
        out = np.empty_like(turns)
        (passes, places) = np.divmod(turns, self._pass_length)
        for data_pass in set(passes.tolist()):
            buckets, sizes = self._pass(data_pass)
            # Rounding can make weighted passes differ a little in length.
            numbers, positions = sizes.locate(places % sizes.total)
            for number in set(numbers[passes == data_pass].tolist()):
                here = (passes == data_pass) & (numbers == number)
                bucket = buckets[number]
                own = positions[here] if uniform is None else (uniform[here] * bucket.size).astype(np.int64)
                scope = (self._seed, self._name, data_pass, number)
                ranks = permuted(key_of(*scope), bucket.size, own)
                ranks = bucket.blend.ranks(scope, 0, bucket.size, ranks)[0] if bucket.blend else ranks
                out[here] = bucket.examples(ranks)
        return out

    def _pass(self, data_pass: int) -> tuple[list[Bucket], Windows]:
        if (known := self._passes.get(data_pass)) is None:
            blocks = self._blocks_of(key_of(self._seed, "blocks", data_pass))
            buckets = [Bucket.of(block, self._windows, 1) for block in blocks]
            known = buckets, Windows(np.array([bucket.size for bucket in buckets]))
            # Replaced whole, since other threads read it.
            self._passes = dict([*self._passes.items(), (data_pass, known)][-_KEPT_PASSES:])
        return known
