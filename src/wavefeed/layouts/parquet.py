"""Hugging Face datasets in Parquet: pieces as `notes` and `source`, or audio that is embedded or named."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed.errors import Problem
from wavefeed.layouts import json_lines
from wavefeed.layouts.arrow_rows import Fields
from wavefeed.layouts.layout import Layout, Row, Source, is_in_split
from wavefeed.layouts.table import finished_row
from wavefeed.layouts.walking import files_in, first_file
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.media.info import BadMediaError
from wavefeed.media.parquet import Cell, parquet_file

_SUFFIXES = (".parquet",)


class Parquet(Layout):
    name = "parquet"

    def recognises(self, source: Source) -> bool:
        if (source.path / "metadata.parquet").is_file():
            return True
        return not source.first_audio and str(first_file(source.path, {*_SUFFIXES, *MIDI_SUFFIXES})).endswith(_SUFFIXES)

    def rows(self, source: Source) -> Iterator[Row]:
        counts: Counter[str | None] = Counter()
        for path, _ in files_in(source.path, _SUFFIXES):
            split = source.split_named_by(path)
            if source.split and split and not is_in_split(split["split"], source.split):
                yield {"path": path, **split}  # Enough to say that the split exists.
                continue
            try:
                with parquet_file(path) as file:
                    for line, (cell, record) in enumerate(_records(source, path, file), 1):
                        parts = [_dataset_of(record), split.get("split"), str(counts[split.get("split")])]
                        counts[split.get("split")] += 1
                        if cell is None:
                            row = finished_row(source, path, line, record)
                        else:
                            decoder = "note_lists" if cell.column == "notes" else None
                            place = {"path": path, "_content": cell, "_decoder": decoder}
                            row = record | {"id": record.get("id") or "/".join(filter(None, parts))} | place
                        yield from [split | row] if row else []
            except (BadMediaError, pa.ArrowException) as error:
                source.report(Problem(str(path), None, str(error)))


def _records(source: Source, path: Path, file: Any) -> Iterator[tuple[Cell | None, Row]]:
    """Each row's plain values under our names, and where its notes or its audio are if the file holds them."""
    fields = Fields(source, path, file.schema_arrow)
    for group in range(file.num_row_groups):
        records = fields.records(file.read_row_group(group, fields.plain), file.metadata.row_group(group).num_rows)
        for row, record in enumerate(records):
            yield (Cell(path.absolute(), group, row, fields.holder) if fields.holder else None), record


def _dataset_of(record: Row) -> str:
    return str((json_lines.parsed(record.get("source")) or {}).get("dataset") or "")
