"""The steps that need a whole clip's features."""

import math
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.vector import LANES, add, floats_at, lane_sum, largest_lane, load, maximum, multiply_add, splat
from wavefeed.features.settings import BY_CLIP, Settings

WHISPER_RANGE = 8 * math.log(10)  # Whisper keeps 8 decades below the peak, and maps log10 from −4…0 to 0…1.
WHISPER_SCALE = 1 / (4 * math.log(10))
LEAST_DEVIATION = 1e-3  # Below this, a bin counts as constant.
LEAST_PEAK = 1e-15
_RUN = 64 * LANES  # Values that are summed in single precision.


class Finish(NamedTuple):
    """The steps that the settings ask for.

    Attributes:
        statistics: The bins' means and deviations, or none to measure them.
        deviation: How that is measured, as in BY_CLIP. Without `scales`, only the mean is taken away.
    """

    whisper: bool
    standardises: bool
    statistics: Floats
    scales: bool
    deviation: tuple[int, float, float, float]

    @classmethod
    def of(cls, settings: Settings) -> "Finish":
        statistics = np.array([settings.mean, settings.std] if settings.mean else np.empty((0, 0)), np.float32)
        deviation = BY_CLIP.get(settings.normalize or "") or (0, 0.0, 0.0, LEAST_DEVIATION)
        standardises = settings.normalize not in (None, "peak")
        return cls(settings.log == "whisper", standardises, statistics, settings.normalize != "mean", deviation)


@subroutine
def _highest(lines: Floats, count: int, least: float) -> float:
    peaks = splat(least)
    peak = least
    for line in lines:
        for frame in range(0, count - count % LANES, LANES):
            peaks = maximum(peaks, load(floats_at(line.ctypes.data), frame))
        for frame in range(count - count % LANES, count):
            peak = max(peak, line[frame])
    return float(max(peak, largest_lane(peaks)))


@subroutine
def _mean_and_deviation(line: Floats, rule: tuple[int, float, float, float]) -> tuple[np.float32, np.float32]:
    """The sums are of the differences from the first value, so that a constant bin has a deviation of exactly 0."""
    values = floats_at(line.ctypes.data)
    count = len(line)
    first = line[0] if len(line) else np.float32(0)
    total = 0.0
    squares = 0.0
    whole = count - count % LANES
    for run in range(0, whole, _RUN):
        sums, shift = splat(0.0), splat(-first)
        for frame in range(run, min(run + _RUN, whole), LANES):
            sums = add(sums, add(load(values, frame), shift))
        total += lane_sum(sums)
    for frame in range(whole, count):
        total += line[frame] - first
    mean = np.float32(first + total / max(count, 1))
    for run in range(0, whole, _RUN):
        sums, shift = splat(0.0), splat(-mean)
        for frame in range(run, min(run + _RUN, whole), LANES):
            centred = add(load(values, frame), shift)
            sums = multiply_add(centred, centred, sums)
        squares += lane_sum(sums)
    for frame in range(whole, count):
        squares += (line[frame] - mean) ** 2
    return mean, np.float32(math.sqrt(squares / max(count - rule[0], 1) + rule[1]) + rule[2])


@row_kernel
def divide_by_peaks(turn: int, values: Floats, lengths: Integers, extents: Integers) -> None:
    """Each frame by its highest bin. Silence stays 0."""
    row, lines, _ = this_row(turn, values, lengths)
    for frame in range(extents[row]):
        peak = np.float32(LEAST_PEAK)
        for index in range(len(lines)):
            peak = max(peak, lines[index, frame])
        for index in range(len(lines)):
            lines[index, frame] /= peak


@row_kernel
def finish(
    turn: int,
    values: Floats,
    lengths: Integers,
    extents: Integers,
    steps: Finish,
    filled: int,
    silence: Floats,
    rescaled_silence: Floats,
) -> None:
    """Rescale a row's frames, and fill it up to `filled` with the features of `silence`, rescaled alike."""
    row, lines, length = this_row(turn, values, lengths)
    whisper = steps.whisper
    statistics = steps.statistics
    count = extents[row]
    lowest = np.float32(_highest(lines, count, silence[0]) - WHISPER_RANGE if whisper else 0)
    for index, line in enumerate(lines):
        quiet = silence[index]
        if whisper:
            quiet = max(quiet, lowest) * np.float32(WHISPER_SCALE) + np.float32(1)
            for frame in range(count):
                kept = lowest if line[frame] < lowest else line[frame]  # Unlike max, this lets a NaN through.
                line[frame] = kept * np.float32(WHISPER_SCALE) + np.float32(1)
        if steps.standardises:
            given = len(statistics) > 0
            mean, deviation = (
                (statistics[0, index], statistics[1, index])
                if given
                else _mean_and_deviation(line[:length], steps.deviation)
            )
            deviation = deviation if steps.scales else np.float32(1)
            scale = np.float32(1 / max(deviation, steps.deviation[3]))
            quiet = (quiet - mean) * scale if deviation > LEAST_DEVIATION else np.float32(0)
            for frame in range(count):
                line[frame] = (line[frame] - mean) * scale
        rescaled_silence[row, index] = quiet
        rest = line[count:filled]
        for frame in range(len(rest)):
            rest[frame] = quiet
