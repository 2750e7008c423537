"""A piece's notes as they were played, and as they sound under the sustain pedal."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.media.info import BadMediaError

NOTE = np.dtype(
    [
        ("start", np.float64),
        ("end", np.float64),
        ("channel", np.int16),  # With 16 more for each port.
        ("pitch", np.uint8),
        ("velocity", np.uint8),
        ("program", np.uint8),
        ("is_drum", np.bool_),
        ("chunk", np.uint16),  # The number of the file's track that holds it.
    ],
    align=True,
)
PEDAL = np.dtype([("time", np.float64), ("channel", np.int16), ("value", np.uint8)])
# The tempo and the metre from each change of either on. Quarters are quarter notes from the piece's start.
TEMPO_MAP = np.dtype(
    [
        *((name, np.float64) for name in ("time", "quarter", "metre_quarter", "bpm")),
        *((name, np.int16) for name in ("numerator", "denominator")),
    ]
)

_USUAL_THRESHOLD = 64
_MOST_HOURS = 24


class Piece(NamedTuple):
    """NOTE and PEDAL records, each in time order; the notes dropped because they never end; the bytes passed over.

    The `tempo_map` is MIDI's default for a source that has none, and None in a pack that did not keep it.
    """

    notes: NDArray[np.void]
    pedals: NDArray[np.void]
    unclosed: int = 0
    stray_bytes: int = 0
    tempo_map: NDArray[np.void] | None = np.array([(0, 0, 0, 120, 4, 4)], TEMPO_MAP)

    def within_limits(self) -> "Piece":
        """Tokens and rolls take memory for each moment of a piece, even if it has one note."""
        times = (self.notes["start"], self.notes["end"], self.pedals["time"])
        if (hours := max(np.abs(each).max(initial=0) for each in times) / 3600) > _MOST_HOURS:
            raise BadMediaError(f"lasts {hours:,.0f} hours. The limit is {_MOST_HOURS} hours. Correct its times.")
        return self

    def tracks(self) -> Integers:
        """Each note's track, counted in the file's order. As in a sequencer, each channel of a chunk is a track."""
        return np.unique(self.notes["chunk"].astype(np.int64) << 16 | self.notes["channel"], return_inverse=True)[1]

    def sustained_ends(self, threshold: int | None) -> Reals:
        """A note that ends while its channel's pedal is down lasts until that is up, or its key is struck again."""
        notes = self.notes
        ends = np.array(self.notes["end"])
        if threshold is None or len(self.pedals) == 0 or len(notes) == 0:
            return ends
        never = max(ends.max(), self.pedals["time"][-1])
        repeats = _next_onsets(notes)
        for channel in np.unique(self.pedals["channel"]):
            pedals = self.pedals[self.pedals["channel"] == channel]
            changes = np.append(pedals["time"][np.diff(pedals["value"] >= threshold, prepend=False)], never)
            downs, ups = changes[:-1:2], changes[1::2]
            if len(downs):
                apart = downs[1:] > ups[:-1]  # Up and down in one instant lets nothing go.
                downs = downs[np.append(True, apart)]
                ups = ups[np.append(apart, True)]
                press = downs.searchsorted(ends, "right") - 1
                held = (notes["channel"] == channel) & (press >= 0) & (ends < ups[press])
                ends[held] = np.minimum(ups[press], repeats)[held]
        return ends


def pedal_threshold(sustain: Any) -> int | None:
    if isinstance(sustain, bool | np.bool_):
        return _USUAL_THRESHOLD if sustain else None
    return int(checks.number("sustain", checks.whole("sustain, unless true or false,", sustain), 1, 127))


def records(dtype: np.dtype[np.void], **fields: Any) -> NDArray[np.void]:
    """In the order of their first field, and otherwise as given. Missing fields are 0."""
    times = np.asarray(next(iter(fields.values())))
    result = np.zeros(len(times), dtype)
    for name, values in fields.items():
        result[name] = values
    return result if (times[1:] >= times[:-1]).all() else result[times.argsort(kind="stable")]


def _next_onsets(notes: NDArray[np.void]) -> Reals:
    """When each note's key is next struck, strictly later."""
    keys = (notes["channel"].astype(np.int64) * 128 + notes["program"]) * 128 + notes["pitch"]
    order = keys.argsort(kind="stable")
    keys = keys[order]
    starts = notes["start"][order]
    fresh = np.flatnonzero(np.append((keys[1:] != keys[:-1]) | (starts[1:] != starts[:-1]), True)) + 1
    following = np.repeat(fresh, np.diff(fresh, prepend=0))
    result = np.empty(len(notes))
    result[order] = np.where(np.append(keys, -1)[following] == keys, np.append(starts, 0)[following], np.inf)
    return result
