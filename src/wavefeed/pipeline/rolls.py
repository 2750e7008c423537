"""Events as rolls: for each class, a line with a value for each frame."""

from typing import Any, NamedTuple

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.corpus.events.index import EventIndex
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import kernel
from wavefeed.errors import OptionError, Problem, WavefeedError
from wavefeed.pipeline.heard_events import Found
from wavefeed.pipeline.job import BadExamplesError, Batch, Job
from wavefeed.pipeline.labels import checked_classes, unknown_class

_PITCHES, _LOUDEST = 128, 127
_VELOCITIES = 3  # Their place after the roll, the onsets and the offsets.


class Frames(NamedTuple):
    """Frame k of `width` is centred `first_seconds` + k / `rate` into its row, which has `lengths` true frames."""

    rate: float
    first_seconds: float
    width: int
    lengths: Integers


class Roll:
    """Its classes are labels, pitches, or a number of places that labels take in the order in which they appear."""

    def __init__(self, index: EventIndex, classes: Any) -> None:
        self._index, self.fingerprint = index, classes
        self._by_label: Integers | None = None
        self._by_pitch: Integers | None = None
        if isinstance(classes, int | np.integer):
            self.fingerprint = self._count = checks.whole("rolls", classes)
            return
        if isinstance(classes, range):
            checks.whole("rolls", abs(classes.stop - classes.start), 0)
        self.fingerprint = names = checked_classes("rolls", index.name, classes)
        self._count, lines = len(names), {name: line for line, name in enumerate(names)}
        if "pitch" in index.values and all(isinstance(each, int | np.integer) for each in classes):
            if not all(0 <= each < _PITCHES for each in classes):
                raise OptionError("rolls", f"has a pitch of {index.name!r} outside MIDI's 0 to 127.")
            # One more entry, for the notes that have no pitch among these.
            self._by_pitch = np.array([*(lines.get(str(pitch), -1) for pitch in range(_PITCHES)), -1])
            return
        self._by_label = np.array([lines.get(label, -1) for label in index.labels], np.int64)
        if len(unknown := np.flatnonzero(self._by_label[index.codes] < 0)):
            number = int(unknown[0])
            cause = f"has in its {index.name} the label {unknown_class(index.labels[index.codes[number]], names)}"
            raise WavefeedError(str(index.problem(index.clip_of(number), number, cause)))

    @property
    def keys(self) -> list[str]:
        has_velocities = self._by_pitch is not None and "velocity" in self._index.values
        return [
            f"{self._index.name}_{kind}" for kind in ("roll", "onsets", "offsets", *["velocities"] * has_velocities)
        ]

    def batch(self, found: Found, frames: Frames, shares: list[Reals] | None, job: Job) -> Batch:
        """With `shares`, each part's events count at its share. Velocities stay as they are."""
        lines = self._lines(found, job)
        found, lines = found.kept(lines >= 0), lines[lines >= 0]
        if shares is None:
            return dict(zip(self.keys, self._drawn(found, lines, frames, job.buffers), strict=True))
        own, other = (
            self._drawn(found.kept(here), lines[here], frames, job.buffers)
            for here in (found.parts == 0, found.parts == 1)
        )
        for kind, (mine, theirs) in enumerate(zip(own, other, strict=True)):
            if kind == _VELOCITIES:
                np.maximum(mine, theirs, out=mine)
            else:
                mine *= shares[0].astype(np.float32)[:, None, None]
                mine += np.multiply(theirs, shares[1].astype(np.float32)[:, None, None], out=theirs)
        return dict(zip(self.keys, own, strict=True))

    def _drawn(self, found: Found, lines: Integers, frames: Frames, buffers: Buffers) -> list[Floats]:
        start, end = ((seconds - frames.first_seconds) * frames.rate for seconds in (found.start, found.end))
        lengths = frames.lengths[found.rows]
        onset, offset = (np.clip(np.rint(each), 0, lengths - 1) for each in (start, end))
        # The frames whose centres it covers, or else the nearest. An event that is cut off covers its last moment.
        first = np.clip(np.ceil(start - 1e-6), 0, lengths)
        stop = np.clip(np.where(found.has_offset, np.ceil(end - 1e-6), np.floor(end + 1e-6) + 1), 0, lengths)
        first, stop = np.where(stop > first, [first, stop], [onset, onset + 1])
        marks = [
            found.rows,
            lines,
            first,
            stop,
            np.where(found.has_onset, onset, -1),
            np.where(found.has_offset, offset, -1),
        ]
        out = buffers.take(
            f"{self._index.name} rolls", (len(self.keys), len(frames.lengths), self._count, frames.width)
        )
        velocities = self._index.values["velocity"][found.numbers] / _LOUDEST if len(out) > _VELOCITIES else start
        _draw(np.stack(marks, axis=1).astype(np.int64)[lengths > 0], np.asarray(velocities, float)[lengths > 0], out)
        return list(out)

    def _lines(self, found: Found, job: Job) -> Integers:
        """−1 for a note that no line has."""
        index, codes = self._index, self._index.codes[found.numbers]
        if self._by_label is not None:
            return np.asarray(self._by_label[codes])
        if self._by_pitch is not None:
            pitches = np.rint(index.values["pitch"][found.numbers] + found.semitones.astype(float))
            has_line = index.is_pitched[codes] & (pitches >= 0) & (pitches < _PITCHES)
            return np.asarray(self._by_pitch[np.where(has_line, pitches, -1).astype(np.int64)])
        # Recordings often number their speakers from 0, so a label means one speaker only within its clip.
        _, firsts, which = np.unique([found.rows, found.clips, codes], axis=1, return_index=True, return_inverse=True)
        order = np.sort(firsts)
        places = order.searchsorted(firsts) - found.rows[order].searchsorted(found.rows[firsts])
        if (places >= self._count).any():
            crowded: dict[int, Problem] = {}
            for event in firsts[places == self._count].tolist():
                cause = f"has more than {self._count} {index.name} in one excerpt. Give the roll more places."
                crowded[int(job.examples[found.rows[event]])] = index.problem(
                    found.clips[event], found.numbers[event], cause
                )
            raise BadExamplesError(crowded)
        return np.asarray(places[which.ravel()])


@kernel
def _draw(marks: Integers, velocities: Reals, out: Floats) -> None:
    """A mark is a row, a line, the first frame and the one after the last, the onset and the offset."""
    values = out.reshape(-1)
    for index in range(len(values)):
        values[index] = 0
    for number in range(len(marks)):
        row, line, first, stop, onset, offset = marks[number]
        out[0, row, line, first:stop] = 1
        if onset >= 0:
            out[1, row, line, onset] = 1
        if offset >= 0:
            out[2, row, line, offset] = 1
        if len(out) > _VELOCITIES:
            out[_VELOCITIES, row, line, min(first, onset) if onset >= 0 else first : stop] = velocities[number]
