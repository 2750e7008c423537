"""The steps that need a whole clip's features."""

import math

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.vector import LANES, floats_at, largest_lane, load, maximum, splat

WHISPER_RANGE = 8 * math.log(10)  # Whisper keeps 8 decades below the peak, and maps log10 from −4…0 to 0…1.
WHISPER_SCALE = 1 / (4 * math.log(10))
LEAST_DEVIATION = 1e-3  # A constant bin varies by rounding alone, which must not be blown up.

# Whether to rescale as Whisper does; whether to standardise; the bins' means and deviations, or none to measure them.
Finish = tuple[bool, bool, Floats]


@subroutine
def _highest(lines: Floats, count: int, least: float) -> float:
    peaks, peak = splat(least), least
    for line in lines:
        for frame in range(0, count - count % LANES, LANES):
            peaks = maximum(peaks, load(floats_at(line.ctypes.data), frame))
        for frame in range(count - count % LANES, count):
            peak = max(peak, line[frame])
    return float(max(peak, largest_lane(peaks)))


@subroutine
def _mean_and_deviation(line: Floats) -> tuple[np.float32, np.float32]:
    total = squares = 0.0
    for value in line:
        total, squares = total + value, squares + np.float64(value) ** 2
    mean = total / max(len(line), 1)
    return np.float32(mean), np.float32(math.sqrt(max(0.0, squares / max(len(line), 1) - mean**2)))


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
    (whisper, standardise, statistics), count = steps, extents[row]
    lowest = np.float32(_highest(lines, count, silence[0]) - WHISPER_RANGE if whisper else 0)
    for index, line in enumerate(lines):
        quiet = silence[index]
        if whisper:
            quiet = max(quiet, lowest) * np.float32(WHISPER_SCALE) + np.float32(1)
            for frame in range(count):
                kept = lowest if line[frame] < lowest else line[frame]  # Unlike max, this lets a NaN through.
                line[frame] = kept * np.float32(WHISPER_SCALE) + np.float32(1)
        if standardise:
            given = len(statistics) > 0
            mean, deviation = (
                (statistics[0, index], statistics[1, index]) if given else _mean_and_deviation(line[:length])
            )
            scale = np.float32(1 / max(deviation, LEAST_DEVIATION))
            quiet = (quiet - mean) * scale if deviation > LEAST_DEVIATION else np.float32(0)
            for frame in range(count):
                line[frame] = (line[frame] - mean) * scale
        rescaled_silence[row, index] = quiet
        rest = line[count:filled]
        for frame in range(len(rest)):
            rest[frame] = quiet
