"""Tables of events, such as DCASE's, and label files without a header, such as Audacity's."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.events.marks import Marks, Reading, bad
from wavefeed.corpus.parsing import delimited, json_lines
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.records import Records
from wavefeed.errors import suggestion
from wavefeed.stores.tables.events import NO_VALUES
from wavefeed.stores.tables.values import Values, flags, listed, present, repeated, texts

# For each field, the names that tables give it. The first that a table has is taken.
_ALIASES = {
    "id": ("id", "recording", "recording_id", "filename", "file_name", "file", "audio_filename", "path", "segment_id"),
    "start": ("start", "onset", "start_time", "start_time_seconds", "begin"),
    "end": ("end", "offset", "end_time", "end_time_seconds", "stop"),
    "label": ("label", "event_label", "word", "speaker", "class", "text", "category", "instrument"),
}
MOMENT_SUFFIXES = (".beats", ".onsets")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_MISSING = ("", "NA", "N/A", "nan", "NaN", "<NA>")


def any_list(source: Source, reading: Reading) -> Marks:
    """Told by its content, since `.txt` and `.tsv` may be either."""
    file = source.path
    named = {delimited.column_name(each) for each in reading.columns.values()}
    if json_lines.first_object(source, file):
        return _of_records(file, json_lines.records(source, file, _ALIASES["id"]), reading)
    header = delimited.find_header(source, file, lambda names: not {*_ALIASES["start"], *named}.isdisjoint(names))
    if header is None or _NUMBER.fullmatch(source.first_line(file).split()[0]) or _are_numbered(reading):
        return _by_numbers(source, reading) if reading.columns else _without_header(source)
    records = delimited.records(source, file, header, header.names[:1])
    if records.faults:
        raise bad(file, *records.faults[0])
    as_text = {*_ALIASES["id"], *_ALIASES["label"], *_ALIASES["start"], *_ALIASES["end"], "duration"}
    as_text |= {delimited.column_name(reading.columns[name]) for name in ("id", "label") if name in reading.columns}
    fields = {name: each if name in as_text else _numbers(each) for name, each in records.fields.items()}
    return _of_records(file, records._replace(fields=fields), reading)


def of_table(name: object, table: pa.Table, reading: Reading) -> Marks:
    fields = dict(zip(table.column_names, table.columns, strict=True))
    return _of_records(name, Records(np.arange(len(table)) + 1, fields, {}, []), reading)


def _are_numbered(reading: Reading) -> bool:
    return bool(reading.columns) and all(isinstance(each, int) for each in reading.columns.values())


def _numbers(values: Values) -> Values:
    """The column as numbers, if it holds nothing else."""
    strings = texts(values)
    pointed = pc.if_else(pc.is_in(strings, pa.array(_MISSING)), "", pc.replace_substring(strings, ",", "."))
    numbers = delimited.as_numbers(pointed)
    return values if numbers is pointed else numbers


def _holds(values: Values, kind: Any) -> bool:
    """Whether any value is of this type. An Arrow column's first value tells."""
    some = values if isinstance(values, list) else listed(values.drop_null()[:1])
    return any(isinstance(each, kind) for each in some)


def _of_records(file: object, records: Records, reading: Reading) -> Marks:
    """Other columns of numbers become the events' values."""
    if not len(records.lines):
        return Marks([], [], [], [], [] if "id" in records.fields else None)
    meanings = _meanings(file, records, reading)
    if "type" in meanings:  # The Montreal Forced Aligner lists words and phones in one table.
        others = {"words", "phones"} - {reading.tier or reading.name}
        records = records.kept(~flags(pc.is_in(texts(records.fields[meanings["type"]]), pa.array(others))))
    ours = {field: records.fields[name] for field, name in meanings.items()}
    spare = {name: each for name, each in records.fields.items() if name not in (*meanings.values(), *NO_VALUES)}
    spare |= {name: each for name, each in ours.items() if name not in (*_ALIASES, "duration", "type", *NO_VALUES)}
    values = {name: _only_numbers(each) for name, each in spare.items() if _holds(each, int | float)}
    ends = ours.get("end", ours.get("duration", ours["start"]))
    labels = ours.get("label", repeated(None, len(records.lines)))
    are_durations = "duration" in ours and "end" not in ours
    return Marks(records.lines, ours["start"], ends, labels, ours.get("id"), values, None, are_durations)


def _only_numbers(values: Values) -> Values:
    if isinstance(values, list):
        return [each if isinstance(each, int | float) else None for each in values]
    return (
        values.cast(pa.int64() if pa.types.is_integer(values.type) else pa.float64())
        if values.type != pa.bool_()
        else values
    )


def _meanings(file: object, records: Records, reading: Reading) -> dict[str, str]:
    """The column for each of our fields. A column that is named as the events are is their label."""
    line = int(records.lines[0])
    known = {delimited.column_name(name): name for name in records.fields}
    wanted = _ALIASES | {"duration": ("duration",), "pitch": ("pitch", "note", "midi_note"), "type": ("type",)}
    asked = delimited.column_name(reading.tier or reading.name)
    usual_labels = [] if reading.tier and "type" not in known else [asked.removesuffix("s"), *wanted["label"]]
    wanted["label"] = tuple(name for name in (asked, *usual_labels) if name not in wanted["pitch"])
    given = {field: delimited.column_name(name) for field, name in reading.columns.items()}
    for field, name in given.items():
        if name not in known:
            raise bad(file, line, f"has no column {name!r} for the {field}. {suggestion(name, list(known))}")
    free = {name: written for name, written in known.items() if name not in given.values()}
    found = {field: free[name] for field, aliases in wanted.items() for name in reversed(aliases) if name in free}
    found |= {field: known[name] for field, name in given.items()}
    if "duration" in given and "end" not in given:
        found.pop("end", None)
    columns = ", ".join(records.fields)
    if "start" not in found or not ({"end", "duration"} & found.keys() or "start" in given):
        remedy = 'Events need id, start, end and label. Name yours, as in columns={"start": "time"}.'
        raise bad(file, line, f"has the columns {columns}. {remedy}")
    has_text = any(_holds(each, str) for name, each in records.fields.items() if name not in found.values())
    if "label" not in found and (reading.tier or (has_text and "pitch" not in found and not given)):
        raise bad(file, line, f"has no column of labels among {columns}. Name one, as tier=.")
    return found


def _label_lines(source: Source) -> list[tuple[int, str]]:
    """Without Audacity's frequency range of the label above, and without comments."""
    return [(number, line) for number, line in source.lines(source.path) if not line.startswith(("\\", "#"))]


def _by_numbers(source: Source, reading: Reading) -> Marks:
    """Fields lie between tabs, else between spaces, else between commas. A first line without a time is a header."""
    if not _are_numbered(reading) or "start" not in reading.columns:
        raise bad(
            source.path, 1, 'has no such header. Give its fields by number, as in columns={"start": 0, "label": 1}.'
        )
    places = {name: int(place) for name, place in reading.columns.items()}
    numbers, rows = [], []
    for index, (number, line) in enumerate(_label_lines(source)):
        is_csv = (
            source.path.suffix.lower() == ".csv"
            or (len(line.split()) == 1 and max(places.values()) > 0)
            or ", " in line
        )
        fields = [
            each.strip() for each in line.split("\t" if "\t" in line else "," if is_csv and "," in line else None)
        ]
        if len(fields) <= max(places.values()) or min(places.values()) < 0:
            raise bad(source.path, number, f"has {len(fields)} field(s), which count from 0. Correct `columns`.")
        if index or _NUMBER.fullmatch(fields[places["start"]]):
            numbers.append(number)
            rows.append(fields)
    columns: dict[str, Values] = {name: [row[place] for row in rows] for name, place in places.items()}
    columns |= {
        name: _floats(source, numbers, name, each)
        for name, each in columns.items()
        if name not in (*_ALIASES, "duration")
    }
    by_name = replace(reading, columns={name: name for name in columns})
    return _of_records(source.path, Records(np.array(numbers, np.int64), columns, {}, []), by_name)


def _floats(source: Source, lines: list[int], name: str, written: Values) -> Values:
    """Whole numbers stay whole."""
    values = delimited.seconds_in([None if each in _MISSING else each.replace(",", ".") for each in listed(written)])
    for row in np.flatnonzero(np.isinf(values))[:1].tolist():
        raise bad(
            source.path, lines[row], f"has {written[row]!r} as its {name}, which is no number. Call text `label`."
        )
    is_whole = all(re.fullmatch(r"-?\d{1,9}", each) for each in listed(written))
    return pa.chunked_array([values.astype(np.int64) if is_whole else values])


def _without_header(source: Source) -> Marks:
    """`start end label`, or as in DCASE's older sets `file [scene] start end label`, with tabs.

    Files of beats or onsets have `time [label]`.
    """
    rows: list[tuple[Any, ...]] = []
    are_moments = source.path.suffix.lower() in MOMENT_SUFFIXES
    for number, line in _label_lines(source):
        fields = [each.strip() for each in line.split("\t")] if "\t" in line else line.split(maxsplit=2)
        first = next((place for place in range(3) if len(fields) > place and _NUMBER.fullmatch(fields[place])), None)
        if are_moments:
            rows.append((number, fields[0], fields[0], "".join(fields[1:2]), None))
        elif first is None and len(list(filter(None, fields))) <= 2 and Path(fields[0]).suffix:
            rows.append((number, None, None, None, fields[0]))
        elif first is None or len(fields) < first + 2:
            remedy = 'Mend the line, or say what its fields are, as in columns={"start": 0}.'
            raise bad(source.path, number, f"should read `start end label`, with times in seconds. {remedy}")
        else:
            label = fields[first + 2] if len(fields) > first + 2 else ""
            rows.append((number, fields[first], fields[first + 1], label, fields[0] if first else None))
    marks = Marks.of_rows(rows)
    if not present(marks.recordings or []).any():
        return marks._replace(recordings=None)
    return marks._replace(recordings=[each or source.path.stem for each in listed(marks.recordings)])
