"""Mel filter banks."""

import math

import numpy as np
from numpy.typing import NDArray

# Slaney's scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_MELS_PER_NEPER = 27 / math.log(6.4)


def slaney_filters(rate: int, n_fft: int, mels: int, fmin_hz: float, fmax_hz: float) -> NDArray[np.float32]:
    """Triangles of unit area in hertz, spaced evenly in mel: mels × bins."""
    points_mel = np.linspace(_to_mel(fmin_hz), _to_mel(fmax_hz), mels + 2)
    above_knee_hz = _KNEE_HZ * np.exp((points_mel - _KNEE_MEL) / _MELS_PER_NEPER)
    points_hz = np.where(points_mel < _KNEE_MEL, points_mel * _KNEE_HZ / _KNEE_MEL, above_knee_hz)[:, None]
    low, centre, high = points_hz[:-2], points_hz[1:-1], points_hz[2:]
    bins_hz = np.fft.rfftfreq(n_fft, 1 / rate)
    triangles = np.minimum((bins_hz - low) / (centre - low), (high - bins_hz) / (high - centre))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)


def _to_mel(hz: float) -> float:
    return hz * _KNEE_MEL / _KNEE_HZ if hz < _KNEE_HZ else _KNEE_MEL + _MELS_PER_NEPER * math.log(hz / _KNEE_HZ)
