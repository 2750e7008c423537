"""Hugging Face datasets as `save_to_disk` writes them. Their Arrow files are mapped, and `datasets` is not needed."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed.corpus.formats.arrow_rows import SplitRows, held_listing
from wavefeed.corpus.parsing.layout import Layout, Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import BadFileError, Problem
from wavefeed.media.info import BadMediaError
from wavefeed.system.folders import mapped_file

_SPLITS_NAME, _STATE_NAME = "dataset_dict.json", "state.json"


class SavedDataset(Layout):
    name = "saved_dataset"

    def recognises(self, source: Source) -> bool:
        names = set(source.children(source.path)[0])
        return _SPLITS_NAME in names or {_STATE_NAME, "dataset_info.json"} <= names

    def rows(self, source: Source) -> Listing:
        return Listing.joined(list(self._parts(source)))

    def _parts(self, source: Source) -> Iterator[Listing]:
        has_splits = (source.path / _SPLITS_NAME).exists()
        for split in _listed(source.path / _SPLITS_NAME, "splits") if has_splits else [None]:
            folder = source.path / (split or "")
            first = 0
            if split and not source.may_want(split):
                yield Listing.of_rows([{"path": folder, "split": split}])  # Enough to say that the split exists.
                continue
            for file in (folder / each["filename"] for each in _listed(folder / _STATE_NAME, "_data_files")):
                try:
                    table = pa.ipc.open_stream(mapped_file(file)).read_all()
                    yield held_listing(source, file, SplitRows(split, table), first)
                    first += len(table)
                except BadMediaError as error:
                    source.report(Problem(str(file), None, str(error)))
                except (pa.ArrowException, OSError) as error:
                    source.report(Problem(str(file), None, f"cannot be read ({error}). Save the dataset again."))


def _listed(file: Path, key: str) -> list[Any]:
    try:
        return list(json.loads(file.read_bytes())[key])
    except (ValueError, LookupError, TypeError) as error:
        raise BadFileError(Problem(str(file), None, f"does not list the {key}. Save the dataset again.")) from error
