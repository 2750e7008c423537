"""Lhotse's usual manifests, read by column: JSON Lines in which each recording is one file with one channel."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.json_lines import IrregularError
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.corpus.parsing.listing import WINDOW, Listing, located
from wavefeed.stores.tables.values import grouped, present, repeated

LABELS = ("id", "text", "speaker", "language", "gender")

_SOURCE = pa.struct({"type": pa.string(), "channels": pa.list_(pa.int64()), "source": pa.string()})
_RECORDING = {"id": pa.string(), "sources": pa.list_(_SOURCE), "transforms": pa.null()}
_SPAN = {"start": pa.float64(), "duration": pa.float64(), "channel": pa.int64()}
_READ_BY_ROW = {"alignment": pa.null(), "custom": pa.null()}  # A line with any value here does not fit.
_SUPERVISION = dict.fromkeys(LABELS, pa.string()) | _SPAN | _READ_BY_ROW
_SCHEMAS = {
    "recordings": _RECORDING,
    "supervisions": _SUPERVISION | {"recording_id": pa.string()},
    "cuts": {"id": pa.string(), "recording": pa.struct(_RECORDING), "supervisions": pa.list_(pa.struct(_SUPERVISION))}
    | _SPAN
    | {"custom": pa.null()},
}


def listing(source: Source, kind: str, manifests: dict[Path, list[Path]]) -> Listing:
    """From each manifest, and those that hold its recordings. Raises `IrregularError` before it reports anything."""
    tables = {manifest: _clips(source, kind, manifest, others) for manifest, others in manifests.items()}
    splits = source.splits_named_by(list(manifests))
    return Listing.joined([_listing(source, manifest, splits[manifest], clips) for manifest, clips in tables.items()])


def _clips(source: Source, kind: str, manifest: Path, others: list[Path]) -> pa.Table:
    """`line`, `path`, the labels, and unless they are whole recordings `recording`, `start` and `end`."""
    table = _read(source, kind, manifest)
    if kind == "recordings":
        return _files(table).select(["id", "path"]).append_column("line", table["line"])
    if kind == "supervisions":
        _require(len(others) > 0)
        files = pa.concat_tables(_files(_read(source, "recordings", other)) for other in others)
        _require(grouped(files["id"])[1].all())
        return _described(table, files.take(pc.index_in(table["recording_id"], files["id"])), table["start"])
    files = _files(_fields(table["recording"]))
    counts = pc.list_value_length(table["supervisions"])
    if _all(pc.equal(counts, 0)):
        return _described(table, files, table["start"])
    _require(_all(pc.greater(counts, 0)))
    cuts = np.repeat(np.arange(len(table)), counts)
    supervisions = _fields(pc.list_flatten(table["supervisions"])).append_column("line", table["line"].take(cuts))
    return _described(supervisions, files.take(cuts), pc.add(table["start"].take(cuts), supervisions["start"]))


def _read(source: Source, kind: str, manifest: Path) -> pa.Table:
    _require(source.first_line(manifest).startswith("{"))
    return json_lines.chosen_fields(source, manifest, pa.schema(_SCHEMAS[kind]))


def _files(recordings: pa.Table) -> pa.Table:
    _require(_all(pc.equal(pc.list_value_length(recordings["sources"]), 1)))
    sources = _fields(pc.list_flatten(recordings["sources"]))
    _require(_all(pc.equal(sources["type"], "file")) and _all(pc.equal(pc.list_value_length(sources["channels"]), 1)))
    files = pa.table(
        {"id": recordings["id"], "path": sources["source"], "channel": pc.list_flatten(sources["channels"])}
    )
    _require(not any(column.null_count for column in files.columns))
    return files


def _described(spans: pa.Table, files: pa.Table, start: pa.ChunkedArray) -> pa.Table:
    end = pc.add(start, spans["duration"])
    _require(_all(pc.equal(spans["channel"], files["channel"])) and _all(pc.is_finite(end)))
    labels = {name: spans[name] for name in LABELS if name in spans.column_names}
    place = {"line": spans["line"], "path": files["path"]}
    return pa.table(labels | place | {"recording": files["id"], "start": start, "end": end})


def _listing(source: Source, manifest: Path, split: Row, clips: pa.Table) -> Listing:
    columns = {name: repeated(value, len(clips)) for name, value in split.items()}
    firsts = {name: has.argmax() for name in clips.column_names if (has := present(clips[name])).any()}
    columns |= {name: clips[name] for name in sorted(firsts, key=firsts.__getitem__) if name != "line"}
    columns["path"] = located(source, clips["path"], manifest.parent)
    windows = None
    if "start" in columns:
        windows = np.zeros(len(clips), WINDOW)
        windows["start_seconds"] = clips["start"]
        windows["end_seconds"] = clips["end"]
    return Listing.of_lines(manifest, np.asarray(clips["line"]), columns, windows)


def _fields(structs: pa.ChunkedArray) -> pa.Table:
    return pa.table(structs.flatten(), structs.type.names)


def _all(booleans: pa.ChunkedArray) -> bool:
    """Null counts as false."""
    return bool(pc.all(booleans, skip_nulls=False).as_py())


def _require(condition: object) -> None:
    if not condition:
        raise IrregularError
