import os
import threading
import time

import numpy as np
import pytest
from helpers import write_wav

import wavefeed as wf
from wavefeed.loader import placement
from wavefeed.loader.loader import feed_of
from wavefeed.system import threads


@pytest.mark.parametrize(
    ("cores", "ranks", "limit", "options", "expected"),
    [
        (4, 1, "1000", {"batch_size": 2}, 4),
        (64, 1, "max", {"batch_size": 1}, 64),
        (64, 4, "max", {"batch_size": 1}, 16),
        (64, 1, "1600000000", {"batch_size": 5}, 20),  # A quarter of it, at 2 MB for each of 10 seconds.
        (64, 2, "1600000000", {"batch_seconds": 10}, 10),
        (64, 1, "1600000000", {"batch_seconds": 1000}, 8),
    ],
)
def test_threads_follow_the_cores_and_the_memory(tmp_path, monkeypatch, cores, ranks, limit, options, expected):
    (tmp_path / "memory.max").write_text(limit + "\n")
    monkeypatch.setattr(placement, "_MEMORY_LIMIT_FILES", [tmp_path / "memory.max"])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    task = wf.Speech(write_wav(tmp_path / "a.wav", np.zeros(32000), 16000), features=None, text=None)
    assert feed_of(wf.Loader(task, **options)).threads == expected


SRUN = {"SLURM_PROCID": 9, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 20, "SLURM_STEP_TASKS_PER_NODE": "8(x2),4"}
LIGHTNING = {"LOCAL_RANK": 1, "NODE_RANK": 0, "WORLD_SIZE": 8, "MASTER_ADDR": "127.0.0.1"}


@pytest.mark.parametrize(
    ("cores", "variables", "files", "expected"),
    [
        (128, LIGHTNING, {}, 16),
        (128, LIGHTNING | {"WORLD_SIZE": 64, "MASTER_ADDR": "head"}, {}, 16),
        (128, {"RANK": 0, "WORLD_SIZE": 16, "LOCAL_SIZE": 4}, {}, 32),
        (128, SRUN | {"SLURM_NODEID": 2}, {}, 32),
        (16, SRUN, {}, 16),  # It is bound to its share already.
        (32, SRUN | {"SLURM_CPUS_ON_NODE": 32}, {}, 4),
        (128, {"SLURM_PROCID": 0, "SLURM_JOB_ID": 1, "SLURM_NTASKS": 8, "SLURM_TASKS_PER_NODE": 8}, {}, 128),
        (64, {"OMPI_COMM_WORLD_LOCAL_SIZE": 8}, {}, 16),
        (96, {}, {"cpu.max": "400000 100000"}, 4),
        (96, {}, {"cpu.max": "max 100000"}, 96),
        (96, {"LOCAL_WORLD_SIZE": 2}, {"cpu/cpu.cfs_quota_us": "750000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        (96, {}, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 96),
    ],
)
def test_threads_follow_the_launcher_and_the_quota(clips, tmp_path, monkeypatch, cores, variables, files, expected):
    loader = wf.Loader(wf.Speech(clips), batch_size=1)  # Before the launcher has set anything.
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    assert feed_of(loader).threads == expected


@pytest.mark.parametrize("compute", ["host", "device"])
def test_only_two_batches_wait_on_the_device(clips, compute):
    arrived, running = [], threading.active_count()
    task = wf.Speech(clips, features=None)
    loader = wf.Loader(task, batch_size=1, threads=16, device="meta", compute=compute, transform=arrived.append)
    batches = iter(loader)
    for taken in range(1, 4):
        next(batches)
        deadline = time.monotonic() + 30
        while len(arrived) < taken + 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.05)
        assert len(arrived) == taken + 2
    batches.close()
    assert (len(arrived), threading.active_count()) == (5, running)


def test_the_loader_says_how_long_it_was_waited_for(clips):
    loader = wf.Loader(wf.Speech(clips), batch_size=10, threads=0, transform=lambda batch: time.sleep(0.05))
    loader.batch(0)  # Loads the kernels.
    feed_of(loader).take_tally()
    for _ in loader:
        time.sleep(0.02)
    assert loader.waiting.seconds >= 4 * 0.05
    assert loader.waiting.loop_seconds - loader.waiting.seconds >= 3 * 0.02
    assert loader.waiting.slowest_stage == "transform"
