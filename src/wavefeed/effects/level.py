"""Effects that change the level."""

import math

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.levels import amplify, energy, peak
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import floats_at
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import DECIBELS, Range
from wavefeed.errors import WavefeedError, warn
from wavefeed.sampling.keys import Dice

NEPERS_PER_DB = math.log(10) / 20
_TANH_BOUND = np.float32(4.97)
_BELOW_ROUNDING = 1 - 1e-6  # So that a peak, or a sum of parts, does not come out a hair too high.
_SIGNS = np.array([1.0, -1.0])


class Volume(NativeEffect):
    """Bring the peak to `dbfs`, where 0 is full scale."""

    name = "volume"
    dbfs: Range = Range(0, limits=DECIBELS)

    _only_sets_gain = True
    _full_scale_dbfs = 0.0
    _may_clip = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dbfs.highest > self._full_scale_dbfs and not self._may_clip:
            raise WavefeedError(
                f"dbfs={self.dbfs} goes above 0, which is full scale. Lower it, or for DeepSpeech's scale, on which "
                f"full scale is 3.0103, write deepspeech[volume[dbfs={self.dbfs}]]."
            )

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_set_peak, self._peaks(drawn), rows.measured_lines, where=drawn["applied"])

    def _peaks(self, drawn: Drawn) -> Reals:
        return np.asarray(10 ** ((drawn["dbfs"] - self._full_scale_dbfs) / 20))


class AvoidClipping(NativeEffect):
    """Scale a clip down until its peak is at `dbfs`, if it is higher. Others stay as they are."""

    name = "avoid_clipping"
    dbfs: Range = Range(0, limits=(DECIBELS[0], 0))

    _only_sets_gain = True

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_cap_peak, 10 ** (drawn["dbfs"] / 20), rows.measured_lines, where=drawn["applied"])


class Scaling(NativeEffect):
    """An effect that only multiplies, by factors that it draws."""

    @property
    def _folds_into(self) -> str | None:
        return "read" if self._is_ours else None

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_scale, self._gains(drawn))

    def _change_spans(self, spans: NDArray[np.void], drawn: Drawn, channels: int) -> None:
        spans["scale"] *= self._gains(drawn)[:, 0].astype(np.float32)

    def _gains(self, drawn: Drawn) -> Reals:
        """Its factors, as rows × channels or rows × 1."""
        raise NotImplementedError


class Gain(Scaling):
    """Amplify by `db`, without clipping."""

    name = "gain"
    db: Range = Range(0, radius=6, limits=DECIBELS)

    _only_sets_gain = True

    def _gains(self, drawn: Drawn) -> Reals:
        return np.asarray(np.exp(drawn["db"] * drawn["applied"] * NEPERS_PER_DB))[:, None]


class Polarity(Scaling):
    """Negate every sample. With `per_channel`, each channel is negated with a chance of one half."""

    name = "polarity"
    per_channel: bool = False

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        negated = {"negated": dice.uniform("negated", rows.values.shape[1]) < 0.5} if self.per_channel else {}
        return super().draw(dice, rows) | negated

    @property
    def _folds_into(self) -> str | None:
        return None if self.per_channel else super()._folds_into  # The read has one factor for all channels.

    def _gains(self, drawn: Drawn) -> Reals:
        applied = drawn["applied"][:, None]
        return _SIGNS.take(applied & drawn["negated"] if self.per_channel else applied)


class Pan(Scaling):
    """Move stereo sound to `position`, from −1 on the left to 1 on the right. Centred sound keeps its power."""

    name = "pan"
    position: Range = Range(0, radius=1, limits=(-1, 1))

    _has_warned = False

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        drawn = super().draw(dice, rows)
        if (channels := rows.values.shape[1]) != 2:
            if not self._has_warned:
                vars(self)["_has_warned"] = True
                warn("Effect pan does nothing to sound with %d channel(s). Give the task channels=2.", channels)
            return drawn | {"applied": dice.constant(False)}
        return drawn

    @property
    def _folds_into(self) -> str | None:
        return None

    def _gains(self, drawn: Drawn) -> Reals:
        gains = math.sqrt(2) * np.sin(math.pi / 4 * (1 - drawn["position"][:, None] * _SIGNS))
        applied = drawn["applied"][:, None]
        return np.where(applied, gains, 1.0) if applied.any() else np.ones(applied.shape)


class Clip(NativeEffect):
    """Cut samples off at ±`threshold`: an amplitude, or with `relative` a share of the clip's peak."""

    name = "clip"
    threshold: Range = Range(0.25, limits=(0, 1e6))
    relative: bool = False

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_clip, drawn["threshold"], self.relative, where=drawn["applied"])


class Distortion(NativeEffect):
    """Saturate softly: bring the peak to `drive` dB over full scale, take the tanh, and restore the power."""

    name = "distortion"
    drive: Range = Range(between=(0, 20), limits=(-60, 120))

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_saturate, 10 ** (drawn["drive"] / 20), where=drawn["applied"])


@row_kernel
def _saturate(turn: int, audio: Floats, lengths: Integers, drives: Reals) -> None:
    """tanh is a continued fraction, which has reached 1 at the bound."""
    row, clip, length = this_row(turn, audio, lengths)
    gain = np.float32(drives[row] / max(peak(clip, length), 1e-16))
    before = energy(clip, length)
    for channel in range(len(clip)):
        samples = floats_at(clip[channel].ctypes.data)
        for index in range(length):
            x = max(min(samples[index] * gain, _TANH_BOUND), -_TANH_BOUND)
            square = x * x
            above = ((square + np.float32(378)) * square + np.float32(17325)) * square + np.float32(135135)
            below = ((np.float32(28) * square + np.float32(3150)) * square + np.float32(62370)) * square
            samples[index] = x * above / (below + np.float32(135135))
    amplify(clip, length, math.sqrt(before / max(energy(clip, length), 1e-30)), math.inf)


@row_kernel
def _cap_peak(turn: int, audio: Floats, lengths: Integers, peaks: Reals, measured: int) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    own = peak(clip[:measured], length)
    if own > peaks[row]:
        amplify(clip, length, peaks[row] / own * _BELOW_ROUNDING, math.inf)


@row_kernel
def _set_peak(turn: int, audio: Floats, lengths: Integers, peaks: Reals, measured: int) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    most = 1.0 if measured == len(clip) else math.inf  # The stems could not follow a mixture that is clipped.
    amplify(clip, length, peaks[row] / max(peak(clip[:measured], length), 1e-16), most)


@row_kernel
def _scale(turn: int, audio: Floats, lengths: Integers, gains: Reals) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    for channel in range(len(clip)):
        gain = np.float32(gains[row, channel % gains.shape[1]])
        samples = clip[channel]
        for index in range(length if gain != 1 else 0):
            samples[index] *= gain


@row_kernel
def _clip(turn: int, audio: Floats, lengths: Integers, thresholds: Reals, relative: bool) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    amplify(clip, length, 1.0, thresholds[row] * (peak(clip, length) if relative else 1.0))
