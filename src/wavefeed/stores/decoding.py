"""Decoding a batch's windows of encoded clips: in one call, and then one by one whichever that declined."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.resampler import input_span
from wavefeed.dsp.resampler_rows import resampled
from wavefeed.dsp.spans import SPAN, Spans, span_of, spans_of, summed
from wavefeed.errors import Problem
from wavefeed.media.batch import decode_batch
from wavefeed.media.request import DONE, new_requests
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.clips import Clips
from wavefeed.stores.store import BadRowsError, FileRequests


def decoded(clips: Clips, cuts: Cuts, channels: Integers, wanted_rate: int, buffers: Buffers) -> Spans:
    """The cuts at their clips' own rates. They may lack what `wanted_rate` cannot hold. Raises BadRowsError."""
    requests, owners = _requests(clips, cuts.rows)
    requests["start"], requests["count"], requests["wanted_rate"] = cuts.starts, cuts.counts, wanted_rate
    if is_any_recoded := requests["clip_rate"].any():
        _widen_recoded(requests)
    sizes = np.maximum(requests["count"] * requests["channels"], cuts.counts * channels)
    ends = sizes.cumsum()
    room = buffers.take("decoded", (int(sizes.sum()),))
    requests["room"] = room.ctypes.data + 4 * (ends - sizes)
    spans = Spans(np.empty(len(requests), SPAN), [room])
    if not decode_batch(requests, spans.records):
        problems = dict[int, Problem]()
        for place in np.flatnonzero(requests["status"] != DONE).tolist():
            row, start, count = (int(each[place]) for each in cuts)
            store, slot = clips.source(row)
            try:
                samples = store.read(slot, start, count, room[ends[place] - sizes[place] : ends[place]])
            except BadRowsError as error:
                problems[place] = error.problems[0]
            else:
                spans.records[place] = span_of(samples)
                spans.owners.append(samples)
        if problems:
            raise BadRowsError(problems)
    del owners  # The files' bytes were needed until now.
    if is_any_recoded:
        _restore_rates(requests, (requests["status"] == DONE) & (requests["clip_rate"] > 0), cuts, spans, buffers)
    return spans


def _requests(clips: Clips, rows: Integers) -> FileRequests:
    groups = clips.by_source(rows)
    if len(groups) == 1:
        return groups[0].store.requests(groups[0].slots)
    requests = FileRequests(new_requests(len(rows)), [])
    for store, places, slots in groups:
        requests.records[places], owners = store.requests(slots)
        requests.owners.append(owners)
    return requests


def _widen_recoded(requests: NDArray[np.void]) -> None:
    """A file that holds its clip at another rate must give all that decides the window."""
    recoded = requests[is_recoded := requests["clip_rate"] > 0]
    span = input_span(recoded["rate"] / recoded["clip_rate"], recoded["start"], recoded["count"])
    starts, ends = np.clip(span, 0, recoded["frames"])
    recoded["start"], recoded["count"], recoded["wanted_rate"] = starts, ends - starts, 0
    requests[is_recoded] = recoded


def _restore_rates(
    requests: NDArray[np.void], is_recoded: NDArray[np.bool_], cuts: Cuts, spans: Spans, buffers: Buffers
) -> None:
    for channels in set(spans.records["channels"][is_recoded].tolist()):
        here = is_recoded & (spans.records["channels"] == channels)
        rows = summed([Spans(spans.records[here], [])], channels, 1, buffers, "unresampled")
        steps = requests["rate"][here] / requests["clip_rate"][here]
        rows = resampled(rows, steps, cuts.counts[here], (requests["start"][here], cuts.starts[here]))
        spans.records[here], own = spans_of(rows.computed())
        spans.owners.append(own)
