"""Which examples make up batch k.

Stored loader states replay this plan, so for the same options it must never change.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.sampling.keys import key_of, permuted

_SHORTEST_SHARE = 0.9  # A bucket reaches down to this share of its longest example, for about 5 % padding.
_FEWEST_BATCHES = 2  # A bucket of one batch would hold the same company in every epoch.


@dataclass(frozen=True)
class Buckets:
    """Runs of examples that are batched together.

    Bucket b holds the ranks from `bounds[b]` to `bounds[b + 1]`, in batches of `rows[b]`. `order` maps ranks to
    examples; without it they are the same, and memory does not grow with their number.
    """

    bounds: list[int]
    rows: list[int]
    order: Integers | None = None

    @classmethod
    def by_length(cls, seconds: Reals, budget_seconds: float, max_rows: int | None, drop_last: bool) -> "Buckets":
        """Buckets from the longest example down, all but the last a whole number of batches."""
        order = np.argsort(-seconds, kind="stable")
        negated = -seconds[order]
        bounds: list[int] = [0]
        rows: list[int] = []
        while (first := bounds[-1]) < len(order):
            fitting = min(int(budget_seconds / -negated[first] + 1e-9), max_rows or len(order))
            if drop_last and rows and len(order) - first < fitting:
                bounds[-1] = len(order)  # As a bucket of their own, the shortest examples would always be dropped.
                break
            similar = int(np.searchsorted(negated, negated[first] * _SHORTEST_SHARE, "right")) - first
            bounds.append(min(len(order), first + fitting * max(_FEWEST_BATCHES, -(-similar // fitting))))
            rows.append(fitting)
        return cls(bounds, rows, order)


@dataclass(frozen=True)
class Slot:
    """A batch's place: `count` positions from `first` in a bucket, as shuffled in one pass over the data."""

    data_pass: int
    bucket: int
    first: int
    count: int


class Plan:
    """An endless stream of batches, in passes that each cover the examples once. Any batch costs the same to find."""

    def __init__(self, buckets: Buckets, *, seed: int, shuffle: bool, drop_last: bool) -> None:
        self._buckets, self._seed, self._shuffle = buckets, seed, shuffle
        self._sizes = [end - start for start, end in itertools.pairwise(buckets.bounds)]
        sizes, rows = np.array(self._sizes), np.array(buckets.rows)
        self._first_batches = np.concatenate([[0], np.cumsum(sizes // rows if drop_last else -(-sizes // rows))])
        self.batches_per_pass = int(self._first_batches[-1])

    def slot(self, number: int) -> Slot:
        data_pass, position = divmod(number, self.batches_per_pass)
        if self._shuffle:
            key = key_of(self._seed, "batches", data_pass)
            position = int(permuted(key, self.batches_per_pass, np.array([position], np.int64))[0])
        bucket = int(self._first_batches.searchsorted(position, "right")) - 1
        rows = self._buckets.rows[bucket]
        first = (position - int(self._first_batches[bucket])) * rows
        return Slot(data_pass if self._shuffle else 0, bucket, first, min(rows, self._sizes[bucket] - first))

    def examples(self, slot: Slot) -> Integers:
        return self._examples_at(slot, np.arange(slot.first, slot.first + slot.count))

    def stand_ins(self, slot: Slot) -> Iterator[int]:
        """The bucket's examples once round, from the one after the batch."""
        size = self._sizes[slot.bucket]
        for step in range(size):
            yield int(self._examples_at(slot, np.array([(slot.first + slot.count + step) % size], np.int64))[0])

    def _examples_at(self, slot: Slot, positions: Integers) -> Integers:
        if self._shuffle:
            key = key_of(self._seed, "examples", slot.data_pass, slot.bucket)
            positions = permuted(key, self._sizes[slot.bucket], positions)
        ranks = positions + self._buckets.bounds[slot.bucket]
        return ranks if self._buckets.order is None else self._buckets.order[ranks]
