"""Reading what is not in memory: the bytes that come from the disk, over those that the batches use."""

import gc
import os
import time
from pathlib import Path

import wavefeed as wf
from benchmarks.threads import stores
from benchmarks.timing import cores, print_table
from benchmarks.workload import Workload

_RATE_HZ, _ROWS, _BATCHES = 16000, 32, 4


def run(workload: Workload) -> None:
    workload = workload.at(_RATE_HZ, "cold")
    rows = []
    for name, place in ({"A pack": workload.pack} | stores(workload)).items():
        files = [file for file in ([place] if place.is_file() else place.iterdir()) if file.suffix != ".txt"]
        row = [name]
        for seconds in (None, 2):
            read_bytes, samples, wall_seconds = _cold_batches(place, files, seconds)
            sample_bytes = sum(file.stat().st_size for file in files) / sum(
                wf.Corpus.open(place).table["frames"].to_pylist()
            )
            row += [f"{read_bytes / (samples * sample_bytes):.2f}", f"{1000 * wall_seconds / _BATCHES:.0f}"]
        rows.append(row)
    print_table(["From", "Whole clips: read over used", "ms a batch", "Crops of 2 s", "ms a batch"], rows)


def _cold_batches(place: Path, files: list[Path], seconds: float | None) -> tuple[int, int, float]:
    def loader() -> wf.Loader:
        return wf.Loader(wf.Excerpts(place, seconds=seconds), batch_size=_ROWS, threads=0)

    loader().batch(_BATCHES)  # It loads the kernels.
    unused = loader()
    gc.collect()  # Pages stay in memory while any pack has them mapped.
    for file in files:
        with file.open("rb") as opened:
            os.fdatasync(opened)
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before, started = _read_bytes(), time.perf_counter()
    with cores(1):
        samples = sum(int(unused.batch(number)["audio_lengths"].sum()) for number in range(_BATCHES))
    return _read_bytes() - before, samples, time.perf_counter() - started


def _read_bytes() -> int:
    return int(Path("/proc/self/io").read_text().partition("read_bytes:")[2].split()[0])
