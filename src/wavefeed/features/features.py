"""A feature extractor's use on single clips."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import extractor_of
from wavefeed.features.layout import stacked
from wavefeed.features.of_transformers import settings_of_extractor
from wavefeed.features.presets import preset_settings
from wavefeed.features.settings import Settings
from wavefeed.system.extras import is_tensor


@dataclass(frozen=True, kw_only=True)
class Features(Settings):
    """Spectral features, bins × frames. By default a log-mel of the whole band. docs/features.md has the rest.

    Args:
        rate: Sample rate in hertz.
        n_fft: Points of the FFT.
        hop: Samples from one frame to the next.
        window: Samples of the window; `n_fft` if not given.
        mels: Number of mel filters; None for a linear spectrogram.
        fmin: Lower edge of the lowest filter, in hertz.
        fmax: Upper edge of the highest filter, in hertz. None is half the rate, and a negative value counts from there.
        normalize: Bring each bin to mean 0 and variance 1 over the `utterance`, or over a task's `corpus`.

    Example:
        >>> Features.preset("tacotron2")(np.zeros(22050, np.float32)).shape
        (80, 87)
    """

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> "Features":
        """The features that a known model expects, with any setting overridden.

        At another `rate`, the frames of presets for recognisers keep their milliseconds.
        """
        for option in overrides:
            checks.choice("feature option", option, [field.name for field in dataclasses.fields(cls)])
        return cls(**preset_settings(name, overrides))

    @classmethod
    def from_transformers(cls, extractor: Any) -> "Features":
        """The features of a Transformers feature extractor or processor, as bins × frames and without its padding.

        An extractor or a setting that we cannot match is refused.
        """
        return cls(**settings_of_extractor(extractor))

    @classmethod
    def from_function(cls, function: Callable[[Any], Any], *, rate: int, hop: int) -> "Features":
        """Any function from a clip's mono samples to bins × frames, so that rolls and frames can line up with it.

        It gets NumPy arrays, on all of a loader's threads at once. It is first called on silence, to see how it frames.
        """
        if not callable(function):
            raise WavefeedError(f"from_function needs a function first, not {function!r:.80}.")
        unsized = cls(function=function, rate=rate, hop=hop, log=None)
        return dataclasses.replace(unsized, mels=len(extractor_of(unsized).silent_frame))

    def __call__(self, audio: Any) -> Any:
        """Mono samples at `rate` to bins × frames. A tensor (… × samples) gives a tensor, differentiably."""
        if self.function:
            return self.function(audio)
        if is_tensor(audio):
            return self.from_spectrogram(self.spectrogram(audio))
        return self._laid_out(_finite(extractor_of(self).of_clip(self._mono(audio))))

    def spectrogram(self, audio: Any) -> Any:
        """Mono samples to power, (1 + n_fft // 2) × frames, or `cqt` × frames."""
        self._refuse_function()
        if is_tensor(audio):
            from wavefeed.features.on_device import power_of_tensor

            return power_of_tensor(extractor_of(self), audio)
        return _finite(extractor_of(self).power(self._mono(audio)))

    def from_spectrogram(self, power: Any) -> Any:
        """Power, as `spectrogram` gives it, to features."""
        self._refuse_function()
        extractor = extractor_of(self)
        shape = tuple(np.shape(power))
        if shape[-2:-1] != (extractor.bins,) or (len(shape) > 2 and not is_tensor(power)):
            raise WavefeedError(f"The spectrogram must be {extractor.bins} bins × frames, not of shape {shape}.")
        if is_tensor(power):
            from wavefeed.features.on_device import features_of_tensor

            return self._laid_out(features_of_tensor(extractor, power))
        values = checks.finite_floats("The spectrogram", power)
        if (values < 0).any():
            raise WavefeedError("The spectrogram has negative values. Give power, not decibels or logarithms.")
        return self._laid_out(extractor.filtered(Rows.single(values, self.rate / self.hop)).row(0))

    def _laid_out(self, values: Any) -> Any:
        values = stacked(values, self.stack)
        return values.swapaxes(-1, -2) if self.time_first else values

    def _refuse_function(self) -> None:
        if self.function:
            raise WavefeedError("Features from a function have no spectrogram. Call them on the audio.")

    def _mono(self, audio: Any) -> Rows:
        samples = checks.floats("Audio", audio)
        if samples.ndim == 0 or samples.shape[:-1] not in ((), (1,)):
            raise WavefeedError(f"Features need mono samples, not shape {samples.shape}. Average the channels first.")
        values = np.require(samples, requirements=("C", "A", "W")).reshape(1, 1, samples.size)
        return Rows(values, np.array([samples.size], np.int64), self.rate, Buffers())


def _finite(rows: Rows) -> Any:
    """A NaN or an infinity in the audio comes through to here, where there are fewer values to check."""
    return rows.row(0) if math.isfinite(rows.energies()[0]) else checks.finite_floats("Audio", rows.row(0))


def as_features(choice: str | Features) -> Features:
    return choice if isinstance(choice, Features) else Features.preset(choice)
