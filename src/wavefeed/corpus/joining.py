"""Joining a side table to a corpus's rows, by id, by file name or by a column that both have."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from wavefeed.corpus import in_memory
from wavefeed.corpus.parsing.clip_names import ClipNames
from wavefeed.corpus.parsing.delimited import column_name, distinct_names
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.side_tables import SideTable, read_record, read_side_table
from wavefeed.corpus.parsing.split_columns import doubtful_column
from wavefeed.corpus.parsing.walking import files_in, matching_files
from wavefeed.errors import WavefeedError, suggestion, warn
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.values import texts
from wavefeed.system.places import as_path


def with_table(clips: Clips, given: Any, on: str | int | None, source: Source) -> Clips:
    """`source` has the user's `columns` and `encoding`."""
    names = ClipNames(*(clips.column(name).chunked().to_pylist() for name in ("id", "path")))
    table = _read(given, source, names)
    if not table.origins:
        raise WavefeedError(f"{given!s:.200}: has no records. Check the path.")
    mapping = {_column(table, theirs): ours for ours, theirs in source.columns.items()}
    key = next((theirs for theirs, ours in mapping.items() if ours in ((on,) if on else ("id", "path"))), None)
    key = key or (names.best_key(table.columns) if on is None else _column(table, on))
    own = mapping.get(key, key)
    if on is not None and own in clips.names and own not in ("id", "path"):
        names = ClipNames(texts(clips.column(own).chunked()).to_pylist())
    places = names.places_in(table, key)
    if lacking := places.count(None):
        first = clips.column("id")[places.index(None)]
        warn("%d of %d rows are not in the table, and get no values. The first: %s", lacking, len(places), first)
    columns = table.under_our_names(key, mapping)
    if "split" not in columns and (name := doubtful_column(columns)) and name not in source.columns:
        raise WavefeedError(
            f"{table.origins[0]}: the column {name!r} may say which clips are held out. If so, give "
            f'columns={{"split": "{name}"}}. If not, give columns={{"{name}": "{name}"}}.'
        )
    for name, values in columns.items():
        clips = clips.with_column(name, values.take(pa.array(places, pa.int64())).combine_chunks())
    return clips


def _column(table: SideTable, written: str | int) -> str:
    name = f"field_{written}" if isinstance(written, int) else column_name(written)
    if name not in table.columns and isinstance(written, int) and 0 <= written < len(table.columns):
        return list(table.columns)[written]
    if name not in table.columns:
        raise WavefeedError(f"{table.origins[0]}: has no column {written!r}. {suggestion(name, list(table.columns))}")
    return name


def _read(given: Any, source: Source, names: ClipNames) -> SideTable:
    if isinstance(given, Mapping) and not in_memory.is_table(given):
        return SideTable.of_dict(given, "The dict")
    if in_memory.is_table(given):
        table = in_memory.as_arrow(given)
        columns = dict(zip(distinct_names(map(column_name, table.column_names)), table.columns, strict=True))
        return SideTable(columns, [f"The table's row {row}" for row in range(len(table))])
    if isinstance(given, list | tuple) and given:
        return SideTable.joined([_read(each, source, names) for each in given])
    if (path := as_path(given)).is_dir():
        files = files_in(path, [".json"])
        return SideTable.of_dict({name: read_record(source, file) for file, name in files}, path)
    if not (found := matching_files(path)):
        raise WavefeedError(f"{path}: there is no such file or folder. Check the path.")
    return SideTable.joined([read_side_table(source, file, names.names_a_clip) for file in found])
