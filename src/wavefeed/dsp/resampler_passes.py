"""The resampler's inner loops, unrolled into vector instructions. `resampler.py` explains the method.

A block of SIZE = ROWS·COLUMNS samples is a matrix, with sample n = row·COLUMNS + column. Its FFT is a small transform
down each column, a turn of each value by a twiddle factor, and a small transform along each row, after which row r
holds bins r, r + ROWS, r + 2·ROWS and so on. The inverse takes the same steps backwards. The spectrum of a real
signal is symmetric, so only rows up to ROWS/2 are made: row ROWS − r would hold the conjugates of row r.

A complex value is two vectors, the real part first.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from wavefeed.dsp.complex_vectors import Pair, emit_load_pair, emit_product, emit_store_pair, emit_transposed
from wavefeed.dsp.dft import ZERO, Complex, Real, Transformer
from wavefeed.dsp.vector import (
    INDEX,
    LANES,
    POINTER,
    Value,
    constant,
    emit_call,
    emit_load,
    emit_offset,
    emit_splat,
    emit_store,
    primitive,
)

ROWS = COLUMNS = 32
SIZE = ROWS * COLUMNS
SPECTRUM_ROWS = ROWS // 2 + 1
TAPS = 6
# The spare vectors let the taps run past the end of a row, and spread a column over the cache's sets.
ROW_FLOATS = (2 * COLUMNS + TAPS) * LANES
COLUMN_FLOATS = (ROWS + 2) * LANES  # Of input samples, which are stored by column. Padded for the cache, too.

_FIRST_ROUND_POINTS = 8
_INTEGER_POINTER = types.CPointer(types.int64)
_SIGNED_ROWS = np.r_[:SPECTRUM_ROWS, SPECTRUM_ROWS - ROWS : 0]
_SIGNED_COLUMNS = np.r_[: (COLUMNS + 1) // 2, -(COLUMNS // 2) : 0]
_TURNS = np.outer(np.abs(_SIGNED_ROWS), np.arange(COLUMNS)) / SIZE
_SIDES = np.where(_SIGNED_ROWS < 0, -1, 1)[:, None]

# The frequency, in cycles per block, of each value that `invert_row` reads.
BINS = _SIGNED_ROWS[:, None] + _SIDES * ROWS * _SIGNED_COLUMNS
FORWARD_TWIDDLES = np.exp(-2j * np.pi * _TURNS[:SPECTRUM_ROWS].T).astype(np.complex64, order="C")
INVERSE_TWIDDLES = np.exp(2j * np.pi * _TURNS[:SPECTRUM_ROWS]).astype(np.complex64)
# The eighth of a turn is the constant part of the factor that doubles the rate.
DOUBLING_TWIDDLES = np.exp(2j * np.pi * (_TURNS + _SIDES / 8)).astype(np.complex64)


def _broadcast(builder: Any, table: Value, index: int) -> Value:
    return emit_splat(builder, builder.load(emit_offset(builder, table, index)))


def _twiddled(builder: Any, pair: Pair, twiddles: Value, index: int) -> Pair:
    return emit_product(
        builder, pair, (_broadcast(builder, twiddles, 2 * index), _broadcast(builder, twiddles, 2 * index + 1))
    )


def _fence(builder: Any, pointer: Value) -> None:
    """Finish all stores, also those to `pointer`, before any later load."""
    builder.asm(ir.FunctionType(ir.VoidType(), [pointer.type]), "", "r,~{memory}", [pointer], side_effect=True)


def _transform(
    builder: Any, size: int, fetch: Callable[[int], Sequence[Value]], *, is_real: bool = False
) -> Iterator[tuple[int, Pair]]:
    """(k, bin k) of the DFT of `fetch(0)`, `fetch(1)`, …, which are all read before the first bin is given.

    An input is two vectors, one if it is real, or none if it is zero.

    It takes two rounds of transforms that fit in 16 registers, with the stack between them. Left to itself, LLVM
    interleaves them all and spills three times as much. Of a real input, only bins up to size/2 are given.
    """
    transformer = Transformer(builder)
    points = _FIRST_ROUND_POINTS
    parts = size // _FIRST_ROUND_POINTS
    with builder.goto_entry_block():
        stack = builder.bitcast(builder.alloca(ir.ArrayType(constant(0).type, 2 * size)), ir.FloatType().as_pointer())
    kept_bins = range(points // 2 + 1 if is_real else points)
    scales: dict[int, list[float]] = {}

    def fetched(index: int) -> Complex:
        return Complex(*[Real(1, vector) for vector in fetch(index)] or [ZERO])

    def reloaded(part: int, k: int) -> Complex:
        offset = 2 * LANES * (k * parts + part)
        value = Complex(*map(Real, scales[offset], emit_load_pair(builder, stack, offset)))
        return transformer.turned(value, part * k / size)

    for part in range(parts):
        for k, value in transformer.transform([functools.partial(fetched, n) for n in range(part, size, parts)]):
            if k in kept_bins:
                offset = 2 * LANES * (k * parts + part)
                scales[offset] = [number.scale for number in value]
                for side, number in enumerate(value):
                    if number.scale:
                        emit_store(builder, stack, offset + side * LANES, number.vector)
        _fence(builder, stack)
    for k in kept_bins:
        for high, value in transformer.transform([functools.partial(reloaded, part, k) for part in range(parts)]):
            index = k + points * high
            if is_real and 2 * index > size:
                if 2 * k % points == 0:  # Its mirror comes from this same transform.
                    continue
                index = size - index
                value = value.conjugate()
            yield index, (transformer.vector(value.real), transformer.vector(value.imag))
        _fence(builder, stack)


@primitive(POINTER, returns=POINTER)
def opaque(builder: Any, pointer: Value) -> Value:
    """Hide a table's address from LLVM, which would spend an instruction on the address of each entry."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)


@primitive(POINTER, POINTER, POINTER)
def transform_column(builder: Any, samples: Value, twiddles: Value, column: Value) -> None:
    """Transform a column of real samples, and write its first SPECTRUM_ROWS values, twiddled."""
    for row, pair in _transform(builder, ROWS, lambda row: [emit_load(builder, samples, row * LANES)], is_real=True):
        emit_store_pair(builder, column, row * ROW_FLOATS, _twiddled(builder, pair, twiddles, row) if row else pair)


@primitive(POINTER, POINTER, POINTER, POINTER, POINTER)
def transform_row(builder: Any, row: Value, row_ramp: Value, column_ramps: Value, addends: Value, out: Value) -> None:
    """Write `addends` plus the row's bins, each turned by the ramps of its row and of its column."""
    for column, pair in _transform(builder, COLUMNS, lambda column: emit_load_pair(builder, row, 2 * LANES * column)):
        ramp = emit_load_pair(builder, row_ramp, 0)
        if signed := int(_SIGNED_COLUMNS[column]):
            real, imag = emit_load_pair(builder, column_ramps, 2 * LANES * abs(signed))
            ramp = emit_product(builder, ramp, (real, imag if signed > 0 else builder.fneg(imag)))
        offset = 2 * LANES * column
        emit_store_pair(
            builder, out, offset, emit_product(builder, pair, ramp, emit_load_pair(builder, addends, offset))
        )


@primitive(POINTER, POINTER, POINTER, POINTER)
def invert_row(builder: Any, bins: Value, gains: Value, twiddles: Value, row: Value) -> None:
    """Scale a row of bins by real gains, and transform it back."""

    def fetch(column: int) -> list[Value]:
        gain = _broadcast(builder, gains, column)
        return [
            builder.fmul(part, gain, flags=["contract"]) for part in emit_load_pair(builder, bins, 2 * LANES * column)
        ]

    for k, pair in _transform(builder, COLUMNS, fetch):
        column = -k % COLUMNS  # The inverse DFT is the forward one, read backwards.
        emit_store_pair(builder, row, 2 * LANES * column, _twiddled(builder, pair, twiddles, column))


@primitive(POINTER)
def invert_column(builder: Any, column: Value) -> None:
    """Transform a column back in place. Rows beyond ROWS/2 were made from their mirrors, and are conjugated here."""

    def fetch(row: int) -> Pair:
        real, imag = emit_load_pair(builder, column, row * ROW_FLOATS)
        return real, imag if row < SPECTRUM_ROWS else builder.fneg(imag)

    for k, pair in _transform(builder, ROWS, fetch):
        emit_store_pair(builder, column, -k % ROWS * ROW_FLOATS, pair)


@primitive(POINTER)
def invert_half_column(builder: Any, column: Value) -> None:
    """Transform a column back in place as if its rows beyond ROWS/2 were zero, and write only the real parts."""

    def fetch(row: int) -> Sequence[Value]:
        return emit_load_pair(builder, column, row * ROW_FLOATS) if row < SPECTRUM_ROWS else ()

    for k, (real, _) in _transform(builder, ROWS, fetch):
        emit_store(builder, column, -k % ROWS * ROW_FLOATS, real)


def _access(
    builder: Any, position: Value, count: Value, whole: Callable[[], None], part: Callable[[Value], None]
) -> None:
    """Emit `whole()` for a vector at `position` within 0 … count − 1, and `part(mask)` for one partly within it."""
    word = count.type
    limit = builder.select(builder.icmp_signed("<", count, word(LANES)), word(0), builder.sub(count, word(LANES - 1)))
    # Compared without a sign, a negative position is a huge one.
    with builder.if_else(builder.icmp_unsigned("<", position, limit), likely=True) as (inside, outside):
        with inside:
            whole()
        with outside:
            last, end = (builder.add(value, word(LANES - 1)) for value in (position, count))
            with builder.if_then(builder.icmp_unsigned("<", last, end), likely=False):
                positions = builder.add(emit_splat(builder, position), ir.VectorType(word, LANES)(list(range(LANES))))
                part(builder.icmp_unsigned("<", positions, emit_splat(builder, count)))


def _masked(builder: Any, name: str, returns: Any, *arguments: Value) -> Value:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.masked.{name}.v{LANES}f32.p0")
    return builder.call(function, arguments)


def _load_within(builder: Any, source: Value, position: Value, count: Value) -> Value:
    zeros = constant(0)
    slot = cgutils.alloca_once_value(builder, zeros)
    address = emit_offset(builder, source, position)
    _access(
        builder,
        position,
        count,
        lambda: builder.store(emit_load(builder, address, 0), slot),
        lambda mask: builder.store(
            _masked(builder, "load", zeros.type, address, cgutils.int32_t(4), mask, zeros), slot
        ),
    )
    return builder.load(slot)


def _store_within(builder: Any, out: Value, position: Value, count: Value, vector: Value) -> None:
    address = emit_offset(builder, out, position)
    _access(
        builder,
        position,
        count,
        lambda: emit_store(builder, address, 0, vector),
        lambda mask: _masked(builder, "store", ir.VoidType(), vector, address, cgutils.int32_t(4), mask),
    )


def _scatter(builder: Any, outputs: list[Value], out: Value, count: Value, start: Value, hop: Value) -> None:
    for lane, vector in enumerate(emit_transposed(builder, outputs)):
        _store_within(builder, out, builder.add(start, builder.mul(hop, hop.type(lane))), count, vector)


@primitive(POINTER, returns=_INTEGER_POINTER)
def as_integers(builder: Any, pointer: Value) -> Value:
    return builder.bitcast(pointer, cgutils.intp_t.as_pointer())


@primitive(POINTER, INDEX, _INTEGER_POINTER, INDEX, POINTER)
def gather_tile(builder: Any, source: Value, count: Value, starts: Value, offset: Value, target: Value) -> None:
    """Write to LANES columns: lane b of column n gets source[starts[b] + offset + n], or 0 outside 0 … count − 1."""
    positions = (builder.add(builder.load(emit_offset(builder, starts, lane)), offset) for lane in range(LANES))
    runs = [_load_within(builder, source, position, count) for position in positions]
    for index, vector in enumerate(emit_transposed(builder, runs)):
        emit_store(builder, target, index * COLUMN_FLOATS, vector)


@primitive(POINTER, _INTEGER_POINTER, POINTER, POINTER, INDEX, INDEX, INDEX)
def interpolate_tile(
    builder: Any, work: Value, offsets: Value, weights: Value, out: Value, count: Value, start: Value, hop: Value
) -> None:
    """Make LANES outputs of each block, and write those of lane b at out[start + b·hop], within 0 … count − 1."""
    outputs = []
    for index in range(LANES):
        taps = emit_offset(builder, work, builder.load(emit_offset(builder, offsets, index)))
        total = builder.fmul(emit_load(builder, taps, 0), _broadcast(builder, weights, index))
        for tap in range(1, TAPS):
            weight = _broadcast(builder, weights, tap * LANES + index)
            total = emit_call(builder, "fmuladd", emit_load(builder, taps, tap * LANES), weight, total)
        outputs.append(total)
    _scatter(builder, outputs, out, count, start, hop)


@primitive(POINTER, _INTEGER_POINTER, POINTER, INDEX, INDEX, INDEX)
def copy_tile(builder: Any, work: Value, offsets: Value, out: Value, count: Value, start: Value, hop: Value) -> None:
    """As `interpolate_tile`, for outputs that fall on samples."""
    outputs = [emit_load(builder, work, builder.load(emit_offset(builder, offsets, index))) for index in range(LANES)]
    _scatter(builder, outputs, out, count, start, hop)


@primitive(POINTER, POINTER, INDEX)
def next_power(builder: Any, powers: Value, base: Value, exponent: Value) -> None:
    """Extend a table of the powers of a complex number."""
    entry = emit_offset(builder, powers, builder.mul(exponent, exponent.type(2 * LANES)))
    emit_store_pair(
        builder,
        entry,
        0,
        emit_product(builder, emit_load_pair(builder, entry, -2 * LANES), emit_load_pair(builder, base, 0)),
    )
