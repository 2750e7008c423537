"""Windows as arithmetic: memory grows with the rows that they lie in, never with their number."""

from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers


class Cuts(NamedTuple):
    """For each row of a batch: which row of the corpus it reads, its first sample or note there, and how many."""

    rows: Integers
    starts: Integers
    counts: Integers

    @classmethod
    def single(cls, row: int, start: int, count: int) -> "Cuts":
        return cls(*np.array([[row], [start], [count]], np.int64))


class Windows:
    """Numbers the windows of all rows from 0, given how many each row has."""

    def __init__(self, counts: Integers) -> None:
        self.counts = counts
        self._ends = np.cumsum(counts)
        self.total = int(counts.sum())

    def locate(self, numbers: Any) -> tuple[Integers, Integers]:
        """Each window's row, and which of that row's windows it is."""
        rows = self._ends.searchsorted(numbers, "right")
        return rows, numbers - self._ends[rows] + self.counts[rows]

    def firsts(self, rows: Any) -> Integers:
        return np.asarray(self._ends[rows] - self.counts[rows])


def at_most(lengths: Integers, size: int | None) -> Integers:
    return lengths if size is None else np.minimum(lengths, size)


def window_counts(lengths: Integers, size: int, hops: Integers | int) -> Integers:
    """How many of the starts 0, hop, 2·hop, … leave room for a whole window."""
    return np.maximum((lengths - size) // hops + 1, 0)
