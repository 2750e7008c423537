"""Saving features as `.npy` files, with a list that opens as a corpus."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.formats import exported
from wavefeed.corpus.parsing.exported_columns import write_columns
from wavefeed.errors import WavefeedError
from wavefeed.features.settings import settings_of
from wavefeed.pipeline.job import Batch
from wavefeed.system.files import atomic_write
from wavefeed.system.headers import write_header
from wavefeed.tasks.speech import Speech
from wavefeed.tasks.task import pipeline_of
from wavefeed.tools.export.clips import Destination, file_stems, kept_columns, write_clips
from wavefeed.tools.export.events import Events, with_all_events, write_events
from wavefeed.tools.export.folder import claim_folder


def export_features(task: Speech, loader_options: dict[str, Any], destination: Destination) -> dict[str, Any]:
    folder, pipeline = destination.folder, pipeline_of(task)
    if (features := task.features) is None or pipeline.sizes.source.holds_features:
        raise WavefeedError("There are no features to compute. Export a corpus of audio, with `features:` set.")
    settings_file, list_file = folder / exported.SETTINGS_NAME, folder / exported.LIST_NAME
    table = pipeline.clips.table
    kept = kept_columns(pipeline.clips, pipeline.is_cropped)
    columns = [name for name in ("text", "speaker") if name in kept.column_names]
    rows = {row["id"]: row for row in table.select(["id", "path", *columns]).to_pylist()}
    if clash := next((row for row in rows.values() if "|" in str(row.get("speaker"))), None):
        raise WavefeedError(f"{clash['path']}: its speaker's name holds a |, which a list cannot. Rename the speaker.")
    stems = file_stems(table)

    task = with_all_events(task, waveforms=False)
    claim_folder(folder, exported.SETTINGS_NAME, table["path"].to_pylist(), table["id"].to_pylist())

    def write(batch: Batch, row: int) -> tuple[Path, Events]:
        name = batch["ids"][row]
        file = Path(exported.ARRAYS_FOLDER, stems[name] + _suffix(rows[name]["path"]) + exported.ARRAY_SUFFIX)
        with atomic_write(folder / file, durable=False) as out:
            np.save(out, batch["features"][row, :, : batch["feature_lengths"][row]])
        return file, pipeline_of(task).timed.of_row(batch, (row,))

    # The list is removed first and written last, so that an unfinished export cannot be opened.
    list_file.unlink(missing_ok=True)
    renamed = {stem: name for name, stem in stems.items() if stem != name}
    header = {"columns": columns, "features": settings_of(features), "ids": renamed}
    write_header(settings_file, exported.FORMAT_VERSION, header)
    files = write_clips(task, loader_options, write, destination)
    write_events(folder, ((name, events) for name, (_, events) in files.items()))
    kept = kept.filter(pc.is_in(kept["id"], pa.array(files, pa.string())))
    lines = (_line(files[name][0], [rows[name][key] for key in columns]) for name in kept["id"].to_pylist())
    content = "".join(lines).encode()
    write_columns(folder, kept, content)
    with atomic_write(list_file) as out:
        out.write(content)
    skipped = len(task) + sum(task.left_out.values()) - len(files)
    return {"list": str(list_file), "clips": len(files), "skipped": skipped}


def _line(file: Path, values: list[Any]) -> str:
    fields = [file.as_posix(), *("" if value is None else str(value) for value in values)]
    return re.sub(r"\r\n|\r|\n", " ", "|".join(fields)) + "\n"


def _suffix(path: str) -> str:
    """Reading takes one suffix off a name, so there must be one, or the id `x.wav` would come back as `x`."""
    suffix = Path(path).suffix
    return suffix if re.fullmatch(r"\.[A-Za-z0-9_]{1,8}", suffix) else ".audio"
