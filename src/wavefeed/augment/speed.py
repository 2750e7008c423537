"""Effects that play a clip faster or slower."""

from dataclasses import dataclass

from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.ranges import Range
from wavefeed.dsp.rows import Rows
from wavefeed.media.resample import fit_length, resample


@dataclass(frozen=True, kw_only=True)
class Speed(Effect):
    """Play `factor` times as fast, as a tape would: pitch and tempo change together."""

    name = "speed"
    factor: Range = Range(1, radius=0.1, limits=(0.1, 10))

    @property
    def max_stretch(self) -> float:
        return 1 / self.factor.lowest

    @property
    def min_stretch(self) -> float:
        return 1 / self.factor.highest

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        parts = []
        for index, (applied, factor) in enumerate(zip(drawn["applied"], drawn["factor"].tolist(), strict=True)):
            clip = rows.row(index)
            if applied:
                length = max(int(clip.shape[1] / factor + 0.5), min(clip.shape[1], 1))
                clip = fit_length(resample(clip, factor, 1.0), length)
            parts.append(clip)
        return Rows.stacked(parts, rows.rate, rows.buffers, self.name)
