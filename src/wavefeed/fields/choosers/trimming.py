"""Finding the silence at the ends of clips."""

import contextlib

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.media.decode import as_float
from wavefeed.media.resample import fit_channels
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.system.threads import ordered_map, usable_cores

_HOP, _FRAME_HOPS = 512, 4  # As in librosa.effects.trim, which speech synthesis recipes use.
_ROWS_PER_JOB = 32


def sounding_parts(reader: ClipReader, below_peak_db: float) -> Integers:
    """Clips × 2: the first sample and the length of each, without the frames at its ends that are this much quieter."""

    def parts_from(first: int) -> Integers:
        lengths = reader.lengths[first : first + _ROWS_PER_JOB]
        parts = np.stack([np.zeros_like(lengths), lengths], axis=1)
        for place, length in enumerate(lengths.tolist()):
            with contextlib.suppress(BadRowsError):  # The loader will raise or skip, as it was told to.
                samples = fit_channels(as_float(reader.window(first + place, 0, length)), 1)
                parts[place] = _sounding(samples.ravel(), below_peak_db)
        return parts

    jobs = range(0, len(reader.lengths), _ROWS_PER_JOB)
    threads = usable_cores()
    return np.concatenate(list(ordered_map(parts_from, jobs, threads=threads, ahead=threads)))


def _sounding(samples: Floats, below_peak_db: float) -> tuple[int, int]:
    """Frame k is centred on sample k·hop."""
    margin = _FRAME_HOPS // 2 * _HOP
    hops = np.pad(samples, (margin, margin + _HOP))[: (len(samples) // _HOP + _FRAME_HOPS) * _HOP].reshape(-1, _HOP)
    energies = np.convolve(np.einsum("ij,ij->i", hops, hops), np.ones(_FRAME_HOPS), "valid")
    loud = np.flatnonzero(energies > energies.max() * 10 ** (-below_peak_db / 10))
    if not len(loud):
        return 0, 0
    return int(loud[0]) * _HOP, min(len(samples), (int(loud[-1]) + 1) * _HOP) - int(loud[0]) * _HOP
