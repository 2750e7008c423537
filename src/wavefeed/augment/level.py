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
from wavefeed.sampling.keys import Dice

_FULL_SCALE_DBFS = 3.0103  # On DeepSpeech's scale a full-scale sine's RMS is 0 dBFS, so its peak reads this.


@dataclass(frozen=True, kw_only=True)
class Volume(Effect):
    """Bring the peak to `dbfs`. Above 3.0103, which is full scale, the clip is clipped."""

    name = "volume"
    dbfs: Range = Range(_FULL_SCALE_DBFS, limits=DECIBELS)

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _set_peaks(rows.values, rows.lengths, drawn["applied"], self._peaks(drawn))
        return rows

    def _peaks(self, drawn: Drawn) -> Reals:
        return np.asarray(10 ** ((drawn["dbfs"] - _FULL_SCALE_DBFS) / 20))


@dataclass(frozen=True, kw_only=True)
class Scaling(Effect):
    """An effect that only multiplies, by factors that it draws."""

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _amplify_rows(rows.values, rows.lengths, self._gains(drawn))
        return rows

    @property
    def _uniform(self) -> bool:
        """Whether all channels get the same factor."""
        return True

    def _gains(self, drawn: Drawn) -> Reals:
        """Rows × channels, or rows × 1."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Gain(Scaling):
    """Amplify by `db`, without clipping."""

    name = "gain"
    db: Range = Range(0, radius=6, limits=DECIBELS)

    def _gains(self, drawn: Drawn) -> Reals:
        return np.where(drawn["applied"], 10 ** (drawn["db"] / 20), 1.0)[:, None]


@dataclass(frozen=True, kw_only=True)
class Polarity(Scaling):
    """Negate every sample. With `per_channel`, each channel is negated with a chance of one half."""

    name = "polarity"
    per_channel: bool = False

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        negated = {"negated": dice.uniform("negated", rows.values.shape[1]) < 0.5} if self.per_channel else {}
        return super().draw(dice, rows) | negated

    @property
    def _uniform(self) -> bool:
        return not self.per_channel

    def _gains(self, drawn: Drawn) -> Reals:
        return np.where(drawn["applied"][:, None] & drawn.get("negated", True), -1.0, 1.0)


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
def _amplify_rows(audio: Floats, lengths: Integers, gains: Reals) -> None:
    for row, length in enumerate(lengths):
        for channel in range(audio.shape[1]):
            gain = gains[row, channel % gains.shape[1]]
            if gain != 1:
                amplify(floats_at(audio[row, channel].ctypes.data), 1, 0, length, gain)


@kernel
def _clip_rows(audio: Floats, lengths: Integers, applied: Flags, thresholds: Reals, relative: bool) -> None:
    _, channels, stride = audio.shape
    for row in range(len(lengths)):
        if applied[row]:
            clip = floats_at(audio[row].ctypes.data)
            limit = thresholds[row] * (peak(clip, channels, stride, lengths[row]) if relative else 1.0)
            amplify_and_clip(clip, channels, stride, lengths[row], 1.0, limit)
