"""The mean and deviation of features over a corpus: measured, or as an export stored them."""

import contextlib
import dataclasses

import numpy as np

from wavefeed.arrays import Reals
from wavefeed.corpus.formats.exported import read_settings, settings_files
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.features.settings import settings_of
from wavefeed.media.decode import as_float
from wavefeed.media.resample import fit_channels
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.system.threads import ordered_map, usable_cores

_ROWS_PER_JOB = 32


def with_corpus_statistics(features: Features, reader: ClipReader) -> Features:
    """`features` with the `mean` and `std` of these clips, whole and not augmented."""
    plain = dataclasses.replace(features, normalize=None, stack=1, time_first=False)
    threads = usable_cores()

    def sums_of(first: int) -> Reals:
        """The count of frames, their sum, and the sum of their squares."""
        sums = np.zeros((3, plain.bins))
        for row, length in enumerate(reader.lengths[first : first + _ROWS_PER_JOB].tolist(), first):
            with contextlib.suppress(BadRowsError):  # The loader will raise or skip, as it was told to.
                frames = plain(fit_channels(as_float(reader.window(row, 0, length)), 1)).astype(float)
                sums += [np.full(len(frames), frames.shape[1]), frames.sum(axis=1), np.square(frames).sum(axis=1)]
        return sums

    jobs = range(0, len(reader.lengths), _ROWS_PER_JOB)
    count, total, squares = sum(ordered_map(sums_of, jobs, threads=threads, ahead=threads), np.zeros((3, 1)))
    if not count[0]:
        raise WavefeedError('normalize="corpus" found no clip to measure. Check that the clips decode.')
    deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return dataclasses.replace(features, mean=(total / count).tolist(), std=deviation.tolist())


def as_exported(features: Features, clips: Clips) -> Features:
    """The features, with the corpus statistics that their export was normalised by. Other settings must agree."""
    for file in settings_files(clips.table["path"].to_pylist()):
        stored = read_settings(file)["features"]
        if features.normalize == "corpus" and features.mean is None:
            features = dataclasses.replace(features, mean=stored.get("mean"), std=stored.get("std"))
        wanted = settings_of(features)
        unused = ("time_first", *(() if features.mels or features.cqt else ("fmin", "fmax")))
        names = [name for name in stored | wanted if name not in unused]
        if differing := [name for name in names if stored.get(name) != wanted.get(name)]:
            differences = ", ".join(f"{name}={stored.get(name)!s:.40}" for name in differing)
            raise WavefeedError(
                f"{file}: these features were made with {differences}. "
                "Give the task those, or leave features out to take the export's own, or export again."
            )
    return features
