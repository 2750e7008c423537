"""The rows of an Arrow table: in Parquet, in a saved Hugging Face dataset or in memory."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wavefeed.corpus.formats.table import finished_row, our_names
from wavefeed.corpus.formats.without_audio import may_lack_audio, names_audio, row_without_audio
from wavefeed.corpus.parsing import delimited
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.conversations import MESSAGES
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.errors import argument
from wavefeed.media.held import Held
from wavefeed.media.info import BadMediaError
from wavefeed.stores.tables.nested import Element, as_text
from wavefeed.stores.tables.tables import CHANNEL_COLUMN
from wavefeed.stores.tables.tags import is_list

_TEXT_COLUMNS = ("id", "speaker", "text")
_READ_COLUMNS = (*_TEXT_COLUMNS, "path", "start", "end", "duration", "split", "track", "stem", CHANNEL_COLUMN)
_PIECE_COLUMNS = ("control_changes", "pedals", "tempo_map")  # They are part of the notes.
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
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
        if "notes" in schema.names and pa.types.is_nested(schema.field("notes").type) and not (chosen or holders):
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

    def records(self, table: pa.Table, count: int) -> Iterator[Row]:
        """The values of each of the table's `count` rows, under our names."""
        columns = {ours: self._values(table, name, ours) for name, ours in zip(self.plain, self._renamed, strict=True)}
        for row in range(count):
            record = {name: values[row] for name, values in columns.items()}
            if self.lacks_audio and row == 0 and names_audio(each for name, each in record.items() if name != "id"):
                raise BadMediaError(_NO_AUDIO)
            yield record

    def _values(self, table: pa.Table, name: str, ours: str) -> list[Any]:
        column = table[name]
        if isinstance(column.type, pa.BaseExtensionType):  # Such as Hugging Face's Array2D.
            column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
        is_read = name in self._classes or ours in (*_READ_COLUMNS, self._described)
        is_read &= ours != "duration" or not pa.types.is_nested(column.type)  # Those of phones, say.
        if not is_read and not _survives_python(column.type):
            return [Element(column, row) for row in range(len(column))]
        values: list[Any] = column.to_pylist()
        if name in self._classes:
            named = self._classes[name].get
            values = [list(map(named, each)) if isinstance(each, list) else named(each) for each in values]
        if ours in (*_TEXT_COLUMNS, self._described):
            return [None if value is None else as_text(value) for value in values]
        return values


class SplitRows(NamedTuple):
    """Rows of one split. `objects` are the columns of a pandas frame that Arrow would have to copy."""

    split: str | None
    table: pa.Table
    objects: Mapping[str, Any] = {}


def rows_of(source: Source, path: Path, part: SplitRows, first: int = 0) -> Iterator[Row]:
    """Without an id, embedded audio is named by its split, and its file's name or its number from `first`."""
    fields = Fields(source, path, part.table.schema)
    split = {"split": part.split} if part.split else {}
    if fields.holder == "notes":
        raise BadMediaError("holds notes, which are read from files only. Save it as Parquet, and open that.")
    if fields.holder is None:
        cells: Any = [None] * len(part.table)
    else:
        arrays = [part.objects[fields.holder]] if fields.holder in part.objects else part.table[fields.holder].chunks
        cells = ((values, row) for values in arrays for row in range(len(values)))
    for line, (record, cell) in enumerate(zip(fields.records(part.table, len(part.table)), cells, strict=True), 1):
        held = cell and Held(cell[0], cell[1], first + line - 1, (part.table, line - 1))
        if fields.lacks_audio:
            name = record.get("id") or "/".join([*split.values(), str(first + line - 1)])
            row = row_without_audio(path, line, record | {"id": name})
        elif held is None or (named := held.named_path()):
            row = finished_row(source, path, line, record | ({"path": named} if held else {}))
        else:
            name = record.get("id") or "/".join([*split.values(), Path(held.path() or str(held.number)).stem])
            row = record | {"id": name, "path": path, "_content": held}
        if row:
            yield split | row


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return "bytes" in kind.names or {"array", "sampling_rate"} <= set(kind.names)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def _name_of(source: Source, field: pa.Field, *, is_file: bool) -> str:
    """A struct called `speaker`, or a list of `start` times, must not pass for our column of that name."""
    name = delimited.column_name(field.name)
    is_named = name in map(delimited.column_name, source.columns.values())
    if is_file or is_named or not pa.types.is_nested(field.type):
        return name
    if name in _READ_COLUMNS and name != "duration":
        return name if name in ("path", "text") and _holds_texts(field.type) else f"{name}_values"
    is_alias = any(name in aliases for aliases in ALIASES.values())
    return name + _NO_ALIAS if is_alias and not _holds_texts(field.type) else name


def _holds_texts(kind: pa.DataType) -> bool:
    return is_list(kind) and kind.value_type in _STRINGS


def _survives_python(kind: pa.DataType) -> bool:
    """Whether its values come back from Python as they were. All kinds of text become plain strings."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.int64(), pa.float64(), pa.bool_(), pa.null(), *_STRINGS) or _holds_texts(kind)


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
