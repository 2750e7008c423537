"""Rows of a table, and the stores that hold their samples. Choosing and joining rows copies no strings."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.errors import WavefeedError
from wavefeed.stores.shards import Download
from wavefeed.stores.store import Store
from wavefeed.stores.tables.column import SLICE_ROWS, Column, reordered, row_slices, string_bytes
from wavefeed.stores.tables.frames import frame_names, frame_seconds
from wavefeed.stores.tables.tables import require_column
from wavefeed.system import cache
from wavefeed.system.spilling import spilled

_SILENT_RATE = 48000  # Usual frame rates divide it.
_SMALL_BYTES = 32 << 20  # A table this small is quicker to read from in one piece.


class InStore(NamedTuple):
    """The `places` of a list of rows that are this store's `slots`."""

    store: Store
    places: Integers
    slots: Integers


@dataclass(frozen=True)
class Clips:
    """The `picks` of a table, or all of it.

    Attributes:
        stored: A row for each slot of each store, one store after the other.
        firsts: Where each store begins in `stored`.
        members: For each store, which of the joined corpora it belongs to.
    """

    stored: pa.Table
    stores: Sequence[Store]
    firsts: Sequence[int] = (0,)
    members: Sequence[int] = (0,)
    picks: Integers | None = None

    @classmethod
    def joined(cls, parts: Sequence["Clips"], members: Sequence[int]) -> "Clips":
        try:
            stored = pa.concat_tables([part.stored for part in parts], promote_options="permissive")
        except pa.ArrowException as error:
            raise WavefeedError(f"The corpora cannot be joined ({error}). Give that column one type.") from error
        placed = list(zip(parts, np.cumsum([0, *(len(part.stored) for part in parts)]).tolist(), strict=False))
        whole = all(part.picks is None for part in parts)
        return cls(
            stored.combine_chunks() if stored.nbytes < _SMALL_BYTES else stored,
            [store for part in parts for store in part.stores],
            [start + first for part, start in placed for first in part.firsts],
            members,
            None if whole else np.concatenate([start + part.stored_rows() for part, start in placed]),
        )

    def __len__(self) -> int:
        return len(self.stored if self.picks is None else self.picks)

    @functools.cached_property
    def names(self) -> list[str]:
        return list(self.stored.column_names)

    @functools.cached_property
    def table(self) -> pa.Table:
        """This copies the picked rows. Code that must scale to large corpora reads `column` instead."""
        return self.stored if self.picks is None else pa.concat_tables(self.tables()).combine_chunks()

    def tables(self) -> Iterator[pa.Table]:
        """All rows, a few at a time."""
        for number, rows in enumerate(row_slices(len(self))):
            yield self.stored.slice(number * SLICE_ROWS, len(rows)) if self.picks is None else self.rows(rows)

    def evaluate(self, expression: pc.Expression) -> pa.ChunkedArray:
        """Its value for each row. Arrow's `filter` would copy every column of the rows that it keeps."""
        from pyarrow import acero  # Slow to import, and most runs never need it.

        project = acero.ProjectNodeOptions([expression])
        sources = (acero.Declaration("table_source", acero.TableSourceNodeOptions(part)) for part in self.tables())
        values = [acero.Declaration("project", project, [source]).to_table(use_threads=False) for source in sources]
        return pa.concat_tables(values)[0]

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = Column(require_column(self.stored, name), self.picks)
        return self._columns[name]

    @functools.cached_property
    def _columns(self) -> dict[str, Column]:
        return {}

    def integers(self, name: str) -> Integers:
        return np.asarray(self.column(name).numpy(), np.int64)

    def codes(self, name: str) -> tuple[NDArray[np.int32], list[Any]]:
        """For each clip a number that stands for its value in a column, and the values."""
        if (row := self.column(name).first_missing()) is not None:
            raise self.lacking(row, name)
        return self.column(name).codes()

    def lacking(self, row: int, name: str) -> WavefeedError:
        return WavefeedError(f"Clip {self.column('id')[row]} has no {name}. Add that value, or filter the clip out.")

    def describe(self, row: int) -> str:
        return f"{self.column('path')[row]} (clip {self.column('id')[row]})"

    def holds_notes(self) -> Flags:
        return np.asarray((self.integers("channels") == 0) & ~self.lacks_audio())

    def lacks_audio(self) -> Flags:
        if all(store.has_audio for store in self.stores):
            return np.zeros(len(self), bool)
        return self.by_store([not store.has_audio for store in self.stores], bool)

    @functools.cached_property
    def timed(self) -> "Clips":
        """For fields: a row without audio is as much silence as its first frames last, or else a second."""
        if all(store.has_audio for store in self.stores):
            return self
        whole = replace(self, picks=None)
        seconds = np.ones(len(self.stored))
        for name in reversed(frame_names(self.stored)):
            column = whole.column(name)
            seconds = np.where(column.numpy(pa.Array.is_valid), column.numpy(frame_seconds), seconds)
        rate = whole.integers("rate").max() or _SILENT_RATE
        timed = self
        for name, values in {"rate": rate, "channels": 1, "frames": np.rint(seconds * rate).astype(np.int64)}.items():
            timed = timed.with_stored(name, pa.array(np.where(whole.lacks_audio(), values, whole.integers(name))))
        return timed

    def source(self, row: int) -> tuple[Store, int]:
        number, slot = self.sources(np.asarray(row))
        return self.stores[number], int(slot)

    def sources(self, rows: Integers) -> tuple[Any, Integers]:
        """The store's number and the slot of each row."""
        rows = rows if self.picks is None else self.picks[rows]
        firsts = np.asarray(self.firsts)
        numbers = firsts.searchsorted(rows, "right") - 1
        return numbers, rows - firsts[numbers]

    def by_source(self, rows: Integers) -> list[InStore]:
        """The rows of each store that has any."""
        if len(self.stores) == 1:
            return [InStore(self.stores[0], np.arange(len(rows)), rows if self.picks is None else self.picks[rows])]
        numbers, slots = self.sources(rows)
        places = {number: np.flatnonzero(numbers == number) for number in set(numbers.tolist())}
        return [InStore(self.stores[number], own, slots[own]) for number, own in places.items()]

    def by_store(self, values: Sequence[Any], dtype: Any) -> NDArray[Any]:
        """For each row, its store's value."""
        return self._picked(np.repeat(np.array(values, dtype), np.diff([*self.firsts, len(self.stored)])))

    def shards(self) -> NDArray[np.int32]:
        """For each row, a number that it shares with the rows of its shard."""
        numbers: list[NDArray[np.int32]] = []
        before: dict[Store, int] = {}
        count = 0
        for store, slots in zip(self.stores, np.diff([*self.firsts, len(self.stored)]), strict=True):
            if store.shard_numbers is None:
                numbers.append(np.full(slots, -1, np.int32))
                continue
            numbers.append(store.shard_numbers.astype(np.int32) + before.setdefault(store, count))
            count = max(count, int(numbers[-1].max(initial=-1)) + 1)
        if (picked := self._picked(np.concatenate(numbers))).min() < 0:
            path = self.column("path")[picked.argmin()]
            raise WavefeedError(f"{path}: is in no pack, tar or Parquet file, so it has no shard. Pack it first.")
        return picked

    @property
    def is_remote(self) -> bool:
        return any(store.is_remote for store in self.stores)

    def overflows_cache(self, *, with_optional: bool) -> bool:
        if not self.is_remote:
            return False
        found = {each.sha256: each for rows in row_slices(len(self)) for each in self.downloads(rows)}.values()
        return sum(each.size_bytes for each in found if with_optional or not each.is_optional) > cache.limit_bytes()

    def downloads(self, rows: Integers) -> list[Download]:
        found = (store.downloads(slots) for store, _, slots in self.by_source(rows))
        return list({download.sha256: download for each in found for download in each}.values())

    def select(self, rows: Integers) -> "Clips":
        return replace(self, picks=rows if self.picks is None else self.picks[rows])

    def with_column(self, name: str, values: pa.Array) -> "Clips":
        """No row may have been picked twice."""
        if self.picks is not None:
            places = np.full(len(self.stored), -1)
            places[self.picks] = np.arange(len(self))
            values = values.take(pa.array(places, mask=places < 0))
        return self.with_stored(name, values)

    def with_stored(self, name: str, values: pa.Array | pa.ChunkedArray) -> "Clips":
        """With a value for each stored row, picked or not."""
        columns = dict(zip(self.names, self.stored.columns, strict=True)) | {name: values}
        return replace(self, stored=pa.table(columns))

    def in_stored_order(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """A mapped column of the picked rows as one of all, which is mapped too."""
        if self.picks is None:
            return values
        places = np.full(len(self.stored), -1)
        places[self.picks] = np.arange(len(self))
        tables = reordered(pa.table({"values": values}), places)
        return spilled(tables, pa.schema({"values": values.type}))[0]

    def part(self, rows: range) -> "Clips":
        """These rows, with nothing of the others, so that they are cheap to send to another machine."""
        numbers, slots = self.sources(np.asarray(rows))
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        runs = zip(numbers[firsts], np.split(slots, firsts[1:]), strict=True)
        stores = [self.stores[number].part(own) for number, own in runs]
        return Clips(self.rows(np.asarray(rows)), stores, firsts.tolist(), [0] * len(stores))

    def digest(self) -> str:
        """Identifies the clips by id, rate and length, wherever and however they are stored. Loader states hold it."""
        hashed = hashlib.blake2b(digest_size=8)
        for ids in self.column("id").slices():
            hashed.update(string_bytes(pc.binary_join_element_wise(ids.cast(pa.string()), "", "\0"))[0].data)
        for name in ("rate", "frames"):
            hashed.update(np.ascontiguousarray(self.integers(name), "<i8").data)
        return f"{len(self)} clips, {hashed.hexdigest()}"

    def rows(self, rows: Integers) -> pa.Table:
        """A copy of these rows."""
        return pa.table([self.column(name).take(rows) for name in self.names], schema=self.stored.schema)

    def _picked(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.picks is None else values[self.picks]

    def stored_rows(self) -> Integers:
        return np.arange(len(self.stored)) if self.picks is None else self.picks
