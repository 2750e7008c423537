"""Notes to token ids and back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.errors import OptionError, WavefeedError

_LONG_SHIFT, _SHIFT, _PITCH, _VELOCITY, _LONG_DURATION, _DURATION = range(6)


@dataclass(frozen=True, kw_only=True)
class NoteTokenizer:
    """A note is four tokens: its time shift from the last onset, its pitch, its velocity and its duration.

    Id 0 is padding. A time beyond the bins gets a token more for each time that it fills them, so nothing is cut off.
    Drums have pitch tokens of their own; programs are not kept.

    Args:
        time_step: The seconds that a bin of time spans. Onsets are rounded, not their differences, so no error grows.
        time_bins: Bins for shifts, and as many for durations.
        velocity_bins: A power of two, up to 128.

    Example:
        >>> tokenizer = NoteTokenizer()
        >>> ids = tokenizer.encode({"pitch": [60], "velocity": [81], "start": [0.0], "end": [0.254]})
        >>> len(ids), tokenizer.decode(ids)["end"].tolist()
        (4, [0.25])
    """

    time_step: float = 0.01
    time_bins: int = 200
    velocity_bins: int = 32

    def __post_init__(self) -> None:
        checks.number("time_step", self.time_step, 1e-4)
        checks.whole("time_bins", self.time_bins, 2)
        if 128 % checks.whole("velocity_bins", self.velocity_bins):
            raise OptionError("velocity_bins", f"must be a power of two up to 128, not {self.velocity_bins}.")

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def encode(self, notes: Mapping[str, Any]) -> list[int]:
        """From arrays of `pitch`, `velocity`, `start`, `end` and perhaps `is_drum`, in the order of their onsets."""
        if missing := [name for name in ("pitch", "velocity", "start", "end") if name not in notes]:
            raise WavefeedError(f"The notes have no {missing[0]}. Give a dict as Corpus.notes does.")
        notes = {name: notes[name] for name in ("pitch", "velocity", "start", "end", "is_drum") if name in notes}
        if len(shapes := set(map(np.shape, notes.values()))) > 1 or len(shapes.pop()) != 1:
            raise WavefeedError("The notes' arrays must be flat and equally long. Give one window at a time.")
        ids: list[int] = self._padded({name: np.asarray(each)[None] for name, each in notes.items()}, 0)[0][0].tolist()
        return ids

    def decode(self, ids: Iterable[Any]) -> dict[str, Any]:
        """Notes as `Corpus.notes` gives them. What makes no whole note, as a model may give it, is passed over."""
        try:
            tokens = np.array([int(each) for each in ids], np.int64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise WavefeedError("decode takes one flat row of ids. For a batch, decode each of its rows.") from error
        kinds = self._firsts.searchsorted(tokens, "right") - 1
        rows: list[tuple[int, int, int, int]] = []
        step, extra, pitch, velocity = 0, 0, None, None
        for kind, value in zip(kinds.tolist(), (tokens - self._firsts[kinds]).tolist(), strict=True):
            if kind in (_LONG_SHIFT, _SHIFT):
                step += value if kind == _SHIFT else self.time_bins
            elif kind == _PITCH:
                extra = 0
                pitch = value
                velocity = None
            elif kind == _VELOCITY:
                velocity = value
            elif kind == _LONG_DURATION:
                extra += self.time_bins
            elif kind == _DURATION and pitch is not None and velocity is not None:
                rows.append((pitch, velocity, step, extra + value))
                pitch = None
        pitches, bins, starts, durations = np.array(rows, np.int64).reshape(-1, 4).T
        width = 128 // self.velocity_bins
        seconds = {"start": starts, "end": starts + durations, "duration": durations}
        return {
            "pitch": pitches % 128,
            "velocity": bins * width + width // 2,
            **{name: steps * self.time_step for name, steps in seconds.items()},
            "program": np.zeros_like(pitches),
            "is_drum": pitches >= 128,
        }

    @property
    def _firsts(self) -> Integers:
        """The first id of each kind, and the end."""
        return np.cumsum([1, 1, self.time_bins, 256, self.velocity_bins, 1, self.time_bins])

    def _padded(self, notes: Mapping[str, Any], pad: int) -> tuple[Integers, Integers]:
        """For arrays of windows × notes: their ids, and how many each has."""
        starts = np.rint(notes["start"] / self.time_step).astype(np.int64)
        durations = np.rint((notes["end"] - notes["start"]) / self.time_step).astype(np.int64)
        is_note = np.arange(starts.shape[1]) < np.reshape(notes.get("note_lengths", starts.shape[1]), (-1, 1))
        shifts = np.diff(starts, prepend=0) * is_note
        pitches = notes["pitch"]
        velocities = notes["velocity"]
        if starts.size and (
            min(each.min() for each in (shifts, durations, pitches, velocities)) < 0
            or max(pitches.max(), velocities.max()) > 127
        ):
            raise WavefeedError(
                "Notes must be in order from time 0, end after they start, and lie within MIDI's 0 to 127."
            )
        values = np.zeros((*starts.shape, 6), np.int64)
        counts = np.ones((*starts.shape, 6), np.int64)
        counts[..., _LONG_SHIFT], values[..., _SHIFT] = np.divmod(shifts, self.time_bins)
        counts[..., _LONG_DURATION], values[..., _DURATION] = np.divmod(durations, self.time_bins)
        values[..., _PITCH] = pitches + 128 * notes.get("is_drum", 0)
        values[..., _VELOCITY] = velocities // (128 // self.velocity_bins)
        counts *= is_note[..., None]
        lengths = counts.sum(axis=(1, 2))
        ids = np.full((len(lengths), lengths.max()), pad, np.int64)
        ids[np.arange(ids.shape[1]) < lengths[:, None]] = (values + self._firsts[:-1]).repeat(counts.ravel())
        return ids, lengths
