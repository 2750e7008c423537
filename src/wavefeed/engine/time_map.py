"""Where in its cut each moment of a row came from."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.effects.effect import movement_of
from wavefeed.effects.groups import MemberRun
from wavefeed.effects.movement import NO_CHANGE
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.clips import Clips


class TimeMap(NamedTuple):
    """The sound at t seconds in a row lay `offset_seconds` + `scale`·t into what was read, `semitones` lower.

    Each field has a number for every row, or one for all. It is NaN after an effect that cannot be followed.
    A row that plays 1.1 times as fast has the scale 1.1 and 1.65 semitones. Of what was read, only the part from
    `first_seconds` to `last_seconds` is still heard: a shift or a cut loses the rest for good.
    """

    offset_seconds: Any = 0.0
    scale: Any = 1.0
    semitones: Any = 0.0
    first_seconds: Any = 0.0
    last_seconds: Any = math.inf

    @classmethod
    def of_turn(cls, turn: MemberRun) -> "TimeMap":
        """From the rows after an effect to those before it."""
        _, drawn, before, after = turn
        stretch, delay_seconds, semitones = (
            np.where(drawn["applied"], rule(drawn, before, after), same) if rule else same
            for rule, same in zip(movement_of(turn.effect), NO_CHANGE, strict=True)
        )
        # Lengths are rounded to samples or frames, so a row's end counts only where the effect may have lost sound.
        is_lost = (delay_seconds != 0) | (after.lengths < before.lengths * stretch - 1)
        offset = -delay_seconds / stretch
        end = np.where(is_lost, after.lengths / after.rate, math.inf)
        return cls(offset, 1 / stretch, semitones, np.maximum(offset, 0), offset + end / stretch)

    def then(self, later: "TimeMap") -> "TimeMap":
        """`later` leads from new rows to these, and the result from the new rows to what was read."""
        offset, first, last = (
            self.offset_seconds + self.scale * seconds
            for seconds in (later.offset_seconds, later.first_seconds, later.last_seconds)
        )
        first = np.maximum(self.first_seconds, first)
        last = np.minimum(self.last_seconds, last)
        return TimeMap(offset, self.scale * later.scale, self.semitones + later.semitones, first, last)

    def picked(self, rows: Any) -> "TimeMap":
        return TimeMap(*(each[rows] if np.ndim(each) else each for each in self))


class Origin(NamedTuple):
    """One of the things that rows are the sum of: where it was read, and how it then moved.

    Attributes:
        audio: The field that read it.
        time: Its offset counts from the start of the cut.
        is_looped: Whether the cut was repeated to fill its row.
        shares: With mixup, what it counts for in each row.
        rows: The row that each cut is heard in, if a scene has any number of them for each.
    """

    audio: object
    clips: Clips
    cuts: Cuts
    time: TimeMap
    rate: float
    is_looped: bool = False
    shares: Reals | None = None
    rows: Integers | None = None

    @property
    def heard_in(self) -> Integers:
        return np.arange(len(self.cuts.rows)) if self.rows is None else self.rows

    def moved(self, later: TimeMap) -> "Origin":
        return self._replace(time=self.time.then(later if self.rows is None else later.picked(self.rows)))
