"""The rows of an Arrow table: in Parquet, in a saved Hugging Face dataset or in memory."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wavefeed.errors import argument
from wavefeed.layouts import delimited
from wavefeed.layouts.json_lines import flat
from wavefeed.layouts.layout import Row, Source
from wavefeed.layouts.table import ALIASES, finished_row, our_names
from wavefeed.media.held import Held
from wavefeed.media.info import BadMediaError
from wavefeed.tables.tags import is_list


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
        nested = [field.name for field in schema if pa.types.is_nested(field.type) and not _holds_tags(field.type)]
        mapping = our_names(source, path, map(delimited.column_name, schema.names))
        if not holders and "path" not in mapping.values():
            usual = ALIASES["path"][2]
            raise BadMediaError(f"has no notes, and no audio or column such as {usual}. Name it in `columns`.")
        self.holder = holders[0] if holders else None
        self.plain = [name for name in schema.names if name == "source" or name not in nested + files]
        self._renamed = [mapping.get(name, name) for name in map(delimited.column_name, self.plain)]
        self._classes = _class_names(schema)

    def records(self, table: pa.Table, count: int) -> Iterator[Row]:
        """The plain values of each of the table's `count` rows, under our names."""
        columns = [table[name].to_pylist() for name in self.plain]
        for place, name in enumerate(self.plain):
            if name in self._classes:
                named = self._classes[name].get
                columns[place] = [
                    list(map(named, each)) if isinstance(each, list) else named(each) for each in columns[place]
                ]
        for row in range(count):
            record = {name: flat(column[row]) for name, column in zip(self._renamed, columns, strict=True)}
            yield record | {
                name: str(record[name]) for name in ("id", "speaker", "text") if record.get(name) is not None
            }


class Part(NamedTuple):
    """Rows of one split. `objects` are the columns of a pandas frame that Arrow would have to copy."""

    split: str | None
    table: pa.Table
    objects: Mapping[str, Any] = {}


def rows_of(source: Source, path: Path, part: Part, first: int = 0) -> Iterator[Row]:
    """Without an id, embedded audio is named by its split, and its file's name or its number from `first`."""
    fields, split = Fields(source, path, part.table.schema), {"split": part.split} if part.split else {}
    if fields.holder == "notes":
        raise BadMediaError("holds notes, which are read from files only. Save it as Parquet, and open that.")
    if fields.holder is None:
        cells: Any = [None] * len(part.table)
    else:
        arrays = [part.objects[fields.holder]] if fields.holder in part.objects else part.table[fields.holder].chunks
        cells = ((values, row) for values in arrays for row in range(len(values)))
    for line, (record, cell) in enumerate(zip(fields.records(part.table, len(part.table)), cells, strict=True), 1):
        held = cell and Held(cell[0], cell[1], first + line - 1)
        if held is None or (named := held.named_path()):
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


def _holds_tags(kind: pa.DataType) -> bool:
    """Lists of floats or of short integers may be whole recordings."""
    return is_list(kind) and kind.value_type in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.int64(),
        pa.int32(),
    )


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
