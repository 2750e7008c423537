"""The audio members of a corpus's tars, and its rows as columns, a tar or a block of lines at a time."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.corpus.formats.table import our_names
from wavefeed.corpus.parsing import delimited
from wavefeed.corpus.parsing.layout import Row, Source, Window
from wavefeed.corpus.parsing.listing import WINDOW, Listing, no_windows
from wavefeed.corpus.parsing.records import keys_of
from wavefeed.errors import BadFileError, Problem
from wavefeed.stores.entries import decoder_numbers
from wavefeed.stores.tables.nested import as_text
from wavefeed.stores.tables.values import Values, concatenated, repeated, texts, typed
from wavefeed.stores.tar_index import MOST_TEXT_BYTES, TarIndex, index_of
from wavefeed.stores.tars import MEMBER
from wavefeed.system.finding import Located
from wavefeed.system.folders import Folder, Listed
from wavefeed.system.threads import ordered_map, usable_cores

NAME_COLUMNS = {"id", "text", "speaker", "split"}  # They stay text, even if they hold only digits.
MEMBER_COLUMN = "_member"

_NEAR_BYTES = 2 * MOST_TEXT_BYTES
_FEWEST_THREADS = 8  # Indexing mostly waits for the disk or the network.


class InTar(NamedTuple):
    """A tar's members. Each that is audio has a number among those of all tars, and the others −1."""

    tar: Located
    names: list[str]
    numbers: list[int]
    index: pa.Table


class Members:
    """It collects the members of the tars that it reads, and the rows that a layout makes of them.

    Attributes:
        faults: By their numbers, what is wrong with the members that cannot be decoded.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self.tars: list[tuple[Folder, Listed]] = []
        self.faults: dict[int, str] = {}
        self._records = [np.empty(0, MEMBER)]
        self._count = 0
        self._parts: list[tuple[dict[str, Values], NDArray[np.void]]] = []

    def read(self, tars: list[Located]) -> Iterator[InTar]:
        """Those that are sound. The others are reported."""

        def attempt(tar: Located) -> TarIndex | Problem:
            try:
                return index_of(tar)
            except BadFileError as error:
                problem: Problem = error.args[0]
                return problem

        threads = max(_FEWEST_THREADS, usable_cores())
        for tar, index in zip(tars, ordered_map(attempt, tars, threads=threads, ahead=threads), strict=True):
            if isinstance(index, Problem):
                self._source.report(index)
                continue
            names = [name.decode(errors="surrogateescape") for name in index.members["name"].to_pylist()]
            yield InTar(tar, names, self._numbered(tar, index).tolist(), index.members)

    def add(self, numbers: Sequence[int], columns: dict[str, list[Any]], windows: list[Window] | None = None) -> None:
        """Rows, by their members' numbers. They become Arrow at once, which takes a fraction of the memory."""
        if len(numbers):
            own = {name: _compact(values) for name, values in columns.items()}
            own[MEMBER_COLUMN] = pa.chunked_array([np.array(numbers, np.int64)])
            self._parts.append((own, no_windows(len(numbers)) if windows is None else np.array(windows, WINDOW)))

    def records(self) -> NDArray[np.void]:
        if len(self._records) > 1:
            self._records = [np.concatenate(self._records)]
        return self._records[0]

    def listing(self, *, finds_numbers: bool) -> Listing:
        """All rows. Its column MEMBER_COLUMN has their members."""
        parts = self._parts
        self._parts = []
        columns = {
            name: concatenated([own.pop(name) if name in own else repeated(None, len(rows)) for own, rows in parts])
            for name in keys_of([own for own, _ in parts], self._source.path)
        }
        for name in columns.keys() - NAME_COLUMNS if finds_numbers else ():
            columns[name] = delimited.as_numbers(columns[name])
        numbers = columns.setdefault(MEMBER_COLUMN, pa.chunked_array([], pa.int64()))
        assert isinstance(numbers, pa.ChunkedArray)
        paths = texts([folder.place(file.name) for folder, file in self.tars])
        tars = self.records()["tar"]
        places = {
            "id": texts(columns.pop("id", repeated(None, len(numbers)))),
            "path": pa.chunked_array([paths.chunk(0).take(tars[chunk]) for chunk in numbers.chunks], pa.string()),
            "manifest": pa.nulls(len(numbers), pa.string()),
            "line": pa.nulls(len(numbers), pa.int64()),
        }
        columns.pop("path", None)
        windows = np.concatenate([no_windows(0), *(each for _, each in parts)])
        return Listing(pa.table(places), windows, columns, {"_content": repeated(True, len(numbers))})

    def _numbered(self, tar: Located, index: TarIndex) -> Integers:
        is_audio = np.asarray(index.members["crc32"].is_valid())
        audio = index.members.drop_columns(["name", "content"]).filter(is_audio)
        records = np.zeros(len(audio), MEMBER)
        for name in ("offset", "bytes", "frames", "crc32", "whole_crc32", "rate", "channels"):
            records[name] = audio[name].fill_null(0)
        _note_texts(index.members, np.flatnonzero(is_audio), records)
        records["tar"], records["decoder"] = len(self.tars), decoder_numbers(audio["decoder"])
        for row in pc.indices_nonzero(audio["fault"].is_valid()).to_pylist() if len(audio) else ():
            self.faults[self._count + row] = audio["fault"][row].as_py()
        numbers = np.where(is_audio, self._count + is_audio.cumsum() - 1, -1)
        self.tars.append((tar.folder, Listed(tar.name, index.header["sha256"], index.header["bytes"])))
        self._records.append(records)
        self._count += len(records)
        return numbers


def _note_texts(members: pa.Table, rows: Integers, records: NDArray[np.void]) -> None:
    """Those next to the audio members in these rows."""
    texts = [b"", *members["content"].fill_null(b"").to_pylist(), b""]
    sizes = np.array(list(map(len, texts)))
    offsets = np.pad(members["offset"].to_numpy(), 1)
    before = rows
    after = rows + 2
    end = records["offset"] + records["bytes"]
    leads, trails = records["offset"] - offsets[before], offsets[after] + sizes[after] - end
    before, after = (np.where(reach <= _NEAR_BYTES, each, 0) for each, reach in ((before, leads), (after, trails)))
    records["first_text_bytes"], records["last_text_bytes"] = sizes[before], sizes[after]
    records["lead_bytes"], records["trail_bytes"] = leads * (sizes[before] > 0), trails * (sizes[after] > 0)
    records["texts_crc32"] = [
        zlib.crc32(texts[a] + texts[b]) for a, b in zip(before.tolist(), after.tolist(), strict=True)
    ]


def columns_of(source: Source, place: str, records: list[Row]) -> dict[str, list[Any]]:
    """JSON objects' values, with the text, the speaker and what `columns` maps under our names."""
    by_keys: dict[tuple[str, ...], list[int]] = {}
    for row, record in enumerate(records):
        by_keys.setdefault(tuple(record), []).append(row)
    keys_of([dict.fromkeys(keys) for keys in by_keys], "The manifest")  # Refuses too many.
    columns: dict[str, list[Any]] = {}
    for keys, rows in by_keys.items():
        written = delimited.under_column_names({key: key for key in keys})
        mapping = our_names(source, Path(place), written) if keys else {}
        names = {theirs: ours for theirs, ours in mapping.items() if ours in ("text", "speaker", *source.columns)}
        for theirs, key in written.items():
            values = [records[row][key] for row in rows]
            if names.get(theirs) in NAME_COLUMNS:
                values = [each if each is None or type(each) is str else as_text(each) for each in values]
            lay(columns, names.get(theirs, theirs), values, rows, len(records))
    return columns


def lay(columns: dict[str, list[Any]], name: str, values: list[Any], rows: Sequence[int], count: int) -> None:
    """Put values into these of `count` rows. None leaves what is there, and alone makes no column."""
    if name not in columns and len(rows) == count and None not in values:
        columns[name] = values
        return
    for row, value in zip(rows, values, strict=True):
        if value is not None:
            (columns.get(name) or columns.setdefault(name, [None] * count))[row] = value


def _compact(values: list[Any]) -> Values:
    """Values of several kinds, and text that Arrow cannot hold, are judged once all are known."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        try:
            return pa.chunked_array([values], pa.string())
        except UnicodeError:
            return values
    return typed(values) if len(kinds) <= 1 or kinds == {int, float} else values
