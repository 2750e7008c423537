"""Pieces as rows of a Hugging Face dataset: `notes`, and perhaps `control_changes`, each a struct of lists."""

from typing import Any

import numpy as np

from wavefeed.media.info import BadMediaError
from wavefeed.media.midi.piece import NOTE, PEDAL, Piece, records
from wavefeed.media.midi.reading import DRUM_CHANNEL
from wavefeed.media.parquet import Cell

_KNOWN = {*(NOTE.names or ()), *(PEDAL.names or ()), "duration", "number"}
_REMEDY = "A piece needs equally long lists of pitch, velocity and two of start, end and duration."


def read(cell: Cell) -> Piece:
    notes, controls = (lists_of(cell._replace(column=name).value()) for name in ("notes", "control_changes"))
    notes = notes or {name: np.empty(0) for name in ("start", "end", "pitch", "velocity")}
    if "duration" in notes and ("start" in notes) != ("end" in notes):
        notes.setdefault("start", notes.get("end", 0) - notes["duration"])
        notes.setdefault("end", notes["start"] + notes["duration"])
    if missing := [name for name in ("start", "end", "pitch", "velocity") if name not in notes]:
        raise BadMediaError(f"has no {missing[0]} in its notes. {_REMEDY}")
    if not (np.isfinite(notes["end"] - notes["start"]) & (notes["end"] >= notes["start"])).all():
        raise BadMediaError("has a note that ends before it starts, or at no finite time. Correct it.")
    small = {name: notes[name] for name in ("pitch", "velocity", "program", "is_drum") if name in notes}
    for name, values in small.items():
        if not np.isin(values, np.arange(128)).all():
            raise BadMediaError(f"has a {name} that is no whole number from 0 to 127. Correct it.")
    if controls and not {"time", "value", "number"} <= set(controls):
        raise BadMediaError("has control_changes without time, value and number. Add them, or drop that column.")
    pedals: dict[str, Any] = {
        name: controls[name][controls["number"] == 64] if controls else [] for name in ("time", "value")
    }
    channels = DRUM_CHANNEL * small.get("is_drum", 0)
    played = records(NOTE, start=notes["start"], end=notes["end"], channel=channels, **small)
    return Piece(played, records(PEDAL, **pedals)).within_limits()


def lists_of(value: Any) -> dict[str, Any]:
    """A struct of lists, or a list of structs, as arrays."""
    if value is None or not value.is_valid:
        return {}
    try:
        if hasattr(value.type, "value_type"):
            fields = zip(value.values.type, value.values.flatten(), strict=True)
            lists = {field.name: np.asarray(each, np.float64) for field, each in fields if field.name in _KNOWN}
        else:
            known = {name: each for name, each in value.items() if each.is_valid and name in _KNOWN}
            lists = {name: np.asarray(each.values, np.float64) for name, each in known.items()}
    except (TypeError, ValueError, AttributeError) as error:
        raise BadMediaError(f"has notes of type {value.type}. {_REMEDY}") from error
    if not lists:
        raise BadMediaError(f"has notes of type {value.type}. {_REMEDY}")
    if len(set(map(len, lists.values()))) > 1:
        raise BadMediaError(f"has lists of different lengths. {_REMEDY}")
    return lists
