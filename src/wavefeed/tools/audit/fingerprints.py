"""Finding the same sound after a change of gain, rate or codec.

Each clip gives a few keys: the signs with which its bands' levels change over time, as Haitsma and Kalker proposed.
Copies share some keys, so sorting finds them in about linear time. Their levels are then compared in full.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals

SECONDS = 30  # Of a clip's start.

_WINDOW_SECONDS, _HOP_SECONDS = 0.064, 0.016
_EDGES_HZ = 700 * (np.geomspace(1 + 40 / 700, 1 + 3200 / 700, 30) - 1)  # Even in mels, and within a telephone's band.
_SMOOTHED_FRAMES, _KEY_FRAMES = 12, 8
_FLOOR = 1e-5  # Of the loudest band. Below it, codecs and rounding decide.
_KEYS = 128
_MOST_SHIFT_FRAMES = 16  # Codecs delay their output.
_MOST_LENGTH_CHANGE_SECONDS = 0.3
_FEWEST_FRAMES = 20
_MOST_MISMATCH = 0.4  # Of how much the levels vary over time.
_LEAST_VARIATION_DB = 0.1
_SKETCH_PARTS, _LEAST_LIKENESS = 4, 0.6
_SCRAMBLE = np.uint32(2654435761)


def band_powers(samples: Floats, rate: int) -> Floats:
    """Frames × bands, the same at any rate."""
    size = round(_WINDOW_SECONDS * rate)
    mono = samples[:, : SECONDS * rate].mean(axis=0)
    starts = np.arange(0, len(mono) - size, _HOP_SECONDS * rate).astype(np.int64)
    if len(starts) < _FEWEST_FRAMES or rate < 2 * _EDGES_HZ[-1]:
        return np.empty((0, len(_EDGES_HZ) - 1), np.float32)
    window, edges = _analysis(size, rate)
    frames = np.lib.stride_tricks.sliding_window_view(mono / max(np.abs(mono).max(), 1e-9), size)[starts]
    spectra = scipy.fft.rfft(frames * window, scipy.fft.next_fast_len(size, real=True))[:, : len(edges)]
    return np.asarray(np.square(np.abs(spectra)) @ edges)


class Fingerprint(NamedTuple):
    """`keys` are the smallest of its scrambled words, so that copies keep the same ones. `sketch` has the levels in
    each quarter of the clip, which refute a key that is shared by chance."""

    keys: NDArray[np.uint32] = np.empty(0, np.uint32)
    sketch: NDArray[np.float16] = np.zeros(_SKETCH_PARTS * (len(_EDGES_HZ) - 1), np.float16)


def fingerprint_of(powers: Floats) -> Fingerprint:
    if not powers.any():
        return Fingerprint()
    levels = _levels(powers, _SMOOTHED_FRAMES)
    slopes = np.diff(levels, axis=1)
    changes = slopes[_KEY_FRAMES:] - slopes[:-_KEY_FRAMES]
    words = np.asarray((changes > 0) @ (1 << np.arange(changes.shape[1])), np.uint32)
    # Where a change is near 0, a codec flips its bit. So only the frames with the clearest changes count.
    clearness = np.sort(np.abs(changes), axis=1)[:, :3].sum(axis=1)
    words = words[(words > 0) & (clearness >= np.median(clearness))]
    sketch = _centred(np.array([part.mean(axis=0) for part in np.array_split(levels, _SKETCH_PARTS)])).ravel()
    return Fingerprint(
        np.unique(words * _SCRAMBLE)[:_KEYS], (sketch / (np.linalg.norm(sketch) or 1)).astype(np.float16)
    )


def copies(prints: list[Fingerprint], seconds: Reals, powers_of: Callable[[int], Floats]) -> Iterator[tuple[int, int]]:
    """Each row that has the sound of an earlier one, with the first of those."""
    firsts: dict[int, int] = {}

    def first_of(row: int) -> int:
        while row in firsts:
            row = firsts[row]
        return row

    powers_of = functools.lru_cache(256)(powers_of)
    for one, other in _candidates(prints, seconds).tolist():
        if first_of(one) != first_of(other) and _are_alike(powers_of(one), powers_of(other)):
            earlier, later = sorted((first_of(one), first_of(other)))
            firsts[later] = earlier
    return ((row, first_of(row)) for row in sorted(firsts))


def _candidates(prints: list[Fingerprint], seconds: Reals) -> Integers:
    """Pairs of rows with a key in common, and like lengths and sketches. Of a key's rows, only neighbours pair up."""
    rows = np.repeat(np.arange(len(prints), dtype=np.int32), [len(each.keys) for each in prints])
    words = np.concatenate([Fingerprint().keys, *(each.keys for each in prints)])
    order = np.lexsort((seconds[rows], words))
    rows = rows[order]
    words = words[order]
    is_pair = (np.diff(words) == 0) & (np.diff(seconds[rows]) <= _MOST_LENGTH_CHANGE_SECONDS)
    pairs = np.unique(np.sort(np.c_[rows[:-1][is_pair], rows[1:][is_pair]]), axis=0).astype(np.int64)
    likeness = np.array([prints[one].sketch @ prints[other].sketch for one, other in pairs.tolist()])
    return np.asarray(pairs[likeness > _LEAST_LIKENESS])


def _are_alike(one: Floats, other: Floats) -> bool:
    levels = [_levels(each, _KEY_FRAMES) for each in (one, other)]
    shifts = range(min(_MOST_SHIFT_FRAMES, len(one) // 4, len(other) // 4) + 1)
    return any(_mismatch(a[shift:], b) < _MOST_MISMATCH for a, b in (levels, levels[::-1]) for shift in shifts)


def _mismatch(one: Floats, other: Floats) -> float:
    """It compares how the levels move within each band, so a shared room, voice or gain counts for nothing."""
    count = min(len(one), len(other))
    one, other = _centred(one[:count]), _centred(other[:count])
    variation = min(one.std(), other.std())
    return float((one - other).std() / variation) if variation > _LEAST_VARIATION_DB else 1.0


def _centred(levels: Floats) -> Floats:
    levels = levels - levels.mean(axis=0)
    return np.asarray(levels - levels.mean(axis=1, keepdims=True))


def _levels(powers: Floats, frames: int) -> Floats:
    smooth = scipy.ndimage.convolve1d(powers, np.hanning(frames + 3)[1:-1], axis=0)
    return np.asarray(10 * np.log10(smooth / smooth.max() + _FLOOR))


@functools.lru_cache(16)
def _analysis(size: int, rate: int) -> tuple[Floats, Floats]:
    """The window, and each bin's share in each band."""
    bin_hz = rate / scipy.fft.next_fast_len(size, real=True)
    lows = (np.arange(int(_EDGES_HZ[-1] / bin_hz) + 1)[:, None] - 0.5) * bin_hz
    shares = (np.minimum(lows + bin_hz, _EDGES_HZ[1:]) - np.maximum(lows, _EDGES_HZ[:-1])).clip(0) / bin_hz
    return np.hanning(size).astype(np.float32), shares.astype(np.float32)
