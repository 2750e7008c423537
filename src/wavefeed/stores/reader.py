"""Reading a corpus's clips at one rate, a batch at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.spans import SPAN, Spans, narrow, span_of
from wavefeed.errors import Problem
from wavefeed.media.decode import as_float
from wavefeed.media.resample import fit_channels, fit_length, resample, resampled_length
from wavefeed.stores.clips import Clips
from wavefeed.stores.store import BadRowsError

_FILTER_REACH = 512  # soxr's filter has died away within this many samples of the lowest rate.


class ClipReader:
    """Windows of clips at `rate`. A `band_rate` below that and a clip's own rate is passed through on the way.

    `mono` lets clips be averaged before resampling, which saves work.
    """

    def __init__(self, clips: Clips, rate: int, *, mono: bool, band_rate: int | None = None) -> None:
        self._clips, self._rate, self._mono, self._band_rate = clips, rate, mono, band_rate or rate
        self._rates, self._frames = _compact(clips.integers("rate")), clips.integers("frames")
        self.channels = _compact(clips.integers("channels"))
        self.lengths = (
            self._frames if (self._rates == rate).all() else resampled_length(self._frames, self._rates, rate)
        )
        self._unchanged = (self._rates == rate) & (self._band_rate >= rate)
        self._held: Spans | None = None
        self._held_limit_bytes = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None}  # Its addresses mean nothing to a copy.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._held_limit_bytes:
            self.hold_in_memory(self._held_limit_bytes)

    def hold_in_memory(self, limit_bytes: int) -> None:
        """Decode the clips once and keep them, unless they are mapped already or would exceed the limit."""
        self._held_limit_bytes = limit_bytes
        rows = np.arange(len(self.lengths))
        if 4 * int((self.lengths * self.channels).sum()) <= limit_bytes:
            self._held = self.locate(rows, np.zeros_like(rows), self.lengths, Buffers())

    def locate(self, rows: Integers, starts: Integers, counts: Integers, buffers: Buffers) -> Spans:
        """Where the windows lie in memory. Packed clips at the right rate cost no Python per row."""
        if self._held is not None:
            return Spans(narrow(self._held.records[rows], starts, counts), self._held.owners)
        spans = Spans(np.empty(len(rows), SPAN), [])
        unmapped = np.ones(len(rows), bool)
        store_numbers, slots = self._clips.sources(rows)
        for number in set(store_numbers.tolist()):
            here = (store_numbers == number) & self._unchanged[rows]
            mapped = self._clips.stores[number].spans(slots[here])
            if mapped is not None:
                spans.records[here] = narrow(mapped.records, starts[here], counts[here])
                spans.owners.extend(mapped.owners)
                unmapped &= ~here
        if unmapped.any():
            self._decode(np.flatnonzero(unmapped).tolist(), rows, starts, counts, buffers, spans)
        return spans

    def window(self, row: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        """One window, channels × `count`, as float32 or int16."""
        store, slot = self._clips.source(row)
        if self._unchanged[row]:
            return store.read(slot, start, count, room)
        own_rate = int(self._rates[row])
        middle_rate = self._band_rate if self._band_rate < min(own_rate, self._rate) else own_rate
        # Resampling a part gives the samples of the whole if it starts where all grids meet, well before the window.
        ticks_per_second = math.gcd(own_rate, middle_rate, self._rate)
        own_per_tick, per_tick = own_rate // ticks_per_second, self._rate // ticks_per_second
        margin = -(-_FILTER_REACH * ticks_per_second // min(middle_rate, self._rate))
        first_tick, end_tick = max(0, start // per_tick - margin), (start + count) // per_tick + 1 + margin
        first, end = first_tick * own_per_tick, min(end_tick * own_per_tick, int(self._frames[row]))
        samples = as_float(store.read(slot, first, end - first))
        samples = fit_channels(samples, 1) if self._mono else samples
        samples = resample(resample(samples, own_rate, middle_rate), middle_rate, self._rate)
        return fit_length(samples[:, start - first_tick * per_tick :], count)

    def _decode(
        self, places: list[int], rows: Integers, starts: Integers, counts: Integers, buffers: Buffers, spans: Spans
    ) -> None:
        sizes = (counts * self.channels[rows] * self._unchanged[rows])[places]
        room = buffers.take("decoded", (int(sizes.sum()),))
        problems: dict[int, Problem] = {}
        for place, size in zip(places, sizes.tolist(), strict=True):
            try:
                samples = self.window(int(rows[place]), int(starts[place]), int(counts[place]), room[:size])
            except BadRowsError as error:
                problems[place] = error.problems[0]
                continue
            room = room[size:]
            spans.records[place] = span_of(samples)
            spans.owners.append(samples)
        if problems:
            raise BadRowsError(problems)


def _compact(values: Integers) -> Integers:
    """A column that holds one value takes no memory."""
    return np.broadcast_to(values[0], len(values)) if len(values) and values.min() == values.max() else values
