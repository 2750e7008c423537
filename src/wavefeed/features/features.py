"""The settings of a feature extractor, and its use on single clips."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.extras import is_tensor
from wavefeed.features.extractor import Extractor
from wavefeed.features.mel_scale import slaney_filters

_PRESETS: dict[str, dict[str, Any]] = {"tacotron2": {}}


@dataclass(frozen=True, kw_only=True)
class Features:
    """Log-mel features, mels × (1 + samples // hop). The defaults are Tacotron 2's.

    Args:
        rate: Sample rate in hertz.
        n_fft: Points of the FFT.
        hop: Samples from one frame to the next.
        window: Samples of the Hann window, centred in the FFT; `n_fft` if not given.
        mels: Number of Slaney mel filters.
        fmin: Lower edge of the lowest filter, in hertz.
        fmax: Upper edge of the highest filter, in hertz; None for half the rate.

    Example:
        >>> Features.preset("tacotron2")(np.zeros(22050, np.float32)).shape
        (80, 87)
    """

    rate: int = 22050
    n_fft: int = 1024
    hop: int = 256
    window: int | None = None
    mels: int = 80
    fmin: float = 0.0
    fmax: float | None = 8000.0

    def __post_init__(self) -> None:
        rate, n_fft = checks.whole("rate", self.rate), checks.whole("n_fft", self.n_fft, 2)
        window = checks.optional_whole("window", self.window, 2) or n_fft
        fmin = checks.number("fmin", self.fmin, 0)
        fmax = rate / 2 if self.fmax is None else checks.number("fmax", self.fmax)
        if window > n_fft:
            raise WavefeedError(f"window={window} is longer than n_fft={n_fft}. Shorten it, or raise n_fft.")
        if not fmin < fmax <= rate / 2:
            raise WavefeedError(
                f"fmax={fmax:g} must be above fmin={fmin:g} and at most half the rate, {rate / 2:g} Hz. "
                "Set fmax=None to reach half the rate."
            )
        hop, mels = checks.whole("hop", self.hop), checks.whole("mels", self.mels)
        vars(self).update(rate=rate, n_fft=n_fft, hop=hop, window=window, mels=mels, fmin=fmin, fmax=fmax)

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> "Features":
        """The features that a known model expects, with any setting overridden."""
        for option in overrides:
            checks.choice("feature option", option, [field.name for field in dataclasses.fields(cls)])
        return cls(**_PRESETS[checks.choice("feature preset", name, _PRESETS)] | overrides)

    def __call__(self, audio: Any) -> Any:
        """Mono samples at `rate` to mels × frames. A tensor (… × samples) gives a tensor, differentiably."""
        extractor = extractor_of(self)
        if is_tensor(audio):
            from wavefeed.features import tensors

            return tensors.log_mel(extractor, tensors.magnitudes(extractor, audio))
        rows = self._mono(audio)
        # NaN and infinity come through, and the features are fewer to check than the samples.
        return checks.finite_floats(
            "Audio", extractor.log_mel(rows, extractor.frame_counts(rows.values.size)).values[0]
        )

    def spectrogram(self, audio: Any) -> Any:
        """Mono samples to power, (1 + n_fft // 2) × frames."""
        if is_tensor(audio):
            from wavefeed.features import tensors

            return tensors.magnitudes(extractor_of(self), audio).square()
        return checks.finite_floats("Audio", extractor_of(self).power(self._mono(audio)).values[0])

    def from_spectrogram(self, power: Any) -> Any:
        """Power, as `spectrogram` gives it, to features."""
        extractor = extractor_of(self)
        shape = tuple(np.shape(power))
        if shape[-2:-1] != (extractor.bins,) or (len(shape) > 2 and not is_tensor(power)):
            raise WavefeedError(f"The spectrogram must be {extractor.bins} bins × frames, not of shape {shape}.")
        if is_tensor(power):
            from wavefeed.features import tensors

            return tensors.log_mel(extractor, tensors.magnitudes_of_power(power))
        values = checks.finite_floats("The spectrogram", power)
        if (values < 0).any():
            raise WavefeedError("The spectrogram has negative values. Give power, not decibels or logarithms.")
        return extractor.filtered(Rows.single(values, self.rate / self.hop), shape[1]).values[0]

    def _mono(self, audio: Any) -> Rows:
        samples = checks.floats("Audio", audio)
        if samples.ndim == 0 or samples.shape[:-1] not in ((), (1,)):
            raise WavefeedError(f"Features need mono samples, not shape {samples.shape}. Average the channels first.")
        values = np.require(samples, requirements=("C", "A", "W")).reshape(1, 1, samples.size)
        return Rows(values, np.array([samples.size], np.int64), self.rate, Buffers())


@functools.lru_cache(maxsize=32)
def extractor_of(features: Features) -> Extractor:
    assert features.window is not None
    assert features.fmax is not None
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(features.window) / features.window)
    slack = features.n_fft - features.window
    window = np.pad(hann, (slack // 2, slack - slack // 2)).astype(np.float32)
    filters = slaney_filters(features.rate, features.n_fft, features.mels, features.fmin, features.fmax)
    return Extractor(features.hop, window, filters)


def settings_of(features: Features) -> dict[str, Any]:
    """The settings as plain data, for files and fingerprints. A setting added later must be left out at its default."""
    return dataclasses.asdict(features)
