"""From a layout's rows to a table of probed files."""

import contextlib
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed import checks
from wavefeed.corpus.layout import Layout, Row, Source, Window, canonical_split
from wavefeed.corpus.layouts import LAYOUTS
from wavefeed.corpus.probing import probed
from wavefeed.corpus.stores import Entry, FileStore
from wavefeed.corpus.tables import column_of, unique_ids, unknown_split
from wavefeed.errors import WavefeedError
from wavefeed.media.info import MediaInfo

_DIRECTIONS = ("_origin", "_content", "_decoder", "_window")  # Keys of a row that are no columns.
_ROUNDING_SECONDS = 0.1
_OVERSHOOT_SECONDS = 0.5  # As in Kaldi.


def open_files(source: Source, layout_name: str | None) -> tuple[pa.Table, FileStore]:
    layout = _recognise(source) if layout_name is None else LAYOUTS[checks.choice("layout", layout_name, LAYOUTS)]
    rows = list(layout.rows(source))
    entries = _entries(rows)
    for row in rows:
        if row.get("split"):
            row["split"] = canonical_split(row["split"])
    wanted = [index for index, row in enumerate(rows) if source.split in (None, row.get("split"))]
    if rows and not wanted:
        raise unknown_split(source.path, source.split, {row["split"] for row in rows if row.get("split")})

    kept: dict[int, tuple[Entry, MediaInfo, int]] = {}
    with contextlib.closing(
        probed([(entries[i].content or entries[i].path, rows[i].get("_decoder")) for i in wanted])
    ) as results:
        for index, info in zip(wanted, results, strict=True):
            entry = entries[index]
            frames = info if isinstance(info, str) else _frames_of(rows[index].get("_window"), info)
            if isinstance(frames, str):
                source.report(
                    entry._replace(path=entry.path.encode(errors="backslashreplace").decode()).problem(frames)
                )
            elif isinstance(info, MediaInfo) and info.channels == info.frames == 0:
                source.problems.append(entry.problem("has no notes, and was left out."))
            elif not isinstance(info, str):
                kept[index] = entry._replace(first_frame=frames.start), info, len(frames)

    entries, infos = [clip[0] for clip in kept.values()], [clip[1] for clip in kept.values()]
    columns: dict[str, Any] = {
        "id": pa.array([entry.id for entry in entries], pa.string()),
        "path": pa.array([entry.path for entry in entries], pa.string()),
        "rate": pa.array([info.rate for info in infos], pa.int64()),
        "channels": pa.array([info.channels for info in infos], pa.int64()),
        "frames": pa.array([clip[2] for clip in kept.values()], pa.int64()),
    }
    for name in dict.fromkeys(name for row in rows for name in row):
        if name not in columns and name not in _DIRECTIONS:
            columns[name] = _column(name, [rows[index].get(name) for index in kept])
    return pa.table(columns), FileStore(entries, infos)


def _column(name: str, values: list[Any]) -> pa.Array:
    """As text where the lines of a manifest disagree on the type."""
    try:
        return column_of(name, values)
    except WavefeedError:
        return column_of(name, [None if value is None else str(value) for value in values])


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


def _recognise(source: Source) -> Layout:
    for layout in reversed(LAYOUTS.values()):
        if layout.recognises(source):
            return layout
    number, line = next(source.lines(source.path), (1, ""))
    raise WavefeedError(
        f"{source.path}:{number}: {line[:60]!r} starts no known layout. A list has lines of `audio path|text`; "
        f"a table has a header with a column such as `path`, or yours as columns={{'path': name}}. "
        f"Layouts: {', '.join(LAYOUTS)}."
    )


def _entries(rows: list[Row]) -> list[Entry]:
    paths = [Path(row["path"]).absolute() for row in rows]
    unnamed = [path.parent for path, row in zip(paths, rows, strict=True) if not row.get("id")]
    # Named from the folder that the files share, ids stay the same when the corpus moves.
    shared_parts = len(Path(os.path.commonpath(set(unnamed))).parts) if unnamed else 0
    ids = [
        str(row["id"]) if row.get("id") else "/".join([*path.parts[shared_parts:-1], path.stem])
        for path, row in zip(paths, rows, strict=True)
    ]
    origins = [(str(row["_origin"][0]), row["_origin"][1]) if "_origin" in row else None for row in rows]
    return list(map(Entry, unique_ids(ids), map(str, paths), origins, (row.get("_content") for row in rows)))
