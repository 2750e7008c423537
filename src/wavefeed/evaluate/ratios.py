"""The scores that are plain ratios of energies. They are written once, for NumPy's arrays and PyTorch's tensors."""

import math
import sys
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.errors import WavefeedError
from wavefeed.limits import MOST_OF_OTHERS
from wavefeed.system.extras import is_tensor

_SI_SDR_LIMIT_DB = 150  # Beyond what float32 samples can show.
_CHUNK = 1 << 15


def sdr(reference: Any, estimate: Any) -> Any:
    """bytesep's SDR: the mean square of the reference over that of the error, each at least 1e-8.

    Example:
        >>> round(sdr(np.ones(100), np.full(100, 0.9)), 6)
        20.0
    """
    references, estimates = as_sources(reference, estimate)
    signal, error = (_energies(references, estimates) / math.prod(references.shape[1:])).clip(min=1e-8)
    return _per_source(decibels(signal, error), reference)


def global_sdr(reference: Any, estimate: Any) -> Any:
    """The Music Demixing Challenge's SDR: the reference's energy over the error's, each plus 1e-7."""
    signal, error = _energies(*as_sources(reference, estimate)) + 1e-7
    return _per_source(decibels(signal, error), reference)


def si_sdr(reference: Any, estimate: Any) -> Any:
    """Scale-invariant SDR, with one gain for all channels and no mean removed. It stays within ±150 dB.

    A silent reference gives NaN, and a silent estimate the lowest score.
    """
    references, estimates = as_sources(reference, estimate)
    library = _library(references)
    scores = []
    for signal, guess in zip(references, estimates, strict=True):
        signal, guess = _precise(signal).reshape(-1), _precise(guess).reshape(-1)
        with np.errstate(invalid="ignore"):
            target = signal * (signal @ guess / (signal @ signal))
        score = decibels(target @ target, (guess - target) @ (guess - target))
        scores.append(library.where(signal.any() & ~guess.any(), -math.inf, score))
    return _per_source(library.stack(scores).clip(-_SI_SDR_LIMIT_DB, _SI_SDR_LIMIT_DB), reference)


def framewise_sdr(reference: Any, estimate: Any, window: int = 44100, hop: int | None = None) -> Any:
    """BSSEval v4's SDR, which needs no filters: frames, or sources × frames. `hop` is `window` if not given.

    A frame is NaN for all sources if any reference or estimate is silent in it. A source whose reference is silent
    throughout is NaN throughout, and spoils no other.
    """
    references, estimates = as_sources(reference, estimate)
    library = _library(references)
    sounding = references.any(2).any(1)
    scores = []
    for frame in frames_of(references.shape[2], window, hop):
        signals = references[..., frame]
        guesses = estimates[..., frame]
        # museval's rule for silence: the channels add up to exactly 0 at every sample.
        is_spoilt = (sounding & ~(signals.sum(1).any(1) & guesses.sum(1).any(1))).any()
        scores.append(library.where(sounding & ~is_spoilt, decibels(*_energies(signals, guesses)), math.nan))
    return library.stack(scores, 1)[slice(None) if np.ndim(reference) == 3 else 0]


def as_sources(reference: Any, estimate: Any) -> tuple[Any, Any]:
    """Both as sources × channels × samples, and as tensors if either is one. Those are not checked for NaN."""
    if devices := [each.device for each in (estimate, reference) if is_tensor(each)]:
        arrays = [sys.modules["torch"].as_tensor(each, device=devices[0]).detach() for each in (reference, estimate)]
    else:
        arrays = [np.asarray(reference), np.asarray(estimate)]
    shape = tuple(arrays[0].shape)
    if shape != arrays[1].shape or not 1 <= len(shape) <= 3 or 0 in shape:
        raise WavefeedError(
            f"The reference has shape {shape} and the estimate {tuple(arrays[1].shape)}. Give both the same shape: "
            "samples, channels × samples, or sources × channels × samples."
        )
    if len(shape) > 1 and shape[-2] > max(shape[-1], 8):
        raise WavefeedError(f"Shape {shape} has more channels than samples. Put the samples on the last axis.")
    for name, array in zip(("The reference", "The estimate"), arrays, strict=True):
        if devices and not array.is_floating_point():
            raise WavefeedError(
                f"{name} must be floating point, not {array.dtype}. Divide 16-bit samples by 32768 first."
            )
        if not devices and (array.dtype.kind != "f" or not np.isfinite([array.min(), array.max()]).all()):
            checks.finite_floats(name, array)
    return arrays[0].reshape((1, 1, *shape)[-3:]), arrays[1].reshape((1, 1, *shape)[-3:])


def frames_of(length: int, window: int, hop: int | None) -> list[slice]:
    """A partial last frame is dropped, unless it is the only one."""
    window = checks.whole("window", window)
    starts = range(
        0, max(length - window, 0) + 1, window if hop is None else checks.whole("hop", hop, most=MOST_OF_OTHERS)
    )
    return [slice(start, min(start + window, length)) for start in starts]


def decibels(signal: Any, error: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return _library(signal).where(error == 0, math.inf, 10 * _library(signal).log10(signal / error))


def _energies(references: Any, estimates: Any) -> Any:
    """Those of each reference, and those of each error."""
    library = _library(references)
    totals = 0
    chunk = references.shape[2] if is_tensor(references) else _CHUNK  # On the host, a chunk stays in cache.
    for first in range(0, references.shape[2], chunk):
        signals = _precise(references[..., first : first + chunk])
        errors = estimates[..., first : first + chunk] - signals
        totals = totals + library.stack([library.einsum("scn,scn->s", each, each) for each in (signals, errors)])
    return totals


def _library(values: Any) -> Any:
    return sys.modules["torch"] if is_tensor(values) else np


def _precise(values: Any) -> Any:
    return values.double() if is_tensor(values) else values.astype(np.float64)


def _per_source(scores: Any, reference: Any) -> Any:
    return scores if np.ndim(reference) == 3 else scores[0] if is_tensor(scores) else float(scores[0])
