"""Where in its cut each moment of a row came from."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Reals
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn
from wavefeed.effects.movement import NO_CHANGE, Movement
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

    def ending_at(self, row_seconds: Any) -> "TimeMap":
        first, last = self.offset_seconds, self.offset_seconds + self.scale * row_seconds
        return self._replace(
            first_seconds=np.maximum(self.first_seconds, first), last_seconds=np.minimum(self.last_seconds, last)
        )

    def moved(self, movement: Movement, drawn: Drawn, before: Rows, after: Rows) -> "TimeMap":
        if not any(movement):
            return self
        stretch, delay_seconds, semitones = (
            np.where(drawn["applied"], rule(drawn, before, after), same) if rule else same
            for rule, same in zip(movement, NO_CHANGE, strict=True)
        )
        scale = self.scale / stretch
        moved = TimeMap(self.offset_seconds - scale * delay_seconds, scale, self.semitones + semitones, *self[3:])
        # Lengths are rounded to samples or frames, so a row's end counts only where the effect may have lost sound.
        is_lost = (delay_seconds != 0) | (after.lengths < before.lengths * stretch - 1)
        return moved.ending_at(np.where(is_lost, after.lengths / after.rate, math.inf))


class Origin(NamedTuple):
    """One of the things that rows are the sum of: where it was read, and how it then moved.

    Attributes:
        audio: The field that read it.
        time: Its offset counts from the start of the cut.
        is_looped: Whether the cut was repeated to fill its row.
        shares: With mixup, what it counts for in each row.
    """

    audio: object
    clips: Clips
    cuts: Cuts
    time: TimeMap
    rate: float
    is_looped: bool = False
    shares: Reals | None = None
