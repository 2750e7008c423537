"""Effects that move samples and leave their values alone."""

from dataclasses import dataclass

import numpy as np

from wavefeed.arrays import Flags, Floats, Integers
from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.ranges import Range
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import advanced, floats_at, move
from wavefeed.jit import kernel


@dataclass(frozen=True, kw_only=True)
class Shift(Effect):
    """Delay the clip by `ms` milliseconds, within its length. Silence comes in, or with `wrap` what goes out."""

    name = "shift"
    ms: Range = Range(0, radius=100, limits=(-1e9, 1e9))
    wrap: bool = False

    _moves_time = True

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        delays = self._delays(drawn, rows.rate)
        _shift(rows.values, rows.lengths, delays, self.wrap, rows.buffers.take("shift", rows.values.shape[2:]))
        return rows

    def _delays(self, drawn: Drawn, rate: float) -> Integers:
        return np.asarray(np.rint(drawn["ms"] * rate / 1000) * drawn["applied"], np.int64)


@dataclass(frozen=True, kw_only=True)
class SwapChannels(Effect):
    """Reverse the order of the channels."""

    name = "swap_channels"

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _reverse_channels(rows.values, rows.lengths, drawn["applied"])
        return rows


@kernel
def _shift(audio: Floats, lengths: Integers, delays: Integers, wrap: bool, scratch: Floats) -> None:
    spare = floats_at(scratch.ctypes.data)
    for row, length in enumerate(lengths):
        gap = abs(delays[row]) % max(length, 1) if wrap else min(abs(delays[row]), length)
        source, target, leaving, entering = (0, gap, length - gap, 0) if delays[row] > 0 else (gap, 0, 0, length - gap)
        for channel in range(audio.shape[1] if gap else 0):
            samples = floats_at(audio[row, channel].ctypes.data)
            for index in range(gap):
                spare[index] = samples[leaving + index] if wrap else 0.0
            move(advanced(samples, source), advanced(samples, target), length - gap)
            move(spare, advanced(samples, entering), gap)


@kernel
def _reverse_channels(audio: Floats, lengths: Integers, applied: Flags) -> None:
    for row, length in enumerate(lengths):
        for channel in range(audio.shape[1] // 2 if applied[row] else 0):
            one, other = audio[row, channel], audio[row, audio.shape[1] - 1 - channel]
            for index in range(length):
                one[index], other[index] = other[index], one[index]
