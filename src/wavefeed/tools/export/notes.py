"""Saving windows of notes: as a Hugging Face dataset in fortepyan's record layout, or as MIDI files."""

import functools
import itertools
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wavefeed.corpus.corpus import Corpus
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.splits import canonical_split
from wavefeed.engine.job import Batch
from wavefeed.errors import WavefeedError, warn
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.media.midi.timing import window_of
from wavefeed.media.midi.writing import midi_bytes
from wavefeed.stores.tables.tables import CORE_COLUMNS
from wavefeed.system.files import atomic_write
from wavefeed.system.headers import write_header
from wavefeed.tasks.notes import Notes, TooFewNotesError
from wavefeed.tools.export.clips import Destination, file_stems
from wavefeed.tools.export.folder import claim_folder
from wavefeed.tools.export.passes import ordered_pass

FORMAT_VERSION = 1

_MARKER = ".wavefeed-notes.json"
_NOTES_PER_GROUP = 1 << 16
_GROUPS_PER_FILE = 256
_USUAL_NOTES = 256  # In a window that is cut by time.
_LISTS = {
    "pitch": pa.int16(),
    "start": pa.float64(),
    "end": pa.float64(),
    "duration": pa.float64(),
    "velocity": pa.int64(),
}
_INSTRUMENT_LISTS = {"program": pa.int16(), "is_drum": pa.bool_()}
_HUB_SPLITS = {"dev": "validation"}


def export_notes(
    corpus: Corpus,
    task_options: dict[str, Any],
    loader_options: dict[str, Any],
    file_format: str,
    destination: Destination,
) -> dict[str, Any]:
    """Every split of the corpus. Pieces without one go to `train`."""
    folder = destination.folder
    tasks = _tasks(corpus, task_options | {"tokenizer": None, "columns": ()})
    sources = {row["id"]: _source_of(row) for row in corpus.table.to_pylist()}
    claim_folder(folder, _MARKER, corpus.table["path"].to_pylist())
    (folder / "README.md").unlink(missing_ok=True)
    for earlier in ("data", "midi"):
        shutil.rmtree(folder / earlier, ignore_errors=True)
    write_header(folder / _MARKER, FORMAT_VERSION, {})
    held = [task._windows.runs.notes for task in tasks.values()]
    has_instruments = any(notes["is_drum"].any() or notes["program"].any() for notes in held)
    lists = _LISTS | _INSTRUMENT_LISTS if has_instruments else _LISTS
    counts = {split: len(task) for split, task in tasks.items()}
    done = 0
    for split, task in tasks.items():
        writing: dict[str, Any]
        if file_format == "mid":
            stems = file_stems(task._clips.table, are_folders=True)
            write = functools.partial(_write_midi, stems, folder / "midi" / split)
            writing = {"run_batches": 4, "finish": write, "collect": lambda _, written: sum(written)}
        else:
            records = functools.partial(_records, lists=lists, sources=sources)
            save = functools.partial(_write_parquet, folder / "data", split)
            writing = {"run_batches": _GROUPS_PER_FILE, "finish": records, "collect": save}
        rows = max(1, _NOTES_PER_GROUP // task._settings.get("length", _USUAL_NOTES))
        for written in ordered_pass(task, loader_options, destination.engine, batch_size=rows, **writing):
            destination.progress(done := done + written, sum(counts.values()))
    if file_format != "mid":
        with atomic_write(folder / "README.md") as out:
            out.write(_card(counts, task._settings, lists).encode())
    return {"folder": str(folder), "windows": counts, "skipped": len(corpus.problems)}


def _tasks(corpus: Corpus, options: dict[str, Any]) -> dict[str, Notes]:
    given = corpus.table["split"].to_pylist() if "split" in corpus.table.column_names else [None] * len(corpus)
    splits = [_HUB_SPLITS.get(name, name) for name in (canonical_split(each or "train") for each in given)]
    tasks, faults = {}, {}
    for split in dict.fromkeys(splits or ["train"]):
        try:
            name = re.sub(r"\W", "_", split)
            tasks[name] = Notes(corpus.filter([each == split for each in splits]), **options)
        except TooFewNotesError as error:
            faults[split] = error
    for split, fault in faults.items():
        if not tasks:
            raise fault
        warn("Left out the split %s. %s", split, fault)
    return tasks


def _source_of(row: dict[str, Any]) -> tuple[str, int, float]:
    """A piece's `source` JSON, still unclosed, and its first note and start time if it was cut from a longer piece."""
    fields = json_lines.parsed(row.get("source"))
    omitted = (*CORE_COLUMNS, "split")
    columns = {name: value for name, value in row.items() if name not in omitted and value is not None}
    if fields is not None:
        del columns["source"]
        fields = columns | fields
    else:
        fields = columns
        if not fields:
            suffix = Path(row["path"]).suffix
            is_midi = suffix.lower() in MIDI_SUFFIXES
            fields = {"type": "MidiFile", "path": row["id"] + suffix} if is_midi else {"id": row["id"]}
        fields |= {"split": _HUB_SPLITS.get(row["split"], row["split"])} if row.get("split") else {}
    first, _, seconds = (fields.pop(name, 0) or 0 for name in ("start", "finish", "start_time"))
    if not (isinstance(first, int) and isinstance(seconds, int | float)):
        raise WavefeedError(
            f"{row['path']}: the source of {row['id']} has a start or a start_time that is no number. Rename it."
        )
    return json.dumps(fields, default=str)[:-1] + ", " * bool(fields), int(first), float(seconds)


def _records(batch: Batch, lists: dict[str, pa.DataType], sources: dict[str, tuple[str, int, float]]) -> pa.Table:
    count, width = batch["pitch"].shape
    lengths = batch.get("note_lengths", np.full(count, width))
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    is_note = np.arange(width) < lengths[:, None]
    flat = (
        pa.array(batch[name].ravel() if is_note.all() else batch[name][is_note]).cast(kind)
        for name, kind in lists.items()
    )
    notes = [pa.ListArray.from_arrays(offsets, values) for values in flat]
    ids, texts = [], []
    origins = (batch[key].tolist() for key in ("first_note", "last_note", "start_time"))
    for name, first, last, seconds in zip(batch["ids"], *origins, strict=True):
        opening, before, earlier = sources[name]
        ids.append(f"{name}:{first}")
        place = f'"start": {before + first}, "finish": {before + last + 1}, "start_time": {earlier + seconds}'
        texts.append(f"{opening}{place}}}")
    return pa.table({"notes": pa.StructArray.from_arrays(notes, list(lists)), "source": texts, "id": ids})


def _write_parquet(folder: Path, split: str, number: int, tables: Iterator[pa.Table]) -> int:
    first = next(tables)
    rows = 0
    with (
        atomic_write(folder / f"{split}-{number:05}.parquet") as out,
        pq.ParquetWriter(out, first.schema, use_dictionary=False, write_statistics=False) as writer,
    ):
        for table in itertools.chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _write_midi(stems: dict[str, str], folder: Path, batch: Batch) -> int:
    for row, name in enumerate(batch["ids"]):
        with atomic_write(folder / stems[name] / f"{batch['first_note'][row]:06}.mid", durable=False) as out:
            out.write(midi_bytes(window_of(batch, row)))
    return len(batch["ids"])


def _card(counts: dict[str, int], settings: dict[str, Any], lists: dict[str, pa.DataType]) -> str:
    files = [{"split": split, "path": f"data/{split}-*.parquet"} for split in counts]
    table = "\n".join(f"| {split} | {count:,} |" for split, count in counts.items())
    size = f"{settings['length']} notes" if "length" in settings else f"{settings['seconds']:g} s"
    return f"""\
---
configs: {json.dumps([{"config_name": "default", "data_files": files}])}
tags: [midi, music]
---

# Windows of {size}

Made with wavefeed. The licence and the credit of the performances that they were cut from apply.

| Split | Windows |
|---|---|
{table}

- `notes`: lists of {", ".join(lists)}, with times in seconds from the window's first onset.
- `source`: JSON with the piece's fields, the note numbers `start` and `finish`, and `start_time`.
- `id`: the piece, and the number of the window's first note.

```json
{json.dumps(settings, indent=1)}
```
"""
