"""Changing the rate and the channels of a clip."""

from collections.abc import Callable

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.resampler import input_span
from wavefeed.dsp.resampler_rows import resampled, resampled_length
from wavefeed.dsp.rows import Rows
from wavefeed.media.info import MediaInfo


def resample(samples: Floats, from_rate: int, to_rate: int) -> Floats:
    """Band-limited resampling of channels × frames."""
    if from_rate == to_rate or samples.shape[1] == 0:
        return samples
    rows = Rows(np.require(samples[None], np.float32, ("C", "W")), np.array(samples.shape[1:]), from_rate, Buffers())
    return resampled(rows, np.array([from_rate / to_rate]), resampled_length(rows.lengths, from_rate, to_rate)).row(0)


def resampled_window(read: Callable[[int, int], Floats], info: MediaInfo, rate: int, start: int, count: int) -> Floats:
    """A window at `rate`, of a file of which `read` gives any count of frames from any start."""
    steps, starts, counts = np.array([info.rate / rate]), np.array([start]), np.array([count])
    firsts, ends = np.clip(input_span(steps, starts, counts), 0, info.frames)
    samples = read(int(firsts[0]), int(ends[0] - firsts[0]))
    rows = Rows(np.require(samples[None], np.float32, ("C", "W")), ends - firsts, info.rate, Buffers())
    return resampled(rows, steps, counts, (firsts, starts)).row(0)


def fit_length(samples: Floats, frames: int) -> Floats:
    missing = frames - samples.shape[1]
    return np.pad(samples, ((0, 0), (0, missing))) if missing > 0 else samples[:, :frames]


def fit_channels(samples: Floats, channels: int) -> Floats:
    """The clip as it is if the counts agree; otherwise its mean, in every channel."""
    if len(samples) == channels:
        return samples
    mean: Floats = sum(samples[1:], samples[0]) / np.float32(len(samples))
    return mean[None].repeat(channels, axis=0)
