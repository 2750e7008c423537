"""From a tarred corpus's rows to its table, which is made once on each host and then mapped."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed import __version__
from wavefeed.errors import Problem, WavefeedError
from wavefeed.layouts.known import LAYOUTS
from wavefeed.layouts.layout import Row, Source, canonical_split, is_in_split
from wavefeed.layouts.manifests import _column, _escaped, _frames_of
from wavefeed.layouts.tarred import TarLayout, named_files
from wavefeed.media.info import MediaInfo
from wavefeed.storage.files import atomic_write, cache_folder, locked
from wavefeed.storage.finding import is_pattern
from wavefeed.storage.folders import Listed, mapped_file
from wavefeed.storage.places import pack_folder
from wavefeed.stores.tar_index import INDEX_SUFFIX
from wavefeed.stores.tars import SLOT, TarStore
from wavefeed.tables.tables import CHANNEL_COLUMN, column, unique_ids, unknown_split

_CACHE_VERSION = 1  # Raise it whenever a layout would give other rows.
_SLOTS = "_member"


def tar_layout(source: Source, name: str | None) -> TarLayout | None:
    """The layout, if it is a tarred one. Only those can read a URL or a pattern."""
    if name is not None:
        if isinstance(layout := LAYOUTS.get(str(name)), TarLayout) and layout.files(source).tars:
            return layout
        if isinstance(layout, TarLayout) or is_pattern(source.path):
            raise WavefeedError(f"{source.path}: names no tars in the layout {name}. Check it, or leave that out.")
        return None
    layouts = [] if source.first_audio or not named_files(source) else list(reversed(LAYOUTS.values()))
    for place, layout in enumerate(layouts):
        if isinstance(layout, TarLayout) and layout.recognises(source):
            rivals = (each for each in layouts[:place] if source.finder.is_on_disk and not isinstance(each, TarLayout))
            return None if any(each.recognises(source) for each in rivals) else layout
    if is_pattern(source.path):
        raise WavefeedError(f"{source.path}: names no tars, nor manifests beside them. Join other corpora by a list.")
    return None


def open_tars(source: Source, layout: TarLayout) -> tuple[pa.Table, TarStore]:
    file = _cache_file(source, layout)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(WavefeedError):  # Without a cache, it only takes longer.
            stack.enter_context(locked(file.parent))  # The ranks of a host wait for the first.
        if (table := _mapped(file)) is None:
            table = _table(source, layout)
            with (
                contextlib.suppress(WavefeedError),
                atomic_write(file) as out,
                pa.ipc.new_file(out, table.schema) as to,
            ):
                to.write_table(table)
    notes = json.loads(table.schema.metadata[b"wavefeed"])
    source.problems[:] = [Problem(*problem) for problem in notes["problems"]]
    tars = [(pack_folder(folder), Listed(*listed)) for folder, listed in notes["tars"]]
    return table.drop_columns(_SLOTS).replace_schema_metadata(), TarStore(tars, column(table, _SLOTS))


def _cache_file(source: Source, layout: TarLayout) -> Path:
    tars, manifests = layout.files(source)
    folders = dict.fromkeys(tar.folder.location for tar in tars)
    indexes = [file for folder in folders for file in source.finder.files_in(folder) if INDEX_SUFFIX in file.name]
    options = layout.name, source.finder.places, source.split, source.columns, source.encoding, source.on_error
    key = ascii((_CACHE_VERSION, __version__, options, tars, manifests, indexes))
    return cache_folder() / "tars" / hashlib.blake2b(key.encode(), digest_size=16).hexdigest() / "table.ipc"


def _mapped(file: Path) -> pa.Table | None:
    with contextlib.suppress(OSError, pa.ArrowException):
        return pa.ipc.open_file(mapped_file(file)).read_all()
    return None


def _table(source: Source, layout: TarLayout) -> pa.Table:
    rows = list(layout.rows(source))
    for row, name in zip(rows, unique_ids([_escaped(str(row["id"])) for row in rows]), strict=True):
        row["id"] = name
        if "split" in row:
            row["split"] = canonical_split(str(row["split"] or "")) or None
    wanted = [row for row in rows if source.split is None or is_in_split(row.get("split"), source.split)]
    if rows and not wanted:
        raise unknown_split(source.path, source.split, {row["split"] for row in rows if row.get("split")})
    kept = list(_readable(source, wanted))
    members = [row[_SLOTS] for row in kept]
    tars = {tar: number for number, tar in enumerate(dict.fromkeys(member["tar"] for member in members))}
    columns: dict[str, Any] = {
        "id": pa.array([row["id"] for row in kept], pa.string()),
        "path": pa.array([_place(member) for member in members], pa.string()),
        "rate": pa.array([member["rate"] for member in members], pa.int64()),
        "channels": pa.array([each["channels"] if each["channel"] is None else 1 for each in members], pa.int64()),
        "frames": pa.array([member["count"] for member in members], pa.int64()),
        _SLOTS: pa.array([member | {"tar": tars[member["tar"]]} for member in members], SLOT),
    }
    for name in dict.fromkeys(name for row in rows for name in row):
        if name not in columns and name != "_window":
            columns[name] = _column(name, [row.get(name) for row in kept])
    if all(member["channel"] is None for member in members):
        columns.pop(CHANNEL_COLUMN, None)
    listed = [(folder.location, file) for folder, file in tars]
    notes = {"tars": listed, "problems": list(map(dataclasses.astuple, source.problems))}
    return pa.table(columns, metadata={"wavefeed": json.dumps(notes)})


def _readable(source: Source, rows: list[Row]) -> Iterator[Row]:
    """The good rows, each member with the part of it that its row stands for."""
    for row in rows:
        member, channel = row[_SLOTS], None if row.get(CHANNEL_COLUMN) == "" else row.get(CHANNEL_COLUMN)
        info = MediaInfo(member["rate"], member["channels"], member["frames"], member["decoder"])
        frames = member["fault"] or _frames_of(row.get("_window"), info)
        if not isinstance(frames, str) and channel is not None and channel not in range(info.channels):
            frames = f"has no channel {channel!r}; they count from 0. Correct the number."
        if isinstance(frames, str):
            source.report(Problem(_place(member), None, f"clip {row['id']} {frames}", row["id"]))
            continue
        part = {"first_frame": frames.start, "count": len(frames), "is_part": len(frames) != info.frames}
        yield row | {_SLOTS: member | part | {"id": row["id"], "channel": None if channel is None else int(channel)}}


def _place(member: Row) -> str:
    folder, file = member["tar"]
    return _escaped(folder.place(file.name))
