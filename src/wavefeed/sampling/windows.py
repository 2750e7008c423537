"""Windows as arithmetic: memory grows with the rows that they lie in, never with their number."""

from typing import Any

import numpy as np

from wavefeed.arrays import Integers


class Windows:
    """Numbers the windows of all rows from 0, given how many each row has."""

    def __init__(self, counts: Integers) -> None:
        self.counts, self._ends = counts, np.cumsum(counts)
        self.total = int(counts.sum())

    def locate(self, numbers: Any) -> tuple[Integers, Integers]:
        """Each window's row, and which of that row's windows it is."""
        rows = self._ends.searchsorted(numbers, "right")
        return rows, numbers - self._ends[rows] + self.counts[rows]

    def firsts(self, rows: Any) -> Integers:
        return np.asarray(self._ends[rows] - self.counts[rows])


def window_counts(lengths: Integers, size: int, hops: Integers | int) -> Integers:
    """How many of the starts 0, hop, 2·hop, … leave room for a whole window."""
    return np.maximum((lengths - size) // hops + 1, 0)
