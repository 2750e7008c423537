"""Run every benchmark, or those that are named, and print Markdown tables."""

import logging
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import mel, speech, startup
from benchmarks.workload import Workload

BENCHMARKS = {"mel": mel.run, "speech": speech.run, "startup": startup.run}

names = sys.argv[1:] or list(BENCHMARKS)
if not set(names) <= set(BENCHMARKS) or "WAVEFEED_TEST_DATA" not in os.environ:
    sys.exit(f"Set WAVEFEED_TEST_DATA to the test data folder, and name any of: {', '.join(BENCHMARKS)}.")
logging.getLogger("wavefeed").setLevel(logging.ERROR)
with tempfile.TemporaryDirectory() as folder:
    workload = Workload(Path(os.environ["WAVEFEED_TEST_DATA"]) / "data", Path(folder))
    for name in names:
        print(f"\n## {name}\n", flush=True)
        BENCHMARKS[name](workload)
