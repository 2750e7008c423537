"""Log-mel of one 7 s clip."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

import wavefeed as wf
from benchmarks import torch_peer
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import RATE_HZ, Workload

_CALLS = 300


def run(workload: Workload) -> None:
    audio = wf.Corpus.open(workload.data / "ljspeech").audio(0, frames=7 * RATE_HZ)[0]
    tensor, features = torch.from_numpy(audio), wf.Features.preset("tacotron2")
    np.testing.assert_allclose(features(audio), torch_peer.log_mel(tensor), atol=5e-3)  # Float32 noise, near the floor.

    calls = {
        "ours": lambda: features(audio),
        "`torch.stft`, `abs`, matmul": lambda: torch_peer.usual_log_mel(tensor),
        "the same, tuned": lambda: torch_peer.log_mel(tensor),
    }
    rows = []
    for count in sorted({1, len(os.sched_getaffinity(0))}):
        with cores(count), ThreadPoolExecutor(count) as pool:
            contenders = {name: functools.partial(_on_each_thread, pool, count, call) for name, call in calls.items()}
            ms = {name: 1000 * seconds / (_CALLS * count) for name, seconds in median_seconds(contenders).items()}
        ours = ms.pop("ours")
        rows += [
            [str(count), name, f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×"] for name, theirs in ms.items()
        ]
    print_table(["Cores", "Against", "wavefeed, ms", "Peer, ms", "Ratio"], rows)


def _on_each_thread(pool: ThreadPoolExecutor, threads: int, call: Callable[[], object]) -> None:
    def repeat(_: int) -> None:
        for _ in range(_CALLS):
            call()

    list(pool.map(repeat, range(threads)))
