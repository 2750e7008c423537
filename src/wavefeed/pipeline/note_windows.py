"""Choosing windows of notes: by their number, or by time."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.pipeline.choosing import Chooser
from wavefeed.pipeline.note_runs import NoteRuns
from wavefeed.sampling.keys import Dice, permuted_each
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Cuts, Windows, window_counts


@dataclass
class NoteWindows(Chooser):
    """Windows within runs: on a `grid`, or as many at `random` starts that differ.

    Attributes:
        choices: For each run, how many of its first notes a random window may start at.
    """

    runs: NoteRuns
    windows: Windows
    choices: Integers
    placement: str

    reads_shards = False

    @property
    def examples(self) -> int:
        return self.windows.total

    def cuts(self, dice: Dice) -> list[Cuts]:
        laps, examples = np.divmod(dice.examples, self.examples)
        runs, places = self.windows.locate(examples)
        if self.placement == "grid":
            offsets = self._grid_offsets(examples, places)
        else:
            keys = replace(dice, examples=runs + len(self.runs.sizes) * laps).keys("starts")
            offsets = permuted_each(keys, self.choices[runs], places)
        offsets, counts = self._extents(runs, offsets)
        return [Cuts(self.runs.rows[runs], self.runs.starts[runs] + offsets, counts)]

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Chooser, Units]:
        return self, Units(self.runs.rows, self.windows)

    @abstractmethod
    def settings(self) -> dict[str, Any]: ...

    @abstractmethod
    def _grid_offsets(self, examples: Integers, places: Integers) -> Integers:
        """The first note of each window, counted within its run."""

    @abstractmethod
    def _extents(self, runs: Integers, offsets: Integers) -> tuple[Integers, Integers]:
        """The first note and the count of the windows that start at these notes."""


class CountedWindows(NoteWindows):
    def __init__(self, runs: NoteRuns, length: int, step: int, placement: str) -> None:
        super().__init__(runs, Windows(window_counts(runs.sizes, length, step)), runs.sizes - length + 1, placement)
        self._length, self._step = length, step

    def settings(self) -> dict[str, Any]:
        return {"length": self._length, "step": self._step}

    def _grid_offsets(self, examples: Integers, places: Integers) -> Integers:
        return places * self._step

    def _extents(self, runs: Integers, offsets: Integers) -> tuple[Integers, Integers]:
        return offsets, np.full(len(runs), self._length)


class TimedWindows(NoteWindows):
    """Each starts at an onset, so none is empty. On the grid, that is the first onset a hop or more after the last."""

    def __init__(self, runs: NoteRuns, seconds: float, hop_seconds: float, placement: str) -> None:
        self._seconds, self._hop_seconds, self._onsets = seconds, hop_seconds, np.array(runs.notes["start"])
        self._firsts = runs.piece_firsts[runs.rows] + runs.starts
        offsets, counts, choices = [], [], []
        for first, size in zip(self._firsts.tolist(), runs.sizes.tolist(), strict=True):
            onsets = self._onsets[first : first + size]
            following, own = onsets.searchsorted(onsets + hop_seconds).tolist(), [0]
            while following[own[-1]] < size:
                own.append(following[own[-1]])
            offsets += own
            counts.append(len(own))
            choices.append(max(len(own), int(onsets.searchsorted(onsets[-1] - seconds, "right")) + 1))
        self._offsets = np.array(offsets, np.int64)
        super().__init__(runs, Windows(np.array(counts, np.int64)), np.array(choices, np.int64), placement)

    def settings(self) -> dict[str, Any]:
        return {"seconds": self._seconds, "hop_seconds": self._hop_seconds}

    def _grid_offsets(self, examples: Integers, places: Integers) -> Integers:
        return self._offsets[examples]

    def _extents(self, runs: Integers, offsets: Integers) -> tuple[Integers, Integers]:
        bounds = np.empty((2, len(runs)), np.int64)
        for place, (first, size) in enumerate(zip(self._firsts[runs], self.runs.sizes[runs], strict=True)):
            onsets = self._onsets[first : first + size]
            bounds[:, place] = onsets.searchsorted(onsets[offsets[place]] + np.array([0, self._seconds]))
        return bounds[0], bounds[1] - bounds[0]
