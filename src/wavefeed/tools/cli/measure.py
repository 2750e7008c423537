"""Streaming a loader to see what it gives and how fast."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from wavefeed.loader.loader import Loader, feed_of
from wavefeed.system.progress import progress_bar


def measure(loader: Loader, batches: int | None) -> dict[str, Any]:
    """Stream one epoch, or that many batches over as many epochs as it takes."""
    total = batches or len(loader)
    first = loader.batch(0)  # Untimed, since it loads or compiles the kernels.
    items = first.items() if isinstance(first, Mapping) else ()  # A transform may give anything.
    shapes = {key: [len(value)] if isinstance(value, list) else list(np.shape(value)) for key, value in items}
    feed_of(loader).take_tally()
    done = rows = 0
    with progress_bar("Streaming") as progress:
        started = time.perf_counter()
        while done < total:
            for _ in zip(range(total - done), loader, strict=False):
                done, rows = done + 1, rows + len(feed_of(loader).latest_repeat)
                progress(done, total)
        wall_seconds = time.perf_counter() - started
    tally = feed_of(loader).take_tally()
    return {
        "batches": done,
        "rows": rows,
        "audio_seconds": tally.audio_seconds,
        "wall_seconds": wall_seconds,
        "times_real_time": tally.audio_seconds / wall_seconds,
        "padding_share": tally.padding_share,
        "stage_seconds": dict(tally.stage_seconds),
        "skipped": [str(problem) for problem in loader.problems],
        "first_batch": shapes,
    }


def report(result: dict[str, Any]) -> list[str]:
    busy_seconds = sum(result["stage_seconds"].values())
    return [
        "First batch:",
        *(f"  {key:<26}{' x '.join(map(str, shape))}" for key, shape in result["first_batch"].items()),
        "Time per batch, on its thread:",
        *(
            f"  {stage:<26}{1000 * seconds / result['batches']:8.2f} ms {seconds / busy_seconds:5.0%}"
            for stage, seconds in result["stage_seconds"].items()
        ),
        f"{result['batches']} batches, {result['rows']:,} rows and {result['audio_seconds']:,.0f} s of audio "
        f"in {result['wall_seconds']:.2f} s; {len(result['skipped'])} skipped",
        f"Speed: {result['times_real_time']:,.0f} times real time",
        f"Padding: {result['padding_share']:.1%}",
    ]
