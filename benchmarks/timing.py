"""Interleaved timing, so that a machine's slow spells fall on both sides."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import torch

RUNS = 5


@contextlib.contextmanager
def cores(count: int) -> Iterator[None]:
    """Hold this thread, and the threads and processes that it starts, to `count` cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    torch.set_num_threads(1)  # Clips in parallel are faster than each clip in parallel.
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def median_seconds(
    contenders: dict[str, Callable[[], object]], before: Callable[[str], object] = str
) -> dict[str, float]:
    """Each contender's median wall time over RUNS runs in turn, after one untimed run. `before` is not timed."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + RUNS):
        for name, contender in contenders.items():
            before(name)
            started = time.perf_counter()
            contender()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)
