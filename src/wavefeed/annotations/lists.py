"""Files with an event on each line: RTTM, CTM, Audacity's and `.lab` labels, and tables such as DCASE's."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed.annotations.marks import Mark, bad, seconds_of
from wavefeed.layouts import delimited, json_lines
from wavefeed.layouts.layout import Source
from wavefeed.tables.events import LINE_FIELD
from wavefeed.tables.values import listed

# For each field, the names that tables give it. The first that a table has is taken.
_ALIASES = {
    "id": ("id", "recording", "recording_id", "filename", "file_name", "file", "audio_filename", "path", "segment_id"),
    "start": ("start", "onset", "start_time", "start_time_seconds", "begin"),
    "end": ("end", "offset", "end_time", "end_time_seconds", "stop"),
    "label": ("label", "event_label", "word", "speaker", "class", "text", "pitch", "note"),
}
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_CHANNELS = {"1": 0, "2": 1, "A": 0, "B": 1}


def rttm(source: Source) -> Iterator[Mark]:
    for number, fields in _fields(source, 8, "SPEAKER recording channel start duration <NA> <NA> speaker"):
        if fields[0] == "SPEAKER":
            yield _timed(source, number, fields[1:5], fields[7])


def ctm(source: Source) -> Iterator[Mark]:
    for number, fields in _fields(source, 5, "recording channel start duration word"):
        confidence = {"confidence": float(fields[5])} if fields[5:] and re.fullmatch(r"\d*\.?\d+", fields[5]) else None
        yield _timed(source, number, fields[:4], fields[4])._replace(values=confidence)


def any_list(source: Source) -> Iterable[Mark]:
    """Told by its content, since `.txt` and `.tsv` may be either."""
    file = source.path
    if json_lines.first_object(source, file):
        return of_records(file, json_lines.objects(source, file))
    header = delimited.find_header(source, file, lambda names: not set(names).isdisjoint(_ALIASES["start"]))
    if header is None or _NUMBER.fullmatch(source.first_line(file).split()[0]):
        return _without_header(source)
    records = delimited.records(source, file, header, header.names[:1])
    if records.faults:
        raise bad(file, *records.faults[0])
    as_text = {*_ALIASES["id"], *_ALIASES["label"]} - {"pitch", "note"}
    fields = {name: each if name in as_text else delimited.as_numbers(each) for name, each in records.fields.items()}
    return of_records(file, records._replace(fields=fields).rows())


def of_table(name: object, table: pa.Table) -> Iterator[Mark]:
    rows = zip(*map(listed, table.columns), strict=True)
    return of_records(name, enumerate((dict(zip(table.column_names, row, strict=True)) for row in rows), 1))


def of_records(file: object, records: Iterable[tuple[int, dict[str, Any]]]) -> Iterator[Mark]:
    """Other columns of numbers become the events' values."""
    meanings: dict[tuple[str, ...], dict[str, str]] = {}
    for number, record in records:
        if (names := tuple(record)) not in meanings:
            meanings[names] = _meanings(file, number, names)
        ours = {field: record[name] for field, name in meanings[names].items()}
        taken = {meanings[names].get(field) for field in ("id", "start", "end", "duration")} | {"label", LINE_FIELD}
        values = {name: each for name, each in record.items() if name not in taken and isinstance(each, int | float)}
        if (start := ours["start"]) in (None, "") and ours.get("label") in (None, ""):  # As DCASE lists a quiet clip.
            start = end = None
        elif "end" in ours:
            start, end = seconds_of(file, number, start), ours["end"]
        else:
            end = seconds_of(file, number, start) + seconds_of(file, number, ours["duration"])
        yield Mark(number, None if "id" not in ours else str(ours["id"]), start, end, ours.get("label"), values)


def _meanings(file: object, line: int, names: tuple[str, ...]) -> dict[str, str]:
    known = {delimited.column_name(name): name for name in names}
    wanted = _ALIASES | {"duration": ("duration",)}
    found = {field: known[name] for field, aliases in wanted.items() for name in reversed(aliases) if name in known}
    if "start" not in found or not {"end", "duration"} & found.keys():
        raise bad(file, line, f"has the columns {', '.join(names)}. Events need id, start, end and label.")
    return found


def _without_header(source: Source) -> Iterator[Mark]:
    """`start end label`, or as in DCASE's older sets `file [scene] start end label`, with tabs."""
    for number, line in source.lines(source.path):
        if line.startswith(("\\", "#")):  # Audacity's frequency range of the label above, or a comment.
            continue
        fields = [each.strip() for each in line.split("\t")] if "\t" in line else line.split(maxsplit=2)
        first = next((place for place in range(3) if len(fields) > place and _NUMBER.fullmatch(fields[place])), None)
        if first is None and len(list(filter(None, fields))) <= 2 and Path(fields[0]).suffix:
            yield Mark(number, fields[0], None, None, None)
        elif first is None or len(fields) < first + 2:
            raise bad(source.path, number, "should read `start end label`, with times in seconds. Mend the line.")
        else:
            label = fields[first + 2] if len(fields) > first + 2 else ""
            yield Mark(number, fields[0] if first else None, fields[first], fields[first + 1], label)


def _fields(source: Source, fewest: int, form: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in source.lines(source.path):
        if line.lstrip().startswith((";;", "#")):
            continue
        if len(fields := line.split()) < fewest:
            raise bad(source.path, number, f"should read `{form}`. Mend the line.")
        yield number, fields


def _timed(source: Source, number: int, fields: list[str], label: str) -> Mark:
    recording, channel, start, duration = fields
    first, seconds = (seconds_of(source.path, number, each) for each in (start, duration))
    return Mark(number, recording, first, round(first + seconds, 9), label, None, _CHANNELS.get(channel))
