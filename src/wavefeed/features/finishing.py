"""The steps that need a whole clip's features."""

import math

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.vector import (
    LANES,
    floats_at,
    largest_lane,
    load,
    maximum,
    splat,
)
from wavefeed.jit import kernel

WHISPER_RANGE = 8 * math.log(10)  # Whisper keeps 8 decades below the peak, and maps log10 from −4…0 to 0…1.
WHISPER_SCALE = 1 / (4 * math.log(10))
LEAST_DEVIATION = 1e-3  # A constant bin varies by rounding alone, which must not be blown up.


@kernel
def rescale_as_whisper(values: Floats, counts: Integers, silence: Floats) -> None:
    """Natural logarithms to Whisper's scale, in place: each row's frames, and its column of `silence`."""
    for row, count in enumerate(counts):
        peaks, peak = splat(silence[row, 0]), silence[row, 0]
        for line in values[row]:
            for frame in range(0, count - count % LANES, LANES):
                peaks = maximum(peaks, load(floats_at(line.ctypes.data), frame))
            for frame in range(count - count % LANES, count):
                peak = max(peak, line[frame])
        lowest = np.float32(max(peak, largest_lane(peaks)) - WHISPER_RANGE)
        for index in range(values.shape[1] + 1):
            line = values[row, index, :count] if index < values.shape[1] else silence[row]
            for frame in range(len(line)):
                kept = lowest if line[frame] < lowest else line[frame]  # Unlike max, this lets a NaN through.
                line[frame] = kept * np.float32(WHISPER_SCALE) + np.float32(1)


@kernel
def measure(values: Floats, counts: Integers, means: Floats, deviations: Floats) -> None:
    """Each row's mean and standard deviation over its frames, for each bin."""
    for row, count in enumerate(counts):
        for index in range(values.shape[1]):
            line = values[row, index]
            total = squares = 0.0
            for frame in range(count):
                total += line[frame]
                squares += np.float64(line[frame]) ** 2
            mean = total / max(count, 1)
            means[row, index] = mean
            deviations[row, index] = math.sqrt(max(0.0, squares / max(count, 1) - mean**2))


@kernel
def standardise(values: Floats, counts: Integers, means: Floats, deviations: Floats, silence: Floats) -> None:
    """In place: each row's frames, and its column of `silence`."""
    for row, count in enumerate(counts):
        for index in range(values.shape[1]):
            line, mean = values[row, index], means[row, index]
            scale = np.float32(1 / max(deviations[row, index], LEAST_DEVIATION))
            silence[row, index] = (
                (silence[row, index] - mean) * scale if deviations[row, index] > LEAST_DEVIATION else 0
            )
            for frame in range(count):
                line[frame] = (line[frame] - mean) * scale


@kernel
def fill(values: Floats, counts: Integers, end: int, silence: Floats) -> None:
    for row, count in enumerate(counts):
        for index in range(values.shape[1]):
            rest, value = values[row, index, count:end], silence[row, index]
            for frame in range(len(rest)):
                rest[frame] = value
