"""The clips of an Arrow table: in Parquet, in a saved Hugging Face dataset or in memory."""

import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.types import is_nested

from wavefeed.arrays import Integers
from wavefeed.corpus.formats.table import our_names
from wavefeed.corpus.formats.without_audio import listing_without_audio, may_lack_audio, names_audio
from wavefeed.corpus.parsing import delimited
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.conversations import MESSAGES
from wavefeed.corpus.parsing.delimited import TEXT_COLUMNS
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing, absolute_place, located, no_windows
from wavefeed.corpus.parsing.named_clips import faults_of, windows_of
from wavefeed.corpus.parsing.records import Records
from wavefeed.errors import argument
from wavefeed.media.held import Held
from wavefeed.media.info import BadMediaError
from wavefeed.stores.tables.tables import CHANNEL_COLUMN
from wavefeed.stores.tables.tags import is_list
from wavefeed.stores.tables.values import Values, filled_in, kept, repeated, texts, value_at

_TEXT_COLUMNS = ("id", "speaker", "text")
_READ_COLUMNS = (*_TEXT_COLUMNS, "path", "start", "end", "duration", "split", "track", "stem", CHANNEL_COLUMN)
_PIECE_COLUMNS = ("control_changes", "pedals", "tempo_map")  # They are part of the notes.
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_PLAIN_TYPES = (pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.null())
_NO_AUDIO = f"has no notes, and no audio or column such as {ALIASES['path'][2]}. Name it in `columns`."
_NO_ALIAS = " "  # No name has a space, so with one at its end it matches nothing.


class Fields:
    """What each column of an Arrow table is to us.

    Attributes:
        holder: The column that holds each row's audio or notes. None if rows name their files.
        plain: The columns that go into the corpus's table.
    """

    def __init__(self, source: Source, path: Path, schema: pa.Schema) -> None:
        chosen = delimited.column_name(source.columns.get("path", ""))
        files = [field.name for field in schema if _holds_files(field.type)]
        holders = [name for name in files if chosen in ("", delimited.column_name(name))]
        if "notes" in schema.names and is_nested(schema.field("notes").type) and not (chosen or holders):
            holders = ["notes"]
        if len(holders) > 1:
            both = " and ".join(holders)
            raise BadMediaError(f"has audio in {both}. Choose one: {argument('columns', {'path': holders[0]})}.")
        self.holder = holders[0] if holders else None
        names = {field.name: _name_of(source, field, is_file=field.name in files) for field in schema}
        mapping = our_names(source, path, names.values())
        if not holders and MESSAGES in schema.names:  # A conversation's list of audios is no path.
            lists = {names[field.name] for field in schema if is_list(field.type)}
            mapping = {theirs: ours for theirs, ours in mapping.items() if ours != "path" or theirs not in lists}
        self.lacks_audio = not holders and "path" not in mapping.values()
        if self.lacks_audio and (chosen or not may_lack_audio(schema.names, any(map(is_list, schema.types)))):
            raise BadMediaError(_NO_AUDIO)
        is_notes = self.holder == "notes"
        left_out = {self.holder, *(_PIECE_COLUMNS if is_notes else ())}
        left_out |= {name for name in files if pa.types.is_struct(schema.field(name).type)}  # Other audio.
        self.plain = [name for name in schema.names if name not in left_out]
        distinct = delimited.distinct_names(names[name] for name in self.plain)
        self._renamed = [mapping.get(name, name.replace(_NO_ALIAS, "")) for name in distinct]
        self._described = "source" if is_notes else None  # Exports of notes extend its JSON.
        self._classes = _class_names(schema)

    def columns(self, table: pa.Table) -> dict[str, Values]:
        """The plain ones, under our names."""
        columns = {ours: self._values(table, name, ours) for name, ours in zip(self.plain, self._renamed, strict=True)}
        firsts = (value_at(values, 0) for name, values in columns.items() if name != "id")
        if self.lacks_audio and len(table) and names_audio(firsts):
            raise BadMediaError(_NO_AUDIO)
        return columns

    def _values(self, table: pa.Table, name: str, ours: str) -> Values:
        column = table[name]
        if isinstance(column.type, pa.BaseExtensionType):  # Such as Hugging Face's Array2D.
            column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
        if name in self._classes:
            named = self._classes[name].get
            column = [list(map(named, each)) if isinstance(each, list) else named(each) for each in column.to_pylist()]
        elif column.type not in _PLAIN_TYPES and _is_converted(column.type, ours):
            column = column.to_pylist()
        return texts(column) if ours in (*_TEXT_COLUMNS, self._described) else column


class SplitRows(NamedTuple):
    """Rows of one split. `objects` are the columns of a pandas frame that Arrow would have to copy."""

    split: str | None
    table: pa.Table
    objects: Mapping[str, Any] = {}


def held_listing(source: Source, path: Path, part: SplitRows, first: int = 0) -> Listing:
    """Without an id, embedded audio is named by its split, and its file's name or its number from `first`."""
    fields = Fields(source, path, part.table.schema)
    if fields.holder == "notes":
        raise BadMediaError("holds notes, which are read from files only. Save it as Parquet, and open that.")
    count = len(part.table)
    columns = ({"split": repeated(part.split, count)} if part.split else {}) | fields.columns(part.table)
    prefix = f"{part.split}/" if part.split else ""
    lines = np.arange(1, count + 1)
    if fields.lacks_audio:
        return listing_without_audio(path, lines, columns, [f"{prefix}{first + row}" for row in range(count)])
    if fields.holder is None:
        return named_listing(source, path, lines, columns)
    arrays = [part.objects[fields.holder]] if fields.holder in part.objects else part.table[fields.holder].chunks
    cells = ((values, place) for values in arrays for place in range(len(values)))
    held = [Held(values, place, first + row, (part.table, row)) for row, (values, place) in enumerate(cells)]
    named_paths = [each.named_path() for each in held]
    runs = []
    for is_named, run in itertools.groupby(range(count), lambda row: bool(named_paths[row])):
        rows = list(run)
        span = slice(rows[0], rows[-1] + 1)
        own = {name: values[span] for name, values in columns.items()}
        if is_named:
            runs.append(named_listing(source, path, lines[span], own | {"path": texts(named_paths[span])}))
        else:
            names = [prefix + Path(each.path() or str(each.number)).stem for each in held[span]]
            runs.append(embedded_listing(path, held[span], own, names))
    return Listing.joined(runs)


def named_listing(source: Source, path: Path, lines: Integers, columns: dict[str, Values]) -> Listing:
    """Of rows that name their files. Bad ones are reported."""
    # A list is no time, but the durations of phones, say.
    times = {name: each for name, each in columns.items() if isinstance(each, list) or not is_nested(each.type)}
    records = Records(lines, times, {}, [])
    windows, has_numbers = windows_of(records, cut_to_duration=False)
    is_good = records.reject_where(source, path, faults_of(records, columns["path"], has_numbers))
    good = {name: kept(texts(each) if name in TEXT_COLUMNS else each, is_good) for name, each in columns.items()}
    good["path"] = located(source, good["path"], path.parent)
    return Listing.of_lines(path, lines[is_good], good, windows[is_good])


def embedded_listing(path: Path, contents: list[Any], columns: dict[str, Values], names: list[str]) -> Listing:
    """Of rows that hold their clips. The `names` stand in for missing ids."""
    count = len(contents)
    places = {
        "id": filled_in(columns.get("id"), names),
        "path": repeated(absolute_place(path), count),
        "manifest": pa.nulls(count, pa.string()).dictionary_encode(),
        "line": pa.nulls(count),
    }
    others = {name: values for name, values in columns.items() if name not in ("id", "path")}
    return Listing(pa.table(places), no_windows(count), others, {"_content": contents})


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return "bytes" in kind.names or {"array", "sampling_rate"} <= set(kind.names)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def _name_of(source: Source, field: pa.Field, *, is_file: bool) -> str:
    """A struct called `speaker`, or a list of `start` times, must not pass for our column of that name."""
    name = delimited.column_name(field.name)
    is_named = name in map(delimited.column_name, source.columns.values())
    if is_file or is_named or not is_nested(field.type):
        return name
    if name in _READ_COLUMNS and name != "duration":
        return name if name in ("path", "text") and _holds_texts(field.type) else f"{name}_values"
    is_alias = any(name in aliases for aliases in ALIASES.values())
    return name + _NO_ALIAS if is_alias and not _holds_texts(field.type) else name


def _holds_texts(kind: pa.DataType) -> bool:
    return is_list(kind) and kind.value_type in _STRINGS


def _is_converted(kind: pa.DataType, ours: str) -> bool:
    """Whether the column gets a plain type: those that we read do, and all kinds of text."""
    if ours in _READ_COLUMNS and not (ours == "duration" and is_nested(kind)):
        return True
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (*_PLAIN_TYPES, *_STRINGS) or _holds_texts(kind)


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Hugging Face stores a class as its number, and the names once."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        inner = {
            name: each[0] if isinstance(each, list) else each.get("feature", each) for name, each in features.items()
        }
        return {name: dict(enumerate(each["names"])) for name, each in inner.items() if "names" in each}
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}
