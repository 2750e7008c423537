"""Choosing windows of notes: by their number, or by time."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.engine.numbering import Numbering
from wavefeed.errors import Problem
from wavefeed.fields.choosers.note_runs import NoteRuns
from wavefeed.sampling.keys import Dice, permuted_each
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Cuts, Windows, window_counts


class NoteWindows(Numbering):
    """Windows within runs: on a `grid`, or as many at `random` starts that differ.

    Attributes:
        choices: For each run, how many starts a random window has to choose from.
    """

    windows: Windows
    reads_shards = False

    def __init__(self, runs: NoteRuns, windows: Windows, choices: Integers, placement: str) -> None:
        super().__init__(runs.clips, windows)
        self.runs, self.choices, self.placement = runs, choices, placement

    def locate(self, examples: Integers) -> tuple[Integers, Integers]:
        runs, places = self.windows.locate(examples)
        return self.runs.rows[runs], places

    def losses(self, problems: Collection[Problem]) -> int:
        return len(problems)

    def digested(self) -> Iterator[Any]:
        yield self.runs.rows
        yield self.windows.counts

    def cuts(self, dice: Dice) -> Cuts:
        laps, examples = np.divmod(dice.examples, self.examples)
        runs, places = self.windows.locate(examples)
        if self.placement == "grid":
            offsets = self._grid_offsets(examples, places)
        else:
            keys = replace(dice, examples=runs + len(self.runs.sizes) * laps).keys("starts")
            offsets = self._chosen_offsets(runs, permuted_each(keys, self.choices[runs], places))
        return Cuts(self.runs.rows[runs], self.runs.starts[runs] + offsets, self._counts(runs, offsets))

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Numbering, Units]:
        return self, Units(self.runs.rows, self.windows)

    @abstractmethod
    def settings(self) -> dict[str, Any]: ...

    @abstractmethod
    def _grid_offsets(self, examples: Integers, places: Integers) -> Integers:
        """The first note of each window, counted within its run."""

    @abstractmethod
    def _chosen_offsets(self, runs: Integers, choices: Integers) -> Integers:
        """The same for random windows, from which of its run's starts each has drawn."""

    @abstractmethod
    def _counts(self, runs: Integers, offsets: Integers) -> Integers:
        """How many notes the windows hold that start at these notes."""


class CountedWindows(NoteWindows):
    def __init__(self, runs: NoteRuns, length: int, step: int, placement: str) -> None:
        super().__init__(runs, Windows(window_counts(runs.sizes, length, step)), runs.sizes - length + 1, placement)
        self._length, self._step = length, step

    def settings(self) -> dict[str, Any]:
        return {"length": self._length, "step": self._step}

    def _grid_offsets(self, examples: Integers, places: Integers) -> Integers:
        return places * self._step

    def _chosen_offsets(self, runs: Integers, choices: Integers) -> Integers:
        return choices

    def _counts(self, runs: Integers, offsets: Integers) -> Integers:
        return np.full(len(runs), self._length)


class TimedWindows(NoteWindows):
    """Each starts at an onset, so none is empty. On the grid, that is the first onset a hop or more after the last.

    The notes of a chord share one onset, and so count as one start.
    """

    def __init__(self, runs: NoteRuns, seconds: float, hop_seconds: float, placement: str) -> None:
        self._seconds = seconds
        self._hop_seconds = hop_seconds
        self._onsets = np.array(runs.notes["start"])
        self._firsts = runs.piece_firsts[runs.rows] + runs.starts
        starts = []  # For each run, the notes that its windows can start at.
        counts = np.empty(len(runs.sizes), np.int64)
        for run, (first, size) in enumerate(zip(self._firsts.tolist(), runs.sizes.tolist(), strict=True)):
            onsets = self._onsets[first : first + size]
            following = onsets.searchsorted(onsets + hop_seconds).tolist()
            grid = [0]
            while following[grid[-1]] < size:
                grid.append(following[grid[-1]])
            counts[run] = len(grid)
            if placement == "grid":
                starts.append(np.array(grid))
            else:
                chords = np.flatnonzero(np.diff(onsets, prepend=-np.inf))
                to_the_end = int(onsets[chords].searchsorted(onsets[-1] - seconds, "right")) + 1
                starts.append(chords[: max(len(grid), to_the_end)])
        choices = np.array(list(map(len, starts)), np.int64)
        self._offsets = np.concatenate([np.empty(0, np.int64), *starts])
        self._first_choices = np.cumsum(choices) - choices
        super().__init__(runs, Windows(counts), choices, placement)

    def settings(self) -> dict[str, Any]:
        return {"seconds": self._seconds, "hop_seconds": self._hop_seconds}

    def _grid_offsets(self, examples: Integers, places: Integers) -> Integers:
        return self._offsets[examples]

    def _chosen_offsets(self, runs: Integers, choices: Integers) -> Integers:
        return self._offsets[self._first_choices[runs] + choices]

    def _counts(self, runs: Integers, offsets: Integers) -> Integers:
        counts = np.empty(len(runs), np.int64)
        firsts, ends = self._firsts[runs] + offsets, self._firsts[runs] + self.runs.sizes[runs]
        for place, (first, end) in enumerate(zip(firsts, ends, strict=True)):
            counts[place] = self._onsets[first:end].searchsorted(self._onsets[first] + self._seconds)
        return counts
