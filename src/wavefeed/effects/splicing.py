"""Stretching time by overlap-add of similar segments (WSOLA)."""

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, multiply_add, splat, store

_HOP_SECONDS = 0.02  # A segment is sought within half of this, which finds the period of any tone down to 50 Hz.
_COMPARED_HZ = 8000  # Segments are compared at about this many samples a second.
_LAGS_AT_ONCE = 2 * LANES


def stretched(rows: Rows, new_lengths: Integers) -> Rows:
    (_, channels, width) = rows.values.shape
    hop = max(1, round(_HOP_SECONDS * rows.rate))
    scratch = Scratch(2 * _LAGS_AT_ONCE + hop + channels * (width + 3 * hop + _LAGS_AT_ONCE))
    arguments = new_lengths, hop, max(1, int(rows.rate // _COMPARED_HZ)), scratch
    return rows.into("stretched", (channels, int(new_lengths.max())), _stretch, *arguments, lengths=new_lengths)


@subroutine
def _most_similar(
    lines: tuple[Value, int, int], model: int, first: int, last: int, hop: int, stride: int, sums: Value
) -> int:
    """The start, from `first` to `last`, of the segment that correlates best with the one at `model`.

    `lines` is the samples, their channels, and the distance between those. Each channel is compared with itself, since
    their sum may cancel.
    """
    samples, channels, width = lines
    best = (first + last) // 2
    best_score = 0.0
    for start in range(first, last + 1, _LAGS_AT_ONCE):
        products = more_products = squares = more_squares = splat(0.0)
        for channel in range(channels):
            for index in range(channel * width, channel * width + hop, stride):
                known = splat(samples[model + index])
                some, more = load(samples, start + index), load(samples, start + index + LANES)
                products, more_products = multiply_add(known, some, products), multiply_add(known, more, more_products)
                squares, more_squares = multiply_add(some, some, squares), multiply_add(more, more, more_squares)
        for place, vector in enumerate((products, more_products, squares, more_squares)):
            store(sums, place * LANES, vector)
        for lag in range(min(_LAGS_AT_ONCE, last + 1 - start)):
            product = np.float64(sums[lag])
            energy = sums[_LAGS_AT_ONCE + lag] + 1e-20
            if product * abs(product) > best_score * energy:
                best = start + lag
                best_score = product * product / energy
    return best


@row_kernel
def _stretch(
    turn: int, audio: Floats, lengths: Integers, out: Floats, new_lengths: Integers, hop: int, stride: int, room: Floats
) -> None:
    """Each hop of the output fades from the last segment's continuation to a similar one near where it is due."""
    row, clip, length = this_row(turn, audio, lengths)
    result = out[row % len(out)]
    new_length = new_lengths[row]
    hop = max(1, min(hop, length // 4))
    if new_length == length:
        for channel in range(len(clip)):
            move(floats_at(clip[channel].ctypes.data), floats_at(result[channel].ctypes.data), length)
        return
    sums = floats_at(room.ctypes.data)
    width = length + 3 * hop + _LAGS_AT_ONCE
    fade, padded = advanced(sums, 2 * _LAGS_AT_ONCE), advanced(sums, 2 * _LAGS_AT_ONCE + hop)
    for index in range(hop):
        fade[index] = np.sin(np.pi / 2 * (index + 0.5) / hop) ** 2
    for channel in range(len(clip)):
        move(floats_at(clip[channel].ctypes.data), advanced(padded, channel * width), length)
        for index in range(channel * width + length, (channel + 1) * width):
            padded[index] = 0.0
    ongoing = 0
    latest = max(0, length - 2 * hop)
    for start in range(0, new_length, hop):
        centre = min(latest, max(0, (start + hop // 2) * length // new_length - hop // 2))
        first, last = (max(0, centre - hop // 2), min(latest, centre + hop // 2)) if start else (0, 0)
        left = new_length - start
        if left <= hop < start:
            first = last = ongoing
        elif start and left <= 2 * hop:  # The last segment holds the clip's very end, where a consonant may lie.
            first = max(0, length - left)
            last = max(0, length - left) + hop // 2
        chosen = _most_similar((padded, len(clip), width), ongoing, first, last, hop, stride, sums)
        for channel in range(len(clip)):
            old, new = advanced(padded, channel * width + ongoing), advanced(padded, channel * width + chosen)
            target = result[channel, start : start + min(hop, left)]
            for index in range(len(target)):
                target[index] = old[index] + fade[index] * (new[index] - old[index])
        ongoing = chosen + hop
