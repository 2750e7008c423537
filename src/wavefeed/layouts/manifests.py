"""From a layout's rows to a table of probed files."""

import contextlib
import dataclasses
import gc
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.errors import Problem, WavefeedError, argument
from wavefeed.layouts.checking import checked
from wavefeed.layouts.known import LAYOUTS
from wavefeed.layouts.layout import LISTED_SUFFIXES, Layout, Source, canonical_split, is_in_split
from wavefeed.layouts.listing import Listing, without_suffixes
from wavefeed.stores.files import FileStore
from wavefeed.tables.tables import unknown_split
from wavefeed.tables.values import by_chunk, coded, kept, numbered_repeats, present, texts

_PLAIN_FOLDERS = ("folder", "midi", "sidecars")
_WITH_MANIFESTS = (
    *("ljspeech", "filelist", "table", "commonvoice", "kaldi", "lhotse", "maestro", "sdb", "exported"),
    "saved_dataset",
)
_MANIFEST_PATTERNS = ("*.csv", "*.tsv", "*.txt", "*.json", "*.jsonl", "*.parquet", "*.tar")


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
    source.layouts.append(layout.name)
    listing = Listing.of_rows(layout.rows(source))
    if layout_name is None and layout.name in ("folder", "table"):
        _note_other_manifests(source, listing.places)
    return checked(source, selected(source, listing))


def selected(source: Source, listing: Listing) -> Listing:
    """The clips that were asked for. Ids come first, so that they do not depend on the split."""
    places = listing.places.set_column(0, "id", _ids(listing.places))
    return _in_split(source, dataclasses.replace(listing, places=places))


def _in_split(source: Source, listing: Listing) -> Listing:
    """The clips that were asked for, with the usual names for their splits."""
    names: list[str | None] = []
    if "split" in listing.columns:
        codes, written = coded(listing.columns["split"])
        names = [canonical_split(str(name or "")) or None for name in written]
        listing = dataclasses.replace(listing, columns=listing.columns | {"split": texts(list(names)).take(codes)})
    if source.split is None or not len(listing):
        return listing
    is_wanted = np.array([is_in_split(name, source.split) for name in names])
    if not is_wanted.any():
        raise unknown_split(source.path, source.split, set(filter(None, names)))
    return listing.kept(is_wanted[codes])


def _note_other_manifests(source: Source, places: pa.Table) -> None:
    """Report manifests that no layout read, or their text and splits would be lost without a word."""
    used = {Path(name) for chunk in places["manifest"].chunks if len(chunk) for name in chunk.dictionary.to_pylist()}
    names = [Path(path).stem for path in places["path"][:50].to_pylist()]
    for file in [file for file in source.files(*_MANIFEST_PATTERNS) if file not in used][:20]:
        if file.suffix.lower() in (".csv", ".tsv", ".jsonl"):
            source.text(file)  # Raises if it is in another encoding.
        head = "\n".join(line for _, line in source.first_lines(file))
        mentions = (re.search(rf"(?<![\w ]){re.escape(name)}(\.\w+\b|[|,;\t])", head) for name in names)
        if not used and (not head or any(mentions)):
            cause = f"may list clips, but was left out. Open it by itself, or give {argument('layout', 'folder')}."
            source.problems.append(Problem(str(file), None, cause))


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
        f"a table has a header with a column such as `path`, or yours as {argument('columns', {'path': 'name'})}. "
        f"Layouts: {', '.join(LAYOUTS)}."
    )


def _ids(places: pa.Table) -> pa.ChunkedArray:
    ids, paths = places["id"], places["path"]
    if ids.null_count:
        # Named from the folder that the files share, ids stay the same when the corpus moves.
        first_and_last = pc.min_max(kept(paths, ~present(ids))).as_py().values()
        shared = len(os.path.commonpath([path.rpartition("/")[0] or "/" for path in first_and_last]).rstrip("/")) + 1
        from_paths = by_chunk(lambda some: without_suffixes(pc.utf8_replace_slice(some, 0, shared, "")), paths)
        ids = from_paths if ids.null_count == len(ids) else pc.coalesce(ids, from_paths)
    return numbered_repeats(ids)
