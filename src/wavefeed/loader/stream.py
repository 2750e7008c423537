"""Batch k of the one global stream, as a pure function of k."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed.dsp.buffers import Buffers
from wavefeed.errors import Problem, WavefeedError
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.plan import Buckets, Plan
from wavefeed.tasks.task import BadExamplesError, Batch, Job, Tally, Task


@dataclass
class Made:
    """A batch, with the examples that were skipped on the way."""

    batch: Batch
    problems: dict[int, Problem]
    tally: Tally
    explanation: list[dict[str, Any]] | None
    receive: Callable[[Any], None] | None = None  # Makes the batch safe to use on the calling thread's CUDA stream.


@dataclass(frozen=True)
class Stream:
    """The clock moves from `clock[0]` to `clock[1]` over `clock_batches`. With no `max_skipped`, bad examples raise."""

    task: Task
    plan: Plan
    seed: int
    clock: tuple[float, float]
    clock_batches: int | None
    max_skipped: float | None
    buffers: Buffers

    def make(self, number: int, *, filler: bool = False, explain: bool = False, device: Any = None) -> Made:
        start, end = self.clock
        clock = start + (end - start) * min(1.0, number / self.clock_batches) if self.clock_batches else start
        slot = self.plan.slot(number)
        examples, repeat = self.plan.examples(slot), np.full(slot.count, filler)
        stand_ins = self.plan.stand_ins(slot)
        problems: dict[int, Problem] = {}
        while True:
            explanation: Any = [{"clock": clock, "effects": []} for _ in examples] if explain else None
            job = Job(Dice((self.seed, slot.data_pass), examples, clock), repeat, self.buffers, explanation, device)
            try:
                return Made(self.task._make(job), problems, job.tally, explanation)
            except BadExamplesError as error:
                if self.max_skipped is None:
                    raise WavefeedError(str(error)) from None
                problems |= error.problems
            self.check_losses(list(problems.values()))
            for place in np.flatnonzero(np.isin(examples, list(problems))):
                stand_in = next((example for example in stand_ins if example not in problems), None)
                readable = [example for example in examples.tolist() if example not in problems]
                if stand_in is None and not readable:
                    raise WavefeedError(
                        f"No example of this length can be read to stand in for {problems[examples[place]]}"
                    )
                examples[place], repeat[place] = readable[0] if stand_in is None else stand_in, True

    def check_losses(self, problems: list[Problem]) -> None:
        if (lost := self.task._losses(problems)) > (self.max_skipped or 0) * len(self.task):
            raise WavefeedError(
                f"{lost} of {len(self.task)} examples are unreadable, which is over max_skipped="
                f"{self.max_skipped:g}. Mend them or raise that share. The latest: {problems[-1]}"
            )


def buckets_for(task: Task, batch_size: int | None, batch_seconds: float | None, drop_last: bool) -> Buckets:
    if batch_seconds is None:
        if batch_size is None:
            raise WavefeedError("The loader needs batch_size, batch_seconds or both.")
        return Buckets([0, len(task)], [batch_size])
    seconds = task._longest_seconds()
    if seconds.max() > batch_seconds:
        raise WavefeedError(
            f"{task._describe(int(seconds.argmax()))}: can take {seconds.max():.2f} s, more than "
            f"batch_seconds={batch_seconds:g}. Raise that, or leave long clips out with max_seconds."
        )
    if len(seconds) < len(task):
        return Buckets([0, len(task)], [min(int(batch_seconds / seconds[0] + 1e-9), batch_size or len(task))])
    return Buckets.by_length(seconds, batch_seconds, batch_size, drop_last)
