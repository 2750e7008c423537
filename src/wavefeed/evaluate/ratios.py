"""The scores that are plain ratios of energies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Flags, Reals
from wavefeed.errors import WavefeedError
from wavefeed.extras import is_tensor

_SI_SDR_LIMIT_DB = 150  # Beyond what float32 samples can show.
_CHUNK = 1 << 15


def sdr(reference: Any, estimate: Any) -> Any:
    """bytesep's SDR: the mean square of the reference over that of the error, each at least 1e-8.

    Example:
        >>> round(sdr(np.ones(100), np.full(100, 0.9)), 6)
        20.0
    """
    references, estimates = as_sources(reference, estimate)
    signal, error = np.maximum(_energies(references, estimates) / references[0].size, 1e-8)
    return _per_source(decibels(signal, error), reference)


def global_sdr(reference: Any, estimate: Any) -> Any:
    """The Music Demixing Challenge's SDR: the reference's energy over the error's, each plus 1e-7."""
    signal, error = _energies(*as_sources(reference, estimate)) + 1e-7
    return _per_source(decibels(signal, error), reference)


def si_sdr(reference: Any, estimate: Any) -> Any:
    """Scale-invariant SDR, with one gain for all channels and no mean removed. It stays within ±150 dB.

    A silent reference gives NaN, and a silent estimate the lowest score.
    """
    scores = []
    for signal, guess in zip(*as_sources(reference, estimate), strict=True):
        signal, guess = signal.astype(np.float64).ravel(), guess.astype(np.float64).ravel()
        if not signal.any() or not guess.any():
            scores.append(-np.inf if signal.any() else np.nan)
            continue
        target = signal * (signal @ guess / (signal @ signal))
        guess -= target
        scores.append(float(decibels(target @ target, guess @ guess)))
    return _per_source(np.clip(scores, -_SI_SDR_LIMIT_DB, _SI_SDR_LIMIT_DB), reference)


def framewise_sdr(reference: Any, estimate: Any, window: int = 44100, hop: int | None = None) -> Reals:
    """BSSEval v4's SDR, which needs no filters: frames, or sources × frames. `hop` is `window` if not given.

    A frame is NaN for all sources if any reference or estimate is silent in it. A source whose reference is silent
    throughout is NaN throughout, and spoils no other.
    """
    references, estimates = as_sources(reference, estimate)
    sounding, frames = references.any(axis=(1, 2)), frames_of(references.shape[2], window, hop)
    scores = np.full((len(references), len(frames)), np.nan)
    for number, frame in enumerate(frames):
        signals, guesses = references[sounding, :, frame], estimates[sounding, :, frame]
        if not (silent(signals).any() or silent(guesses).any()):
            scores[sounding, number] = decibels(*_energies(signals, guesses))
    return scores if np.ndim(reference) == 3 else scores[0]


def as_sources(reference: Any, estimate: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both as sources × channels × samples."""
    arrays = [np.asarray(each.detach().cpu().double() if is_tensor(each) else each) for each in (reference, estimate)]
    shape = arrays[0].shape
    if shape != arrays[1].shape or not 1 <= len(shape) <= 3 or 0 in shape:
        raise WavefeedError(
            f"The reference has shape {shape} and the estimate {arrays[1].shape}. Give both the same shape: samples, "
            "channels × samples, or sources × channels × samples."
        )
    if len(shape) > 1 and shape[-2] > max(shape[-1], 8):
        raise WavefeedError(f"Shape {shape} has more channels than samples. Put the samples on the last axis.")
    for name, array in zip(("The reference", "The estimate"), arrays, strict=True):
        if array.dtype.kind != "f" or not np.isfinite([array.min(), array.max()]).all():
            checks.finite_floats(name, array)
    return arrays[0].reshape((1, 1, *shape)[-3:]), arrays[1].reshape((1, 1, *shape)[-3:])


def frames_of(length: int, window: int, hop: int | None) -> list[slice]:
    """A partial last frame is dropped, unless it is the only one."""
    window = checks.whole("window", window)
    starts = range(0, max(length - window, 0) + 1, checks.optional_whole("hop", hop) or window)
    return [slice(start, min(start + window, length)) for start in starts]


def silent(sources: NDArray[Any]) -> Flags:
    """museval's rule: the channels add up to exactly 0 at every sample."""
    return np.asarray(~sources.sum(axis=1).any(axis=1))


def decibels(signal: Any, error: Any) -> Reals:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(error == 0, np.inf, 10 * np.log10(signal / error))


def _energies(references: NDArray[Any], estimates: NDArray[Any]) -> Reals:
    """Those of each reference, and those of each error."""
    totals = np.zeros((2, len(references)))
    for first in range(0, references.shape[2], _CHUNK):
        signals = references[..., first : first + _CHUNK].astype(np.float64)
        errors = estimates[..., first : first + _CHUNK] - signals
        totals += [np.einsum("scn,scn->s", each, each) for each in (signals, errors)]
    return totals


def _per_source(scores: Reals, reference: Any) -> Any:
    return scores if np.ndim(reference) == 3 else float(scores[0])
