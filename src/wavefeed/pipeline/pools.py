"""Where the segments of a mixture come from."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.corpus.corpus import Corpus, clips_of, one_split
from wavefeed.errors import OptionError, WavefeedError, suggestion, warn
from wavefeed.sampling.keys import Dice, key_of, permuted
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Windows, window_counts
from wavefeed.stores.clips import Clips
from wavefeed.stores.files import FileStore
from wavefeed.stores.reader import ClipReader
from wavefeed.tables import tracks

_REDRAWS_PER_BLOCK = 8  # A whole block may be silent, as an instrumental's vocals are.


class StoredStem(NamedTuple):
    """The rows of one stored stem, and the hop in seconds for each."""

    rows: Integers
    hop_seconds: Any


def gathered(
    corpus: Any, stems: dict[str, list[str]], hop_seconds: Any
) -> tuple[Clips, dict[str, dict[str, StoredStem]]]:
    """All clips that the stems need in one table, and each stem's parts within it."""
    by_stem = isinstance(corpus, Mapping)
    if by_stem:
        refuse_unknown("corpus", corpus, {*stems, *(part for parts in stems.values() for part in parts)})
    hop_of = per_stem("hop_seconds", hop_seconds, stems, 0.1)
    opened = functools.cache(one_split)
    pieces: list[Corpus] = []
    groups: list[int] = []  # For each store, which of the listed corpora it counts as for `weights`.
    result: dict[str, dict[str, StoredStem]] = {}
    for stem, parts in stems.items():
        hop = hop_of[next(iter(stems)) if stem == "mixture" else stem]
        if not by_stem or stem in corpus:
            sources = [(corpus[stem] if by_stem else corpus, parts, stem)]
        else:
            sources = [(corpus.get(part), [part], part) for part in parts]
        found: dict[str, list[StoredStem]] = {}
        for given, wanted, label in sources:
            if given is None:
                raise WavefeedError(f"corpus has no entry for the stem {label!r}. Add one.")
            members = list(map(opened, given if isinstance(given, list | tuple) else [given]))
            hops = hop if isinstance(hop, list | tuple) else [hop] * len(members)
            if len(hops) != len(members):
                raise OptionError("hop_seconds", f"lists {len(hops)} hops for {len(members)} corpora. Give one each.")
            if len(members) > 1:
                one_split([member for member in members if "split" in member.table.column_names] or members[0])
            for place, name, piece in _pieces(members, wanted, as_is=len(wanted) == 1 and (by_stem or len(stems) == 1)):
                rows = sum(map(len, pieces)) + np.arange(len(piece))
                own_hops = np.full(len(rows), checks.number("hop_seconds", hops[place]))
                found.setdefault(name, []).append(StoredStem(rows, own_hops))
                pieces.append(piece)
                groups += [place if len(members) > 1 else own for own in clips_of(piece).members]
        result[stem] = {name: StoredStem(*map(np.concatenate, zip(*each, strict=True))) for name, each in found.items()}
    return Clips.joined(list(map(clips_of, pieces)), groups), result


def _pieces(members: list[Corpus], parts: list[str], *, as_is: bool) -> list[tuple[int, str, Corpus]]:
    """Each member's clips of each part. With `as_is`, a member that has no stems serves whole."""
    plain = [as_is and "stem" not in member.table.column_names for member in members]
    stored = {
        name
        for member, whole in zip(members, plain, strict=True)
        if not whole
        for name in tracks.stems_in(member.table)
    }
    pieces = []
    for place, member in enumerate(members):
        if plain[place]:
            if len(member) == 0:
                raise WavefeedError(f"The corpus for {parts[0]} has no clips. Check its path, split and filters.")
            has_tracks = "track" in member.table.column_names
            pieces.append((place, parts[0], member if has_tracks else member.with_column("track", member.table["id"])))
            continue
        own = tracks.stems_in(member.table)
        try:
            names = tracks.stored_parts(parts, own)
        except WavefeedError:  # Another member may hold the stem.
            names = tracks.stored_parts(parts, stored)
        for name in names:
            piece = member.filter(np.isin(np.arange(len(member)), tracks.stem_rows(member.table, name)))
            pieces.append((place, parts[0] if len(names) == 1 else name, piece))
    return pieces


def per_stem(option: str, value: Any, stems: Any, default: Any) -> dict[str, Any]:
    """One value for every stem, or a dict of some."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(stems, default if value is None else value)
    refuse_unknown(option, value, stems)
    return {stem: value.get(stem, default) for stem in stems}


def refuse_unknown(option: str, names: Any, stems: Any) -> None:
    if unknown := [name for name in names if name not in stems]:
        raise OptionError(option, f"names {unknown[0]!r}, which is no stem here. {suggestion(unknown[0], stems)}")


@dataclass(frozen=True)
class Pool:
    """Tracks to draw segments from: those of one stem, or of several stems that are cut at the same place.

    Attributes:
        rows: For each stem, tracks × parts of table rows.
        layers: How many segments an example takes.
        order: The segments' order, if the loader weighs them or shuffles by shards.
    """

    name: str
    rows: dict[str, Integers]
    lengths: Integers
    hops: Integers
    windows: Windows
    layers: int
    order: Order | None = None

    @classmethod
    def of(cls, reader: ClipReader, stems: dict[str, dict[str, StoredStem]], size: int | None, layers: int) -> "Pool":
        table, lengths, rate = reader.clips.table, reader.lengths, reader.rate
        parts = [(name, part) for each in stems.values() for name, part in each.items()]
        rows_of = [(name, part.rows) for name, part in parts]
        grid = rows_of[0][1][:, None] if len(parts) == 1 else tracks.rows_by_track(table, rows_of)
        hops = np.zeros(len(table), np.int64)
        for _, part in parts:
            hops[part.rows] = np.rint(part.hop_seconds * rate)
        if hops[grid].min() < 1 or (hops[grid] != hops[grid[:, :1]]).any():
            raise OptionError("hop_seconds", f"must be at least one sample, 1/{rate} s, and equal for aligned stems.")
        lengths, hops = lengths[grid].max(axis=1), hops[grid[:, 0]]
        counts = np.maximum(window_counts(lengths, size, hops) if size else 0, lengths > 0).astype(np.int64)
        name = " and ".join(stems)
        if counts.sum() < layers:
            raise WavefeedError(f"There are {counts.sum()} segment(s) of {name}, for {layers} layer(s). Add audio.")
        columns = np.split(grid, np.cumsum(list(map(len, stems.values())))[:-1], axis=1)
        return cls(name, dict(zip(stems, columns, strict=True)), lengths, hops, Windows(counts), layers)

    @property
    def examples(self) -> int:
        return self.windows.total // self.layers

    @property
    def first_rows(self) -> Integers:
        """A row of each track."""
        return next(iter(self.rows.values()))[:, 0]

    def redrawn(self, dice: Dice, layer: int, task_examples: int, attempt: int) -> Integers:
        uniform = dice.within(self.name, layer, attempt).uniform("redraw")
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


def pools_of(
    reader: ClipReader,
    stems: dict[str, dict[str, StoredStem]],
    size: int | None,
    layers: dict[str, int],
    *,
    apart: bool,
) -> list[Pool]:
    """One for each stem if they are drawn `apart`, or else one for all."""
    clips, groups = reader.clips, [{stem: each} for stem, each in stems.items()] if apart else [stems]
    from_files = clips.by_store([isinstance(store, FileStore) for store in clips.stores], bool)
    unseekable = pc.match_substring_regex(clips.table["path"], r"(?i)\.(mp4|m4a|mp3|aac|webm)$")
    if size and (from_files & np.asarray(unseekable) & (reader.lengths > 10 * size)).any():
        warn("These tracks are decoded anew for each segment. Pack them first.")
    return [Pool.of(reader, group, size, max(map(layers.__getitem__, group))) for group in groups]


def ordered(pools: list[Pool], clips: Clips, order_of: Callable[[Units], Order]) -> list[Pool]:
    """A track's stems count as being in one shard, so that all pools have the same blocks."""
    firsts: dict[tuple[object, object], int] = {}
    names = clips.table["track" if "track" in clips.names else "id"].to_pylist()
    shard_rows = np.array([firsts.setdefault((clips.source(row)[0], name), row) for row, name in enumerate(names)])
    remixed = len(pools) > 1 or pools[0].layers > 1
    units = [Units(pool.first_rows, pool.windows, pool.name, shard_rows[pool.first_rows], remixed) for pool in pools]
    return [replace(pool, order=order_of(own)) for pool, own in zip(pools, units, strict=True)]
