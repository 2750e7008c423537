"""Tables in memory, from pyarrow, pandas, Polars or Hugging Face. Their audio stays where it is."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed.corpus.formats.arrow_rows import SplitRows, held_listing
from wavefeed.corpus.manifests import selected
from wavefeed.corpus.parsing.at_urls import with_plain_urls
from wavefeed.corpus.parsing.checking import checked, checked_in_memory
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import WavefeedError
from wavefeed.media.info import BadMediaError
from wavefeed.stores.held import IN_MEMORY
from wavefeed.stores.store import Store

NAME = Path(IN_MEMORY)  # Stands for a file in messages. Relative paths start in the working directory.


def is_table(value: object) -> bool:
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return hasattr(value, "__arrow_c_stream__") or any(_is_a(value, "datasets", kind) for kind in kinds)


def open_table(source: Source, given: Any) -> tuple[pa.Table, Store]:
    try:
        parts = [held_listing(source, NAME, part) for part in _parts(given)]
    except (BadMediaError, pa.ArrowException) as error:
        raise WavefeedError(f"{NAME}: {error}") from error
    listing = with_plain_urls(Listing.joined(parts))
    listing = selected(source, listing, by_files="_content" not in listing.hints)
    return checked_in_memory(source, listing) if "_content" in listing.hints else checked(source, listing)


def as_arrow(given: Any) -> pa.Table:
    return pa.concat_tables(part.table for part in _parts(given))


def _parts(given: Any) -> list[SplitRows]:
    if _is_a(given, "datasets", "DatasetDict"):
        return [SplitRows(str(split), _dataset_table(each)) for split, each in given.items()]
    if _is_a(given, "datasets", "Dataset"):
        return [SplitRows(None, _dataset_table(given))]
    if _is_a(given, "pandas", "DataFrame"):
        return [_frame(given)]
    if not hasattr(given, "__arrow_c_stream__"):
        raise WavefeedError("A streamed dataset cannot be read in any order. Load it without streaming=True.")
    return [SplitRows(None, given if isinstance(given, pa.Table) else pa.table(given))]


def _dataset_table(dataset: Any) -> pa.Table:
    """Unlike `dataset.data`, this follows any `select`, `filter` or `shuffle`."""
    return dataset.with_format("arrow")[:].replace_schema_metadata(dataset.features.arrow_schema.metadata)


def _frame(frame: Any) -> SplitRows:
    frame = frame.reset_index(drop=not any(name not in (None, *frame.columns) for name in frame.index.names))
    frame = frame.rename(columns=str)
    objects = {}
    for name, column in frame.select_dtypes("object", exclude="string").items():
        first = next(iter(column.dropna()), None)
        if isinstance(first, bytes) or (isinstance(first, Mapping) and not {"bytes", "array"}.isdisjoint(first)):
            objects[name] = column.to_numpy(copy=True)  # Of the references, so that later edits do not reach us.
        elif any(isinstance(value, str | os.PathLike) for value in column):  # Arrow takes no paths and no mixtures.
            frame[name] = column.map(str, na_action="ignore")
        elif getattr(first, "ndim", 1) > 1:  # Nor arrays of several axes.
            frame[name] = column.map(lambda array: array.tolist(), na_action="ignore")
    table = pa.Table.from_pandas(frame.assign(**dict.fromkeys(objects, b"")), preserve_index=False)
    return SplitRows(None, table, objects)


def _is_a(value: object, package: str, kind: str) -> bool:
    """Without importing the package to find out."""
    return isinstance(value, getattr(sys.modules.get(package), kind, ()))
