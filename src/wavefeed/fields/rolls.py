"""Events as rolls: for each class, a line with a value for each frame."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import kernel
from wavefeed.engine.job import Job
from wavefeed.errors import OptionError
from wavefeed.fields.events import Following
from wavefeed.fields.field import Field, Site
from wavefeed.fields.heard_events import FoundEvents
from wavefeed.fields.labels import checked_classes, lines_by_label

_PITCHES, _LOUDEST = 128, 127
_VELOCITIES = 3  # Their place after the roll, the onsets and the offsets.


class Frames(NamedTuple):
    """Frame k of `width` is centred `first_seconds` + k / `rate` into its row, which has `lengths` true frames."""

    rate: float
    first_seconds: float
    width: int
    lengths: Integers


def checked_roll_classes(name: str, classes: Any) -> int | list[str]:
    if isinstance(classes, int | np.integer):
        return checks.whole("rolls", classes)
    if isinstance(classes, range):
        checks.whole("rolls", abs(classes.stop - classes.start), 0)
    return checked_classes("rolls", name, classes)


class Roll(Following):
    """Its classes are labels, pitches, or a number of places that labels take in the order in which they appear."""

    def __init__(
        self, site: Site, audio: Field, name: str, classes: Any, like: Field | None, rate: Any, crowded: str
    ) -> None:
        super().__init__(site, audio, name, like, padded=True)
        self._given = classes
        self._classes = checked_roll_classes(name, classes)
        self._count = self._classes if isinstance(self._classes, int) else len(self._classes)
        self._drops = checks.choice("crowded", crowded, ("raise", "drop")) == "drop"
        if self._drops and not isinstance(self._classes, int):
            raise OptionError("crowded", "is for a roll with a number of places. Give that number as its classes.")
        self._rate = checks.optional_number("roll_rate", rate, 0.001)

    @property
    def suffixes(self) -> Sequence[str]:
        return [*self._kinds, "_lengths", *["_counts"] * self.sound.read.is_listed]

    @property
    def rate(self) -> float:
        """Its frames a second."""
        return self._rate or self._step_rate

    def prepare(self) -> None:
        if self.sound.read.source.holds_features:
            raise OptionError("rolls", "needs audio, but the corpus holds finished features. Ask for events instead.")
        if not (self._rate or (self.like and self.like.framing)):
            raise OptionError("roll", "needs frames. Give it features as like=, or a rate.")
        super().prepare()
        self._by_pitch if self._is_of_pitches else self._by_label  # noqa: B018

    def values(self, job: Job) -> dict[str, Any]:
        (found, origins) = self.heard(job)
        spread = self.sound.read.spread(job)
        frames, lengths = self._frames(job, len(spread.places))
        lines = self._lines(found, job)
        found = found.kept(lines >= 0)
        lines = lines[lines >= 0]
        if all(origin.shares is None for origin in origins):
            rolls = self._drawn(found, lines, frames, job.buffers)
        else:
            rolls = np.zeros((len(self._kinds), len(lengths), self._count, frames.width), np.float32)
            for part in range(len(origins)):
                heard = found.kept(found.parts == part)
                shares = np.ones((len(lengths), 1, 1), np.float32)
                own = self._drawn(heard, lines[found.parts == part], frames, job.buffers)
                shares[heard.rows, 0, 0] = heard.shares
                own[:_VELOCITIES] *= shares  # Velocities stay as they are.
                rolls[:_VELOCITIES] += own[:_VELOCITIES]
                np.maximum(rolls[_VELOCITIES:], own[_VELOCITIES:], out=rolls[_VELOCITIES:])
            np.minimum(rolls, 1, out=rolls)
        job.lap("labels")
        return spread.shaped(dict(zip(self._kinds, rolls, strict=True)) | {"_lengths": lengths})

    @cached_property
    def _is_of_pitches(self) -> bool:
        is_listed = not isinstance(self._classes, int)
        return is_listed and "pitch" in self.index.values and all(isinstance(n, int | np.integer) for n in self._given)

    @cached_property
    def _kinds(self) -> list[str]:
        has_velocities = self._is_of_pitches and "velocity" in self.index.values
        return ["_roll", "_onsets", "_offsets", *["_velocities"] * has_velocities]

    @cached_property
    def _by_pitch(self) -> Integers:
        """With one more entry, for the notes that have no pitch among the classes."""
        if not all(0 <= pitch < _PITCHES for pitch in self._given):
            raise OptionError("rolls", f"has a pitch of {self.name!r} outside MIDI's 0 to 127.")
        lines = np.full(_PITCHES + 1, -1)
        lines[list(self._given)] = np.arange(self._count)
        return lines

    @cached_property
    def _by_label(self) -> Integers | None:
        return None if isinstance(self._classes, int) else lines_by_label(self.index, self._classes)

    @property
    def _step_rate(self) -> float:
        """The frames or samples a second of what it lines up with."""
        return self.sound.rate if self.like is None else self.like.frame_rate

    def _frames(self, job: Job, rows: int) -> tuple[Frames, Integers]:
        """With the frames that each row's sound takes."""
        like, framing = self.like or self.sound, self.like and self.like.framing
        if self.like is None:
            steps = self.sound.made(job).rows.lengths
            width = int(steps.max())
        else:
            arrays = job.once(self.like.values)
            steps = np.resize(arrays["_lengths"], rows)
            width = arrays[""].shape[-1]
        if self._rate is None and self.like and framing:
            return Frames(self._step_rate, self.like.first_seconds, width, steps), steps
        seconds = like.size / like.rate if like.size else (width + bool(framing)) / self._step_rate
        width = math.ceil(seconds * self.rate - 1e-9)
        lengths = np.ceil(steps / self._step_rate * self.rate - 1e-9).clip(0, width).astype(np.int64)
        return Frames(self.rate, 0.0, width, np.full(rows, width)), lengths

    def _drawn(self, found: FoundEvents, lines: Integers, frames: Frames, buffers: Buffers) -> Floats:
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
        out = buffers.take(f"{self.key} rolls", (len(self._kinds), len(frames.lengths), self._count, frames.width))
        velocities = self.index.values["velocity"][found.numbers] / _LOUDEST if len(out) > _VELOCITIES else start
        _draw(np.stack(marks, axis=1).astype(np.int64)[lengths > 0], np.asarray(velocities, float)[lengths > 0], out)
        return out

    def _lines(self, found: FoundEvents, job: Job) -> Integers:
        """−1 for an event that no line has."""
        index = self.index
        codes = self.index.codes[found.numbers]
        if self._is_of_pitches:
            pitches = np.rint(index.values["pitch"][found.numbers] + found.semitones.astype(float))
            has_line = index.is_pitched[codes] & (pitches >= 0) & (pitches < _PITCHES)
            return np.asarray(self._by_pitch[np.where(has_line, pitches, -1).astype(np.int64)])
        if self._by_label is not None:
            return np.asarray(self._by_label[codes])
        return self._places(found, job)

    def _places(self, found: FoundEvents, job: Job) -> Integers:
        """Each speaker of a row takes the next place when first heard."""
        index = self.index
        clips = np.where(index.is_global[found.numbers], -1, found.clips)
        speakers = [found.rows, clips, index.codes[found.numbers]]
        _, firsts, which = np.unique(speakers, axis=1, return_index=True, return_inverse=True)
        rows = found.rows[firsts]
        which = which.ravel()
        is_kept = np.ones(len(firsts), bool)
        if self._drops:
            seconds = np.bincount(which, found.end - found.start, len(firsts)).round(9)
            is_kept = _ranks(rows, np.lexsort((firsts, -seconds, rows))) < self._count
        places = _ranks(rows, np.lexsort((firsts, ~is_kept, rows)))
        if not self._drops and (places >= self._count).any():
            cause = f"has more than {self._count} {index.name} in one excerpt. Give the roll more places."
            crowded = firsts[places == self._count].tolist()
            problems = {found.rows[at]: index.problem(found.numbers[at], cause, found.clips[at]) for at in crowded}
            raise job.bad_examples(problems, self.sound.read.spread(job).places)
        return np.where(is_kept, places, -1)[which]


def _ranks(rows: Integers, order: Integers) -> Integers:
    """Each one's place among those of its row, in an order that sorts by row first."""
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - rows[order].searchsorted(rows[order])
    return ranks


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
