"""Hugging Face datasets in Parquet: pieces as `notes` and `source`, or audio that is embedded or named."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed.errors import Problem
from wavefeed.layouts import delimited, json_lines
from wavefeed.layouts.layout import Layout, Row, Source, is_in_split
from wavefeed.layouts.table import ALIASES, finished_row, flat, our_names
from wavefeed.layouts.walking import files_in, first_file
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.media.info import BadMediaError
from wavefeed.media.parquet import Cell, parquet_file

_SUFFIXES = (".parquet",)


class Parquet(Layout):
    name = "parquet"

    def recognises(self, source: Source) -> bool:
        if (source.path / "metadata.parquet").is_file():
            return True
        return not source.first_audio and str(first_file(source.path, {*_SUFFIXES, *MIDI_SUFFIXES})).endswith(_SUFFIXES)

    def rows(self, source: Source) -> Iterator[Row]:
        counts: Counter[str | None] = Counter()
        for path, _ in files_in(source.path, _SUFFIXES):
            split = source.split_named_by(path)
            if source.split and split and not is_in_split(split["split"], source.split):
                yield {"path": path, **split}  # Enough to say that the split exists.
                continue
            try:
                with parquet_file(path) as file:
                    for line, (cell, record) in enumerate(_records(source, path, file), 1):
                        parts = [_dataset_of(record), split.get("split"), str(counts[split.get("split")])]
                        counts[split.get("split")] += 1
                        if cell is None:
                            row = finished_row(source, path, line, record)
                        else:
                            decoder = "note_lists" if cell.column == "notes" else None
                            place = {"path": path, "_content": cell, "_decoder": decoder}
                            row = record | {"id": record.get("id") or "/".join(filter(None, parts))} | place
                        yield from [split | row] if row else []
            except (BadMediaError, pa.ArrowException) as error:
                source.report(Problem(str(path), None, str(error)))


def _records(source: Source, path: Path, file: Any) -> Iterator[tuple[Cell | None, Row]]:
    """Each row's plain values under our names, and where its notes or its audio are if the file holds them."""
    schema = file.schema_arrow
    chosen = delimited.column_name(source.columns.get("path", ""))
    files = [field.name for field in schema if _holds_files(field.type)]
    holders = [name for name in files if chosen in ("", delimited.column_name(name))]
    if "notes" in schema.names and pa.types.is_nested(schema.field("notes").type) and not (chosen or holders):
        holders = ["notes"]
    if len(holders) > 1:
        raise BadMediaError(f"has audio in {' and '.join(holders)}. Choose one: columns={{'path': {holders[0]!r}}}.")
    nested = [field.name for field in schema if pa.types.is_nested(field.type)]
    plain = [name for name in schema.names if name == "source" or name not in nested + files]
    mapping = our_names(source, path, map(delimited.column_name, schema.names))
    if not holders and "path" not in mapping.values():
        raise BadMediaError(f"has no notes, and no audio or column such as {ALIASES['path'][2]}. Name it in `columns`.")
    renamed = [mapping.get(name, name) for name in map(delimited.column_name, plain)]
    classes = _class_names(schema)
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, plain)
        values = {name: table[name].to_pylist() for name in plain}
        columns = [list(map(classes[name].get, values[name])) if name in classes else values[name] for name in plain]
        for row in range(file.metadata.row_group(group).num_rows):
            record = {name: flat(column[row]) for name, column in zip(renamed, columns, strict=True)}
            record |= {name: str(record[name]) for name in ("id", "speaker", "text") if record.get(name) is not None}
            yield (Cell(path.absolute(), group, row, holders[0]) if holders else None), record


def _holds_files(kind: pa.DataType) -> bool:
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    return is_bytes or (pa.types.is_struct(kind) and "bytes" in kind.names)


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Hugging Face stores a class as its number, and the names once."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: dict(enumerate(each["names"])) for name, each in features.items() if "names" in each}
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}


def _dataset_of(record: Row) -> str:
    return str((json_lines.parsed(record.get("source")) or {}).get("dataset") or "")
