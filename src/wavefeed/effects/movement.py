"""How an effect moves sound in time and in pitch, so that labels can follow it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from wavefeed.dsp.rows import Rows

# From an effect's draws, and the rows before and after it, to a number for each row.
Rule = Callable[[Any, Rows, Rows], Any]

NO_CHANGE = (1.0, 0.0, 0.0)  # For each field of a Movement.


class Movement(NamedTuple):
    """A sound at t seconds ends up at t·`stretch` + `delay_seconds`, `semitones` higher. None means no change."""

    stretch: Rule | None = None
    delay_seconds: Rule | None = None
    semitones: Rule | None = None

    @property
    def moves_time(self) -> bool:
        return bool(self.stretch or self.delay_seconds)


def unknown(drawn: Any, before: Rows, after: Rows) -> float:
    """The rule for a change that one number cannot describe, such as a warp."""
    return math.nan


def length_ratio(drawn: Any, before: Rows, after: Rows) -> Any:
    return after.lengths.clip(1) / before.lengths.clip(1)
