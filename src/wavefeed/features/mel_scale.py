"""Mel filter banks and the cosine transform behind them."""

import math

import numpy as np

from wavefeed.arrays import Floats, Reals

MEL_SCALES = ("slaney", "htk", "kaldi", "tensorflow")

# Slaney's scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_MELS_PER_NEPER = 27 / math.log(6.4)
_HTK_BREAK_HZ = 700.0


def mel_filters(
    scale: str, rate: int, n_fft: int, mels: int, fmin_hz: float, fmax_hz: float, unit_area: bool | None = None
) -> Floats:
    """Mels × bins. By default Slaney's triangles have unit area, and others peak at 1."""
    bins_hz = np.arange(n_fft // 2 + 1, dtype=np.float64) * rate / n_fft
    if scale == "slaney":
        points = np.linspace(_slaney_mel(fmin_hz), _slaney_mel(fmax_hz), mels + 2)
        above_knee_hz = _KNEE_HZ * np.exp((points - _KNEE_MEL) / _MELS_PER_NEPER)
        points_hz = np.where(points < _KNEE_MEL, points * _KNEE_HZ / _KNEE_MEL, above_knee_hz)
    else:
        points = np.linspace(math.log1p(fmin_hz / _HTK_BREAK_HZ), math.log1p(fmax_hz / _HTK_BREAK_HZ), mels + 2)
        points_hz = _HTK_BREAK_HZ * np.expm1(points)
    is_straight_in_hz = scale in ("slaney", "htk")
    filters = (
        _triangles(points_hz, bins_hz) if is_straight_in_hz else _triangles(points, np.log1p(bins_hz / _HTK_BREAK_HZ))
    )
    if scale == "tensorflow":
        filters[:, : int(1.5 + fmin_hz * n_fft / rate)] = 0
    if scale == "slaney" if unit_area is None else unit_area:
        filters = filters * 2 / (points_hz[2:] - points_hz[:-2])[:, None]
    return np.asarray(filters, np.float32)


def cosines(count: int, mels: int) -> Floats:
    """TensorFlow's DCT-II, count × mels. Its first row is √2 times that of the orthonormal one."""
    angles = np.pi * np.outer(np.arange(count), np.arange(mels) + 0.5) / mels
    return np.asarray(math.sqrt(2 / mels) * np.cos(angles), np.float32)


def _triangles(points: Reals, places: Reals) -> Reals:
    low, centre, high = points[:-2, None], points[1:-1, None], points[2:, None]
    return np.maximum(0, np.minimum((places - low) / (centre - low), (high - places) / (high - centre)))


def _slaney_mel(hz: float) -> float:
    return hz * _KNEE_MEL / _KNEE_HZ if hz < _KNEE_HZ else _KNEE_MEL + _MELS_PER_NEPER * math.log(hz / _KNEE_HZ)
