"""The mean and deviation of features over a corpus."""

import contextlib
import dataclasses

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.buffers import Buffers
from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import extractor_of
from wavefeed.features.features import Features
from wavefeed.features.finishing import measure
from wavefeed.parallel.threads import ordered_map, usable_cores
from wavefeed.stores.store import BadRowsError
from wavefeed.tasks.sources import Source

_ROWS_PER_JOB = 32


def with_corpus_statistics(features: Features, source: Source, rows: Integers) -> Features:
    """`features` with the `mean` and `std` of these clips, whole and not augmented."""
    extractor, threads = extractor_of(dataclasses.replace(features, normalize=None)), usable_cores()
    buffers = Buffers(spares=threads)

    def sums_of(first: int) -> Reals:
        """The count of frames, their sum, and the sum of their squares."""
        sums = np.zeros((3, features.bins))
        for row in rows[first : first + _ROWS_PER_JOB, None]:  # One at a time, since a clip may be hours long.
            with contextlib.suppress(BadRowsError):  # The loader will raise or skip, as it was told to.
                audio = source.read(row, np.zeros_like(row), source.lengths[row], None, buffers)
                frames = extractor.features(audio, int(extractor.framing.counts(audio.lengths)[0]))
                means, deviations = np.empty((2, 1, features.bins), np.float32)
                measure(frames.values, frames.lengths, means, deviations)
                mean, deviation = means[0].astype(float), deviations[0].astype(float)
                sums += frames.lengths[0] * np.array([np.ones_like(mean), mean, mean**2 + deviation**2])
        return sums

    jobs = range(0, len(rows), _ROWS_PER_JOB)
    count, total, squares = sum(ordered_map(sums_of, jobs, threads=threads, ahead=threads), np.zeros((3, 1)))
    if not count[0]:
        raise WavefeedError('normalize="corpus" found no clip to measure. Check that the clips decode.')
    deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return dataclasses.replace(features, mean=(total / count).tolist(), std=deviation.tolist())
