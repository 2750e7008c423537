"""One ordered pass over a speech task, writing a file for each clip."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from wavefeed.corpus.layouts.table import ALIASES
from wavefeed.corpus.packing import Progress
from wavefeed.corpus.tables import CHANNEL_COLUMN, CORE_COLUMNS, unique_ids
from wavefeed.errors import WavefeedError
from wavefeed.loader.loader import Loader
from wavefeed.tasks.speech import Speech
from wavefeed.tasks.task import Batch, Task

_BATCH_SIZE = 8

Written = TypeVar("Written")


def claim_folder(folder: Path, marker: str, input_paths: list[str]) -> None:
    """Refuse a folder that holds anything but an earlier export of this kind, or that is being read from."""
    if not (folder / marker).exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise WavefeedError(f"{folder}: exists and is not an earlier export. Export into a new or an empty folder.")
    if any(parent.resolve().is_relative_to(folder.resolve()) for parent in {Path(path).parent for path in input_paths}):
        raise WavefeedError(f"{folder}: holds the clips that are being exported. Export into another folder.")


def kept_columns(table: pa.Table, cropped: bool) -> list[dict[str, Any]]:
    """Each row, less what describes its old file. A crop loses its text too."""
    stale = {*CORE_COLUMNS[1:], *ALIASES["start"], *ALIASES["end"], "duration", "wav_filesize", CHANNEL_COLUMN}
    stale |= {*ALIASES["text"], "raw_text"} if cropped else set()
    rows: list[dict[str, Any]] = table.select([name for name in table.column_names if name not in stale]).to_pylist()
    return rows


def file_stems(table: pa.Table) -> dict[str, str]:
    ids = table["id"].to_pylist()
    return dict(zip(ids, unique_ids(list(map(safe_path, ids))), strict=True))


def safe_path(name: str) -> str:
    """A relative path, which cannot lead out of the output folder or break a list."""
    return "/".join(part if part.strip(". ") else "_" for part in re.sub(r'[\\|:*?"<>\x00-\x1f]', "_", name).split("/"))


def write_clips(
    task: Speech, loader_options: dict[str, Any], write: Callable[[Batch, int], Written], progress: Progress
) -> dict[str, Written]:
    """Call `write(batch, row)` for each clip, on the loader's threads. Returns each id's result."""

    def write_batch(batch: Batch) -> dict[str, Written]:
        return {name: write(batch, row) for row, name in enumerate(batch["ids"]) if not batch["repeat"][row]}

    files: dict[str, Written] = {}
    for written in ordered_loader(task, loader_options, _BATCH_SIZE, transform=write_batch):
        files |= written
        progress(len(files), len(task))
    return files


def ordered_loader(task: Task, options: dict[str, Any], batch_size: int, **more: Any) -> Loader:
    """The recipe's seed and its handling of errors hold, and schedules stay at its first clock."""
    kept = {name: options[name] for name in ("seed", "threads", "on_error", "max_skipped") if name in options}
    clock = options.get("clock", 0.0)
    clock = clock[0] if isinstance(clock, list) and clock else clock
    return Loader(task, batch_size=batch_size, shuffle=False, clock=clock, rank=0, world_size=1, **kept, **more)
