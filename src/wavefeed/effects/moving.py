"""Effects that move samples and leave their values alone."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import advanced, floats_at
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.movement import Movement, unknown
from wavefeed.effects.ranges import Range


class Shift(NativeEffect):
    """Delay the clip by `ms` milliseconds, within its length. Silence comes in, or with `wrap` what goes out."""

    name = "shift"
    ms: Range = Range(0, radius=100, limits=(-1e9, 1e9))
    wrap: bool = False

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        spare = Scratch(rows.values.shape[2] if self.wrap else 0)
        return rows.each(_shift, drawn["ms"], float(rows.rate), self.wrap, spare, where=drawn["applied"])

    def _movement(self) -> Movement:
        if self.wrap:
            return Movement(delay_seconds=unknown)
        return Movement(delay_seconds=lambda drawn, rows, _: self._delays(drawn, rows.rate) / rows.rate)

    def _delays(self, drawn: Drawn, rate: float) -> Integers:
        return np.asarray(np.rint(drawn["ms"] * rate / 1000) * drawn["applied"], np.int64)


class Reverse(NativeEffect):
    """Play the clip backwards."""

    name = "reverse"

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_reverse, where=drawn["applied"])

    def _movement(self) -> Movement:
        return Movement(delay_seconds=unknown)


class SwapChannels(NativeEffect):
    """Reverse the order of the channels."""

    name = "swap_channels"

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_reverse_channels, where=drawn["applied"])

    @property
    def _folds_into(self) -> str | None:
        return "read" if self._is_ours else None

    def _change_spans(self, spans: NDArray[np.void], drawn: Drawn, channels: int) -> None:
        steps = spans["channel_step"] * (drawn["applied"] & (spans["channels"] == channels))
        spans["address"] += (channels - 1) * steps * spans["sample_bytes"]
        spans["channel_step"] -= 2 * steps


@row_kernel
def _shift(turn: int, audio: Floats, lengths: Integers, ms: Reals, rate: float, wrap: bool, scratch: Floats) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    delay = round(ms[row] * rate / 1000)
    gap = abs(delay) % max(length, 1) if wrap else min(abs(delay), length)
    source, target, leaving, entering = (0, gap, length - gap, 0) if delay > 0 else (gap, 0, 0, length - gap)
    for channel in range(len(clip) if gap else 0):
        samples, spare = floats_at(clip[channel].ctypes.data), floats_at(scratch.ctypes.data)
        move(advanced(samples, leaving), spare, gap * wrap)
        move(advanced(samples, source), advanced(samples, target), length - gap)
        for index in range(gap):
            samples[entering + index] = spare[index] if wrap else np.float32(0)


@row_kernel
def _reverse(turn: int, audio: Floats, lengths: Integers) -> None:
    _, clip, length = this_row(turn, audio, lengths)
    for channel in range(len(clip)):
        samples = floats_at(clip[channel].ctypes.data)
        for index in range(length // 2):
            samples[index], samples[length - 1 - index] = samples[length - 1 - index], samples[index]


@row_kernel
def _reverse_channels(turn: int, audio: Floats, lengths: Integers) -> None:
    _, clip, length = this_row(turn, audio, lengths)
    for channel in range(len(clip) // 2):
        one, other = clip[channel], clip[len(clip) - 1 - channel]
        for index in range(length):
            one[index], other[index] = other[index], one[index]
