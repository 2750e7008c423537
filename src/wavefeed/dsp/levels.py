"""Peaks and gains of one row, for use inside kernels."""

import numpy as np

from wavefeed.dsp.vector import (
    LANES,
    Value,
    absolute,
    add,
    advanced,
    lane_sum,
    largest_lane,
    load,
    maximum,
    multiply_add,
    splat,
    store,
)
from wavefeed.jit import subroutine

_RUN = 4096  # Samples that are summed in float32 before the sum goes on in float64.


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
    for start in range(0, channels * channel_stride, max(channel_stride, 1)):
        for index in range(start, start + whole, LANES):
            mixed = multiply_add(splat(factor), load(other, index), load(row, index))
            store(row, index, mixed)
            highest = maximum(highest, absolute(mixed))
        for index in range(start + whole, start + length):
            row[index] += factor * other[index]
            rest = max(rest, abs(row[index]))
    return max(rest, largest_lane(highest))


@subroutine
def amplify(row: Value, channels: int, channel_stride: int, length: int, gain: float) -> None:
    factor = np.float32(gain)
    for channel in range(channels):
        samples = advanced(row, channel * channel_stride)
        for index in range(length):
            samples[index] *= factor


@subroutine
def amplify_and_clip(row: Value, channels: int, channel_stride: int, length: int, gain: float, most: float) -> None:
    factor, limit = np.float32(min(gain, 1e30)), np.float32(most)
    for channel in range(channels):
        samples = advanced(row, channel * channel_stride)
        for index in range(length):
            samples[index] = min(max(samples[index] * factor, -limit), limit)


@subroutine
def energy(row: Value, channels: int, channel_stride: int, length: int) -> float:
    """The sum of squares over all channels."""
    total = 0.0
    for channel in range(channels):
        for first in range(0, length, _RUN):
            samples, count = advanced(row, channel * channel_stride + first), min(_RUN, length - first)
            even = odd = splat(0.0)
            for index in range(0, count - count % (2 * LANES), 2 * LANES):
                even = multiply_add(load(samples, index), load(samples, index), even)
                odd = multiply_add(load(samples, index + LANES), load(samples, index + LANES), odd)
            total += lane_sum(add(even, odd))
            for index in range(count - count % (2 * LANES), count):
                total += samples[index] ** 2
    return total
