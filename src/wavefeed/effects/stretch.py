"""Effects that change a waveform's tempo or pitch alone."""

import copy
import re

import numpy as np

from wavefeed import checks
from wavefeed.dsp.resampler_rows import resampled
from wavefeed.dsp.rows import Rows
from wavefeed.effects import spectral_stretch, splicing
from wavefeed.effects.effect import Drawn, Effect, NativeEffect
from wavefeed.effects.movement import Movement
from wavefeed.effects.ranges import Range
from wavefeed.effects.resampling import Pace, paced_lengths
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import event_names

_METHODS = {"auto": splicing.stretched, "splice": splicing.stretched, "spectral": spectral_stretch.stretched}
_SPOKEN = re.compile(r"(?<![a-z])(word|phone|phoneme|syllable|utterance|sentence|speaker|speech)s?(?![a-z])")


def has_hits(clips: Clips) -> bool:
    """Whether these are stems, or have events that are no parts of speech, such as notes, beats or knocks."""
    return "stem" in clips.names or not all(_SPOKEN.search(name.lower()) for name in event_names(clips.stored))


class _Stretching(NativeEffect):
    method: str = "auto"

    def __post_init__(self) -> None:
        checks.choice("method", self.method, list(_METHODS))
        super().__post_init__()

    def _keeping_hits(self) -> Effect:
        if self.method != "auto":
            return self
        spectral = copy.copy(self)
        vars(spectral)["method"] = "spectral"
        return spectral


class TimeStretch(_Stretching, Pace):
    """Play `factor` times as fast, at the same pitch.

    The method `splice` suits one voice, and `spectral` music. `auto` is `spectral` for stems and for clips with
    events such as notes or beats, since splicing doubles or drops hits.
    """

    name = "time_stretch"

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        factors = np.where(drawn["applied"], drawn["factor"], 1.0)
        return _METHODS[self.method](rows, paced_lengths(rows.lengths, factors))


class PitchShift(_Stretching):
    """Raise the pitch by `semitones`, and keep the length. `method` is as for `time_stretch`."""

    name = "pitch_shift"
    semitones: Range = Range(0, radius=2, limits=(-36, 36))

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        ratios = 2 ** (drawn["semitones"] * drawn["applied"] / 12)
        return resampled(_METHODS[self.method](rows, paced_lengths(rows.lengths, 1 / ratios)), ratios, rows.lengths)

    def _movement(self) -> Movement:
        return Movement(semitones=lambda drawn, *_: drawn["semitones"])
