"""Copying the nearest frames of arrays in time, whatever their type."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.foreign import array_at, move_bytes
from wavefeed.dsp.jit import brief_kernel, kernel

# Frames `first` to `stop` of an output `row` come from one span. Frame j lies `at_zero` + j·`step` frames into a cut
# that repeats every `period` frames, and the cut begins `phase` frames into the span.
PIECE = np.dtype(
    [
        *((name, np.int64) for name in ("row", "first", "stop")),
        *((name, np.float64) for name in ("at_zero", "step", "period", "phase", "semitones")),
    ]
)


@kernel
def copy_nearest(
    spans: NDArray[np.void], pieces: NDArray[np.void], starts: Integers, stride: int, out: NDArray[Any], moves: Floats
) -> None:
    """`out` is flat and unsigned. Each row's first line `starts` in it, and its next `stride` values further.

    Unless `moves` is empty, it gets the semitones of each value.
    """
    size = out.itemsize
    for number in range(len(pieces)):
        span = spans[number]
        piece = pieces[number]
        if span.count == 0 or piece.stop <= piece.first:
            continue
        extent = (span.channels - 1) * span.channel_step + (span.count - 1) * span.frame_step + 1
        source = array_at(span.address, extent, out.dtype)
        count = piece.stop - piece.first
        lowest = math.floor(piece.at_zero + piece.first + piece.phase + 0.5)
        is_slice = piece.step == 1 and span.frame_step == 1 and math.isinf(piece.period)
        for line in range(span.channels):
            place = starts[piece.row] + line * stride + piece.first
            base = line * span.channel_step
            if len(moves):
                moves[place : place + count] = piece.semitones
            if is_slice and 0 <= lowest <= span.count - count:
                move_bytes(out.ctypes.data + place * size, span.address + (base + lowest) * size, count * size)
                continue
            for frame in range(count):
                moment = piece.at_zero + (piece.first + frame) * piece.step
                if moment >= piece.period - 1e-6:
                    moment = max(0.0, (moment + 1e-6) % piece.period - 1e-6)
                nearest = min(max(math.floor(moment + piece.phase + 0.5), 0), span.count - 1)
                out[place + frame] = source[base + nearest * span.frame_step]


@brief_kernel
def plan_pieces(
    rows: Integers,
    starts: Integers,
    counts: Integers,
    available: Integers,
    lengths: Integers,
    time: Reals,
    rates: tuple[float, float, float, float],
    is_looped: bool,
    is_alone: bool,
    pieces: NDArray[np.void],
    firsts: Integers,
    sizes: Integers,
) -> None:
    """For each cut of audio, its piece, and the window of its clip's `available` frames that this needs.

    `time` has the lines of a time map. `rates` are those of the samples, of the stored frames and of the wanted ones,
    and the second at which the first of those lies. A cut that `is_alone` in its row keeps its clip's last frames.
    """
    sample_rate, stored_rate, rate, first_seconds = rates
    for at in range(len(rows)):
        piece = pieces[at]
        length = lengths[rows[at]]
        offset, scale, semitones, heard_from, heard_to = time[0, at], time[1, at], time[2, at], time[3, at], time[4, at]
        begin, seconds = starts[at] * stored_rate / sample_rate, counts[at] / sample_rate
        spare = max(0.0, available[at] - begin - seconds * stored_rate)
        is_at_end = is_alone and heard_to >= seconds - 1 / sample_rate
        spare = min(spare, 0.1 * stored_rate + 3) * is_at_end
        firsts[at] = max(0, min(math.floor(begin + 0.5), available[at] - 1))
        sizes[at] = min(math.ceil(seconds * stored_rate + spare) + 1, available[at] - firsts[at]) * (counts[at] > 0)
        heard_to = heard_to if is_looped else min(heard_to, seconds)
        first = ((heard_from - offset) / scale - first_seconds) * rate
        stop = ((heard_to - offset) / scale - first_seconds) * rate + spare * rate / stored_rate
        piece.row = rows[at]
        piece.semitones = semitones
        piece.first = max(0, math.floor(first + 0.5))
        piece.stop = length if stop >= length - 1.5 else math.floor(stop + 0.5)  # Lengths are rounded in several ways.
        piece.at_zero = (offset + scale * first_seconds) * stored_rate
        piece.step = scale * stored_rate / rate
        piece.period = seconds * stored_rate if is_looped else math.inf
        piece.phase = begin - firsts[at]
