"""How much of a batch holds the GIL, what that means for many threads, and for the training step beside them."""

import contextlib
import ctypes
import functools
import io
import itertools
import signal
import sys
import tarfile
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
import torch

import wavefeed as wf
from benchmarks.recogniser import effects
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload
from wavefeed.dsp import row_kernels
from wavefeed.dsp.foreign import call, longs_at
from wavefeed.media import serving
from wavefeed.media.request import DONE

_RATE_HZ, _CLIPS, _ROWS, _BATCHES = 16000, 512, 32, 32
_MANY_THREADS = 16
_SAMPLING_SECONDS = 0.0005


def run(workload: Workload) -> None:
    workload = workload.at(_RATE_HZ, "threads")
    tasks = {
        name: wf.Speech(place, features="kaldi", augment="spec_augment") for name, place in stores(workload).items()
    }
    recipe = wf.Speech(workload.pack, features="kaldi", augment=effects(workload, "1~0.1"))
    cases = [(name, task, _ROWS) for name, task in tasks.items()]
    cases += [("A pack, with the recogniser's recipe", recipe, rows) for rows in (_ROWS, 8)]
    with cores(1):
        rows = [
            [name, str(size), *_seconds_and_gil_share(_loader(task, size)), f"{_calls_per_row(task):.1f}"]
            for name, task, size in cases
        ]
    print_table(["From", "Rows", "ms a batch", "GIL held", "Python calls for each added row"], rows)
    flac = tasks["FLAC files"]
    loader, numbers, content = _loader(flac), itertools.count(), np.random.default_rng(0).bytes(4 << 20)
    print()
    rows = [
        [f"{_MANY_THREADS} threads against one, emulated", f"{_emulated_gain(flac):.1f}×"],
        ["A step of small PyTorch operations, beside the loader", _step_slowdown(lambda: loader.batch(next(numbers)))],
        ["The same step, beside work that needs no GIL", _step_slowdown(lambda: zlib.compress(content))],
        ["The loader, beside a pure-Python thread", f"{_loader_slowdown(flac):.1f}× as long"],
    ]
    print_table(["From FLAC files", "Result"], rows)


def stores(workload: Workload) -> dict[str, Path]:
    """The same clips as FLAC files, in tars and in Parquet."""
    files, tars, parquet = (workload.folder / name for name in ("flac", "tars", "clips.parquet"))
    for folder in (files, tars):
        folder.mkdir()
    texts, contents = workload.wavs.table["text"].to_pylist()[:_CLIPS], []
    with tarfile.open(tars / "clips.tar", "w") as tar:
        for row, text in enumerate(texts):
            soundfile.write(flac := io.BytesIO(), workload.wavs.audio(row)[0], _RATE_HZ, format="FLAC")
            contents.append(flac.getvalue())
            for name, content in ((f"{row}.flac", contents[-1]), (f"{row}.txt", text.encode())):
                (files / name).write_bytes(content)
                tar.add(files / name, name)
    audio = [{"bytes": content, "path": f"{row}.flac"} for row, content in enumerate(contents)]
    pq.write_table(pa.table({"audio": audio, "text": texts}), parquet, row_group_size=100)
    return {"FLAC files": files, "Tars": tars, "Parquet": parquet}


def _loader(task: wf.Examples, rows: int = _ROWS, threads: int = 0, batches: int = _BATCHES) -> wf.Loader:
    return wf.Loader(task, batch_size=rows, batches_per_epoch=batches * _ROWS // rows, threads=threads, device="cpu")


def _epoch(loader: wf.Loader) -> None:
    loader.set_epoch(0)
    for _ in loader:
        pass


def _seconds_and_gil_share(loader: wf.Loader) -> list[str]:
    """A timer's signal runs a compiled handler, which asks Python whether this thread has the GIL."""
    counts = np.zeros(2, np.int64)
    counts_at, has_gil = counts.ctypes.data, ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p).value

    @numba.cfunc("void(int32)")
    def handler(_number: int) -> None:
        longs_at(counts_at)[call(has_gil, (0,)) & 1] += 1

    seconds = median_seconds({"": functools.partial(_epoch, loader)})[""]
    ctypes.CDLL(None).signal(signal.SIGALRM, ctypes.c_void_p(handler.address))
    signal.setitimer(signal.ITIMER_REAL, _SAMPLING_SECONDS, _SAMPLING_SECONDS)
    while counts.sum() < 10_000:
        _epoch(loader)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return [f"{1000 * seconds / len(loader):.1f}", f"{counts[1] / counts.sum():.1%}"]


def _calls_per_row(task: wf.Examples) -> float:
    def calls(rows: int) -> int:
        loader, events = _loader(task, rows), []
        loader.batch(0)
        sys.setprofile(lambda _frame, event, _argument: events.append(event))
        loader.batch(0)
        sys.setprofile(None)
        return events.count("call") + events.count("c_call")

    return (calls(2 * _ROWS) - calls(_ROWS)) / _ROWS


def _emulated_gain(task: wf.Examples) -> float:
    """Decoding and the queue of row kernels become sleeps of their own length, which take no core."""

    def as_if_served(*arguments: np.ndarray) -> int:
        _, _, requests, _, spans, _ = arguments
        requests["status"] = DONE
        spans["count"], spans["channels"], spans["ledger"] = requests["count"], 1, 0
        return 0

    with _as_sleep(serving, "serve", task, as_if_served) as serve, _as_sleep(row_kernels, "_take_turns", task) as turns:
        loaders = {count: _loader(task, threads=count, batches=_BATCHES * count) for count in (1, _MANY_THREADS)}
        with serve, turns:
            seconds = median_seconds({count: functools.partial(_epoch, each) for count, each in loaders.items()})
    return _MANY_THREADS * seconds[1] / seconds[_MANY_THREADS]


@contextlib.contextmanager
def _as_sleep(module: object, name: str, task: wf.Examples, outcome: Callable | None = None) -> Iterator:
    """It times a kernel, and gives the patch that replaces it."""
    kernel, seconds = getattr(module, name), []

    def timed(*arguments: object) -> object:
        started = time.perf_counter()
        result = kernel(*arguments)
        seconds.append(time.perf_counter() - started)
        return result

    def sleeping(*arguments: object) -> object:
        time.sleep(mean_seconds)
        return outcome and outcome(*arguments)

    with mock.patch.object(module, name, timed):
        _epoch(_loader(task))
    mean_seconds = np.mean(seconds)
    yield mock.patch.object(module, name, sleeping)


@contextlib.contextmanager
def _beside(work: Callable[[], object]) -> Iterator[None]:
    """Another thread does this over and over meanwhile."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.is_set():
            work()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def _slowdown(work: Callable[[], object], other: Callable[[], object]) -> float:
    def with_company() -> None:
        with _beside(other):
            started = time.perf_counter()
            work()
            together.append(time.perf_counter() - started)

    together: list[float] = []
    with cores(2):
        alone = median_seconds({"alone": work, "together": with_company})["alone"]
    return float(np.median(together[1:])) / alone


def _step_slowdown(other: Callable[[], object]) -> str:
    values = torch.ones(64)

    def step() -> None:
        for _ in range(200_000):
            values.mul(2.0)

    return f"{_slowdown(step, other) - 1:+.1%}"


def _loader_slowdown(task: wf.Examples) -> float:
    return _slowdown(functools.partial(_epoch, _loader(task, batches=8)), lambda: sum(each for each in range(1000)))
