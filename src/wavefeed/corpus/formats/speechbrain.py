"""SpeechBrain's manifests: a CSV with `ID` and `wav`, or one JSON object with an entry for each id."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags
from wavefeed.corpus.formats.table import Table, our_names
from wavefeed.corpus.parsing import delimited
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.corpus.parsing.records import SEVERAL_FILES, Fault, Records, keys_of
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.values import Values, filled, flags, repeated, texts

_TEXTS = ("wrd", "words")
_FIRST_ENTRY = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*(?=\{)')
_KEY = "{id}"  # Stands for the JSON form's ids, which are under no name.
_TIMES = ("start", "end", "duration")


class SpeechBrain(Table):
    name = "speechbrain"

    def _suits(self, names: list[str]) -> bool:
        is_theirs = {"id", "wav"} <= set(names) and not {"duration", "stop", *_TEXTS}.isdisjoint(names)
        return is_theirs or names[:1] == [_KEY]

    def _names(self, source: Source, manifest: Path) -> list[str]:
        return [_KEY, *entry] if (entry := _first_entry(source, manifest)) else super()._names(source, manifest)

    def _records(self, source: Source, manifest: Path, without: Sequence[int]) -> tuple[Records, dict[str, str]]:
        if _first_entry(source, manifest):
            records = _entries(source, manifest)
            mapping = our_names(source, manifest, records.fields)
        else:
            records, mapping = super()._records(source, manifest, without)
        if (is_cut := filled(records.fields.get("wav_opts", []))).any():
            raise WavefeedError(
                f"{manifest}:{records.lines[is_cut.argmax()]}: has wav_opts, which only early SpeechBrain reads. "
                "Write the columns start and stop instead."
            )
        found = [name for name in _TEXTS if name in records.fields and name not in mapping]
        return records, mapping | ({found[0]: "text"} if found and "text" not in mapping.values() else {})

    def _windows(self, records: Records, mapping: dict[str, str]) -> tuple[NDArray[np.void], Flags]:
        """`start` and `stop` count samples, unless their fractions or the `duration` show them to be seconds."""
        windows, has_numbers = super()._windows(records, mapping)
        nothing = repeated(None, len(windows))
        start, stop, duration = (delimited.seconds_in(records.fields.get(name, nothing)) for name in _TIMES)
        is_timed = has_numbers & ~np.isnan(stop)
        start = np.nan_to_num(start[is_timed])
        stop = stop[is_timed]
        duration = duration[is_timed]
        are_seconds = ((start % 1 != 0) | (stop % 1 != 0)).any() or (
            (stop > start).any() and (stop - start <= np.where(np.isnan(duration), 100, duration + 1)).all()
        )
        if mapping.get("stop") == "end" and not are_seconds:
            for name in ("start", "end"):  # `8.000` is 8 to us, but may be 8000 to the spreadsheet that wrote it.
                has_numbers &= ~flags(pc.match_substring_regex(texts(records.fields.get(name, nothing)), r"\.\d{3}"))
            windows["in_samples"] = ~np.isnan(windows["start_seconds"])
            windows["end_seconds"] = np.nan
            windows["end_seconds"][is_timed] = np.where(stop == start, np.nan, stop)  # Equal ones mean the rest.
        return windows, has_numbers


def _first_entry(source: Source, manifest: Path) -> Row:
    """Empty unless the file is in the JSON form."""
    head = "".join(line for _, line in source.first_lines(manifest)) if manifest.suffix.lower() == ".json" else ""
    if not (found := _FIRST_ENTRY.match(head)):
        return {}
    try:
        entry: Row = json.JSONDecoder().raw_decode(head, found.end())[0]
    except (ValueError, RecursionError):
        return {}
    wanted = [source.columns["path"]] if "path" in source.columns else ALIASES["path"]
    is_row = found[0].split('"')[1] in ALIASES["path"]  # JSON Lines that start with {"audio": {"path": …
    return entry if not is_row and any(name in entry for name in wanted) else {}


def _entries(source: Source, manifest: Path) -> Records:
    text = source.text(manifest)
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise WavefeedError(f"{manifest}:{getattr(error, 'lineno', 1)}: is not valid JSON. Write it again.") from error
    rows: list[Row] = []
    faults: list[Fault] = []
    lines = []
    line = 1
    place = 0
    openings = re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:)?', text)  # The parser does not say where an entry starts.
    for name, entry in entries.items():
        spellings = (json.dumps(name), json.dumps(name, ensure_ascii=False))
        start = next((found.start() for found in openings if found[2] and found[1] in spellings), place)
        line = line + text.count("\n", place, start)
        place = start
        part = entry.get("wav") if isinstance(entry, dict) else None
        if not isinstance(entry, dict) or (isinstance(part, dict) and "files" in part):
            faults.append((line, SEVERAL_FILES if part else f"{name!r} is not a JSON object. Write it again."))
            continue
        if isinstance(part, dict):
            first = part.get("start", 0)
            entry |= {"wav": part.get("file"), "start": first, "stop": part.get("stop", first)}
        rows.append({"id": name} | delimited.under_column_names(entry))
        lines.append(line)
    fields: dict[str, Values] = {key: [row.get(key) for row in rows] for key in keys_of(rows, manifest)}
    return Records(np.array(lines, np.int64), fields, {}, faults)
