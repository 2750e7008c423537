"""A corpus's notes in memory, divided at pauses."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.augment.notes import END, IS_DRUM, PITCH, PROGRAM, START, VELOCITY
from wavefeed.jit import brief_kernel
from wavefeed.parallel.threads import ordered_map, usable_cores
from wavefeed.stores.clips import Clips
from wavefeed.tables.tables import integers

_HELD = np.dtype(
    [
        ("start", "f8"),
        ("end", "f8"),
        ("number", "i4"),
        ("pitch", "u1"),
        ("velocity", "u1"),
        ("program", "u1"),
        ("is_drum", "u1"),
    ]
)


@dataclass(frozen=True)
class Parts:
    """Runs of notes without a pause. Part i is `sizes[i]` notes from `firsts[i]`, and belongs to piece `rows[i]`."""

    notes: NDArray[np.void]
    rows: Integers
    firsts: Integers
    sizes: Integers

    @classmethod
    def of(cls, clips: Clips, threshold: int | None, wanted: Callable[[Any], Flags], max_pause: float) -> "Parts":
        def held(row: int) -> NDArray[np.void]:
            store, slot = clips.source(row)
            piece = store.piece(slot)
            notes = np.empty(len(piece.notes), _HELD)
            for name in ("start", "pitch", "velocity", "program", "is_drum"):
                notes[name] = piece.notes[name]
            notes["end"], notes["number"] = piece.sustained_ends(threshold), np.arange(len(notes))
            return notes.compress(wanted(piece.notes))

        notes, count, firsts = np.empty(integers(clips.table, "frames").sum(), _HELD), 0, []
        with contextlib.closing(
            ordered_map(held, range(len(clips.table)), threads=usable_cores() - 1, ahead=16)
        ) as pieces:
            for own in pieces:
                gaps = own["start"] - np.maximum.accumulate(np.append(-np.inf, own["end"]))[:-1]
                firsts.append(count + np.flatnonzero((gaps > max_pause) | (np.arange(len(own)) == 0)))
                notes[count : count + len(own)] = own
                count += len(own)
        joined = np.concatenate(firsts)
        return cls(
            notes[:count],
            np.repeat(np.arange(len(firsts)), list(map(len, firsts))),
            joined,
            np.diff(joined, append=count),
        )

    def cut(self, firsts: Integers, out: Reals) -> None:
        """Fill windows × fields × notes, with each window's first onset at time 0."""
        assert firsts.min() >= 0
        assert firsts.max() + out.shape[2] <= len(self.notes)
        _cut(self.notes, firsts, out)


@brief_kernel
def _cut(notes: NDArray[np.void], firsts: Integers, out: Reals) -> None:
    for row, first in enumerate(firsts):
        window, fields = notes[first : first + out.shape[2]], out[row]
        origin = window[0].start
        for index in range(len(window)):
            note = window[index]
            fields[PITCH, index], fields[VELOCITY, index] = note.pitch, note.velocity
            fields[START, index], fields[END, index] = note.start - origin, note.end - origin
            fields[PROGRAM, index], fields[IS_DRUM, index] = note.program, note.is_drum


@brief_kernel
def convert(values: Reals, wholes: Integers, seconds: Floats, drums: Flags) -> None:
    """Windows to pitch, velocity and program; to start, end and duration; and to is_drum."""
    for row in range(len(values)):
        fields = values[row]
        for place, field in enumerate((PITCH, VELOCITY, PROGRAM)):
            for index in range(values.shape[2]):
                wholes[place, row, index] = np.int32(fields[field, index])
        for index in range(values.shape[2]):
            seconds[0, row, index], seconds[1, row, index] = fields[START, index], fields[END, index]
        for index in range(values.shape[2]):
            seconds[2, row, index], drums[row, index] = (
                fields[END, index] - fields[START, index],
                fields[IS_DRUM, index] != 0,
            )
