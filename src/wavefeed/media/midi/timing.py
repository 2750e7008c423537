"""A piece's tempo, metre and pedals, as arrays for a part of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.errors import WavefeedError
from wavefeed.media.midi.piece import Piece

NOTE_KEYS = ("pitch", "velocity", "program", "start", "end", "duration", "is_drum")
# Arrays that are padded together in a batch, by the key of their true lengths.
GROUPS = {
    "note_lengths": (*NOTE_KEYS, "midi_track"),
    "tempo_lengths": ("tempo_time", "tempo_bpm", "tempo_numerator", "tempo_denominator"),
    "pedal_lengths": ("pedal_time", "pedal_value", "pedal_program"),
}


class Timing:
    """A pedal counts for the program that its channel first plays. `tracks` has each note's track."""

    def __init__(self, piece: Piece, name: str) -> None:
        if piece.tempo_map is None:
            raise WavefeedError(
                f"{name}: was packed without its tempo. Pack the MIDI files again, or leave timing out."
            )
        self.tracks = piece.tracks().astype(np.int32)
        pitched = piece.notes[~piece.notes["is_drum"]]
        channels, firsts = np.unique(pitched["channel"], return_index=True)
        self._tempi = piece.tempo_map
        self._pedals = piece.pedals[np.isin(piece.pedals["channel"], channels)]
        self._programs = pitched["program"][firsts][channels.searchsorted(self._pedals["channel"])]
        self._by_channel = [
            np.flatnonzero(self._pedals["channel"] == each) for each in np.unique(self._pedals["channel"])
        ]

    def between(self, first_seconds: float, last_seconds: float) -> dict[str, NDArray[Any]]:
        """With times from `first_seconds`. The first tempo starts at the bar line before it, and so at 0 or earlier."""
        tempi = self._tempi
        times = self._pedals["time"]
        now = tempi[tempi["time"].searchsorted(first_seconds, "right") - 1]
        bar_quarters = 4 * int(now["numerator"]) / int(now["denominator"])
        quarter = now["quarter"] + (first_seconds - now["time"]) * now["bpm"] / 60
        bar = now["metre_quarter"] + np.floor((quarter - now["metre_quarter"]) / bar_quarters + 1e-9) * bar_quarters
        tempi = tempi[
            tempi["quarter"].searchsorted(bar, "right") - 1 : tempi["time"].searchsorted(last_seconds, "right")
        ]
        starts = np.array(tempi["time"])
        starts[0] = min(first_seconds, starts[0] + (bar - tempi["quarter"][0]) * 60 / tempi["bpm"][0])

        first, end = times.searchsorted([first_seconds, last_seconds], "right")
        latest = [own[place - 1] for own in self._by_channel if (place := own.searchsorted(first))]
        pedals = np.array([*latest, *range(first, end)], np.int64)
        return {
            "tempo_time": starts - first_seconds,
            "tempo_bpm": np.array(tempi["bpm"]),
            "tempo_numerator": tempi["numerator"].astype(np.int64),
            "tempo_denominator": tempi["denominator"].astype(np.int64),
            "pedal_time": np.maximum(times[pedals] - first_seconds, 0),
            "pedal_value": self._pedals["value"][pedals].astype(np.int64),
            "pedal_program": self._programs[pedals].astype(np.int64),
        }


def window_of(batch: Mapping[str, Any], row: int) -> dict[str, Any]:
    """The notes and the timing of one row, without padding."""
    return {
        key: batch[key][row][: int(batch[lengths][row]) if lengths in batch else None]
        for lengths, keys in GROUPS.items()
        for key in keys
        if key in batch
    }
