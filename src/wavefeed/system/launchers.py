"""Which rank this process is, by its process group or by the variables that its launcher has set."""

import os
import sys
from typing import Any, NamedTuple

from wavefeed.errors import WavefeedError

_LAUNCHER_VARIABLES = (
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),  # LSF's jsrun.
)
_LIGHTNING_PACKAGES = {"lightning", "pytorch_lightning", "lightning_fabric"}
_FIRST_SPECIAL_SLURM_STEP = 0xFFFFFFF0  # From here on, step ids stand for the batch script, salloc's shell and such.


class FoundRank(NamedTuple):
    rank: int | None
    world_size: int


def found_rank() -> FoundRank:
    return _of_process_group() or _of_launcher()


def variable(name: str) -> int | None:
    text = os.environ.get(name, "")
    if text and not text.isdecimal():
        raise WavefeedError(f"The environment variable {name} is {text!r}. Set it to a whole number, or unset it.")
    return int(text) if text else None


def is_dataloader_worker() -> bool:
    torch_data: Any = sys.modules.get("torch.utils.data")
    return torch_data is not None and torch_data.get_worker_info() is not None


def _of_process_group() -> FoundRank | None:
    distributed: Any = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return FoundRank(distributed.get_rank(), distributed.get_world_size())
    return None


def _of_launcher() -> FoundRank:
    """The innermost launcher counts: srun may start mpirun, and either may start torchrun."""
    rank, world_size = variable("RANK"), variable("WORLD_SIZE")
    outer = _of_named_pair() or _of_slurm()
    is_by_node = rank is None and variable("NODE_RANK") is not None
    # Lightning's first process runs the script up to `fit` before it starts the others and sets these variables.
    # They must see what it saw, or `len(loader)` and all that is computed from it would differ among them.
    if not world_size or (is_by_node and _LIGHTNING_PACKAGES & sys.modules.keys()):
        return outer or FoundRank(rank or None, 1)
    if world_size == 1:
        return FoundRank(None, 1)
    if rank is None and outer and outer.world_size == world_size:
        return outer
    if rank is None and not is_by_node:
        rank = variable("LOCAL_RANK")
    return FoundRank(rank, world_size)


def _of_named_pair() -> FoundRank | None:
    for rank_name, size_name in _LAUNCHER_VARIABLES:
        if (world_size := variable(size_name) or 1) > 1:
            return FoundRank(variable(rank_name), world_size)
    return None


def _of_slurm() -> FoundRank | None:
    """Only srun starts several tasks. A batch script or a shell runs once, however many tasks its job has room for."""
    rank, step, step_tasks = map(variable, ("SLURM_PROCID", "SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS"))
    world_size = step_tasks or variable("SLURM_NTASKS") or 1
    if step is None:
        runs_once = "SLURM_JOB_ID" in os.environ and step_tasks is None
    else:
        runs_once = step >= _FIRST_SPECIAL_SLURM_STEP
    is_terminal = "SLURM_PTY_PORT" in os.environ and not step  # Later steps inherit it from `srun --pty bash`.
    if rank is None or world_size == 1 or (rank == 0 and (runs_once or is_terminal)):
        return None
    return FoundRank(rank, world_size)
