"""Saving each excerpt as a file, with a manifest that keeps its clip's columns."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.errors import WavefeedError
from wavefeed.pipeline.job import Batch
from wavefeed.system.files import atomic_write
from wavefeed.tasks.excerpts import Excerpts
from wavefeed.tasks.task import pipeline_of
from wavefeed.tools.export.audio import AudioFile, AudioFiles
from wavefeed.tools.export.clips import RUN_CLIPS, Destination, file_stems, kept_columns, with_values
from wavefeed.tools.export.events import with_all_events
from wavefeed.tools.export.passes import ordered_pass

_BATCH_SIZE = 8

_Written = tuple[str, str, float, AudioFile]  # A clip's id, what its excerpt adds to that, its start, and its file.


def export_excerpts(
    task: Excerpts, loader_options: dict[str, Any], out: AudioFiles, destination: Destination, *, as_features: bool
) -> dict[str, Any]:
    """An excerpt's id is its clip's, with `@` and its first sample, and with `~` and its view if there are several."""
    pipeline = pipeline_of(task)
    source, options, table = pipeline.sizes.source, pipeline.sizes.options, pipeline.clips.table
    if options.mixup:
        raise WavefeedError("A file's columns cannot hold the mixed labels of mixup. Export without it.")
    if as_features and (task.features is None or options.channels != 1):
        raise WavefeedError("npy files need `features:` and one channel. Set those, or export wav.")
    task = with_all_events(task, waveforms=not as_features)
    stems, rate = file_stems(table), int(source.rate)

    def written(batch: Batch, row: int, view: int) -> _Written:
        place = (row, view) if options.views > 1 else (row,)
        name, start_seconds = batch["ids"][row], float(batch["start_time"][place])
        suffix = f"@{round(start_seconds * rate)}" + f"~{view}" * (options.views > 1)
        samples = batch["audio"][place][:, : batch["audio_lengths"][place]]
        events = {"events": pipeline_of(task).timed.of_row(batch, place)}
        if not as_features:
            return name, suffix, start_seconds, out.write(stems[name] + suffix, samples, rate) | events
        np.save(content := io.BytesIO(), batch["features"][place][:, : batch["feature_lengths"][place]])
        with atomic_write(out.folder / (path := f"features/{stems[name]}{suffix}.npy"), durable=False) as file:
            size = file.write(content.getvalue())
        saved = {"path": path, "bytes": size, "seconds": samples.shape[1] / rate, "gain": 1.0}
        return name, suffix, start_seconds, saved | events

    def finish(batch: Batch) -> list[_Written]:
        rows = np.flatnonzero(~batch["repeat"]).tolist()
        return [written(batch, row, view) for row in rows for view in range(options.views)]

    def joined(_: int, batches: Iterator[list[_Written]]) -> list[_Written]:
        return [each for batch in batches for each in batch]

    out.begin(table)
    clip_ids, starts, files = list[str](), list[float](), dict[str, AudioFile]()
    sizes = {"batch_size": _BATCH_SIZE, "run_batches": RUN_CLIPS // _BATCH_SIZE}
    for run in ordered_pass(task, loader_options, destination.engine, finish=finish, collect=joined, **sizes):
        for name, suffix, start_seconds, file in run:
            if name + suffix not in files:
                clip_ids.append(name)
                starts.append(start_seconds)
            files[name + suffix] = file
        destination.progress(len(files), len(task) * options.views)
    columns = kept_columns(pipeline.clips, cropped=options.seconds is not None)
    columns = columns.take(pc.index_in(pa.array(clip_ids, pa.string()), table["id"]))
    earlier = columns["source_seconds"].fill_null(0).to_numpy() if "source_seconds" in columns.column_names else 0
    columns = with_values(columns, id=pa.array(files, pa.string()), source_seconds=pa.array(np.add(starts, earlier)))
    skipped = len(task) * options.views - len(files) + sum(task.left_out.values())
    return out.finish(columns, files) | {"skipped": skipped}
