"""The same features in differentiable PyTorch, on any device."""

from typing import Any

import torch

from wavefeed.errors import WavefeedError
from wavefeed.features import finishing
from wavefeed.features.extractor import Extractor


def power(extractor: Extractor, audio: Any) -> Any:
    """… × samples to … × bins × frames."""
    if not audio.is_floating_point() or audio.ndim == 0 or audio.shape[-1] == 0:
        raise WavefeedError(f"Features need floating-point samples, not {audio.dtype} of shape {tuple(audio.shape)}.")
    audio = audio if audio.dtype == torch.float64 else audio.float()
    framing = extractor.framing
    if framing.counts(audio.shape[-1]) == 0:
        raise WavefeedError(f"{audio.shape[-1]} samples make no frame. Give at least {framing.hop - framing.slack}.")
    extended = audio[..., torch.as_tensor(framing.positions(audio.shape[-1]), device=audio.device)]
    frames = framing.conditioned(extended.unfold(-1, framing.span, framing.hop))
    spectrum = torch.fft.rfft(frames * audio.new_tensor(framing.window[: framing.span]), len(framing.window))
    return (spectrum.real.square() + spectrum.imag.square() + extractor.settings.epsilon).transpose(-1, -2)


def features(extractor: Extractor, power: Any) -> Any:
    settings = extractor.settings
    # The root's slope is infinite at 0, which would make the gradient of silence NaN.
    values = power.clamp(min=torch.finfo(torch.float32).tiny).sqrt() if settings.power == 1 else power
    if settings.mels:
        values = values.new_tensor(extractor.filters) @ values
    if settings.log:
        values = values.clamp(min=settings.floor).log()
    if settings.log == "whisper":
        lowest = values.amax((-2, -1), keepdim=True) - finishing.WHISPER_RANGE
        values = values.maximum(lowest) * finishing.WHISPER_SCALE + 1
    if settings.mfcc:
        values = values.new_tensor(extractor.cosines) @ values
    if settings.normalize == "utterance":
        variance, mean = torch.var_mean(values, -1, correction=0, keepdim=True)
    elif settings.normalize:
        variance, mean = values.new_tensor(settings.std)[:, None].square(), values.new_tensor(settings.mean)[:, None]
    else:
        return values
    return (values - mean) / variance.clamp(min=finishing.LEAST_DEVIATION**2).sqrt()
