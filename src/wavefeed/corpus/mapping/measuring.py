"""`Corpus.measure`: a map over each clip at its own rate and channels, on all cores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers
from wavefeed.corpus.mapping.batches import MapWork, ReadBatch, planned_batches
from wavefeed.corpus.mapping.meter import PIECE_STEPS, Measures, Meter, step_of
from wavefeed.corpus.mapping.running import MapRun
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.spans import summed
from wavefeed.errors import Problem, WavefeedError
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.system.engines import Engine
from wavefeed.system.progress import progress_bar
from wavefeed.system.threads import usable_cores

_BATCH_SAMPLES = 1 << 21  # They stay in the cache.


def measured(clips: Clips, folder: Path | None, *, skipping: bool) -> tuple[Clips, list[Problem]]:
    """The clips with their measures, and those that were skipped."""
    if not len(clips) or not clips.integers("rate").all():
        raise WavefeedError("measure runs over audio, but the corpus is empty or has rows without. Filter those out.")
    threads = usable_cores()
    work = _Measuring(_measures, 0, 0, None, skipping, threads, Buffers(spares=threads))
    seconds = _BATCH_SAMPLES / float((clips.integers("rate") * clips.integers("channels")).mean())
    with progress_bar("Measuring") as progress:
        if folder is not None:
            run = MapRun(clips, work, folder, seconds, Engine())
            return run.finished(progress), run.problems
        batches = planned_batches(clips.integers("frames") / clips.integers("rate"), seconds)
        found: dict[str, Measures] = {}
        problems: list[Problem] = []
        with Engine().map(work.read, map(clips.select, batches), threads=work.threads) as results:
            for by_id, skipped in results:
                found |= by_id
                problems += skipped
                progress(len(found), len(clips))
    ids = clips.column("id").chunked().to_pylist()
    clips = clips.select(np.flatnonzero([name in found for name in ids])) if problems else clips
    table = _as_table({name: found[name] for name in ids if name in found})
    for name in Measures._fields:
        clips = clips.with_column(name, table[name].combine_chunks())
    return clips, problems


@dataclass(frozen=True)
class _Measuring(MapWork):
    """Its `read` does all the work, and gives the measures by id."""

    buffers: Buffers

    def read(self, clips: Clips) -> ReadBatch:
        found = dict[str, Any]()
        problems = list[Problem]()
        rates, channels = clips.integers("rate"), clips.integers("channels")
        for rate, count in dict.fromkeys(zip(rates.tolist(), channels.tolist(), strict=True)):
            rows = np.flatnonzero((rates == rate) & (channels == count))
            reader = ClipReader(clips, rate, mono=False)
            while len(rows):
                try:
                    found |= zip(
                        clips.column("id").listed(rows), _measures(reader, rows, count, self.buffers), strict=True
                    )
                    break
                except BadRowsError as error:
                    if not self.skipping:
                        raise
                    problems += error.problems.values()
                    rows = np.delete(rows, list(error.problems))
        return ReadBatch(found, problems)

    def outputs(self, audible: ReadBatch) -> tuple[pa.Table | None, list[Problem]]:
        return _as_table(audible.batch) if audible.batch else None, audible.problems


def _measures(reader: ClipReader, rows: Integers, channels: int, buffers: Buffers) -> list[Measures]:
    meters = [Meter(reader.rate, channels) for _ in rows]
    lengths = reader.lengths[rows]
    most = PIECE_STEPS * step_of(reader.rate)
    for start in range(0, lengths.max(), most):
        starts = np.minimum(start, lengths)
        spans = reader.locate(Cuts(rows, starts, np.minimum(lengths - starts, most)), buffers)
        pieces = summed([spans], channels, reader.rate, buffers, "measured").computed()
        for place in np.flatnonzero(lengths > start).tolist():
            meters[place].add(pieces.row(place), buffers)
    return [meter.measures() for meter in meters]


def _as_table(by_id: dict[str, Measures]) -> pa.Table:
    columns = {name: [getattr(each, name) for each in by_id.values()] for name in Measures._fields}
    return pa.table({"id": list(by_id)} | {name: pa.array(values, pa.float64()) for name, values in columns.items()})
