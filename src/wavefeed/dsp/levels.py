"""Peaks and gains of one row, for use inside kernels."""

import numpy as np

from wavefeed.dsp.vector import (
    LANES,
    Value,
    absolute,
    advanced,
    largest_lane,
    load,
    maximum,
    multiply_add,
    splat,
    store,
)
from wavefeed.jit import subroutine


@subroutine
def peak(row: Value, channels: int, channel_stride: int, length: int) -> Value:
    """The largest magnitude in any channel."""
    even = odd = splat(0.0)  # Two chains, so that one's latency hides behind the other.
    rest = np.float32(0)
    whole = length - length % (2 * LANES)
    for channel in range(channels):
        samples = advanced(row, channel * channel_stride)
        for index in range(0, whole, 2 * LANES):
            even = maximum(even, absolute(load(samples, index)))
            odd = maximum(odd, absolute(load(samples, index + LANES)))
        for index in range(whole, length):
            rest = max(rest, abs(samples[index]))
    return max(rest, largest_lane(maximum(even, odd)))


@subroutine
def add_scaled(row: Value, other: Value, channels: int, channel_stride: int, length: int, gain: float) -> Value:
    """Add `gain` × `other` to the row, and return the peak of the sum."""
    factor, highest, rest = np.float32(gain), splat(0.0), np.float32(0)
    whole = length - length % LANES
    for start in range(0, channels * channel_stride, channel_stride):
        for index in range(start, start + whole, LANES):
            mixed = multiply_add(splat(factor), load(other, index), load(row, index))
            store(row, index, mixed)
            highest = maximum(highest, absolute(mixed))
        for index in range(start + whole, start + length):
            row[index] += factor * other[index]
            rest = max(rest, abs(row[index]))
    return max(rest, largest_lane(highest))


@subroutine
def amplify_and_clip(row: Value, channels: int, channel_stride: int, length: int, gain: float) -> None:
    factor, limit = np.float32(min(gain, 1e30)), np.float32(1)
    for channel in range(channels):
        samples = advanced(row, channel * channel_stride)
        for index in range(length):
            samples[index] = min(max(samples[index] * factor, -limit), limit)
