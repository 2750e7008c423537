"""Lhotse's manifests: recordings with supervisions, or simple cuts. A row is a supervision, where there are any."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.formats import lhotse_columns
from wavefeed.corpus.parsing import json_lines, pipes
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.delimited import column_name
from wavefeed.corpus.parsing.layout import Layout, Row, Source, Window
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import Problem, WavefeedError
from wavefeed.stores.perturbed import SPEED_COLUMN, VOLUME_COLUMN
from wavefeed.stores.tables.events import events_of, free_name, within_rows
from wavefeed.stores.tables.tables import CHANNEL_COLUMN, CORE_COLUMNS
from wavefeed.stores.tables.values import grouped, repeated, texts

_PATTERNS = ("*.json", "*.jsonl", "*.json.gz", "*.jsonl.gz")
_ALIGNMENTS = {"word": "words", "phone": "phones"}
_OWN_COLUMNS = (*CORE_COLUMNS, "start", "end", "recording", CHANNEL_COLUMN, SPEED_COLUMN, VOLUME_COLUMN)
_MOST_SPEED, _MOST_VOLUME = 10, 1000
_OFF_GRID = 0.01234  # Keeps round times from the point where a rounding error would tip them.
_FIELDS = {"path": "sources", "text": "text", "speaker": "speaker", "start": "start", "end": "start + duration"}
_MARKS = {"cuts": '"supervisions"', "recordings": '"sources"', "supervisions": '"recording_id"'}


class _UnusableError(Exception):
    pass


class Lhotse(Layout):
    name = "lhotse"

    def recognises(self, source: Source) -> bool:
        return bool(_by_kind(source, _candidates(source, source.path)))

    def rows(self, source: Source) -> Iterable[Row]:
        source.refuse_columns("in Lhotse's format")
        found = _by_kind(source, _candidates(source, source.path))
        kind = next((kind for kind in ("cuts", "supervisions", "recordings") if kind in found), None)
        named = {file: split for files in found.values() for file, split in source.splits_named_by(files).items()}
        if kind is None or (len(found[kind]) > 1 and not all(map(named.get, found[kind]))):
            listed = ", ".join(file.name for file in found.get(kind or "", []))
            raise WavefeedError(f"{source.path}: holds no Lhotse manifest, or several ({listed}). Open one, or a list.")
        splits = [named[file] for file in found[kind]]
        for file, split in named.items():
            if split and all(splits) and split not in splits:
                cause = f"is a split without {kind}, and was left out. Open it by itself."
                source.problems.append(Problem(str(file), None, cause))
        nearby = []
        if kind == "supervisions":
            nearby = _by_kind(source, _candidates(source, found[kind][0].parent)).get("recordings", [])
        manifests = {manifest: _with_recordings(manifest, nearby) for manifest in found[kind]}
        source.read_as.update(_FIELDS if kind != "recordings" else {"path": _FIELDS["path"]})
        try:
            listing = lhotse_columns.listing(source, kind, manifests)
        except json_lines.IrregularError:
            listing = Listing.of_rows(_rows(source, kind, manifests))
        return _without_repeats(listing) if kind == "cuts" else listing


def _without_repeats(listing: Listing) -> Listing:
    """`cut_into_windows` gives a supervision to each window that it overlaps, but it is one utterance."""
    if grouped(listing.places["id"].fill_null(""))[1].all():
        return listing
    milliseconds = [np.rint(listing.windows[name] * 1000 + _OFF_GRID) for name in ("start_seconds", "end_seconds")]
    parts = [*(listing.places[name] for name in ("id", "path", "manifest")), *map(pa.array, milliseconds)]
    parts.append(texts(listing.columns.get(CHANNEL_COLUMN, repeated(None, len(listing)))))
    keys = pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "\n", null_handling="replace")
    return listing.kept(grouped(keys)[1])


def _rows(source: Source, kind: str, manifests: dict[Path, list[Path]]) -> Iterator[Row]:
    for manifest, split in source.splits_named_by(list(manifests)).items():
        recordings = _recordings(source, manifests[manifest])
        for number, record in json_lines.objects_or_items(source, manifest):
            try:
                rows = [_row(source, manifest, *parts) for parts in _utterances(kind, record, recordings)]
            except _UnusableError as error:
                source.reject(manifest, number, f"{record.get('id')!r} {error}")
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
                source.reject(manifest, number, f"is not as Lhotse writes {kind} ({error!r}). Write it again.")
            else:
                yield from (split | row | {"_origin": (manifest, number)} for row in rows)


def _with_recordings(supervisions: Path, files: list[Path]) -> list[Path]:
    """The manifest with the same name if there is one, since ids may start anew in each split."""
    return [file for file in files if file.name == supervisions.name.replace("supervisions", "recordings")] or files


def _recordings(source: Source, files: list[Path]) -> dict[str, Row]:
    recordings: dict[str, Row] = {}
    for file in files:
        for number, record in json_lines.objects_or_items(source, file):
            if recordings.setdefault(str(record.get("id")), record) != record:
                raise WavefeedError(f"{file}:{number}: another recording has the id {record.get('id')!r}. Rename one.")
    return recordings


def _candidates(source: Source, path: Path) -> list[Path]:
    if path.is_dir():
        return source.files(*_PATTERNS, folder=path)
    return [path] * any(map(Path(path.name.lower()).match, _PATTERNS))


def _by_kind(source: Source, files: list[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for file in files[:256]:  # A folder with more holds a file for each clip.
        head = "".join(line for _, line in source.first_lines(file))
        kinds = [kind for kind, mark in _MARKS.items() if mark in head]
        if kinds and '"duration"' in head and '"id"' in head and '"audio_filepath"' not in head:
            found.setdefault(kinds[0], []).append(file)
    return found


def _utterances(kind: str, record: Row, recordings: dict[str, Row]) -> list[tuple[Row, Row, float]]:
    """For each: its recording, what describes it, and the time in the recording from which that counts."""
    if kind == "recordings":
        return [(record, {"id": record["id"]}, 0)]
    if kind == "supervisions":
        name = record["recording_id"]
        if str(name) not in recordings:
            raise _UnusableError(f"needs the missing recording {name!r}. Put its manifest beside this.")
        return [(recordings[str(name)], record, 0)]
    if "recording" not in record:
        raise _UnusableError("is a mixed cut, or one without audio. Save it as audio with Lhotse's save_audios.")
    own = {name: record.get(name) for name in ("id", "duration", "channel", "custom")}
    described = [
        {"channel": own["channel"]} | each | {"custom": (own["custom"] or {}) | (each.get("custom") or {})}
        for each in record.get("supervisions", [])
    ]
    return [(record["recording"], each, record["start"]) for each in described or [own]]


def _row(source: Source, manifest: Path, recording: Row, described: Row, offset_seconds: float) -> Row:
    speed, volume = _factors(recording.get("transforms") or [])
    wanted = described.get("channel")
    wanted = [each for part in recording["sources"] for each in part["channels"]] if wanted is None else wanted
    wanted = wanted if isinstance(wanted, list) else [wanted]
    parts = [part for part in recording["sources"] if set(wanted) <= set(part["channels"])]
    if not parts or 1 < len(wanted) < len(parts[0]["channels"]):
        raise _UnusableError("takes its channels from several files, or some of one. Save it as audio.")
    place: Any = {"file": lambda text: (text, None), "command": pipes.piped_file}.get(parts[0]["type"])
    if place is None or (place := place(parts[0]["source"])) is None:
        raise _UnusableError(pipes.REFUSAL if parts[0]["type"] == "command" else "is not in a file. Save it as audio.")
    channel = parts[0]["channels"].index(wanted[0]) if len(wanted) < len(parts[0]["channels"]) else place[1]
    row: Row = {name: str(described[name]) for name in lhotse_columns.LABELS if described.get(name) is not None}
    row = _custom(described) | row | ({SPEED_COLUMN: speed, VOLUME_COLUMN: volume} if (speed, volume) != (1, 1) else {})
    if "duration" in described:
        start = offset_seconds + described.get("start", 0)
        if not math.isfinite(end := start + described["duration"]):
            raise ValueError("a time is not finite")
        row |= {"recording": str(recording["id"]), "start": float(start), "end": float(end)}
        row["_window"] = Window(start * speed, end * speed)
        for kind, items in (described.get("alignment") or {}).items():
            with contextlib.suppress(LookupError, TypeError, ValueError):  # Only a task that wants them should fail.
                row[free_name(_ALIGNMENTS.get(kind, kind))] = _alignment(
                    items, start, described["duration"], offset_seconds
                )
    return row | {"path": source.locate(place[0], manifest.parent), "audio_channel": channel}


def _factors(transforms: list[Row]) -> tuple[float, float]:
    """Of speed and of volume. Resampling moves no time, and the rate is a task's to choose."""
    if names := [each["name"] for each in transforms if each["name"] not in ("Resample", "Speed", "Volume")]:
        raise _UnusableError(f"has transforms ({', '.join(names)}). Use effects instead, or save it as audio.")
    speed, volume = (
        math.prod(float(each["kwargs"]["factor"]) for each in transforms if each["name"] == name)
        for name in ("Speed", "Volume")
    )
    if not (1 / _MOST_SPEED <= speed <= _MOST_SPEED and abs(volume) <= _MOST_VOLUME):
        raise _UnusableError(f"is changed over {_MOST_SPEED}-fold in speed, or {_MOST_VOLUME}-fold in volume. Mend it.")
    return float(speed), float(volume)


def _custom(described: Row) -> Row:
    """The plain values under `custom`, less any that would be taken for our own columns."""
    values = {column_name(name): each for name, each in (described.get("custom") or {}).items()}
    text = next(({"text": values[name]} for name in ALIASES["text"] if isinstance(values.get(name), str)), {})
    plain = {name: each for name, each in values.items() if isinstance(each, str | int | float)}
    return {name: each for name, each in plain.items() if name not in _OWN_COLUMNS} | text


def _alignment(items: list[Any], start: float, seconds: float, cut_start: float) -> pa.StructArray:
    """Lhotse counts these times from the recording's start, even in a cut. Some recipes count from the cut's."""
    fields = [
        [each[name] for name in ("symbol", "start", "duration")] if isinstance(each, dict) else each for each in items
    ]
    fields = [each for each in fields if each[0] not in ("", "<eps>")]
    starts, durations = (np.array([each[place] for each in fields], float) for place in (1, 2))
    if not (durations >= 0).all() or not np.isfinite(starts + durations).all():
        raise ValueError("a time is negative or not finite")

    def inside(first: float) -> int:
        middles = starts + durations / 2 - first
        return int(((middles >= 0) & (middles <= seconds)).sum())

    first = max((start, start - cut_start), key=inside)
    events = events_of(starts - first, starts + durations - first, [str(each[0]) for each in fields])
    return within_rows(events, np.array([[0, len(events)]]), np.zeros(1), np.array([float(seconds)]), [False]).values
