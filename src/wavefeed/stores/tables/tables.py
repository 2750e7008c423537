"""Rules of the corpus table that several parts share."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError, argument, suggestion

CORE_COLUMNS = ("id", "path", "rate", "channels", "frames")
CHANNEL_COLUMN = "audio_channel"  # Picks one of a file's channels, from 0.


def unique_ids(ids: list[str]) -> list[str]:
    """The ids, with `#2`, `#3`, … after each repeat."""
    taken = set(ids)
    if len(taken) == len(ids):
        return ids
    uses: dict[str, int] = {}
    result = []
    for name in ids:
        uses[name] = uses.get(name, 0) + 1
        while uses[name] > 1 and f"{name}#{uses[name]}" in taken:
            uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name}#{uses[name]}")
    return result


def column_of(name: str, values: Any) -> pa.Array:
    try:
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else pa.array(values)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise WavefeedError(f"Column {name!r} needs a list of values of one type ({error}).") from error


def require_column(table: pa.Table, name: str) -> pa.ChunkedArray:
    if name not in table.column_names:
        raise WavefeedError(f"The corpus has no column {name!r}. {suggestion(name, table.column_names)}")
    return table[name]


def column(table: pa.Table, name: str) -> pa.Array:
    """A column as one array, from which `take` copies only the rows asked for."""
    chunked = require_column(table, name)
    return chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()


def integers(table: pa.Table, name: str) -> Integers:
    return np.asarray(column(table, name).to_numpy(), np.int64)


def unknown_split(path: object, split: object, known: Collection[str]) -> WavefeedError:
    remedy = f"It has no splits: leave {argument('split')} out, and use Corpus.split."
    remedy = suggestion(split, known) if known else remedy
    return WavefeedError(f"{path}: has no split {split!r}. {remedy}")
