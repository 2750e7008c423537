"""Columns in which a row may have several values."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.stores.tables.column import Column


class Tags(NamedTuple):
    """Row i has `counts[i]` of the `codes`, which lie end to end and are places in `values`."""

    counts: Integers
    codes: Integers
    values: list[Any]

    @classmethod
    def of(cls, column: Column, whole_texts: Collection[str] = ()) -> "Tags":
        """From lists, from text with commas, or from single values. The `whole_texts` are never split."""
        counts, parts = [], []
        for values in column.slices():
            values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
            if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
                values = _split(values.cast(pa.string()), whole_texts)
            listed = is_list(values.type)
            counts.append(pc.list_value_length(values).fill_null(0) if listed else pc.is_valid(values))
            parts.append(pc.list_flatten(values) if listed else values.drop_null())
        codes, distinct = Column(pa.chunked_array(parts), None).codes()
        return cls(np.concatenate(counts).astype(np.int64), codes.astype(np.int64), distinct)

    @property
    def rows(self) -> Integers:
        """The row of each of the `codes`."""
        return np.repeat(np.arange(len(self.counts)), self.counts)


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _split(texts: pa.Array, whole_texts: Collection[str]) -> pa.Array:
    distinct = texts.dictionary_encode()
    most_parts = 1 + max((text.count(",") for text in whole_texts), default=0)
    lists = [_tags_in(text, whole_texts, most_parts) for text in distinct.dictionary.to_pylist()]
    return pa.array(lists, pa.list_(pa.string())).take(distinct.indices)


def _tags_in(text: str, whole_texts: Collection[str], most_parts: int) -> list[str]:
    """AudioSet has names such as `Male speech, man speaking`, so the longest known run of parts is one tag."""
    parts = text.split(",")
    tags = []
    while parts:
        runs = (count for count in range(min(most_parts, len(parts)), 1, -1))
        count = next((count for count in runs if ",".join(parts[:count]).strip() in whole_texts), 1)
        tags.append(",".join(parts[:count]).strip())
        del parts[:count]
    return list(filter(None, tags))
