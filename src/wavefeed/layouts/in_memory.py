"""Tables in memory, from pyarrow, pandas, Polars or Hugging Face. Their audio stays where it is."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wavefeed.errors import WavefeedError
from wavefeed.layouts.arrow_fields import Fields
from wavefeed.layouts.checking import checked, checked_in_memory
from wavefeed.layouts.layout import Row, Source
from wavefeed.layouts.listing import Listing
from wavefeed.layouts.manifests import selected
from wavefeed.layouts.table import finished_row
from wavefeed.media.held import Held
from wavefeed.media.info import BadMediaError
from wavefeed.stores.store import Store

NAME = Path("table in memory")  # Stands for a file in messages. Relative paths start in the working directory.


class Part(NamedTuple):
    """Rows of one split. `objects` are the columns of a pandas frame that Arrow would have to copy."""

    split: str | None
    table: pa.Table
    objects: Mapping[str, Any] = {}


def is_table(value: object) -> bool:
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return hasattr(value, "__arrow_c_stream__") or any(_is_a(value, "datasets", kind) for kind in kinds)


def open_table(source: Source, given: Any) -> tuple[pa.Table, Store]:
    try:
        rows = [row for part in _parts(given) for row in rows_of(source, NAME, part)]
    except (BadMediaError, pa.ArrowException) as error:
        raise WavefeedError(f"{NAME}: {error}") from error
    listing = selected(source, Listing.of_rows(rows))
    return checked_in_memory(source, listing) if "_content" in listing.hints else checked(source, listing)


def rows_of(source: Source, path: Path, part: Part, first: int = 0) -> Iterator[Row]:
    """A row that holds its audio is named by its split and its number there, counted from `first`, unless it has an id."""
    fields, split = Fields(source, path, part.table.schema), {"split": part.split} if part.split else {}
    if fields.holder == "notes":
        raise BadMediaError("holds notes, which are read from files only. Save it as Parquet, and open that.")
    if fields.holder is None:
        cells: Any = [None] * len(part.table)
    else:
        arrays = [part.objects[fields.holder]] if fields.holder in part.objects else part.table[fields.holder].chunks
        cells = ((values, row) for values in arrays for row in range(len(values)))
    for line, (record, cell) in enumerate(zip(fields.records(part.table, len(part.table)), cells, strict=True), 1):
        held = cell and Held(*cell, first + line - 1)
        if held is None or (named := held.named_path()):
            row = finished_row(source, path, line, record | ({"path": named} if held else {}))
        else:
            name = record.get("id") or "/".join([*split.values(), str(held.number)])
            row = record | {"id": name, "path": path, "_content": held}
        if row:
            yield split | row


def _parts(given: Any) -> list[Part]:
    if _is_a(given, "datasets", "DatasetDict"):
        return [Part(str(split), _dataset_table(each)) for split, each in given.items()]
    if _is_a(given, "datasets", "Dataset"):
        return [Part(None, _dataset_table(given))]
    if _is_a(given, "pandas", "DataFrame"):
        return [_frame(given)]
    if not hasattr(given, "__arrow_c_stream__"):
        raise WavefeedError("A streamed dataset cannot be read in any order. Load it without streaming=True.")
    return [Part(None, given if isinstance(given, pa.Table) else pa.table(given))]


def _dataset_table(dataset: Any) -> pa.Table:
    """Unlike `dataset.data`, this follows any `select`, `filter` or `shuffle`."""
    return dataset.with_format("arrow")[:].replace_schema_metadata(dataset.features.arrow_schema.metadata)


def _frame(frame: Any) -> Part:
    frame = frame.reset_index(drop=not any(name not in (None, *frame.columns) for name in frame.index.names))
    frame, objects = frame.rename(columns=str), {}
    for name, column in frame.select_dtypes("object", exclude="string").items():
        first = next(iter(column.dropna()), None)
        if isinstance(first, bytes) or (isinstance(first, Mapping) and not {"bytes", "array"}.isdisjoint(first)):
            objects[name] = column.to_numpy(copy=True)  # Of the references, so that later edits do not reach us.
    table = pa.Table.from_pandas(frame.assign(**dict.fromkeys(objects, b"")), preserve_index=False)
    return Part(None, table, objects)


def _is_a(value: object, package: str, kind: str) -> bool:
    """Without importing the package to find out."""
    return isinstance(value, getattr(sys.modules.get(package), kind, ()))
