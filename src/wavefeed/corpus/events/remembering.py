"""Events that were matched to a large corpus's rows, kept in the cache so that the next start only maps them."""

import contextlib
import dataclasses
import json
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from wavefeed.corpus import in_memory
from wavefeed.corpus.events.marks import Reading
from wavefeed.corpus.events.matching import Matched, matched
from wavefeed.corpus.events.reading import annotations_in, event_files
from wavefeed.errors import Problem, WavefeedError
from wavefeed.stores.clips import Clips
from wavefeed.stores.stamps import stamp_of
from wavefeed.stores.tables.column import string_bytes
from wavefeed.stores.tables.events import file_column
from wavefeed.stores.tables.tables import CHANNEL_COLUMN, CORE_COLUMNS
from wavefeed.stores.tables.values import texts
from wavefeed.system.collecting import collector_paused
from wavefeed.system.files import cache_folder
from wavefeed.system.folders import mapped_file
from wavefeed.system.sealed import read_sealed, write_sealed

_CACHE_VERSION = 2  # Raise it whenever reading or matching would give other events.
_FEWEST_ROWS = 1000
_DECIDING_COLUMNS = (*CORE_COLUMNS, "start", "recording", "track", CHANNEL_COLUMN)


@collector_paused()
def remembered_match(clips: Clips, name: str, source: Any, reading: Reading) -> Matched:
    if len(clips) < _FEWEST_ROWS or in_memory.is_table(source):
        return matched(clips, name, annotations_in(source, reading), reading.times)
    file = cache_folder() / "events" / f"{_key(clips, source, reading)}.arrow"
    with contextlib.suppress(OSError, ValueError):
        return _restored(clips, read_sealed(mapped_file(file)))
    found = matched(clips, name, annotations_in(source, reading), reading.times)
    notes = [[list(map(dataclasses.astuple, each)) for each in (found.strays, found.beyond)], *found[3:]]
    table = found.clips.stored.select([name, file_column(name)]).replace_schema_metadata(
        {"wavefeed": json.dumps(notes)}
    )
    with contextlib.suppress(WavefeedError):  # Without a cache, it only takes longer.
        write_sealed(file, table)
    return found


def _restored(clips: Clips, table: pa.Table) -> Matched:
    problems, *others = json.loads(table.schema.metadata[b"wavefeed"])
    for name in table.column_names:
        clips = clips.with_stored(name, table[name])
    strays, beyond = ([Problem(*problem) for problem in each] for each in problems)
    return Matched(clips, strays, beyond, *others)


def _key(clips: Clips, source: Any, reading: Reading) -> str:
    """It covers rows that were filtered out too, since ids that name those are no strays."""
    files = [(str(file.absolute()), str(file), stamp_of(str(file))) for file, _ in event_files(source)]
    hashed = xxhash.xxh3_128(ascii((_CACHE_VERSION, reading, str(source), files)).encode())
    hashed.update(clips.stored_rows().tobytes())
    for store, _, slots in clips.by_source(np.arange(len(clips))):
        hashed.update(store.recording_seconds(slots).tobytes())
    for name in (name for name in _DECIDING_COLUMNS if name in clips.names):
        hashed.update(f"{name} {clips.stored[name].type}".encode())
        is_numeric = pa.types.is_integer(kind := clips.stored[name].type) or pa.types.is_floating(kind)
        for chunk in (clips.stored[name] if is_numeric else texts(clips.stored[name])).chunks:
            for part in [np.asarray(chunk)] if is_numeric else string_bytes(chunk):
                hashed.update(part.tobytes())
    return hashed.hexdigest()
