"""From lines to the samples of each subband, with one granule in each lane.

The 18 lines of a subband give 36 samples: their inverse MDCT, under a window of the granule's shape. The first 18 are
added to the last 18 of the granule before. A long block's 36 are only 18 numbers, mirrored, so one small matrix makes
those in all lanes, and each lane has its own window. That of short blocks is zero, and other matrices add theirs.
"""

import numpy as np

from wavefeed.arrays import Reals
from wavefeed.dsp.granules import delayed, transform
from wavefeed.dsp.jit import inlined
from wavefeed.dsp.vector import (
    LANES,
    Value,
    add,
    advanced,
    floats_at,
    lane_sum,
    load,
    multiply,
    multiply_add,
    splat,
    store,
)
from wavefeed.media.mp3.bands import SUBBAND_LINES, SUBBANDS
from wavefeed.media.mp3.side_info import SHORT_SHAPE

_SPAN = 2 * SUBBAND_LINES
_IS_LONG, _IS_SHORT, _SHAPE_FLOATS = _SPAN, _SPAN + 1, 48  # A shape is a window, and then these two as 0 or 1.
_MIXED_SUBBANDS = 2  # In a mixed granule, so many have the usual shape.
SPARE_FLOATS = 3 * SUBBAND_LINES * LANES

_BUTTERFLY_ANGLES = np.arctan([-0.6, -0.535, -0.33, -0.185, -0.095, -0.041, -0.0142, -0.0037])  # Table B.9
_SINES, _COSINES_LESS_ONE = np.array([np.sin(_BUTTERFLY_ANGLES), np.cos(_BUTTERFLY_ANGLES) - 1], np.float32)


def _basis(lines: int) -> Reals:
    """The inverse MDCT, as lines × samples."""
    line, sample = np.ogrid[:lines, : 2 * lines]
    return np.asarray(np.cos(np.pi / (4 * lines) * (2 * sample + 1 + lines) * (2 * line + 1)))


def _sine_window(samples: int) -> Reals:
    return np.sin(np.pi / samples * (np.arange(samples) + 0.5))


def _shapes() -> Reals:
    long, short = _sine_window(_SPAN), _sine_window(12)
    leading = np.r_[long[:18], np.ones(6), short[6:], np.zeros(6)]
    shapes = np.zeros((4, _SHAPE_FLOATS))
    shapes[:, :_SPAN] = long, leading, np.zeros(_SPAN), leading[::-1]
    shapes[:, :9] *= -1  # These samples are mirrored with the opposite sign.
    shapes[:, _IS_SHORT] = np.arange(4) == SHORT_SHAPE
    shapes[:, _IS_LONG] = 1 - shapes[:, _IS_SHORT]
    return shapes


def _short_matrices() -> Reals:
    """Three overlapping transforms, as the two halves of lines × samples."""
    matrix = np.zeros((SUBBAND_LINES, _SPAN))
    for window in range(3):
        matrix[window::3, 6 + 6 * window : 18 + 6 * window] = _basis(6) * _sine_window(12)
    return np.stack(np.hsplit(matrix, 2))


_LONG_MATRIX = np.ascontiguousarray(_basis(SUBBAND_LINES)[:, 9:27], np.float32)
_SHORT_MATRICES = _short_matrices().astype(np.float32)
# By a granule's shape and whether it is mixed: the shape of its lowest subbands, and that of the others.
SHAPES = _shapes()[[[[shape, shape], [0, shape]] for shape in range(4)]].astype(np.float32)
SHAPES_FLOATS = 2 * _SHAPE_FLOATS


@inlined
def _butterflies(edge: Value, is_long: Value) -> None:
    """Undo the encoder's turning of the lines on both sides of a subband's edge, which it does against aliasing."""
    for distance in range(len(_SINES)):
        cosine = multiply_add(is_long, splat(_COSINES_LESS_ONE[distance]), splat(1.0))
        sine = multiply(is_long, splat(_SINES[distance]))
        below, above = load(edge, -(distance + 1) * LANES), load(edge, distance * LANES)
        store(edge, distance * LANES, multiply_add(below, sine, multiply(above, cosine)))
        store(edge, -(distance + 1) * LANES, multiply_add(multiply(above, splat(-1.0)), sine, multiply(below, cosine)))


@inlined
def to_subbands(values: Value, shapes: Value, subbands: int, carries: Value, spare: Value) -> None:
    """Replace the lines of the first `subbands` by their samples. `carries` has a float for each line."""
    long = spare
    short = advanced(spare, SUBBAND_LINES * LANES)
    has_short = lane_sum(load(shapes, (_SHAPE_FLOATS + _IS_SHORT) * LANES)) != 0
    for subband in range(subbands):
        own = advanced(values, subband * SUBBAND_LINES * LANES)
        shape = advanced(shapes, _SHAPE_FLOATS * LANES * (subband >= _MIXED_SUBBANDS))
        if subband + 1 < SUBBANDS:
            next_shape = advanced(shapes, _SHAPE_FLOATS * LANES * (subband + 1 >= _MIXED_SUBBANDS))
            _butterflies(advanced(own, SUBBAND_LINES * LANES), load(next_shape, _IS_LONG * LANES))
        transform(floats_at(_LONG_MATRIX.ctypes.data), own, long)
        for half in range(2 * has_short):
            matrix = advanced(floats_at(_SHORT_MATRICES.ctypes.data), half * SUBBAND_LINES**2)
            transform(matrix, own, advanced(short, half * SUBBAND_LINES * LANES))
        is_short = load(shape, _IS_SHORT * LANES)
        for n in range(SUBBAND_LINES):
            early, late = n * LANES, (SUBBAND_LINES + n) * LANES
            from_middle = 8 - n if n < 9 else n - 9
            first = multiply(load(long, from_middle * LANES), load(shape, early))
            second = multiply(load(long, (17 - from_middle) * LANES), load(shape, late))
            if has_short:
                first = multiply_add(load(short, early), is_short, first)
                second = multiply_add(load(short, late), is_short, second)
            sample = add(first, delayed(second, carries, subband * SUBBAND_LINES + n))
            store(own, early, multiply(sample, splat(1 - 2 * (subband & n & 1))))  # Odd subbands are upside down.
