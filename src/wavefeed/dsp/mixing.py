"""Spans to stems and their sum, in one pass through the cache."""

from dataclasses import replace

import numpy as np

from wavefeed.arrays import Flags, Floats, Integers
from wavefeed.dsp.levels import is_finite_at
from wavefeed.dsp.placing import WRITING, Placed, sum_block
from wavefeed.dsp.row_kernels import Pending, RowMemory, Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.streaming import fence, move, stream
from wavefeed.dsp.vector import LINE, advanced, floats_at

# The outputs are written in turn, a block at a time, while the next is fetched. All at once is a third slower.
_BLOCK = 768
_NO_GAINS = np.empty((0, 0, 0), np.float32)


def mix(spans: Placed, outputs: list[Floats | None], rows: Rows, mastered: Rows | None, keeping: object) -> Flags:
    """Fill each output that is given with its stem, and any further one with the stems' sum. It runs with `rows`.

    If that further one is None, the sum goes to `rows` themselves, and stays in cache for what is queued next.
    Each stem is multiplied by the gain line of any `mastered` rows. The result will say which rows are finite.
    """
    assert all(out is None or (out.shape == rows.values.shape and out.flags.c_contiguous) for out in outputs)
    addresses = np.array([0 if out is None else out.ctypes.data for out in outputs], np.int64)
    gains = _NO_GAINS if mastered is None else mastered.deferred().values.room
    is_finite = np.ones(len(rows.lengths), bool)
    rows.each(_mix, spans, addresses, gains, is_finite, Scratch(2 * _BLOCK), keeping=(keeping, outputs))
    return is_finite


def sum_with_gain_line(spans: Placed, first_stem: int, rows: Rows) -> Rows:
    """New rows that hold the sum of the stems from this one on, and a line of ones. They run with `rows`."""
    _, channels, width = rows.values.shape
    out = Pending(RowMemory("mastered", (len(rows.lengths), channels + 1, width)), rows.calls)
    return replace(rows, values=out, has_gain_line=True).each(_sum_and_add_ones, spans, first_stem)


@row_kernel
def _sum_and_add_ones(turn: int, out: Floats, lengths: Integers, placed: Placed, first_stem: int) -> None:
    row, lines, _ = this_row(turn, out, lengths)
    channels = len(lines) - 1
    width = lines.shape[1]
    bounds = placed[2]
    stems = (len(bounds) - 1) // len(lengths)
    run = bounds[row * stems + first_stem], bounds[(row + 1) * stems]
    for first in range(0, width, _BLOCK):
        for channel in range(channels):
            target = advanced(floats_at(lines[channel].ctypes.data), first)
            sum_block(placed, run, channel, channels, first, min(_BLOCK, width - first), target, WRITING)
    ones = lines[channels]
    for index in range(width):
        ones[index] = 1


@row_kernel
def _mix(
    turn: int,
    like: Floats,
    lengths: Integers,
    placed: Placed,
    outputs: Integers,
    mastered: Floats,
    is_finite: Flags,
    room: Floats,
) -> None:
    """`outputs` are addresses, or 0."""
    row, clip, _ = this_row(turn, like, lengths)
    spans, _, all_bounds = placed
    (channels, width) = clip.shape
    stems = (len(all_bounds) - 1) // len(lengths)
    total = floats_at(room.ctypes.data)
    bounds = all_bounds[row * stems :]
    block = advanced(total, _BLOCK)
    # Where a file interleaves the channels, they take turns block by block, so that it is fetched only once.
    run = _BLOCK if spans[bounds[0]].frame_step > 1 else (width // _BLOCK + 2) * _BLOCK
    for run_number in range(((width + LINE) // run + 1) * channels):
        channel = run_number % channels
        line_start = (row * channels + channel) * width
        begin = run_number // channels * run - line_start % LINE  # Blocks end on the outputs' cache lines.
        for start in range(begin, min(begin + run, width), _BLOCK):
            first = max(start, 0)
            count = min(start + _BLOCK, width) - first
            for stem in range(stems):
                out = block if stem else total
                sum_block(placed, (bounds[stem], bounds[stem + 1]), channel, channels, first, count, out, WRITING)
                if len(mastered):
                    gains = advanced(floats_at(mastered[row % len(mastered), channels].ctypes.data), first)
                    for step in range(count):
                        out[step] *= gains[step]
                if outputs[stem]:
                    stream(out, advanced(floats_at(outputs[stem]), line_start + first), count)
                for step in range(count if stem else 0):
                    total[step] += block[step]
            is_finite[row] &= is_finite_at(total, count)
            if len(outputs) > stems and outputs[stems]:
                stream(total, advanced(floats_at(outputs[stems]), line_start + first), count)
            elif len(outputs) > stems:
                move(total, advanced(floats_at(clip[channel].ctypes.data), first), count)
    fence()
