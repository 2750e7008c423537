"""A corpus's notes in memory, divided at pauses."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import brief_kernel
from wavefeed.dsp.rows import Rows
from wavefeed.effects.notes import END, FIELDS, IS_DRUM, PITCH, PROGRAM, START, VELOCITY
from wavefeed.engine.job import Batch, Job
from wavefeed.errors import WavefeedError
from wavefeed.media.midi.timing import GROUPS, NOTE_KEYS, Timing
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.clips import Clips
from wavefeed.system.threads import ordered_map, usable_cores

_BYTE_FIELDS = ("pitch", "velocity", "program", "is_drum")
_HELD = np.dtype([("start", "f8"), ("end", "f8"), ("number", "i4"), *((name, "u1") for name in _BYTE_FIELDS)])


@dataclass
class NoteSelection:
    """Which notes are kept, and what ends a run of them. `Notes` describes these options."""

    max_pause: float | None
    pedal_threshold: int | None
    programs: Any
    drums: bool

    def __post_init__(self) -> None:
        self.max_pause = checks.optional_number("max_pause", self.max_pause, 0)
        self.drums = checks.flag("drums", self.drums)
        if (given := self.programs) is not None:
            listed = given if np.iterable(given) and not isinstance(given, str) else [given]
            wholes = [checks.whole("A program", each, 0) for each in listed]
            self.programs = sorted({int(checks.number("A program", each, 0, 127)) for each in wholes})

    def keeps(self, notes: Any) -> Flags:
        return np.where(notes["is_drum"], self.drums, self.programs is None or np.isin(notes["program"], self.programs))


@dataclass(frozen=True)
class NoteRuns:
    """Runs of notes without a pause. Run i is `sizes[i]` notes of piece `rows[i]`, from its kept note `starts[i]`."""

    clips: Clips
    notes: NDArray[np.void]
    piece_firsts: Integers  # Where each piece begins in `notes`.
    rows: Integers
    starts: Integers
    sizes: Integers
    timings: list[Timing]  # For each piece, if asked for.

    @classmethod
    def of(cls, clips: Clips, selection: NoteSelection, *, timing: bool) -> "NoteRuns":
        def held(row: int) -> tuple[NDArray[np.void], list[Timing]]:
            store, slot = clips.source(row)
            piece = store.piece(slot)
            notes = np.empty(len(piece.notes), _HELD)
            for name in ("start", *_BYTE_FIELDS):
                notes[name] = piece.notes[name]
            notes["end"], notes["number"] = piece.sustained_ends(selection.pedal_threshold), np.arange(len(notes))
            timings = [Timing(piece, clips.column("id")[row])] if timing else []
            return notes.compress(selection.keeps(piece.notes)), timings

        notes = np.empty(clips.integers("frames").sum(), _HELD)
        bounds = [0]
        starts = []
        timings: list[Timing] = []
        max_pause = np.inf if selection.max_pause is None else selection.max_pause
        with contextlib.closing(ordered_map(held, range(len(clips)), threads=usable_cores() - 1, ahead=16)) as pieces:
            for own, own_timing in pieces:
                timings += own_timing
                gaps = own["start"] - np.maximum.accumulate(np.append(-np.inf, own["end"]))[:-1]
                starts.append(np.flatnonzero((gaps > max_pause) | (np.arange(len(own)) == 0)))
                notes[bounds[-1] : bounds[-1] + len(own)] = own
                bounds.append(bounds[-1] + len(own))
        firsts = np.array(bounds)
        joined = np.concatenate(starts)
        rows = np.repeat(np.arange(len(starts)), list(map(len, starts)))
        sizes = np.diff(firsts[rows] + joined, append=bounds[-1])
        return cls(clips, notes[: bounds[-1]], firsts, rows, joined, sizes, timings)

    def read(self, cuts: Cuts, buffers: Buffers) -> tuple[Rows, Batch]:
        """Windows × fields × notes, each from time 0, and where in its piece each begins and ends.

        A short window repeats its last note, which changes no highest or lowest value.
        """
        firsts = self.piece_firsts[cuts.rows] + cuts.starts
        numbers = self.notes["number"]
        origins = {  # Looking these up also checks the bounds, which the kernel does not.
            "start_time": self.notes["start"][firsts],
            "first_note": numbers[firsts].astype(np.int64),
            "last_note": numbers[firsts + cuts.counts - 1].astype(np.int64),
        }
        values = buffers.take("notes", (len(firsts), len(FIELDS), int(cuts.counts.max())), np.float64)
        _cut(self.notes, firsts, cuts.counts, values)
        return Rows(values, cuts.counts, 1.0, buffers), origins

    def tracks(self, cuts: Cuts, windows: Rows) -> Integers:
        """The MIDI track of each note. `windows` are as the effects left them, and the result is in tidied order."""
        tracks = np.zeros(windows.values[:, START].shape, np.int64)
        firsts = self.piece_firsts[cuts.rows] + cuts.starts
        for place, (piece, first, count) in enumerate(zip(cuts.rows, firsts, cuts.counts, strict=True)):
            order = windows.values[place, START, :count].argsort(kind="stable")
            tracks[place, :count] = self.timings[piece].tracks[self.notes["number"][first + order]]
        return tracks

    def timing(self, cuts: Cuts, start_seconds: Reals, scale: Any, shift_seconds: Any) -> Batch:
        """Tempo, metre and pedals of windows that effects have made `scale` times as fast, and then moved earlier."""
        firsts = self.piece_firsts[cuts.rows] + cuts.starts
        rows = []
        shifts, scales = np.broadcast_arrays(shift_seconds, scale, firsts)[:2]
        for place, (piece, first, count) in enumerate(zip(cuts.rows, firsts, cuts.counts, strict=True)):
            start = max(0, start_seconds[place] + shifts[place] * scales[place])
            own = self.timings[piece].between(start, max(start, self.notes["end"][first : first + count].max()))
            own["tempo_bpm"] *= scales[place]
            rows.append(own | {key: own[key] / scales[place] for key in ("tempo_time", "pedal_time")})
        batch: Batch = {}
        for name in ("tempo_lengths", "pedal_lengths"):
            batch[name] = lengths = np.array([len(own[GROUPS[name][0]]) for own in rows], np.int64)
            for key in GROUPS[name]:
                batch[key] = np.zeros((len(rows), lengths.max()), rows[0][key].dtype)
                batch[key][np.arange(lengths.max()) < lengths[:, None]] = np.concatenate([own[key] for own in rows])
        return batch


def tidied(windows: Rows, counts: Integers) -> tuple[Rows, Reals]:
    """Whatever the effects did, notes are valid, in order, and moved to time 0. Also gives how far each row moved."""
    values = windows.values
    if (is_changed := windows.lengths != counts).any():
        raise WavefeedError(
            f"An effect changed the number of notes. Each window must keep its {counts[is_changed][0]}."
        )
    if (np.diff(values[:, START]) < 0).any():
        onsets = np.where(np.arange(values.shape[2]) < counts[:, None], values[:, START], np.inf)
        values = np.take_along_axis(values, onsets.argsort(kind="stable")[:, None], axis=2)
    for field in (PITCH, VELOCITY, PROGRAM):
        values[:, field] = np.rint(values[:, field]).clip(0, 127)
    values[:, END] = np.maximum(values[:, START], values[:, END])
    shift_seconds = values[:, START, 0].copy()
    values[:, START : END + 1] -= shift_seconds[:, None, None]
    return replace(windows, values=np.ascontiguousarray(values)), shift_seconds


def note_arrays(windows: Rows, job: Job, *, exact: bool) -> Batch:
    """An array for each of NOTE_KEYS, padded with 0, with times in float64 if `exact`."""
    count, _, length = windows.values.shape
    wholes = job.buffers.take("wholes", (3, count, length), np.int64)
    drums = np.empty((count, length), bool)
    seconds = job.buffers.take(f"seconds {exact}", (3, count, length), np.float64 if exact else np.float32)
    job.tally.audio_seconds = _convert(windows.values, windows.lengths, wholes, seconds, drums)
    job.tally.true_steps = int(windows.lengths.sum())
    job.tally.padded_steps = count * length
    return dict(zip(NOTE_KEYS, (*wholes, *seconds, drums), strict=True))


@brief_kernel
def _cut(notes: NDArray[np.void], firsts: Integers, counts: Integers, out: Reals) -> None:
    for row, first in enumerate(firsts):
        window = notes[first : first + counts[row]]
        fields = out[row]
        origin = window[0].start
        for index in range(out.shape[2]):
            note = window[min(index, len(window) - 1)]
            fields[PITCH, index], fields[VELOCITY, index] = note.pitch, note.velocity
            fields[START, index], fields[END, index] = note.start - origin, note.end - origin
            fields[PROGRAM, index], fields[IS_DRUM, index] = note.program, note.is_drum


@brief_kernel
def _convert(values: Reals, counts: Integers, wholes: Integers, seconds: Floats, drums: Flags) -> float:
    """Windows to pitch, velocity and program; to start, end and duration; and to is_drum. Returns their seconds."""
    total_seconds = 0.0
    for row in range(len(values)):
        fields = values[row]
        total_seconds += fields[END, counts[row] - 1]
        for index in range(counts[row], values.shape[2]):
            fields[:, index] = 0
        for place, field in enumerate((PITCH, VELOCITY, PROGRAM)):
            for index in range(values.shape[2]):
                wholes[place, row, index] = np.int32(fields[field, index])
        for index in range(values.shape[2]):
            seconds[0, row, index], seconds[1, row, index] = fields[START, index], fields[END, index]
        for index in range(values.shape[2]):
            seconds[2, row, index] = fields[END, index] - fields[START, index]
            drums[row, index] = fields[IS_DRUM, index] != 0
    return total_seconds
