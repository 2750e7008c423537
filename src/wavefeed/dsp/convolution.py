"""Convolution with a long response.

Two things make it cheaper than three library transforms. A real response treats the real and the imaginary part of its
input alike and apart, so one complex transform filters two blocks of the clip. And the order of the bins does not
matter to a product, so the forward transform leaves them scrambled, and the inverse takes them so.
"""

from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.long_fft import SMALLEST_SIZE, filter_in_place, spectrum_of, twiddles_of
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, load_first, splat, store, store_first


class Filter(NamedTuple):
    """One channel of a response. `size` is the points of its transform, and `spectrum` is in that transform's order."""

    size: int
    spectrum: Floats
    twiddles: Floats

    @classmethod
    def of(cls, response: Floats, direct: int) -> "Filter":
        """Sample `direct` of the response will have no delay."""
        size = max(SMALLEST_SIZE, 2 << (len(response) - 1).bit_length())
        padded = np.pad(response / size, (0, size - len(response)))
        return cls(size, spectrum_of(np.roll(padded, -direct)), twiddles_of(size))


@subroutine
def _gather(dry: Value, length: int, first: int, size: int, work: Value) -> None:
    """`first` is a multiple of LANES. Samples outside the clip are 0."""
    for index in range(0, size, LANES):
        is_inside = 0 <= first + index < length
        store(work, 2 * index, load_first(dry, first + index, length - first - index) if is_inside else splat(0.0))


@subroutine
def convolve(dry: Value, length: int, wet: Value, reach: tuple[int, int], tables: Any, work: Value) -> None:
    """By overlap-save. `work` holds 2·size floats.

    Args:
        reach: How many samples of the response lie after its direct sound, and how many before.
        tables: A `Filter`, with addresses for its arrays.
    """
    size = tables[0]
    spectrum = floats_at(tables[1])
    twiddles = floats_at(tables[2])
    lead = (reach[0] + LANES - 1) // LANES * LANES
    step = (size - lead - reach[1]) // LANES * LANES
    for first in range(0, length, 2 * step):
        for part in range(2):
            start = first + part * step
            _gather(dry, length if start < length else 0, start - lead, size, advanced(work, part * LANES))
        filter_in_place(work, size, twiddles, spectrum)
        for part in range(2):
            start = first + part * step
            for index in range(0, min(step, length - start), LANES):
                store_first(wet, start + index, load(work, 2 * (lead + index) + part * LANES), length - start - index)
