"""Convolving each row with a response of its own, whose spectrum is made on the way."""

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.convolution import convolve
from wavefeed.dsp.jit import kernel
from wavefeed.dsp.levels import peak_at
from wavefeed.dsp.long_fft import SMALLEST_SIZE, transform, twiddles_of
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LANES, advanced, floats_at


def peak_places(responses: Rows) -> Integers:
    """The first sample at which each row, which must be computed, has its peak in any channel. −1 if it is silent."""
    places = np.full(len(responses.lengths), -1)
    _find_peaks(responses.values, responses.lengths, places)
    return places


def convolved(rows: Rows, responses: Rows, directs: Integers, ends: Integers) -> Rows:
    """With each response up to its end. Its sample `directs` has no delay. Lengths stay, so later sound is cut off."""
    ends = np.minimum(ends, directs + 1 + rows.lengths)
    sizes = np.maximum(SMALLEST_SIZE, 2 << np.ceil(np.log2(ends)).astype(np.int64))
    twiddles = np.zeros_like(sizes)
    for size in set(sizes.tolist()):
        twiddles[sizes == size] = twiddles_of(size).ctypes.data
    shape = max(rows.values.shape[1], responses.values.shape[1]), rows.values.shape[2]
    tables = np.stack([directs, ends, sizes, twiddles], axis=1)
    return rows.into("convolved", shape, _convolve, responses.values, tables, Scratch(4 * int(sizes.max())))


@kernel
def _find_peaks(values: Floats, lengths: Integers, places: Integers) -> None:
    for row, length in enumerate(lengths):
        highest = np.float32(0)
        for line in values[row]:
            own = peak_at(floats_at(line.ctypes.data), length)
            if own > highest:
                highest, places[row] = own, 0
                while abs(line[places[row]]) != own:
                    places[row] += 1


@row_kernel
def _convolve(
    turn: int, audio: Floats, lengths: Integers, out: Floats, responses: Floats, tables: Integers, room: Floats
) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    direct, end, size, twiddles = tables[row]
    work = floats_at(room.ctypes.data)
    spectrum_at = np.int64(room.ctypes.data) + 8 * size
    spectrum = advanced(work, 2 * size)
    scale = np.float32(1 / size)
    for channel in range(out.shape[1]):
        if channel < responses.shape[1]:
            for index in range(2 * size):
                spectrum[index] = 0
            for index in range(end):
                point = (index - direct) & (size - 1)
                spectrum[2 * point - point % LANES] = responses[row, channel, index] * scale
            transform(spectrum, size, floats_at(twiddles))
        dry, wet = floats_at(clip[channel % len(clip)].ctypes.data), floats_at(out[row % len(out), channel].ctypes.data)
        convolve(dry, length, wet, (end - 1 - direct, direct), (size, spectrum_at, twiddles), work)
