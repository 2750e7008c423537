"""Where the segments of a mixture come from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.choosers.stem_rows import StoredStem
from wavefeed.sampling.keys import Dice, key_of, permuted
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Windows, window_counts
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.tables.tracks import ABSENT, REST, rows_by_track, track_column

Stems = dict[str, dict[str, StoredStem]]

_REDRAWS_PER_BLOCK = 8  # A whole block may be silent, as an instrumental's vocals are.


@dataclass(frozen=True)
class Pool:
    """Tracks to draw segments from: those of one stem, or of several stems that are cut at the same place.

    Attributes:
        rows: For each stem, tracks × parts of table rows, which may be ABSENT.
        first_rows: A row of each track.
        layers: How many segments an example takes.
        order: The segments' order, if the loader weighs them or shuffles by shards.
    """

    name: str
    rows: dict[str, Integers]
    first_rows: Integers
    lengths: Integers
    hops: Integers
    windows: Windows
    layers: int
    order: Order | None = None

    @classmethod
    def of(cls, reader: ClipReader, stems: Stems, size: int | None, layers: int, others: Stems | None) -> "Pool":
        """`others` are given if tracks may lack stems. The pool then has their tracks too, where it is silent."""
        table = reader.clips.table
        rate = reader.rate
        parts, all_parts = _parts(stems), _parts(stems | (others or {}))
        if len(parts) == 1 and others is None and not parts[0].is_summed.any():
            rows = {next(iter(stems)): (longest := parts[0].rows)[:, None]}
        else:
            every = np.sort(np.concatenate([part.rows for part in all_parts]))
            tracks = (names := track_column(table).take(every)).unique()
            rows = {}
            for stem, each in stems.items():
                may_lack = others is not None and stem != "mixture"
                grids = [rows_by_track(table, name, own.rows, tracks, may_lack=may_lack) for name, own in each.items()]
                rows[stem] = np.hstack(grids)
            longest = np.empty(len(tracks), np.int64)
            by_length = reader.lengths[every].argsort(kind="stable")
            longest[pc.index_in(names, tracks).to_numpy()[by_length]] = every[by_length]
        grid = np.hstack(list(rows.values()))
        firsts = grid[np.arange(len(grid)), (grid != ABSENT).argmax(axis=1)]
        firsts = np.where(firsts == ABSENT, longest, firsts)
        grid = np.where(grid == ABSENT, firsts[:, None], grid)
        hops = np.zeros(len(table), np.int64)
        for part in all_parts:
            hops[part.rows] = np.rint(part.hop_seconds * rate)
        if hops[grid].min(initial=1) < 1 or (hops[grid] != hops[grid[:, :1]]).any():
            raise OptionError("hop_seconds", f"must be at least one sample, 1/{rate} s, and equal for aligned stems.")
        lengths = reader.lengths[grid].max(axis=1)
        hops = hops[firsts]
        counts = np.maximum(window_counts(lengths, size, hops) if size else 0, lengths > 0).astype(np.int64)
        name = " and ".join(stems)
        if not len(grid) and any(REST in each for each in stems.values()):
            raise WavefeedError(f'The other stems take all that the corpus has, and leave no "{REST}". Remove {name}.')
        if counts.sum() < layers:
            raise WavefeedError(f"There are {counts.sum()} segment(s) of {name}, for {layers} layer(s). Add audio.")
        return cls(name, rows, firsts, lengths, hops, Windows(counts), layers)

    @property
    def examples(self) -> int:
        return self.windows.total // self.layers

    def redrawn(self, dice: Dice, layer: int, task_examples: int, attempt: int, cause: str = "redraw") -> Integers:
        uniform = dice.within(self.name, layer, attempt).uniform(cause)
        if self.order is None:
            return (uniform * self.windows.total).astype(np.int64)
        return self.order.others(self._turns(dice, layer, task_examples), uniform, attempt // _REDRAWS_PER_BLOCK)

    def _turns(self, dice: Dice, layer: int, task_examples: int) -> Integers:
        _, data_pass = dice.scope
        return (int(data_pass) * task_examples + dice.examples) * self.layers + layer

    def shuffled(self, dice: Dice, layer: int, task_examples: int) -> Integers:
        """Each example's segment. A pool of 5 that serves 13 examples is gone through thrice, from three starts."""
        if self.order is not None:
            return self.order.examples(self._turns(dice, layer, task_examples))
        laps, places = np.divmod(dice.examples, self.examples)
        turns = replace(dice, examples=laps).within(self.name).uniform("lap") * self.windows.total
        positions = (places * self.layers + layer + turns.astype(np.int64)) % self.windows.total
        return permuted(key_of(*dice.scope, self.name, "segments"), self.windows.total, positions)

    def locate(self, segments: Integers) -> tuple[Integers, Integers]:
        """Tracks and first samples."""
        track_numbers, places = self.windows.locate(segments)
        return track_numbers, places * self.hops[track_numbers]


def _parts(stems: Stems) -> list[StoredStem]:
    return [part for each in stems.values() for part in each.values()]


def pools_of(
    reader: ClipReader, stems: Stems, size: int | None, layers: dict[str, int], others: Stems | None, *, apart: bool
) -> list[Pool]:
    """One for each stem if they are drawn `apart`, or else one for all."""
    groups = [{stem: each} for stem, each in stems.items()] if apart else [stems]
    return [Pool.of(reader, group, size, max(map(layers.__getitem__, group)), others) for group in groups]


def ordered(pools: list[Pool], clips: Clips, order_of: Callable[[Units], Order]) -> list[Pool]:
    """A track's stems count as being in one shard, so that all pools have the same blocks."""
    firsts: dict[tuple[object, object], int] = {}
    names = clips.table["track" if "track" in clips.names else "id"].to_pylist()
    shard_rows = np.array([firsts.setdefault((clips.source(row)[0], name), row) for row, name in enumerate(names)])
    remixed = len(pools) > 1 or pools[0].layers > 1
    units = [Units(pool.first_rows, pool.windows, pool.name, shard_rows[pool.first_rows], remixed) for pool in pools]
    return [replace(pool, order=order_of(own)) for pool, own in zip(pools, units, strict=True)]
