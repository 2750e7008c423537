"""One batch in the making: its examples, its dice, what its fields have made, and its records of time and draws."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.row_kernels import RowCall
from wavefeed.engine.numbering import Numbering
from wavefeed.errors import Problem, WavefeedError
from wavefeed.sampling.buckets import Neighbours
from wavefeed.sampling.keys import Dice

Batch = dict[str, Any]
Result = TypeVar("Result")


class BadExamplesError(WavefeedError):
    """Examples that cannot be read, by their numbers. The loader may put others in their place."""

    def __init__(self, problems: dict[int, Problem]) -> None:
        super().__init__(f'{next(iter(problems.values()))} To leave bad items out, give the loader on_error="skip".')
        self.problems = problems


class NotFiniteError(WavefeedError):
    """A finished batch has NaN or infinity. The loader then makes it again, to find the clip and the stage."""


class Request(NamedTuple):
    """How the preview and exports ask for a batch. No request changes which samples are read, or any draw."""

    effects: bool = True
    plain: bool = False  # Each field's key has a list of unpadded values, with exact times and natural levels.


@dataclass
class Tally:
    """What making batches produced and cost."""

    audio_seconds: float = 0.0
    true_steps: int = 0  # Frames or samples in the batches, without and with padding.
    padded_steps: int = 0
    stage_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def padding_share(self) -> float:
        return 1 - self.true_steps / self.padded_steps if self.padded_steps else 0.0

    def add(self, other: "Tally") -> None:
        self.audio_seconds += other.audio_seconds
        self.true_steps += other.true_steps
        self.padded_steps += other.padded_steps
        for stage, seconds in other.stage_seconds.items():
            self.stage_seconds[stage] += seconds


@dataclass
class _Stopwatch:
    lap_start: float = field(default_factory=time.perf_counter)
    queued: dict[RowCall, str] = field(default_factory=dict)


@dataclass
class Job:
    """All that a batch depends on.

    Attributes:
        dice: Weights can bring an example up twice in a pass, so its `examples` number each such use apart.
        neighbours: The clips that others are drawn from, if not all.
        explanation: A dict for each example, in which stages note what they read and drew.
        device: Where stages run if they can. None is the host.
        follows_time: Whether some field needs the time maps.
        checks_each_stage: Slow: for finding where a NaN came from.
        finite_rows: Flags for each array that goes into the batch.
        salts: By a field's scope, a number for each row that gives it other draws. Only `copies` have any.
        last_checks: They raise if what was read is damaged. Packs are checked as they are read, so these come last.
    """

    dice: Dice
    repeat: Flags
    numbering: Numbering
    buffers: Buffers
    neighbours: Neighbours | None = None
    explanation: list[dict[str, Any]] | None = None
    device: Any = None
    request: Request = field(default_factory=Request)
    batch_tokens: int | None = None
    follows_time: bool = True
    checks_each_stage: bool = False
    salts: dict[Any, Integers] = field(default_factory=dict)
    finite_rows: list[Any] = field(init=False, default_factory=list)
    last_checks: list[Callable[[], None]] = field(init=False, default_factory=list)
    tally: Tally = field(init=False, default_factory=Tally)
    _results: dict[object, Any] = field(init=False, default_factory=dict)
    _copies: list["Job"] = field(init=False, default_factory=list)
    _stopwatch: _Stopwatch = field(init=False, default_factory=_Stopwatch)

    @cached_property
    def examples(self) -> Integers:
        return self.dice.examples % self.numbering.examples

    @cached_property
    def located(self) -> tuple[Integers, Integers]:
        """Each example's clip, and which of that clip's windows it is."""
        return self.numbering.locate(self.examples)

    def once(self, make: Callable[["Job"], Result]) -> Result:
        """What a field's method gives for this batch. However many fields ask, it runs once."""
        if make not in self._results:
            self._results[make] = make(self)
        result: Result = self._results[make]
        return result

    def copies(self, places: Integers, salts: Integers, scopes: Iterable[Any]) -> "Job":
        """A job whose rows are these of ours again. The fields in `scopes` draw anew wherever the salt is not 0."""
        dice = replace(self.dice, examples=self.dice.examples[places])
        twin = replace(self, dice=dice, repeat=self.repeat[places], buffers=self.buffers.of("copies"), device=None)
        twin.explanation = self.explanation and [self.explanation[place] for place in places]
        twin.salts = {scope: earlier[places] for scope, earlier in self.salts.items()}
        twin.salts |= {scope: twin.salts.get(scope, 0) + salts for scope in scopes}
        twin.finite_rows, twin.tally, twin._stopwatch = self.finite_rows, self.tally, self._stopwatch
        self._copies.append(twin)
        return twin

    def close(self) -> None:
        """Call it even after an error, which damage may have caused.

        Results refer back to the job, so without this their buffers would wait for the garbage collector.
        """
        self._results.clear()
        checks = [*self.last_checks, *(twin.close for twin in self._copies)]
        self.last_checks, self._copies = [], []
        for check in checks:
            check()

    def bad_examples(self, problems: dict[int, Problem], places: Integers) -> BadExamplesError:
        """`problems` are those of rows, and `places` has the place in the batch of each row's example."""
        return BadExamplesError({int(self.examples[places[row]]): problem for row, problem in problems.items()})

    def require_finite(self) -> None:
        """Ask it last, since it waits for the device. PyTorch's `meta` device holds no values."""
        if not all(getattr(flags, "is_meta", False) or flags.all() for flags in self.finite_rows):
            raise NotFiniteError("A batch had NaN or infinity. Check any effect that has randomness of its own.")

    def note(self, facts_of: Callable[[int], dict[str, Any]]) -> None:
        """Add to the explanation of each example, given its place in the batch."""
        for place, notes in enumerate(self.explanation or ()):
            notes |= facts_of(place)

    def lap(self, stage: str, queued: Iterable[RowCall] = ()) -> None:
        """Book the time since the last lap to a stage. The calls that it has `queued` are booked to it as they run."""
        watch = self._stopwatch
        seconds = self.tally.stage_seconds
        start = watch.lap_start
        watch.lap_start = time.perf_counter()
        seconds[stage] += watch.lap_start - start
        for call in queued:
            watch.queued.setdefault(call, stage)
        for call, owner in watch.queued.items():
            seconds[owner] += call.seconds
            seconds[stage] -= call.seconds
            call.seconds = 0.0
