"""Clips on object storage that are files of their own, or values in Parquet files."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.media.decode import probe, read_piece
from wavefeed.media.held import Held
from wavefeed.media.info import DECODERS, BadMediaError, MediaInfo
from wavefeed.media.midi.piece import Piece
from wavefeed.media.parquet import Cell, row_group_numbers
from wavefeed.media.parquet_places import PLACE, places_in_group
from wavefeed.media.remote import RemoteFile, RemoteParquet
from wavefeed.media.request import new_requests
from wavefeed.stores.entries import Entries, Infos
from wavefeed.stores.files import unreachable
from wavefeed.stores.held import HeldStore
from wavefeed.stores.shards import Download
from wavefeed.stores.store import BadRowsError, Entry, FileRequests
from wavefeed.system.ranges import ByteRange, RangedFile, fetched_together

_PLACE_FIELDS = [name for name in PLACE.names or () if name != "group"]


class FetchedStore(HeldStore):
    """Small files are fetched for each batch. Large ones and row groups go through the cache.

    Args:
        is_inferred: Whether the `infos` come from a column of durations, so that each clip has yet to be checked.
    """

    is_remote = True

    def __init__(
        self, entries: Entries | Sequence[Entry], infos: Infos | Sequence[MediaInfo], is_inferred: bool
    ) -> None:
        super().__init__(entries, infos)
        self._is_inferred = is_inferred
        self._places: dict[ByteRange, NDArray[np.void]] = {}
        self._headers: dict[ByteRange, list[MediaInfo | None]] = {}

    def requests(self, slots: Integers) -> FileRequests:
        requests = new_requests(len(slots))
        entries = [self._entries[slot] for slot in slots.tolist()]
        small = [each.content.whole for each in entries if _is_small_file(each.content)]  # type: ignore[union-attr]
        owners: list[Any] = []
        with contextlib.suppress(OSError):  # `read` names the clip.
            fetched = dict(zip(small, map(pa.py_buffer, fetched_together(small)), strict=True))
            for request, slot, entry in zip(requests, slots.tolist(), entries, strict=True):
                info = self._infos[slot]
                request["rate"], request["channels"], request["frames"] = info[:3]
                request["decoder"], request["first_frame"] = DECODERS.index(info.decoder), entry.first_frame
                request["channel"] = -1 if entry.channel is None else entry.channel
                if isinstance(file := entry.content, RemoteFile):
                    owners.append(fetched[file.whole] if file.whole in fetched else file.whole.cached())
                    request["memory"], request["size"] = owners[-1].address, file.whole.size
                elif isinstance(entry.content, Cell):
                    owners.append(self._placed(entry.content, info, request))
        return FileRequests(requests, owners)

    def _placed(self, cell: Cell, info: MediaInfo, request: Any) -> pa.Buffer:
        """Gives what must be held."""
        assert isinstance(cell.path, RemoteParquet)
        chunk = cell.path.chunk(cell.group, cell.column)
        content = chunk.cached()
        if chunk not in self._places:
            self._survey(cell, chunk, content)
        place = self._places[chunk][cell.row : cell.row + 1]
        if place["size"].any() and (not self._is_inferred or self._headers[chunk][cell.row] == info):
            for name in _PLACE_FIELDS:
                request[name] = place[name][0]
            request["memory"], request["offset"] = content.address, request["offset"] - chunk.start
        return content

    def _survey(self, cell: Cell, chunk: ByteRange, content: pa.Buffer) -> None:
        """Find where a row group's values lie, and what their headers say."""
        assert isinstance(cell.path, RemoteParquet)
        places = np.zeros(0, PLACE)
        parts = {chunk.start: content}
        with contextlib.suppress(BadMediaError, pa.ArrowException, OSError):
            found = places_in_group(cell.path.opened(parts), RangedFile(chunk.file, parts), cell.group, cell.column)
            if self._is_inferred and found["size"].any():
                self._headers[chunk] = [_header(cell._replace(row=row)) for row in range(len(found))]
            places = found
        self._places[chunk] = places

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        entry = self._entries[slot]
        info = self._infos[slot]
        try:
            if isinstance(entry.content, RemoteFile):  # Decoders open a file several times.
                entry = entry._replace(content=Held([entry.content().read()], 0, 0))
            if self._is_inferred and entry.content and (found := probe(entry.content)) != info:
                raise _unlike(found, info)
        except BadMediaError as error:
            raise BadRowsError({0: entry.problem(error)}) from error
        except OSError as error:
            raise unreachable(entry, error) from error
        return HeldStore([entry], [info]).read(0, start, count, room)

    def piece(self, slot: int) -> Piece:
        entry = self._entries[slot]
        try:
            return read_piece(entry.content or entry.path, self._infos[slot])
        except BadMediaError as error:
            raise BadRowsError({0: entry.problem(error)}) from error

    @functools.cached_property
    def shard_numbers(self) -> Integers | None:  # type: ignore[override]
        return row_group_numbers(self._entries.contents or [None]) if isinstance(self._entries, Entries) else None

    def downloads(self, slots: Integers) -> list[Download]:
        contents = self._entries.contents if isinstance(self._entries, Entries) else None
        wanted = (contents[slot] if contents else self._entries[slot].content for slot in slots.tolist())
        ranges = dict.fromkeys(filter(None, map(_cached_range, wanted)))
        return [Download(each.listed.sha256, each.size, each.cached) for each in ranges]

    def stamp(self, slot: int) -> str:
        entry = self._entries[slot]
        return f"{entry.content!r} {entry.first_frame} {entry.channel}" if entry.content else super().stamp(slot)

    def part(self, slots: Integers) -> "FetchedStore":
        entries, infos = [self._entries[slot] for slot in slots], [self._infos[slot] for slot in slots]
        return FetchedStore(entries, infos, self._is_inferred)


def _is_small_file(content: Any) -> bool:
    return isinstance(content, RemoteFile) and not content.is_cached


def _cached_range(content: Any) -> ByteRange | None:
    if isinstance(content, Cell) and isinstance(content.path, RemoteParquet):
        return content.path.chunk(content.group, content.column)
    return content.whole if isinstance(content, RemoteFile) and content.is_cached else None


def _header(cell: Cell) -> MediaInfo | None:
    with contextlib.suppress(BadMediaError):
        return probe(cell)
    return None


def _unlike(found: MediaInfo, inferred: MediaInfo) -> BadMediaError:
    has, expected = (
        f"{each.frames} samples of {each.channels} channel(s) at {each.rate} Hz" for each in (found, inferred)
    )
    return BadMediaError(
        f"has {has}, but its duration and the format of other rows gave {expected}. "
        "Correct the column, or download the files and open the copy."
    )
