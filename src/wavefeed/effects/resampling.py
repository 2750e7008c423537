"""Effects that resample."""

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.resampler_rows import resampled, resampled_length
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.movement import Movement, length_ratio
from wavefeed.effects.ranges import Range


class Pace(NativeEffect):
    """An effect that divides a row's length by `factor`."""

    factor: Range = Range(1, radius=0.1, limits=(0.1, 10))

    @property
    def max_stretch(self) -> float:
        return 1 / self.factor.lowest

    @property
    def min_stretch(self) -> float:
        return 1 / self.factor.highest

    def _movement(self) -> Movement:
        return Movement(length_ratio)

    def _lengths_after(self, rows: Rows, drawn: Drawn) -> Integers:
        if not self._acts_as_ours:
            return super()._lengths_after(rows, drawn)
        return paced_lengths(rows.lengths, np.where(drawn["applied"], drawn["factor"], 1.0))


def paced_lengths(lengths: Integers, factors: Reals) -> Integers:
    return np.maximum((lengths / factors + 0.5).astype(np.int64), lengths > 0)


class Speed(Pace):
    """Play `factor` times as fast, as a tape would: pitch and tempo change together."""

    name = "speed"

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        factors = np.where(drawn["applied"], drawn["factor"], 1.0)
        return resampled(rows, factors, paced_lengths(rows.lengths, factors))

    def _movement(self) -> Movement:
        return Movement(lambda drawn, *_: 1 / drawn["factor"], None, lambda drawn, *_: 12 * np.log2(drawn["factor"]))


class Resample(NativeEffect):
    """Resample to `rate` and back, which removes all above half of it. At or above the clip's rate, nothing changes."""

    name = "resample"
    rate: Range = Range(8000, integer=True, limits=(100, 1e6))

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        rate = int(rows.rate)
        lower = np.where(drawn["applied"], np.minimum(drawn["rate"], rate), rate)
        narrow = resampled(rows, rate / lower, resampled_length(rows.lengths, rate, lower))
        return resampled(narrow, lower / rate, rows.lengths)
