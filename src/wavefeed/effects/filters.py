"""Causal filters: Butterworth's, and the bands of an equalizer."""

from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.sections import MATRIX_FLOATS, run_sections
from wavefeed.dsp.vector import floats_at
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import Range
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

_HERTZ = (1, 1e6)


class _Filter(NativeEffect):
    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        scratch = Scratch(MATRIX_FLOATS + rows.values.shape[2])
        return rows.each(_filter, self._section_array(drawn, rows.rate), scratch, where=drawn["applied"])

    def _section_array(self, drawn: Drawn, rate: float) -> Reals:
        return np.stack(np.broadcast_arrays(*self._sections(drawn, rate)), axis=-1, dtype=float)

    def _sections(self, drawn: Drawn, rate: float) -> tuple[Any, ...]:
        """The five numbers of `dsp.sections`, each as rows × sections or less."""
        raise NotImplementedError


class _Butterworth(_Filter):
    order: Range = Range(4, integer=True, limits=(1, 16))

    def _poles(self, drawn: Drawn) -> tuple[Any, Flags, Flags]:
        """The prototype's poles on and above the real axis, which of them each row has, and which are real."""
        order = drawn["order"][:, None]
        odd = np.arange(1, self.order.highest + 1, 2)
        return 1j * np.exp(0.5j * np.pi * odd / order), odd <= order, odd == order


class Lowpass(_Butterworth):
    """Cut above `cutoff` hertz, by 6 dB an octave for each `order`. From half the rate on, nothing is cut."""

    name = "lowpass"
    cutoff: Range = Range(3000, limits=_HERTZ)

    def _sections(self, drawn: Drawn, rate: float) -> tuple[Any, ...]:
        poles, used, real = self._poles(drawn)
        cutoff = drawn["cutoff"][:, None]
        # A single pole is a double one with a zero on top.
        return _warped(cutoff, rate) * (used & (cutoff < rate / 2)), -2 * poles.real, 0, real, 1


class Highpass(_Butterworth):
    """Cut below `cutoff` hertz, by 6 dB an octave for each `order`."""

    name = "highpass"
    cutoff: Range = Range(300, limits=_HERTZ)

    def _sections(self, drawn: Drawn, rate: float) -> tuple[Any, ...]:
        poles, used, real = self._poles(drawn)
        return _warped(drawn["cutoff"][:, None], rate) * used, -2 * poles.real, 1, real, 0

    def _prepare(self, rate: int) -> None:
        _refuse_beyond_band("cutoff", self.cutoff, rate)


class Bandpass(_Butterworth):
    """Keep the band from `low` to `high` hertz. Each side falls by 6 dB an octave for each `order`."""

    name = "bandpass"
    low: Range = Range(300, limits=_HERTZ)
    high: Range = Range(3400, limits=_HERTZ)

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(self.high._bounds(clock)[0] <= self.low._bounds(clock)[1] for clock in (0, 1)):
            raise WavefeedError(f"low={self.low} can reach high={self.high}. Keep their ranges apart.")

    def _sections(self, drawn: Drawn, rate: float) -> tuple[Any, ...]:
        poles, used, real = self._poles(drawn)
        low, high = (_warped(drawn[edge][:, None], rate) for edge in ("low", "high"))
        width = high - low
        centre = np.sqrt(low * high)
        # Each pole becomes two, whose product is centre². Those of a real pole make one section together.
        middle = poles * width / 2
        upper = middle + np.sqrt(middle**2 - centre**2)
        g, k = np.where(real, centre, np.abs(upper)), np.where(real, width / centre, -2 * upper.real / np.abs(upper))
        # Partners follow each other, or the gain of one half of the sections would blow up the other's rounding.
        both, active = (
            np.stack(pair, axis=2).reshape(len(g), -1) for pair in ((g, centre**2 / g), (used, used & ~real))
        )
        return both * active, k.repeat(2, axis=1), 0, width / both, 0

    def _prepare(self, rate: int) -> None:
        _refuse_beyond_band("high", self.high, rate)


class Equalizer(_Filter):
    """`n` bands, each with its own `center` in hertz, `gain` in decibels and `q`, shaped as peaks or shelves."""

    name = "equalizer"
    n: Range = Range(3, integer=True, limits=(0, 64))
    center: Range = Range(2000, radius=1900, limits=_HERTZ)
    gain: Range = Range(0, radius=12, limits=(-60, 60))
    q: Range = Range(1, limits=(0.01, 100))
    shape: str = "peak"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("shape", self.shape, ("peak", "lowshelf", "highshelf"))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        bands = {name: getattr(self, name).draw(dice, name, int(self.n.highest)) for name in ("center", "gain", "q")}
        return {"applied": self._applied(dice), "n": self.n.draw(dice, "n"), **bands}

    def _sections(self, drawn: Drawn, rate: float) -> tuple[Any, ...]:
        g = _warped(drawn["center"], rate) * (np.arange(int(self.n.highest)) < drawn["n"][:, None])
        root = 10 ** (drawn["gain"] / 40)
        k = 1 / drawn["q"]
        if self.shape == "peak":
            return g, k / root, 1, k * root, 1
        if self.shape == "lowshelf":
            return g / np.sqrt(root), k, 1, k * root, root**2
        return g * np.sqrt(root), k, root**2, k * root, 1

    def _prepare(self, rate: int) -> None:
        _refuse_beyond_band("center", self.center, rate)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        return values | {name: values[name][: values["n"]] for name in ("center", "gain", "q")}


def _warped(hz: Reals, rate: float) -> Reals:
    return np.tan(np.pi * hz / rate)


def _refuse_beyond_band(name: str, hz: Range, rate: int) -> None:
    if hz.highest >= rate / 2:
        raise WavefeedError(f"{name} reaches {hz.highest:g} Hz. Keep it below half the rate, {rate / 2:g} Hz.")


@row_kernel
def _filter(turn: int, audio: Floats, lengths: Integers, sections: Reals, scratch: Floats) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    for samples in clip:
        run_sections(sections[row], floats_at(samples.ctypes.data), length, floats_at(scratch.ctypes.data))
