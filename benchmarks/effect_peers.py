"""Effects that audiomentations lacks, in plain NumPy and SciPy. Spectra are bins × frames."""

import io

import numpy as np
import scipy.interpolate
import scipy.ndimage
import scipy.signal
import soundfile
import soxr

from benchmarks.workload import RATE_HZ

_RANDOM = np.random.default_rng(0)


def reverb(samples: np.ndarray, delay_ms: float = 20, decay_db: float = 10) -> np.ndarray:
    total = samples.copy()
    for prime in (17, 19, 23, 29, 31):
        delay, comb = int(delay_ms * prime / 17 * RATE_HZ / 1000), samples.copy()
        for start in range(delay, len(samples), delay):
            part = comb[start : start + delay]
            part += 10 ** (decay_db / -20) * comb[start - delay : start - delay + len(part)]
        total += comb
    return total * (np.abs(samples).max() / np.abs(total).max())


def resample(samples: np.ndarray) -> np.ndarray:
    return scipy.signal.resample_poly(scipy.signal.resample_poly(samples, 160, 441), 441, 160)[: len(samples)]


def opus(samples: np.ndarray) -> np.ndarray:
    """libsndfile's lowest bit rate is 6000."""
    file, coded = io.BytesIO(), soxr.resample(samples, RATE_HZ, 24000)
    soundfile.write(file, coded, 24000, "OPUS", format="OGG", compression_level=1)
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], 24000, RATE_HZ)


def mulaw(samples: np.ndarray) -> np.ndarray:
    codes = np.rint(np.log1p(255 * np.minimum(np.abs(samples), 1)) * np.float32(127 / np.log(256)))
    return np.copysign(np.expm1(codes * np.float32(np.log(256) / 127)) / 255, samples)


def swap_channels(samples: np.ndarray) -> np.ndarray:
    return samples[::-1].copy()


def _stretched(values: np.ndarray, count: int, axis: int) -> np.ndarray:
    places = np.arange(count) * values.shape[axis] / count
    lower = places.astype(int)
    below, above = values.take(lower, axis), values.take(lower + 1, axis, mode="clip")
    return below + (above - below) * np.expand_dims((places - lower).astype(np.float32), 1 - axis)


def pan(stereo: np.ndarray) -> np.ndarray:
    angle = _RANDOM.uniform(0, np.pi / 2)
    stereo *= np.array([[np.cos(angle)], [np.sin(angle)]], np.float32) * np.float32(2**0.5)
    return stereo


def compressor(clip: np.ndarray) -> np.ndarray:
    """One time constant serves for attack and release, since SciPy has no filter that switches."""
    peaks = scipy.ndimage.maximum_filter1d(np.abs(clip), RATE_HZ // 50)
    excess, pole = 0.75 * np.log(np.maximum(peaks * 10, 1)), np.float32(np.exp(-200 / RATE_HZ))
    return clip * np.exp(-scipy.signal.lfilter([1 - pole], np.array([1, -pole], np.float32), excess))


def pitch(power: np.ndarray) -> np.ndarray:
    taller = _stretched(power, int(len(power) * _RANDOM.uniform(0.95, 1.2)), 0)[: len(power)]
    return np.pad(taller, ((0, len(power) - len(taller)), (0, 0)))


def tempo(power: np.ndarray) -> np.ndarray:
    return _stretched(power, int(power.shape[1] / 1.1), 1)


def warp(power: np.ndarray) -> np.ndarray:
    bins, frames = power.shape
    grid = np.pad(_RANDOM.normal(0, 0.1 * frames / 4, (1, 1)), 1)
    spline = scipy.interpolate.RectBivariateSpline(
        np.linspace(0, bins - 1, 3), np.linspace(0, frames - 1, 3), grid, kx=2, ky=2
    )
    places = np.indices(power.shape, np.float32)
    places[1] -= spline(np.arange(bins), np.arange(frames))
    return scipy.ndimage.map_coordinates(power, places, order=1, mode="nearest")


def frequency_mask(power: np.ndarray) -> np.ndarray:
    for start in _RANDOM.integers(len(power) - 26, size=3):
        power[start : start + 27] = 0
    return power


def spectrogram_time_mask(power: np.ndarray) -> np.ndarray:
    for start in _RANDOM.integers(power.shape[1] - 24, size=3):
        power[:, start : start + 25] = 0
    return power


def spec_augment(features: np.ndarray) -> np.ndarray:
    mean = features.mean()
    for lines, size in ((features, 27), (features.T, 100)):
        for width in _RANDOM.integers(min(size, len(lines)) + 1, size=2):
            start = _RANDOM.integers(len(lines) - width + 1)
            lines[start : start + width] = mean
    return features


def dropout(power: np.ndarray) -> np.ndarray:
    return power * (_RANDOM.random(power.shape, np.float32) >= 0.05)


def add(features: np.ndarray) -> np.ndarray:
    return features + 5 * _RANDOM.standard_normal(features.shape, np.float32)


def multiply(features: np.ndarray) -> np.ndarray:
    return features * (1 + 5 * _RANDOM.standard_normal(features.shape, np.float32))
