"""From a tarred corpus's rows to its table, which is made once on each host and then mapped."""

import contextlib
import dataclasses
import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from wavefeed.corpus.formats.known import LAYOUTS
from wavefeed.corpus.formats.tarred import TarLayout, named_files
from wavefeed.corpus.manifests import selected
from wavefeed.corpus.parsing.checking import fitted
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.info import DECODERS
from wavefeed.stores.entries import HEADER, PART
from wavefeed.stores.tables.tables import column
from wavefeed.stores.tables.values import listed, texts
from wavefeed.stores.tar_index import INDEX_SUFFIX
from wavefeed.stores.tars import SLOT, TarStore
from wavefeed.system.files import cache_folder, locked
from wavefeed.system.finding import is_pattern
from wavefeed.system.folders import Listed, mapped_file
from wavefeed.system.places import pack_folder
from wavefeed.system.sealed import read_sealed, write_sealed

_CACHE_VERSION = 4  # Raise it whenever a layout would give other rows.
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
        if (table := _mapped(file)) is None:
            table = _table(source, layout)
            with contextlib.suppress(WavefeedError):
                write_sealed(file, table)
    notes = json.loads(table.schema.metadata[b"wavefeed"])
    source.problems[:] = [Problem(*problem) for problem in notes["problems"]]
    source.read_as.update(notes["read_as"], layout=layout.name)
    tars = [(pack_folder(folder), Listed(*each)) for folder, each in notes["tars"]]
    return table.drop_columns(_SLOTS).replace_schema_metadata(), TarStore(tars, column(table, _SLOTS))


def _cache_file(source: Source, layout: TarLayout) -> Path:
    tars, manifests = layout.files(source)
    folders = dict.fromkeys(tar.folder.location for tar in tars)
    indexes = [file for folder in folders for file in source.finder.files_in(folder) if INDEX_SUFFIX in file.name]
    options = layout.name, source.finder.places, source.splits, source.columns, source.encoding, source.on_error
    key = ascii((_CACHE_VERSION, options, tars, manifests, indexes))
    return cache_folder() / "tars" / hashlib.blake2b(key.encode(), digest_size=16).hexdigest() / "table.ipc"


def _mapped(file: Path) -> pa.Table | None:
    with contextlib.suppress(OSError, ValueError):
        return read_sealed(mapped_file(file))
    return None


def _table(source: Source, layout: TarLayout) -> pa.Table:
    rows = [row | {"path": _place(row["_content"])} for row in layout.rows(source)]
    listing = Listing.of_rows(rows)
    places = listing.places.set_column(1, "path", texts([row["path"] for row in rows]))  # A URL is no relative path.
    listing = selected(source, dataclasses.replace(listing, places=places))
    members = listed(listing.hints.get("_content", []))
    faults = {number: member["fault"] for number, member in enumerate(members) if member["fault"]}
    headers = np.array(list(map(_header, members)), HEADER)
    table, entries, _ = fitted(source, listing, np.arange(len(members)), headers, faults)
    members = entries.contents or []
    tars = {tar: number for number, tar in enumerate(dict.fromkeys(member["tar"] for member in members))}
    slots = (
        member | dict(zip(PART.names or (), part, strict=True)) | {"id": name, "tar": tars[member["tar"]]}
        for member, part, name in zip(members, entries.parts.tolist(), table["id"].to_pylist(), strict=True)
    )
    notes = {
        "tars": [(folder.location, file) for folder, file in tars],
        "read_as": source.read_as,
        "problems": list(map(dataclasses.astuple, source.problems)),
    }
    return table.append_column(_SLOTS, pa.array(slots, SLOT)).replace_schema_metadata({"wavefeed": json.dumps(notes)})


def _header(member: Row) -> tuple[int, int, int, int]:
    if member["fault"]:
        return 0, 0, 0, 0
    return member["rate"], member["channels"], member["frames"], DECODERS.index(member["decoder"])


def _place(member: Row) -> str:
    folder, file = member["tar"]
    return str(folder.place(file.name))
