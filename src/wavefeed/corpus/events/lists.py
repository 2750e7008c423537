"""Files with an event on each line: RTTM, CTM, Audacity's and `.lab` labels, and tables such as DCASE's."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed.corpus.events.marks import Mark, Reading, bad, seconds_of
from wavefeed.corpus.parsing import delimited, json_lines
from wavefeed.corpus.parsing.layout import Source
from wavefeed.stores.tables.events import NO_VALUES
from wavefeed.stores.tables.values import listed

# For each field, the names that tables give it. The first that a table has is taken.
_ALIASES = {
    "id": ("id", "recording", "recording_id", "filename", "file_name", "file", "audio_filename", "path", "segment_id"),
    "start": ("start", "onset", "start_time", "start_time_seconds", "begin"),
    "end": ("end", "offset", "end_time", "end_time_seconds", "stop"),
    "label": ("label", "event_label", "word", "speaker", "class", "text", "category", "instrument"),
}
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_MISSING = ("", "NA", "N/A", "nan", "NaN", "<NA>")


def rttm(source: Source) -> list[Mark]:
    lines = _fields(source, 8, "SPEAKER recording channel start duration <NA> <NA> speaker")
    turns = [(number, fields) for number, fields in lines if fields[0] == "SPEAKER"]
    # Two fields follow the name, so more than ten mean that it holds spaces.
    return _timed(
        source, [(number, fields[1:5], " ".join(fields[7 : max(8, len(fields) - 2)]), None) for number, fields in turns]
    )


def ctm(source: Source) -> list[Mark]:
    def confidence(fields: list[str]) -> dict[str, float] | None:
        return {"confidence": float(fields[5])} if fields[5:] and re.fullmatch(r"\d+|\d*\.\d+", fields[5]) else None

    lines = _fields(source, 5, "recording channel start duration word")
    return _timed(source, [(number, fields[:4], fields[4], confidence(fields)) for number, fields in lines])


def any_list(source: Source, reading: Reading) -> Iterable[Mark]:
    """Told by its content, since `.txt` and `.tsv` may be either."""
    file = source.path
    if json_lines.first_object(source, file):
        return of_records(file, json_lines.objects(source, file), reading)
    header = delimited.find_header(source, file, lambda names: not set(names).isdisjoint(_ALIASES["start"]))
    if header is None or _NUMBER.fullmatch(source.first_line(file).split()[0]):
        return _without_header(source)
    records = delimited.records(source, file, header, header.names[:1])
    if records.faults:
        raise bad(file, *records.faults[0])
    as_text = {*_ALIASES["id"], *_ALIASES["label"], *_ALIASES["start"], *_ALIASES["end"]}
    fields = {name: each if name in as_text else _numbers(listed(each)) for name, each in records.fields.items()}
    return of_records(file, records._replace(fields=fields).rows(), reading)


def of_table(name: object, table: pa.Table, reading: Reading) -> Iterator[Mark]:
    return of_records(name, enumerate(table.to_pylist(), 1), reading)


def _numbers(texts: list[str]) -> list[Any]:
    """The column as numbers, if it holds nothing else."""
    numbers = listed(delimited.as_numbers(["" if each in _MISSING else each.replace(",", ".") for each in texts]))
    return texts if any(isinstance(each, str) for each in numbers) else numbers


def of_records(file: object, records: Iterable[tuple[int, dict[str, Any]]], reading: Reading) -> Iterator[Mark]:
    """Other columns of numbers become the events' values."""
    meanings: dict[tuple[str, ...], dict[str, str]] = {}
    for number, record in records:
        if (names := tuple(record)) not in meanings:
            meanings[names] = _meanings(file, number, record, reading)
        ours = {field: record[name] for field, name in meanings[names].items()}
        if ours.get("type") in ("words", "phones") and ours["type"] != (reading.tier or reading.name):
            continue  # The Montreal Forced Aligner lists both in one table.
        others = {name: each for name, each in record.items() if name not in (*meanings[names].values(), *NO_VALUES)}
        others |= {"pitch": ours["pitch"]} if "pitch" in ours else {}
        values = {name: each for name, each in others.items() if isinstance(each, int | float)}
        if (start := ours["start"]) in (None, "") and ours.get("label") in (None, ""):  # As DCASE lists a quiet clip.
            start = end = None
        elif "end" in ours:
            start, end = seconds_of(file, number, start), ours["end"]
        else:
            end = seconds_of(file, number, start) + seconds_of(file, number, ours["duration"])
        yield Mark(number, None if "id" not in ours else str(ours["id"]), start, end, ours.get("label"), values)


def _meanings(file: object, line: int, record: dict[str, Any], reading: Reading) -> dict[str, str]:
    """The record's key for each of our fields. A column that is named as the events are is their label."""
    known = {delimited.column_name(name): name for name in record}
    wanted = _ALIASES | {"duration": ("duration",), "pitch": ("pitch", "note", "midi_note"), "type": ("type",)}
    asked = delimited.column_name(reading.tier or reading.name)
    wanted["label"] = (
        asked,
        *([] if reading.tier and "type" not in known else [asked.removesuffix("s"), *wanted["label"]]),
    )
    wanted["label"] = tuple(name for name in wanted["label"] if name not in wanted["pitch"])
    found = {field: known[name] for field, aliases in wanted.items() for name in reversed(aliases) if name in known}
    if "start" not in found or not {"end", "duration"} & found.keys():
        raise bad(file, line, f"has the columns {', '.join(record)}. Events need id, start, end and label.")
    has_text = any(isinstance(each, str) for name, each in record.items() if name not in found.values())
    if "label" not in found and (reading.tier or (has_text and "pitch" not in found)):
        raise bad(file, line, f"has no column of labels among {', '.join(record)}. Name one, as tier=.")
    return found


def _without_header(source: Source) -> Iterator[Mark]:
    """`start end label`, or as in DCASE's older sets `file [scene] start end label`, with tabs."""
    for number, line in source.lines(source.path):
        if line.startswith(("\\", "#")):  # Audacity's frequency range of the label above, or a comment.
            continue
        fields = [each.strip() for each in line.split("\t")] if "\t" in line else line.split(maxsplit=2)
        first = next((place for place in range(3) if len(fields) > place and _NUMBER.fullmatch(fields[place])), None)
        if first is None and len(list(filter(None, fields))) <= 2 and Path(fields[0]).suffix:
            yield Mark(number, fields[0])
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


def _timed(source: Source, lines: list[tuple[int, list[str], str, Any]]) -> list[Mark]:
    """From each line's number; its recording, channel, start and duration; its label; and its values."""
    written = {fields[1] for _, fields, *_ in lines}
    # Files that give every line one number mean nothing by it. Lhotse counts channels from 0, and NIST from 1.
    channels = {"A": 0, "B": 1} | {
        each: int(each) - ("0" not in written)
        for each in written
        if re.fullmatch(r"\d{1,9}", each) and len(written) > 1
    }
    marks = []
    for number, (recording, channel, start, duration), label, values in lines:
        first, seconds = (seconds_of(source.path, number, each) for each in (start, duration))
        marks.append(Mark(number, recording, first, round(first + seconds, 9), label, values, channels.get(channel)))
    return marks
