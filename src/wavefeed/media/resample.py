"""Changing the rate and the channels of a clip."""

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.resampler_rows import resampled, resampled_length
from wavefeed.dsp.rows import Rows


def resample(samples: Floats, from_rate: int, to_rate: int) -> Floats:
    """Band-limited resampling of channels × frames."""
    if from_rate == to_rate or samples.shape[1] == 0:
        return samples
    rows = Rows(np.require(samples[None], np.float32, ("C", "W")), np.array(samples.shape[1:]), from_rate, Buffers())
    return resampled(rows, np.array([from_rate / to_rate]), resampled_length(rows.lengths, from_rate, to_rate)).row(0)


def fit_length(samples: Floats, frames: int) -> Floats:
    missing = frames - samples.shape[1]
    return np.pad(samples, ((0, 0), (0, missing))) if missing > 0 else samples[:, :frames]


def fit_channels(samples: Floats, channels: int) -> Floats:
    """The clip as it is if the counts agree; otherwise its mean, in every channel."""
    if len(samples) == channels:
        return samples
    mean: Floats = sum(samples[1:], samples[0]) / np.float32(len(samples))
    return mean[None].repeat(channels, axis=0)
