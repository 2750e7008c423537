"""Effects on windows of notes. Their values are batch × the six fields below × notes, in float64."""

import numpy as np

from wavefeed import checks
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn, Effect
from wavefeed.effects.movement import Movement, unknown
from wavefeed.effects.ranges import Range
from wavefeed.sampling.keys import Dice

PITCH, VELOCITY, START, END, PROGRAM, IS_DRUM = FIELDS = range(6)


class Transpose(Effect):
    """Move all but the drums by `semitones`, or by as many of them as keep the window within `low` and `high`."""

    name = "transpose"
    domain = "notes"
    semitones: Range = Range(0, radius=5, integer=True, limits=(-127, 127))
    low: int = 0
    high: int = 127

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("high", self.high, checks.number("low", self.low, 0, 127), 127)

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        pitches = rows.values[:, PITCH]
        pitched = rows.values[:, IS_DRUM] == 0
        down = self.low - pitches.min(axis=1, where=pitched, initial=127)
        up = self.high - pitches.max(axis=1, where=pitched, initial=0)
        drawn["semitones"] = drawn["semitones"].clip(np.minimum(down, 0), np.maximum(up, 0)).astype(np.int64)
        pitches += (drawn["semitones"] * drawn["applied"])[:, None] * pitched
        return rows

    def _movement(self) -> Movement:
        return Movement(semitones=lambda drawn, *_: drawn["semitones"])


class Stretch(Effect):
    """Multiply all times by `factor`."""

    name = "stretch"
    domain = "notes"
    factor: Range = Range(1, radius=0.1, limits=(0.01, 100))

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        rows.values[:, START : END + 1] *= np.where(drawn["applied"], drawn["factor"], 1)[:, None, None]
        return rows

    def _movement(self) -> Movement:
        return Movement(stretch=lambda drawn, *_: drawn["factor"])


class Velocity(Effect):
    """Multiply velocities by `scale` and add `shift`, within 1 and 127."""

    name = "velocity"
    domain = "notes"
    shift: Range = Range(0, radius=10, limits=(-127, 127))
    scale: Range = Range(1, limits=(0, 127))

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        changed = rows.values[:, VELOCITY] * drawn["scale"][:, None] + drawn["shift"][:, None]
        np.copyto(rows.values[:, VELOCITY], changed.clip(1, 127), where=drawn["applied"][:, None])
        return rows


class Jitter(Effect):
    """Move each note by its own normal draw, of deviation `ms` milliseconds. Durations are kept."""

    name = "jitter"
    domain = "notes"
    ms: Range = Range(10, limits=(0, 1e4))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return super().draw(dice, rows) | {"deviations": dice.normal("deviations", rows.values.shape[2])}

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        seconds = drawn["deviations"] * (drawn["ms"] * drawn["applied"] / 1000)[:, None]
        rows.values[:, START : END + 1] += seconds[:, None]
        return rows

    def _movement(self) -> Movement:
        return Movement(delay_seconds=unknown)
