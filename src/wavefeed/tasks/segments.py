"""Drawing and reading the segments that a batch of mixtures is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.tasks.mixing import mean_powers
from wavefeed.tasks.stem_pools import Pool
from wavefeed.tasks.task import BadExamplesError, Job

_MOST_REDRAWS = 500


class Layer(NamedTuple):
    """One segment of one stem for each row of a batch."""

    stem: str
    number: int
    tracks: Integers
    rows: Integers  # Batch × parts.
    starts: Integers
    parts: list[Spans]

    @property
    def lengths(self) -> Integers:
        return longest(self.parts)


@dataclass(frozen=True)
class Segments:
    """Segments of `size` samples, or whole tracks.

    Attributes:
        input_lengths: For each stem, how many samples its effects need to leave `size`.
        in_order: Whether example n is segment n.
    """

    reader: ClipReader
    channels: int
    size: int | None
    input_lengths: dict[str, int | None]
    layers: dict[str, int]
    min_dbfs: dict[str, float]
    pools: list[Pool]
    examples: int
    in_order: bool

    def read(self, job: Job) -> list[Layer]:
        return [
            layer
            for pool in self.pools
            for number in range(pool.layers)
            for layer in self._layers_of(pool, number, job)
        ]

    def rows_read(self, dice: Dice) -> Integers:
        drawn = [(pool, self._segments(pool, dice, number)) for pool in self.pools for number in range(pool.layers)]
        return np.concatenate(
            [rows[pool.locate(segments)[0]].ravel() for pool, segments in drawn for rows in pool.rows.values()]
        )

    def _segments(self, pool: Pool, dice: Dice, layer: int) -> Integers:
        return dice.examples if self.in_order else pool.shuffled(dice, layer, self.examples)

    def _layers_of(self, pool: Pool, number: int, job: Job) -> list[Layer]:
        segments = self._segments(pool, job.dice, number)
        stems = [stem for stem in pool.rows if number < self.layers[stem]]
        places = np.arange(len(segments))
        layers = tried = [self._layer(pool, stem, number, segments, places, job) for stem in stems]
        for attempt in range(_MOST_REDRAWS):
            if not len(places := places[self._too_quiet(tried)]):
                return (
                    layers if attempt == 0 else [self._layer(pool, stem, number, segments, None, job) for stem in stems]
                )
            dice = replace(job.dice, examples=job.examples[places])
            segments, job.repeat = segments.copy(), job.repeat.copy()
            segments[places], job.repeat[places] = pool.redrawn(dice, number, self.examples, attempt), True
            tried = [self._layer(pool, stem, number, segments[places], places, job) for stem in stems]
        raise WavefeedError(
            f"None of {_MOST_REDRAWS} segments of {pool.name} reached min_dbfs. Lower it, or add audio."
        )

    def _layer(
        self, pool: Pool, stem: str, number: int, segments: Integers, places: Integers | None, job: Job
    ) -> Layer:
        """`places` says which rows of the batch the segments are for, if not for all."""
        track_numbers, starts = pool.locate(segments)
        rows, parts = pool.rows[stem][track_numbers], []
        for part in rows.T:
            lengths = self.reader.lengths[part]
            counts = np.clip(lengths - starts, 0, self.input_lengths[stem])
            try:
                parts.append(self.reader.locate(part, np.minimum(starts, lengths), counts, job.buffers))
            except BadRowsError as error:
                examples = job.examples if places is None else job.examples[places]
                raise BadExamplesError({int(examples[at]): problem for at, problem in error.problems.items()}) from None
        return Layer(stem, number, track_numbers, rows, starts, parts)

    def _too_quiet(self, layers: list[Layer]) -> Flags:
        quiet = np.zeros(len(layers[0].starts), bool)
        for layer in layers:
            if layer.stem in self.min_dbfs:
                counts = np.minimum(layer.lengths, self.size or layer.lengths)
                quiet |= mean_powers(layer.parts, self.channels, counts) < 10 ** (self.min_dbfs[layer.stem] / 10)
        return quiet


def longest(parts: Sequence[Spans | Rows]) -> Integers:
    return np.asarray(
        np.max([part.lengths if isinstance(part, Rows) else part.records["count"] for part in parts], axis=0)
    )
