"""Spans to stems and their sum, in one pass through the cache."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Floats, Integers
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.levels import is_finite_at
from wavefeed.dsp.row_kernels import Pending, Room, Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import SPAN, Spans, place
from wavefeed.dsp.streaming import fence, stream
from wavefeed.dsp.vector import LINE, Value, advanced, floats_at, prefetch

# The outputs are written in turn, a block at a time, while the next is fetched. All at once is a third slower.
_BLOCK = 768
_AHEAD = 1024
_NO_GAINS = np.empty((0, 0, 0), np.float32)


def mix(stems: list[list[Spans]], outputs: list[Floats], rows: Rows, mastered: Rows | None = None) -> Flags:
    """Fill each output with the sum of a stem's spans, and one more output with the stems' sum. It runs with `rows`.

    Each stem is multiplied by the gain line of any `mastered` rows. The result will say which rows are finite.
    """
    assert all(out.shape == rows.values.shape and out.flags.c_contiguous for out in outputs)
    addresses, bounds = np.array([out.ctypes.data for out in outputs], np.int64), np.cumsum([0, *map(len, stems)])
    records = _stacked([spans for stem in stems for spans in stem])
    gains = _NO_GAINS if mastered is None else mastered.deferred().values.room
    is_finite = np.ones(len(rows.lengths), bool)
    rows.each(_mix, (records, bounds), addresses, gains, is_finite, Scratch(2 * _BLOCK), keeping=(stems, outputs))
    return is_finite


def sum_with_gain_line(parts: list[Spans], rows: Rows) -> Rows:
    """New rows that hold the sum of the spans, and a line of ones. They are as wide as `rows`, and run with them."""
    _, channels, width = rows.values.shape
    out = Pending(Room("mastered", (len(rows.lengths), channels + 1, width)), rows.calls)
    return replace(rows, values=out, has_gain_line=True).each(_sum_and_add_ones, _stacked(parts), keeping=parts)


def _stacked(parts: list[Spans]) -> NDArray[np.void]:
    joined = b"".join(spans.records.tobytes() for spans in parts)  # np.stack is slow on records.
    return np.frombuffer(joined, SPAN).reshape(len(parts), -1)


@subroutine
def _sum_block(spans: NDArray[np.void], channel: int, channels: int, first: int, count: int, out: Value) -> None:
    for index in range(len(spans)):
        span = spans[index]
        available = max(0, min(count, span.count - first))
        place(span, channel, channels, first, available, out, index > 0)
        own = channel if channel < span.channels else 0  # Where channels are interleaved, each fetches its share.
        ahead = own * (span.channel_step if span.frame_step == 1 else available) + (first + _AHEAD) * span.frame_step
        for line in range(available * span.sample_bytes // (4 * LINE)):
            prefetch(floats_at(span.address + ahead * span.sample_bytes), line * LINE)
        for step in range(available if index == 0 else count, count):
            out[step] = 0.0


@row_kernel
def _sum_and_add_ones(turn: int, out: Floats, lengths: Integers, spans: NDArray[np.void]) -> None:
    row, lines, _ = this_row(turn, out, lengths)
    channels, width = len(lines) - 1, lines.shape[1]
    for first in range(0, width, _BLOCK):
        for channel in range(channels):
            target = advanced(floats_at(lines[channel].ctypes.data), first)
            _sum_block(spans[:, row], channel, channels, first, min(_BLOCK, width - first), target)
    ones = lines[channels]
    for index in range(width):
        ones[index] = 1


@row_kernel
def _mix(
    turn: int,
    like: Floats,
    lengths: Integers,
    stem_spans: Any,
    outputs: Integers,
    mastered: Floats,
    is_finite: Flags,
    room: Floats,
) -> None:
    """`stem_spans` is the spans, parts × rows, and where each stem's parts begin. `outputs` are addresses."""
    row, clip, _ = this_row(turn, like, lengths)
    spans, bounds = stem_spans
    (channels, width), stems, total = clip.shape, len(bounds) - 1, floats_at(room.ctypes.data)
    block = advanced(total, _BLOCK)
    # Where a file interleaves the channels, they take turns block by block, so that it is fetched only once.
    run = _BLOCK if spans[0, row].frame_step > 1 else (width // _BLOCK + 2) * _BLOCK
    for run_number in range(((width + LINE) // run + 1) * channels):
        channel = run_number % channels
        line_start = (row * channels + channel) * width
        begin = run_number // channels * run - line_start % LINE  # Blocks end on the outputs' cache lines.
        for start in range(begin, min(begin + run, width), _BLOCK):
            first = max(start, 0)
            count = min(start + _BLOCK, width) - first
            for stem in range(stems):
                out = block if stem else total
                _sum_block(spans[bounds[stem] : bounds[stem + 1], row], channel, channels, first, count, out)
                if len(mastered):
                    gains = advanced(floats_at(mastered[row % len(mastered), channels].ctypes.data), first)
                    for step in range(count):
                        out[step] *= gains[step]
                stream(out, advanced(floats_at(outputs[stem]), line_start + first), count)
                for step in range(count if stem else 0):
                    total[step] += block[step]
            is_finite[row] &= is_finite_at(total, count)
            if len(outputs) > stems:
                stream(total, advanced(floats_at(outputs[stems]), line_start + first), count)
    fence()
