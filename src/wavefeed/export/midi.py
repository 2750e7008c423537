"""Saving one window or piece as a MIDI file."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from wavefeed.errors import WavefeedError
from wavefeed.extras import is_tensor
from wavefeed.media.midi.timing import GROUPS, window_of
from wavefeed.media.midi.writing import midi_bytes
from wavefeed.storage.files import atomic_write
from wavefeed.storage.places import PathLike, as_path

_MOST_SECONDS = 12 * 3600
_WHOLE_RANGES = dict.fromkeys(("pitch", "velocity", "program", "pedal_value", "pedal_program"), (0, 127)) | {
    "is_drum": (0, 1),
    "tempo_numerator": (1, 255),
    "tempo_denominator": (1, 64),
}


def save_midi(notes: Mapping[str, Any], path: PathLike | BinaryIO, *, row: int | None = None) -> None:
    """Write notes as a standard MIDI file, with a track for each program.

    Args:
        notes: Arrays of `pitch`, `velocity`, `start`, and `end` or `duration`; perhaps also `program`, `is_drum`, and
            the keys of `timing`. With those, the file starts at the bar line before the first note.
        path: Where to save, or an open binary file.
        row: If `notes` is a batch, which of its windows.
    """
    content = midi_bytes(_checked(notes, row))
    if hasattr(path, "write"):
        path.write(content)
    else:
        with atomic_write(as_path(path)) as out:
            out.write(content)


def _checked(given: Mapping[str, Any], row: int | None) -> dict[str, Any]:
    known = [key for lengths, keys in GROUPS.items() for key in (lengths, *keys) if key in given]
    arrays = {key: np.asarray(given[key].cpu() if is_tensor(given[key]) else given[key]) for key in known}
    if "end" not in arrays and {"start", "duration"} <= set(arrays):
        arrays["end"] = arrays["start"] + arrays["duration"]
    if missing := [key for key in ("pitch", "velocity", "start", "end") if key not in arrays]:
        raise WavefeedError(f"The notes have no {missing[0]}. Give a dict as Corpus.notes does.")
    if arrays["pitch"].ndim != 1 + (row is not None):
        raise WavefeedError("Give the flat arrays of one window or piece, or a batch and its row=.")
    notes = (
        window_of(arrays, row) if row is not None else window_of({key: each[None] for key, each in arrays.items()}, 0)
    )
    notes = dict.fromkeys(("program", "is_drum"), np.zeros_like(notes["pitch"])) | notes
    for keys in GROUPS.values():
        shapes = {notes[key].shape if key in notes else None for key in keys if key != "duration"}
        if len(shapes) > 1:
            raise WavefeedError(f"The arrays {', '.join(keys)} must be equally long. Give all of one window.")
    for key, (least, most) in _WHOLE_RANGES.items():
        if key in notes:
            if not np.isin(notes[key], np.arange(least, most + 1)).all():
                raise WavefeedError(f"Each {key} must be a whole number from {least} to {most}. Round or clip them.")
            notes[key] = notes[key].astype(np.int64)
    if not ((notes["start"] >= 0) & (notes["start"] <= notes["end"]) & (notes["end"] <= _MOST_SECONDS)).all():
        raise WavefeedError(f"Notes must end after they start, between 0 and {_MOST_SECONDS:,} s. Correct their times.")
    return notes
