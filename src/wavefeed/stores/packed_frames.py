"""Arrays in time in a pack. A shard holds their bytes, and the index only where those lie."""

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers
from wavefeed.stores.clips import Clips
from wavefeed.stores.frames import FrameReader
from wavefeed.stores.tables.frames import Kind, content_addresses, frame_names, numbers_in, with_places


def frame_bytes(clips: Clips) -> Integers:
    """What each row's frames take."""

    def sizes(frames: pa.StructArray) -> Integers:
        kinds = frames.field("kind")
        each = [kind.lines * kind.value_bytes for kind in map(Kind.of_json, kinds.dictionary.to_pylist())]
        return np.asarray(numbers_in(frames, "count") * np.array([*each, 0])[np.asarray(kinds.indices.fill_null(-1))])

    columns = (clips.column(name).numpy(sizes) for name in frame_names(clips.stored))
    return np.asarray(sum(columns, np.zeros(len(clips), np.int64)))


def contents_of(clips: Clips, row: int) -> dict[str, bytes | None]:
    """By column. Raises BadRowsError."""
    if not (names := frame_names(clips.stored)):
        return {}
    clip = clips.part(range(row, row + 1))
    return {
        name: None if clip.stored[name].null_count else FrameReader(clip, name).whole(0).tobytes() for name in names
    }


def with_contents(table: pa.Table, contents: list[dict[str, bytes | None]]) -> pa.Table:
    for name in frame_names(table):
        frames = with_places(table[name].combine_chunks(), content=[each[name] for each in contents])
        table = table.set_column(table.column_names.index(name), name, frames)
    return table


def with_offsets(table: pa.Table, shard: pa.Buffer) -> pa.Table:
    """For a table that is mapped from this shard."""
    for name in frame_names(table):
        chunks = [
            with_places(frames, offset=(content_addresses(frames, "content")[0] - shard.address).clip(0))
            for frames in table[name].chunks
        ]
        table = table.set_column(table.column_names.index(name), name, pa.chunked_array(chunks, table[name].type))
    return table
