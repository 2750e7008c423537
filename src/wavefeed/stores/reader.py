"""Reading a corpus's clips at one rate, a batch at a time."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.resampler import input_span
from wavefeed.dsp.resampler_rows import resampled, resampled_length
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import SPAN, Spans, narrow, span_of, spans_of, summed
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.cancelling import cancelling_places, cancelling_problem, cancels
from wavefeed.stores.clips import Clips
from wavefeed.stores.decoding import decoded
from wavefeed.stores.store import BadRowsError


class ClipReader:
    """Windows of clips at `rate`, which is 0 for stored features.

    Args:
        mono: Average the channels before resampling, which saves work.
        band_rate: Resample by way of this rate, where it is below both `rate` and the clip's own.
    """

    def __init__(self, clips: Clips, rate: int, *, mono: bool, band_rate: int | None = None) -> None:
        self.clips = clips
        self.rate = rate
        self._mono = mono
        self._band_rate = band_rate or rate
        self._rates = _compact(clips.integers("rate"))
        self._frames = clips.integers("frames")
        self.channels = _compact(clips.integers("channels"))
        is_own_rate = self._rates == rate
        self.lengths = self._frames if is_own_rate.all() else resampled_length(self._frames, self._rates, rate)
        self._unchanged = is_own_rate & (self._band_rate >= rate)
        self._watches_channels = mono and bool((self.channels > 1).any())
        self._cancels: dict[int, bool] = {}  # By row, for the clips of which a window did.
        self._held: Spans | None = None
        self._held_limit_bytes = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None}  # Its addresses mean nothing to a copy.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._held_limit_bytes:
            self.hold_in_memory(self._held_limit_bytes)

    def hold_in_memory(self, limit_bytes: int) -> None:
        """Decode the clips once and keep them, unless they would exceed the limit or all lie in local packs."""
        self._held_limit_bytes = limit_bytes
        is_mapped = self._unchanged & self.clips.by_store([store.is_mapped for store in self.clips.stores], bool)
        if is_mapped.all() or 4 * int((self.lengths * self.channels).sum()) > limit_bytes:
            return
        records = np.empty(len(self.lengths), SPAN)
        owners = list[Any]()
        # Those that are resampled go one by one, since together each would take the room of the longest.
        for rows in (np.flatnonzero(self._unchanged & ~is_mapped), *np.flatnonzero(~self._unchanged)[:, None]):
            records[rows], own = self.locate(Cuts(rows, np.zeros_like(rows), self.lengths[rows]), Buffers())
            owners.append(own)
        for row in np.flatnonzero(is_mapped).tolist():  # Copied, since nothing would watch their files any more.
            owners.append(np.array(self.window(row, 0, int(self.lengths[row]))))
            records[row] = span_of(owners[-1])
        self._held = Spans(records, owners)

    def select(self, rows: Integers) -> "ClipReader":
        return ClipReader(self.clips.select(rows), self.rate, mono=self._mono, band_rate=self._band_rate)

    def locate(self, cuts: Cuts, buffers: Buffers, *, lazily: bool = False) -> Spans:
        """Where the cuts lie in memory. Raises BadRowsError. `Store.spans` says what `lazily` means."""
        if self._held is not None:
            return Spans(narrow(self._held.records[cuts.rows], cuts.starts, cuts.counts), self._held.owners)
        if (unchanged := self._unchanged[cuts.rows]).all():
            return self._stored(cuts, buffers, lazily=lazily and not self._watches_channels)
        rates, needed = self._route(cuts)
        spans = self._stored(needed[0], buffers)
        owners = [spans.owners] * bool(unchanged.any())
        channels = np.where(unchanged, 0, 1 if self._mono else self.channels[cuts.rows])
        for count in set(channels[~unchanged].tolist()):
            here = channels == count
            rows = summed([Spans(spans.records[here], [])], count, self.rate, buffers, "unresampled")
            for (rate, source), (new_rate, target) in itertools.pairwise(zip(rates, needed, strict=True)):
                firsts = source.starts[here], target.starts[here]
                rows = resampled(rows, (rate / new_rate)[here], target.counts[here], firsts)
            spans.records[here], own = spans_of(rows.computed())
            owners.append(own)
        return Spans(spans.records, owners)

    def window(self, row: int, start: int, count: int) -> NDArray[Any]:
        """One window, channels × `count`, as float32 or int16."""
        if self._unchanged[row]:
            store, slot = self.clips.source(row)
            samples = store.read(slot, start, count)
            if self._watches_channels and cancels(samples):
                self._refuse_cancelling({0: row})
            return samples
        spans = self.locate(Cuts.single(row, start, count), Buffers())
        rows: Rows = summed([spans], int(spans.records["channels"][0]), self.rate, Buffers(), "")
        return rows.computed().row(0)

    def _route(self, cuts: Cuts) -> tuple[list[Integers], list[Cuts]]:
        """The rates that each clip passes through, from its own to ours, and the samples needed at each."""
        own = self._rates[cuts.rows]
        middle = [np.minimum(own, self._band_rate)] if self._band_rate < self.rate else []
        rates, needed = [own, *middle, np.full_like(own, self.rate)], [cuts]
        for rate, new_rate in reversed(list(itertools.pairwise(rates))):
            span = input_span(rate / new_rate, needed[0].starts, needed[0].counts)
            starts, ends = np.clip(span, 0, resampled_length(self._frames[cuts.rows], own, rate))
            needed.insert(0, Cuts(cuts.rows, starts, ends - starts))
        return rates, needed

    def _stored(self, cuts: Cuts, buffers: Buffers, *, lazily: bool = False) -> Spans:
        """The cuts at each clip's own rate."""
        if len(self.clips.stores) == 1:
            store, _, slots = self.clips.by_source(cuts.rows)[0]
            spans = store.spans(slots, cuts.starts, cuts.counts, lazily=lazily) or self._decoded(cuts, buffers)
        else:
            spans = self._from_several_stores(cuts, buffers, lazily)
        if self._watches_channels and len(found := cancelling_places(spans.records)):
            self._refuse_cancelling(dict(zip(found.tolist(), cuts.rows[found].tolist(), strict=True)))
        return spans

    def _decoded(self, cuts: Cuts, buffers: Buffers) -> Spans:
        return decoded(self.clips, cuts, self.channels[cuts.rows], min(self.rate, self._band_rate), buffers)

    def _from_several_stores(self, cuts: Cuts, buffers: Buffers, lazily: bool) -> Spans:
        """What cannot be read where it lies is decoded in one call, whichever stores it is in."""
        spans = Spans(np.empty(len(cuts.rows), SPAN), [])
        is_encoded = np.ones(len(cuts.rows), bool)
        for store, places, slots in self.clips.by_source(cuts.rows):
            with _renumbered(places):
                mapped = store.spans(slots, cuts.starts[places], cuts.counts[places], lazily=lazily)
            if mapped is not None:
                spans.records[places], is_encoded[places] = mapped.records, False
                spans.owners.extend(mapped.owners)
        if len(places := np.flatnonzero(is_encoded)):
            with _renumbered(places):
                spans.records[places], owners = self._decoded(Cuts(*(each[places] for each in cuts)), buffers)
            spans.owners.append(owners)
        return spans

    def _refuse_cancelling(self, rows_by_place: dict[int, int]) -> None:
        """Good stereo may cancel for a moment, so the whole clip decides."""
        problems = {}
        for place, row in rows_by_place.items():
            if row not in self._cancels:
                store, slot = self.clips.source(row)
                try:
                    self._cancels[row] = cancels(store.read(slot, 0, int(self._frames[row])))
                except BadRowsError as error:
                    raise BadRowsError({place: error.problems[0]}) from None
            if self._cancels[row]:
                problems[place] = cancelling_problem(self.clips, row)
        if problems:
            raise BadRowsError(problems)


@contextlib.contextmanager
def _renumbered(places: Integers) -> Iterator[None]:
    """For reading some of a batch's rows, whose errors must name their places in the whole."""
    try:
        yield
    except BadRowsError as error:
        raise BadRowsError({int(places[at]): problem for at, problem in error.problems.items()}) from None


def _compact(values: Integers) -> Integers:
    """A column that holds one value takes no memory."""
    return np.broadcast_to(values[0], len(values)) if len(values) and values.min() == values.max() else values
