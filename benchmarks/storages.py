"""Each storage of a pack on LJSpeech's clips: its size, and what writing and reading it cost on one core."""

import functools
import shutil

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_STORAGES = ("int16", "float32", "original", "flac", "opus")


def run(workload: Workload) -> None:
    files, folder = wf.Corpus.open(workload.data / "ljspeech"), workload.folder / "storages"
    seconds = sum(files.table["frames"].to_pylist()) / files.table["rate"][0].as_py()
    with cores(1):
        writing = median_seconds(
            {name: functools.partial(files.pack, folder / name, storage=name) for name in _STORAGES},
            before=lambda name: shutil.rmtree(folder / name, ignore_errors=True),
        )
        samples, features = (
            median_seconds({name: _epoch(wf.Speech(folder / name, features=preset)) for name in _STORAGES})
            for preset in (None, "tacotron2")
        )
    rows = []
    for name in _STORAGES:
        megabytes = sum(file.stat().st_size for file in (folder / name).iterdir()) / 1e6
        speeds = (f"{seconds / times[name]:,.0f}" for times in (writing, samples, features))
        rows.append([name, f"{megabytes * 3600 / seconds:.0f}", *speeds])
    print_table(["Storage", "MB an hour", "Packing, ×RT", "Samples, ×RT", "Log-mels, ×RT"], rows)


def _epoch(task: wf.Speech) -> functools.partial[list[object]]:
    return functools.partial(list, wf.Loader(task, batch_size=16, threads=0))
