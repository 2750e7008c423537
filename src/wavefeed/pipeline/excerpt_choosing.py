"""Choosing excerpts: sliding windows, crops that are loud enough, and partners to mix with."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Reals
from wavefeed.dsp.spans import Spans
from wavefeed.errors import Problem
from wavefeed.pipeline.choosing import Chooser, Crops
from wavefeed.pipeline.job import Job
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Cuts, Windows, at_most

_MOST_REDRAWS = 10


@dataclass
class Slides(Crops):
    """Windows of `size` samples that start `hop` apart, until one reaches the clip's end. `count` are read for each."""

    size: int

    @cached_property
    def _windows(self) -> Windows:
        lengths = self.source.lengths
        covering, starting_inside = 1 + -(-np.maximum(lengths - self.size, 0) // self.hop), -(-lengths // self.hop)
        return Windows(np.minimum(covering, starting_inside))

    @property
    def examples(self) -> int:
        return self._windows.total

    def cuts(self, dice: Dice) -> list[Cuts]:
        rows, places = self._windows.locate(dice.examples % self.examples)
        return [Cuts(rows, self.hop * places, at_most(self.source.lengths[rows] - self.hop * places, self.count))]

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Chooser, Units]:
        return self, Units(windows=self._windows)

    def describe(self, example: int) -> str:
        return super().describe(int(self._windows.locate(example)[0]))

    def losses(self, problems: Collection[Problem]) -> int:
        ids = pa.array([problem.id for problem in problems], pa.string())
        return int(
            self._windows.counts[self.source.reader.clips.column("id").numpy(lambda own: pc.is_in(own, ids))].sum()
        )


class Parts(NamedTuple):
    """What each row is the sum of: its own cut and, with mixup, a partner's, each at its share."""

    cuts: list[Cuts]
    shares: list[Reals] | None


@dataclass
class Excerpting(Chooser):
    """Each example gives `views` rows, one after the other. They share a partner and its share, but no other draw."""

    crops: Crops
    size: int | None
    views: int
    min_dbfs: float | None
    mixup: float | None

    @property
    def examples(self) -> int:
        return self.crops.examples

    def __post_init__(self) -> None:
        self.takes_partners = self.mixup is not None

    def cuts(self, dice: Dice) -> list[Cuts]:
        return [self._cuts(each) for each in self._dice(dice)]

    def choose(self, job: Job) -> Parts:
        """The same, with quiet crops drawn again. Call it before the job is split into views."""
        cuts = [self._loud(each, job) for each in self._dice(job.dice)]
        if self.mixup is None:
            return Parts(cuts, None)
        import scipy.special  # Slow to import.

        share = np.repeat(scipy.special.betaincinv(self.mixup, self.mixup, job.dice.uniform("mixup")), self.views)
        return Parts(cuts, [share, 1 - share])

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Chooser, Units | None]:
        return self, self.crops.arranged(order_of)[1]

    def describe(self, example: int) -> str:
        return self.crops.describe(example)

    def losses(self, problems: Collection[Problem]) -> int:
        return self.crops.losses(problems)

    def _dice(self, dice: Dice) -> list[Dice]:
        """For the examples, and for their partners. A clip that is the partner of two gets other draws for each."""
        if self.mixup is None:
            return [dice]
        others = (dice.examples + 1 + (dice.uniform("partner") * (self.examples - 1)).astype(np.int64)) % self.examples
        return [
            dice,
            Dice((*dice.scope, "partner"), others + self.examples * (dice.keys("partner") % (1 << 20)), dice.clock),
        ]

    def _cuts(self, dice: Dice, attempt: int = 0) -> Cuts:
        views = [self.crops.cuts(dice.within("view", view, attempt))[0] for view in range(self.views)]
        return Cuts(*(np.stack(fields, axis=1).ravel() for fields in zip(*views, strict=True)))

    def _loud(self, dice: Dice, job: Job) -> Cuts:
        """The first crop that reaches `min_dbfs`, or else the loudest of those tried."""
        source, cuts = self.crops.source, self._cuts(dice)
        owners = np.arange(len(cuts.rows)) // self.views
        spans = job.locate(source.reader, cuts, owners)
        if self.min_dbfs is None:
            return cuts
        powers = self._powers(spans, job)
        for attempt in range(1, 1 + _MOST_REDRAWS):
            has_others = cuts.counts < source.lengths[cuts.rows]
            if not len(quiet := np.flatnonzero((powers < 10 ** (self.min_dbfs / 10)) & has_others)):
                break
            tried = Cuts(*(field[quiet] for field in self._cuts(dice, attempt)))
            found = job.locate(source.reader, tried, owners[quiet])
            is_louder = (own := self._powers(found, job)) > powers[quiet]
            better = quiet[is_louder]  # Changed in place, the cuts keep the samples that the job has decoded for them.
            cuts.starts[better], spans.records[better], powers[better] = (
                tried.starts[is_louder],
                found.records[is_louder],
                own[is_louder],
            )
            spans.owners.append(found.owners)
        return cuts

    def _powers(self, spans: Spans, job: Job) -> Reals:
        rows = self.crops.source.read([spans], job.buffers, "level")
        rows = replace(rows, lengths=at_most(rows.lengths, self.size))
        return np.asarray(rows.energies() / (rows.lengths * self.crops.source.channels))


def by_view(values: Any, views: int) -> Any:
    """Rows as examples × views, if there are several."""
    if views > 1 and isinstance(values, list):
        return [values[first : first + views] for first in range(0, len(values), views)]
    return values if views == 1 else values.reshape(len(values) // views, views, *values.shape[1:])
