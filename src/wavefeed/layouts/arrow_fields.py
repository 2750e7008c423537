"""What the columns of an Arrow schema mean, in Parquet, in a saved Hugging Face dataset or in memory."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from wavefeed.layouts import delimited
from wavefeed.layouts.layout import Row, Source
from wavefeed.layouts.table import ALIASES, flat, our_names
from wavefeed.media.info import BadMediaError


class Fields:
    """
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
            raise BadMediaError(f"has audio in {both}. Choose one: columns={{'path': {holders[0]!r}}}.")
        nested = [field.name for field in schema if pa.types.is_nested(field.type)]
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
                columns[place] = list(map(self._classes[name].get, columns[place]))
        for row in range(count):
            record = {name: flat(column[row]) for name, column in zip(self._renamed, columns, strict=True)}
            yield record | {name: str(record[name]) for name in ("id", "speaker", "text") if record.get(name) is not None}


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return "bytes" in kind.names or {"array", "sampling_rate"} <= set(kind.names)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Hugging Face stores a class as its number, and the names once."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: dict(enumerate(each["names"])) for name, each in features.items() if "names" in each}
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}
