"""One batch in the making: its examples, its dice, and its records of time and draws."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.row_kernels import RowCall
from wavefeed.dsp.spans import Spans
from wavefeed.errors import Problem, WavefeedError
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError

Batch = dict[str, Any]


class BadExamplesError(WavefeedError):
    """Examples that cannot be read, by their numbers. The loader may put others in their place."""

    def __init__(self, problems: dict[int, Problem]) -> None:
        super().__init__(f'{next(iter(problems.values()))} To leave bad items out, give the loader on_error="skip".')
        self.problems = problems


class NotFiniteError(WavefeedError):
    """It names no clip yet."""


class Request(NamedTuple):
    """How the preview and exports ask for a batch. No request changes which samples are read, or any draw."""

    effects: bool = True
    audio: bool = False  # Also give the samples that the features came from.
    plain: bool = False  # Our own keys and exact times, whatever format the task was asked for.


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
    """With an `explanation` (a dict for each row), stages note in it what they read and drew."""

    dice: Dice  # Weights can bring an example up twice in a pass, so its `examples` number each such use apart.
    examples: Integers
    repeat: Flags
    buffers: Buffers
    explanation: list[dict[str, Any]] | None = None
    device: Any = None  # Where stages run if they can. None is the host.
    request: Request = field(default_factory=Request)
    batch_tokens: int | None = None
    checks_each_stage: bool = False  # Slow: for finding where a NaN came from.
    finite_rows: list[Any] = field(default_factory=list)  # Flags for each array that goes into the batch.
    tally: Tally = field(default_factory=Tally)
    _located: dict[int, tuple[Cuts, Spans]] = field(default_factory=dict)
    _queued: dict[RowCall, str] = field(default_factory=dict)
    _lap_start: float = field(default_factory=time.perf_counter)

    def reorder(self, order: Integers) -> None:
        self.dice = replace(self.dice, examples=self.dice.examples[order])
        self.examples, self.repeat = self.examples[order], self.repeat[order]

    @contextlib.contextmanager
    def repeated(self, times: int, label: str | None = None) -> Iterator[None]:
        """Meanwhile each row is this many in a run. With a `label` they have draws of their own, which it names."""
        dice, examples, explanation = self.dice, self.examples, self.explanation
        if times == 1:
            yield
            return
        uses = times * dice.examples[:, None] + np.arange(times) if label else np.repeat(dice.examples, times)
        self.dice, self.examples = replace(dice, examples=uses.ravel()), np.repeat(examples, times)
        self.explanation = copies = explanation and [{"effects": []} for _ in self.examples]
        yield
        self.dice, self.examples, self.explanation = dice, examples, explanation
        for place, notes in enumerate(explanation or ()):
            for number, copy in enumerate((copies or [])[place * times :][: times if label else 1]):
                name = {label: number} if label else {}
                notes["effects"] += [each | name for each in copy.pop("effects")]
                if copy:
                    notes.setdefault("reads", []).append(name | copy)

    def locate(self, reader: ClipReader, cuts: Cuts, places: Integers | slice = slice(None)) -> Spans:
        """Where the cuts lie in memory, decoded only once. `places` says which rows of the batch they are for."""
        if id(cuts) not in self._located:
            try:
                self._located[id(cuts)] = cuts, reader.locate(cuts, self.buffers)
            except BadRowsError as error:
                examples = self.examples[places].tolist()
                raise BadExamplesError({examples[at]: problem for at, problem in error.problems.items()}) from None
        return self._located[id(cuts)][1]

    def require_finite(self) -> None:
        """Ask it last, since it waits for the device. PyTorch's `meta` device holds no values."""
        if not all(getattr(flags, "is_meta", False) or flags.all() for flags in self.finite_rows):
            raise NotFiniteError("A batch had NaN or infinity. Check any effect that has randomness of its own.")

    def note(self, facts_of: Callable[[int], dict[str, Any]]) -> None:
        """Add to the explanation of each row, given its place in the batch."""
        for place, notes in enumerate(self.explanation or ()):
            notes |= facts_of(place)

    def lap(self, stage: str, queued: Iterable[RowCall] = ()) -> None:
        """Book the time since the last lap to a stage. The calls that it has `queued` are booked to it as they run."""
        start, self._lap_start = self._lap_start, time.perf_counter()
        seconds = self.tally.stage_seconds
        seconds[stage] += self._lap_start - start
        for call in queued:
            self._queued.setdefault(call, stage)
        for call, owner in self._queued.items():
            seconds[owner] += call.seconds
            seconds[stage] -= call.seconds
            call.seconds = 0.0
