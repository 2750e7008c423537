"""The clips that a column holds or names: by their ids, by their paths, or as the bytes of their files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.corpus.parsing.checking import checked, checked_in_memory
from wavefeed.corpus.parsing.conversations import AUDIO_KEYS, MESSAGE_KEYS, conversation_of
from wavefeed.corpus.parsing.layout import Row, Source, Window
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import WavefeedError
from wavefeed.media.held import Held
from wavefeed.media.parquet import Cell, parquet_file
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips
from wavefeed.stores.held import IN_MEMORY
from wavefeed.stores.tables.tags import is_list

_PART = re.compile(r"#t=(\d+\.?\d*),(\d+\.?\d*)?$")  # Seconds, as in the W3C's media fragments.


class ColumnClips(NamedTuple):
    """The `rows` of `clips` that a column stands for, end to end. A column of lists has `counts` for its own rows."""

    clips: Clips
    rows: Integers
    counts: Windows | None


def clips_in_column(clips: Clips, name: str, among: Clips) -> ColumnClips:
    """Any ids are those of the clips `among` these."""
    name = next((key for key in AUDIO_KEYS if key in clips.names), name) if name in MESSAGE_KEYS else name
    if name not in clips.names and _beside(clips, 0, name):
        contents = [_beside(clips, row, name) for row in range(len(clips))]
        if not all(contents):
            raise clips.lacking(contents.index(None), name)
        return _opened(clips, name, contents, np.arange(len(clips)), None)
    values: Any = (
        _in_messages(clips, name) if name in MESSAGE_KEYS else pa.chunked_array(list(clips.column(name).slices()))
    )
    counts = None
    owners = np.arange(len(clips))
    if is_list(values.type):
        counts = Windows(np.asarray(pc.list_value_length(values).fill_null(0), np.int64))
        values = pc.list_flatten(values)
        owners = np.repeat(owners, counts.counts)
    if not len(values):
        raise WavefeedError(f"The column {name!r} has no clip in any row. Fill it, or remove the field.")
    if values.null_count:
        raise clips.lacking(owners[pc.index(values.is_null(), True).as_py()], name)
    if pa.types.is_struct(values.type) or values.type in (pa.binary(), pa.large_binary()):
        held = (Held(values, item, item) for item in range(len(values)))
        return _opened(clips, name, [each.named_path() or each for each in held], owners, counts)
    values = values.cast(pa.string())
    places = pc.index_in(values, pa.concat_arrays(list(among.column("id").slices())))
    if places.null_count == len(places):
        return _opened(clips, name, values.to_pylist(), owners, counts)
    if places.null_count:
        item = pc.index(places.is_null(), True).as_py()
        cause = f"has {values[item].as_py()!r} as its {name}, which is no clip's id"
        raise WavefeedError(f"{clips.describe(owners[item])}: {cause}. Give Audio the corpus that has it as source.")
    named, rows = np.unique(places, return_inverse=True)
    return ColumnClips(among.select(named.astype(np.int64)), rows, counts)


def _in_messages(clips: Clips, name: str) -> pa.ChunkedArray:
    """The files that each row's messages name."""
    paths = []
    for row, turns in enumerate(each for some in clips.column(name).slices() for each in some.to_pylist()):
        try:
            paths.append(conversation_of(turns).paths)
        except ValueError as error:
            raise WavefeedError(f"{clips.describe(row)}: {error}") from error
    return pa.chunked_array([paths], pa.list_(pa.string()))


def _beside(clips: Clips, row: int, name: str) -> Held | Cell | None:
    """Where a table embeds several columns of audio, the others stay where they are, and out of the corpus's table."""
    store, slot = clips.source(row)
    content = entry.content if (entry := store.entry(slot)) else None
    if isinstance(content, Cell):
        if row == 0:
            with parquet_file(content.path) as file:
                if name not in file.schema_arrow.names:
                    return None
        return content._replace(column=name)
    return content.beside(name) if isinstance(content, Held) else None


def _opened(clips: Clips, name: str, items: list[Any], owners: Integers, counts: Windows | None) -> ColumnClips:
    """`items` are paths or embedded files, and `owners` has the row of each."""
    listing = Listing.of_rows(_rows(clips, name, items, owners))
    first = Path(clips.column("path")[0])
    source = Source(first.with_name(f"{first.name} {name}"), (), {}, None, "utf-8", "raise")  # It names the cache.
    check = checked_in_memory if any(isinstance(item, Held) for item in items) else checked
    table, store = check(source, listing)
    return ColumnClips(Clips(table, [store]), np.arange(len(table)), counts)


def _rows(clips: Clips, name: str, items: list[Any], owners: Integers) -> Iterator[Row]:
    ids, paths = (clips.column(column).take(owners).to_pylist() for column in ("id", "path"))
    roots: dict[str, Path] = {}
    for item, clip, own_path in zip(items, ids, paths, strict=True):
        if not isinstance(item, str):
            yield {"id": f"{name} of {clip}", "path": Path(own_path), "_content": item}
            continue
        window = None
        if part := _PART.search(item):
            item = item[: part.start()]
            window = Window(float(part[1]), float(part[2]) if part[2] else None, rounded=True)
        folder = "" if own_path == IN_MEMORY else os.path.dirname(own_path)  # noqa: PTH120
        if folder not in roots and not Path(item).is_absolute():
            roots[folder] = _root_of(item, Path(folder).absolute(), f"Clip {clip} has {item!r} as its {name}")
        yield {"id": f"{name} of {clip}", "path": roots.get(folder, Path()) / item, "_window": window}


def _root_of(relative: str, folder: Path, subject: str) -> Path:
    """A relative path starts at the clip's own folder, at one above it, or at the working directory."""
    roots = {(root / relative).resolve(): root for root in (folder, *folder.parents, Path.cwd())}
    found = [file for file in roots if file.is_file()]
    if len(found) != 1:
        cause = f"could be {found[0]} or {found[1]}" if found else f"is no clip's id, and no file in or above {folder}"
        raise WavefeedError(f"{subject}, which {cause}. Give the column whole paths, with Corpus.with_column.")
    return roots[found[0]]
