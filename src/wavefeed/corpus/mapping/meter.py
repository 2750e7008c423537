"""Measuring one clip's level, band and faults, a piece at a time."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from wavefeed.arrays import Floats, Reals
from wavefeed.corpus.mapping.meter_kernel import ENERGY, PEAK, TOTALS, add_piece
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.sections import MATRIX_FLOATS
from wavefeed.dsp.weighting import (
    ABSOLUTE_GATE,
    OFFSET_DB,
    STEPS_PER_BLOCK,
    STEPS_PER_SECOND,
    channel_weights,
    weighting,
)

PIECE_STEPS = 600  # The filter starts anew in each piece, which is harmless once a minute.
LEAST_DBFS, LEAST_LUFS = -150.0, -70.0

_SILENT_POWER, _SILENT_SHARE_OF_LOUDEST = 1e-8, 1e-5
_LEAST_FILTERED_RATE_HZ = 4000
_SPECTRA, _FFT_POINTS = 24, 512
_RANGE_DB, _CLIFF_DB, _LOWEST_CLIFF_HZ = 80, 20, 2500
_WINDOW = np.kaiser(_FFT_POINTS, 12).astype(np.float32)


class Measures(NamedTuple):
    """docs/scan.md defines them."""

    lufs: float
    peak_dbfs: float
    bandwidth_hz: float
    dc: float
    silent_share: float
    clipped_share: float
    channel_correlation: float | None


class Meter:
    """Every piece but the last must be whole steps."""

    def __init__(self, rate: int, channels: int) -> None:
        self._rate = rate
        self._frames = 0
        self._totals = np.zeros((channels, TOTALS))
        self._steps: list[Reals] = []  # For each step, its weighted and its plain power.
        self._spectrum = np.zeros(_FFT_POINTS // 2 + 1)

    @property
    def energies(self) -> Reals:
        return self._totals[:, ENERGY]

    def add(self, samples: Floats, buffers: Buffers) -> None:
        """Channels × samples, each channel contiguous."""
        channels, length = samples.shape
        size = step_of(self._rate) if self._frames else min(step_of(self._rate), length)
        steps = np.zeros((2, length // size))
        scratch = buffers.take("meter", (2 * length + MATRIX_FLOATS,))
        place = samples.ctypes.data, samples.strides[0], length
        add_piece(place, size, *_weighting(self._rate, channels), steps, self._totals, scratch)
        self._frames += length
        self._steps.append(steps)
        if length >= _FFT_POINTS:
            starts = np.minimum(steps[1].argsort()[-_SPECTRA:] * size, length - _FFT_POINTS)
            shape, strides = (channels, length - _FFT_POINTS + 1, _FFT_POINTS), (*samples.strides, samples.strides[1])
            frames = np.lib.stride_tricks.as_strided(samples, shape, strides)[:, starts]
            self._spectrum += np.square(np.abs(scipy.fft.rfft(frames * _WINDOW)), dtype=np.float64).sum(axis=(0, 1))

    def measures(self) -> Measures:
        if not self._frames:
            return Measures(LEAST_LUFS, LEAST_DBFS, 0.0, 0.0, 1.0, 0.0, None)
        weighted, plain = np.concatenate(self._steps, axis=1)
        means, energies, products, _, stuck = (self._totals.T / self._frames).tolist()
        peak = float(self._totals[:, PEAK].max())
        channels = len(means)
        is_silent = plain <= max(_SILENT_POWER * channels, _SILENT_SHARE_OF_LOUDEST * plain.max())
        return Measures(
            lufs=_lufs(weighted),
            peak_dbfs=max(20 * math.log10(peak), LEAST_DBFS) if peak else LEAST_DBFS,
            bandwidth_hz=_bandwidth_hz(self._spectrum, self._rate) if peak else 0.0,
            dc=max(means, key=abs),
            silent_share=int(np.count_nonzero(is_silent)) / len(plain),
            clipped_share=sum(stuck) / channels,
            channel_correlation=_correlation(means, energies, products[1]) if channels > 1 else None,
        )


def _correlation(means: list[float], energies: list[float], product: float) -> float:
    spread = math.sqrt(math.prod(max(energies[channel] - means[channel] ** 2, 0) for channel in (0, 1)))
    return min(1.0, max(-1.0, (product - means[0] * means[1]) / spread)) if spread else 0.0


def step_of(rate: int) -> int:
    return round(rate / STEPS_PER_SECOND)


@functools.cache
def _weighting(rate: int, channels: int) -> tuple[Reals, Reals]:
    first = 0 if rate >= _LEAST_FILTERED_RATE_HZ else 1  # The shelf would lie beyond the band.
    return weighting(rate)[first:], channel_weights(channels)


def _lufs(steps: Reals) -> float:
    count = min(STEPS_PER_BLOCK, len(steps))
    blocks = np.convolve(steps, np.full(count, 1 / count), "valid")
    if not len(blocks := blocks[blocks > ABSOLUTE_GATE]):
        return LEAST_LUFS
    loud = blocks[blocks > blocks.sum() / len(blocks) / 10]
    return OFFSET_DB + 10 * math.log10(loud.sum() / len(loud))


def _bandwidth_hz(spectrum: Reals, rate: int) -> float:
    """Where the spectrum falls off a cliff for good, or else fades away."""
    if not spectrum.any():
        return rate / 2
    levels = 10 * np.log10(spectrum + 1e-15 * spectrum.max())
    bins = np.arange(len(spectrum))
    above = np.maximum.accumulate(levels[::-1])[::-1]
    last = int(np.count_nonzero(above > above[0] - _RANGE_DB)) - 1
    is_cliff = (above[bins * 5 // 6] - above > _CLIFF_DB) & (bins * rate > _LOWEST_CLIFF_HZ * _FFT_POINTS)
    if len(edges := np.flatnonzero(is_cliff[1:] & ~is_cliff[:-1])):
        last = min(last, int(edges[-1]))
    return float(last * rate / _FFT_POINTS)
