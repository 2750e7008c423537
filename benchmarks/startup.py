"""Start-up time and private memory, in new processes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile

from benchmarks.speech import BATCH_OPTIONS
from benchmarks.timing import RUNS, print_table
from benchmarks.workload import Workload

_PROGRAM = """
import json, re, sys, time
started = time.perf_counter()
import wavefeed as wf
imported = time.perf_counter()
pack, effects, options = json.loads(sys.argv[1])
loader = wf.Loader(wf.Speech(pack, augment=effects), **options)
first, private_mb = None, []
for epoch in range(20):
    for batch in loader:
        first = first or time.perf_counter()
        private_mb.append(int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
print(json.dumps([imported - started, first - started, max(private_mb[: 2 * len(loader)]), max(private_mb)]))
"""


def run(workload: Workload) -> None:
    argument = json.dumps([str(workload.pack), workload.effects("features"), BATCH_OPTIONS])
    with tempfile.TemporaryDirectory() as cache:
        command, variables = [sys.executable, "-c", _PROGRAM, argument], os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, *warm = (
            json.loads(subprocess.run(command, env=variables, capture_output=True, check=True).stdout)
            for _ in range(1 + RUNS)
        )
    import_seconds, first_seconds, early_mb, late_mb = map(statistics.median, zip(*warm, strict=True))
    rows = [
        ["`import wavefeed`", f"{import_seconds:.3f} s"],
        ["Import to first batch", f"{first_seconds:.1f} s"],
        ["The same, compiling the kernels", f"{cold[1]:.1f} s"],
        ["Most private memory in 2 epochs", f"{early_mb:.0f} MB"],
        ["Most private memory in 20 epochs", f"{late_mb:.0f} MB"],
    ]
    print_table(["Measure", "Result"], rows)
