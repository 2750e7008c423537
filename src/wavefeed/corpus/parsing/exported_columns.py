"""An export's columns with their types, which its manifest can hold only as text, or not at all."""

import dataclasses
import hashlib
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import WavefeedError
from wavefeed.system.sealed import read_sealed, write_sealed

COLUMNS_NAME = "wavefeed-columns.ipc"

_MANIFEST_KEY = b"manifest_sha256"


def write_columns(folder: Path, table: pa.Table, manifest_content: bytes) -> None:
    metadata = {_MANIFEST_KEY: hashlib.sha256(manifest_content).hexdigest()}
    write_sealed(folder / COLUMNS_NAME, table.replace_schema_metadata(metadata), durable=True)


def with_exported_columns(source: Source, listing: Listing) -> Listing:
    """Where the manifest has been edited or the user maps columns, the columns that it lists are as it says."""
    if not len(listing) or (written := listing.places["manifest"][0].as_py()) is None:
        return listing
    manifest = Path(written)
    if not (file := manifest.with_name(COLUMNS_NAME)).is_file():
        return listing
    try:
        table = read_sealed(pa.py_buffer(file.read_bytes()))
    except ValueError as error:
        raise WavefeedError(f"{file}: is damaged ({error}). Export again.") from error
    digest = hashlib.sha256(manifest.read_bytes()).hexdigest().encode()
    is_as_written = digest == table.schema.metadata[_MANIFEST_KEY] and not source.columns
    table = table.take(pc.index_in(listing.places["id"], table["id"])).drop_columns("id")
    typed = {name: table[name] for name in table.column_names}
    columns = typed if is_as_written else typed | listing.columns
    return dataclasses.replace(listing, columns=columns)
