"""Buckets for batches without padding, whose rows' lengths add up to a budget.

Examples are sorted by length and cut into strata: runs of n with nearly one length. Strata are packed into bins by
their longest members. A bin gives n batches, each with one example of each stratum, and every pass deals them anew. So
batches are full and hold all lengths, and yet their number is the same in every pass.

Stored loader states replay these buckets, so for the same options they must never change.
"""

import bisect

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.sampling.buckets import Bucket
from wavefeed.sampling.keys import permuted

_FEWEST_BINS = 64  # With fewer, strata would span lengths that differ enough to waste room.
_FEWEST_PER_STRATUM = 2  # With one, a batch would hold the same company in every pass.


def packed(units: Integers | None, seconds: Reals, budget_seconds: float, max_rows: int | None) -> list[Bucket]:
    """`units` are the examples to take, or None for all."""
    own = seconds if units is None else seconds[units]
    order = np.argsort(own, kind="stable")
    units = order if units is None else units[order]
    own = own[order]
    rows = max_rows or len(own)
    per_stratum = max(_FEWEST_PER_STRATUM, int(max(own.sum() / budget_seconds, len(own) / rows)) // _FEWEST_BINS)
    spare = len(own) % per_stratum
    strata = np.arange(spare, len(own)).reshape(-1, per_stratum)
    *full, last = _bins(own[strata[:, -1]], budget_seconds, rows) or [[]]
    # The last bin may be nearly empty, so its examples are packed one by one, with those that no stratum took.
    rest = np.concatenate([np.arange(spare), strata[last].ravel()])
    places = [strata[each] for each in full] + [rest[each, None] for each in _bins(own[rest], budget_seconds, rows)]
    return [Bucket(each.size, len(each), units[each.ravel()], is_stratified=True) for each in places]


def _bins(ascending: Reals, budget: float, most_items: int) -> list[list[int]]:
    """Each bin's items, ascending. It takes them at random, and when one does not fit, the largest that does."""
    sizes = ascending.tolist()
    unpacked = list(range(len(ascending)))
    is_packed = [False] * len(sizes)
    queue = permuted(0, len(sizes), np.arange(len(sizes))).tolist()
    bins: list[list[int]] = []
    while unpacked:
        items: list[int] = []
        room = budget + 1e-9
        while unpacked and len(items) < most_items and (sizes[unpacked[0]] <= room or not items):
            while is_packed[queue[-1]]:
                queue.pop()
            fitting = max(1, bisect.bisect_right(unpacked, room, key=sizes.__getitem__))
            item = unpacked.pop(min(fitting - 1, bisect.bisect_left(unpacked, queue[-1])))
            items.append(item)
            is_packed[item], room = True, room - sizes[item]
        bins.append(sorted(items))
    return bins
