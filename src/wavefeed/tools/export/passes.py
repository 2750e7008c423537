"""One ordered pass over a task, in runs of batches that an engine shares out."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from wavefeed.engine.job import Batch, Request
from wavefeed.errors import Problem
from wavefeed.loader.loader import Loader, feed_of
from wavefeed.system.engines import Engine
from wavefeed.system.threads import Result
from wavefeed.tasks.task import Task

Finished = TypeVar("Finished")


def ordered_pass(
    task: Task,
    options: dict[str, Any],
    engine: Engine,
    *,
    batch_size: int,
    run_batches: int,
    finish: Callable[[Batch], Finished],
    collect: Callable[[int, Iterator[Finished]], Result],
) -> Iterator[Result]:
    """What `collect` makes of each run, given its number and its finished batches.

    The recipe's seed and its handling of errors hold, and schedules stay at its first clock.
    """
    kept = {name: options[name] for name in ("seed", "threads", "on_error", "max_skipped") if name in options}
    clock = options.get("clock", 0.0)
    clock = clock[0] if isinstance(clock, list) and clock else clock
    loader = Loader(task, batch_size=batch_size, shuffle=False, clock=clock, rank=0, world_size=1, **kept)
    feed = feed_of(loader)
    stream = replace(feed.stream, request=Request(plain=True))
    threads = feed.threads

    def finished(problems: list[Problem], number: int) -> Finished:
        made = stream.make(number)
        problems += made.problems.values()
        return finish(made.batch)

    def work(run: range) -> tuple[Result, list[Problem]]:
        problems: list[Problem] = []
        with engine.within_job(functools.partial(finished, problems), run, threads=threads) as batches:
            return collect(run.start // run_batches, batches), problems

    with contextlib.closing(engine.runs(work, len(loader), run_batches)) as results:
        for result, problems in results:
            feed.book(sorted(problems, key=str))
            yield result
