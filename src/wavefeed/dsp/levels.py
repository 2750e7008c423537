"""Peaks and gains of one row, for use inside kernels. A `clip` is channels × samples, of which `length` count."""

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.dsp import vector
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import LANES, Value, absolute, add, floats_at, load, load_first, maximum, multiply_add, splat

_RUN = 4096  # Samples that are summed in float32 before the sum goes on in float64.
_STRIDE = 4 * LANES  # Four sums or maxima run side by side, so that none waits for its own last result.


@subroutine
def peak_at(samples: Value, count: int) -> Value:
    a = b = c = d = splat(0.0)
    whole = count - count % _STRIDE
    for index in range(0, whole, _STRIDE):
        a, b = maximum(a, absolute(load(samples, index))), maximum(b, absolute(load(samples, index + LANES)))
        c = maximum(c, absolute(load(samples, index + 2 * LANES)))
        d = maximum(d, absolute(load(samples, index + 3 * LANES)))
    for index in range(whole, count, LANES):
        a = maximum(a, absolute(load_first(samples, index, count - index)))
    return vector.largest_lane(maximum(maximum(a, b), maximum(c, d)))


@subroutine
def energy_at(samples: Value, count: int) -> float:
    """The sum of squares."""
    total = 0.0
    for first in range(0, count, _RUN):
        a = b = c = d = splat(0.0)
        end = min(count, first + _RUN)
        for index in range(first, end - end % _STRIDE, _STRIDE):
            w, x = load(samples, index), load(samples, index + LANES)
            y, z = load(samples, index + 2 * LANES), load(samples, index + 3 * LANES)
            a, b, c, d = multiply_add(w, w, a), multiply_add(x, x, b), multiply_add(y, y, c), multiply_add(z, z, d)
        for index in range(end - end % _STRIDE, end, LANES):
            w = load_first(samples, index, end - index)
            a = multiply_add(w, w, a)
        total += vector.lane_sum(add(add(a, b), add(c, d)))
    return total


@subroutine
def is_finite_at(samples: Value, count: int) -> bool:
    """Only a NaN or an infinity times 0 is not 0."""
    a = b = c = d = zero = splat(0.0)
    whole = count - count % _STRIDE
    for index in range(0, whole, _STRIDE):
        w, x = load(samples, index), load(samples, index + LANES)
        y, z = load(samples, index + 2 * LANES), load(samples, index + 3 * LANES)
        a, b = multiply_add(w, zero, a), multiply_add(x, zero, b)
        c, d = multiply_add(y, zero, c), multiply_add(z, zero, d)
    for index in range(whole, count, LANES):
        a = multiply_add(load_first(samples, index, count - index), zero, a)
    return bool(vector.lane_sum(add(add(a, b), add(c, d))) == 0)


@subroutine
def peak(clip: Floats, length: int) -> Value:
    highest = np.float32(0)
    for samples in clip:
        highest = max(highest, peak_at(floats_at(samples.ctypes.data), length))
    return highest


@subroutine
def energy(clip: Floats, length: int) -> float:
    total = 0.0
    for samples in clip:
        total += energy_at(floats_at(samples.ctypes.data), length)
    return total


@subroutine
def amplify(clip: Floats, length: int, gain: float, most: float) -> None:
    """Multiply by `gain`, and clip at ±`most`, which may be infinite."""
    factor, limit = np.float32(min(gain, 1e30)), np.float32(most)
    for channel in range(len(clip)):
        samples = floats_at(clip[channel].ctypes.data)
        for index in range(length):
            value = samples[index] * factor
            value = limit if value > limit else value
            samples[index] = -limit if value < -limit else value
