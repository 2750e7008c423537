"""Choosing what each example reads: a crop of a clip, segments of stems, or a window of notes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.augment.chain import Chain
from wavefeed.dsp.spans import summed
from wavefeed.errors import Problem, WavefeedError
from wavefeed.pipeline.job import Job
from wavefeed.pipeline.note_runs import NoteRuns
from wavefeed.pipeline.pools import Pool, ordered
from wavefeed.pipeline.sources import Samples
from wavefeed.sampling.keys import Dice, permuted_each
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Cuts, Windows, at_most

_MOST_REDRAWS = 500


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


class Layer(NamedTuple):
    """One segment of one stem for each row of a batch, with cuts for each stored stem that goes into it."""

    stem: str
    number: int
    tracks: Integers
    starts: Integers
    cuts: list[Cuts]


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
        layers = [layer for at in self._draws() for layer in self._layers(*at, self._segments(*at, dice))]
        return [cuts for layer in layers for cuts in layer.cuts]

    def choose(self, job: Job) -> list[Layer]:
        """The same, with a new draw in place of each segment that is too quiet."""
        return [layer for at in self._draws() for layer in self._loud(*at, job)]

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Chooser, None]:
        return replace(self, pools=ordered(self.pools, self.source.reader.clips, order_of)), None

    def describe(self, example: int) -> str:
        reader = self.source.reader
        return "A segment" if self.size else str(reader.clips.column("path")[reader.lengths.argmax()])

    def losses(self, problems: Collection[Problem]) -> int:
        """A bad clip spoils other examples in every pass, so its share of the segments is what counts."""
        ids = pa.array([problem.id for problem in problems], pa.string())
        bad = self.source.reader.clips.column("id").numpy(lambda own: pc.is_in(own, ids))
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
        return [(pool, number) for pool in self.pools for number in range(pool.layers)]

    def _segments(self, pool: Pool, number: int, dice: Dice) -> Integers:
        return dice.examples if self.in_order else pool.shuffled(dice, number, self.examples)

    def _layers(self, pool: Pool, number: int, segments: Integers) -> list[Layer]:
        tracks, starts = pool.locate(segments)

        def cuts(stem: str, rows: Integers) -> Cuts:
            lengths = self.source.reader.lengths[rows]
            firsts = np.minimum(starts, lengths)
            return Cuts(rows, firsts, at_most(lengths - firsts, self.input_lengths[stem]))

        stems = {stem: rows[tracks].T for stem, rows in pool.rows.items() if number < self.layers[stem]}
        return [Layer(stem, number, tracks, starts, [cuts(stem, rows) for rows in stems[stem]]) for stem in stems]

    def _loud(self, pool: Pool, number: int, job: Job) -> list[Layer]:
        segments, places = self._segments(pool, number, job.dice).copy(), np.arange(len(job.examples))
        for attempt in range(_MOST_REDRAWS):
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
                quiet |= powers < 10 ** (self.min_dbfs[layer.stem] / 10)
        return quiet


@dataclass
class NoteWindows(Chooser):
    """Windows of `length` notes within runs: `step` apart on a `grid`, or at `random` starts that differ."""

    runs: NoteRuns
    windows: Windows
    length: int
    step: int
    placement: str

    reads_shards = False

    @property
    def examples(self) -> int:
        return self.windows.total

    def cuts(self, dice: Dice) -> list[Cuts]:
        laps, examples = np.divmod(dice.examples, self.examples)
        runs, places = self.windows.locate(examples)
        if self.placement == "grid":
            offsets = places * self.step
        else:
            keys = replace(dice, examples=runs + len(self.runs.sizes) * laps).keys("starts")
            offsets = permuted_each(keys, self.runs.sizes[runs] - self.length + 1, places)
        return [Cuts(self.runs.rows[runs], self.runs.starts[runs] + offsets, np.full(len(runs), self.length))]

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Chooser, Units]:
        return self, Units(self.runs.rows, self.windows)
