"""The same features in differentiable PyTorch, on any device."""

from typing import Any

import numpy as np
import torch

from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import Extractor
from wavefeed.features.kernel import FLOOR


def magnitudes(extractor: Extractor, audio: Any) -> Any:
    """… × samples to … × bins × frames."""
    if not audio.is_floating_point() or audio.ndim == 0 or audio.shape[-1] == 0:
        raise WavefeedError(f"Features need floating-point samples, not {audio.dtype} of shape {tuple(audio.shape)}.")
    audio = audio if audio.dtype == torch.float64 else audio.float()
    size, length = len(extractor.window), audio.shape[-1]
    flat = audio.reshape(-1, length)
    too_short = length <= size // 2  # PyTorch reflects only once.
    if too_short:
        flat = flat[:, torch.as_tensor(np.pad(np.arange(length), size // 2, "reflect"), device=audio.device)]
    window = torch.as_tensor(extractor.window, dtype=audio.dtype, device=audio.device)
    spectrum = torch.stft(flat, size, extractor.hop, window=window, center=not too_short, return_complex=True)
    return spectrum.abs().reshape(*audio.shape[:-1], *spectrum.shape[1:])


def magnitudes_of_power(power: Any) -> Any:
    # The root's slope is infinite at 0, which would make the gradient of silence NaN.
    return power.clamp(min=torch.finfo(torch.float32).tiny).sqrt()


def log_mel(extractor: Extractor, magnitudes: Any) -> Any:
    filters = torch.as_tensor(extractor.filters, dtype=magnitudes.dtype, device=magnitudes.device)
    return (filters @ magnitudes).clamp(min=FLOOR).log()
