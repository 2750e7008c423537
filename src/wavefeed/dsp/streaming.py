"""Copying runs of samples, for use inside kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import INDEX, LANES, POINTER, VECTOR, Value, emit_offset, load, primitive, store


@primitive(POINTER, returns=types.intp)
def _address(builder: Any, pointer: Value) -> Value:
    return builder.ptrtoint(pointer, cgutils.intp_t)


@primitive(POINTER, INDEX, VECTOR)
def _store_around_cache(builder: Any, pointer: Value, offset: Value, vector: Value) -> None:
    target = builder.bitcast(emit_offset(builder, pointer, offset), vector.type.as_pointer())
    builder.store(vector, target, align=4 * LANES).set_metadata(
        "nontemporal", builder.module.add_metadata([ir.IntType(32)(1)])
    )


@primitive()
def fence(builder: Any) -> None:
    """End a kernel that streams with this, or another thread may see old values."""
    builder.fence("seq_cst")


@subroutine
def stream(source: Value, target: Value, count: int) -> None:
    """Copy around the cache. A plain store first reads its line, which doubles the traffic for a large output."""
    head = min(count, -(_address(target) // 4) % LANES)
    end = count - (count - head) % LANES
    for index in range(head):
        target[index] = source[index]
    for step in range((end - head) // LANES):
        _store_around_cache(target, head + step * LANES, load(source, head + step * LANES))
    for index in range(end, count):
        target[index] = source[index]


@subroutine
def move(source: Value, target: Value, count: int) -> None:
    """Copy between places that may overlap. The C library takes up to five times as long at some distances."""
    rest = count % LANES
    if _address(target) < _address(source):
        for step in range(count // LANES):
            store(target, step * LANES, load(source, step * LANES))
        for index in range(count - rest, count):
            target[index] = source[index]
    else:
        for step in range(1, count // LANES + 1):
            store(target, count - step * LANES, load(source, count - step * LANES))
        for index in range(rest - 1, -1, -1):
            target[index] = source[index]
