"""How a clip is cut into frames, in the ways that different toolkits do it."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals

Count = TypeVar("Count", int, Integers)

FRAMINGS = ("center", "whisper", "hifigan", "kaldi", "valid")
WINDOW_TYPES = ("hann", "hamming", "povey")


@dataclass(frozen=True)
class Framing:
    """Frame t is the `span` samples from t·hop − margin on, with the clip reflected beyond its ends.

    Attributes:
        window: The weights of a frame, zero-filled to the size of the FFT.
        slack: A clip of n samples has (n + slack) // hop frames.
        repeats_edge: Whether a reflection starts with the edge sample itself.
        preemphasis: The share of the previous sample that is taken from each, within the frame.
        remove_dc: Whether each frame's mean is taken from it first.
    """

    hop: int
    span: int
    margin: int
    slack: int
    repeats_edge: bool
    window: Floats
    preemphasis: float
    remove_dc: bool

    def counts(self, samples: Count) -> Count:
        return (samples + self.slack) // self.hop * (samples + self.slack > 0)

    def covered(self, frames: int) -> int:
        """How many samples that many frames cover."""
        return (frames - 1) * self.hop + self.span

    def folded(self, places: Any, samples: Any) -> Any:
        """For an array or a tensor of places from the first frame's start: which of a clip's samples stands there."""
        period = 2 * samples if self.repeats_edge else 2 * samples - 2 + (samples == 1)
        places = (places - self.margin) % period
        return places.clip(max=period - int(self.repeats_edge) - places)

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
    margin = {"center": n_fft // 2, "whisper": n_fft // 2, "valid": 0}.get(style, (span - hop) // 2)
    slack = hop // 2 if style == "kaldi" else 2 * margin - span + hop * (style != "whisper")
    before = (span - length) // 2
    window = np.pad(_weights(settings.window_type, length), (before, n_fft - length - before)).astype(np.float32)
    return Framing(hop, span, margin, slack, style == "kaldi", window, settings.preemphasis, settings.remove_dc)


def _weights(window_type: str, length: int) -> Reals:
    if window_type == "povey":
        return np.hanning(length) ** 0.85
    return (np.hanning if window_type == "hann" else np.hamming)(length + 1)[:-1]
