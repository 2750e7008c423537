"""Loudness normalisation by ITU-R BS.1770."""

import math

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.levels import amplify, energy_at
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.sections import MATRIX_FLOATS, run_sections
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import advanced, floats_at
from wavefeed.dsp.weighting import (
    ABSOLUTE_GATE,
    OFFSET_DB,
    STEPS_PER_BLOCK,
    STEPS_PER_SECOND,
    channel_weights,
    weighting,
)
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import Range
from wavefeed.errors import WavefeedError

# The weighting filter, the channels' weights, the samples of a step, and room for each step's power.
_Meter = tuple[Reals, Reals, int, Reals]


class Loudness(NativeEffect):
    """Bring the gated loudness to `lufs`, without clipping. A clip below −70 LUFS throughout is left alone."""

    name = "loudness"
    lufs: Range = Range(-23, limits=(-200, 20))

    _only_sets_gain = True

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        wanted = drawn["applied"] & (rows.lengths > 0)
        return rows.each(_set_loudness, self._powers(drawn), *_meter_for(rows), where=wanted)

    def _powers(self, drawn: Drawn) -> Reals:
        return np.asarray(10 ** ((drawn["lufs"] - OFFSET_DB) / 10))

    def _prepare(self, rate: int) -> None:
        if rate < 4000:
            raise WavefeedError(f"Loudness cannot be measured at {rate} Hz. Use a rate of at least 4000 Hz, or volume.")


def loudness_powers(rows: Rows) -> Reals:
    """Ten to the tenth of each row's LUFS, or 0 below the gate."""
    powers = np.zeros(len(rows.lengths))
    rows.each(_measure_loudness, powers, *_meter_for(rows), where=rows.lengths > 0).run_queue()
    return np.asarray(powers * 10 ** (OFFSET_DB / 10))


def _meter_for(rows: Rows) -> tuple[_Meter, Scratch]:
    width = rows.values.shape[2]
    step = round(rows.rate / STEPS_PER_SECOND)
    meter = weighting(rows.rate), channel_weights(rows.measured_lines), step, np.empty(width // step + 1)
    return meter, Scratch(MATRIX_FLOATS + 2 * width)


@subroutine
def _mean_above(powers: Reals, gate: float) -> float:
    total, count = 0.0, 0
    for power in powers:
        if power > gate:
            total, count = total + power, count + 1
    return total / max(count, 1)


@subroutine
def _gated_power(clip: Floats, length: int, meter: _Meter, scratch: Floats) -> float:
    (sections, weights, step, powers) = meter
    weighted = floats_at(scratch.ctypes.data)
    # A clip shorter than the standard's block is measured as one.
    size, per_block = (length, 1) if length < STEPS_PER_BLOCK * step else (step, STEPS_PER_BLOCK)
    steps = length // size
    for index in range(steps):
        powers[index] = 0
    for channel in range(len(weights)):
        move(floats_at(clip[channel].ctypes.data), weighted, length)
        run_sections(sections, weighted, length, advanced(weighted, clip.shape[1]))
        for index in range(steps):
            powers[index] += weights[channel] * energy_at(advanced(weighted, index * size), size)
    blocks = powers[: steps - per_block + 1]
    for index in range(len(blocks)):
        for later in range(1, per_block):
            powers[index] += powers[index + later]
        powers[index] /= per_block * size
    return _mean_above(blocks, max(ABSOLUTE_GATE, _mean_above(blocks, ABSOLUTE_GATE) / 10))


@row_kernel
def _measure_loudness(turn: int, audio: Floats, lengths: Integers, out: Reals, meter: _Meter, scratch: Floats) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    out[row] = _gated_power(clip, length, meter, scratch)


@row_kernel
def _set_loudness(turn: int, audio: Floats, lengths: Integers, targets: Reals, meter: _Meter, scratch: Floats) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    power = _gated_power(clip, length, meter, scratch)
    if power > 0:
        amplify(clip, length, math.sqrt(targets[row] / power), math.inf)
