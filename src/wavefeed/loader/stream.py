"""Batch k of the one global stream, as a pure function of k."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed.dsp.buffers import Buffers
from wavefeed.errors import Problem, WavefeedError
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.plan import Plan
from wavefeed.stores.shards import Download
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
        uses, repeat, count = self.plan.uses(slot), np.full(slot.count, filler), len(self.task)
        stand_ins = self.plan.stand_ins(slot)
        problems: dict[int, Problem] = {}
        while True:
            explanation: Any = [{"clock": clock, "effects": []} for _ in uses] if explain else None
            dice = Dice((self.seed, slot.data_pass), uses, clock)
            job = Job(dice, uses % count, repeat, self.buffers, explanation, device)
            try:
                return Made(self.task._make(job), problems, job.tally, explanation)
            except BadExamplesError as error:
                if self.max_skipped is None:
                    raise WavefeedError(str(error)) from None
                problems |= error.problems
            self.check_losses(list(problems.values()))
            for place in np.flatnonzero(np.isin(uses % count, list(problems))):
                stand_in = next((use for use in stand_ins if use % count not in problems), None)
                readable = [use for use in uses.tolist() if use % count not in problems]
                if stand_in is None and not readable:
                    raise WavefeedError(
                        f"No example of this length can be read to stand in for {problems[uses[place] % count]}"
                    )
                uses[place], repeat[place] = readable[0] if stand_in is None else stand_in, True

    def downloads(self, number: int) -> list[Download]:
        slot = self.plan.slot(number)
        dice = Dice((self.seed, slot.data_pass), self.plan.uses(slot), 0.0)
        return self.task._clips.downloads(self.task._rows_read(dice))

    def check_losses(self, problems: list[Problem]) -> None:
        if (lost := self.task._losses(problems)) > (self.max_skipped or 0) * len(self.task):
            raise WavefeedError(
                f"{lost} of {len(self.task)} examples are unreadable, which is over max_skipped="
                f"{self.max_skipped:g}. Mend them or raise that share. The latest: {problems[-1]}"
            )
