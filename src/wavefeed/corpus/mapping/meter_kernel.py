"""One pass over a piece of a clip, for its sums, extremes and loudness."""

import numpy as np

from wavefeed.arrays import Floats, Reals
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.levels import energy_at
from wavefeed.dsp.sections import run_sections
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import (
    LANES,
    Value,
    add,
    advanced,
    floats_at,
    lane_sum,
    largest_lane,
    load_first,
    maximum,
    multiply,
    multiply_add,
    splat,
)

# The columns of a channel's totals. Its product is with the first channel.
SUM, ENERGY, PRODUCT, PEAK, STUCK = range(5)
TOTALS = 5

_RUN = 1024  # Samples that are summed in float32.
_LEAST_CLIPPED_PEAK = 0.004  # Below it, 16-bit samples have so few values that they repeat anyway.


@kernel
def add_piece(
    place: tuple[int, int, int],
    size: int,
    sections: Reals,
    weights: Reals,
    steps: Reals,
    totals: Reals,
    scratch: Floats,
) -> None:
    """`place` has the samples' address, the bytes between channels, and their length. `steps` gets the weighted and
    the plain power of each `size` samples."""
    (address, stride, length) = place
    weighted = floats_at(scratch.ctypes.data)
    for channel in range(len(weights)):
        samples = floats_at(address + channel * stride)
        move(samples, weighted, length)
        run_sections(sections, weighted, length, advanced(weighted, length))
        for step in range(steps.shape[1]):
            steps[0, step] += weights[channel] * energy_at(advanced(weighted, step * size), size) / size
            steps[1, step] += energy_at(advanced(samples, step * size), size) / size
        _add_totals(samples, floats_at(address), length, totals[channel], scratch)


@subroutine
def _add_totals(samples: Value, first_channel: Value, length: int, totals: Reals, extremes: Floats) -> None:
    runs = -(-length // _RUN)
    top = np.float32(0)
    bottom = np.float32(0)
    for run in range(runs):
        total = energy = product = high = low = splat(0.0)
        for index in range(run * _RUN, min(length, (run + 1) * _RUN), LANES):
            values = load_first(samples, index, length - index)
            total = add(total, values)
            energy = multiply_add(values, values, energy)
            product = multiply_add(values, load_first(first_channel, index, length - index), product)
            high = maximum(high, values)
            low = maximum(low, multiply(values, splat(-1.0)))
        totals[SUM] += lane_sum(total)
        totals[ENERGY] += lane_sum(energy)
        totals[PRODUCT] += lane_sum(product)
        extremes[2 * run], extremes[2 * run + 1] = largest_lane(high), largest_lane(low)
        top, bottom = max(top, extremes[2 * run]), max(bottom, extremes[2 * run + 1])
    totals[PEAK] = max(totals[PEAK], top, bottom)
    least = max(_LEAST_CLIPPED_PEAK, totals[PEAK] / 2)
    for run in range(runs):
        if extremes[2 * run] == top > least:
            totals[STUCK] += _stuck(samples, run * _RUN, length, top)
        if extremes[2 * run + 1] == bottom > least:
            totals[STUCK] += _stuck(samples, run * _RUN, length, -bottom)


@subroutine
def _stuck(samples: Value, first: int, length: int, value: Value) -> int:
    """How many samples of a run have this value, as a neighbour does."""
    count = 0
    for index in range(first, min(length, first + _RUN)):
        if samples[index] == value:
            count += (index > 0 and samples[index - 1] == value) or (index + 1 < length and samples[index + 1] == value)
    return count
