"""What every chooser of windows can do, and the one that crops clips."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from wavefeed.errors import Problem
from wavefeed.pipeline.sources import Samples
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Cuts, at_most


class Chooser(ABC):
    reads_shards = True  # Rather than holding everything in memory.
    takes_partners = False  # From the whole corpus, whatever the sampler chooses.

    @property
    @abstractmethod
    def examples(self) -> int: ...

    @abstractmethod
    def cuts(self, dice: Dice) -> list[Cuts]:
        """All that a batch is going to read, as far as that is known without reading it."""

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple["Chooser", Units | None]:
        """What the sampler shuffles and weighs: clips for speech, runs for notes.

        Remixing shuffles each stem on its own, so it gives None, and a copy that holds one order per stem.
        """
        return self, Units()

    def describe(self, example: int) -> str:
        """An example's name in messages."""
        return f"Example {example}"

    def losses(self, problems: Collection[Problem]) -> int:
        """How many examples these bad clips cost."""
        return len(problems)


@dataclass
class Crops(Chooser):
    """Example n is clip n, or `count` of its samples from a multiple of `hop`: `random`, `center` or `start`."""

    source: Samples
    count: int | None
    hop: int
    crop: str

    @property
    def examples(self) -> int:
        return len(self.source.reader.lengths)

    def cuts(self, dice: Dice) -> list[Cuts]:
        rows = dice.examples % self.examples
        counts = at_most(lengths := self.source.lengths[rows], self.count)
        spare_hops = (lengths - counts) // self.hop
        if self.count and self.crop == "random":
            hops = (dice.uniform("crop") * (spare_hops + 1)).astype(np.int64)
        else:
            hops = spare_hops // 2 * (self.crop == "center")
        return [Cuts(rows, self.hop * hops + (0 if self.source.parts is None else self.source.parts[rows, 0]), counts)]

    def describe(self, example: int) -> str:
        clips = self.source.reader.clips
        return f"{clips.column('path')[example]} (clip {clips.column('id')[example]})"
