"""What checking a pack costs, in processor time, against the same epochs with the checks taken out."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np

import wavefeed as wf
from benchmarks.speech import BATCH_OPTIONS
from benchmarks.stems import write_tracks
from benchmarks.timing import cores, print_table
from benchmarks.workload import Workload
from wavefeed.stores.shards import Shards

_RUNS = 3
_STEMS = ["vocals", "drums"]


def run(workload: Workload) -> None:
    folder = write_tracks(workload, "checking", _STEMS)
    wf.Corpus.open(folder / "wav").pack(folder / "pack")
    cases = {
        "Speech, augmented": functools.partial(_speech, workload.pack, workload.effects("features")),
        "Speech, log-mels only": functools.partial(_speech, workload.pack, []),
        "Stems": functools.partial(_stems, folder / "pack"),
        "Stems that do not overlap": functools.partial(_stems, folder / "pack", hop_seconds=3),
    }
    rows = []
    for name, make_loader in cases.items():
        with cores(1):
            runs = [_paired_seconds(make_loader) for _ in range(1 + _RUNS)][1:]
        row = [name]
        for epoch in zip(*runs, strict=True):
            cost = statistics.median(checked / unchecked - 1 for checked, unchecked in epoch)
            row += [f"{statistics.median(unchecked for _, unchecked in epoch):.3f}", f"{cost:+.1%}"]
        rows.append(row)
    print_table(["Epoch", "The first unchecked, s", "Checking", "The second unchecked, s", "Checking"], rows)


def _speech(pack: Path, effects: list[str]) -> wf.Loader:
    return wf.Loader(wf.Speech(pack, augment=effects), **BATCH_OPTIONS, threads=0, device="cpu")


def _stems(pack: Path, **options: float) -> wf.Loader:
    """With the default hop, an epoch reads each sample 30 times and checks it once."""
    task = wf.Mixtures(pack, stems=_STEMS, seconds=3, augment="gain", **options)
    return wf.Loader(task, batch_size=16, threads=0, device="cpu")


def _paired_seconds(make_loader: Callable[[], wf.Loader]) -> list[tuple[float, float]]:
    """For two epochs of a newly opened pack, with checks and without. They take turns batch by batch."""
    sides = contextlib.nullcontext, _without_checks
    loaders = [make_loader(), make_loader()]
    count, epochs = len(loaders[0]), []
    for epoch in range(2):
        seconds = [0.0, 0.0]
        for step in range(count):
            for side in (step % 2, 1 - step % 2):
                number = epoch * count + (step + side * count // 2) % count  # Neither finds its clips in the cache.
                with sides[side]():
                    started = time.process_time()
                    loaders[side].batch(number)
                    seconds[side] += time.process_time() - started
        epochs.append((seconds[0], seconds[1]))
    return epochs


@contextlib.contextmanager
def _without_checks() -> Iterator[None]:
    def place(shards: Shards, numbers: np.ndarray, spans: np.ndarray, **_: object) -> tuple[np.ndarray, list]:
        spans["address"] += np.array([shard.address for shard in shards._kept])[numbers]
        return np.ones(len(spans), bool), []

    with mock.patch.object(Shards, "place", place):
        yield
