"""Clips whose files are values of a table in memory. They have no file on disk to watch, and no cache of headers."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.media.decode import decode
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.sources import opened
from wavefeed.stores.entries import Entries, Infos
from wavefeed.stores.files import unreachable
from wavefeed.stores.store import BadRowsError, Entry, Store

IN_MEMORY = "table in memory"  # What such clips have for a path.


class HeldStore(Store):
    """Some rows may name a file instead."""

    def __init__(self, entries: Entries | Sequence[Entry], infos: Infos | Sequence[MediaInfo]) -> None:
        self._entries, self._infos = entries, infos

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        entry = self._entries[slot]
        try:
            media = entry.content or entry.path
            first = entry.first_frame + start
            samples = decode(media, self._infos[slot], first, count, room if entry.channel is None else None)
        except BadMediaError as error:
            raise BadRowsError({0: entry.problem(error)}) from error
        except OSError as error:
            raise unreachable(entry, error) from error
        return samples if entry.channel is None else np.asarray(samples[entry.channel, None])

    def entry(self, slot: int) -> Entry:
        return self._entries[slot]

    def info(self, slot: int) -> MediaInfo:
        return self._infos[slot]

    def stamp(self, slot: int) -> str:
        entry = self._entries[slot]
        with opened(entry.content or entry.path) as file:
            return f"{hashlib.blake2b(file.read(), digest_size=16).hexdigest()} {entry.first_frame} {entry.channel}"

    def part(self, slots: Integers) -> "HeldStore":
        return HeldStore([self._entries[slot] for slot in slots], [self._infos[slot] for slot in slots])
