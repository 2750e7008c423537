"""A manifest of the rows that a scan found no fault with."""

import csv
import io
import json
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed import checks
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.spreadsheets import GUARD_COLUMN, guarded
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.events import event_columns
from wavefeed.system.files import atomic_write


class CleanedManifest:
    """Made before the scan, which takes long, so that a bad file name or corpus is refused at once."""

    def __init__(self, corpus: Corpus, file: Path) -> None:
        checks.choice("manifest format", file.suffix.lower(), (".csv", ".jsonl"))
        if file.exists():
            raise WavefeedError(f"{file}: exists, and a scan overwrites nothing. Name a new file.")
        self._file = file
        self._records = list[dict[str, Any]]()
        clips = clips_of(corpus)
        stale = {"rate", "channels", "frames", *ALIASES["path"], *ALIASES["start"], *ALIASES["end"], "duration"}
        stale |= event_columns(corpus.table)
        nested = [field.name for field in corpus.table.schema if pa.types.is_nested(field.type)]
        if file.suffix.lower() == ".csv" and (lost := [name for name in nested if name not in stale]):
            raise WavefeedError(f"{file}: a CSV cannot hold the lists or structs of column {lost[0]!r}. Name a .jsonl.")
        folder = file.resolve().parent
        for row, values in enumerate(corpus.table.to_pylist()):
            store, slot = clips.source(row)
            entry = store.entry(slot)
            if entry is None or entry.content:
                raise WavefeedError(
                    f"{values['path']}: its clips lie inside other files, which a manifest cannot list. "
                    "Leave bad ones out with Corpus.filter, or with --on-error skip."
                )
            record = {name: value for name, value in values.items() if name not in stale}
            record["path"] = os.path.relpath(Path(entry.path).parent.resolve() / Path(entry.path).name, folder)
            if entry.is_part:
                record["start"] = entry.first_frame / values["rate"]
                record["end"] = (entry.first_frame + values["frames"]) / values["rate"]
            self._records.append({"id": values["id"]} | record)

    def write(self, without: set[int | None]) -> int:
        records = [record for row, record in enumerate(self._records) if row not in without]
        text = io.StringIO()
        if self._file.suffix.lower() == ".jsonl":
            text.writelines(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)
        else:
            names = [*dict.fromkeys(["id", "path", *(name for record in records for name in record)]), GUARD_COLUMN]
            rows = [names, *(map(record.get, names) for record in records)]
            csv.writer(text).writerows(map(guarded, row) for row in rows)
        with atomic_write(self._file) as out:
            out.write(text.getvalue().encode())
        return len(records)
