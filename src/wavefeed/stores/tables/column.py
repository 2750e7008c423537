"""Some rows of a column, read in place: a mapped index of ten million rows has gigabytes of strings."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.jit import kernel
from wavefeed.errors import WavefeedError

SLICE_ROWS = 1 << 16
_RUN_BYTES = 16 << 20


class Column:
    """The `picks` of `stored`, or all of it."""

    def __init__(self, stored: pa.ChunkedArray, picks: Integers | None) -> None:
        self._chunks = stored.chunks or [pa.nulls(0, stored.type)]
        self._picks = picks
        self.type = stored.type
        self._firsts = np.cumsum([0, *map(len, self._chunks)])

    def __len__(self) -> int:
        return int(self._firsts[-1]) if self._picks is None else len(self._picks)

    def __getitem__(self, row: Any) -> Any:
        row = row if self._picks is None else self._picks[row]
        number = self._firsts.searchsorted(row, "right") - 1
        return self._chunks[number][row - self._firsts[number]].as_py()

    def take(self, rows: Integers) -> pa.Array:
        """Chunk by chunk, since Arrow's own `take` would first copy them all into one."""
        rows = rows if self._picks is None else self._picks[rows]
        if len(self._chunks) == 1 or len(rows) == 0:
            return self._chunks[0].take(rows)
        numbers = self._firsts.searchsorted(rows, "right") - 1
        parts = [self._chunks[each].take(rows[numbers == each] - self._firsts[each]) for each in np.unique(numbers)]
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts).take(numbers.argsort(kind="stable").argsort())

    def listed(self, rows: Integers) -> list[Any]:
        """The values of a batch's rows. Arrow would give up the GIL several times to take a few strings."""
        if self._strings is None:
            return list(self.take(rows).to_pylist())
        rows = rows if self._picks is None else self._picks[rows]
        numbers = self._firsts.searchsorted(rows, "right") - 1
        chunks = map(self._strings.__getitem__, numbers.tolist())
        places = zip(chunks, (rows - self._firsts[numbers]).tolist(), strict=True)
        return [str(content[bounds[at] : bounds[at + 1]], "utf-8") for (bounds, content), at in places]

    @functools.cached_property
    def _strings(self) -> list[tuple[Any, memoryview]] | None:
        """Each chunk's bounds and bytes, if all values are strings."""
        is_wide = pa.types.is_large_string(self.type)
        if not (is_wide or pa.types.is_string(self.type)) or any(chunk.null_count for chunk in self._chunks):
            return None
        buffers: list[Any] = [
            (chunk.offset, *(memoryview(each or b"") for each in chunk.buffers()[1:])) for chunk in self._chunks
        ]
        return [(bounds.cast("q" if is_wide else "i")[first:], content) for first, bounds, content in buffers]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_strings"}

    def slices(self) -> Iterator[pa.Array]:
        """All values, a few at a time."""
        return map(self.take, row_slices(len(self)))

    def chunked(self) -> pa.ChunkedArray:
        """All values. Only picked ones are copied."""
        return pa.chunked_array(self._chunks if self._picks is None else list(self.slices()), self.type)

    def distinct(self) -> list[Any]:
        """In the order of their first rows, with None for a missing value."""
        if pa.types.is_nested(self.type):
            raise WavefeedError(f"A column of {self.type} cannot group clips. Choose one of strings or numbers.")
        return list(dict.fromkeys(value for part in self.slices() for value in part.unique().to_pylist()))

    def codes(self) -> tuple[NDArray[np.int32], list[Any]]:
        """The distinct values, and each row's place among them, or −1 if it has none."""
        known = [value for value in self.distinct() if value is not None]
        kind = self.type.value_type if pa.types.is_dictionary(self.type) else self.type
        options = pc.SetLookupOptions(pa.array(known, kind))
        return self.numpy(lambda values: pc.index_in(values.cast(kind), options=options).fill_null(-1)), known

    def numpy(self, function: Callable[[pa.Array], Any] = lambda values: values) -> NDArray[Any]:
        """The values, or what a function makes of each. It also sees the rows that were not picked."""
        parts = [np.asarray(function(chunk)) for chunk in self._chunks]
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return whole if self._picks is None else whole[self._picks]

    def first_missing(self) -> int | None:
        if not any(chunk.null_count for chunk in self._chunks):
            return None
        missing = self.numpy(pa.Array.is_null)
        return int(missing.argmax()) if missing.any() else None

    def may_repeat(self) -> bool:
        """False only if all strings differ. Sorting hashes takes a tenth of the memory of a set."""
        hashes = np.concatenate([_hashes(*string_bytes(part)) for part in self.slices()])
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())


def row_slices(count: int) -> Iterator[Integers]:
    """At least one, so that no rows still have their types."""
    return (np.arange(first, min(first + SLICE_ROWS, count)) for first in range(0, max(1, count), SLICE_ROWS))


def reordered(table: pa.Table, places: Integers) -> Iterator[pa.Table]:
    """The rows at these places, a few at a time. −1 gives nulls."""
    columns = [Column(each, None) for each in table.columns]
    for rows in np.array_split(places, min(table.nbytes // _RUN_BYTES + 1, len(places))):
        among = pa.array(np.cumsum(rows >= 0) - 1, mask=rows < 0)
        yield pa.table([column.take(rows[rows >= 0]).take(among) for column in columns], schema=table.schema)


def string_bytes(strings: pa.Array) -> tuple[NDArray[np.uint8], Integers]:
    """All strings end to end, and their bounds."""
    _, offsets, content = (wide := strings.cast(pa.large_string())).buffers()
    bounds = np.frombuffer(offsets, np.int64, len(wide) + 1, 8 * wide.offset)
    return np.frombuffer(content or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def string_addresses(strings: pa.ChunkedArray) -> tuple[Integers, NDArray[np.int32]]:
    """Where each lies for as long as the column does, and its size in bytes."""
    addresses, sizes = [np.empty(0, np.int64)], [np.empty(0, np.int32)]
    for chunk in filter(len, strings.chunks):
        _, offsets, content = chunk.buffers()
        kind = np.int64 if pa.types.is_large_string(chunk.type) else np.int32
        bounds = np.frombuffer(offsets, kind)[chunk.offset : chunk.offset + len(chunk) + 1]
        addresses.append(content.address + bounds[:-1].astype(np.int64))
        sizes.append(np.diff(bounds).astype(np.int32))
    return np.concatenate(addresses), np.concatenate(sizes)


def _hashes(content: NDArray[np.uint8], bounds: Integers) -> NDArray[np.uint64]:
    out = np.empty(len(bounds) - 1, np.uint64)
    _fnv1a(content.copy(), bounds, out)
    return out


@kernel
def _fnv1a(content: NDArray[np.uint8], bounds: Integers, out: NDArray[np.uint64]) -> None:
    for row in range(len(out)):
        state = np.uint64(0xCBF29CE484222325)
        for place in range(bounds[row], bounds[row + 1]):
            state = (state ^ np.uint64(content[place])) * np.uint64(0x100000001B3)
        out[row] = state
