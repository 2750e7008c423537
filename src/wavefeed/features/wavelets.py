"""The filters of a constant-Q transform, as librosa defines them.

Each octave is filtered at half the rate of the one above it, for as long as the hop can be halved too.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Reals
from wavefeed.errors import OptionError

_HANN_BANDWIDTH = 1.50018310546875  # In bins.
_DROPPED_SHARE = 0.01  # Of each filter's spectrum, from its smallest values up.
_MOST_TAPS = 1 << 17
_HALF_TAPS, _KAISER_BETA = 32, 9.0
_CUTOFF = 0.955 / 4  # Of the rate before halving. soxr, which librosa uses, is 6 dB down there.
_C0_HZ = 440 * 2 ** (-57 / 12)


class Octave(NamedTuple):
    """Frame t of its bins is `taps` (bins × an even length) times the samples around t·`hop`, after some halvings."""

    halvings: int
    hop: int
    first_bin: int
    taps: NDArray[np.complex64]


def centres_hz(settings: Any) -> Reals:
    return np.asarray(settings.fmin * 2 ** (np.arange(settings.cqt) / settings.bins_per_octave))


def octaves_of(settings: Any) -> list[Octave]:
    """From the top down."""
    hz = centres_hz(settings)
    per_octave = settings.bins_per_octave
    ratio = 2 ** (2 / per_octave)
    quality = (ratio + 1) / (ratio - 1)
    top_hz = hz[-1] * (1 + _HANN_BANDWIDTH / 2 / quality)
    if top_hz > settings.rate / 2:
        raise OptionError(f"cqt={settings.cqt}", f"reaches {top_hz:.0f} Hz, over half the rate. Lower it or fmin.")
    stops = range(len(hz), 0, -per_octave)
    twos = (settings.hop & -settings.hop).bit_length() - 1
    early = max(0, min(math.ceil(math.log2(settings.rate / 2 / top_hz)) - 2, twos - len(stops) + 1))
    octaves = []
    for number, stop in enumerate(stops):
        halvings = min(early + number, twos)
        first = max(0, stop - per_octave)
        cycles = hz[first:stop] * 2**halvings / settings.rate
        taps = _taps(cycles, quality / cycles) * (settings.scale * 2 ** (halvings / 2))
        octaves.append(Octave(halvings, settings.hop >> halvings, first, taps.astype(np.complex64)))
    return octaves


def halving_filter() -> Floats:
    """A low-pass of odd length, whose middle tap lies on the sample that is kept."""
    places = np.arange(-_HALF_TAPS, _HALF_TAPS + 1)
    taps = np.sinc(2 * _CUTOFF * places) * np.kaiser(len(places), _KAISER_BETA)
    return np.asarray(taps / taps.sum(), np.float32)


def chroma_filters(settings: Any) -> Floats:
    """The 12 pitch classes from C on × bins. Each takes the bins that are nearest to it."""
    per_class = settings.bins_per_octave // 12
    lowest = round(12 * math.log2(settings.fmin / _C0_HZ))
    classes = (lowest + (np.arange(settings.cqt) + per_class // 2) // per_class) % 12
    return np.asarray(classes == np.arange(12)[:, None], np.float32)


def _taps(cycles: Reals, lengths: Reals) -> NDArray[np.complex128]:
    """For filters of so many cycles a sample and so many samples."""
    size = 1 << math.ceil(math.log2(lengths.max()))
    if size > _MOST_TAPS:
        raise OptionError(
            "hop", f"leads to filters of over {_MOST_TAPS:,} samples. Make it a multiple of a power of two."
        )
    wavelets = np.zeros((len(cycles), size), complex)
    for wavelet, own_cycles, length in zip(wavelets, cycles, lengths, strict=True):
        places = np.arange(-length // 2, length // 2)
        window = np.hanning(len(places) + 1)[:-1]
        first = (size - len(places)) // 2
        wavelet[first : first + len(places)] = np.exp(2j * np.pi * own_cycles * places) * window / window.sum()
    spectra = np.fft.fft(wavelets)[:, : size // 2 + 1]
    ascending = np.sort(np.abs(spectra))
    least = (ascending.cumsum(axis=1) >= _DROPPED_SHARE * ascending.sum(axis=1, keepdims=True)).argmax(axis=1)
    spectra[np.abs(spectra) < np.take_along_axis(ascending, least[:, None], axis=1)] = 0
    return np.asarray(np.fft.fft(spectra, size) * np.sqrt(lengths)[:, None] / size)
