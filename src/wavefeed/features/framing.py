"""How a clip is cut into frames, in the ways that different toolkits do it."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.rows import Rows

Count = TypeVar("Count", int, Integers)

FRAMINGS = ("center", "whisper", "hifigan", "kaldi", "valid", "librosa", "nemo")
WINDOW_TYPES = ("hann", "hamming", "povey")


@dataclass(frozen=True)
class Framing:
    """Frame t is the `span` samples from t·hop − margin on, with the clip reflected beyond its ends, if it `reflects`.

    Attributes:
        window: The weights of a frame, zero-filled to the size of the FFT.
        slack: A clip of n samples has (n + slack) // hop frames.
        repeats_edge: Whether a reflection starts with the edge sample itself.
        preemphasis: The share of the previous sample that is taken from each, within the frame.
        clip_preemphasis: The same over the whole clip, before it is framed.
        trailing_zeros: How many follow a clip that is not filled, before any reflection.
        remove_dc: Whether each frame's mean is taken from it first.
    """

    hop: int
    span: int
    margin: int
    slack: int
    repeats_edge: bool = False
    window: Floats = field(default_factory=lambda: np.ones(0, np.float32))
    preemphasis: float = 0.0
    remove_dc: bool = False
    clip_preemphasis: float = 0.0
    reflects: bool = True
    trailing_zeros: int = 0

    def stacked(self, stack: int) -> "Framing":
        """Where each run of that many frames lies."""
        return replace(self, hop=stack * self.hop, span=self.covered(stack))

    def before_silence(self) -> "Framing":
        """For the frames that start within a clip which is followed by silence."""
        return replace(self, slack=self.hop - 1, trailing_zeros=self.span)

    def extents(self, audio: Rows) -> Integers:
        """Where each row's reflection begins."""
        return audio.extents if audio.filled or not self.trailing_zeros else audio.lengths + self.trailing_zeros

    def counts(self, samples: Count) -> Count:
        return (samples + self.slack) // self.hop * (samples + self.slack > 0)

    def covered(self, frames: int) -> int:
        """How many samples that many frames cover."""
        return (frames - 1) * self.hop + self.span

    def folded(self, places: Any, samples: Any) -> Any:
        """For an array or a tensor of places from the first frame's start: which of a clip's samples stands there."""
        if not self.reflects:  # A place outside the clip becomes one beyond its end.
            places = places - self.margin + 0 * samples
            return places + (places < 0) * (samples + self.margin)
        period = 2 * samples if self.repeats_edge else 2 * samples - 2 + (samples == 1)
        places = (places - self.margin) % period
        return places.clip(max=period - int(self.repeats_edge) - places)

    def emphasised(self, samples: Any) -> Any:
        """An array or a tensor of … × samples, ready to be framed."""
        if not self.clip_preemphasis:
            return samples
        emphasised = samples * 1
        emphasised[..., 1:] = samples[..., 1:] - self.clip_preemphasis * samples[..., :-1]
        return emphasised

    def conditioned(self, frames: Any) -> Any:
        """An array or a tensor of … × span, ready for the window."""
        if self.remove_dc:
            frames = frames - frames.mean(-1)[..., None]
        if not self.preemphasis:
            return frames
        emphasised = frames * (1 - self.preemphasis)  # This stays only for sample 0, which has none before it.
        emphasised[..., 1:] = frames[..., 1:] - self.preemphasis * frames[..., :-1]
        return emphasised


def framing_of(settings: Any) -> Framing:
    """That of a feature extractor's settings."""
    style, n_fft, hop, length = settings.framing, settings.n_fft, settings.hop, settings.window
    span = length if style in ("kaldi", "valid") else n_fft
    margin = {"valid": 0, "hifigan": (span - hop) // 2, "kaldi": (span - hop) // 2}.get(style, n_fft // 2)
    slack = hop // 2 if style == "kaldi" else 2 * margin - span + hop * (style not in ("whisper", "nemo"))
    before = (span - length) // 2
    is_over_clip = settings.preemphasis_over == "clip"
    weights = _weights(settings.window_type, length, settings.symmetric) * settings.scale
    return Framing(
        hop=hop,
        span=span,
        margin=margin,
        slack=slack,
        repeats_edge=style == "kaldi",
        window=np.pad(weights, (before, n_fft - length - before)).astype(np.float32),
        preemphasis=settings.preemphasis * (not is_over_clip),
        remove_dc=settings.remove_dc,
        clip_preemphasis=settings.preemphasis * is_over_clip,
        reflects=style not in ("librosa", "nemo"),
    )


def _weights(window_type: str, length: int, symmetric: bool) -> Reals:
    if window_type == "povey":
        return np.hanning(length) ** 0.85
    return (np.hanning if window_type == "hann" else np.hamming)(length + (not symmetric))[:length]
