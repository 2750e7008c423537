"""Changing a waveform's tempo or pitch alone, by overlap-add of similar segments (WSOLA)."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.augment.effect import Effect
from wavefeed.augment.ranges import Range
from wavefeed.augment.resampling import Pace, paced_length
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, multiply_add, splat, store
from wavefeed.jit import kernel, subroutine
from wavefeed.media.resample import fit_channels, fit_length, resample

_HOP_SECONDS = 0.02  # A segment is sought within half of this, which finds the period of any tone down to 50 Hz.
_COMPARED_HZ = 8000  # Segments are compared at about this many samples a second.
_LAGS_AT_ONCE = 2 * LANES


@dataclass(frozen=True, kw_only=True)
class TimeStretch(Pace):
    """Play `factor` times as fast, at the same pitch."""

    name = "time_stretch"

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        return _stretched(values, rate, paced_length(values.shape[1], drawn["factor"]))


@dataclass(frozen=True, kw_only=True)
class PitchShift(Effect):
    """Raise the pitch by `semitones`, and keep the length."""

    name = "pitch_shift"
    semitones: Range = Range(0, radius=2, limits=(-36, 36))

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        ratio = 2 ** (drawn["semitones"] / 12)
        longer = _stretched(values, rate, paced_length(values.shape[1], 1 / ratio))
        return fit_length(resample(longer, ratio, 1.0), values.shape[1])


def _stretched(samples: Floats, rate: float, new_length: int) -> Floats:
    channels, length = samples.shape
    if new_length == length:
        return samples
    fade = _fade(max(1, min(round(_HOP_SECONDS * rate), length // 4)))
    padded, out = (
        fit_length(samples, length + 3 * len(fade) + _LAGS_AT_ONCE),
        np.empty((channels, new_length), np.float32),
    )
    stride, scratch = max(1, int(rate // _COMPARED_HZ)), np.empty(2 * _LAGS_AT_ONCE, np.float32)
    _overlap_add(np.ascontiguousarray(padded), length, fit_channels(padded, 1)[0], fade, stride, scratch, out)
    return out


@functools.lru_cache(maxsize=8)
def _fade(length: int) -> Floats:
    return np.square(np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length)).astype(np.float32)


@subroutine
def _most_similar(mono: Value, model: int, first: int, last: int, hop: int, stride: int, sums: Value) -> int:
    """The start, from `first` to `last`, of the segment that correlates best with the one at `model`."""
    best, best_score = (first + last) // 2, 0.0
    for start in range(first, last + 1, _LAGS_AT_ONCE):
        products = more_products = squares = more_squares = splat(0.0)
        for index in range(0, hop, stride):
            sample = splat(mono[model + index])
            some, more = load(mono, start + index), load(mono, start + index + LANES)
            products, more_products = multiply_add(sample, some, products), multiply_add(sample, more, more_products)
            squares, more_squares = multiply_add(some, some, squares), multiply_add(more, more, more_squares)
        for place, vector in enumerate((products, more_products, squares, more_squares)):
            store(sums, place * LANES, vector)
        for lag in range(min(_LAGS_AT_ONCE, last + 1 - start)):
            product, energy = np.float64(sums[lag]), sums[_LAGS_AT_ONCE + lag] + 1e-20
            if product * abs(product) > best_score * energy:
                best, best_score = start + lag, product * product / energy
    return best


@kernel
def _overlap_add(
    audio: Floats, length: int, mono: Floats, fade: Floats, stride: int, sums: Floats, out: Floats
) -> None:
    """Each hop of `out` fades from where the last segment goes on to a like one near where the clip should be."""
    hop, ongoing = len(fade), 0
    latest = max(0, length - 2 * hop)
    for start in range(0, out.shape[1], hop):
        centre = min(latest, max(0, (start + hop // 2) * length // out.shape[1] - hop // 2))
        first, last = (max(0, centre - hop // 2), min(latest, centre + hop // 2)) if start else (0, 0)
        left = out.shape[1] - start
        if left <= hop < start:
            first = last = ongoing
        elif start and left <= 2 * hop:  # The last segment holds the clip's very end, where a consonant may lie.
            first, last = max(0, length - left), max(0, length - left) + hop // 2
        chosen = _most_similar(
            floats_at(mono.ctypes.data), ongoing, first, last, hop, stride, floats_at(sums.ctypes.data)
        )
        for channel in range(len(out)):
            samples, target = floats_at(audio[channel].ctypes.data), out[channel, start : start + hop]
            old, new = advanced(samples, ongoing), advanced(samples, chosen)
            for index in range(len(target)):
                target[index] = old[index] + fade[index] * (new[index] - old[index])
        ongoing = chosen + hop
