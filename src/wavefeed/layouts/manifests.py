"""From a layout's rows to a table of probed files."""

import contextlib
import dataclasses
import gc
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed import checks
from wavefeed.errors import Problem, WavefeedError
from wavefeed.layouts.known import LAYOUTS
from wavefeed.layouts.layout import LISTED_SUFFIXES, Layout, Row, Source, Window, canonical_split, is_in_split
from wavefeed.layouts.walking import Spellings
from wavefeed.media.info import MediaInfo
from wavefeed.stores.files import FileStore
from wavefeed.stores.probing import MISSING, Prober, Request
from wavefeed.stores.store import Entry
from wavefeed.tables.tables import CHANNEL_COLUMN, column_of, unique_ids, unknown_split

_DIRECTIONS = ("_origin", "_content", "_decoder", "_window", "_any_suffix")  # Keys of a row that are no columns.
_PLAIN_FOLDERS = ("folder", "midi", "sidecars")
_WITH_MANIFESTS = ("ljspeech", "filelist", "table", "commonvoice", "kaldi", "lhotse", "maestro", "sdb", "exported")
_MANIFEST_PATTERNS = ("*.csv", "*.tsv", "*.txt", "*.json", "*.jsonl", "*.parquet", "*.tar")
_ROUNDING_SECONDS = 0.1
_OVERSHOOT_SECONDS = 0.5  # As in Kaldi.


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause garbage collection, which would take a third of the time, though rows hold no reference cycles."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@_collector_paused()
def open_files(source: Source, layout_name: str | None) -> tuple[pa.Table, FileStore]:
    if layout_name is None:
        layout, source = _recognise(source)
    else:
        layout = LAYOUTS[checks.choice("layout", layout_name, LAYOUTS)]
    rows = list(layout.rows(source))
    if layout_name is None and layout.name in ("folder", "table"):
        _note_other_manifests(source, rows)
    entries = _entries(rows)
    for row in rows:
        if "split" in row:
            row["split"] = canonical_split(str(row["split"] or "")) or None
    split = source.split
    wanted = [index for index, row in enumerate(rows) if split is None or is_in_split(row.get("split"), split)]
    if rows and not wanted:
        raise unknown_split(source.path, source.split, {row["split"] for row in rows if row.get("split")})
    kept = dict(_readable(source, rows, entries, wanted))
    entries, infos = [clip[0] for clip in kept.values()], [clip[1] for clip in kept.values()]
    channels = [info.channels if entry.channel is None else 1 for entry, info, _ in kept.values()]
    columns: dict[str, Any] = {
        "id": pa.array([entry.id for entry in entries], pa.string()),
        "path": pa.array([entry.path for entry in entries], pa.string()),
        "rate": pa.array([info.rate for info in infos], pa.int64()),
        "channels": pa.array(channels, pa.int64()),
        "frames": pa.array([clip[2] for clip in kept.values()], pa.int64()),
    }
    for name in dict.fromkeys(name for row in rows for name in row):
        if name not in columns and name not in _DIRECTIONS:
            columns[name] = _column(name, [rows[index].get(name) for index in kept])
    if all(entry.channel is None for entry in entries):
        columns.pop(CHANNEL_COLUMN, None)
    return pa.table(columns), FileStore(entries, infos)


def _readable(
    source: Source, rows: list[Row], entries: list[Entry], wanted: list[int]
) -> Iterator[tuple[int, tuple[Entry, MediaInfo, int]]]:
    """Each good row's number, with its entry, its file's header and its own count of frames."""

    def request(entry: Entry, row: Row) -> Request:
        return entry.path, entry.content or entry.path, row.get("_decoder")

    prober, spellings = Prober(source.path), Spellings()
    with contextlib.closing(prober.probed([request(entries[index], rows[index]) for index in wanted])) as results:
        for index, info in zip(wanted, results, strict=True):
            entry, row = entries[index], rows[index]
            if info == MISSING and (other := spellings.on_disk(Path(entry.path), any_suffix="_any_suffix" in row)):
                entry = entry._replace(path=str(other))
                (info,) = prober.probed([request(entry, row)])
            frames = info if isinstance(info, str) else _frames_of(row.get("_window"), info)
            if isinstance(info, str) or isinstance(frames, str):
                source.report(entry._replace(path=_escaped(entry.path)).problem(frames))
            elif info.channels == info.frames == 0:
                source.problems.append(entry.problem("has no notes, and was left out."))
            elif (channel := row.get(CHANNEL_COLUMN)) not in (None, "") and channel not in range(info.channels):
                source.report(entry.problem(f"has no channel {channel!r}; they count from 0. Correct the number."))
            else:
                is_part, channel = len(frames) != info.frames, None if channel in (None, "") else int(channel)
                if is_part or channel is not None:
                    entry = entry._replace(first_frame=frames.start, is_part=is_part, channel=channel)
                yield index, (entry, info, len(frames))
    prober.save()


def _note_other_manifests(source: Source, rows: list[Row]) -> None:
    """Report manifests that no layout read, or their text and splits would be lost without a word."""
    used = {row["_origin"][0] for row in rows if "_origin" in row}
    names = [Path(row["path"]).stem for row in rows[:50]]
    for file in [file for file in source.files(*_MANIFEST_PATTERNS) if file not in used][:20]:
        if file.suffix.lower() in (".csv", ".tsv", ".jsonl"):
            source.text(file)  # Raises if it is in another encoding.
        head = "\n".join(line for _, line in source.first_lines(file))
        mentions = (re.search(rf"(?<![\w ]){re.escape(name)}(\.\w+\b|[|,;\t])", head) for name in names)
        if not used and (not head or any(mentions)):
            cause = 'may list clips, but was left out. Open it by itself, or give layout="folder".'
            source.problems.append(Problem(str(file), None, cause))


def _column(name: str, values: list[Any]) -> pa.Array:
    """As text where the lines of a manifest disagree on the type."""
    try:
        return column_of(name, values)
    except WavefeedError:
        return column_of(name, [None if value is None else _escaped(str(value)) for value in values])


def _escaped(text: str) -> str:
    """With backslash escapes for what UTF-8 cannot hold, such as the stray bytes of a file name."""
    return text.encode(errors="backslashreplace").decode()


def _frames_of(window: Window | None, info: MediaInfo) -> range | str:
    """The frames that a row stands for, or what is wrong with its times."""
    if window is None or info.rate == 0:
        return range(info.frames)
    seconds = info.frames / info.rate
    start, end = window.start_seconds, seconds if window.end_seconds is None else window.end_seconds
    if window.rounded and end > seconds - _ROUNDING_SECONDS:
        end = seconds if end < seconds + _OVERSHOOT_SECONDS else end
    if not (0 <= start < min(end, seconds) and end <= seconds + _OVERSHOOT_SECONDS):
        return f"lasts {seconds:.3f} s, so it has no part from {start:g} to {end:g} s. Correct the times, in seconds."
    return range(round(start * info.rate), min(info.frames, round(end * info.rate)))


def _recognise(source: Source) -> tuple[Layout, Source]:
    """A folder that only wraps another, as archives unpack, has that one's layout."""
    for layout in reversed(LAYOUTS.values()):
        if layout.recognises(source):
            files, folders = source.children(source.path)
            is_wrapper = layout.name in _PLAIN_FOLDERS and len(folders) == 1
            if is_wrapper and not any(name.lower().endswith(LISTED_SUFFIXES) for name in files):
                inner = _recognise(dataclasses.replace(source, path=source.path / folders[0]))
                if inner[0].name in _WITH_MANIFESTS:
                    return inner
            return layout, source
    number, line = next(source.lines(source.path), (1, ""))
    raise WavefeedError(
        f"{source.path}:{number}: {line[:60]!r} starts no known layout. A list has lines of `audio path|text`; "
        f"a table has a header with a column such as `path`, or yours as columns={{'path': name}}. "
        f"Layouts: {', '.join(LAYOUTS)}."
    )


def _entries(rows: list[Row]) -> list[Entry]:
    here = os.getcwd().rstrip("/")  # noqa: PTH109  # Plain text is several times quicker than pathlib.
    paths = [path if path.startswith("/") else f"{here}/{path}" for path in (str(row["path"]) for row in rows)]
    unnamed = {path.rpartition("/")[0] or "/" for path, row in zip(paths, rows, strict=True) if not row.get("id")}
    # Named from the folder that the files share, ids stay the same when the corpus moves.
    shared = len(os.path.commonpath(unnamed).rstrip("/")) + 1 if unnamed else 0
    ids = [str(row.get("id") or os.path.splitext(path[shared:])[0]) for path, row in zip(paths, rows, strict=True)]  # noqa: PTH122
    origins = [(str(row["_origin"][0]), row["_origin"][1]) if "_origin" in row else None for row in rows]
    contents = (row.get("_content") for row in rows)
    return list(map(Entry, unique_ids(list(map(_escaped, ids))), paths, origins, contents))
