"""An array in time of an `Audio`'s rows, moved as its sound was."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.nearest import PIECE, copy_nearest, plan_pieces
from wavefeed.dsp.spans import Spans
from wavefeed.engine.job import Job
from wavefeed.engine.time_map import Origin
from wavefeed.errors import OptionError
from wavefeed.fields.events import Following
from wavefeed.fields.field import Counted, Field, Site
from wavefeed.fields.padding import packed_keys
from wavefeed.fields.pitch import moved_in_pitch
from wavefeed.fields.sound import Read
from wavefeed.stores.frames import FrameReader
from wavefeed.stores.store import BadRowsError
from wavefeed.stores.tables.frames import Kind

_NO_MOVES = np.zeros(0, np.float32)


class _Stored(NamedTuple):
    """A corpus's frames, and how many samples each of its clips has."""

    reader: FrameReader
    samples: Integers


class ArrayInTime(Following, Counted):
    """Each frame is the nearest one that is heard. Where parts overlap the first counts, and where none is, padding."""

    def __init__(self, site: Site, audio: Field, name: str, like: Field | None) -> None:
        super().__init__(site, audio, name, like, padded=True)
        self._grids = site.graph.grids
        self.identity = ("frames", name)

    @property
    def suffixes(self) -> Sequence[str]:
        return [*self.padding.suffixes, *["_counts"] * self.sound.read.is_listed]

    @cached_property
    def kind(self) -> Kind:
        first, *others = (stored.reader.kind for stored in self._stored.values())
        if other := next((kind for kind in others if kind != first), None):
            raise OptionError(
                "frames", f"{self.name!r} are {first} in one part and {other} in another. Make them alike."
            )
        return first

    def limits(self) -> dict[str, Any]:
        most = self.padding.most
        return {"max_frames": self.most_tokens() > most} if most and self.sound.read.is_own else {}

    def longest_seconds(self) -> Reals:
        return np.asarray(self.sound.longest() / self.sound.rate)

    def most_tokens(self) -> Integers:
        read = self.sound.read
        if self.like:
            return np.asarray(np.ceil(self.like.longest_seconds() * self._rate) + 2, np.int64)
        if self._width:
            return np.array([self._width])
        if self.sound is read and read.is_own and read.is_whole:
            return self._stored[read.field].reader.counts.clip(1)
        spare = max(
            (each.reader.counts - each.samples / read.rate * self._rate).max() for each in self._stored.values()
        )
        return np.asarray(np.ceil(self.longest_seconds() * self._rate + max(spare, 0)) + 1, np.int64)

    def values(self, job: Job) -> dict[str, Any]:
        spread = self.sound.read.spread(job)
        stored = self._stored
        origins = [origin for origin in (self._followed or self.sound).origins(job) if origin.audio in stored]
        lengths, width = self._lengths(job, origins[0], len(spread.places))
        if self.padding.packed:
            shape = (*self.kind.shape, int(lengths.sum()))
            stride = int(lengths.sum())
            starts = np.cumsum(lengths) - lengths
        else:
            shape = (len(lengths), *self.kind.shape, width)
            stride = width
            starts = np.arange(len(lengths)) * (self.kind.lines * width)
        out = job.buffers.take(f"{self.key} frames", shape, self.kind.dtype)
        out.fill(self._fill)
        is_moved = self.kind.pitch is not None and any(np.any(origin.time.semitones) for origin in origins)
        moves = np.zeros(out.size, np.float32) if is_moved else _NO_MOVES
        for origin in reversed(origins):
            pieces, spans = self._pieces(job, origin, lengths)
            copy_nearest(spans.records, pieces, starts, stride, out.reshape(-1).view(f"u{out.itemsize}"), moves)
        if out.dtype.kind in "fc" and not np.isfinite(out).all():
            self._refuse_not_finite(job, origins)
        if is_moved:
            out = moved_in_pitch(out, moves.reshape(shape), self.kind.pitch)
        job.lap("frames")
        return packed_keys(out, lengths) if self.padding.packed else spread.shaped({"": out, "_lengths": lengths})

    def _load(self) -> None:
        if self.padding.packed and (self.sound.read.views > 1 or self.sound.read.is_listed):
            raise OptionError("packed", "frames cannot have views or a list of clips. Pad them.")
        if self.like and self.like.framing is None and not self.like.sound.read.source.holds_features:
            raise OptionError("like", "must be features, as in like=audio.features(...).")
        for field in self._stored:
            self._grids.setdefault(field, set()).add(self.kind.rate)
        self._fill  # noqa: B018

    @cached_property
    def _stored(self) -> dict[object, _Stored]:
        return {
            read.field: _Stored(read.readable.frames(self.name), read.source.reader.lengths) for read in self._reads
        }

    @cached_property
    def _fill(self) -> Any:
        self.padding.filled(
            np.zeros(0, self.kind.dtype), np.zeros(0, np.int64)
        )  # It refuses what the type cannot hold.
        return self.padding.value or 0

    @cached_property
    def _rate(self) -> float:
        return self.like.frame_rate if self.like else self.kind.rate

    @cached_property
    def _width(self) -> int | None:
        return self.sound.size and max(1, round(self.sound.size / self.sound.rate * self._rate))

    @cached_property
    def _first_seconds(self) -> float:
        """The middle of the first frame of `like`. Frames of its rate are taken to be framed as it is."""
        return self.like.first_seconds if self.like and self._rate != self.kind.rate else 0.0

    def _lengths(self, job: Job, origin: Origin, rows: int) -> tuple[Integers, int]:
        """With the width of the batch."""
        if self.like:
            arrays = job.once(self.like.values)
            return np.resize(arrays["_lengths"], rows), arrays[""].shape[-1]
        sound = self.sound
        samples = sound.planned_lengths(job) if isinstance(sound, Read) else sound.made(job).rows.lengths
        frames = samples * (self._rate / sound.rate)
        if not (sound.is_composed or origin.is_looped or origin.rows is not None):
            frames += self._spare_frames(origin)
        lengths = np.minimum(np.maximum(frames + 0.5, 0), self._width or np.inf).astype(np.int64)
        if (longest := self._width or int(lengths.max())) > (width := self.padding.width(longest)):
            raise OptionError("pad", f"has most={self.padding.most}, but a row has {longest} frames. Raise it.")
        return lengths, width

    def _spare_frames(self, origin: Origin) -> Reals:
        """What each cut has beyond its audio. A model often gives a frame more or fewer than its clip lasts."""
        (reader, samples) = self._stored[origin.audio]
        (rows, starts, counts) = origin.cuts
        ends = starts + counts
        spare = reader.counts[rows] - ends * (self.kind.rate / origin.rate)
        return np.asarray(np.where(ends >= samples[rows], spare, np.minimum(spare, 0)))

    def _pieces(self, job: Job, origin: Origin, lengths: Integers) -> tuple[NDArray[np.void], Spans]:
        reader = self._stored[origin.audio].reader
        (rows, starts, counts) = origin.cuts
        pieces, firsts, sizes = np.empty(len(rows), PIECE), *np.empty((2, len(rows)), np.int64)
        time = np.empty((len(origin.time), len(rows)))
        for line, values in enumerate(origin.time):
            time[line] = values
        rates = float(origin.rate), float(self.kind.rate), float(self._rate), self._first_seconds
        is_looped = origin.is_looped
        is_whole = origin.rows is None and not self.sound.is_composed
        where = origin.heard_in, starts, counts, reader.counts[rows], lengths
        plan_pieces(*where, time, rates, is_looped, is_whole, pieces, firsts, sizes)
        try:
            return pieces, reader.windows(rows, firsts, sizes, job.buffers)
        except BadRowsError as error:
            raise job.bad_examples(error.problems, self.sound.read.spread(job).places[origin.heard_in]) from None

    def _refuse_not_finite(self, job: Job, origins: list[Origin]) -> None:
        for origin in origins:
            reader = self._stored[origin.audio].reader
            problems = {}
            for at, row in enumerate(origin.cuts.rows.tolist()):
                if len(frames := np.nonzero(~np.isfinite(reader.whole(row)))[-1]):
                    cause = f"have NaN or infinity in frame {frames.min()} of {reader.counts[row]}."
                    problems[at] = reader.problem(row, f"{cause} Replace it; an unvoiced F0 is 0.")
            if problems:
                raise job.bad_examples(problems, self.sound.read.spread(job).places[origin.heard_in])
