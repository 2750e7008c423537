"""Run every benchmark, or those that are named, and print Markdown tables."""

import logging
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.workload import Workload

BENCHMARKS = (
    "recogniser", "cookbook", "fields", "scenes", "language", "threads", "cold", "decoding", "tars", "storages",
    "models", "ranks", "mel", "speech", "startup", "presets", "extractors", "remote", "effects", "excerpts", "rolls",
    "stems", "checking", "mastering", "stretching", "scores", "notes", "opening", "manifests", "measuring", "scale",
    "new_host", "gpu",
)  # fmt: skip

names = sys.argv[1:] or [name for name in BENCHMARKS if name != "gpu"]
if not set(names) <= set(BENCHMARKS) or "WAVEFEED_TEST_DATA" not in os.environ:
    sys.exit(f"Set WAVEFEED_TEST_DATA to the test data folder, and name any of: {', '.join(BENCHMARKS)}.")
logging.getLogger("wavefeed").setLevel(logging.ERROR)
with tempfile.TemporaryDirectory() as folder:
    os.environ["WAVEFEED_CACHE"] = f"{folder}/cache"
    workload = Workload(Path(os.environ["WAVEFEED_TEST_DATA"]) / "data", Path(folder))
    for name in names:
        print(f"\n## {name}\n", flush=True)
        import_module(f"benchmarks.{name}").run(workload)
