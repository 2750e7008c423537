"""What is left of a pass when the batch options change in the middle of it, batched in the new way.

Stored loader states replay this, so for the same options it must never change.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers
from wavefeed.sampling.groups import GroupedPlan
from wavefeed.sampling.plan import Plan, Slot
from wavefeed.sampling.windows import Windows

# A row of a batch: its use, and whether that is a repeat. It has this position in this bucket.
ROW = np.dtype([("use", "i8"), ("is_repeat", "?"), ("bucket", "i4"), ("position", "i8")])


class Batches(NamedTuple):
    """The rows of some batches of one pass, end to end."""

    data_pass: int
    rows: np.ndarray
    sizes: Windows

    def rows_of(self, number: int) -> np.ndarray:
        first = int(self.sizes.firsts(number))
        return self.rows[first : first + self.sizes.counts[number]]

    def parted(self, count: int) -> tuple[Integers, Integers]:
        """The uses in the first `count` batches, and those in the others. Repeats do not count."""
        parts = np.split(self.rows, [self.sizes.counts[:count].sum()])
        before, after = (part["use"][~part["is_repeat"]] for part in parts)
        return before, after


def whole_pass(plan: Plan, data_pass: int) -> Batches:
    first = data_pass * plan.batches_per_pass
    slots = [plan.slot(number) for number in range(first, first + plan.batches_per_pass)]
    sizes = Windows(np.array([slot.count for slot in slots]))

    @functools.cache
    def of_bucket(bucket: int) -> Integers:
        return plan.uses(Slot(slots[0].data_pass, bucket, 0, plan.buckets[bucket].size))

    def uses(slot: Slot) -> Integers:
        return plan.uses(slot) if isinstance(plan, GroupedPlan) else of_bucket(slot.bucket)[slot.first :][: slot.count]

    rows = np.empty(sizes.total, ROW)
    rows["use"] = np.concatenate(list(map(uses, slots)))
    rows["is_repeat"] = np.concatenate(list(map(plan.repeats, slots)))
    rows["bucket"] = np.repeat([slot.bucket for slot in slots], sizes.counts)
    shifts = np.array([slot.first for slot in slots]) - sizes.firsts(np.arange(len(slots)))
    rows["position"] = np.arange(sizes.total) + shifts.repeat(sizes.counts)
    return Batches(slots[0].data_pass, rows, sizes)


def rest_of_pass(
    plan: Plan, data_pass: int, examples: int, given: Integers, left: Integers | None, lanes: int
) -> Batches:
    """The plan's pass without the uses that were `given`. It never has more batches than the whole pass.

    Which examples a weighted pass holds depends on its buckets. So while the weights stay, what was `left` is kept.
    """
    whole = whole_pass(plan, data_pass)
    is_due = _are_due(whole.rows, given, examples)
    if isinstance(plan, GroupedPlan):
        return _joined(whole.data_pass, _regrouped(plan, whole, is_due))
    batches = None
    if left is not None and any(bucket.blend for bucket in plan.buckets):
        batches = _rebatched(plan, whole, _in_their_buckets(plan, left, examples))
    if batches is None or len(batches) > plan.batches_per_pass:
        batches = _rebatched(plan, whole, whole.rows[is_due])
    # Each lane takes an unbroken run, so that its ranks still read only a share of the shards.
    stripes = np.array_split(np.arange(len(batches)), lanes)
    turns = [number for turn in itertools.zip_longest(*stripes) for number in turn if number is not None]
    return _joined(whole.data_pass, [batches[number] for number in turns])


def _joined(data_pass: int, batches: list[np.ndarray]) -> Batches:
    sizes = Windows(np.array(list(map(len, batches)), np.int64))
    return Batches(data_pass, np.concatenate([np.empty(0, ROW), *batches]), sizes)


def _are_due(rows: np.ndarray, given: Integers, examples: int) -> Flags:
    """An example that the pass has three times, and that was given once, is due twice, with other draws."""
    own = rows["use"] % examples
    order = np.lexsort((~np.isin(rows["use"], given), rows["is_repeat"], own))
    earlier_uses = np.arange(len(rows)) - own[order].searchsorted(own[order])
    is_due = np.empty(len(rows), bool)
    is_due[order] = earlier_uses >= np.bincount(given % examples, minlength=examples)[own[order]]
    return np.asarray(is_due & ~rows["is_repeat"])


def _in_their_buckets(plan: Plan, uses: Integers, examples: int) -> np.ndarray:
    windows = plan.buckets[0].windows
    homes = np.zeros(len(windows[0].counts) if windows else examples, np.int32)
    for number, bucket in enumerate(plan.buckets):
        homes[bucket.units] = number
    rows = np.zeros(len(uses), ROW)
    rows["use"] = uses
    rows["bucket"] = homes[windows[0].locate(uses % examples)[0] if windows else uses % examples]
    rows["position"] = np.arange(len(uses))
    return rows


def _rebatched(plan: Plan, whole: Batches, rows: np.ndarray) -> list[np.ndarray]:
    """Block after block, as in the whole pass."""
    rows = rows[np.lexsort((rows["position"], rows["bucket"]))]
    by_bucket = np.split(rows, rows["bucket"].searchsorted(np.arange(1, len(plan.buckets))))
    first_buckets = whole.rows["bucket"][whole.sizes.firsts(np.arange(len(whole.sizes.counts)))]
    blocks = dict.fromkeys([*plan.block_numbers[first_buckets].tolist(), *plan.block_numbers.tolist()])
    batches: list[np.ndarray] = []
    for block in blocks:
        numbers = np.flatnonzero(plan.block_numbers == block).tolist()
        own = [batch for number in numbers for batch in _of_bucket(plan, number, by_bucket[number])]
        batches += [
            own[plan.shuffled(whole.data_pass, block, len(batches), len(own), place)] for place in range(len(own))
        ]
    return batches


def _of_bucket(plan: Plan, number: int, rows: np.ndarray) -> list[np.ndarray]:
    size = plan.buckets[number].rows
    if not plan.buckets[number].is_stratified:
        end = len(rows) - len(rows) % size if plan.drop_last else len(rows)
        return [rows[first : first + size] for first in range(0, end, size)]
    rows = rows[np.argsort(rows["position"] % size, kind="stable")]
    strata = rows["position"] % size
    turns = np.arange(len(rows)) - strata.searchsorted(strata)  # A batch takes at most one of each stratum.
    return np.split(rows[turns.argsort(kind="stable")], np.bincount(turns).cumsum()[:-1]) if len(rows) else []


def _regrouped(plan: GroupedPlan, whole: Batches, is_due: Flags) -> list[np.ndarray]:
    """The groups of each value are dealt to different batches."""
    rows = whole.rows.copy()
    rows["is_repeat"] = ~is_due
    groups = rows.reshape(-1, plan.group_size)
    groups = groups[~groups["is_repeat"].all(axis=1)]
    if not len(groups):
        return []
    _, firsts, values, counts = np.unique(plan.values_of(groups["use"][:, 0]), True, True, True)
    groups = groups[firsts[values].argsort(kind="stable")]
    count = max(counts.max(), -(-groups.size // plan.buckets[0].rows))
    return [groups[plan.shuffled(whole.data_pass, 0, 0, count, place) :: count].ravel() for place in range(count)]


@dataclass(frozen=True)
class _RestSlot(Slot):
    number: int = 0


class ResumedPlan(Plan):
    """The plan, with `count` batches from number `first` on that end the pass `data_pass`. Whole passes follow.

    Args:
        rest: Those batches, unless they all lie behind.
    """

    def __init__(self, plan: Plan, data_pass: int, first: int, count: int, rest: Batches | None) -> None:
        self._plan = plan
        self._rest = rest
        self.buckets = plan.buckets
        self.batches_per_pass = plan.batches_per_pass
        self.data_pass, self.first, self.count = data_pass, first, count

    def plain_number(self, number: int) -> int:
        """For a batch after the rest, its number in the plan itself."""
        return number - self.first - self.count + (self.data_pass + 1) * self.batches_per_pass

    def slot(self, number: int) -> Slot:
        if number >= self.first + self.count:
            return self._plan.slot(self.plain_number(number))
        if number < self.first or self._rest is None:
            return self._plan.slot(number)
        rows = self._rest.rows_of(number - self.first)
        bucket, first = int(rows["bucket"][0]), int(rows["position"][0])
        return _RestSlot(self._rest.data_pass, bucket, first, len(rows), number=number - self.first)

    def uses(self, slot: Slot) -> Integers:
        return self._rows(slot)["use"].copy() if isinstance(slot, _RestSlot) else self._plan.uses(slot)

    def repeats(self, slot: Slot) -> Flags:
        return self._rows(slot)["is_repeat"].copy() if isinstance(slot, _RestSlot) else self._plan.repeats(slot)

    def stand_ins(self, slot: Slot) -> list[Iterator[int]]:
        if not isinstance(slot, _RestSlot) or not isinstance(self._plan, GroupedPlan):
            return self._plan.stand_ins(slot)
        size = self.buckets[0].rows
        places = (divmod(position, size) for position in self._rows(slot)["position"].tolist())
        return [self._plan.stand_ins(Slot(slot.data_pass, 0, batch * size, size))[row] for batch, row in places]

    def _rows(self, slot: _RestSlot) -> np.ndarray:
        assert self._rest is not None
        return self._rest.rows_of(slot.number)
