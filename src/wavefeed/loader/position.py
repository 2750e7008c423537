"""Where a loader stands, and where the next loop over it begins."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from wavefeed.errors import WavefeedError
from wavefeed.sampling.rest import ResumedPlan


class Detour(NamedTuple):
    """How the stream goes on after the batch options changed in the middle of a pass.

    Attributes:
        legs: As plain data, the options that this pass had before, and how many batches each gave.
        outlasts_epoch: Whether passes run on across epochs, so that all later batches have moved.
    """

    plan: ResumedPlan
    legs: list[dict[str, Any]]
    outlasts_epoch: bool


class Place(NamedTuple):
    epoch: int
    cursor: int  # How many of the epoch's batches all ranks together have taken.
    detour: Detour | None = None


_BEGINNING = Place(0, 0)


@dataclass
class Position:
    """A loop that stops early is continued by the next one, unless it was a peek or the loader does not shuffle.

    A peek is a loop of one step. Ranks must agree even if only one of them peeked, so the next loop takes that step
    again. Several such loops in a row are no peeks, but training by `next(iter(loader))`.

    Attributes:
        place: After the last batch that was handed out.
    """

    epoch_batches: int
    is_shuffled: bool
    place: Place = _BEGINNING
    _next_start: Place | None = None  # Set by a move or a peek.
    _loaded: Place | None = None  # A state's place, until a loop has gone on from there.
    _has_peeked: bool = False
    _loop_steps: int = 0  # Of the latest loop that was no peek.
    _loops: int = 0
    _stepping_loop: int = 0  # The number of the loop that took the latest step.
    _changes: int = 0  # Counts what running loops must not miss: moves, and loops that reached their epoch's end.
    _was_moved: bool = False  # Whether the latest of those was a move.

    def load(self, place: Place) -> None:
        self._move(place)
        self._loaded = place

    def set_epoch(self, epoch: int) -> None:
        """Trainers set the epoch after they load a state, so that must not undo it."""
        if self._loaded and self._loaded.epoch != epoch:
            self._loaded = None
        start = self._loaded or self.start_of(epoch)
        if epoch != self.place.epoch:
            self._move(start)
        self._next_start = start
        self._has_peeked = False

    def start_of(self, epoch: int) -> Place:
        detour = self.place.detour
        is_on_detour = detour and detour.outlasts_epoch and epoch * self.epoch_batches >= detour.plan.first
        return Place(epoch, 0, detour if is_on_detour else None)

    def forget_peek(self) -> None:
        if self._has_peeked and self._next_start:
            self._move(self._next_start)

    def begin(self, world_size: int) -> "Loop":
        self._loops += 1
        return Loop(self._start(world_size), self._loops, self._changes)

    def step(self, loop: "Loop", world_size: int) -> None:
        """Note that the loop hands out a batch."""
        epoch = loop.place.epoch
        cursor = loop.place.cursor + world_size
        loop.steps += 1
        if loop.steps == 1 and not self._has_peeked:
            self._next_start = loop.place
        else:
            self._count(loop)
        self._has_peeked = loop.steps == 1
        self._stepping_loop = loop.number
        is_within = cursor < self.epoch_batches
        self.place = loop.place = loop.place._replace(cursor=cursor) if is_within else self.start_of(epoch + 1)

    def has_left(self, loop: "Loop") -> bool:
        """Whether the position was moved since the loop's last step. It raises if other loops have got in its way."""
        if loop.changes != self._changes and not self._was_moved:
            raise WavefeedError(f"Another loop has finished epoch {loop.place.epoch} meanwhile. Call iter() anew.")
        if loop.changes == self._changes and self._stepping_loop < loop.number:
            raise WavefeedError(
                "Two loops take turns on one loader, so they would get the same batches. Take all batches from one "
                "iterator, or give the other loop a loader of its own, with another seed."
            )
        return loop.changes != self._changes

    def finish(self, loop: "Loop") -> None:
        """Note that the loop was asked for more than its epoch has, which no peek is."""
        if loop.changes == self._changes and self._stepping_loop == loop.number:
            self._count(loop)
            self._has_peeked = False
            self._changes += 1
            self._was_moved = False

    def _start(self, world_size: int) -> Place:
        if self._next_start:
            return self._next_start
        epoch, cursor, _ = self.place
        if not self.is_shuffled:
            return self.start_of(epoch)
        # A loop of a set length, as in zip(short, long), would be cut short by the epoch's end.
        steps_left = len(range(cursor, self.epoch_batches, world_size))
        return self.start_of(epoch + 1) if cursor and steps_left < self._loop_steps else self.place

    def _count(self, loop: "Loop") -> None:
        self._next_start = self._loaded = None
        self._loop_steps = loop.steps

    def _move(self, place: Place) -> None:
        self.place = self._next_start = place
        self._has_peeked = False
        self._changes += 1
        self._was_moved = True


@dataclass
class Loop:
    """One iterator over a loader. It keeps its own place, so that a peek from inside it does not disturb it."""

    place: Place
    number: int
    changes: int  # The position's count of them when it began.
    steps: int = 0
