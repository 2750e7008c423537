"""Frames from a column of lists, without copying its values."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.frames import Kind, frames_array
from wavefeed.stores.tables.tags import is_list

Refusal = Callable[[int, str], WavefeedError]  # Of a row, and what is wrong with its frames.

TIME_LAST = "Time must be the last axis, and the others must have one size."


def dtype_and_depth(kind: pa.DataType) -> tuple[str | None, int]:
    """The type is None unless these are lists of numbers."""
    depth = 0
    while is_list(kind):
        kind = kind.value_type
        depth = depth + 1
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return np.dtype(kind.to_pandas_dtype()).name if is_number and depth else None, depth


def frames_of_lists(lists: pa.Array, kind: Kind, is_wanted: Flags, refusal: Refusal) -> pa.StructArray:
    """Rows that are not wanted are neither checked nor kept."""
    is_wanted = is_wanted & np.asarray(lists.is_valid())
    values, bounds = lists, np.arange(len(lists) + 1)  # Each row's part of the values, at the depth reached.
    counts = np.zeros(len(lists), np.int64)
    for size in (*kind.shape, None):
        lengths = np.asarray(pc.list_value_length(values).fill_null(0), np.int64)
        owners = _owners(bounds)
        counts[owners] = lengths
        expected = counts[owners] if size is None else np.full(len(owners), size)
        if (is_odd := (lengths != expected) & is_wanted[owners]).any():
            at = int(is_odd.argmax())
            raise refusal(
                int(owners[at]), f"have an axis of {lengths[at]} where {expected[at]} is expected. {TIME_LAST}"
            )
        values = pc.list_flatten(values)
        bounds = np.concatenate([[0], lengths.cumsum()])[bounds]
    if values.null_count:
        holes = bounds.searchsorted(np.flatnonzero(values.is_null()), "right") - 1
        if is_wanted[holes].any():
            raise refusal(int(holes[is_wanted[holes]][0]), "have a missing value. Fill it.")
    values = values.cast(pa.uint8()) if kind.dtype == "bool" else values
    offsets = pa.py_buffer((bounds + values.offset) * kind.value_bytes)
    buffers = [None, offsets, values.buffers()[1] or pa.py_buffer(b"")]
    return frames_array(kind, counts, ~is_wanted, content=pa.Array.from_buffers(pa.large_binary(), len(lists), buffers))


def leading_shape(lists: pa.Array) -> tuple[int, ...]:
    """That of the first row."""
    shape = []
    values = lists[0].values
    while is_list(values.type):
        shape.append(len(values))
        values = values[0].values if len(values) and values[0].is_valid else pa.array([], values.type.value_type)
    return tuple(shape)


def _owners(bounds: Integers) -> Integers:
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
