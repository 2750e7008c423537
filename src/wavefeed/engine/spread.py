"""Whose rows a signal has, and whose draws."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.engine.job import Job
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.windows import Windows

Names = tuple[int | str, ...]


class Scope(NamedTuple):
    """What keeps a field's draws apart from those of the example's other fields. Stored states rest on it.

    Attributes:
        labels: What `explain` calls the field.
        moving_names: For effects that move time or pitch, if several fields have to move together.
    """

    names: Names = ()
    labels: Mapping[str, int | str] = {}
    moving_names: Names | None = None


@dataclass(slots=True)
class Spread:
    """How rows belong to the examples of a batch. Most often there is one for each.

    Attributes:
        dice: With a use for each row.
        places: The place in the batch of each row's example.
        counts: How many clips each example has, if a column lists them. Kernels need a row, so where no example has
            a clip there is one spare row, which is left out of the batch.
        views: How many rows in a run each clip gives, each with draws of its own.
        channels: How many rows in a run each view is split into. They share their draws.
    """

    dice: Dice
    places: Integers
    counts: Integers | None = None
    views: int = 1
    channels: int = 1

    @classmethod
    def of(cls, job: Job) -> "Spread":
        return cls(job.dice, np.arange(len(job.repeat)))

    def dice_in(self, names: Names, job: Job | None) -> Dice:
        """For the draws of the field that has this scope."""
        dice = self.dice.within(*names)
        if job is not None and names in job.salts:
            dice.examples = dice.examples + job.salts[names][self.places]
        return dice

    def in_views(self, views: int) -> "Spread":
        if views == 1:
            return self
        uses = views * self.dice.examples[:, None] + np.arange(views)
        return Spread(replace(self.dice, examples=uses.ravel()), np.repeat(self.places, views), self.counts, views)

    def in_channels(self, channels: int) -> "Spread":
        dice = replace(self.dice, examples=np.repeat(self.dice.examples, channels))
        return replace(self, dice=dice, places=np.repeat(self.places, channels), channels=channels)

    def shaped(self, by_suffix: dict[str, Any]) -> dict[str, Any]:
        """Arrays or lists with an entry for each view, as they go into the batch."""
        if self.views > 1:
            by_suffix = {suffix: _in_runs(values, self.views) for suffix, values in by_suffix.items()}
        if self.counts is None:
            return by_suffix
        clips = int(self.counts.sum())
        return {suffix: values[:clips] for suffix, values in by_suffix.items()} | {"_counts": self.counts.copy()}

    def explained(self, job: Job) -> Iterator[tuple[int, dict[str, Any], dict[str, int]]]:
        """For each row that `explain` shows: its number, its example's notes, and what tells it from the others."""
        if job.explanation is None or (self.counts is not None and not self.counts.any()):
            return
        for row in range(0, len(self.places), self.channels):
            clip, view = divmod(row // self.channels, self.views)
            labels = {"view": view} if self.views > 1 else {}
            if self.counts is not None:
                labels["item"] = int(Windows(self.counts).locate(clip)[1])
            yield row, job.explanation[self.places[row]], labels


def _in_runs(values: Any, run: int) -> Any:
    if isinstance(values, list):
        return [values[first : first + run] for first in range(0, len(values), run)]
    return values.reshape(len(values) // run, run, *values.shape[1:])
