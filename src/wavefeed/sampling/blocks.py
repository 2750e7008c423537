"""Dividing a pass into blocks of a few shards, so that reads stay local."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.sampling.buckets import Block
from wavefeed.sampling.keys import permuted

_MOST_SHARDS = 16  # 2 GB, or about 18 hours of speech.
_FEWEST_BLOCKS = 16  # Two blocks then fill half of a cache that is a quarter of the pack.


class ShardedUnits:
    """Some units, by the shard that each lies in. `shards` has a number for every unit that there is."""

    def __init__(self, whole: Block, shards: NDArray[np.int32], lanes: int) -> None:
        self._whole = whole
        shards = shards if whole.units is None else shards[whole.units]
        order = np.argsort(shards, kind="stable")
        self._places = np.split(order, np.flatnonzero(np.diff(shards[order])) + 1)
        self._lanes = lanes
        self.shard_count = len(self._places)
        # The lanes share that many, since one host may serve them all.
        self.usual_block_shards = max(min(self.shard_count // _FEWEST_BLOCKS, _MOST_SHARDS) // lanes, 1)

    def blocks(self, block_shards: int, key: int | None = None) -> list[Block]:
        """Shards are dealt out in turn, so each block has some from all over the corpus. A `key` shuffles them first.

        A shard whose examples come up several times in a pass joins that many blocks, rather than flooding one.
        """
        (units, rates), places = self._whole, self._places
        if key is not None:
            places = [places[number] for number in permuted(key, len(places), np.arange(len(places)))]
        wanted = [1 if rates is None else max(1, int(rates[own].mean())) for own in places]
        count = min(-(-sum(wanted) // (block_shards * self._lanes)) * self._lanes, len(places))
        members: list[list[tuple[Integers, int]]] = [[] for _ in range(count)]
        dealt = 0
        for own, copies in zip(places, np.minimum(wanted, count).tolist(), strict=True):
            for turn in range(dealt, dealt + copies):
                members[turn % count].append((own, copies))
            dealt += copies
        return [
            Block(
                np.concatenate([own if units is None else units[own] for own, _ in block]),
                None if rates is None else np.concatenate([rates[own] / copies for own, copies in block]),
            )
            for block in members
        ]
