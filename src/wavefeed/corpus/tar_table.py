"""From a tarred corpus's rows to its table, which is made once, or fetched, and then mapped."""

import contextlib
import dataclasses
import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from wavefeed.corpus.formats.known import LAYOUTS
from wavefeed.corpus.formats.members import MEMBER_COLUMN, Members
from wavefeed.corpus.formats.tarred import TarLayout, named_files
from wavefeed.corpus.manifests import selected
from wavefeed.corpus.parsing.checking import fitted
from wavefeed.corpus.parsing.layout import Source
from wavefeed.errors import Problem, WavefeedError
from wavefeed.stores.entries import HEADER, PART
from wavefeed.stores.tables.column import Column
from wavefeed.stores.tables.tables import column
from wavefeed.stores.tar_index import INDEX_SUFFIX
from wavefeed.stores.tars import MEMBER, TarStore
from wavefeed.system.collecting import collector_paused
from wavefeed.system.files import atomic_write, cache_folder, locked
from wavefeed.system.finding import is_pattern
from wavefeed.system.folders import Folder, Listed, mapped_file
from wavefeed.system.places import pack_folder
from wavefeed.system.remote import RemoteFolder
from wavefeed.system.sealed import read_sealed, write_sealed

TABLE_SUFFIX = ".wavefeed-table"

_CACHE_VERSION = 6  # Raise it whenever a layout would give other rows.
_SLOTS = "_content"  # A name that no column can have.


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
        if (table := _mapped(file)) is None and (table := _fetched(source, layout, file)) is None:
            table = _table(source, layout)
            with contextlib.suppress(WavefeedError):
                write_sealed(file, table)
                table = _mapped(file) or table  # Then it takes none of our own memory.
    notes = json.loads(table.schema.metadata[b"wavefeed"])
    source.problems[:] = [Problem(*problem) for problem in notes["problems"]]
    source.read_as.update(notes["read_as"], layout=layout.name)
    tars = [(pack_folder(folder), Listed(*each)) for folder, each in notes["tars"]]
    store = TarStore(tars, column(table, _SLOTS), Column(table["id"], None))
    return table.drop_columns(_SLOTS).replace_schema_metadata(), store


def store_table(source: Source, layout: TarLayout) -> pa.Table:
    """Write the table beside the tars, unless it is there. Raises for a bad row."""
    folder, name = _stored_place(source, layout)
    table = _table(source, layout)
    if folder.status(name) is None:
        with folder.editing(name) as file:
            write_sealed(file, table, durable=True)
    return table


def _key(source: Source, layout: TarLayout, *others: object) -> str:
    options = (
        layout.name,
        source.finder.root,
        source.splits,
        source.split_from,
        source.pattern,
        source.columns,
        source.encoding,
    )
    key = ascii((_CACHE_VERSION, options, layout.files(source), others))
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest()


def _cache_file(source: Source, layout: TarLayout) -> Path:
    folders = dict.fromkeys(tar.folder.location for tar in layout.files(source).tars)
    indexes = [file for folder in folders for file in source.finder.files_in(folder) if INDEX_SUFFIX in file.name]
    return cache_folder() / "tars" / _key(source, layout, source.finder.places, source.on_error, indexes) / "table.ipc"


def _stored_place(source: Source, layout: TarLayout) -> tuple[Folder, str]:
    """Its name holds for just these files as they are now, so a table is never stale."""
    return layout.files(source).tars[0].folder, _key(source, layout) + TABLE_SUFFIX


def _fetched(source: Source, layout: TarLayout, file: Path) -> pa.Table | None:
    """The table that is stored beside the tars, if there is a sound one."""
    folder, name = _stored_place(source, layout)
    if not isinstance(folder, RemoteFolder):
        return _mapped(Path(folder.place(name)))
    for stored in source.finder.optional(folder.place(name)):
        assert stored.status is not None
        with contextlib.suppress(WavefeedError), atomic_write(file, durable=False) as out:
            out.writelines(folder.chunks(name, stored.status.bytes))
    return _mapped(file)


def _mapped(file: Path) -> pa.Table | None:
    with contextlib.suppress(OSError, ValueError):
        return read_sealed(mapped_file(file))
    return None


@collector_paused()
def _table(source: Source, layout: TarLayout) -> pa.Table:
    layout.collect(source, members := Members(source))
    listing = selected(source, members.listing(finds_numbers=layout.finds_numbers))
    numbers = np.asarray(listing.columns[MEMBER_COLUMN], np.int64)
    records = members.records()
    headers = np.empty(len(numbers), HEADER)
    for name in HEADER.names or ():
        headers[name] = records[name][numbers]
    table, entries, _ = fitted(source, listing, numbers, headers, members.faults)
    numbers = np.asarray(table[MEMBER_COLUMN], np.int64)
    fields = {name: records[name][numbers] for name in MEMBER.names or ()}
    fields |= {name: np.ascontiguousarray(entries.parts[name]) for name in PART.names or ()}
    notes = {
        "tars": [(folder.location, file) for folder, file in members.tars],
        "read_as": source.read_as,
        "problems": list(map(dataclasses.astuple, source.problems)),
    }
    slots = pa.StructArray.from_arrays(list(map(pa.array, fields.values())), list(fields))
    table = table.drop_columns(MEMBER_COLUMN).append_column(_SLOTS, slots).combine_chunks()
    return table.replace_schema_metadata({"wavefeed": json.dumps(notes)})
