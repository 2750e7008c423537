"""Dividing a pass into blocks of a few shards, so that reads stay local."""

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.sampling.buckets import Block

_MOST_SHARDS = 16  # 2 GB, or about 18 hours of speech.
_FEWEST_BLOCKS = 16  # Two blocks then fill half of a cache that is a quarter of the pack.


def shard_blocks(whole: Block, shards: Integers, block_shards: int | None) -> list[Block]:
    """Each block takes shards from all over the corpus. They never change, since an epoch's length depends on them.

    A shard whose examples come up several times in a pass joins that many blocks, rather than flooding one.
    """
    units = np.arange(len(shards)) if whole.units is None else whole.units
    shards = shards if whole.units is None else shards[units]
    order = np.argsort(shards, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(shards[order])) + 1)
    per_block = block_shards or min(max(len(places) // _FEWEST_BLOCKS, 1), _MOST_SHARDS)
    rates: Reals | None = whole.rates
    wanted = [1 if rates is None else max(1, int(rates[own].mean())) for own in places]
    count = min(-(-sum(wanted) // per_block), len(places))
    members: list[list[tuple[Integers, int]]] = [[] for _ in range(count)]
    dealt = 0
    for own, copies in zip(places, np.minimum(wanted, count).tolist(), strict=True):
        for turn in range(dealt, dealt + copies):
            members[turn % count].append((own, copies))
        dealt += copies
    return [
        Block(
            np.concatenate([units[own] for own, _ in block]),
            None if rates is None else np.concatenate([rates[own] / copies for own, copies in block]),
        )
        for block in members
    ]
