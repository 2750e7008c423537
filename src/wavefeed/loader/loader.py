"""Iterating over the stream: ranks, threads and the position."""

import contextlib
import copy
import functools
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NoReturn

from wavefeed import checks
from wavefeed.dsp.buffers import Buffers
from wavefeed.engine.job import Batch
from wavefeed.errors import OptionError, Problem, WavefeedError, warn
from wavefeed.loader import placement, second_compiler
from wavefeed.loader.detours import Planned
from wavefeed.loader.grouping import Grouping
from wavefeed.loader.placement import RankStep
from wavefeed.loader.planning import Planning
from wavefeed.loader.position import Place, Position
from wavefeed.loader.read_ahead import reading_ahead
from wavefeed.loader.state import States
from wavefeed.loader.stream import LoaderParts, MadeBatch, Stream
from wavefeed.loader.waiting import Waiting
from wavefeed.loader.weighting import Weighting
from wavefeed.sampling.keys import seeded, takes_rng
from wavefeed.stores.shards import Download
from wavefeed.system.forking import delaying_forks
from wavefeed.system.gate import Gate
from wavefeed.system.launchers import is_dataloader_worker
from wavefeed.system.threads import ordered_map
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.own_tasks import as_examples
from wavefeed.tasks.task import Task

_MOST_ON_DEVICE = 2  # Batches that wait there, beside the one that training has.


class _NoDatasetError(WavefeedError, AttributeError):
    def __str__(self) -> str:
        return (
            "A wavefeed Loader gives whole batches, so it is no dataset and needs no DataLoader. Iterate over it, "
            "or give it to wavefeed.huggingface.Trainer or Seq2SeqTrainer, or to wavefeed.accelerate.prepare."
        )


class Loader:
    """Batches of a task. Each is a pure function of the task, the seed, the batch options and its number.

    Args:
        batch_size: The most rows in a batch.
        batch_seconds: The most that rows × longest row may come to. Examples are then bucketed by length.
            With `collate="packed"` it bounds the sum of the rows.
        batch_tokens: The most that rows × longest transcript may come to.
        quadratic_seconds: A row of s seconds takes s + s²/`quadratic_seconds` of `batch_seconds`, as in attention.
        bucket_run: Each run of that many batches comes from one bucket, so that the ranks of a step get like lengths.
        seed: Decides the order and every value drawn.
        epochs: How many epochs the clock takes to run its course. It does not end iteration.
        clock: Where schedules start and end, from 0 to 1; one number fixes the clock.
        batches_per_epoch: Batches in an epoch, over all ranks. Passes over the data then run on across epochs.
        shuffle: With False, every pass over the data has the same order and the same augmentation. `shards`
            shuffles a few shards at a time, which suits remote storage.
        drop_last: Drop a pass's one short batch, or with `shards` each block's.
        threads: Threads that make batches; 0 works in the calling thread. By default this rank's cores.
        rank: This process's number. By default from `torch.distributed`, or from the launcher's variables.
        world_size: How many processes share the batches. By default found likewise.
        device: None gives NumPy arrays; `cpu` or `cuda` gives PyTorch tensors there.
        compute: Where the arithmetic runs: `host`, or in PyTorch on the `device`. `auto` means `host`.
        transform: A function of each finished batch, which runs last, on the loader's threads. It may take `rng`.
        on_error: `skip` lets the bucket's next example stand in for an unreadable one, which goes into `problems`.
        max_skipped: The share of the examples that may be skipped.
        weights: Each corpus's share of the examples, or with `weigh_by` a dict by that column's values. Or a column
            of numbers, in proportion to which each clip comes up.
        temperature: Shares in proportion to size^(1/temperature): 1 changes nothing, and more evens them out.
        weigh_by: Mix the values of this column, such as `language`, rather than the corpora. It may hold lists.
        shares_of: What those shares and sizes count: `examples`, or `seconds` of audio.
        oversample: How many times as long a pass is, each use with new draws. It fills batches from a few clips.
        block_shards: How many shards are shuffled together. By default a sixteenth of them, and at most 16.
        lanes: Deal the shards to this many lanes, which give batches in turn. If the world size divides it, a rank
            reads only its share of the shards.
        group_by: Make each batch of groups of rows with one value in this column, and no value twice.
        group_size: The rows of each group.
    """

    def __init__(
        self,
        task: Task,
        *,
        batch_size: int | None = None,
        batch_seconds: float | None = None,
        batch_tokens: int | None = None,
        quadratic_seconds: float | None = None,
        bucket_run: int | None = None,
        seed: int = 0,
        epochs: int | None = None,
        clock: float | tuple[float, float] = (0.0, 1.0),
        batches_per_epoch: int | None = None,
        shuffle: bool | str = True,
        drop_last: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        device: Any = None,
        compute: str = "auto",
        transform: Callable[..., Any] | None = None,
        on_error: str = "raise",
        max_skipped: float = 0.01,
        weights: Sequence[float] | Mapping[Any, float] | str | None = None,
        temperature: float | None = None,
        weigh_by: str | None = None,
        shares_of: str = "examples",
        oversample: int | None = None,
        block_shards: int | None = None,
        lanes: int | None = None,
        group_by: str | None = None,
        group_size: int | None = None,
    ) -> None:
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        if not isinstance(task, Task):
            raise WavefeedError(f"A loader takes a task, such as Speech(corpus), not {task!r}.")
        if transform is not None and not callable(transform):
            raise OptionError("transform", f"must be a function of the batch, not {transform!r}.")
        self._compute = checks.choice("compute", compute, ("auto", "host", "device"))
        if compute == "device" and device is None:
            raise OptionError('compute="device"', 'needs one. Give device="cuda".')
        planning = Planning(
            task=as_examples(task),
            seed=seed,
            batch_size=batch_size,
            batch_seconds=batch_seconds,
            batch_tokens=batch_tokens,
            quadratic_seconds=quadratic_seconds,
            bucket_run=bucket_run,
            batches_per_epoch=batches_per_epoch,
            shuffle=shuffle,
            drop_last=drop_last,
            block_shards=block_shards,
            lanes=lanes,
            weighting=Weighting(weights, temperature, weigh_by, shares_of, oversample),
            grouping=Grouping(group_by, group_size),
        )
        seed = planning.seed
        epochs = checks.optional_whole("epochs", epochs)
        clock = _checked_clock(clock, epochs, planning.task)
        max_skipped = checks.number("max_skipped", max_skipped, 0, 1)
        skipping = checks.choice("on_error", on_error, ("raise", "skip")) == "skip"
        threads = checks.optional_whole("threads", threads, 0)
        rank, world_size = checks.optional_whole("rank", rank, 0), checks.optional_whole("world_size", world_size)
        if rank is not None and world_size is not None:
            placement.rank_and_world(rank, world_size)
        self._device = device
        self._transform = transform
        self._seeds_transform = takes_rng(transform)

        second_compiler.start_if_cold(planning.task)
        planned = Planned(planning)
        plan, task, epoch_batches = planned.plan, planned.task, planned.epoch_batches
        clock_batches = epochs and epochs * epoch_batches
        buffers = Buffers(spares=4)
        most_skipped = max_skipped if skipping else None
        stream = Stream(
            task, plan, seed, clock, clock_batches, most_skipped, buffers, planning.batch_tokens, planning.neighbours
        )
        self._feed = LoaderParts(stream, epoch_batches, threads, planned.planning.most_batch_seconds, rank, world_size)
        length = {"batches_per_epoch": batches_per_epoch and epoch_batches, "clock": list(clock)}
        self._states = States(planned, task._described | planned.fingerprint | length)
        if planning.shuffle is True and task._clips.overflows_cache(with_optional=False):
            warn('The corpus is larger than the cache, so shards are fetched again and again. Set shuffle="shards".')
        self._reads_only_ranges = planning.shuffle is True and task._clips.overflows_cache(with_optional=True)
        self._is_a_workers_own = is_dataloader_worker() and rank is not None
        self._position = Position(epoch_batches, is_shuffled=bool(planning.shuffle))

    def __len__(self) -> int:
        """This rank's steps in a whole epoch, also after a resume."""
        return -(-self._feed.epoch_batches // self._feed.rank_and_world()[1])

    def __iter__(self) -> Iterator[Any]:
        """The rest of the epoch. After a loop that stopped early it goes on, or with `shuffle=False` starts again."""
        if is_dataloader_worker() and not self._is_a_workers_own:
            raise WavefeedError(
                "Each worker of a DataLoader would get the same batches from its copy of this loader, in every epoch. "
                "Iterate over the loader itself, which has its own threads, or set num_workers=0. To keep the workers, "
                "build a loader in each with its own rank and world_size, and call set_epoch."
            )
        return self._iterate()

    def __copy__(self) -> "Loader":
        """The copy has a position of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _position=copy.copy(self._position))
        return twin

    def __getitems__(self, indices: Any) -> NoReturn:
        """PyTorch's DataLoader asks for this first, if it is given a loader as its dataset."""
        raise _NoDatasetError

    @property
    def dataset(self) -> NoReturn:
        """Transformers and Accelerate ask for this to skip the batches before a checkpoint."""
        raise _NoDatasetError

    @property
    def epoch(self) -> int:
        """The epoch that the next batch belongs to, from 0."""
        return self._position.place.epoch

    @property
    def batch_sampler(self) -> SimpleNamespace:
        """Lightning expects one beside a `sampler`."""
        return SimpleNamespace(batch_size=self._states.fingerprint["batch_size"] or 1)

    @property
    def sampler(self) -> SimpleNamespace:
        """Where trainers look for `set_epoch`."""
        return SimpleNamespace(set_epoch=self._set_trainers_epoch)

    @property
    def problems(self) -> list[Problem]:
        """The examples that this rank has skipped so far."""
        return list(self._feed.problems)

    @property
    def waiting(self) -> Waiting:
        """How long loops have waited for batches: its `seconds`, their `share` of the time, and the `slowest_stage`."""
        return Waiting(self._feed.waited_seconds, self._feed.loop_seconds, dict(self._feed.tally.stage_seconds))

    def batch(self, k: int) -> Any:
        """Batch k of the global stream, made in the calling thread. The position does not move."""
        place = placement.Placement(self._device, self._compute)
        stream = self._stream_at(self._position.place)
        return self._handed_out(self._finished(stream, place, RankStep(checks.whole("k", k, 0), False)))

    def explain(self, k: int) -> list[dict[str, Any]]:
        """For each row of batch k: its `id`, where it was read, and every value that was drawn."""
        return self._stream_at(self._position.place).make(checks.whole("k", k, 0), explain=True).explanation or []

    def set_epoch(self, epoch: int) -> None:
        """Have the next loop begin at the start of this epoch, or at a state from it that has just been loaded."""
        self._position.set_epoch(checks.whole("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out, as plain data that is equal on all ranks."""
        return self._states.saved(self._position.place)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved position. After a change of batch sizes or weights, the examples not yet given follow."""
        self._position.load(self._states.restored(state_dict))

    def _set_trainers_epoch(self, epoch: int) -> None:
        epochs = self._feed.epochs_within(epoch)
        self.set_epoch(self.epoch if self.epoch in epochs else epochs.start)

    def _iterate(self) -> Generator[Any, None, None]:
        rank, world_size = self._feed.rank_and_world()
        place = placement.Placement(self._device, self._compute)
        total = self._feed.epoch_batches
        position = self._position
        loop = position.begin(world_size)
        while True:
            epoch = loop.place.epoch
            cursors = range(loop.place.cursor, total, world_size)
            process = os.getpid()
            wanted = (RankStep.at(epoch, cursor + rank, total) for cursor in cursors)
            with contextlib.closing(self._made(self._stream_at(loop.place), place, wanted)) as ready:
                latest = time.perf_counter()
                for cursor in cursors:
                    asked = time.perf_counter()
                    batch = self._handed_out(next(ready))
                    now = time.perf_counter()
                    self._feed.waited_seconds += now - asked
                    self._feed.loop_seconds += now - latest
                    latest = now
                    position.step(loop, world_size)
                    if is_last := cursor == cursors[-1]:
                        ready.close()  # Trainers that know our length never ask for more.
                    if cursor + rank < total or self._feed.gives_fillers:
                        yield batch
                    if is_last:
                        position.finish(loop)
                        return
                    if position.has_left(loop):
                        loop = position.begin(world_size)
                        break
                    if os.getpid() != process:  # A forked child goes on with threads of its own.
                        break

    def _stream_at(self, place: Place) -> Stream:
        return replace(self._feed.stream, plan=place.detour.plan) if place.detour else self._feed.stream

    def _made(
        self, stream: Stream, place: placement.Placement, wanted: Generator[RankStep, None, None]
    ) -> Generator[MadeBatch, None, None]:
        has_begun = threading.Event()
        threads = self._feed.threads
        ahead = threads + 2
        stream.buffers.keep(ahead + 2)
        if stream.task._is_remote:
            wanted = reading_ahead(wanted, functools.partial(self._downloads, stream), has_begun)
        gate = Gate(_MOST_ON_DEVICE if place.has_own_memory else ahead + 1)

        def finish(numbered: tuple[int, RankStep]) -> MadeBatch:
            with gate.job(numbered[0]):
                return self._finished(stream, place, numbered[1])

        made = ordered_map(finish, enumerate(wanted), threads=threads, ahead=ahead, on_end=gate.close)
        with contextlib.closing(wanted), contextlib.closing(made):
            for each in made:
                gate.note_taken()
                yield each
                has_begun.set()

    def _downloads(self, stream: Stream, turn: RankStep) -> list[Download]:
        """Whole tars that the cache would drop before they are read again are not worth fetching."""
        return [each for each in stream.downloads(turn.batch) if not (each.is_optional and self._reads_only_ranges)]

    def _finished(self, stream: Stream, place: placement.Placement, wanted: RankStep) -> MadeBatch:
        with delaying_forks(), place.working() as receive:
            with place.computing():
                made = stream.make(wanted.batch, filler=wanted.is_filler, device=place.compute_device)
            made.batch = place.handed_over(made.batch)
            made.receive = receive
            if self._transform is not None:
                started = time.perf_counter()
                made.batch = seeded(self._transform, made.key if self._seeds_transform else None)(made.batch)
                made.tally.stage_seconds["transform"] += time.perf_counter() - started
        return made

    def _handed_out(self, made: MadeBatch) -> Batch:
        if made.receive:
            made.receive(made.batch)
        self._feed.book(made.problems.values(), made.tally)
        self._feed.latest_repeat = made.repeat
        return made.batch if self._feed.convert is None else self._feed.convert(made.batch)


def feed_of(loader: Loader) -> LoaderParts:
    return loader._feed


def arguments_of(loader: Loader) -> dict[str, Any]:
    return dict(loader._arguments)


def position_of(loader: Loader) -> Position:
    return loader._position


def steps_taken(loader: Loader) -> int:
    """How many of this epoch's steps lie behind, counted for today's number of ranks."""
    world_size = loader._feed.rank_and_world()[1]
    return len(loader) - len(range(loader._position.place.cursor, loader._feed.epoch_batches, world_size))


def skip_steps(loader: Loader, epoch: int, steps: int) -> None:
    """Go to where each rank has taken this many steps of an epoch."""
    cursor = steps * loader._feed.rank_and_world()[1]
    loader._position.load(loader._position.start_of(epoch)._replace(cursor=cursor))


def state_at(loader: Loader, place: Place) -> dict[str, Any]:
    return loader._states.saved(place)


def _checked_clock(clock: Any, epochs: int | None, task: Examples) -> tuple[float, float]:
    ends = clock if isinstance(clock, list | tuple) and len(clock) == 2 else (clock, clock)
    start, end = (checks.number("clock", value, 0, 1) for value in ends)
    if start != end and epochs is None and (scheduled := task._scheduled()):
        raise WavefeedError(
            f"Effect {scheduled[0]} changes over training, but the loader does not know how long that is. "
            "Give it epochs=, or fix the clock, as in clock=0.5. a:b moves from a to b as training goes on; "
            "for a random value from 0.9 to 1.1, write 0.9..1.1."
        )
    return start, end
