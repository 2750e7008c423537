"""Choosing the segments of stems that each mixture reads."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.dsp.spans import summed
from wavefeed.effects.chain import Chain
from wavefeed.errors import Problem, WavefeedError
from wavefeed.pipeline.choosing import Chooser
from wavefeed.pipeline.distinct import Distinct
from wavefeed.pipeline.job import Job
from wavefeed.pipeline.pools import Pool, ordered
from wavefeed.pipeline.sources import Samples
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Cuts, at_most
from wavefeed.stores.tables.tracks import ABSENT

_MOST_REDRAWS = 500


class Layer(NamedTuple):
    """One segment of one stem for each row of a batch, with cuts for each stored stem that goes into it.

    Attributes:
        is_real: For each of the cuts, the rows whose track has that part. The others read nothing.
    """

    stem: str
    number: int
    tracks: Integers
    starts: Integers
    cuts: list[Cuts]
    is_real: Flags


@dataclass
class Segments(Chooser):
    """Segments of `size` samples, or whole tracks, from one pool for each stem or from one for all.

    Attributes:
        input_lengths: For each stem, how many samples its effects need to leave `size`.
        least_examples: If the pools give fewer, they are gone through again until there are this many.
    """

    source: Samples
    size: int | None
    input_lengths: dict[str, int | None]
    layers: dict[str, int]
    min_dbfs: dict[str, float]
    pools: list[Pool]
    distinct: Distinct | None = None
    least_examples: int = 0

    @property
    def examples(self) -> int:
        return max(self.least_examples, *(pool.examples for pool in self.pools))

    @property
    def in_order(self) -> bool:
        """Whether example n is segment n."""
        pool, *others = self.pools
        return not others and pool.order is None and pool.layers == 1 and pool.examples == self.examples

    def cuts(self, dice: Dice) -> list[Cuts]:
        layers: list[Layer] = []
        for pool, number in self._draws():
            segments = self._apart(pool, number, self._segments(pool, number, dice), dice, layers)
            layers += self._layers(pool, number, segments)
        return [cuts for layer in layers for cuts in layer.cuts]

    def choose(self, job: Job) -> list[Layer]:
        """The same, with a new draw in place of each segment that is too quiet."""
        layers: list[Layer] = []
        for pool, number in self._draws():
            layers += self._loud(pool, number, job, layers)
        return sorted(layers, key=lambda layer: list(self.layers).index(layer.stem)) if self.distinct else layers

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Chooser, None]:
        return replace(self, pools=ordered(self.pools, self.source.reader.clips, order_of)), None

    def describe(self, example: int) -> str:
        reader = self.source.reader
        return "A segment" if self.size else str(reader.clips.column("path")[reader.lengths.argmax()])

    def losses(self, problems: Collection[Problem]) -> int:
        """A bad clip spoils other examples in every pass, so its share of the segments is what counts."""
        ids = pa.array([problem.id for problem in problems], pa.string())
        bad = self.source.reader.clips.column("id").numpy(lambda own: pc.is_in(own, ids))
        bad = np.append(bad, False)  # For ABSENT.
        shares = [
            pool.windows.counts[bad[np.hstack(list(pool.rows.values()))].any(axis=1)].sum() / pool.windows.total
            for pool in self.pools
        ]
        return int(np.ceil(max(shares) * self.examples))

    def longest(self, chains: dict[str, Chain]) -> Reals:
        """The most samples of each example after its effects, or of any if that cannot be told."""
        if self.size:
            return np.array([self.size], float)
        most = [chains[stem].longest(pool.lengths[pool.lengths > 0]) for pool in self.pools for stem in pool.rows]
        exact = self.in_order and not self.min_dbfs
        return np.asarray(np.max(most, axis=0) if exact else np.concatenate(most).max(keepdims=True), float)

    def _draws(self) -> list[tuple[Pool, int]]:
        """Each pool, with the number of each layer that is drawn from it."""
        pools = sorted(self.pools, key=self.distinct.turn_of) if self.distinct else self.pools
        return [(pool, number) for pool in pools for number in range(pool.layers)]

    def _segments(self, pool: Pool, number: int, dice: Dice) -> Integers:
        return dice.examples if self.in_order else pool.shuffled(dice, number, self.examples)

    def _apart(
        self,
        pool: Pool,
        number: int,
        segments: Integers,
        dice: Dice,
        earlier: list[Layer],
        places: Any = slice(None),
        attempt: int = 0,
    ) -> Integers:
        """The segments, with new draws for those that `distinct` rules out. They fill these `places` of the batch."""
        if self.distinct is None:
            return segments
        taken = [(layer.stem, layer.tracks[places]) for layer in earlier if layer.stem != pool.name]
        return self.distinct.apart(pool, number, segments, dice, taken, self.examples, f"distinct {attempt}")

    def _layers(self, pool: Pool, number: int, segments: Integers) -> list[Layer]:
        tracks, starts = pool.locate(segments)

        def layer(stem: str) -> Layer:
            rows = pool.rows[stem][tracks].T
            rows = rows[used if (used := (rows != ABSENT).any(axis=1)).any() else slice(1)]
            rows = np.where(is_real := rows != ABSENT, rows, pool.first_rows[tracks])
            lengths = self.source.reader.lengths[rows] * is_real
            firsts = np.minimum(starts, lengths)
            parts = zip(rows, firsts, at_most(lengths - firsts, self.input_lengths[stem]), strict=True)
            return Layer(stem, number, tracks, starts, list(map(Cuts._make, parts)), is_real)

        return [layer(stem) for stem in pool.rows if number < self.layers[stem]]

    def _loud(self, pool: Pool, number: int, job: Job, earlier: list[Layer]) -> list[Layer]:
        segments, places = self._segments(pool, number, job.dice).copy(), np.arange(len(job.examples))
        dice = job.dice
        for attempt in range(_MOST_REDRAWS):
            segments[places] = self._apart(pool, number, segments[places], dice, earlier, places, attempt)
            tried = self._layers(pool, number, segments[places])
            if not len(places := places[self._too_quiet(tried, places, job)]):
                return self._layers(pool, number, segments) if attempt else tried
            dice, job.repeat = replace(job.dice, examples=job.examples[places]), job.repeat.copy()
            segments[places], job.repeat[places] = pool.redrawn(dice, number, self.examples, attempt), True
        raise WavefeedError(
            f"None of {_MOST_REDRAWS} segments of {pool.name} reached min_dbfs. Lower it, or add audio."
        )

    def _too_quiet(self, layers: list[Layer], places: Integers, job: Job) -> Flags:
        quiet = np.zeros(len(places), bool)
        for layer in layers:
            parts = [job.locate(self.source.reader, cuts, places) for cuts in layer.cuts]
            if layer.stem in self.min_dbfs:
                rows = summed(parts, self.source.channels, self.source.rate, job.buffers, layer.stem)
                rows = replace(rows, lengths=at_most(rows.lengths, self.size))
                powers = rows.energies() / np.maximum(rows.lengths * self.source.channels, 1)
                quiet |= (powers < 10 ** (self.min_dbfs[layer.stem] / 10)) & layer.is_real.any(axis=0)
        return quiet
