"""What exports share: where they go, and the names and columns of their clips."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.recordings import SOURCE_ID, with_source_recordings
from wavefeed.stores.clips import Clips
from wavefeed.stores.packing import Progress
from wavefeed.stores.tables.events import event_columns
from wavefeed.stores.tables.frames import frame_names
from wavefeed.stores.tables.tables import CHANNEL_COLUMN, CORE_COLUMNS
from wavefeed.system.engines import Engine
from wavefeed.system.files import PARTIAL_SUFFIX
from wavefeed.tools.export.names import distinct_paths


@dataclass
class SavedFile:
    """Its `path` starts at the export's folder."""

    path: str
    size_bytes: int
    seconds: float
    gain: float = 1.0


class Destination(NamedTuple):
    """Where and how an export is written. `folder` is absolute, since Ray's workers start in another directory."""

    folder: Path
    engine: Engine
    progress: Progress

    def tidy(self) -> None:
        """Remove what killed writers left."""
        for file in self.folder.rglob(f".*{PARTIAL_SUFFIX}"):
            file.unlink(missing_ok=True)


def kept_columns(clips: Clips, cropped: bool) -> pa.Table:
    """Without the columns that describe the old files, and without the text if the audio was cropped.

    A segment's times get the prefix `source_`, or they would cut the new file. `source_id` names the first original.
    """
    table = with_source_recordings(clips).table
    stale = {*CORE_COLUMNS[1:], "duration", "wav_filesize", CHANNEL_COLUMN, *event_columns(table), *frame_names(table)}
    stale |= {*ALIASES["text"], "raw_text"} if cropped else set()
    times = {*ALIASES["start"], *ALIASES["end"]}
    columns = {
        f"source_{name}" if name in times else name: table[name] for name in table.column_names if name not in stale
    }
    return pa.table(columns | {SOURCE_ID: columns.get(SOURCE_ID, table["id"])})


def with_values(table: pa.Table, **columns: pa.Array) -> pa.Table:
    """With these columns added or replaced."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def file_stems(table: pa.Table, *, are_folders: bool = False) -> dict[str, str]:
    ids = table["id"].to_pylist()
    return dict(zip(ids, distinct_paths(ids, are_folders=are_folders), strict=True))
