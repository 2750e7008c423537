"""Effects that change a waveform's tempo or pitch alone."""

import numpy as np

from wavefeed import checks
from wavefeed.augment import spectral_stretch, splicing
from wavefeed.augment.effect import Drawn, NativeEffect
from wavefeed.augment.movement import Movement
from wavefeed.augment.ranges import Range
from wavefeed.augment.resampling import Pace, paced_lengths
from wavefeed.dsp.resampler_rows import resampled
from wavefeed.dsp.rows import Rows

_METHODS = {"splice": splicing.stretched, "spectral": spectral_stretch.stretched}


class TimeStretch(Pace):
    """Play `factor` times as fast, at the same pitch. `splice` suits one voice, and `spectral` music."""

    name = "time_stretch"
    method: str = "splice"

    def __post_init__(self) -> None:
        checks.choice("method", self.method, list(_METHODS))
        super().__post_init__()

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        factors = np.where(drawn["applied"], drawn["factor"], 1.0)
        return _METHODS[self.method](rows, paced_lengths(rows.lengths, factors))


class PitchShift(NativeEffect):
    """Raise the pitch by `semitones`, and keep the length. `method` is as for `time_stretch`."""

    name = "pitch_shift"
    semitones: Range = Range(0, radius=2, limits=(-36, 36))
    method: str = "splice"

    def __post_init__(self) -> None:
        checks.choice("method", self.method, list(_METHODS))
        super().__post_init__()

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        ratios = 2 ** (drawn["semitones"] * drawn["applied"] / 12)
        return resampled(_METHODS[self.method](rows, paced_lengths(rows.lengths, 1 / ratios)), ratios, rows.lengths)

    def _movement(self) -> Movement:
        return Movement(semitones=lambda drawn, *_: drawn["semitones"])
