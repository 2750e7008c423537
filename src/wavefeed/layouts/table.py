"""CSV, TSV and JSON Lines with named columns: DeepSpeech's, NeMo's, Hugging Face's audio folders, and users' own."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags
from wavefeed.errors import WavefeedError, argument, suggestion
from wavefeed.layouts import delimited, json_lines
from wavefeed.layouts.json_lines import flat as flat
from wavefeed.layouts.layout import LISTED_SUFFIXES, Layout, Row, Source, Window
from wavefeed.layouts.listing import WINDOW, Listing, located
from wavefeed.layouts.records import Records
from wavefeed.layouts.spreadsheets import AUDIO_EXPORT_NAME, GUARD_COLUMN, unguarded
from wavefeed.tables.values import Values, amended, filled, flags, listed, present, repeated, texts

# For each of our columns, the names that others give it. The first that a manifest has is taken.
ALIASES = {
    "path": (
        *("wav_filename", "audio_filepath", "path", "audio_path", "file_path", "filepath", "wav_path", "audio_file"),
        *("wav_file", "file_name", "filename", "audio", "wav", "file"),
    ),
    "text": ("text", "transcript", "transcription", "sentence", "normalized_text", "txt"),
    "speaker": ("speaker", "speaker_id", "speaker_name", "spk_id", "client_id"),
    "id": ("id", "utt_id", "utterance_id"),
    "start": ("offset", "start", "start_time"),
    "end": ("end", "end_time", "stop"),
    "duration": ("duration",),
}
_NAMES = ("id", "path", "text", "speaker", "split", "track", "stem")
_SUFFIXES = ("*.csv", "*.tsv", "*.jsonl", "*.json")
_TIMES = ("start", "end", "duration")
_NO_PATH = "names no audio file. Add its path, or remove the line."
_NO_NUMBER = "has a time that is no number. Write seconds with a point, as in 1.5."


class Table(Layout):
    name = "table"

    def recognises(self, source: Source) -> bool:
        return any(_names(source, manifest) for manifest in _candidates(source))

    def rows(self, source: Source) -> Listing:
        found = [manifest for manifest in _candidates(source) if _names(source, manifest)]
        if not found:
            raise WavefeedError(
                f"{source.path}: has no header with a column of audio paths, such as `path` or `wav_filename`. "
                f"Add one, or name yours: {argument('columns', {'path': 'clip', 'text': 'words'})}."
            )
        if len(found) > 1 and not all(map(source.split_named_by, found)):
            names = ", ".join(str(manifest.relative_to(source.path)) for manifest in found)
            raise WavefeedError(f"{source.path}: holds several manifests ({names}). Open one, or a list of them.")
        parts = [_listing(source, manifest) for manifest in found]
        listing, as_written = (
            Listing.joined([part[0] for part in parts]),
            set(_NAMES).union(*(part[1] for part in parts)),
        )
        columns = listing.columns.items()
        return replace(
            listing,
            columns={name: each if name in as_written else delimited.as_numbers(each) for name, each in columns},
        )


class DeepSpeech(Table):
    name = "deepspeech"


class NeMo(Table):
    name = "nemo"


def _candidates(source: Source) -> list[Path]:
    if not source.path.is_dir():
        return [source.path]
    return source.files(*_SUFFIXES) or source.files("*/metadata.csv", "*/metadata.jsonl", "data/*/metadata.*")


def _path_names(source: Source) -> set[str]:
    return {delimited.column_name(source.columns["path"])} if "path" in source.columns else set(ALIASES["path"])


def _header(source: Source, manifest: Path) -> delimited.Header | None:
    wanted = _path_names(source)
    first_field, bar, _ = source.first_line(manifest).partition("|")
    if bar and (manifest.parent / "wavs" / f"{first_field[:200]}.wav").exists():
        return None  # LJSpeech's, where a text may read like a header.

    def suits(names: list[str]) -> bool:
        # A line that also names an audio file is a row of a list, whose text may be the word "file".
        return not wanted.isdisjoint(names) and not any(name.endswith(LISTED_SUFFIXES) for name in names)

    return delimited.find_header(source, manifest, suits)


def _names(source: Source, manifest: Path) -> list[str]:
    """The manifest's columns, if one of them holds paths."""
    if first := json_lines.first_object(source, manifest):
        names = list(map(delimited.column_name, first))
        return [] if _path_names(source).isdisjoint(names) else names
    header = None if source.first_line(manifest).startswith(("{", "[")) else _header(source, manifest)
    return header.names if header else []


def our_names(source: Source, manifest: Path, names: Iterable[str]) -> dict[str, str]:
    """Their names, and ours for them."""
    known = list(names)
    mapping = {}
    for ours, written in source.columns.items():
        theirs = known[written] if isinstance(written, int) and 0 <= written < len(known) else written
        if (theirs := delimited.column_name(theirs)) not in known:
            raise WavefeedError(f"{manifest}: has no column {written!r} for the {ours}. {suggestion(theirs, known)}")
        mapping[theirs] = ours
    for ours, aliases in ALIASES.items():
        free = [alias for alias in aliases if alias in known and alias not in mapping]
        if free and ours not in source.columns:
            mapping[free[0]] = ours
    return mapping


def _records(source: Source, manifest: Path) -> tuple[Records, dict[str, str]]:
    """With our names for theirs."""
    if first := json_lines.first_object(source, manifest):
        textual = {alias for ours in _NAMES for alias in ALIASES.get(ours, [ours])}
        for written in (source.columns[ours] for ours in _NAMES if ours in source.columns):
            textual |= set(
                map(delimited.column_name, list(first)[written:][:1] if isinstance(written, int) else [written])
            )
        records = json_lines.records(source, manifest, textual)
        return records, our_names(source, manifest, records.fields)
    header = _header(source, manifest)
    assert header is not None
    mapping = our_names(source, manifest, header.names)
    needed = [theirs for theirs, ours in mapping.items() if ours in ("path", "text")]
    records = delimited.records(source, manifest, header, needed)
    if manifest.with_name(AUDIO_EXPORT_NAME).exists() or GUARD_COLUMN in header.names:
        fields = {unguarded(name): _unguarded(each) for name, each in records.fields.items() if name != GUARD_COLUMN}
        records = records._replace(fields=fields)
    return records, mapping


def _unguarded(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    is_marked = flags(pc.starts_with(strings, "'"))
    return amended(strings, is_marked, list(map(unguarded, strings.filter(is_marked).to_pylist())))


def _listing(source: Source, manifest: Path) -> tuple[Listing, set[str]]:
    """With the columns that hold a JSON null, in which text never becomes numbers."""
    records, mapping = _records(source, manifest)
    records = _renamed(source, records, mapping)
    paths = records.fields.get("path", repeated(None, len(records.lines)))
    has_path = filled(paths)
    windows, has_numbers = _windows(records, cut_to_duration="audio_filepath" in mapping)
    is_good = has_path & has_numbers
    faults = ((int(records.lines[row]), _NO_NUMBER if has_path[row] else _NO_PATH) for row in np.flatnonzero(~is_good))
    records.reject(source, manifest, faults)
    records = records._replace(fields=records.fields | {"path": paths}).kept(is_good)
    # Columns stand in the order in which rows bring them.
    firsts = {name: has.argmax() for name in records.fields if (has := records.has(name)).any()}
    columns = {name: repeated(split, len(records.lines)) for name, split in source.split_named_by(manifest).items()}
    for name in sorted(firsts, key=firsts.__getitem__):
        values = texts(records.fields[name]) if name in _NAMES and name != "path" else records.fields[name]
        columns[name] = _overlaid(columns[name], values, records.has(name)) if name in columns else values
    columns["path"] = located(source, records.fields["path"], manifest.parent)
    with_nulls = {name for name in firsts if (records.has(name) & ~present(records.fields[name])).any()}
    return Listing.of_lines(manifest, records.lines, columns, windows[is_good]), with_nulls


def _renamed(source: Source, records: Records, mapping: dict[str, str]) -> Records:
    fields = {name: values for name, values in records.fields.items() if name not in mapping}
    given = {name: records.has(name) for name in fields}

    def lay(ours: str, values: Values, where: Flags) -> None:
        fields[ours] = _overlaid(fields[ours], values, where) if ours in fields else values
        given[ours] = given.get(ours, False) | where

    for theirs, ours in mapping.items():
        if theirs in records.fields:
            lay(ours, records.fields[theirs], present(records.fields[theirs]))
    if "text" in fields and "text" in mapping.values() and "text" not in source.columns:  # Lines may differ.
        if not given["text"][:1].all():
            fields["text"] = fields.pop("text")
        for alias in (alias for alias in ALIASES["text"] if alias in records.fields):
            lay("text", records.fields[alias], records.has(alias) & ~given["text"])
        given["text"] = np.ones(len(records.lines), bool)
    return records._replace(fields=fields, given=given)


def _overlaid(under: Values, over: Values, where: Flags) -> Values:
    if where.all() or not where.any():
        return over if where.any() else under
    if isinstance(under, list) or isinstance(over, list) or under.type != over.type:
        return [new if is_new else old for old, new, is_new in zip(listed(under), listed(over), where, strict=True)]
    return pc.if_else(where, over, under)


def _windows(records: Records, *, cut_to_duration: bool) -> tuple[NDArray[np.void], Flags]:
    """Each record's window, and whether the times that count for it are numbers.

    NeMo cuts a clip to its `duration` even without an offset. Other tables ignore a duration without a start.
    """
    count = len(records.lines)
    start, end, duration = (delimited.seconds_in(records.fields.get(name, repeated(None, count))) for name in _TIMES)
    is_cut = cut_to_duration | ~np.isnan(start) | ~np.isnan(end)
    has_numbers = ~is_cut | ~(np.isinf(start) | np.isinf(end) | np.isinf(duration))
    windows = np.empty(count, WINDOW)
    windows["rounded"] = np.isnan(start)
    start = np.where(np.isnan(start) | (start == 0), 0, start)
    windows["start_seconds"] = np.where(is_cut, start, np.nan)
    with np.errstate(all="ignore"):
        windows["end_seconds"] = np.where(
            np.isnan(end) & ((duration != 0) | (not cut_to_duration)), start + duration, end
        )
    return windows, has_numbers


def finished_row(source: Source, manifest: Path, number: int, row: Row, *, cut_to_duration: bool = False) -> Row:
    """From a line's values under our names. It is empty if the line was rejected."""
    row = row | {name: str(row[name]) for name in _NAMES if row.get(name) is not None}
    if not row.get("path"):
        source.reject(manifest, number, _NO_PATH)
        return {}
    try:
        window = _window(row, cut_to_duration=cut_to_duration)
    except (ValueError, TypeError):
        source.reject(manifest, number, _NO_NUMBER)
        return {}
    return row | {"path": source.locate(row["path"], manifest.parent), "_origin": (manifest, number), "_window": window}


def _window(row: Row, *, cut_to_duration: bool) -> Window | None:
    """As `_windows`, for one row."""
    if not cut_to_duration and {row.get("start"), row.get("end")} <= {None, ""}:
        return None
    times = map(row.get, _TIMES)
    start, end, duration = (None if time is None or time == "" else float(time) for time in times)
    if not all(math.isfinite(seconds or 0) for seconds in (start, end, duration)):
        raise ValueError
    if end is None and duration is not None and (duration or not cut_to_duration):
        end = (start or 0) + duration
    return Window(start or 0, end, rounded=start is None)
