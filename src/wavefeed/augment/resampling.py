"""Effects that resample."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from wavefeed.augment.effect import Effect
from wavefeed.augment.ranges import Range
from wavefeed.media.resample import fit_length, resample


@dataclass(frozen=True, kw_only=True)
class Pace(Effect):
    """An effect that divides a row's length by `factor`."""

    factor: Range = Range(1, radius=0.1, limits=(0.1, 10))

    _moves_time = True

    @property
    def max_stretch(self) -> float:
        return 1 / self.factor.lowest

    @property
    def min_stretch(self) -> float:
        return 1 / self.factor.highest


def paced_length(length: int, factor: float) -> int:
    return max(int(length / factor + 0.5), min(length, 1))


@dataclass(frozen=True, kw_only=True)
class Speed(Pace):
    """Play `factor` times as fast, as a tape would: pitch and tempo change together."""

    name = "speed"

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        return fit_length(resample(values, drawn["factor"], 1.0), paced_length(values.shape[1], drawn["factor"]))


@dataclass(frozen=True, kw_only=True)
class Resample(Effect):
    """Resample to `rate` and back, which removes all above half of it. At or above the clip's rate, nothing changes."""

    name = "resample"
    rate: Range = Range(8000, integer=True, limits=(100, 1e6))

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        lower = min(rate, float(drawn["rate"]))
        return fit_length(resample(resample(values, rate, lower), lower, rate), values.shape[1])
