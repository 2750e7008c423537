"""Instructions for FFTs, whose values are pairs of vectors: the real parts, then the imaginary ones."""

import functools
from typing import Any

from wavefeed.dsp.vector import LANES, Value, emit_call, emit_load, emit_shuffle, emit_store

Pair = tuple[Value, Value]


def emit_load_pair(builder: Any, pointer: Value, offset: int) -> Pair:
    return emit_load(builder, pointer, offset), emit_load(builder, pointer, offset + LANES)


def emit_store_pair(builder: Any, pointer: Value, offset: int, pair: Pair) -> None:
    emit_store(builder, pointer, offset, pair[0])
    emit_store(builder, pointer, offset + LANES, pair[1])


def emit_product(builder: Any, left: Pair, right: Pair, addend: Pair | None = None) -> Pair:
    fused = functools.partial(emit_call, builder, "fmuladd")
    if addend is None:
        real, imag = (builder.fmul(left[0], part) for part in right)
    else:
        real, imag = (fused(left[0], part, extra) for part, extra in zip(right, addend, strict=True))
    return fused(builder.fneg(left[1]), right[1], real), fused(left[1], right[0], imag)


def emit_transposed(builder: Any, vectors: list[Value]) -> list[Value]:
    """Rows for columns. Two of the rounds stay within groups of four lanes, where shuffles are cheapest."""

    def exchanged(vectors: list[Value], distance: int, patterns: list[list[int]]) -> list[Value]:
        return [
            emit_shuffle(builder, vectors[row & ~distance], vectors[row | distance], patterns[bool(row & distance)])
            for row in range(LANES)
        ]

    lanes = range(LANES)
    zips = [[(lane & ~3) + 2 * side + lane % 4 // 2 + lane % 2 * LANES for lane in lanes] for side in (0, 1)]
    vectors = exchanged(exchanged(vectors, 2, zips), 1, zips)
    for distance in (4, 8)[: LANES // 8]:
        swaps = [
            [(lane & ~distance) + side + bool(lane & distance) * LANES for lane in lanes] for side in (0, distance)
        ]
        vectors = exchanged(vectors, distance, swaps)
    return vectors
