"""Peaks and gains of one row, for use inside kernels."""

import numpy as np

from wavefeed.dsp.vector import LANES, Value, absolute, advanced, largest_lane, load, maximum, splat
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
def amplify_and_clip(row: Value, channels: int, channel_stride: int, length: int, gain: float) -> None:
    factor, limit = np.float32(min(gain, 1e30)), np.float32(1)
    for channel in range(channels):
        samples = advanced(row, channel * channel_stride)
        for index in range(length):
            samples[index] = min(max(samples[index] * factor, -limit), limit)
