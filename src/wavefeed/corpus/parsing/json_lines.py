"""Manifests with a JSON object on each line."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from wavefeed.arrays import Flags
from wavefeed.corpus.parsing.delimited import column_name, distinct_names
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.corpus.parsing.records import MOST_OPTIONAL_KEYS, Records, end_to_end, keys_of, line_blocks, trimmed
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.values import Values, escaped, filled, flags, present

_NO_OBJECT = "is not a JSON object. Write one whole object on each line."
_EXACT_FLOATS = 2.0**53


class IrregularError(Exception):
    """Arrow's columns would not hold what Python reads in these lines."""


def first_object(source: Source, manifest: Path) -> Row:
    """For recognising a layout; empty if the file does not start with an object."""
    return parsed(source.first_line(manifest)) or {}


def objects(source: Source, manifest: Path) -> Iterator[tuple[int, Row]]:
    for number, line in source.lines(manifest):
        if (row := parsed(line)) is None:
            source.reject(manifest, number, _NO_OBJECT)
        else:
            yield number, row


def is_one_list(source: Source, manifest: Path) -> bool:
    return source.first_line(manifest).startswith("[")


def objects_or_items(source: Source, manifest: Path) -> Iterator[tuple[int, Row]]:
    """The items of one JSON list are numbered as lines would be."""
    if not is_one_list(source, manifest):
        return objects(source, manifest)
    try:
        items = json.loads(source.text(manifest))
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise WavefeedError(f"{manifest}:{line}: is not valid JSON ({error}). Correct it.") from error
    return enumerate((each if isinstance(each, dict) else {} for each in items), 1)


def parsed(line: Any) -> Row | None:
    try:
        value = json.loads(line)
    except (TypeError, ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def records(source: Source, manifest: Path, textual: Collection[str], without: Sequence[int] = ()) -> Records:
    """The objects' values, under their `column_name`.

    The `textual` ones will be turned into text. The lines whose numbers are in `without` are passed over.
    """
    try:
        found = _arrow_records(source, manifest, textual, without)
    except IrregularError:
        return _python_records(source, manifest, set(without))
    found.reject(source, manifest)
    return found._replace(faults=[])


def chosen_fields(source: Source, manifest: Path, schema: pa.Schema) -> pa.Table:
    """These fields of each object, and its `line`. Raises `IrregularError` if any line does not fit."""
    tables = []
    for numbers, lines in line_blocks(source, manifest):
        table, is_kept = _parsed_block(lines, schema, "ignore")
        if table is None:
            raise IrregularError
        tables.append(table.append_column("line", pa.array(numbers[is_kept])))
    return pa.concat_tables(tables)


def _arrow_records(source: Source, manifest: Path, textual: Collection[str], without: Sequence[int]) -> Records:
    """Arrow infers no type, or it would read dates into strings: Python finds them, in blocks that Arrow stops at."""
    schema = _widened(pa.schema([]), [] if without else [first_object(source, manifest)])
    tables, numbers, faults = [], [], []
    nulls: list[dict[str, Flags]] = []
    for own, lines in line_blocks(source, manifest):
        if without:
            is_wanted = ~np.isin(own, without)
            own = own[is_wanted]
            lines = lines.filter(is_wanted)
        table, is_kept = _parsed_block(lines, schema, "error")
        if table is None:
            rows = list(map(parsed, lines.to_pylist()))
            is_object = present(rows)
            faults += [(number, _NO_OBJECT) for number in own[is_kept & ~is_object].tolist()]
            schema = _widened(schema, list(filter(None, rows)))
            is_kept = is_object
            table, _ = _parsed_block(lines.filter(is_kept), schema, "error")
        if table is None or not all(map(_is_exact, table.columns)):
            raise IrregularError
        tables.append(table)
        numbers.append(own[is_kept])
        nulls.append(_written_nulls(table, lines, is_kept))
    names = {written: column_name(written) for written in schema.names}
    is_inexact = (
        field.type not in (pa.string(), pa.int64(), pa.null()) for field in schema if names[field.name] in textual
    )
    if len(set(names.values())) < len(names) or any(is_inexact):
        raise IrregularError
    try:
        whole = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowInvalid as error:  # Long whole numbers in one block, and fractions in another.
        raise IrregularError from error
    given = {
        name: present(whole[written])
        | np.concatenate(
            [each.get(written, np.zeros(len(own), bool)) for each, own in zip(nulls, numbers, strict=True)]
        )
        for written, name in names.items()
        if whole[written].null_count
    }
    return Records(np.concatenate(numbers), {names[written]: whole[written] for written in names}, given, faults)


def _widened(schema: pa.Schema, rows: list[Row]) -> pa.Schema:
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names.keys() | schema.names) > MOST_OPTIONAL_KEYS:
        raise IrregularError
    columns = {name: [row.get(name) for row in rows] for name in names}
    if any(_is_nested(value) for values in columns.values() for value in values):
        raise IrregularError
    try:
        return pa.unify_schemas([schema, pa.table(columns).schema], promote_options="permissive")
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise IrregularError from error


def _parsed_block(lines: pa.StringArray, schema: pa.Schema, other_fields: str) -> tuple[pa.Table | None, Flags]:
    """A row for each line that is not blank, if Arrow can make that, and which lines those are."""
    bare = trimmed(lines)
    is_filled = filled(bare)
    if not is_filled.any():
        return schema.empty_table(), is_filled
    # Arrow alone would also take an object that runs over two lines.
    if (flags(pc.and_(pc.starts_with(bare, "{"), pc.ends_with(bare, "}"))) != is_filled).any():
        return None, is_filled
    try:
        table = pyarrow.json.read_json(
            end_to_end(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=lines.nbytes),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_fields),
        )
        table.validate(full=True)  # An escape may stand for half a character.
    except pa.ArrowException:
        return None, is_filled
    return (table if len(table) == is_filled.sum() else None), is_filled


def _is_exact(column: pa.ChunkedArray) -> bool:
    """Arrow rounds long whole numbers among fractions, and takes more spellings of NaN."""
    values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return values.type != pa.float64() or bool((np.abs(values.drop_null()) < _EXACT_FLOATS).all())


def _written_nulls(table: pa.Table, lines: pa.StringArray, is_kept: Flags) -> dict[str, Flags]:
    """Arrow gives null for a key that a line lacks, too."""
    found = {}
    for name in (name for name in table.column_names if table[name].null_count):
        keys = "|".join(re.escape(json.dumps(name, ensure_ascii=only_ascii)) for only_ascii in (False, True))
        found[name] = flags(pc.match_substring_regex(lines, rf"(?:{keys})\s*:\s*null"))[is_kept]
    return found


def _python_records(source: Source, manifest: Path, without: set[int]) -> Records:
    numbers, rows = [], []
    names: dict[str, str] = {}
    for number, row in objects(source, manifest):
        if number in without:
            continue
        names |= {key: escaped(column_name(key)) for key in row if key not in names}
        numbers.append(number)
        rows.append(dict(zip(distinct_names(map(names.__getitem__, row)), row.values(), strict=True)))
    fields: dict[str, Values] = {name: [row.get(name) for row in rows] for name in keys_of(rows, manifest)}
    given = {name: np.array([name in row for row in rows], bool) for name in fields}
    return Records(np.array(numbers, np.int64), fields, given, [])


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict | list) for v in value))
