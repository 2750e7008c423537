"""Where in its clip each moment of a row came from."""

from typing import Any, NamedTuple

import numpy as np

from wavefeed.augment.effect import Drawn
from wavefeed.augment.movement import NO_CHANGE, Movement
from wavefeed.dsp.rows import Rows


class TimeMap(NamedTuple):
    """The sound at t seconds in a row lay at `offset_seconds` + `scale`·t in its clip, `semitones` lower.

    Each field has a number for every row, or one for all. It is NaN after an effect that cannot be followed.
    A crop from 2 s on that plays 1.1 times as fast has the offset 2, the scale 1.1, and 1.65 semitones.
    """

    offset_seconds: Any = 0.0
    scale: Any = 1.0
    semitones: Any = 0.0

    def moved(self, movement: Movement, drawn: Drawn, before: Rows, after: Rows) -> "TimeMap":
        if not any(movement):
            return self
        stretch, delay_seconds, semitones = (
            np.where(drawn["applied"], rule(drawn, before, after), same) if rule else same
            for rule, same in zip(movement, NO_CHANGE, strict=True)
        )
        scale = self.scale / stretch
        return TimeMap(self.offset_seconds - scale * delay_seconds, scale, self.semitones + semitones)
