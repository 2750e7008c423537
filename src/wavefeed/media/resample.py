"""Changing the rate and the channels of a clip."""

from typing import TypeVar

import numpy as np
import soxr

from wavefeed.arrays import Floats, Integers

Count = TypeVar("Count", int, Integers)


def resampled_length(frames: Count, from_rate: Count, to_rate: int) -> Count:
    """frames · to / from, rounded half up as soxr does, in whole-number arithmetic."""
    return (2 * frames * to_rate + from_rate) // (2 * from_rate)


def resample(samples: Floats, from_rate: float, to_rate: float) -> Floats:
    """Band-limited resampling of channels × frames."""
    if from_rate == to_rate or samples.shape[1] == 0:
        return samples
    return np.asarray(soxr.resample(samples.T, from_rate, to_rate, "HQ")).T


def fit_length(samples: Floats, frames: int) -> Floats:
    missing = frames - samples.shape[1]
    return np.pad(samples, ((0, 0), (0, missing))) if missing > 0 else samples[:, :frames]


def fit_channels(samples: Floats, channels: int) -> Floats:
    """The clip as it is if the counts agree; otherwise its mean, in every channel."""
    if len(samples) == channels:
        return samples
    mean: Floats = sum(samples[1:], samples[0]) / np.float32(len(samples))
    return mean[None].repeat(channels, axis=0)
