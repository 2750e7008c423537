"""Effects that zero bands of frequency or time, as in SpecAugment."""

from typing import Any, ClassVar

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.jit import brief_kernel
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import Range
from wavefeed.sampling.keys import Dice


class Mask(NativeEffect):
    """Zero `n` bands, each with a size and a place of its own. They may overlap, but none covers the whole axis."""

    along_time: ClassVar[bool]
    n: Range = Range(3, integer=True, limits=(-1000, 1000))
    size: Range
    domain: str = "spectrogram"

    def __post_init__(self) -> None:
        checks.choice("domain", self.domain, ["signal"] * self.along_time + ["spectrogram", "features"])
        super().__post_init__()

    @property
    def _folds_into(self) -> str | None:
        return "features" if self._is_ours and self.domain == "spectrogram" else None

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        most = max(0, int(self.n.highest))
        counts, sizes = self.n.draw(dice, "n"), self.size.draw(dice, "size", most)
        starts, widths = np.empty(sizes.shape, np.int64), np.empty(sizes.shape, np.int64)
        steps_per_unit, bins = (rows.rate / 1000, 0) if self.along_time else (1.0, rows.values.shape[1])
        _place_bands(counts, sizes, steps_per_unit, dice.uniform("start", most), rows.lengths, bins, starts, widths)
        return {"applied": self._applied(dice), "n": counts, "size": sizes, "start": starts, "width": widths}

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_zero_bands, drawn["start"], drawn["width"], self.along_time, where=drawn["applied"])

    def _cover(self, bins: Rows, frames: Rows, drawn: Drawn) -> None:
        self._run(frames if self.along_time else bins, drawn)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        return values | {name: values[name][: max(0, values["n"])] for name in ("size", "start", "width")}


class FrequencyMask(Mask):
    """Zero `n` bands of `size` bins."""

    name = "frequency_mask"
    along_time = False
    size: Range = Range(2, integer=True, limits=(-1e9, 1e9))


class TimeMask(Mask):
    """Zero `n` stretches of `size` milliseconds, within the clip's true length."""

    name = "time_mask"
    along_time = True
    size: Range = Range(10, limits=(-1e9, 1e9))


@brief_kernel
def _place_bands(
    counts: Integers, sizes: Any, unit: float, places: Reals, lengths: Integers, bins: int, starts: Any, widths: Any
) -> None:
    """A size counts `unit` steps. Bands lie within `bins`, or if that is 0 within each row's length."""
    for row in range(sizes.shape[0]):
        for band in range(sizes.shape[1]):
            steps = sizes[row, band] * unit
            extent = bins or lengths[row]
            wanted = max(1, int(steps + 1e-9))  # 290 ms at 100 frames a second must not floor to 28.
            widths[row, band] = max(0, min(wanted, extent - 1)) if band < counts[row] and steps > 0 else 0
            starts[row, band] = int(places[row, band] * (extent - widths[row, band] + 1))


@row_kernel
def _zero_bands(
    turn: int, values: Floats, lengths: Integers, starts: Integers, widths: Integers, along_time: bool
) -> None:
    row, lines, length = this_row(turn, values, lengths)
    for band in range(starts.shape[1]):
        first = starts[row, band]
        end = starts[row, band] + widths[row, band]
        for index in range(len(lines)) if along_time else range(first, end):
            run = lines[index, first:end] if along_time else lines[index, :length]
            for step in range(len(run)):
                run[step] = 0
