"""Instructions for MP3's filter banks, which have one granule in each lane, and work on 18 vectors at a time."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from wavefeed.dsp.vector import (
    INDEX,
    LANES,
    POINTER,
    VECTOR,
    Value,
    constant,
    emit_call,
    emit_load,
    emit_offset,
    emit_shuffle,
    emit_splat,
    emit_store,
    primitive,
)

RUN = 18  # Vectors: the lines of a subband, or the slots of a granule.

_SUMS_AT_ONCE = 18 if LANES == 16 else 12  # They must stay in registers.


def _emit_sums(
    builder: Any, terms: Value, factors: Callable[[Value], list[tuple[Value, Value]]], count: int
) -> list[Value]:
    """`count` sums, each of one of the products that `factors` gives for every term."""
    totals = [cgutils.alloca_once_value(builder, constant(0)) for _ in range(count)]
    with cgutils.for_range(builder, terms) as loop:
        for total, pair in zip(totals, factors(loop.index), strict=True):
            builder.store(emit_call(builder, "fmuladd", *pair, builder.load(total)), total)
    return [builder.load(total) for total in totals]


def _weights(builder: Any, table: Value, term: Value, width: int, columns: range) -> list[Value]:
    line = emit_offset(builder, table, builder.mul(term, term.type(width)))
    return [emit_splat(builder, builder.load(emit_offset(builder, line, column))) for column in columns]


@primitive(POINTER, POINTER, POINTER)
def transform(builder: Any, matrix: Value, run: Value, out: Value) -> None:
    """out[n] = Σ matrix[t, n] · run[t]."""

    def factors(places: range, term: Value) -> list[tuple[Value, Value]]:
        vector = emit_load(builder, run, builder.mul(term, term.type(LANES)))
        return [(weight, vector) for weight in _weights(builder, matrix, term, RUN, places)]

    count = RUN if _SUMS_AT_ONCE >= RUN else RUN // 2
    for places in (range(first, first + count) for first in range(0, RUN, count)):
        sums = _emit_sums(builder, cgutils.intp_t(RUN), functools.partial(factors, places), count)
        for n, total in zip(places, sums, strict=True):
            emit_store(builder, out, n * LANES, total)


@primitive(POINTER, POINTER, POINTER, INDEX, types.UniTuple(POINTER, 2), INDEX)
def weigh_runs(
    builder: Any, weights: Value, runs: Value, starts: Value, terms: Value, outs: Value, out_step: Value
) -> None:
    """outs[side][n] = Σ weights[t, side] · run t[n]. Making two sides at once halves the loads.

    Run t begins at the offset starts[t] of `runs`, an int32. The vectors of each side go `out_step` apart.
    """

    def factors(places: range, term: Value) -> list[tuple[Value, Value]]:
        run = emit_offset(builder, runs, builder.load(emit_offset(builder, starts, term), typ=cgutils.int32_t))
        vectors = [emit_load(builder, run, n * LANES) for n in places]
        return list(itertools.product(vectors, _weights(builder, weights, term, 2, range(2))))

    count = _SUMS_AT_ONCE // 2
    sides = cgutils.unpack_tuple(builder, outs)
    for places in (range(first, first + count) for first in range(0, RUN, count)):
        sums = _emit_sums(builder, terms, functools.partial(factors, places), 2 * count)
        for (n, out), total in zip(itertools.product(places, sides), sums, strict=True):
            emit_store(builder, out, builder.mul(out_step, out_step.type(n)), total)


@primitive(VECTOR, POINTER, INDEX, returns=VECTOR)
def delayed(builder: Any, vector: Value, carries: Value, offset: Value) -> Value:
    """Each lane gets the value of the lane before it. The last one's waits in `carries` for the next call."""
    carry = emit_offset(builder, carries, offset)
    earlier = emit_splat(builder, builder.load(carry))
    builder.store(builder.extract_element(vector, cgutils.int32_t(LANES - 1)), carry)
    return emit_shuffle(builder, earlier, vector, list(range(LANES - 1, 2 * LANES - 1)))
