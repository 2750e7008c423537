"""Effects whose gain follows the level.

Both work on blocks of a few samples. They find how far each block's peak is to come down, smooth that over time, and
ramp the gain from one block's start to the next. All channels get the same gain. Levels are in nepers: natural logs.
"""

import math
from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp import vector
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, maximum, multiply_add, splat, store
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.level import NEPERS_PER_DB
from wavefeed.effects.ranges import DECIBELS, Range

_MS = (0, 10_000)
_BRIDGED_SECONDS = 0.02  # Dips shorter than this lie between a wave's crests, for any tone down to 25 Hz.
_MARGIN_NEPERS = 5e-5  # Keeps the limiter's rounding errors below its ceiling.
_RUN = 1024  # Samples that are taken at a time, in the first-level cache.
_RAMP = np.arange(16, dtype=np.float32)


class Compressor(NativeEffect):
    """Of each `ratio` dB by which peaks pass `threshold` dBFS, let one through.

    `attack` and `release` are the milliseconds in which the gain, in dB, goes 63 % of its way down and back up.
    """

    name = "compressor"
    threshold: Range = Range(-20, limits=DECIBELS)
    ratio: Range = Range(4, limits=(1, 1e6))
    attack: Range = Range(5, limits=_MS)
    release: Range = Range(100, limits=_MS)

    _only_sets_gain = True

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return _follow(rows, drawn, drawn["threshold"] * NEPERS_PER_DB, 1 - 1 / drawn["ratio"], looks_ahead=False)


class Limiter(NativeEffect):
    """Keep every sample within `ceiling` dBFS, without clipping or delay.

    The gain falls over the `attack` milliseconds before a peak. In `release` it goes 63 % of its way back, in dB.
    """

    name = "limiter"
    ceiling: Range = Range(-1, limits=DECIBELS)
    attack: Range = Range(5, limits=_MS)
    release: Range = Range(100, limits=_MS)

    _only_sets_gain = True

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        ceilings = drawn["ceiling"] * NEPERS_PER_DB - _MARGIN_NEPERS
        return _follow(rows, drawn, ceilings, np.ones(len(ceilings)), looks_ahead=True)


def _follow(rows: Rows, drawn: Drawn, thresholds: Reals, slopes: Reals, *, looks_ahead: bool) -> Rows:
    block = 16 if rows.rate >= 32000 else 4
    per_second = rows.rate / block
    most_blocks = rows.values.shape[2] // block + 2
    attacks, releases = (drawn[name] * per_second / 1000 for name in ("attack", "release"))
    bridge = max(2, math.ceil(_BRIDGED_SECONDS * per_second))
    scratch = Scratch(_RUN + LANES + most_blocks + 2 * (bridge + LANES))
    curves = np.stack([thresholds, slopes, attacks, releases], axis=1)
    sizes = rows.measured_lines, block, bridge
    return rows.each(_turn_down, curves, sizes, looks_ahead, scratch, where=drawn["applied"] & (rows.lengths > 0))


@subroutine
def _find_peaks(clip: Floats, length: int, block: int, peaks: Value, run: Value) -> None:
    """The highest sample of each block, in any channel."""
    for start in range(0, length, _RUN):
        count = min(_RUN, length - start)
        for index in range(_RUN):
            run[index] = 1e-30
        for channel in range(len(clip)):
            samples = advanced(floats_at(clip[channel].ctypes.data), start)
            for index in range(count):
                run[index] = max(run[index], abs(samples[index]))
        left = _RUN
        while left > _RUN // block:
            left //= 2
            for first in range(0, left, LANES):
                store(run, first, vector.larger_of_pairs(load(run, 2 * first), load(run, 2 * first + LANES)))
        move(run, advanced(peaks, start // block), (count + block - 1) // block)


@subroutine
def _to_excess(excess: Value, blocks: int, threshold: float, slope: float) -> None:
    """Each peak becomes how far the static curve brings it down."""
    for first in range(0, blocks, LANES):
        levels = vector.logarithm(load(excess, first))
        over = maximum(multiply_add(levels, splat(slope), splat(-slope * threshold)), splat(0.0))
        vector.store_first(excess, first, over, blocks - first)


@subroutine
def _highest_ahead(values: Value, count: int, width: int, sign: float) -> None:
    """Each value becomes `sign` times the highest of the `width` that start with it. `width` is at least 2."""
    covered = 1
    while covered < width:
        last = min(3 * covered, width - covered)  # Each pass joins four stretches, which may overlap.
        second, third = min(covered, last), min(2 * covered, last)
        covered += last
        factor = splat(sign if covered == width else 1.0)
        for first in range(0, count, LANES):
            near = maximum(load(values, first), load(values, first + second))
            far = maximum(load(values, first + third), load(values, first + last))
            store(values, first, vector.multiply(maximum(near, far), factor))


@subroutine
def _lead_in(values: Value, count: int, steps: float) -> None:
    """Have each value reached one entry early, where its block starts, by a ramp of so many steps."""
    ramp = slope = after = np.float32(0)
    for index in range(count - 1, -1, -1):
        needed = max(values[index], after)
        after = values[index]
        ramp, slope = (needed, needed * np.float32(1 / steps)) if needed >= ramp - slope else (ramp - slope, slope)
        values[index] = ramp


@subroutine
def _smooth(values: Value, count: int, attack: float, release: float) -> None:
    """One pole, from rest. The time constants count values."""
    rising = math.exp(-1 / attack)
    falling = math.exp(-1 / release)
    state = 0.0
    for index in range(count):
        value = values[index] + 1e-20  # Or the state would sink to subnormal numbers, which are slow.
        up, down = state * rising + value * (1 - rising), state * falling + value * (1 - falling)
        state = values[index] = up if value > state else down


@subroutine
def _amplify(clip: Floats, length: int, block: int, gains: Value, run: Value) -> None:
    ramp = floats_at(_RAMP.ctypes.data)
    per_sample = np.float32(1 / block)
    for start in range(0, length, _RUN):
        count = min(_RUN, length - start)
        own = advanced(gains, start // block)
        for first in range(0, block, LANES):
            steps = vector.multiply(load(ramp, first), splat(per_sample))
            for number in range((count + block - 1) // block):  # If a vector overhangs, the next block overwrites that.
                factors = multiply_add(steps, splat(own[number + 1] - own[number]), splat(own[number]))
                store(run, number * block + first, factors)
        for channel in range(len(clip)):
            samples = advanced(floats_at(clip[channel].ctypes.data), start)
            for index in range(count):
                samples[index] *= run[index]


@row_kernel
def _turn_down(
    turn: int, audio: Floats, lengths: Integers, curves: Reals, sizes: Any, looks_ahead: bool, room: Floats
) -> None:
    """`sizes` is the lines to measure, the samples of a block, and the blocks of the longest dip that is bridged."""
    row, clip, length = this_row(turn, audio, lengths)
    (measured, block, bridge) = sizes
    curve = curves[row]
    starts = (length + block - 1) // block + 1
    run = floats_at(room.ctypes.data)
    excess = advanced(run, _RUN + LANES)
    for index in range(starts + 2 * bridge + LANES):
        excess[index] = 0
    _find_peaks(clip[:measured], length, block, advanced(excess, bridge), run)
    _to_excess(advanced(excess, bridge), starts - 1, curve[0], curve[1])
    # The highest ahead and then the lowest ahead fill the dips, and move no edge. Entry n + 1 is then block n's.
    _highest_ahead(excess, starts + bridge, bridge, -1.0)
    _highest_ahead(excess, starts + bridge, bridge, -1.0)
    if looks_ahead:
        _lead_in(excess, starts, max(1.0, curve[2]))
    _smooth(excess, starts, 0.0 if looks_ahead else curve[2], curve[3])
    for first in range(0, starts, LANES):
        store(excess, first, vector.decayed(load(excess, first)))
    _amplify(clip, length, block, excess, run)
