"""Long recordings as windows that are cut between words, each with the words that it holds as its text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers
from wavefeed.corpus.events.index import EventIndex
from wavefeed.corpus.events.matching import LATE_SECONDS
from wavefeed.errors import WavefeedError
from wavefeed.fields.sources import ClipSource
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import SILENCES


class WordWindows(NamedTuple):
    """A row for each window: its `bounds` in samples at `rate`, and a table with its `id`, `path` and `text`."""

    bounds: Integers
    rate: float
    texts: Clips

    def parts(self, source: ClipSource) -> Integers:
        """Each window's first sample in that source, and how many it has."""
        first, end = np.minimum(np.rint(self.bounds.T * (source.rate / self.rate)), source.reader.lengths)
        return np.stack([first, end - first], axis=1).astype(np.int64)

    def select(self, rows: Integers) -> "WordWindows":
        return WordWindows(self.bounds[rows], self.rate, self.texts.select(rows))


def word_windows(source: ClipSource, name: str, most_samples: int) -> tuple[Integers, WordWindows]:
    """With the row of each window's clip."""
    clips = source.clips
    index = EventIndex(clips, name)
    found = [(row, *each) for row in range(len(clips)) for each in _windows(source, index, row, most_samples)]
    if not found:
        raise WavefeedError(f"No clip has any {name} to take its text from. Check that their times fit the audio.")
    rows, firsts, ends, texts = zip(*found, strict=True)
    table = {column: clips.column(column).take(np.array(rows)) for column in ("id", "path")}
    windows = WordWindows(np.stack([firsts, ends], axis=1), source.rate, Clips(pa.table(table | {"text": texts}), []))
    return np.array(rows), windows


def _windows(source: ClipSource, index: EventIndex, row: int, most_samples: int) -> Iterator[tuple[int, int, str]]:
    """Each takes as many words as fit, and then what fits of the nearer half of the pause on each side."""
    own = index.of_clip(row)
    length = int(source.lengths[row])
    words = index.labels[index.codes[own]]
    numbers = own.start + np.flatnonzero(~np.isin(words, SILENCES))
    if not len(numbers):
        return
    start = index.start[numbers]
    end = index.end[numbers]
    is_cut = (start < -LATE_SECONDS) | (end > length / source.rate + LATE_SECONDS)
    starts, ends = (np.rint(each * source.rate).clip(0, length).astype(np.int64) for each in (start, end))
    # A run is words that overlap, as when two speak at once. No window ends inside one.
    reach = np.maximum.accumulate(ends)
    bounds = np.flatnonzero(np.r_[True, starts[1:] >= reach[:-1], True])
    run_starts = starts[bounds[:-1]]
    run_ends = reach[bounds[1:] - 1]
    whole = np.flatnonzero(~np.logical_or.reduceat(is_cut, bounds[:-1]))
    limits = np.r_[0, (run_ends[:-1] + run_starts[1:]) // 2, length]
    run, last = (int(whole[0]), int(whole[-1])) if len(whole) else (0, -1)
    while run <= last:
        stop = min(last + 1, int(run_ends.searchsorted(run_starts[run] + most_samples, "right")))
        if stop <= run:
            seconds = (run_ends[run] - run_starts[run]) / source.rate
            cause = (
                f"has {seconds:.1f} s without a break between {index.name}, more than a window holds. Raise seconds."
            )
            raise WavefeedError(str(index.problem(row, numbers[bounds[run]], cause)))
        spare = most_samples - (run_ends[stop - 1] - run_starts[run])
        first = max(limits[run], run_starts[run] - spare // 2)
        text = " ".join(index.labels[index.codes[numbers[bounds[run] : bounds[stop]]]])
        yield int(first), int(min(limits[stop], first + most_samples)), text
        run = stop
