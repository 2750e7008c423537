"""Batch k of the one global stream, as a pure function of k."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.engine.job import BadExamplesError, Batch, Job, NotFiniteError, Request, Tally
from wavefeed.errors import Problem, WavefeedError, warn
from wavefeed.loader.placement import default_threads, rank_and_world
from wavefeed.sampling.buckets import Neighbours
from wavefeed.sampling.keys import Dice, key_of
from wavefeed.sampling.plan import Plan, Slot
from wavefeed.stores.shards import Download
from wavefeed.tasks.examples import Examples


@dataclass
class MadeBatch:
    """A batch, with the examples that were skipped on the way."""

    batch: Batch
    problems: dict[int, Problem]
    repeat: Flags  # Kept apart from the batch, which a `transform` may turn into anything.
    tally: Tally
    explanation: list[dict[str, Any]] | None
    key: int  # Seeds the generator of a `transform`.
    receive: Callable[[Any], None] | None = None  # Makes the batch safe to use on the calling thread's CUDA stream.


@dataclass(frozen=True)
class Stream:
    """The clock moves from `clock[0]` to `clock[1]` over `clock_batches`. With no `max_skipped`, bad examples raise."""

    task: Examples
    plan: Plan
    seed: int
    clock: tuple[float, float]
    clock_batches: int | None
    max_skipped: float | None
    buffers: Buffers
    batch_tokens: int | None = None
    neighbours: Sequence[Neighbours] = ()
    request: Request = field(default_factory=Request)

    def make(self, number: int, *, filler: bool = False, explain: bool = False, device: Any = None) -> MadeBatch:
        start, end = self.clock
        clock = start + (end - start) * min(1.0, number / self.clock_batches) if self.clock_batches else start
        slot = self.plan.slot(number)
        uses = self.plan.uses(slot)
        count = len(self.task)
        repeat = self.plan.repeats(slot) | filler
        stand_ins = self.plan.stand_ins(slot)
        key = key_of(self.seed, slot.data_pass, "transform", slot.bucket, slot.first)
        problems: dict[int, Problem] = {}
        while True:
            try:
                job = self._job(slot, uses, repeat, clock, device)
                if (order := self.task._row_order(job)) is not None:
                    job = self._job(slot, uses[order], repeat[order], clock, device)
                job.explanation = [{"clock": clock, "effects": []} for _ in uses] if explain else None
                batch = self._finite(job)
                job.lap("collate")
                return MadeBatch(batch, problems, job.repeat, job.tally, job.explanation, key)
            except BadExamplesError as error:
                if self.max_skipped is None:
                    raise WavefeedError(str(error)) from None
                problems |= error.problems
            self.check_losses(list(problems.values()))
            for place in np.flatnonzero(np.isin(uses % count, list(problems))):
                stand_in = next((use for use in stand_ins[place] if use % count not in problems), None)
                readable = [use for use in uses.tolist() if use % count not in problems]
                if stand_in is None and not readable:
                    raise WavefeedError(
                        f"No example of this length can be read to stand in for {problems[uses[place] % count]}"
                    )
                uses[place], repeat[place] = readable[0] if stand_in is None else stand_in, True

    def downloads(self, number: int) -> list[Download]:
        slot = self.plan.slot(number)
        return self.task._downloads(self._job(slot, self.plan.uses(slot), self.plan.repeats(slot), 0.0, None))

    def _job(self, slot: Slot, uses: Integers, repeat: Flags, clock: float, device: Any) -> Job:
        return Job(
            Dice((self.seed, slot.data_pass), uses, clock),
            repeat.copy(),
            self.task._numbering,
            self.buffers,
            self.neighbours[slot.bucket] if self.neighbours else None,
            device=device,
            request=self.request,
            batch_tokens=self.batch_tokens,
        )

    def _finite(self, job: Job) -> Batch:
        """Only the finished arrays are checked. If one has a NaN, the same batch is made again to find its source."""
        try:
            with contextlib.closing(job):
                batch = self.task._make(job)
            job.require_finite()
        except MemoryError as error:
            raise WavefeedError("A batch does not fit in memory. Make it smaller, or its rows shorter.") from error
        except NotFiniteError:
            self.task._make(replace(job, explanation=None, checks_each_stage=True))
            raise
        return batch

    def check_losses(self, problems: list[Problem]) -> None:
        if (lost := self.task._numbering.losses(problems)) > (self.max_skipped or 0) * len(self.task):
            raise WavefeedError(
                f"{lost} of {len(self.task)} examples are unreadable, which is over max_skipped="
                f"{self.max_skipped:g}. Mend them or raise that share. The latest: {problems[-1]}"
            )


@dataclass
class LoaderParts:
    """What the preview, the exports, the commands and the trainers need of a loader."""

    stream: Stream
    epoch_batches: int
    given_threads: int | None
    batch_seconds: Callable[[], float]  # The most that a batch holds.
    rank: int | None
    world_size: int | None
    local_ranks: int | None = None  # On this host, if a trainer has told.
    waited_seconds: float = 0.0
    loop_seconds: float = 0.0
    problems: dict[Problem, None] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    cycles: int = 1  # Its epochs in one of Lightning's, which goes round a short loader beside a longer one.
    first_epoch: int = 0  # Its epoch when Lightning's is 0, if an earlier trainer has trained the model on it.
    gives_fillers: bool = True  # Lightning's `predict` needs none, and would return them as results.
    latest_repeat: Any = None  # The `repeat` of the batch that was handed out last.
    convert: Callable[[Any], Any] | None = None  # What a trainer wants done to each batch, after any `transform`.

    @property
    def threads(self) -> int:
        """By default it is decided anew for each loop, since trainers start their other ranks late."""
        if self.given_threads is not None:
            return self.given_threads
        return default_threads(self.batch_seconds, self.local_ranks)

    def rank_and_world(self) -> tuple[int, int]:
        return rank_and_world(self.rank, self.world_size)

    def epochs_within(self, trainers_epoch: int) -> range:
        first = self.first_epoch + trainers_epoch * self.cycles
        return range(first, first + self.cycles)

    def book(self, problems: Collection[Problem], tally: Tally | None = None) -> None:
        """Call it on the user's thread, so that the books do not depend on what was prefetched."""
        self.tally.add(tally or Tally())
        for problem in problems:
            if problem not in self.problems:
                self.problems[problem] = None
                warn("Skipped %s", problem)
        if problems:
            self.stream.check_losses(list(self.problems))

    def take_tally(self) -> Tally:
        """What the batches handed out since the last call held and cost."""
        tally = self.tally
        self.tally = Tally()
        return tally
