"""Examples that are batched together, and how often each of them comes up."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.jit import brief_kernel
from wavefeed.sampling.keys import Dice, permuted_each
from wavefeed.sampling.windows import Windows

_SHORTEST_SHARE = 0.9  # A bucket reaches down to this share of its longest example, for about 5 % padding.
_FEWEST_BATCHES = 2  # A bucket of one batch would hold the same company in every epoch.
_MOST_PARTS, _FEWEST_BATCHES_IN_PART = 8, 4  # Of a bucket that is divided by a second length.


class Block(NamedTuple):
    """Units whose examples are shuffled together. A unit is a clip, a track or a run of notes.

    Attributes:
        units: None for all of them.
        rates: How many times in a pass each example of each unit comes up here, if not once.
    """

    units: Integers | None = None
    rates: Reals | None = None


@dataclass(frozen=True)
class Neighbours:
    """The clips that a block's batches may draw others from: those in its shards that have a weight.

    Attributes:
        tables: What each field that draws has worked out about them.
    """

    by_bucket: list[Integers]
    tables: dict[object, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Bucket:
    """`size` places in each pass, in batches of `rows`. Memory grows with the units, never with their examples.

    Attributes:
        units: Without them, rank n is example n.
        windows: The examples of all units and of the bucket's own, unless each unit is one example.
        is_stratified: Whether the units are `rows` runs of one size, and a batch takes one from each. See `packing`.
    """

    size: int
    rows: int
    units: Integers | None = None
    windows: tuple[Windows, Windows] | None = None
    blend: "Blend | None" = None
    is_stratified: bool = False

    @classmethod
    def of(cls, block: Block, windows: Windows | None, rows: int, size: int | None = None) -> "Bucket":
        units = block.units
        blend = None
        assert units is not None
        if block.rates is not None:
            order = np.argsort(block.rates, kind="stable")
            units = units[order]
            rates = block.rates[order]
            firsts = np.flatnonzero(np.diff(rates, prepend=-1))
            counts = np.add.reduceat(windows.counts[units], firsts) if windows else np.diff(firsts, append=len(units))
            blend = Blend(counts, counts * rates[firsts])
            size = size or max(1, round(blend.weights.sum()))
        both = (windows, Windows(windows.counts[units])) if windows else None
        return cls(size or (both[1].total if both else len(units)), rows, units, both, blend)

    def examples(self, ranks: Integers) -> Integers:
        if self.units is None:
            return ranks
        if self.windows is None:
            return self.units[ranks]
        places, offsets = self.windows[1].locate(ranks)
        return self.windows[0].firsts(self.units[places]) + offsets


@dataclass(frozen=True)
class Blend:
    """Runs of `counts` ranks, which share a bucket's places by `weights`.

    Each run is gone through in shuffled laps that carry on from pass to pass, so none of its examples comes up again
    before all the others have.
    """

    counts: Integers
    weights: Reals

    def ranks(
        self, scope: tuple[int | str, ...], before: int, size: int, places: Integers
    ) -> tuple[Integers, Integers]:
        """For some of the `size` places that follow `before` others: the rank, and the lap, from 0 in this pass."""
        phases = Dice(scope, np.arange(len(self.counts)), 0.0).uniform("phase")
        fractions = self.weights / np.cumsum(self.weights[::-1])[::-1]
        served, until = np.empty((2, len(self.counts)), np.int64)
        _share_out(before, fractions, phases, served)
        _share_out(before + size, fractions, phases, until)
        runs, offsets = Windows(until - served).locate(places)
        counts = self.counts[runs]
        laps, steps = np.divmod(served[runs] + offsets, counts)
        keys = Dice(scope, laps * len(self.counts) + runs, 0.0).keys("lap")
        firsts = np.cumsum(self.counts) - self.counts
        return firsts[runs] + permuted_each(keys, counts, steps), laps - served[runs] // counts


@brief_kernel
def _share_out(total: int, fractions: Reals, phases: Reals, out: Integers) -> None:
    """Each takes its fraction of what is left. None gets less when the total grows, and `phases` make rounding fair."""
    for run in range(len(out)):
        out[run] = min(total, int(total * fractions[run] + phases[run]))
        total -= out[run]


class Shares(NamedTuple):
    """For each example: how much of a batch it takes, by the tighter of the two budgets, and its tokens a second."""

    of_batch: Reals
    tokens_per_second: Reals


def by_two_lengths(block: Block, shares: Shares, max_rows: int | None, drop_last: bool, run: int = 1) -> list[Bucket]:
    """Buckets of like share, divided by pace of speech, so that neither audio nor text needs much padding."""
    buckets = []
    for bucket in by_length(block, shares.of_batch, 1, max_rows, drop_last, run):
        batches = bucket.size // bucket.rows
        parts = min(_MOST_PARTS, batches // max(run, _FEWEST_BATCHES_IN_PART))
        if parts < 2 or bucket.blend or bucket.units is None:
            buckets.append(bucket)
            continue
        units = bucket.units[np.argsort(shares.tokens_per_second[bucket.units], kind="stable")]
        bounds = np.arange(1, parts) * (batches // run) // parts * run * bucket.rows
        buckets += [Bucket(len(part), bucket.rows, part) for part in np.split(units, bounds)]
    return buckets


def by_length(
    block: Block, seconds: Reals, budget_seconds: float, max_rows: int | None, drop_last: bool, run: int = 1
) -> list[Bucket]:
    """Buckets from the longest example down, all but the last whole runs of batches. Each unit is one example."""
    negated = -(seconds if block.units is None else seconds[block.units])
    order = np.argsort(negated, kind="stable")
    negated.sort()
    units = order if block.units is None else block.units[order]
    rates: Any = None if block.rates is None else block.rates[order]
    total = len(units) if rates is None else max(1, round(rates.sum()))
    if rates is not None:
        rates *= total / rates.sum()  # Or the shortest examples would bear all the rounding.
    ends: Any = None if rates is None else np.cumsum(rates)  # The place at which each unit ends.
    bounds = [0]
    rows: list[int] = []
    while (place := bounds[-1]) < total:
        longest = negated[place if ends is None else ends.searchsorted(place, "right")]
        fitting = min(int(budget_seconds / -longest + 1e-9), max_rows or total)
        if drop_last and rows and total - place < fitting:
            bounds[-1] = total  # As a bucket of their own, the shortest examples would always be dropped.
            break
        end = int(negated.searchsorted(longest * _SHORTEST_SHARE, "right"))
        similar = (end if ends is None else round(ends[end - 1])) - place
        runs = -(-max(_FEWEST_BATCHES, -(-similar // fitting)) // run)
        bounds.append(min(total, place + fitting * run * runs))
        rows.append(fitting)
    buckets = []
    for (start, end), count in zip(itertools.pairwise(bounds), rows, strict=True):
        if ends is None:
            buckets.append(Bucket(end - start, count, units[start:end]))
            continue
        inside = slice(ends.searchsorted(start, "right"), None if end == total else ends.searchsorted(end) + 1)
        own = rates[inside].copy()  # A unit that straddles a bound gives each side a part of its rate.
        own[0] = ends[inside][0] - start
        own[-1] -= 0 if end == total else min(ends[inside][-1] - end, own[-1] * (1 - 1e-9))
        buckets.append(Bucket.of(Block(units[inside], own), None, count, end - start))
    return buckets
