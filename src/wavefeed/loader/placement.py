"""Which rank and device this process is. Asked anew for each epoch, since trainers make their process group late."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wavefeed.engine.job import Batch
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.system.extras import is_tensor, torch_device
from wavefeed.system.gate import wait_for_room
from wavefeed.system.hosts import share_of_host
from wavefeed.system.launchers import found_rank

_THREADS_AT_ANY_BATCH_SIZE = 8
_MEMORY_SHARE = 0.25
_BYTES_PER_BATCH_SECOND = 2_000_000  # What a thread holds for four stereo stems and their mixture. Speech takes less.
_MEMORY_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def rank_and_world(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Those that are given, and for the rest what the process group or the launcher says."""
    if world_size is None or (rank is None and world_size > 1):
        found = found_rank()
        rank = found.rank if rank is None else rank
        world_size = world_size or found.world_size
    if rank is None and world_size == 1:
        return 0, 1
    if rank is None or rank >= world_size:
        raise WavefeedError(
            f"Rank {rank} is not one of {world_size} rank(s). Give both rank and world_size, or start with torchrun. "
            "Under Lightning, use trainer.estimated_stepping_batches in configure_optimizers for the number of steps."
        )
    return rank, world_size


class RankStep(NamedTuple):
    """What a rank gets at one step."""

    batch: int
    is_filler: bool

    @classmethod
    def at(cls, epoch: int, place: int, epoch_batches: int) -> "RankStep":
        return cls(epoch * epoch_batches + place % epoch_batches, place >= epoch_batches)

    @classmethod
    def of_step(cls, step: int, rank: int, world_size: int, epoch_batches: int) -> "RankStep":
        """For a run that has had this many ranks from its start."""
        epoch, own = divmod(step, -(-epoch_batches // world_size))
        return cls.at(epoch, own * world_size + rank, epoch_batches)


def default_threads(batch_seconds: Callable[[], float], local_ranks: int | None) -> int:
    """One for each of this rank's cores, as far as their batches fit in its share of the memory."""
    ranks, cores = share_of_host(local_ranks)
    if cores <= _THREADS_AT_ANY_BATCH_SIZE:
        return cores
    fitting = _memory_bytes() * _MEMORY_SHARE / ranks / max(1, batch_seconds() * _BYTES_PER_BATCH_SECOND)
    return min(cores, max(_THREADS_AT_ANY_BATCH_SIZE, int(fitting)))


def _memory_bytes() -> int:
    """The machine's, or its container's limit. 0 on Windows, which has no such call."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0]
    for file in _MEMORY_LIMIT_FILES:
        with suppress(OSError, ValueError):  # Without a limit it reads "max".
            limits.append(int(Path(file).read_text()))
    return min(limits)


class Placement:
    """Where batches are made, and where they end up. Make it on the user's thread, which knows the current GPU."""

    def __init__(self, device: Any, compute: str) -> None:
        self._target = None if device is None else torch_device(device)
        self.compute_device = self._target if compute == "device" else None
        if self.compute_device is not None and self.compute_device.type == "mps":
            raise OptionError('compute="device"', "needs 64-bit floats, which mps lacks. Leave it out.")
        self.has_own_memory = self._target is not None and self._target.type != "cpu"
        self.working: Callable[[], AbstractContextManager[Callable[[Any], None] | None]] = nullcontext
        if self._target is not None:
            from wavefeed.dsp.gpu import side_streams

            self.working = side_streams(self._target).working

    def computing(self) -> AbstractContextManager[object]:
        if self.compute_device is None:
            return nullcontext()
        from wavefeed.dsp.gpu import full_precision

        context: AbstractContextManager[object] = full_precision(self.compute_device)
        return context

    def handed_over(self, batch: Batch) -> Batch:
        if self._target is None:
            return batch
        from wavefeed.dsp.gpu import put

        wait_for_room()

        def placed(value: Any) -> Any:
            if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
                return put(value, self._target)
            return value.to(self._target) if is_tensor(value) else value

        return {key: placed(value) for key, value in batch.items()}
