"""Clips that are decoded from their own files, or from a part of one."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import decode, probe, read_piece
from wavefeed.media.info import BadMediaError, ChangedMediaError, MediaInfo
from wavefeed.media.midi.piece import Piece
from wavefeed.media.parquet import row_group_numbers
from wavefeed.media.request import new_requests
from wavefeed.stores.entries import Entries, Infos
from wavefeed.stores.insides import insides_of
from wavefeed.stores.probing import HeaderCache
from wavefeed.stores.stamps import stamp_of
from wavefeed.stores.store import BadRowsError, Entry, FileRequests, Store
from wavefeed.stores.tables.column import string_addresses
from wavefeed.system.threads import Result, working_on


class FileStore(Store):
    def __init__(
        self,
        entries: Entries | Sequence[Entry],
        infos: Infos | Sequence[MediaInfo],
        cache: HeaderCache,
        stamps: Integers,
    ) -> None:
        self._entries, self._infos, self._cache = entries, infos, cache
        self._stamps = stamps  # Each slot's file's, when its header was read.
        self._insides = insides_of(entries.contents) if isinstance(entries, Entries) and entries.contents else {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_request_columns"}  # It has addresses.

    def requests(self, slots: Integers) -> FileRequests:
        requests = new_requests(len(slots))
        for name, values in self._request_columns.items():
            requests[name] = values[slots]
        return FileRequests(requests, [])

    @functools.cached_property
    def _request_columns(self) -> dict[str, NDArray[Any]]:
        if not isinstance(self._entries, Entries) or not isinstance(self._infos, Infos):
            return {}
        paths = dict(zip(("path", "path_bytes"), string_addresses(self._entries.places["path"]), strict=True))
        headers = {name: self._infos.headers[name] for name in ("rate", "channels", "frames", "decoder")}
        parts = {name: self._entries.parts[name] for name in ("first_frame", "channel")}
        columns: dict[str, Any] = {**paths, **headers, **parts, "stamp": self._stamps, **self._insides}
        return columns

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        entry = self._entries[slot]
        if entry.channel is None:
            return self._decoded(slot, entry, decode, entry.first_frame + start, count, room)
        return self._decoded(slot, entry, decode, entry.first_frame + start, count)[entry.channel, None]

    def entry(self, slot: int) -> Entry:
        return self._entries[slot]

    def info(self, slot: int) -> MediaInfo:
        return self._infos[slot]

    def recording_seconds(self, slots: Integers) -> Reals:
        if not isinstance(self._entries, Entries) or not isinstance(self._infos, Infos):
            return super().recording_seconds(slots)
        headers = self._infos.headers[slots]
        return np.where(self._entries.parts["is_part"][slots], headers["frames"] / headers["rate"].clip(1), 0)

    def piece(self, slot: int) -> Piece:
        return self._decoded(slot, self._entries[slot], read_piece)

    def part(self, slots: Integers) -> "FileStore":
        return FileStore(
            [self._entries[slot] for slot in slots],
            [self._infos[slot] for slot in slots],
            self._cache,
            self._stamps[slots],
        )

    def _decoded(self, slot: int, entry: Entry, reader: Callable[..., Result], *arguments: Any) -> Result:
        working_on(entry.path)
        try:
            return reader(entry.content or entry.path, self._current_info(slot, entry), *arguments)
        except BadMediaError as error:
            if isinstance(error, ChangedMediaError):  # Opening again must help, whatever hid the change.
                self._cache.distrust(headers_too=stamp_of(entry.path) == self._stamps[slot])
            raise BadRowsError({0: entry.problem(error)}) from error
        except OSError as error:
            raise unreachable(entry, error) from error

    @functools.cached_property
    def shard_numbers(self) -> Integers | None:  # type: ignore[override]
        return row_group_numbers(self._entries.contents or [None]) if isinstance(self._entries, Entries) else None

    def _current_info(self, slot: int, entry: Entry) -> MediaInfo:
        """Not every decoder would notice that its file has grown."""
        info = self._infos[slot]
        if stamp_of(entry.path) != self._stamps[slot]:
            self._cache.distrust(headers_too=False)
            named = None if info.decoder in ("libsndfile", "ffmpeg") else info.decoder  # Content chooses between those.
            if info.channels and probe(entry.content or entry.path, named) != info:
                raise BadMediaError.changed()
        return info

    def stamp(self, slot: int) -> str:
        entry = self._entries[slot]
        try:
            status = Path(entry.path).stat()
        except OSError as error:
            raise unreachable(entry, error) from error
        # The change time gives away a replacement that kept the size and the modification time.
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {entry.first_frame} {entry.channel}"


def unreachable(entry: Entry, error: OSError) -> WavefeedError:
    # Never skipped: a failing disk would make batches depend on the moment at which they were read.
    return WavefeedError(
        str(entry.problem(f"cannot be read now ({error.strerror or 'it is gone'}). Restore the file or its disk."))
    )
