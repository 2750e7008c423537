"""Columns from a JSON file beside each clip, as in Emilia."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.corpus.parsing.side_tables import KEY, SideTable, read_record
from wavefeed.errors import BadFileError


def with_json_beside(source: Source, listing: Listing) -> Listing:
    """They take the place of what folders' names suggest, but not of a transcript."""
    some = listing.places["path"][:: len(listing) // 64 + 1].to_pylist()
    if not some or 3 * sum(Path(path).with_suffix(".json").is_file() for path in some) < len(some):
        return listing
    files = [Path(path).with_suffix(".json") for path in listing.places["path"].to_pylist()]
    records: list[Row] = []
    is_good = np.ones(len(files), bool)
    for row, file in enumerate(files):
        try:
            records.append(read_record(source, file) if file.is_file() else {})
        except BadFileError as error:
            source.report(error.args[0])
            is_good[row] = False
    source.used_files.update(files)
    listing = listing.kept(is_good)
    columns = SideTable.of_rows(records, []).under_our_names(KEY, {})
    source.read_as.update({name: "JSON files" for name in ("text", "speaker", "split") if name in columns})
    transcript = {"text": listing.columns["text"]} if "text" in listing.columns else {}
    return replace(listing, columns=listing.columns | columns | transcript)
