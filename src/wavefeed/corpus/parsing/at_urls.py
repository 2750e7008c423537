"""Listed clips that lie on object storage."""

import io
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.media.decode import probe, within_limits
from wavefeed.media.held import Held
from wavefeed.media.info import DECODERS, BadMediaError, MediaInfo
from wavefeed.media.parquet import Cell
from wavefeed.media.parquet_places import first_value
from wavefeed.media.remote import RemoteFile, RemoteParquet
from wavefeed.stores.entries import HEADER
from wavefeed.stores.tables.values import amended, flags, listed, repeated, typed
from wavefeed.system.finding import files_at
from wavefeed.system.folders import Folder
from wavefeed.system.places import pack_folder, signed
from wavefeed.system.ranges import RangedFile
from wavefeed.system.threads import ordered_map

_FOLDER_HINT = "_folder"
_DURATION_WORDS = ("duration", "length", "seconds", "samples", "frames")
_ROWS_PER_SAMPLE, _FEWEST_SAMPLES, _MOST_SAMPLES = 400, 4, 32
_BUFFER_BYTES = 4096


def are_remote(listing: Listing) -> Flags:
    return ~flags(pc.starts_with(listing.places["path"], "/"))


def with_plain_urls(listing: Listing) -> Listing:
    """URLs as they are usually written, and without their queries, which may be secrets."""
    if not (is_remote := are_remote(listing)).any():
        return listing
    paths = listing.places["path"]
    folders: list[Any] = [None] * len(listing)
    known: dict[tuple[str, str], Folder] = {}
    urls = []
    for row, path in zip(np.flatnonzero(is_remote).tolist(), paths.filter(is_remote).to_pylist(), strict=True):
        address, mark, query = path.partition("?") if path.lower().startswith("http") else (path, "", "")
        parent, _, name = address.rpartition("/")
        if (parent, query) not in known:
            with signed(parent + mark + unquote(query)):
                known[parent, query] = pack_folder(parent)
        folders[row] = known[parent, query]
        urls.append(folders[row].place(name))
    places = listing.places.set_column(1, "path", amended(paths, is_remote, urls))
    return replace(listing, places=places, hints=listing.hints | {_FOLDER_HINT: folders})


def with_remote_files(listing: Listing) -> Listing:
    """Each row that names a URL gets that file as its content."""
    contents = list(listed(listing.hints.get("_content", repeated(None, len(listing)))))
    folders = listed(listing.hints.get(_FOLDER_HINT, []))
    paths = listing.places["path"].to_pylist()
    rows = [row for row, folder in enumerate(folders) if folder and not folder.is_local and contents[row] is None]
    places = [(folders[row], paths[row].rpartition("/")[2]) for row in rows]
    distinct = list(dict.fromkeys(places))
    files = dict(zip(distinct, map(RemoteFile, files_at(distinct)), strict=True))
    for row, place in zip(rows, places, strict=True):
        contents[row] = files[place]
    return replace(listing, hints=listing.hints | {"_content": contents})


def inferred_headers(listing: Listing) -> NDArray[np.void] | None:
    """For audio inside Parquet files: where some clips share one format, and a column gives just their lengths."""
    cells = listed(listing.hints["_content"])
    if not all(isinstance(each, Cell) and isinstance(each.path, RemoteParquet) for each in cells):
        return None
    columns = [_numbers(each) for name, each in listing.columns.items() if _may_be_a_duration(name)]
    columns = [each for each in columns if len(each)]
    firsts = [row for row, cell in enumerate(cells) if cell.row == 0]
    count = int(np.clip(len(cells) // _ROWS_PER_SAMPLE, _FEWEST_SAMPLES, _MOST_SAMPLES))
    if not columns or len(firsts) < _FEWEST_SAMPLES:
        return None
    rows = [firsts[place] for place in np.unique(np.linspace(0, len(firsts) - 1, count, dtype=int))]
    infos = list(ordered_map(_first_header, [cells[row] for row in rows], threads=count, ahead=count))
    formats = {each and (each.rate, each.channels, each.decoder) for each in infos}
    if len(formats) > 1 or not (shared := formats.pop()):
        return None
    rate, channels, decoder = shared
    lengths = [each.frames for each in infos if each]
    for values in columns:
        for unit_frames in (rate, rate / 1000, 1):
            frames = np.rint(exact := values * unit_frames)
            if frames[rows].tolist() == lengths and np.abs(exact - frames).max() < 0.25 and frames.max() < 2**40:
                headers = np.full(len(cells), np.array((rate, channels, 0, DECODERS.index(decoder)), HEADER))
                headers["frames"] = frames
                return headers
    return None


def _may_be_a_duration(name: str) -> bool:
    return any(word in name for word in _DURATION_WORDS)


def _numbers(values: Any) -> NDArray[np.float64]:
    """Empty unless all are numbers above 0."""
    column = typed(values)
    if not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
        return np.empty(0)
    numbers = np.asarray(column, np.float64)
    return numbers if (np.isfinite(numbers) & (numbers > 0)).all() else np.empty(0)


def _first_header(cell: Cell) -> MediaInfo | None:
    assert isinstance(cell.path, RemoteParquet)
    raw = io.BufferedReader(RangedFile(cell.path.file), _BUFFER_BYTES)
    try:
        content = first_value(cell.path.opened(), raw, cell.group, cell.column)
        return within_limits(probe(Held([content], 0, 0))) if content else None
    except (BadMediaError, pa.ArrowException, OSError):
        return None
