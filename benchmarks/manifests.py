"""Opening a NeMo manifest of a million lines, beside pyarrow's parsing of it. Each run is a new process on one core."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from benchmarks.timing import cores, print_table
from benchmarks.workload import Workload

_LINES, _FILES_PER_FOLDER = 1_000_000, 2_000
_PROGRAM = """
import json, re, sys, time
import pyarrow.json
import wavefeed as wf
def memory_mb(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
read = pyarrow.json.read_json if sys.argv[2] == "pyarrow" else wf.Corpus.open
before_mb, started = memory_mb("VmRSS"), time.process_time()
corpus = read(sys.argv[1])
opened, peak_mb = time.process_time(), memory_mb("VmHWM")
if sys.argv[2] != "pyarrow":
    next(iter(wf.Loader(wf.Speech(corpus), batch_size=32)))
print(json.dumps([opened - started, peak_mb - before_mb, time.process_time() - started]))
"""


class Cost(NamedTuple):
    """Processor time, and the peak of memory over what the imports took."""

    seconds: float
    memory_mb: float
    seconds_to_batch: float


def run(workload: Workload) -> None:
    files, rows = _linked_files(workload.folder / "manifests"), []
    _cost(_manifest(files, 100, 1), "wavefeed")  # Compiles the kernels.
    for lines_per_file in (1, 50):
        tenth, whole = (_manifest(files, count, lines_per_file) for count in (_LINES // 10, _LINES))
        peer = min(_cost(whole, "pyarrow") for _ in range(2))
        rows.append([f"{_LINES // lines_per_file:,}", "pyarrow", f"{peer.seconds:.2f}", f"{peer.memory_mb:.0f}", "–"])
        shutil.rmtree(Path(os.environ["WAVEFEED_CACHE"], "probes"), ignore_errors=True)
        for opening in ("first", "later"):
            small, ours = _cost(tenth, "wavefeed"), _cost(whole, "wavefeed")
            time = f"{ours.seconds:.2f} ({ours.seconds / peer.seconds:.1f}×)"
            memory = f"{ours.memory_mb:.0f} ({ours.memory_mb / peer.memory_mb:.1f}×)"
            rows.append(["", opening, time, memory, f"{ours.seconds_to_batch / small.seconds_to_batch:.1f}×"])
    print_table(["Audio files", "Opening", "Time, s", "Memory, MB", "To the first batch, against a tenth"], rows)


def _cost(manifest: Path, reader: str) -> Cost:
    with cores(1):
        done = subprocess.run([sys.executable, "-c", _PROGRAM, manifest, reader], capture_output=True, check=True)
    return Cost(*json.loads(done.stdout))


def _linked_files(folder: Path) -> Path:
    """Each folder's files are hard links to one, or they would fill the disk."""
    for number in range(_LINES):
        file = f"{folder}/{_name(number)}"
        if number % _FILES_PER_FOLDER:
            os.link(f"{folder}/{_name(number - 1)}", file)
        else:
            Path(file).parent.mkdir(parents=True)
            soundfile.write(file, np.random.default_rng(0).uniform(-0.5, 0.5, 16000), 16000)
    return folder


def _name(number: int) -> str:
    return f"audio/{number // _FILES_PER_FOLDER:04}/utterance-{number:07}.wav"


def _manifest(folder: Path, count: int, lines_per_file: int) -> Path:
    text = "he hoped there would be stew for dinner turnips and carrots and bruised potatoes and fat mutton pieces"
    with (manifest := folder / f"{count}-{lines_per_file}.jsonl").open("w") as file:
        for line in range(count):
            number, part = divmod(line, lines_per_file)
            times = f'"offset": {part / lines_per_file}, "duration": {1 / lines_per_file}'
            file.write(f'{{"audio_filepath": "{_name(number)}", {times}, "text": "{text[line % 40 :]}"}}\n')
    return manifest
