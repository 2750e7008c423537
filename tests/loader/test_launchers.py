import sys
import types

import pytest
import torch
from helpers import refused

import wavefeed as wf

SBATCH = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4"
SRUN = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4"
LIGHTNINGS_CHILD = "NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=2"


@pytest.fixture
def launched(pack, monkeypatch):
    """Makes a loader of 12 batches, and then sets these variables."""

    def loader(variables, **options):
        made = wf.Loader(wf.Speech(pack, features=None, text=None), batch_size=3, drop_last=True, threads=0, **options)
        for assignment in variables.split():
            monkeypatch.setenv(*assignment.split("="))
        return made

    return loader


def share(loader):
    stream = [loader.batch(k)["ids"] for k in range(12)]
    numbers = [stream.index(batch["ids"]) for batch in loader]
    assert len(numbers) == len(loader)
    return numbers


@pytest.mark.parametrize(
    ("variables", "rank", "world_size"),
    [
        ("RANK=1 WORLD_SIZE=2 LOCAL_RANK=0", 1, 2),
        ("LOCAL_RANK=1 WORLD_SIZE=2", 1, 2),
        ("SLURM_PROCID=3 SLURM_NTASKS=4", 3, 4),
        ("SLURM_PROCID=0 SLURM_NTASKS=4", 0, 4),
        (f"{SRUN} SLURM_PROCID=0", 0, 4),
        (f"{SRUN} SLURM_PROCID=2 WORLD_SIZE=4", 2, 4),
        (f"{SRUN} SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", 1, 2),
        (f"{SRUN} SLURM_PROCID=0 SLURM_PTY_PORT=4000 SLURM_STEP_ID=1", 0, 4),
        (f"{SRUN} SLURM_PROCID=1 RANK=5 WORLD_SIZE=6", 5, 6),
        (f"{SBATCH} OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3", 2, 3),
        ("PMI_RANK=1 PMI_SIZE=3", 1, 3),
        ("MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=3", 1, 3),
        ("HOROVOD_RANK=1 HOROVOD_SIZE=2", 1, 2),
        ("JSM_NAMESPACE_RANK=2 JSM_NAMESPACE_SIZE=3", 2, 3),
        (SBATCH, 0, 1),
        (f"{SBATCH} SLURM_STEP_ID=4294967290", 0, 1),  # The shell of salloc.
        ("SLURM_JOB_ID=7 SLURM_NTASKS=4", 0, 1),
        (f"{SRUN} SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", 0, 1),
        (f"{SRUN} SLURM_PROCID=0 SLURM_PTY_PORT=4000", 0, 1),
        (f"{SRUN} SLURM_PROCID=3 RANK=0 WORLD_SIZE=1", 0, 1),
    ],
)
def test_each_launchers_process_gets_its_share(launched, variables, rank, world_size):
    assert share(launched(variables)) == list(range(rank, 12, world_size))


def test_arguments_come_before_the_process_group_and_that_before_the_variables(launched, monkeypatch):
    for name, value in (("is_initialized", True), ("get_rank", 2), ("get_world_size", 4)):
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert share(launched("RANK=1 WORLD_SIZE=2")) == [2, 6, 10]
    assert share(launched("WORLD_SIZE=many", world_size=1)) == list(range(12))
    assert share(launched("", rank=1, world_size=6)) == [1, 7]


@pytest.mark.parametrize("variables", ["WORLD_SIZE=2", "RANK=3", "PMI_SIZE=2", "SLURM_PROCID=4 SLURM_NTASKS=4"])
def test_a_rank_that_cannot_be_told_is_refused(launched, variables):
    with refused("rank and world_size"):
        len(launched(variables))


def test_before_fit_lightnings_other_processes_see_what_its_first_one_saw(launched, monkeypatch):
    for name in ("lightning", "pytorch_lightning", "lightning_fabric"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with refused("estimated_stepping_batches"):
        len(launched(LIGHTNINGS_CHILD))
    monkeypatch.setitem(sys.modules, "lightning", types.ModuleType("lightning"))
    assert share(launched(LIGHTNINGS_CHILD)) == list(range(12))
    monkeypatch.delitem(sys.modules, "lightning")
