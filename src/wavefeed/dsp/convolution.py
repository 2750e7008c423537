"""Convolution with a long response, by FFTs whose lanes hold neighbouring points.

Two things make it cheaper than three library transforms. A real response treats the real and the imaginary part of its
input alike and apart, so one complex transform filters two blocks of the clip. And the order of the bins does not
matter to a product, so the forward transform leaves them scrambled, and the inverse takes them so.

The forward transform is a series of passes. Each combines 8 points that lie an eighth of its span apart, and leaves 8
transforms of an eighth the size. Those of the last size, LANES, lie within vectors, so squares of them are transposed.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.complex_vectors import Pair, emit_load_pair, emit_product, emit_store_pair, emit_transposed
from wavefeed.dsp.dft import Complex, Real, Transformer
from wavefeed.dsp.vector import (
    INDEX,
    LANES,
    POINTER,
    Value,
    advanced,
    align_stack,
    emit_offset,
    floats_at,
    load,
    load_first,
    primitive,
    splat,
    store,
    store_first,
)
from wavefeed.jit import kernel, subroutine

_SMALLEST_SIZE = 2048
_PAIR = 2 * LANES
_FORWARD: Any = np.False_  # Numba would compile a function anew for each literal.
_INVERSE: Any = np.True_


class Filter(NamedTuple):
    """One channel of a response. `size` is the points of its transform, and `spectrum` is in that transform's order."""

    size: int
    spectrum: Floats
    twiddles: Floats

    @classmethod
    def of(cls, response: Floats, direct: int) -> "Filter":
        """Sample `direct` of the response will have no delay."""
        size = max(_SMALLEST_SIZE, 2 << (len(response) - 1).bit_length())
        spectrum, twiddles = Buffers().take("", (size // LANES, 2, LANES)), _twiddles(size)
        spectrum[:, 0], spectrum[:, 1] = (
            np.roll(np.pad(response / size, (0, size - len(response))), -direct).reshape(-1, LANES),
            0,
        )
        _make_spectrum(spectrum.ravel(), size, twiddles)
        return cls(size, spectrum, twiddles)


def _first_radix(size: int) -> int:
    """What is left for the first pass, when all others have the radix 8."""
    points = size // LANES
    while points > 8:
        points //= 8
    return points


_compiled_first_radix = subroutine(_first_radix)


@functools.cache
def _twiddles(size: int) -> Floats:
    """For each pass, each vector of its first part, and each other part: how far its points are turned."""
    tables, span, radix = [], size, _first_radix(size)
    while span > LANES:
        turns = np.arange(span // radix).reshape(-1, 1, LANES) * np.arange(1, radix)[:, None] / span
        tables.append(np.stack([np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)], axis=2).ravel())
        span, radix = span // radix, 8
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


@kernel
def _make_spectrum(points: Floats, size: int, twiddles: Floats) -> None:
    work = floats_at(points.ctypes.data)
    _passes(work, size, floats_at(twiddles.ctypes.data), _FORWARD)
    for square in range(0, 2 * size, LANES * _PAIR):
        _transform_square(advanced(work, square))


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
    align_stack()
    size, spectrum, twiddles = tables[0], floats_at(tables[1]), floats_at(tables[2])
    lead = (reach[0] + LANES - 1) // LANES * LANES
    step = (size - lead - reach[1]) // LANES * LANES
    for first in range(0, length, 2 * step):
        for part in range(2):
            _gather(
                dry,
                length if first + part * step < length else 0,
                first + part * step - lead,
                size,
                advanced(work, part * LANES),
            )
        _passes(work, size, twiddles, _FORWARD)
        for square in range(0, 2 * size, LANES * _PAIR):
            _filter_square(advanced(work, square), advanced(spectrum, square))
        _passes(work, size, twiddles, _INVERSE)
        for part in range(2):
            start = first + part * step
            for index in range(0, min(step, length - start), LANES):
                store_first(wet, start + index, load(work, 2 * (lead + index) + part * LANES), length - start - index)
