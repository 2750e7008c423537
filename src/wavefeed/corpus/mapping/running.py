"""Sharing a map's batches among ranks, and resuming it."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from wavefeed import checks
from wavefeed.arrays import Flags, Integers
from wavefeed.corpus.mapping.batches import STAMP, MapWork, planned_batches
from wavefeed.corpus.mapping.outputs import Outputs, keys_of
from wavefeed.errors import Problem, WavefeedError, argument
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.tags import is_list
from wavefeed.system.engines import Engine
from wavefeed.system.files import locked
from wavefeed.system.launchers import found_rank
from wavefeed.system.progress import progress_bar
from wavefeed.system.threads import usable_cores

_LATE_SECONDS = 30  # How long a rank may take to begin its share before another does it.
_POLL_SECONDS = 0.2
_MOST_READERS = 4


def mapped(
    clips: Clips,
    function: Any,
    folder: Path,
    batch_seconds: float,
    engine: Engine,
    *,
    rate: Any,
    channels: Any,
    **how: Any,
) -> tuple[Clips, list[Problem]]:
    """The clips with their outputs, and those that were skipped."""
    if not callable(function):
        raise WavefeedError(f"map needs a function of a batch first, not {function!r:.80}.")
    if not len(clips) or not (rates := clips.integers("rate")).all():
        raise WavefeedError("map runs over audio, but the corpus is empty or has rows without. Filter those out.")
    if rate is None and rates.min() != rates.max():
        raise WavefeedError(
            f"The clips have rates from {rates.min()} to {rates.max()}. Choose one as {argument('rate')}."
        )
    rate = checks.optional_whole("rate", rate) or int(rates[0])
    channels = checks.whole("channels", channels)
    if channels > 1 and (is_other := ~np.isin(clips.integers("channels"), (1, channels))).any():
        raise WavefeedError(f"{clips.describe(int(is_other.argmax()))}: has neither 1 nor {channels} channels.")
    work = MapWork(function, rate, channels, threads=min(usable_cores(), _MOST_READERS), **how)
    run = MapRun(clips, work, folder, checks.number("batch_seconds", batch_seconds, 0.001), engine)
    with progress_bar("Mapping") as progress:
        return run.finished(progress), run.problems


class MapRun:
    """Batch n is the share of rank n modulo the world size, which holds that share's lock while it works.

    Ranks meet only through the folder. One that has finished waits for the others, and takes over from any that died.
    """

    def __init__(self, clips: Clips, work: MapWork, folder: Path, batch_seconds: float, engine: Engine) -> None:
        self._clips = clips
        self._work = work
        self._outputs = Outputs(folder)
        self._engine = engine
        self._batches = planned_batches(clips.integers("frames") / clips.integers("rate"), batch_seconds)
        self._rows = pa.table({"id": clips.column("id").chunked(), STAMP: list(_stamps(clips))})
        self._keys = keys_of(self._rows)
        self._is_skipped = np.zeros(len(clips), bool)
        self.problems: list[Problem] = []

    def finished(self, progress: Callable[[int, int], None]) -> Clips:
        """The clips with their outputs, less any that were skipped."""
        folder = self._outputs.folder
        (rank, world_size) = found_rank()
        shares = np.roll(np.arange(world_size), -(rank or 0)).tolist()
        self._outputs.header()  # Refuses another's folder, before a lock is left in it.
        with locked(folder):
            self._claim()
        self._do(shares[0], world_size, progress)
        deadline = time.monotonic() + _LATE_SECONDS
        while True:
            with locked(folder):
                if (is_done := self._are_done()).all() and (result := self._settled(world_size)) is not None:
                    return result
            progress(int(is_done.sum()), len(is_done))
            for share in shares:
                with locked(folder, f".share-{share}"):  # Waits while its rank is at work.
                    pass
                if share == shares[0] or time.monotonic() > deadline:
                    self._do(share, world_size, progress)
            time.sleep(_POLL_SECONDS)

    def _are_done(self) -> Flags:
        return self._outputs.are_done(self._keys) | self._is_skipped

    def _settled(self, world_size: int) -> Clips | None:
        """None while a writer, perhaps of another corpus, still has its journal open."""
        with contextlib.ExitStack() as held:
            locks = (locked(self._outputs.folder, f".share-{share}", wait=False) for share in range(world_size))
            if not all(map(held.enter_context, locks)):
                return None
            self._outputs.settle(self._rows["id"].combine_chunks(), self._keys)
        if self._is_skipped.all():
            raise WavefeedError(f"No clip could be read. The first problem: {self.problems[0]}")
        clips = self._clips.select(np.flatnonzero(~self._is_skipped)) if self._is_skipped.any() else self._clips
        columns = self._outputs.columns(clips, self._keys.filter(~self._is_skipped))
        for name in columns.column_names:
            clips = clips.with_stored(name, columns[name])
        return clips

    def _do(self, share: int, world_size: int, progress: Callable[[int, int], None]) -> None:
        folder = self._outputs.folder
        with locked(folder, f".share-{share}"), self._outputs.journal() as keep:
            with locked(folder):
                is_done = self._are_done()
            left = [rows[~is_done[rows]] for rows in self._batches[share::world_size] if not is_done[rows].all()]
            count = int(is_done.sum())
            for rows, (table, problems) in zip(left, self._results(left), strict=True):
                own = self._rows.take(rows)
                is_read = np.asarray(pc.is_in(own["id"], table["id"])) if table else np.zeros(len(rows), bool)
                if table:
                    keep(table.append_column(STAMP, own[STAMP].filter(is_read)))
                self._is_skipped[rows[~is_read]] = True
                self.problems += problems
                count += len(rows)
                progress(count, len(is_done))

    def _results(self, batches: list[Integers]) -> Iterator[tuple[pa.Table | None, list[Problem]]]:
        """Without Ray, threads read ahead and the function runs in the caller's."""
        if self._engine.name == "ray" and batches:
            jobs = (self._clips.select(rows).part(range(len(rows))) for rows in batches)
            with self._engine.map(self._work, jobs, threads=0) as results:
                yield from results
            return
        with Engine().map(self._work.read, map(self._clips.select, batches), threads=self._work.threads) as read:
            yield from map(self._work.outputs, read)

    def _claim(self) -> None:
        """A function whose name or code has changed may go on only if it still gives what is kept."""
        work, outputs = self._work, self._outputs
        own = {"function": _identity(work.function), "audio": {"rate": work.rate, "channels": work.channels}}
        header = outputs.header()
        if header and all(header[key] == value for key, value in own.items()):
            return
        if header and not outputs.is_empty():
            is_done = outputs.are_done(self._keys)
            done = min((rows[is_done[rows]] for rows in self._batches if is_done[rows].any()), key=len, default=None)
            if header["audio"] != own["audio"] or done is None or not self._gives_the_same(done):
                raise WavefeedError(
                    f"{outputs.folder}: holds other outputs, those of {header['function'].partition(' ')[0]} at "
                    f"{header['audio']['rate']} Hz. Map into a new folder, or remove that one."
                )
        outputs.set_header(own)

    def _gives_the_same(self, rows: Integers) -> bool:
        ((new, _),) = self._results([rows])
        old = self._outputs.kept(self._keys.take(rows)).drop_columns(STAMP)
        if new is None or set(new.column_names) != set(old.column_names):
            return False
        return all(_are_close(new[name].combine_chunks(), old[name].combine_chunks()) for name in new.column_names)


def _stamps(clips: Clips) -> Iterator[str]:
    for row, frames in enumerate(clips.integers("frames").tolist()):
        store, slot = clips.source(row)
        yield xxhash.xxh3_64_hexdigest(f"{store.stamp(slot)} {frames}".encode(errors="surrogateescape"))


def _identity(function: Any) -> str:
    """Its name, and a digest of its code and of the plain values that it was given."""
    values = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]  # Of a partial.
    inner = getattr(function, "func", function)
    inner = inner if hasattr(inner, "__code__") else type(inner).__call__
    if code := getattr(inner, "__code__", None):
        values += [code, *code.co_consts, *code.co_names, *(inner.__defaults__ or ())]
        with contextlib.suppress(ValueError):  # A variable that has no value yet.
            values += [cell.cell_contents for cell in inner.__closure__ or ()]
    values = [getattr(each, "co_code", each) for each in values]
    plain = [each for each in values if isinstance(each, str | bytes | int | float)]
    return f"{checks.qualified_name(function)} {hashlib.blake2b(repr(plain).encode(), digest_size=8).hexdigest()}"


def _are_close(new: pa.Array, old: pa.Array) -> bool:
    """Devices round differently."""
    while is_list(new.type) and is_list(old.type):
        new, old = new.flatten(), old.flatten()
    if len(new) == len(old) and pa.types.is_floating(new.type) and pa.types.is_floating(old.type):
        return bool(np.allclose(new, old, rtol=1e-3, atol=1e-5))
    return bool(new.to_pylist() == old.to_pylist())
