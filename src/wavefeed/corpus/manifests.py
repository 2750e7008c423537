"""From a layout's rows to a table of probed files."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed import checks
from wavefeed.corpus.layout import Layout, Row, Source, canonical_split
from wavefeed.corpus.layouts import LAYOUTS
from wavefeed.corpus.stores import Entry, FileStore
from wavefeed.corpus.tables import CORE_COLUMNS, column_of, unique_ids, unknown_split
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import probe
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.parallel import ordered_map, usable_cores

_FILES_PER_JOB = 64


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

    kept: dict[int, MediaInfo] = {}
    jobs = [wanted[first : first + _FILES_PER_JOB] for first in range(0, len(wanted), _FILES_PER_JOB)]
    threads = usable_cores()
    probing = ordered_map(lambda job: {i: _probe(entries[i]) for i in job}, jobs, threads=threads, ahead=2 * threads)
    try:
        for results in probing:
            for index, result in results.items():
                if isinstance(result, Problem):
                    source.report(result)
                else:
                    kept[index] = result
    finally:
        probing.close()

    entries, infos = [entries[index] for index in kept], list(kept.values())
    columns: dict[str, Any] = {
        "id": pa.array([entry.id for entry in entries], pa.string()),
        "path": pa.array([entry.path for entry in entries], pa.string()),
        **{name: pa.array([getattr(info, name) for info in infos], pa.int64()) for name in CORE_COLUMNS[2:]},
    }
    for name in dict.fromkeys(name for row in rows for name in row):
        if name not in columns and name != "_origin":
            columns[name] = column_of(name, [rows[index].get(name) for index in kept])
    return pa.table(columns), FileStore(entries, infos)


def _recognise(source: Source) -> Layout:
    for layout in reversed(LAYOUTS.values()):
        if layout.recognises(source):
            return layout
    number, line = next(source.lines(source.path), (1, ""))
    raise WavefeedError(
        f"{source.path}:{number}: {line[:60]!r} starts no known layout. A list has lines of `audio path|text`; "
        f"a Common Voice file has a tab-separated header with `path` and `sentence`. Layouts: {', '.join(LAYOUTS)}."
    )


def _entries(rows: list[Row]) -> list[Entry]:
    paths = [Path(row["path"]).absolute() for row in rows]
    unnamed = [path.parent for path, row in zip(paths, rows, strict=True) if "id" not in row]
    # Named from the folder that the files share, ids stay the same when the corpus moves.
    shared_parts = len(Path(os.path.commonpath(set(unnamed))).parts) if unnamed else 0
    ids = [
        str(row["id"]) if "id" in row else "/".join([*path.parts[shared_parts:-1], path.stem])
        for path, row in zip(paths, rows, strict=True)
    ]
    origins = [(str(row["_origin"][0]), row["_origin"][1]) if "_origin" in row else None for row in rows]
    return list(map(Entry, unique_ids(ids), map(str, paths), origins))


def _probe(entry: Entry) -> MediaInfo | Problem:
    try:
        entry.path.encode()
        if not Path(entry.path).is_file():
            return entry.problem(
                "does not exist or is not a file. Correct the path, or say where it starts: audio_root."
            )
        return probe(entry.path)
    except UnicodeEncodeError:
        return entry._replace(path=ascii(entry.path)).problem("has a name that is not UTF-8. Rename the file.")
    except BadMediaError as error:
        return entry.problem(error)
    except OSError as error:
        return entry.problem(f"cannot be read ({error.strerror}). Check the path and its permissions.")
