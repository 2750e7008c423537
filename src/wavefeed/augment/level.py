"""Effects that change the level."""

from dataclasses import dataclass

import numpy as np

from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.ranges import DECIBELS, Range
from wavefeed.dsp.levels import amplify, amplify_and_clip, peak
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import floats_at
from wavefeed.jit import kernel

_FULL_SCALE_DBFS = 3.0103  # On DeepSpeech's scale a full-scale sine's RMS is 0 dBFS, so its peak reads this.


@dataclass(frozen=True, kw_only=True)
class Volume(Effect):
    """Bring the peak to `dbfs`. Above 3.0103, which is full scale, the clip is clipped."""

    name = "volume"
    dbfs: Range = Range(_FULL_SCALE_DBFS, limits=DECIBELS)

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _set_peaks(rows.values, rows.lengths, drawn["applied"], 10 ** ((drawn["dbfs"] - _FULL_SCALE_DBFS) / 20))
        return rows


@dataclass(frozen=True, kw_only=True)
class Gain(Effect):
    """Amplify by `db`, without clipping."""

    name = "gain"
    db: Range = Range(0, radius=6, limits=DECIBELS)

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _amplify_rows(rows.values, rows.lengths, drawn["applied"], 10 ** (drawn["db"] / 20))
        return rows


@dataclass(frozen=True, kw_only=True)
class Polarity(Effect):
    """Negate every sample."""

    name = "polarity"

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _amplify_rows(rows.values, rows.lengths, drawn["applied"], np.full(len(rows.lengths), -1.0))
        return rows


@dataclass(frozen=True, kw_only=True)
class Clip(Effect):
    """Cut samples off at ±`threshold`: an amplitude, or with `relative` a share of the clip's peak."""

    name = "clip"
    threshold: Range = Range(0.25, limits=(0, 1e6))
    relative: bool = False

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _clip_rows(rows.values, rows.lengths, drawn["applied"], drawn["threshold"], self.relative)
        return rows


@kernel
def _set_peaks(audio: Floats, lengths: Integers, applied: Flags, peaks: Reals) -> None:
    _, channels, stride = audio.shape
    for row in range(len(lengths)):
        if applied[row]:
            clip = floats_at(audio[row].ctypes.data)
            gain = peaks[row] / max(peak(clip, channels, stride, lengths[row]), 1e-16)
            amplify_and_clip(clip, channels, stride, lengths[row], gain, 1.0)


@kernel
def _amplify_rows(audio: Floats, lengths: Integers, applied: Flags, gains: Reals) -> None:
    for row in range(len(lengths)):
        if applied[row]:
            amplify(floats_at(audio[row].ctypes.data), audio.shape[1], audio.shape[2], lengths[row], gains[row])


@kernel
def _clip_rows(audio: Floats, lengths: Integers, applied: Flags, thresholds: Reals, relative: bool) -> None:
    _, channels, stride = audio.shape
    for row in range(len(lengths)):
        if applied[row]:
            clip = floats_at(audio[row].ctypes.data)
            limit = thresholds[row] * (peak(clip, channels, stride, lengths[row]) if relative else 1.0)
            amplify_and_clip(clip, channels, stride, lengths[row], 1.0, limit)
