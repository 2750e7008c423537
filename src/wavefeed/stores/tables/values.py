"""Whole columns at a time. A column is an Arrow array, or a list where its values have no one type."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.stores.tables.events import as_column
from wavefeed.stores.tables.nested import as_text, fit_one_type
from wavefeed.stores.tables.tables import unique_ids

Values: TypeAlias = "pa.ChunkedArray | list[Any]"

_BULKY_BYTES = 4 << 20
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # What `str.strip` removes.


def listed(values: Values) -> list[Any]:
    return values if isinstance(values, list) else values.to_pylist()


def value_at(values: Values, row: Any) -> Any:
    return values[row] if isinstance(values, list) else values[row].as_py()


def flags(booleans: pa.ChunkedArray) -> Flags:
    """Null counts as false."""
    return np.array(booleans.fill_null(False), bool)


def present(values: Values) -> Flags:
    if isinstance(values, list):
        return np.array([value is not None for value in values], bool)
    return flags(values.is_valid())


def filled(values: Values) -> Flags:
    """Neither null nor empty text."""
    if isinstance(values, list):
        return np.array([value is not None and value != "" for value in values], bool)
    return flags(pc.not_equal(values, "")) if values.type == pa.string() else present(values)


def filled_in(values: "Values | None", others: Values) -> pa.ChunkedArray:
    """As texts, with the others where they are null or empty."""
    return texts(others) if values is None else pc.if_else(filled(values), texts(values), texts(others))


def kept(values: Values, wanted: Flags) -> Values:
    if wanted.all():
        return values
    if isinstance(values, list):
        return [values[row] for row in np.flatnonzero(wanted)]
    if not is_bulky(values):
        return values.filter(wanted)
    parts = np.split(wanted, np.cumsum([len(chunk) for chunk in values.chunks])[:-1])
    chunks = [chunk if own.all() else chunk.filter(own) for chunk, own in zip(values.chunks, parts, strict=True)]
    return pa.chunked_array(chunks, values.type)


def is_bulky(values: pa.ChunkedArray) -> bool:
    """Such as codes. They may be mapped, so they are not copied."""
    return bool(pa.types.is_nested(values.type) and values.nbytes > _BULKY_BYTES)


def repeated(value: Any, count: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.repeat(value, count)])


def concatenated(parts: list[Values]) -> Values:
    if not any(isinstance(part, list) for part in parts):
        with contextlib.suppress(pa.ArrowException):  # Their types disagree.
            tables = [pa.table([part], ["values"]) for part in parts]
            return pa.concat_tables(tables, promote_options="permissive")[0]
    return [value for part in parts for value in listed(part)]


def escaped(text: str) -> str:
    """With backslash escapes for what UTF-8 cannot hold, such as the stray bytes of a file name."""
    return text.encode(errors="backslashreplace").decode()


def texts(values: Values) -> pa.ChunkedArray:
    """Each value as `str` writes it, or as JSON if it nests."""
    if not isinstance(values, list) and values.type in (pa.string(), pa.large_string(), pa.int64(), pa.null()):
        return values.cast(pa.string())
    written = [None if value is None else escaped(as_text(value)) for value in listed(values)]
    return pa.chunked_array([written], pa.string())


def typed(values: Values) -> pa.ChunkedArray:
    """A list gets the type that just these values call for, or becomes text if they disagree."""
    if isinstance(values, list) and any(isinstance(value, pa.StructArray) for value in values):
        return pa.chunked_array([as_column(values)])
    if isinstance(values, list):
        try:
            return pa.table([pa.array(values)], ["values"])[0] if fit_one_type(values) else texts(values)
        except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
            return texts(values)
    if values.null_count == len(values) and not pa.types.is_nested(values.type):
        return pa.chunked_array([pa.nulls(len(values))])
    if is_bulky(values):
        return values
    return pa.table([values], ["values"]).combine_chunks()[0]  # Batches take their rows quicker from one chunk.


def amended(strings: pa.ChunkedArray, odd: Flags, replacements: Iterable[str | None]) -> pa.ChunkedArray:
    """The strings, with a replacement for each odd one. Chunks without any are not copied."""
    new = pa.array(replacements, pa.string())
    chunks = []
    first = 0
    used = 0
    for chunk in strings.chunks:
        count = int((own := odd[first : first + len(chunk)]).sum())
        chunks.append(pc.replace_with_mask(chunk, own, new[used : used + count]) if count else chunk)
        first += len(chunk)
        used += count
    return pa.chunked_array(chunks, pa.string())


def by_chunk(function: Callable[[pa.ChunkedArray], pa.ChunkedArray], strings: pa.ChunkedArray) -> pa.ChunkedArray:
    """From strings to strings, so that the steps on the way never hold more than a chunk."""
    results = (function(pa.chunked_array([chunk])) for chunk in strings.chunks)
    return pa.chunked_array([chunk for result in results for chunk in result.chunks], pa.string())


def coded(values: Values) -> tuple[Integers, list[Any]]:
    """Each row's place in a list of values, which is short where they repeat."""
    if not isinstance(values, list) and 0 < len(values) == values.null_count:
        return np.zeros(len(values), np.int64), [None]
    if isinstance(values, list) or pa.types.is_nested(values.type) or not len(values):
        return np.arange(len(values)), listed(values)
    distinct = values.unique()
    return np.asarray(pc.index_in(values, distinct), np.int64), distinct.to_pylist()


def grouped(strings: pa.ChunkedArray) -> tuple[NDArray[np.int32], Flags]:
    """A number for each row that equal strings share, counting up from 0, and which rows are the first with theirs."""
    chunks = strings.cast(pa.large_string()).dictionary_encode().chunks
    codes = np.concatenate([np.empty(0, np.int32), *(chunk.indices for chunk in chunks)])
    return codes, np.diff(np.maximum.accumulate(codes), prepend=np.int32(-1)) > 0


def numbered_repeats(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """As `unique_ids`."""
    codes, is_first = grouped(ids)
    if is_first.all():
        return ids
    if pc.any(pc.match_substring(ids.filter(is_first), "#")).as_py():  # A number may be taken.
        return texts(unique_ids(ids.to_pylist()))
    counts = np.bincount(codes)
    uses = np.empty(len(codes), np.int64)
    uses[codes.argsort(kind="stable")] = np.arange(1, len(codes) + 1) - np.repeat(counts.cumsum() - counts, counts)
    return pc.binary_join_element_wise(ids, pa.array(uses, mask=is_first).cast(pa.string()), "#", null_handling="skip")
