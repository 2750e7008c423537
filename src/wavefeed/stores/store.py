"""Where a corpus's samples are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.spans import Spans
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.info import MediaInfo
from wavefeed.media.midi.piece import Piece
from wavefeed.media.request import new_requests
from wavefeed.media.sources import SideBySide
from wavefeed.stores.encoded import EncodedClip
from wavefeed.stores.shards import Download


class BadRowsError(WavefeedError):
    """Rows whose content is unusable, which may be skipped. `problems` is keyed by place in the request."""

    def __init__(self, problems: dict[int, Problem]) -> None:
        super().__init__(str(next(iter(problems.values())).error()))
        self.problems = problems


class FileRequests(NamedTuple):
    """REQUEST records without their windows, and whatever must stay alive while their addresses are used."""

    records: NDArray[np.void]
    owners: list[Any]


class Store(ABC):
    """Holds clips in numbered slots."""

    shard_numbers: Integers | None = None  # Each slot's: a pack's shard, a tar or a row group.
    has_audio = True
    is_remote = False
    is_mapped = False  # Whether `spans` finds its clips on this machine's disk.

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        """Channels × `count` samples, as float32 or as int16 at full scale 32768. `room` may be used to hold them."""
        raise NotImplementedError

    def requests(self, slots: Integers) -> FileRequests:
        """Where these clips' files lie, so that a batch is decoded in one call. Rows left blank go through `read`."""
        return FileRequests(new_requests(len(slots)), [])

    def piece(self, slot: int) -> Piece:
        """For the rows that hold notes, in place of `read`."""
        raise NotImplementedError

    @abstractmethod
    def stamp(self, slot: int) -> str:
        """Text that changes whenever the slot's samples may have."""

    def entry(self, slot: int) -> "Entry | None":
        """The clip's own file, if it has one."""
        return None

    def info(self, slot: int) -> MediaInfo:
        """What the file holds, for a slot that has an entry."""
        raise NotImplementedError

    def recording_seconds(self, slots: Integers) -> Reals:
        """Of the files that these clips are parts of. It is 0 for a whole file, and NaN for a clip that has none."""
        seconds = np.full(len(slots), np.nan)
        for place, slot in enumerate(slots.tolist()):
            if entry := self.entry(slot):
                seconds[place] = self.info(slot).frames / self.info(slot).rate if entry.is_part else 0
        return seconds

    def encoded(self, slot: int) -> EncodedClip | None:
        """The audio files that the clip is decoded from, if there are any. It reads nothing."""
        if (entry := self.entry(slot)) is None or (info := self.info(slot)).decoder == "hdf5":
            return None
        if isinstance(entry.content, SideBySide):
            return EncodedClip((entry.path,), info, int(entry.content.name), entry.first_frame, entry.channel)
        return EncodedClip((entry.content or entry.path,), info, None, entry.first_frame, entry.channel)

    def damage(self) -> list[Problem]:
        """What checksums show, where there are any. It reads everything."""
        return []

    def spans(self, slots: Integers, starts: Integers, counts: Integers, *, lazily: bool = False) -> Spans | None:
        """New records of these windows, if they can be read where they lie. Raises BadRowsError.

        `lazily` may leave records with a `ledger`. What is made of them must not be used until they `are_intact`.
        """
        return None

    def place(self, slots: Integers, spans: NDArray[np.void]) -> list[Any]:
        """Turn offsets in these slots' shards into addresses. Gives what must be held. Raises BadRowsError."""
        raise NotImplementedError

    def downloads(self, slots: Integers) -> list[Download]:
        """What reading these would have to fetch."""
        return []

    def part(self, slots: Integers) -> "Store":
        """A store that can read just these, as its slots from 0."""
        return _ChosenSlots(self, slots)


class _ChosenSlots(Store):
    def __init__(self, whole: Store, slots: Integers) -> None:
        self._whole = whole
        self._slots = slots
        self.has_audio = whole.has_audio

    def place(self, slots: Integers, spans: NDArray[np.void]) -> list[Any]:
        return self._whole.place(self._slots[slots], spans)

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        return self._whole.read(self._slots[slot], start, count, room)

    def piece(self, slot: int) -> Piece:
        return self._whole.piece(self._slots[slot])

    def stamp(self, slot: int) -> str:
        return self._whole.stamp(self._slots[slot])

    def encoded(self, slot: int) -> EncodedClip | None:
        return self._whole.encoded(self._slots[slot])


class Entry(NamedTuple):
    """A file, and the manifest's line that named it. With `content`, the clip's bytes lie inside that file."""

    id: str
    path: str
    origin: tuple[str, int] | None
    content: Callable[[], BinaryIO] | None = None
    first_frame: int = 0
    is_part: bool = False
    channel: int | None = None  # The only one to read.

    def problem(self, cause: object) -> Problem:
        if self.origin is None:
            return Problem(self.path, None, f"clip {self.id} {cause}" if self.content else str(cause), self.id)
        return Problem(*self.origin, f"{self.path} {cause}", self.id)
