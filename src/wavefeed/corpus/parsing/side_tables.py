"""Tables that say more about clips than their layout does, and name them by an id or a file name."""

import itertools
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wavefeed.corpus.parsing import delimited, json_lines
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Row, Source
from wavefeed.corpus.parsing.numbered_fields import numbered_fields
from wavefeed.corpus.parsing.records import keys_of
from wavefeed.corpus.parsing.splits import canonical_split, family_in
from wavefeed.errors import BadFileError, Problem
from wavefeed.stores.tables.tables import CHANNEL_COLUMN, CORE_COLUMNS
from wavefeed.stores.tables.values import Values, listed, texts, typed

KEY = "_key"  # The column of a dict's keys, or of the names of files that each hold one record.

_CORPUS_S_OWN = (*CORE_COLUMNS, "start", "end", CHANNEL_COLUMN)
_NAME = re.compile(r"[^\W\d][\w .()/#%-]{0,60}|")
_USUAL_NAME = re.compile("id|file|path|name|clip|utt|audio|wav")


class SideTable(NamedTuple):
    """`origins` has each record's file and line. Without a header, columns are called `field_0` and so on."""

    columns: dict[str, Values]
    origins: list[str]
    is_text: bool = False  # Its numbers have yet to be parsed.

    @classmethod
    def of_rows(cls, rows: list[Row], origins: list[str], *, is_text: bool = False) -> "SideTable":
        rows = list(map(delimited.under_column_names, rows))
        return cls({name: [row.get(name) for row in rows] for name in keys_of(rows, "The table")}, origins, is_text)

    @classmethod
    def of_dict(cls, by_id: Mapping[Any, Any], place: object) -> "SideTable":
        rows = [{KEY: str(key)} | _as_record(each) for key, each in by_id.items()]
        return cls.of_rows(rows, [f"{place}, at {key!r}" for key in by_id])

    def under_our_names(self, key: str, mapping: Mapping[str, str]) -> dict[str, pa.ChunkedArray]:
        """All but the key, with their types. Ids, paths and times have no effect here, and get other names."""
        mapping = {**mapping, key: KEY}
        for ours in ("text", "speaker"):
            free = [name for name in ALIASES[ours] if name in self.columns and name not in mapping]
            mapping |= {free[0]: ours} if free and ours not in mapping.values() else {}
        columns = {name: values for name, values in self.columns.items() if name not in mapping}
        columns |= {ours: self.columns[theirs] for theirs, ours in mapping.items() if ours != KEY}
        found = {}
        for name, values in columns.items():
            if name in delimited.TEXT_COLUMNS:
                values = texts(values)
            elif self.is_text:
                values = delimited.as_numbers(values)
            found[f"table_{name}" if name in _CORPUS_S_OWN else name] = typed(values)
        if "split" in found:
            found["split"] = texts([canonical_split(name or "") or None for name in found["split"].to_pylist()])
        return found

    @classmethod
    def joined(cls, parts: list["SideTable"]) -> "SideTable":
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.columns)
        columns: dict[str, Values] = {
            name: [each for part in parts for each in listed(part.columns.get(name, [None] * len(part.origins)))]
            for name in names
        }
        return cls(columns, [each for part in parts for each in part.origins], all(part.is_text for part in parts))


def read_side_table(source: Source, file: Path, names_a_clip: Callable[[str], bool]) -> SideTable:
    """A first line in which a field `names_a_clip` is no header."""
    if file.suffix.lower() == ".parquet":
        import pyarrow.parquet  # Slow to import.

        rows = pyarrow.parquet.read_table(file).to_pylist()
        return SideTable.of_rows(rows, [f"{file}, row {row}" for row in range(len(rows))])
    if source.first_line(file).startswith(("{", "[")) and ".json" in file.name.lower():
        return _of_json(source, file)
    numbers = [each for each in source.columns.values() if isinstance(each, int)]

    if not numbers and (header := _header(source, file, names_a_clip)):
        records = delimited.records(source, file, header, header.names[:1])
        records.reject(source, file)
        others = {name: each for name, each in records.fields.items() if name not in delimited.TEXT_COLUMNS}
        fields = records.fields | delimited.with_points({}, others, header.separator)
        return SideTable(fields, [f"{file}:{number}" for number in records.lines.tolist()], is_text=True)
    lines = numbered_fields(source, file, max(numbers, default=0))
    rows = [{f"field_{place}": field for place, field in enumerate(fields)} for _, fields in lines]
    return SideTable.of_rows(rows, [f"{file}:{number}" for number, _ in lines], is_text=True)


def _header(source: Source, file: Path, names_a_clip: Callable[[str], bool]) -> delimited.Header | None:
    """The first line of names, as long as no clip comes before it. A title's line has blanks or fewer fields."""
    lines = [(number, re.split(r"[\t,;|]", line)) for number, line in itertools.islice(source.first_lines(file), 20)]
    words = {number: [*(each.strip('"') for each in fields), *fields[0].split()[:1]] for number, fields in lines}
    first = next((number for number in words if any(map(names_a_clip, words[number]))), None)
    asked = set(map(delimited.column_name, source.columns.values()))

    def are_names(names: list[str]) -> bool:
        is_plain = all(_NAME.fullmatch(name) and not name.endswith(LISTED_SUFFIXES) for name in names)
        return len(names) > 1 and (asked <= set(names) if asked else is_plain and any(names[1:]))

    def are_all_named(names: list[str]) -> bool:
        return are_names(names) and all(names[1:]) and any(map(_USUAL_NAME.search, names))

    headers = (delimited.find_header(source, file, suits) for suits in (are_all_named, are_names))
    return next((each for each in headers if each and each.line < (first or lines[0][0] + 1 + 20 * bool(asked))), None)


def read_record(source: Source, file: Path) -> Row:
    """Of a JSON file that describes one clip."""
    return _as_record(_parsed(source, file))


def _of_json(source: Source, file: Path) -> SideTable:
    """JSON Lines, a list of objects, or an object by id. A wrapper such as `{"data": [...]}` is looked into."""
    if json_lines.first_object(source, file) and (len(list(source.first_lines(file))) > 1 or ".jsonl" in file.name):
        lines = list(json_lines.objects(source, file))
        return SideTable.of_rows([row for _, row in lines], [f"{file}:{number}" for number, _ in lines])
    content = _parsed(source, file)
    if isinstance(content, dict):
        lists = {key: each for key, each in content.items() if isinstance(each, list) and _are_objects(each)}
        if not lists or not (len(lists) == 1 or all(map(family_in, lists))):
            return SideTable.of_dict(content, file)
        content = [({"split": key} if family_in(key) else {}) | row for key, rows in lists.items() for row in rows]
    return SideTable.of_rows(list(map(_as_record, content)), [f"{file}, entry {n}" for n in range(1, len(content) + 1)])


def _are_objects(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(each, dict) for each in values)


def _as_record(value: Any) -> Row:
    return dict(value) if isinstance(value, Mapping) else {"value": value}


def _parsed(source: Source, file: Path) -> Any:
    try:
        return json.loads(source.text(file))
    except (ValueError, RecursionError) as error:
        cause = f"is not valid JSON ({getattr(error, 'msg', 'it nests too deep')}). Mend it."
        raise BadFileError(Problem(str(file), getattr(error, "lineno", None), cause)) from error
