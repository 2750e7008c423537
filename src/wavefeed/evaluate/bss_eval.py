"""BSSEval version 4, with the same results as museval."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Reals
from wavefeed.dsp.jit import kernel
from wavefeed.evaluate.projection import TAPS, best_filters, correlations
from wavefeed.evaluate.ratios import as_sources, decibels, frames_of, framewise_sdr
from wavefeed.system.extras import is_tensor

Spectra = NDArray[np.complex128]


class BssScores(NamedTuple):
    """Decibels, as sources × frames."""

    sdr: Reals
    isr: Reals
    sir: Reals
    sar: Reals


def bss_eval(reference: Any, estimate: Any, window: int = 44100, hop: int | None = None) -> BssScores:
    """Distortion, and its spatial, interfering and artificial parts, for sources × channels × samples.

    Filters of 512 taps are fitted once to the whole signals. Frames and silence are as in `framewise_sdr`.
    """
    import scipy.fft  # Slow to import.

    references, estimates = as_sources(reference, estimate)
    if is_tensor(references):  # The fit is a long chain of small steps, which a GPU would only slow down.
        scores = bss_eval(references.cpu().double().numpy(), estimates.cpu().double().numpy(), window, hop)
        return BssScores(*(references.new_tensor(each, dtype=sys.modules["torch"].float64) for each in scores))
    sdr = framewise_sdr(references, estimates, window, hop)
    others = np.full((3, *sdr.shape), np.nan)
    sounding = ~np.isnan(sdr).all(axis=1)
    if sounding.any():
        _, channels, length = references.shape
        kept = slice(None) if sounding.all() else sounding  # A slice copies nothing.
        signals, guesses = references[kept].reshape(-1, length), estimates[kept].reshape(-1, length)
        size = 2 * scipy.fft.next_fast_len((min(window, length) + TAPS) // 2, real=True)
        filters = _filters(signals, guesses, channels)
        joint, own = (np.ascontiguousarray(scipy.fft.rfft(taps.T, size).transpose(2, 0, 1)) for taps in filters)
        padded = np.zeros((2, len(signals), size))
        for number, frame in enumerate(frames_of(length, window, hop)):
            if not np.isnan(sdr[sounding, number]).any():
                padded[..., : frame.stop - frame.start] = signals[:, frame], guesses[:, frame]
                energies = np.zeros((len(signals) // channels, 3, 2))
                _add_energies(scipy.fft.rfft(padded), joint, own, energies)
                others[:, sounding, number] = decibels(*energies.T)
    if sounding.sum() == 1:  # Nothing can interfere.
        others[1, ~np.isnan(sdr)] = np.inf
    return BssScores(sdr, *others)


def _filters(signals: NDArray[Any], guesses: NDArray[Any], channels: int) -> tuple[Reals, Reals]:
    """To each channel of the estimates: from all references, and from its own."""
    among, towards = correlations(signals, guesses)
    sources = [slice(first, first + channels) for first in range(0, len(signals), channels)]
    own = [best_filters(among[:, source, source], towards[:, source, source]) for source in sources]
    return best_filters(among, towards), np.concatenate(own, axis=2)


@kernel
def _add_energies(spectra: Spectra, joint: Spectra, own: Spectra, energies: Reals) -> None:
    """By Parseval's theorem, so that no projection has to be transformed back."""
    bins, outputs, channels = own.shape
    for k in range(bins):
        weight = 0.5 if k == 0 or k == bins - 1 else 1.0
        for output in range(outputs):
            source = output // channels
            on_all = on_own = 0j
            for index in range(outputs):
                on_all += joint[k, output, index] * spectra[0, index, k]
            for index in range(channels):
                on_own += own[k, output, index] * spectra[0, source * channels + index, k]
            stages = (spectra[0, output, k], on_own, on_all, spectra[1, output, k])
            for score in range(3):
                kept = stages[score]
                added = stages[score + 1] - stages[score]
                energies[source, score, 0] += weight * (kept.real**2 + kept.imag**2)
                energies[source, score, 1] += weight * (added.real**2 + added.imag**2)
