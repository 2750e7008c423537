"""Opening a folder of 20,000 short files, beside Lhotse's scan of recordings."""

import contextlib
import functools
import io
import os
import shutil
from pathlib import Path

import lhotse
import numpy as np
import soundfile

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_FILES, _FILES_PER_FOLDER = 20_000, 2_000


def run(workload: Workload) -> None:
    def forget(name: str) -> None:
        if name != "cached":
            shutil.rmtree(os.environ["WAVEFEED_CACHE"], ignore_errors=True)

    rows = []
    for suffix in ("wav", "flac"):
        folder = _written(workload.folder / suffix, suffix)
        for count in sorted({1, len(os.sched_getaffinity(0))}):
            contenders = {
                "tenth": functools.partial(wf.Corpus.open, folder / "0"),
                "peer": functools.partial(lhotse.RecordingSet.from_dir, folder, f"*.{suffix}", num_jobs=count),
                "cold": functools.partial(wf.Corpus.open, folder),
                "cached": functools.partial(wf.Corpus.open, folder),
            }
            with cores(count), contextlib.redirect_stderr(io.StringIO()):  # Lhotse draws progress bars.
                tenth, peer, cold, cached = median_seconds(contenders, before=forget).values()
            rows.append(
                [
                    suffix,
                    str(count),
                    f"{cold:.2f}",
                    f"{peer:.2f}",
                    f"{peer / cold:.1f}×",
                    f"{cached:.2f}",
                    f"{cold / tenth:.1f}×",
                ]
            )
    print_table(
        ["Files", "Cores", "wavefeed, s", "Lhotse, s", "Ratio", "From the cache, s", "Against a tenth of the files"],
        rows,
    )


def _written(folder: Path, suffix: str) -> Path:
    content = io.BytesIO()
    soundfile.write(content, np.random.default_rng(0).uniform(-0.5, 0.5, 1600), 16000, format=suffix)
    for number in range(_FILES):
        file = folder / str(number // _FILES_PER_FOLDER) / f"{number:05}.{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.getvalue())
    return folder
