"""Finding the events that a batch's rows hold, and where in the rows they ended up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.engine.time_map import Origin
from wavefeed.fields.pooled_events import PooledEvents
from wavefeed.sampling.windows import Windows


class FoundEvents(NamedTuple):
    """Events by row and then by start, cut to what is heard, in seconds of the row."""

    rows: Integers
    parts: Integers  # Which `Origin` each came from.
    clips: Integers
    numbers: Integers  # In the index.
    start: Reals
    end: Reals
    has_onset: Flags
    has_offset: Flags
    semitones: Integers
    shares: Reals  # With mixup, what each counts for.

    def kept(self, wanted: Any) -> "FoundEvents":
        return FoundEvents(*(field[wanted] for field in self))


_NONE = FoundEvents(*(np.empty(0, kind) for kind in (int, int, int, int, float, float, bool, bool, int, float)))


def events_heard(pooled: PooledEvents, origins: Sequence[Origin]) -> FoundEvents:
    parts = [_heard(pooled, number, origin) for number, origin in enumerate(origins)]
    if len(parts) == 1 and origins[0].rows is None:
        return parts[0]
    joined = FoundEvents(*map(np.concatenate, zip(_NONE, *parts, strict=True)))
    return joined.kept(np.lexsort((joined.start, joined.rows)))


def _heard(pooled: PooledEvents, part: int, origin: Origin) -> FoundEvents:
    index = pooled.indexes[origin.audio]
    cuts, tolerance = origin.cuts, 0.51 / origin.rate  # Cuts fall on samples, and labels need not.
    offset, scale, semitones, first, last = (np.broadcast_to(each, len(cuts.rows)) for each in origin.time)
    period = np.maximum(cuts.counts, 1) / origin.rate
    # A piece is one run of a clip's samples in a row. Only a looped row has several.
    pieces = Windows(
        np.ceil(last / period - 1e-9).clip(1).astype(np.int64) if origin.is_looped else np.ones_like(cuts.rows)
    )
    rows, laps = pieces.locate(np.arange(pieces.total))
    to_clip = cuts.starts[rows] / origin.rate - laps * period[rows]
    low = to_clip + np.maximum(first[rows], laps * period[rows])
    high = to_clip + np.minimum(last[rows], (laps + 1) * period[rows]) * (cuts.counts[rows] > 0)

    own, numbers = index.near(cuts.rows[rows], low - 2 * tolerance, np.where(high > low, high + tolerance, -np.inf))
    start = index.start[numbers]
    end = index.end[numbers]
    is_begun = start >= low[own] - tolerance
    heard = np.flatnonzero((start < high[own] - tolerance) & (is_begun | (end > low[own] + tolerance)))
    own = own[heard]
    numbers = numbers[heard]
    start = start[heard]
    end = end[heard]
    is_begun = is_begun[heard]

    rows = rows[own]
    low = low[own]
    high = high[own]
    has_offset = end <= high + tolerance
    at_zero = to_clip[own] + offset[rows]
    start, end = (np.maximum((each.clip(low, high) - at_zero) / scale[rows], 0) for each in (start, end))
    numbers = numbers + pooled.first_of(index)
    moved = np.rint(semitones[rows]).astype(np.int64) * pooled.is_pitched[pooled.codes[numbers]]
    shares = np.ones(len(rows)) if origin.shares is None else origin.shares[rows]
    where = origin.heard_in[rows], np.full_like(rows, part), cuts.rows[rows], numbers
    return FoundEvents(*where, start, end, is_begun, has_offset, moved, shares)
