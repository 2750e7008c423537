"""Choosing the segments of stems that each mixture reads."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.dsp.spans import Spans
from wavefeed.engine.job import Job
from wavefeed.engine.numbering import Numbering
from wavefeed.engine.spread import Spread
from wavefeed.errors import Problem, WavefeedError
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.choosers.distinct import Distinct
from wavefeed.fields.choosers.loudness import Tried, margins, until_loud
from wavefeed.fields.choosers.pools import Pool, ordered
from wavefeed.fields.field import Site
from wavefeed.fields.sound import Picks, Read, SummedCuts
from wavefeed.fields.sources import ClipSource
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Cuts, at_most
from wavefeed.stores.tables.tracks import ABSENT

_DIGESTED_EXAMPLES = 256
_MOST_DRAWS = 500


class Layer(NamedTuple):
    """One segment of one stem for each row of a batch, with cuts for each stored stem that goes into it.

    Attributes:
        is_real: For each of the cuts, the rows whose track has that part. The others read nothing.
        spans: Where the cuts lie, if choosing them took reading them.
    """

    stem: str
    number: int
    tracks: Integers
    starts: Integers
    cuts: list[Cuts]
    is_real: Flags
    spans: list[Spans] | None = None


@dataclass(eq=False)
class Segments(Numbering):
    """Segments of `size` samples, or whole tracks, from one pool for each stem or from one for all.

    Attributes:
        input_lengths: For each stem, how many samples its effects need to leave `size`.
        in_lufs: Whether `min_dbfs` holds loudnesses.
        least_examples: If the pools give fewer, they are gone through again until there are this many.
    """

    source: ClipSource
    size: int | None
    input_lengths: dict[str, int | None]
    layers: dict[str, int]
    min_dbfs: dict[str, float]
    pools: list[Pool]
    distinct: Distinct | None = None
    least_examples: int = 0
    in_lufs: bool = False

    def __post_init__(self) -> None:
        super().__init__(self.source.clips)

    @property
    def examples(self) -> int:
        return max(self.least_examples, *(pool.examples for pool in self.pools))

    @property
    def in_order(self) -> bool:
        """Whether example n is segment n."""
        pool, *others = self.pools
        return not others and pool.order is None and pool.layers == 1 and pool.examples == self.examples

    def planned(self, job: Job) -> list[Layer]:
        return self._planned(job.dice)

    def chosen(self, job: Job) -> list[Layer]:
        """As planned, with a new draw in place of each segment that is too quiet. Call both through `job.once`."""
        layers: list[Layer] = []
        for pool, number in self._draws():
            layers += self._loud(pool, number, job, layers)
        return sorted(layers, key=lambda layer: list(self.layers).index(layer.stem)) if self.distinct else layers

    def ids(self, job: Job) -> list[dict[str, list[str]]]:
        layers = job.once(self.chosen)
        rows: list[dict[str, list[str]]] = [{layer.stem: [] for layer in layers} for _ in job.repeat]
        for layer in layers:
            for cuts, is_real in zip(layer.cuts, layer.is_real.tolist(), strict=True):
                for row, name, real in zip(rows, self._all_ids[cuts.rows].tolist(), is_real, strict=True):
                    row[layer.stem] += [name] * real
        return rows

    def digested(self) -> Iterator[Any]:
        """Each stem has an order of its own, so this looks at what some examples would read."""
        examples = np.unique(np.arange(_DIGESTED_EXAMPLES) * self.examples // _DIGESTED_EXAMPLES)
        for layer in self._planned(Dice((0, 0), examples, 0.0)):
            for cuts in layer.cuts:
                yield cuts.rows
                yield cuts.starts
        yield self.min_dbfs or None  # It replaces segments, but only once they are read.
        if self.in_lufs:
            yield "LUFS"

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple[Numbering, None]:
        return replace(self, pools=ordered(self.pools, self.clips, order_of)), None

    def describe(self, example: int) -> str:
        reader = self.source.reader
        return "A segment" if self.size else str(reader.clips.column("path")[reader.lengths.argmax()])

    def losses(self, problems: Collection[Problem]) -> int:
        """A bad clip spoils other examples in every pass, so its share of the segments is what counts."""
        bad = np.append(self._named_in(problems), False)  # The last is for ABSENT.
        shares = [
            pool.windows.counts[bad[np.hstack(list(pool.rows.values()))].any(axis=1)].sum() / pool.windows.total
            for pool in self.pools
        ]
        return int(np.ceil(max(shares) * self.examples))

    def longest_seconds(self, by_clip: Reals) -> Reals:
        return by_clip if self.in_order and not self.min_dbfs else by_clip.max(keepdims=True)

    @cached_property
    def _all_ids(self) -> Any:
        """A copy that is quick to pick from."""
        return np.array(self.clips.table["id"], object)

    def _planned(self, dice: Dice) -> list[Layer]:
        layers: list[Layer] = []
        for pool, number in self._draws():
            segments = self._apart(pool, number, self._segments(pool, number, dice), dice, layers)
            layers += self._layers(pool, number, segments)
        return layers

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

    def _layers(self, pool: Pool, number: int, segments: Integers, *, all_parts: bool = False) -> list[Layer]:
        """Without the parts that none of the tracks has, unless `all_parts`."""
        tracks, starts = pool.locate(segments)

        def layer(stem: str) -> Layer:
            rows = pool.rows[stem][tracks].T
            is_used = (rows != ABSENT).any(axis=1) | all_parts
            rows = rows[is_used] if is_used.any() else rows[:1]
            rows = np.where(is_real := rows != ABSENT, rows, pool.first_rows[tracks])
            lengths = self.source.reader.lengths[rows] * is_real
            firsts = np.minimum(starts, lengths)
            parts = zip(rows, firsts, at_most(lengths - firsts, self.input_lengths[stem]), strict=True)
            return Layer(stem, number, tracks, starts, list(map(Cuts._make, parts)), is_real)

        return [layer(stem) for stem in pool.rows if number < self.layers[stem]]

    def _loud(self, pool: Pool, number: int, job: Job, earlier: list[Layer]) -> list[Layer]:
        planned = self._apart(pool, number, self._segments(pool, number, job.dice), job.dice, earlier)
        if self.min_dbfs.keys().isdisjoint(pool.rows):
            return self._layers(pool, number, planned)

        def attempt(attempt_number: int, places: Integers) -> Tried:
            if attempt_number == 0:
                return self._tried(pool, number, planned.copy(), places, job)
            job.repeat[places] = True
            dice = replace(job.dice, examples=job.examples[places])
            segments = pool.redrawn(dice, number, self.examples, attempt_number - 1)
            segments = self._apart(pool, number, segments, dice, earlier, places, attempt_number)
            return self._tried(pool, number, segments, places, job)

        best = until_loud(attempt, len(planned), _MOST_DRAWS)
        if (best.margins < 1).any():
            option = "min_lufs" if self.in_lufs else "min_dbfs"
            raise WavefeedError(
                f"None of {_MOST_DRAWS} segments of {pool.name} reached {option}. Lower it, or add audio."
            )
        spans = iter(best.spans)
        layers = self._layers(pool, number, best.choices, all_parts=True)
        return [layer._replace(spans=[next(spans) for _ in layer.cuts]) for layer in layers]

    def _tried(self, pool: Pool, number: int, segments: Integers, places: Integers, job: Job) -> Tried:
        """A segment is as loud as its quietest stem."""
        spans = []
        least = np.full(len(places), np.inf)
        for layer in self._layers(pool, number, segments, all_parts=True):
            buffers = job.buffers.of(layer.stem)
            own = [self.source.locate(job, cuts, places, buffers) for cuts in layer.cuts]
            spans += own
            if layer.stem in self.min_dbfs:
                levels = margins(self.source, own, self.size, self.min_dbfs[layer.stem], self.in_lufs, buffers)
                least = np.minimum(least, np.where(layer.is_real.any(axis=0), levels, np.inf))
        return Tried(segments, spans, least)


class SegmentRead(Read):
    """One layer of one stem. The loader may have given the stems other orders, so a batch asks its job's `Segments`."""

    def __init__(self, site: Site, segments: Segments, stem: str, number: int) -> None:
        super().__init__(site)
        self._segments = segments
        self._stem = stem
        self._number = number
        self._whole = site.graph.catalogue
        self._pool = next(pool for pool in segments.pools if stem in pool.rows)

    @property
    def source(self) -> ClipSource:
        return self._segments.source

    @cached_property
    def catalogue(self) -> Catalogue:
        """A row for each track. Where a track lacks the stem, that is another of its clips."""
        rows = self._pool.rows[self._stem][:, 0]
        return Catalogue(self.source.clips.select(np.where(rows == ABSENT, self._pool.first_rows, rows)))

    @property
    def readable(self) -> Catalogue:
        return self._whole

    def longest(self) -> Integers:
        lengths = np.array([self.size]) if self.size else self._pool.lengths[self._pool.lengths > 0]
        return lengths if len(self._segments.pools) == 1 else lengths.max(keepdims=True)

    def picks(self, job: Job) -> Picks:
        tracks = job.once(self._layer).tracks
        return Picks(tracks, np.zeros_like(tracks), Spread.of(job))

    def planned(self, job: Job) -> list[Integers]:
        return [cuts.rows for cuts in self._among(job.once(_segments_of(job).planned)).cuts]

    def parts(self, job: Job) -> list[SummedCuts]:
        layer = job.once(self._layer)
        return [
            SummedCuts(cuts, layer.spans[number] if layer.spans else None) for number, cuts in enumerate(layer.cuts)
        ]

    def _explained(self, job: Job, row: int) -> list[dict[str, Any]]:
        layer = job.once(self._layer)
        real = (cuts for cuts, is_real in zip(layer.cuts, layer.is_real[:, row], strict=True) if is_real)
        return [self._clip_facts(cuts._replace(starts=layer.starts), row) for cuts in real]

    def _layer(self, job: Job) -> Layer:
        return self._among(job.once(_segments_of(job).chosen))

    def _among(self, layers: list[Layer]) -> Layer:
        return next(layer for layer in layers if (layer.stem, layer.number) == (self._stem, self._number))


def _segments_of(job: Job) -> Segments:
    assert isinstance(job.numbering, Segments)
    return job.numbering
