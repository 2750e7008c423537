"""One long complex FFT, with neighbouring points in the lanes. Its bins come out in a scrambled order.

The work area holds a vector of real parts, then one of imaginary parts, and so on. The transform is a series of passes.
Each combines 8 points that lie an eighth of its span apart, and leaves 8 transforms of an eighth the size. Those of the
last size, LANES, lie within vectors, so squares of them are transposed.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.complex_vectors import Pair, emit_load_pair, emit_product, emit_store_pair, emit_transposed
from wavefeed.dsp.dft import Complex, Real, Transformer
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.vector import INDEX, LANES, POINTER, Value, advanced, align_stack, emit_offset, floats_at, primitive

SMALLEST_SIZE = 2048

_PAIR = 2 * LANES
_FORWARD: Any = np.False_  # Numba would compile a function anew for each literal.
_INVERSE: Any = np.True_


def spectrum_of(samples: Floats) -> Floats:
    """Vectors × (real, imaginary) × lanes. The samples' count is a power of two."""
    points = Buffers().take("", (len(samples) // LANES, 2, LANES))
    points[:, 0], points[:, 1] = samples.reshape(-1, LANES), 0
    _transform_array(points.ravel(), len(samples), twiddles_of(len(samples)))
    return points


@functools.cache
def bin_places(size: int) -> Integers:
    """Where in the work area each bin's real part ends up. A delay of one sample turns bin k by k/size of a turn."""
    bins = spectrum_of(np.eye(1, size, 1, np.float32)[0]).astype(np.float64)
    numbers = np.rint(np.arctan2(-bins[:, 1], bins[:, 0]) * size / (2 * np.pi)).ravel() % size
    return np.asarray(2 * (order := numbers.argsort()) - order % LANES)


def _first_radix(size: int) -> int:
    """What is left for the first pass, when all others have the radix 8."""
    points = size // LANES
    while points > 8:
        points //= 8
    return points


_compiled_first_radix = subroutine(_first_radix)


@functools.cache
def twiddles_of(size: int) -> Floats:
    """For each pass, each vector of its first part, and each other part: how far its points are turned."""
    tables = []
    span = size
    radix = _first_radix(size)
    while span > LANES:
        turns = np.arange(span // radix).reshape(-1, 1, LANES) * np.arange(1, radix)[:, None] / span
        tables.append(np.stack([np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)], axis=2).ravel())
        span = span // radix
        radix = 8
    aligned = Buffers().take("", (sum(map(len, tables)),))
    return np.concatenate(tables, out=aligned)


def _dft(builder: Any, fetch: Callable[[int], Pair], size: int, *, inverse: bool) -> Any:
    """(k, bin k) in no set order. The inverse is the forward transform read backwards, and is not divided by `size`."""
    transformer = Transformer(builder)
    inputs = [functools.partial(lambda n: Complex(*(Real(1, part) for part in fetch(n))), n) for n in range(size)]
    for k, value in transformer.transform(inputs):
        yield -k % size if inverse else k, tuple(map(transformer.vector, value))


def _butterfly(radix: int, *, inverse: bool) -> Callable[..., None]:
    @primitive(POINTER, INDEX, POINTER)
    def run(builder: Any, points: Value, stride: Value, twiddles: Value) -> None:
        places = [emit_offset(builder, points, builder.mul(stride, stride.type(n))) for n in range(radix)]

        def turned(pair: Pair, n: int) -> Pair:
            if n == 0:
                return pair
            cosine, sine = emit_load_pair(builder, twiddles, (n - 1) * _PAIR)
            return emit_product(builder, pair, (cosine, builder.fneg(sine) if inverse else sine))

        def fetch(n: int) -> Pair:
            return turned(emit_load_pair(builder, places[n], 0), n * inverse)

        for k, pair in _dft(builder, fetch, radix, inverse=inverse):
            emit_store_pair(builder, places[k], 0, pair if inverse else turned(pair, k))

    return run


_forward_2, _forward_4, _forward_8 = (_butterfly(radix, inverse=False) for radix in (2, 4, 8))
_inverse_2, _inverse_4, _inverse_8 = (_butterfly(radix, inverse=True) for radix in (2, 4, 8))


def _transposed_pairs(builder: Any, pairs: list[Pair]) -> list[Pair]:
    return list(zip(*(emit_transposed(builder, list(parts)) for parts in zip(*pairs, strict=True)), strict=True))


def _square_bins(builder: Any, square: Value) -> dict[int, Pair]:
    points = _transposed_pairs(builder, [emit_load_pair(builder, square, n * _PAIR) for n in range(LANES)])
    return dict(_dft(builder, points.__getitem__, LANES, inverse=False))


@primitive(POINTER)
def _transform_square(builder: Any, square: Value) -> None:
    for k, pair in _square_bins(builder, square).items():
        emit_store_pair(builder, square, k * _PAIR, pair)


@primitive(POINTER, POINTER)
def _filter_square(builder: Any, square: Value, spectrum: Value) -> None:
    """Finish the forward transform, multiply, and begin the inverse."""
    bins = _square_bins(builder, square)

    def filtered(k: int) -> Pair:
        return emit_product(builder, bins[k], emit_load_pair(builder, spectrum, k * _PAIR))

    points = dict(_dft(builder, filtered, LANES, inverse=True))
    for n, pair in enumerate(_transposed_pairs(builder, [points[n] for n in range(LANES)])):
        emit_store_pair(builder, square, n * _PAIR, pair)


@subroutine
def _pass(work: Value, size: int, span: int, radix: int, twiddles: Value, inverse: bool) -> None:
    align_stack()
    stride = 2 * span // radix
    for group in range(0, 2 * size, 2 * span):
        for step in range(0, stride, _PAIR):
            points, turns = advanced(work, group + step), advanced(twiddles, step * (radix - 1))
            if radix == 8:
                _inverse_8(points, stride, turns) if inverse else _forward_8(points, stride, turns)
            elif radix == 4:
                _inverse_4(points, stride, turns) if inverse else _forward_4(points, stride, turns)
            else:
                _inverse_2(points, stride, turns) if inverse else _forward_2(points, stride, turns)


@subroutine
def _passes(work: Value, size: int, twiddles: Value, inverse: bool) -> None:
    """The tables of the passes before the one of `span` points come to size − span pairs of floats."""
    first_radix = _compiled_first_radix(size)
    if not inverse:
        _pass(work, size, size, first_radix, twiddles, inverse)
    span = 8 * LANES if inverse else size // first_radix
    while LANES < span <= size // first_radix:
        _pass(work, size, span, 8, advanced(twiddles, 2 * (size - span)), inverse)
        span = span * 8 if inverse else span // 8
    if inverse:
        _pass(work, size, size, first_radix, twiddles, inverse)


@subroutine
def transform(work: Value, size: int, twiddles: Value) -> None:
    _passes(work, size, twiddles, _FORWARD)
    for square in range(0, 2 * size, LANES * _PAIR):
        _transform_square(advanced(work, square))


@subroutine
def filter_in_place(work: Value, size: int, twiddles: Value, spectrum: Value) -> None:
    """Transform, multiply by a `spectrum_of` something, and transform back, without dividing by `size`."""
    align_stack()
    _passes(work, size, twiddles, _FORWARD)
    for square in range(0, 2 * size, LANES * _PAIR):
        _filter_square(advanced(work, square), advanced(spectrum, square))
    _passes(work, size, twiddles, _INVERSE)


@kernel
def _transform_array(points: Floats, size: int, twiddles: Floats) -> None:
    transform(floats_at(points.ctypes.data), size, floats_at(twiddles.ctypes.data))
