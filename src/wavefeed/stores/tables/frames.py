"""Arrays in time as a column of the table. Each row says what its array is, and where its bytes lie."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Flags, Integers

# The bytes are the `content`. Without that they lie at the `offset` of the `file`, or else of the row's own shard.
FRAMES = pa.struct(
    {
        "kind": pa.dictionary(pa.int32(), pa.string()),
        "count": pa.int64(),
        "content": pa.large_binary(),
        "file": pa.large_string(),
        "offset": pa.int64(),
        "file_bytes": pa.int64(),
        "modified_ns": pa.int64(),
        "time_first": pa.bool_(),  # Each frame's values lie together, as in Fortran's order.
    }
)


class Kind(NamedTuple):
    """What the arrays of a column share.

    Attributes:
        shape: Without the last axis, which is time.
        pitch: `hz`, `midi`, or pairs of a label and the one a semitone above it.
    """

    dtype: str
    shape: tuple[int, ...]
    rate: float
    pitch: Any = None

    @classmethod
    def of_json(cls, written: str) -> "Kind":
        kind = cls(**json.loads(written))
        return kind._replace(shape=tuple(kind.shape))

    @property
    def lines(self) -> int:
        return math.prod(self.shape)

    @property
    def value_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    def __str__(self) -> str:
        return f"{self.dtype}, {' × '.join([*map(str, self.shape), 'T'])} at {self.rate:g} Hz"


def is_frames(kind: pa.DataType) -> bool:
    return bool(kind == FRAMES)


def frame_names(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if is_frames(field.type)]


def frames_array(kind: Kind, counts: Integers, missing: Flags | None = None, **places: Any) -> pa.StructArray:
    """`places` are some of the fields of FRAMES. No content is copied."""
    kinds = pa.DictionaryArray.from_arrays(np.zeros(len(counts), np.int32), [json.dumps(kind._asdict())])
    given = {"kind": kinds, "count": counts} | places
    fields = [pa.array(given.get(field.name, pa.nulls(len(counts), field.type)), field.type) for field in FRAMES]
    return pa.StructArray.from_arrays(fields, fields=list(FRAMES), mask=None if missing is None else pa.array(missing))


def with_places(frames: pa.StructArray, **places: Any) -> pa.StructArray:
    """The same arrays, with their bytes elsewhere."""
    given = {"kind": frames.field("kind"), "count": frames.field("count")} | places
    fields = [pa.array(given.get(field.name, pa.nulls(len(frames), field.type)), field.type) for field in FRAMES]
    return pa.StructArray.from_arrays(fields, fields=list(FRAMES), mask=frames.is_null())


def numbers_in(frames: pa.StructArray, field: str) -> Integers:
    return np.asarray(frames.field(field).cast(pa.int64()).fill_null(0))


def frame_seconds(frames: pa.StructArray) -> Any:
    """0 for a row that has none."""
    kinds = frames.field("kind")
    rates = np.array([*(Kind.of_json(each).rate for each in kinds.dictionary.to_pylist()), 1])
    return numbers_in(frames, "count") / rates[np.asarray(kinds.indices.fill_null(-1))] * np.asarray(frames.is_valid())


def content_addresses(frames: pa.StructArray, field: str) -> tuple[Integers, Integers]:
    """Where each row's `content` or `file` lies for as long as the column does, or 0, and its size in bytes."""
    values = frames.field(field)
    _, offsets, content = values.buffers()
    if content is None or not len(values):
        return np.zeros(len(values), np.int64), np.zeros(len(values), np.int64)
    bounds = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
    return (content.address + bounds[:-1]) * np.asarray(values.is_valid()), np.diff(bounds)
