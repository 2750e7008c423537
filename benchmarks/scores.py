"""BSSEval's four scores on four stereo stems of 60 s."""

import importlib.util
import runpy
import time

import numpy as np
import threadpoolctl

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_RATE_HZ = 44100


def run(workload: Workload) -> None:
    corpus = wf.Corpus.open(workload.data / "stems" / "musdb18_wav", split="test")
    rows = [row for row, stem in enumerate(corpus.table["stem"].to_pylist()) if stem != "mixture"]
    references = np.stack([np.tile(corpus.audio(row), 10)[:, : 60 * _RATE_HZ] for row in rows])
    estimates = np.tanh(references + 0.2 * references.sum(axis=0))
    # Loaded alone, since the rest of museval needs the ffmpeg program.
    museval = runpy.run_path(f"{importlib.util.find_spec('museval').submodule_search_locations[0]}/metrics.py")
    arrays = [np.ascontiguousarray(each.transpose(0, 2, 1), float) for each in (references, estimates)]
    with cores(1), threadpoolctl.threadpool_limits(1):
        ours = median_seconds({"ours": lambda: wf.metrics.bss_eval(references, estimates)})["ours"]
        started = time.perf_counter()
        expected = museval["bss_eval"](*arrays, window=_RATE_HZ, hop=_RATE_HZ)[:4]
        theirs = time.perf_counter() - started
    difference = np.nanmax(np.abs(np.subtract(wf.metrics.bss_eval(references, estimates), expected)))
    cells = [f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}×", f"{difference:.0e}"]
    print_table(["wavefeed, s", "museval, s", "Ratio", "Largest difference, dB"], [cells])
