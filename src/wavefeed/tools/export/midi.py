"""Saving one window or piece as a MIDI file."""

import contextlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.errors import WavefeedError
from wavefeed.media.midi.timing import GROUPS, window_of
from wavefeed.media.midi.writing import midi_bytes
from wavefeed.system.extras import is_tensor
from wavefeed.system.files import atomic_write
from wavefeed.system.places import PathLike, as_path

_MOST_SECONDS = 12 * 3600
_WHOLE_RANGES = dict.fromkeys(("pitch", "velocity", "program", "pedal_value", "pedal_program"), (0, 127)) | {
    "is_drum": (0, 1),
    "midi_track": (0, 0xFFFF),
    "tempo_numerator": (1, 255),
    "tempo_denominator": (1, 64),
}


def save_midi(notes: Mapping[str, Any], path: PathLike | BinaryIO, *, row: int | None = None) -> None:
    """Write notes as a standard MIDI file, with a track for each program of each `midi_track`, in their order.

    Args:
        notes: Arrays of `pitch`, `velocity`, `start`, and `end` or `duration`; perhaps also `program`, `is_drum`,
            `midi_track` and the keys of `timing`. With those, the file starts at the bar line before the first note.
        path: Where to save, or an open binary file.
        row: If `notes` is a batch, which of its windows.
    """
    content = midi_bytes(_checked(_window(notes, row)))
    if hasattr(path, "write"):
        path.write(content)
    else:
        with atomic_write(as_path(path)) as out:
            out.write(content)


def _window(given: Mapping[str, Any], row: int | None) -> dict[str, Any]:
    """The arrays of one window, with defaults for those that may be left out."""
    if not hasattr(given, "keys"):
        raise WavefeedError(f"The notes must be a dict of arrays, as Corpus.notes gives, not {given!r:.60}.")
    known = [key for lengths, keys in GROUPS.items() for key in (lengths, *keys) if key in given]
    arrays = {key: _numbers(key, given[key]) for key in known}
    needed = ("pitch", "velocity", "start", "duration" if "duration" in arrays else "end")
    if missing := [key for key in needed if key not in arrays]:
        raise WavefeedError(f"The notes have no {missing[0]}. Give a dict as Corpus.notes does.")
    if row is None:
        arrays = {key: each[None] for key, each in arrays.items()}
    if any(each.ndim != (1 if key in GROUPS else 2) for key, each in arrays.items()):
        raise WavefeedError("Give the flat arrays of one window or piece, or a batch and its row=.")
    count = min(map(len, arrays.values()))
    notes = window_of(arrays, 0 if row is None else checks.whole("row", row, -count, count - 1))
    if "end" not in notes and len(notes["start"]) == len(notes["duration"]):
        notes["end"] = notes["start"] + notes["duration"]
    notes = dict.fromkeys(("program", "is_drum", "midi_track"), np.zeros_like(notes["pitch"])) | notes
    for keys in GROUPS.values():
        shapes = {notes[key].shape if key in notes else None for key in keys if key != "duration"}
        if len(shapes) > 1:
            raise WavefeedError(f"The arrays {', '.join(keys)} must be equally long. Give all of one window.")
    return notes


def _numbers(key: str, values: Any) -> NDArray[Any]:
    with contextlib.suppress(ValueError):  # Lists of unequal lengths.
        if (array := np.asarray(values.detach().cpu() if is_tensor(values) else values)).dtype.kind in "biuf":
            return array
    raise WavefeedError(f"The notes' {key} must be an array of numbers, not {values!r:.60}.")


def _checked(notes: dict[str, Any]) -> dict[str, Any]:
    for key, (least, most) in _WHOLE_RANGES.items():
        if key in notes:
            if not np.isin(notes[key], np.arange(least, most + 1)).all():
                raise WavefeedError(f"Each {key} must be a whole number from {least} to {most}. Round or clip them.")
            notes[key] = notes[key].astype(np.int64)
    if not ((notes["start"] >= 0) & (notes["start"] <= notes["end"]) & (notes["end"] <= _MOST_SECONDS)).all():
        raise WavefeedError(f"Notes must end after they start, between 0 and {_MOST_SECONDS:,} s. Correct their times.")
    for key in ("tempo_time", "pedal_time"):
        if key in notes and not (np.abs(notes[key]) <= _MOST_SECONDS).all():
            raise WavefeedError(f"Each {key} must lie within {_MOST_SECONDS:,} s of 0. Correct those times.")
    if "tempo_time" in notes:
        if not len(notes["tempo_time"]) or (np.diff(notes["tempo_time"]) < 0).any():
            raise WavefeedError("tempo_time must have at least one time, and all in order. Or leave the tempo out.")
        if not (np.isfinite(notes["tempo_bpm"]) & (notes["tempo_bpm"] > 0)).all():
            raise WavefeedError("Each tempo_bpm must be a finite number above 0. Correct it, or leave the tempo out.")
        if (notes["tempo_denominator"] & (notes["tempo_denominator"] - 1)).any():
            raise WavefeedError("Each tempo_denominator must be a power of two, since MIDI has no other. Use 4 or 8.")
    return notes
