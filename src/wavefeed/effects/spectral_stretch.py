"""Stretching time with a phase vocoder, after Průša and Holighaus, "Phase Vocoder Done Right".

Each frame of the output is a frame of the input whose bins are turned. All channels are turned alike, so they stay
coherent. A bin takes its angle either from the frame before, so that a tone runs on without a break, or from the bin
beside it, so that a hit lands where it is due. Each such link is as strong as its weaker end, and the strongest win.

Angles are in turns.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.jit import inlined, subroutine
from wavefeed.dsp.long_fft import SMALLEST_SIZE, bin_places, transform, twiddles_of
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, load_first, multiply, splat, store

_WINDOW_SECONDS = 0.14  # Long enough to tell bass notes a fifth apart.
_KAISER_BETA = 7
_HOPS_IN_WINDOW = 4
# Higher up, tones lie far apart and the timing of hits matters more, so links to the frame before count for less.
_TRUST_HZ, _TRUST = (500, 2000), (1, 0.15)

_F = np.float32
_ARCTANGENT = tuple(_F(each / math.tau) for each in (0.0208351, -0.0851330, 0.1801410, -0.3302995, 0.9998660))
_SINE = tuple(_F((-1) ** (n // 2) * math.tau**n / math.factorial(n)) for n in (11, 9, 7, 5, 3, 1))
_LINES = 10  # Of one value for each bin, in the scratch space.


class _Tables(NamedTuple):
    hop: int
    window: Floats
    fade: Floats  # The window of the output. It also undoes the scale of the transforms.
    twiddles: Floats
    places: Integers
    trust: Floats


def stretched(rows: Rows, new_lengths: Integers) -> Rows:
    tables = _tables(rows.rate)
    channels = rows.values.shape[1]
    size = len(tables.places)
    scratch = Scratch(2 * size + (_LINES + 2 * channels) * (size // 2 + LANES))
    shape = channels, int(new_lengths.max())
    return rows.into("stretched", shape, _stretch, new_lengths, tuple(tables), scratch, lengths=new_lengths)


@functools.cache
def _tables(rate: float) -> _Tables:
    hop = max(1, round(_WINDOW_SECONDS * rate / _HOPS_IN_WINDOW / 8)) * 8  # Half a window is then whole vectors.
    window = np.kaiser(_HOPS_IN_WINDOW * hop + 1, _KAISER_BETA)[:-1]
    size = max(SMALLEST_SIZE, 1 << int(1.2 * len(window)).bit_length())  # The spare part takes what is moved out.
    fade = window / np.tile(np.square(window).reshape(-1, hop).sum(0), _HOPS_IN_WINDOW) / size
    trust = np.interp(np.arange(size // 2 + 1) * rate / size, _TRUST_HZ, _TRUST)
    return _Tables(hop, window.astype(_F), fade.astype(_F), twiddles_of(size), bin_places(size), trust.astype(_F))


@inlined
def _polynomial(factors: Any, squared: Any) -> Any:
    total = _F(0)
    for factor in factors:
        total = total * squared + factor
    return total


@inlined
def _angle(real: Any, imag: Any) -> Any:
    """Within 2e-6 turns. Unlike the C library's, this and `_sine` run in vector lanes."""
    ratio = min(abs(real), abs(imag)) / max(abs(real), abs(imag), _F(1e-37))
    turns = ratio * _polynomial(_ARCTANGENT, ratio * ratio)
    turns = _F(0.25) - turns if abs(imag) > abs(real) else turns
    return math.copysign(_F(0.5) - turns if real < 0 else turns, imag)


@inlined
def _sine(turns: Any) -> Any:
    within_half = turns - np.rint(turns)
    folded = math.copysign(_F(0.25) - abs(abs(within_half) - _F(0.25)), within_half)
    return folded * _polynomial(_SINE, folded * folded)


@subroutine
def _load_frame(samples: Floats, centre: int, window: Floats, size: int, work: Value) -> None:
    """The centre goes to point 0, so that a tone has one phase in all its bins."""
    half = len(window) // 2
    source = floats_at(samples.ctypes.data)
    weights = floats_at(window.ctypes.data)
    for offset in range(half, size - half, LANES):
        store(work, 2 * offset, splat(0.0))
    for offset in range(-half, half, LANES):
        first = centre + offset
        place = 2 * (offset & size - 1)
        if 0 <= first < len(samples):
            store(work, place, multiply(load_first(source, first, len(samples) - first), load(weights, half + offset)))
        else:
            for lane in range(LANES):
                is_inside = 0 <= first + lane < len(samples)
                work[place + lane] = source[first + lane] * weights[half + offset + lane] if is_inside else 0


@subroutine
def _analyse(work: Value, places: Integers, spectrum: Value, sums: Value, step: int) -> None:
    """Replace a channel's `spectrum` by that of the new frame, and add to the sums over all channels.

    `work` is the transform of the new frame plus i times the frame one hop before it. The lines of `sums`, `step`
    apart, are the power; the last frame times that earlier one's conjugate; and each bin times the conjugate of the one
    below. The last two are complex, and take two lines each.
    """
    size = len(places)
    below_real = _F(0)
    below_imag = _F(0)
    for k in range(size // 2 + 1):
        own, mirror = places[k], places[-k & size - 1]
        real = work[own] + work[mirror]
        imag = work[own + LANES] - work[mirror + LANES]
        earlier_real = work[own + LANES] + work[mirror + LANES]
        earlier_imag = work[mirror] - work[own]
        last_real, last_imag = spectrum[k], spectrum[step + k]
        sums[k] += real * real + imag * imag
        sums[step + k] += last_real * earlier_real + last_imag * earlier_imag
        sums[2 * step + k] += last_imag * earlier_real - last_real * earlier_imag
        sums[3 * step + k] += real * below_real + imag * below_imag
        sums[4 * step + k] += imag * below_real - real * below_imag
        spectrum[k], spectrum[step + k] = below_real, below_imag = real, imag


@subroutine
def _keep_strongest(power: Value, past: Value, bins: int, kept: Value) -> None:
    """Entry 2k says whether bin k is linked to the one below, and entry 2k + 1 whether to the frame before.

    They form the maximum spanning tree: each new bin closes one loop, which loses its weakest link.
    """
    weakest = past[0]
    place = 1
    kept[1], kept[2 * bins] = 1, 0
    for k in range(1, bins):
        beside = min(power[k - 1], power[k])
        weakest, place = (beside, 2 * k) if beside < weakest else (weakest, place)
        kept[2 * k] = kept[2 * k + 1] = 1
        kept[place if past[k] > weakest else 2 * k + 1] = 0
        weakest, place = (past[k], 2 * k + 1) if past[k] > weakest else (weakest, place)


@subroutine
def _turn_on(angles: Value, sums: Value, step: int, trust: Floats, growth: float, spare: Value) -> None:
    """From the last frame's angles to this one's. Time grows by the share `growth`, and so does each delay."""
    bins = len(trust)
    past = spare
    rises = advanced(spare, step)
    for k in range(bins):
        real, imag = sums[step + k], sums[2 * step + k]
        angles[k] += _angle(real, imag)
        past[k] = _F(math.sqrt(np.float64(real) ** 2 + np.float64(imag) ** 2)) * trust[k]
    for k in range(bins):
        rises[k] = _angle(sums[3 * step + k], sums[4 * step + k]) * _F(growth)
    kept = advanced(spare, 2 * step)
    _keep_strongest(sums, past, bins, kept)
    first = 0
    risen = _F(0)
    offset = _F(0)
    for k in range(bins):  # Each run of linked bins has one that is linked to the frame before.
        risen = rises[k] + (risen if k > first else _F(0))
        rises[k], offset = risen, angles[k] - risen if kept[2 * k + 1] else offset
        if not kept[2 * k + 2]:
            for member in range(first, k + 1):
                angles[member] = rises[member] + offset - np.rint(rises[member] + offset)
            first = k + 1


@subroutine
def _load_turned(spectrum: Value, step: int, angles: Value, size: int, work: Value) -> None:
    """The conjugate of the turned bins up to half the rate. The real part of its transform is the frame."""
    for first in range(0, size // 2, LANES):
        for lane in range(LANES):
            real = spectrum[first + lane]
            imag = spectrum[step + first + lane]
            angle = angles[first + lane]
            cosine, sine = _sine(angle + _F(0.25)), _sine(angle)
            work[2 * first + lane] = real * cosine - imag * sine
            work[2 * first + LANES + lane] = -real * sine - imag * cosine
    for index in range(size, 2 * size):
        work[index] = 0
    work[0] /= 2
    work[size] = spectrum[size // 2] * _sine(angles[size // 2] + _F(0.25)) / 2


@row_kernel
def _stretch(
    turn: int, audio: Floats, lengths: Integers, out: Floats, new_lengths: Integers, tables: Any, room: Floats
) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    result = out[row % len(out)]
    new_length = new_lengths[row]
    if new_length == length:
        for channel in range(len(clip)):
            move(floats_at(clip[channel].ctypes.data), floats_at(result[channel].ctypes.data), length)
        return
    hop, window, fade, twiddles, places, trust = tables
    size = len(places)
    half = len(window) // 2
    step = len(places) // 2 + LANES
    work, turns = floats_at(room.ctypes.data), floats_at(twiddles.ctypes.data)
    angles = advanced(work, 2 * size)
    sums, spare, spectra = advanced(angles, step), advanced(angles, 6 * step), advanced(angles, _LINES * step)
    room[: 2 * size + (_LINES + 2 * len(clip)) * step] = 0
    result[:, :new_length] = 0
    for centre in range(hop - half, new_length + half, hop):
        source = round(centre * length / new_length)
        for index in range(5 * step):
            sums[index] = 0
        for channel in range(len(clip)):
            for part in range(2):
                _load_frame(clip[channel, :length], source - part * hop, window, size, advanced(work, part * LANES))
            transform(work, size, turns)
            _analyse(work, places, advanced(spectra, 2 * channel * step), sums, step)
        _turn_on(angles, sums, step, trust, new_length / length - 1, spare)
        for channel in range(len(clip)):
            _load_turned(advanced(spectra, 2 * channel * step), step, angles, size, work)
            transform(work, size, turns)
            for offset in range(max(-half, -centre), min(half, new_length - centre)):
                result[channel, centre + offset] += work[places[offset & size - 1]] * fade[half + offset]
