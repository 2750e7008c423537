"""What the loader asks of a task."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.augment.chain import Step
from wavefeed.augment.effect import Drawn
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.errors import Problem, WavefeedError
from wavefeed.extras import is_tensor
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.order import Order
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips

Batch = dict[str, Any]


class BadExamplesError(WavefeedError):
    """Examples that cannot be read, by their numbers. The loader may put others in their place."""

    def __init__(self, problems: dict[int, Problem]) -> None:
        super().__init__(f'{next(iter(problems.values()))} To leave bad items out, give the loader on_error="skip".')
        self.problems = problems


@dataclass
class Tally:
    """What making batches produced and cost."""

    audio_seconds: float = 0.0
    true_steps: int = 0  # Frames or samples in the batches, without and with padding.
    padded_steps: int = 0
    stage_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def padding_share(self) -> float:
        return 1 - self.true_steps / self.padded_steps

    def add(self, other: "Tally") -> None:
        self.audio_seconds += other.audio_seconds
        self.true_steps += other.true_steps
        self.padded_steps += other.padded_steps
        for stage, seconds in other.stage_seconds.items():
            self.stage_seconds[stage] += seconds


@dataclass
class Job:
    """One batch in the making. With an `explanation` (a dict for each row), stages note in it what they drew."""

    dice: Dice  # Keyed by use, since weights can bring an example up several times in a pass.
    examples: Integers
    repeat: Flags
    buffers: Buffers
    explanation: list[dict[str, Any]] | None
    device: Any = None  # Where the stages that suit one run.
    batch: Batch = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    _lap_start: float = field(default_factory=time.perf_counter)

    def lap(self, stage: str) -> None:
        """Book the time since the last lap to a stage."""
        start, self._lap_start = self._lap_start, time.perf_counter()
        self.tally.stage_seconds[stage] += self._lap_start - start

    def note_draws(self, step: Step, drawn: Drawn, rate: float, **place: int | str) -> None:
        for row, notes in enumerate(self.explanation or ()):
            notes["effects"].append(step.explain(drawn, row, rate) | place)


class Stage(NamedTuple):
    """`run` takes tensors too if `suits_device` says so, given the sample rate."""

    name: str
    run: Callable[[Rows, Job], Rows]
    suits_device: Callable[[float], bool] = lambda rate: True


def effect_stage(step: Step, *, scope: tuple[int | str, ...] = (), **place: int | str) -> Stage:
    """Signals of one example, such as its stems, draw apart by `scope` and are told apart by `place`."""

    def run(rows: Rows, job: Job) -> Rows:
        if step.effect._keeps_token_count:
            rows = replace(rows, token_counts=job.batch.get("token_lengths", 0))
        drawn = step.draw(job.dice.within(*scope), rows)
        if is_tensor(rows.values):
            from wavefeed.augment.on_device import apply_on_device

            result = apply_on_device(step.effect, rows, drawn)
        else:
            result = step.effect.apply(rows, drawn)
        job.note_draws(step, drawn, rows.rate, **place)
        return result

    def suits(rate: float) -> bool:
        from wavefeed.augment.on_device import suits_device

        return suits_device(step.effect, rate)

    return Stage(step.effect.name, run, suits)


def host_stages(stages: Sequence[Stage], rate: float, job: Job) -> int:
    """How many run on the host: all up to the last that needs it, so that one upload is enough."""
    if job.device is None:
        return len(stages)
    return max((number for number, stage in enumerate(stages, 1) if not stage.suits_device(rate)), default=0)


def run_stages(stages: Sequence[Stage], rows: Rows, job: Job) -> Rows:
    first_on_device = host_stages(stages, rows.rate, job)
    for number, stage in enumerate(stages):
        if number == first_on_device and not is_tensor(rows.values):
            from wavefeed.gpu.transfers import uploaded

            rows = uploaded(rows, job.device)
            job.lap("upload")
        rows = stage.run(rows, job)
        job.lap(f"{stage.name} on {job.device.type}" if is_tensor(rows.values) else stage.name)
    return rows


def padded(rows: Rows, width: int, fill: float) -> Rows:
    if not is_tensor(rows.values):
        return rows.padded(width, fill)
    from wavefeed.gpu import transfers

    return transfers.padded(rows, width, fill)


class Units(NamedTuple):
    """The clips, tracks or runs of notes that examples are cut from, which is what weights and shards apply to.

    Attributes:
        rows: Each unit's row among the task's clips, unless they are the same.
        windows: Each unit's examples, unless it is one.
        pool: Their name, if the task draws from several sets of units.
        shard_rows: The row whose shard each counts as being in, unless they are the same.
        remixed: Whether an example takes from several units.
    """

    rows: Integers | None = None
    windows: Windows | None = None
    pool: str = ""
    shard_rows: Integers | None = None
    remixed: bool = False


class Task(ABC):
    """Says which examples exist, numbered from 0, and how a batch of them is made."""

    _rows_multiple = 1  # What a batch's rows must be a multiple of.
    _reads_shards = True  # Rather than holding everything in memory.
    _clips: Clips

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stages"}  # Closures do not pickle.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _make(self, job: Job) -> Batch:
        """The batch of `job.examples`: a pure function of the job, safe to call from many threads."""

    def _arranged(self, order_of: Callable[[Units], Order]) -> tuple["Task", Units | None]:
        """The units to plan by. A task that draws from several pools returns a copy with an order for each instead."""
        return self, Units()

    def _rows_read(self, dice: Dice) -> Integers:
        """The clips that a batch is going to need."""
        return dice.examples % len(self)

    @abstractmethod
    def _previewed(self, *, effects: bool) -> "Task":
        """A copy with the same rows and draws, whose batches also hold any audio that there is to hear."""

    @abstractmethod
    def _longest_seconds(self) -> Reals:
        """The most room that each example can take in a batch, or one figure for all."""

    @abstractmethod
    def _describe(self, example: int) -> str:
        """An example's name in messages."""

    def _losses(self, problems: Collection[Problem]) -> int:
        """How many examples these problems cost."""
        return len(problems)

    @abstractmethod
    def _scheduled(self) -> list[str]:
        """The effects that need a clock."""

    @abstractmethod
    def _fingerprint(self) -> dict[str, Any]:
        """Plain data on all that shapes batches. Options at their defaults are left out, so that more can be added."""
