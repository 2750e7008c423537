"""Remixed stems: batches of 16 × 2 stems × 3 s of stereo, each with a gain, and their sum."""

import functools
import random
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import soundfile

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_RATE_HZ, _ROWS, _BATCHES, _TRACKS = 44100, 16, 20, 24
_SEGMENT, _LENGTH = 3 * _RATE_HZ, 120 * _RATE_HZ
_STEMS = ["vocals", "drums"]


def run(workload: Workload) -> None:
    folder = write_tracks(workload, "stems", _STEMS)
    pack = wf.Corpus.open(folder / "wav").pack(folder / "pack")

    def from_h5(track: int, stem: str, start: int) -> np.ndarray:
        with h5py.File(folder / "h5" / f"{track}.h5") as file:
            return file[stem][:, start : start + _SEGMENT]

    def from_wav(track: int, stem: str, start: int, dtype: str = "int16") -> np.ndarray:
        return soundfile.read(folder / "wav" / str(track) / f"{stem}.wav", _SEGMENT, start, dtype=dtype)[0].T

    def ours(corpus: object) -> Callable[[], None]:
        task = wf.Mixtures(corpus, stems=_STEMS, augment="gain")
        loader = wf.Loader(task, batch_size=_ROWS, batches_per_epoch=_BATCHES, threads=0)
        return lambda: sum(1 for _ in loader)

    sides = {"From a pack": ours(pack), "From HDF5 files": ours(folder / "h5"), "From WAV files": ours(folder / "wav")}
    usual = {
        "h5py": functools.partial(_usual_peer, lambda *place: (from_h5(*place) / 32767).astype(np.float32)),
        "soundfile": functools.partial(_usual_peer, functools.partial(from_wav, dtype="float32")),
    }
    tuned = {
        "h5py, tuned": functools.partial(_tuned_peer, from_h5),
        "soundfile, tuned": functools.partial(_tuned_peer, from_wav),
    }
    for _ in range(20):  # A process pays once for each mapped page, so reach the state that training runs in.
        sides["From a pack"]()
    with cores(1):
        speeds = {name: _ROWS * _BATCHES / seconds for name, seconds in median_seconds(sides | usual | tuned).items()}
    bests = [max(map(speeds.get, peers)) for peers in (usual, tuned)]
    rows = [[name, f"{speed:,.0f}", *(f"{speed / best:.1f}×" for best in bests)] for name, speed in speeds.items()]
    print_table(["Reader", "Mixtures a second", "Against the faster usual peer", "Against the faster tuned one"], rows)

    many = sum([pack] * 3, pack)
    tracemalloc.start()
    started = time.perf_counter()
    task = wf.Mixtures(many + many, stems=_STEMS, hop_seconds=1 / _RATE_HZ, seconds=1)
    wf.Loader(task, batch_size=_ROWS)
    seconds, peak_bytes = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"\nIndexing {len(task):,} segments of each stem takes {seconds:.3f} s and {peak_bytes / 1e6:.1f} MB.")


def _usual_peer(read: Callable[[int, str, int], np.ndarray]) -> None:
    """As datasets are written: an item at a time in floating point, then a collate step."""
    for _ in range(_BATCHES):
        items = []
        for _ in range(_ROWS):
            stems = [read(random.randrange(_TRACKS), stem, random.randrange(_LENGTH - _SEGMENT)) for stem in _STEMS]
            for samples in stems:
                samples *= 10 ** random.uniform(-0.3, 0.3)
            items.append([*stems, np.add(*stems)])
        for parts in zip(*items, strict=True):
            np.array(parts)


def _tuned_peer(read: Callable[[int, str, int], np.ndarray]) -> None:
    """Conversion and gain are one pass, straight into the batch."""
    for _ in range(_BATCHES):
        stems = np.empty((len(_STEMS), _ROWS, 2, _SEGMENT), np.float32)
        for stem, rows in zip(_STEMS, stems, strict=True):
            for row in rows:
                samples = read(random.randrange(_TRACKS), stem, random.randrange(_LENGTH - _SEGMENT))
                np.multiply(samples, np.float32(10 ** random.uniform(-0.3, 0.3) / 32768), out=row)
        np.add(*stems)


def write_tracks(workload: Workload, name: str, stems: list[str]) -> Path:
    """Too many for any processor cache."""
    folder = workload.folder / name
    (folder / "h5").mkdir(parents=True)
    for track in range(_TRACKS):
        (folder / "wav" / str(track)).mkdir(parents=True)
        with h5py.File(folder / "h5" / f"{track}.h5", "w") as file:
            file.attrs["sample_rate"] = np.int32(_RATE_HZ)
            for stem in stems:
                excerpt = soundfile.read(
                    next(workload.data.glob(f"stems/musdb18_wav/train/*/{stem}.wav")), dtype="int16"
                )[0]
                samples = np.resize(excerpt[1000 * track :], (_LENGTH, 2))
                file[stem] = samples.T
                soundfile.write(folder / "wav" / str(track) / f"{stem}.wav", samples, _RATE_HZ)
    return folder
