"""How many ranks share this host, and how many cores that leaves to each."""

import os
import re
import sys
from typing import Any

from wavefeed.system.launchers import found_rank, variable
from wavefeed.system.threads import quota_cores, usable_cores

# These launchers may have bound each rank to its own cores already.
_OF_BINDING_LAUNCHERS = (
    *("HOROVOD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"),
    "JSM_NAMESPACE_LOCAL_SIZE",
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_USUAL_RANKS = 8  # On a host of which nothing is known.


def share_of_host(known_ranks: int | None = None) -> tuple[int, int]:
    """The ranks here, and this one's cores. A trainer may know the ranks where its launcher does not tell."""
    ranks = variable("LOCAL_WORLD_SIZE") or variable("LOCAL_SIZE")  # Of torchrun and of DeepSpeed.
    if not ranks and (ranks := _ranks_of_binding_launcher()):
        job_cores = variable("SLURM_CPUS_ON_NODE") or os.cpu_count() or 1
        return ranks, max(1, min(usable_cores(), min(job_cores, quota_cores() or job_cores) // ranks))
    ranks = ranks or known_ranks or _likely_ranks()
    return ranks, max(1, usable_cores() // ranks)


def _ranks_of_binding_launcher() -> int | None:
    if ranks := next(filter(None, map(variable, _OF_BINDING_LAUNCHERS)), None):
        return ranks
    # Slurm writes `8(x2),4` for two hosts with eight tasks and one with four.
    tasks = os.environ.get("SLURM_STEP_TASKS_PER_NODE") or os.environ.get("SLURM_TASKS_PER_NODE", "")
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", tasks) if found_rank().world_size > 1 else []
    by_host = [int(count) for count, hosts in runs for _ in range(int(hosts or 1))]
    ranks = by_host[min(variable("SLURM_NODEID") or 0, len(by_host) - 1)] if by_host else 1
    return ranks if ranks > 1 else None


def _likely_ranks() -> int:
    """As under Lightning Fabric or `torch.multiprocessing.spawn`, which set no variable for it."""
    world_size = max(found_rank().world_size, variable("WORLD_SIZE") or 1)
    if world_size == 1 or os.environ.get("MASTER_ADDR") in _LOOPBACK:
        return world_size
    torch: Any = sys.modules.get("torch")
    gpus = torch.cuda.device_count() if torch else 0
    return min(world_size, gpus if gpus > 1 else _USUAL_RANKS)
