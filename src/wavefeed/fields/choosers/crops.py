"""Where in its clip a crop may lie."""

import math
from collections.abc import Collection
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.corpus.events.index import EventIndex
from wavefeed.fields.sources import ClipSource
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.windows import Windows, at_most


class Bounds(NamedTuple):
    """For each row, in samples of its clip: the part that may be read, and the starts to choose from."""

    first: Integers
    stop: Integers
    earliest: Integers
    latest: Integers


class Crops:
    """Anywhere. A clip gives one crop, or `by_second` as many as it is long."""

    def __init__(self, source: ClipSource, size: int | None, *, by_second: bool = False) -> None:
        self._source, self._size, self._by_second = source, size, by_second

    @cached_property
    def windows(self) -> Windows | None:
        """How many examples each clip gives, if not one."""
        if not self._by_second or not self._size:
            return None
        lengths = self.usable_lengths()
        return Windows(np.maximum(np.rint(lengths / self._size), lengths > 0).astype(np.int64))

    def usable_lengths(self) -> Integers:
        """How many of each clip's samples crops can come from."""
        return self._source.lengths

    def bounds(self, rows: Integers, windows: Integers, dice: Dice, size: int | None) -> Bounds:
        """For crops of `size` samples."""
        first = self._source.firsts(rows)
        return _anywhere_in(first, first + self._source.lengths[rows], size)


class Slides(Crops):
    """Windows that start `hop` apart, until one reaches the clip's end."""

    def __init__(self, source: ClipSource, size: int, hop: int) -> None:
        super().__init__(source, size)
        self._hop = hop
        covering = 1 + -(-np.maximum(source.lengths - size, 0) // hop)
        starting_inside = -(-source.lengths // hop)
        self.windows = Windows(np.minimum(covering, starting_inside))

    def bounds(self, rows: Integers, windows: Integers, dice: Dice, size: int | None) -> Bounds:
        first, stop, *_ = super().bounds(rows, windows, dice, size)
        start = np.minimum(first + self._hop * windows, stop - 1)
        return Bounds(start, stop, start, start)


class _Marked(Crops):
    """It knows the samples at which each clip's events start and end."""

    def __init__(self, source: ClipSource, size: int | None, index: EventIndex, *, by_second: bool = False) -> None:
        super().__init__(source, size, by_second=by_second)
        firsts, counts = index.of_clips(np.arange(len(source.lengths)))
        self._events = Windows(counts)
        self._rows, steps = self._events.locate(np.arange(self._events.total))
        first = source.firsts(self._rows)
        stop = first + source.lengths[self._rows]
        seconds = np.stack([index.start, index.end])[:, firsts[self._rows] + steps]
        self._starts, self._ends = np.rint(seconds * source.rate).clip(first, stop).astype(np.int64)


class AroundEvents(_Marked):
    """Each event gives a crop that holds it, or that lies inside it if it is longer."""

    @cached_property
    def windows(self) -> Windows:
        return self._events

    def usable_lengths(self) -> Integers:
        return self._source.lengths * (self._events.counts > 0)

    def bounds(self, rows: Integers, windows: Integers, dice: Dice, size: int | None) -> Bounds:
        clip = super().bounds(rows, windows, dice, size)
        events = self._events.firsts(rows) + windows
        starts = np.sort([self._starts[events], self._ends[events] - (size or 0)], axis=0)
        return Bounds(clip.first, clip.stop, *starts.clip(clip.earliest, clip.latest))


class WithinEvents(_Marked):
    """Crops lie in one of their clip's marked regions. A longer region is likelier."""

    @cached_property
    def _samples(self) -> Windows:
        return Windows(self._ends - self._starts)

    @cached_property
    def _marked_lengths(self) -> Integers:
        return np.bincount(self._rows, self._samples.counts, len(self._events.counts)).astype(np.int64)

    def usable_lengths(self) -> Integers:
        return self._marked_lengths

    def bounds(self, rows: Integers, windows: Integers, dice: Dice, size: int | None) -> Bounds:
        sample = (dice.uniform("region") * self._marked_lengths[rows]).astype(np.int64)
        regions, _ = self._samples.locate(self._samples.firsts(self._events.firsts(rows)) + sample)
        return _anywhere_in(self._starts[regions], self._ends[regions], size)


def shared_rate(rates: Collection[float]) -> float:
    """How often a second frames of all these rates begin together. If that is under once, the lowest rate."""
    fractions = [Fraction(rate).limit_denominator(1 << 16) for rate in rates]
    shared = math.gcd(*(each.numerator for each in fractions)) / math.lcm(*(each.denominator for each in fractions))
    return shared if shared >= 1 and len(rates) > 1 else min(rates)


def on_grid(starts: Integers, earliest: Integers, latest: Integers, step: float) -> Integers:
    """The nearest multiple of `step` samples within the bounds. Where there is none, the start stays."""
    lowest = np.ceil((earliest - 0.499) / step)
    highest = np.floor((latest + 0.499) / step)
    nearest = np.rint(np.minimum(np.maximum(np.rint(starts / step), lowest), highest) * step)
    return np.where(lowest <= highest, nearest, starts).astype(np.int64)


def _anywhere_in(first: Integers, stop: Integers, size: int | None) -> Bounds:
    return Bounds(first, stop, first, stop - at_most(stop - first, size))
