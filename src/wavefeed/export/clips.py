"""One ordered pass over a speech task, writing a file for each clip."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wavefeed.corpus.packing import Progress
from wavefeed.corpus.tables import unique_ids
from wavefeed.loader.loader import Loader
from wavefeed.tasks.speech import Speech
from wavefeed.tasks.task import Batch

_BATCH_SIZE = 8


def file_stems(task: Speech) -> dict[str, str]:
    """For each id a relative path, which cannot lead out of the output folder or break a list."""
    ids = task._clips.table["id"].to_pylist()
    safe = [re.sub(r'[\\|:*?"<>\x00-\x1f]', "_", name) for name in ids]
    stems = ["/".join(part if part.strip(". ") else "_" for part in name.split("/")) for name in safe]
    return dict(zip(ids, unique_ids(stems), strict=True))


def write_clips(
    task: Speech, loader_options: dict[str, Any], write: Callable[[Batch, int], Path], progress: Progress
) -> dict[str, Path]:
    """Call `write(batch, row)` for each clip, on the loader's threads. Returns each id's file.

    The recipe's seed and its handling of errors hold, and schedules stay at its first clock.
    """

    def write_batch(batch: Batch) -> dict[str, Path]:
        return {name: write(batch, row) for row, name in enumerate(batch["ids"]) if not batch["repeat"][row]}

    options = {
        name: loader_options[name] for name in ("seed", "threads", "on_error", "max_skipped") if name in loader_options
    }
    clock = loader_options.get("clock", 0.0)
    clock = clock[0] if isinstance(clock, list) and clock else clock
    files: dict[str, Path] = {}
    for written in Loader(
        task, batch_size=_BATCH_SIZE, shuffle=False, clock=clock, rank=0, world_size=1, transform=write_batch, **options
    ):
        files |= written
        progress(len(files), len(task))
    return files
