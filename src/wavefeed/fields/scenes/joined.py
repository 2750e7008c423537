"""Sounds one after the other."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Flags, Integers
from wavefeed.effects.ranges import Range
from wavefeed.engine.job import Job
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.field import Field, Site
from wavefeed.fields.scenes.scene import Copies, Pieces, Placing, Scene, checked_range
from wavefeed.limits import MOST, MOST_PIECES
from wavefeed.sampling.windows import at_most

_GAP = Range(0, limits=(-MOST["seconds"], MOST["seconds"]))


class _Plan(NamedTuple):
    """Each is rows × the pieces that were tried after the first: their part, its salt, and the samples before them."""

    parts: Integers
    salts: Integers
    gaps: Integers
    fits: Flags
    lengths: Integers  # For each row.


class Joined(Scene):
    """Which pieces fit is worked out from their lengths alone, so that no other is read."""

    _name = "concat"

    def __init__(self, site: Site, seconds: float, gap: Any, *parts: Field) -> None:
        super().__init__(site, parts)
        self._seconds = checks.number("seconds", seconds, 0.001)
        self._gap = checked_range("gap", gap, _GAP)
        if len(parts) < 2:
            raise WavefeedError(
                "concat needs something to go on with, as in concat(Audio(), Audio(corpus), seconds=30)."
            )
        self.ranges = {"concat.gap": [self._gap]}
        self.identity = "concat", self._seconds, str(self._gap)

    def longest(self) -> Integers:
        return np.array([self.size])

    def planned_lengths(self, job: Job) -> Integers:
        return job.once(self._plan).lengths

    def own_draws(self, job: Job) -> dict[str, Any]:
        """Rows × the gaps of the row that has most."""
        plan = job.once(self._plan)
        return {"concat.gap": np.where(plan.fits, plan.gaps / self.rate, np.nan)[:, : plan.fits.sum(axis=1).max()]}

    def _uncropped_size(self) -> int:
        return max(1, round(self._seconds * self.rate))

    @cached_property
    def _likely_count(self) -> int:
        """Of the pieces after the first. Trying too few costs only another round."""
        mean_length = np.mean([at_most(part.read.source.lengths, part.size).mean() for part in self.parts[1:]])
        step = mean_length + (self._gap.lowest + self._gap.highest) / 2 * self.rate
        return min(MOST_PIECES, 3 + math.ceil(1.5 * self._uncropped_size() / max(step, 1)))

    def _plan(self, job: Job) -> _Plan:
        dice = self._dice(job)
        size = self._uncropped_size()
        tried = self._likely_count
        first = at_most(self.parts[0].planned_lengths(job), size)
        while True:
            parts = 1 + (dice.uniform("part", tried) * (len(self.parts) - 1)).astype(np.int64)
            salts = dice.keys("copy", tried)
            gaps = np.rint(self._gap.draw(dice, "gap", tried) * self.rate).astype(np.int64)
            lengths = np.zeros_like(parts)
            for number, copies in self._copies_of(job, parts, salts).items():
                lengths[parts == number] = self.parts[number].planned_lengths(copies.job)
            ends = _starts(first, lengths, gaps) + lengths
            fits = np.logical_and.accumulate(ends <= size, axis=1)
            if not fits[:, -1].any():
                return _Plan(parts * fits, salts, gaps, fits, np.maximum(first, (ends * fits).max(axis=1)))
            if tried == MOST_PIECES:
                raise OptionError(
                    "concat", f"would join over {MOST_PIECES:,} clips, the limit. Lower seconds, or raise gap."
                )
            tried = min(2 * tried, MOST_PIECES)

    def _copies_of(self, job: Job, parts: Integers, salts: Integers) -> dict[int, Copies]:
        chosen = {number: parts == number for number in range(1, len(self.parts))}
        return {
            number: self._redrawn(job, number, here.nonzero()[0], salts[here])
            for number, here in chosen.items()
            if here.any()
        }

    def _copies(self, job: Job) -> dict[int, Copies]:
        plan = job.once(self._plan)
        return self._copies_of(job, plan.parts, plan.salts)

    def _arranged(self, job: Job) -> tuple[list[Pieces], Integers]:
        """A user's effect may give fewer samples than were planned, so places go by those that are made."""
        plan, all_copies = job.once(self._plan), job.once(self._copies)
        first = self.parts[0].signal(job, self, is_changed=False).cut(self.size)
        lengths = np.zeros_like(plan.parts)
        for number, copies in all_copies.items():
            lengths[plan.parts == number] = self._lengths_of(number, copies)
        starts = at_most(_starts(first.rows.lengths, lengths, plan.gaps), self.size)
        ends = at_most(starts + lengths, self.size) * plan.fits
        pieces = [self._whole(0, first)]
        for number, copies in all_copies.items():
            offsets = starts[plan.parts == number]
            own_ends = ends[plan.parts == number]
            pieces.append(self._laid(number, copies, Placing(offsets, np.zeros_like(offsets), own_ends - offsets)))
        return pieces, np.maximum(first.rows.lengths, ends.max(axis=1))


def _starts(first: Integers, lengths: Integers, gaps: Integers) -> Integers:
    """However much they overlap, each starts after the one before it."""
    earlier = np.column_stack([first, lengths[:, :-1]])
    return np.cumsum(np.maximum(earlier + gaps, 1), axis=1)
