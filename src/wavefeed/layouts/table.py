"""CSV, TSV and JSON Lines with named columns: DeepSpeech's, NeMo's, Hugging Face's audio folders, and users' own."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError, suggestion
from wavefeed.layouts import delimited, json_lines
from wavefeed.layouts.layout import LISTED_SUFFIXES, Layout, Row, Source, Window
from wavefeed.layouts.spreadsheets import AUDIO_EXPORT_NAME, GUARD_COLUMN, unguarded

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


class Table(Layout):
    name = "table"

    def recognises(self, source: Source) -> bool:
        return any(_names(source, manifest) for manifest in _candidates(source))

    def rows(self, source: Source) -> list[Row]:
        found = [manifest for manifest in _candidates(source) if _names(source, manifest)]
        if not found:
            raise WavefeedError(
                f"{source.path}: has no header with a column of audio paths, such as `path` or `wav_filename`. "
                'Add one, or name yours: columns={"path": "clip", "text": "words"}.'
            )
        if len(found) > 1 and not all(map(source.split_named_by, found)):
            listed = ", ".join(str(manifest.relative_to(source.path)) for manifest in found)
            raise WavefeedError(f"{source.path}: holds several manifests ({listed}). Open one, or a list of them.")
        rows = [source.split_named_by(manifest) | row for manifest in found for row in _rows(source, manifest)]
        return delimited.with_numbers(rows, but=set(_NAMES))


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


def _rows(source: Source, manifest: Path) -> Iterator[Row]:
    records: Iterable[tuple[int, Row]]
    if json_lines.first_object(source, manifest):
        records = [
            (number, {delimited.column_name(key): flat(value) for key, value in record.items()})
            for number, record in json_lines.objects(source, manifest)
        ]
        mapping = our_names(source, manifest, dict.fromkeys(name for _, record in records for name in record))
    else:
        header = _header(source, manifest)
        assert header is not None
        mapping = our_names(source, manifest, header.names)
        needed = [theirs for theirs, ours in mapping.items() if ours in ("path", "text")]
        records = delimited.records(source, manifest, header, needed)
        if manifest.with_name(AUDIO_EXPORT_NAME).exists() or GUARD_COLUMN in header.names:
            records = (
                (number, {name: unguarded(text) for name, text in row.items() if name != GUARD_COLUMN})
                for number, row in records
            )
    for number, record in records:
        row = {name: value for name, value in record.items() if name not in mapping}
        row |= {ours: record[theirs] for theirs, ours in mapping.items() if record.get(theirs) is not None}
        if "text" in mapping.values() and "text" not in row and "text" not in source.columns:  # Lines may differ.
            row["text"] = next((record[alias] for alias in ALIASES["text"] if alias in record), None)
        if row := finished_row(source, manifest, number, row, cut_to_duration="audio_filepath" in mapping):
            yield row


def finished_row(source: Source, manifest: Path, number: int, row: Row, *, cut_to_duration: bool = False) -> Row:
    """From a line's values under our names. It is empty if the line was rejected."""
    row = row | {name: str(row[name]) for name in _NAMES if row.get(name) is not None}
    if not row.get("path"):
        source.reject(manifest, number, "names no audio file. Add its path, or remove the line.")
        return {}
    try:
        window = _window(row, cut_to_duration=cut_to_duration)
    except (ValueError, TypeError):
        source.reject(manifest, number, "has a time that is no number. Write seconds with a point, as in 1.5.")
        return {}
    return row | {"path": source.locate(row["path"], manifest.parent), "_origin": (manifest, number), "_window": window}


def flat(value: Any) -> Any:
    """Objects stay JSON text, since their keys may differ from line to line."""
    nested = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict | list) for v in value))
    return json.dumps(value, ensure_ascii=False, default=str) if nested else value


def _window(row: Row, *, cut_to_duration: bool) -> Window | None:
    """NeMo cuts a clip to its `duration` even without an offset. Other tables ignore a duration without a start."""
    if not cut_to_duration and {row.get("start"), row.get("end")} <= {None, ""}:
        return None
    times = map(row.get, ("start", "end", "duration"))
    start, end, duration = (None if time is None or time == "" else float(time) for time in times)
    if not all(math.isfinite(seconds or 0) for seconds in (start, end, duration)):
        raise ValueError
    if end is None and duration is not None and (duration or not cut_to_duration):
        end = (start or 0) + duration
    return Window(start or 0, end, rounded=start is None)
