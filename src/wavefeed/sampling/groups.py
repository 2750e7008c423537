"""Batches of groups: a few examples of each of several values, such as speakers, with no value twice.

A pass is a table with a row for each batch and a column for each of its groups. The values' groups are written down the
columns, value after value in a shuffled order. No value has more groups than there are rows, so it lies in at most two
columns. Each column is then shuffled, in a way that keeps those two parts in different rows.

Stored loader states replay this plan, so for the same options it must never change.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.errors import WavefeedError
from wavefeed.sampling.buckets import Block, Bucket
from wavefeed.sampling.keys import Dice, key_of, permuted, permuted_each
from wavefeed.sampling.plan import Plan, Slot
from wavefeed.sampling.windows import Windows

_KEPT_PASSES = 4


class Groups(NamedTuple):
    """
    Attributes:
        units: Sorted by their value.
        examples: How many examples each value has.
        shares: How many of them a pass should take: all, unless there are weights.
        size: The rows of a group.
        per_batch: The groups in a batch.
    """

    units: Integers
    examples: Integers
    shares: Reals
    size: int
    per_batch: int


class GroupedPlan(Plan):
    """Every batch is full. A value that has too few examples to fill its groups gives some again, marked as repeats."""

    def __init__(
        self, groups: Groups, windows: Windows | None, examples: int, *, seed: int, shuffle: bool, drop_last: bool
    ) -> None:
        self._groups = groups
        self._values = Windows(groups.examples)
        self._wanted = np.ceil(groups.shares / groups.size - 1e-9).astype(np.int64)
        rows = groups.size * groups.per_batch
        total = int(self._wanted.sum())
        batches = max(1, total // groups.per_batch) if drop_last else -(-total // groups.per_batch)
        super().__init__(
            [[Bucket.of(Block(groups.units), windows, rows, batches * rows)]], examples, seed=seed, shuffle=shuffle
        )
        self._passes: dict[int, tuple[Integers, Windows]] = {}

    @property
    def group_size(self) -> int:
        return self._groups.size

    def values_of(self, uses: Integers) -> Integers:
        bucket = self.buckets[0]
        examples = uses % self._examples
        units = bucket.windows[0].locate(examples)[0] if bucket.windows else examples
        ranks = np.zeros(self._groups.units.max() + 1, np.int64)
        places = np.arange(len(self._groups.units))
        ranks[self._groups.units] = bucket.windows[1].firsts(places) if bucket.windows else places
        return self._values.locate(ranks[units])[0]

    def uses(self, slot: Slot) -> Integers:
        return self._uses_of(slot.data_pass, *self._members(slot))

    def repeats(self, slot: Slot) -> Flags:
        values, turns = self._members(slot)
        return np.asarray(turns >= np.maximum(self._groups.examples, np.ceil(self._groups.shares - 1e-9))[values])

    def stand_ins(self, slot: Slot) -> list[Iterator[int]]:
        """The examples of a row's own value, from those after its group on."""

        def following(value: int, turn: int) -> Iterator[int]:
            for later in range(turn + 1, turn + 1 + self._groups.examples[value]):
                yield int(self._uses_of(slot.data_pass, np.array([value]), np.array([later]))[0])
            raise WavefeedError(
                "A group has no readable clip left to stand in for a bad one. Mend or remove its clips."
            )

        size = self._groups.size
        (values, turns) = self._members(slot)
        by_group = map(following, values[size - 1 :: size].tolist(), turns[size - 1 :: size].tolist())
        return [each for each in by_group for _ in range(size)]

    def _uses_of(self, data_pass: int, values: Integers, turns: Integers) -> Integers:
        laps, steps = np.divmod(turns, counts := self._groups.examples[values])
        keys = Dice((self._seed, "members", data_pass), values, 0.0).keys("order")
        ranks = self._values.firsts(values) + permuted_each(keys, counts, steps)
        return np.asarray(self.buckets[0].examples(ranks) + self._examples * laps)

    def _members(self, slot: Slot) -> tuple[Integers, Integers]:
        """Each row's value, and how many of that value's turns in this pass come before its own."""
        (order, table) = self._pass(slot.data_pass)
        batches = self.batches_per_pass
        size = self._groups.size
        tops = batches * np.arange(self._groups.per_batch)
        owners, before = table.locate(tops)  # The value at the top of each column has these groups in the one before.
        keys = Dice((self._seed, "columns", slot.data_pass), np.arange(2 * len(tops)), 0.0).keys("rows").reshape(-1, 2)
        row = slot.first // slot.count
        rows = []
        for (first_key, second_key), behind, count in zip(
            keys.tolist(), before.tolist(), table.counts[owners].tolist(), strict=True
        ):
            # The value's rows at the bottom of the column before must not become its rows at the top of this one.
            ahead = count - behind if behind else 0
            row = _shuffled(first_key, row, 0, batches - behind)
            rows.append(row := _shuffled(second_key, row, ahead, batches))
        places, numbers = table.locate(tops + rows)
        return np.repeat(order[places], size), (size * numbers[:, None] + np.arange(size)).ravel()

    def _pass(self, data_pass: int) -> tuple[Integers, Windows]:
        """The order of the values, and how many groups each gives."""
        if (known := self._passes.get(data_pass)) is None:
            order = permuted(key_of(self._seed, "values", data_pass), len(self._wanted), np.arange(len(self._wanted)))
            counts = np.minimum(self._wanted[order], self.batches_per_pass)
            # The table's empty places go to the values that have room. With drop_last, the last groups lie beyond it.
            if (empty := self.batches_per_pass * self._groups.per_batch - int(counts.sum())) > 0:
                room = np.cumsum(self.batches_per_pass - counts)
                counts += np.diff((room.astype(object) * empty // int(room[-1])).astype(np.int64), prepend=0)
            known = order, Windows(counts)
            # Replaced whole, since other threads read it.
            self._passes = dict([*self._passes.items(), (data_pass, known)][-_KEPT_PASSES:])
        return known


def _shuffled(key: int, row: int, first: int, end: int) -> int:
    """Where a row goes when those from `first` to `end` are shuffled."""
    return first + int(permuted(key, end - first, np.array([row - first]))[0]) if first <= row < end else row
