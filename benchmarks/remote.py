"""Opening many rows in tars, M4A and WebM, and events; and tars on a web server that takes 50 ms a request."""

import functools
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import webdataset

import wavefeed as wf
from benchmarks.tars import featurise, written
from benchmarks.timing import median_seconds, print_table
from benchmarks.web_server import serving
from benchmarks.workload import Workload

TAR_CLIPS = 2000
_OPENING = """
import sys, time, wavefeed as wf
def kilobytes(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name))
wf.Corpus.open(sys.argv[2])
before, started = kilobytes("VmRSS"), time.perf_counter()
rows = len(wf.Corpus.open(sys.argv[1]))
print((time.perf_counter() - started) * 1e6 / rows, (kilobytes("VmHWM") - before) * 1024 / rows)
"""


def run(workload: Workload) -> None:
    rows = []
    for tars in (20, 200):
        folder = many_rows(workload.folder / f"rows-{tars}", tars)
        wf.index_tars(folder)
        rows.append([f"{tars * TAR_CLIPS:,}, with the stored table", *_first_opening(folder)])
        for table in folder.glob("*.wavefeed-table"):
            table.unlink()
        rows.append([f"{tars * TAR_CLIPS:,}, from the indexes", *_first_opening(folder)])
    print_table(["First opening of rows in tars", "µs a row", "Peak bytes a row"], rows)
    _events(wf.Corpus.open(workload.folder / "rows-20"), workload.folder / "turns.rttm")
    _containers(workload)
    _delayed(workload)


def many_rows(folder: Path, tars: int) -> Path:
    """Each row has a JSON member with its text and speaker. The tars are links to one, with an index each."""
    folder.mkdir()
    soundfile.write(audio := io.BytesIO(), np.zeros(800), 16000, format="WAV")
    with tarfile.open(first := folder / "0000.tar", "w") as tar:
        for clip in range(TAR_CLIPS):
            notes = json.dumps(
                {"text": f"the sixty letters or so of one short sentence, number {clip}", "speaker": "a"}
            )
            for suffix, content in (("wav", audio.getvalue()), ("json", notes.encode())):
                (member := tarfile.TarInfo(f"clip-{clip:06}.{suffix}")).size = len(content)
                tar.addfile(member, io.BytesIO(content))
    for number in range(1, tars):
        (folder / f"{number:04}.tar").symlink_to(first)
    wf.index_tars(first)
    for number in range(1, tars):
        (folder / f"{number:04}.tar.wavefeed-index").symlink_to(f"{first}.wavefeed-index")
    return folder


def on_a_new_host(program: str, *arguments: str | Path) -> bytes:
    """What the program prints, in a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"WAVEFEED_CACHE": cache}
        return subprocess.check_output([sys.executable, "-c", program, *arguments], env=environment)


def _first_opening(folder: Path) -> list[str]:
    figures = on_a_new_host(_OPENING, folder, folder / "0000.tar")
    return [f"{float(each):.1f}" for each in figures.split()]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _events(corpus: wf.Corpus, file: Path) -> None:
    turns = (
        f"SPEAKER {name} 1 0.0{n} 0.01 <NA> <NA> s{n} <NA> <NA>\n" for name in corpus.table["id"] for n in range(3)
    )
    file.write_text("".join(turns))
    corpus.filter(np.arange(len(corpus)) < 9).with_events("who", file)  # Loads the kernel.
    first, later = (_seconds(lambda: corpus.with_events("who", file)) * 1e6 / len(corpus) for _ in range(2))
    print(f"\n`with_events`, three turns of RTTM a row: {first:.1f} µs a row at first, and {later:.1f} µs later.\n")


def _containers(workload: Workload) -> None:
    clip, contenders = next(workload.data.glob("ljspeech/wavs/*0001.wav")), {}
    for suffix in ("mp3", "m4a", "webm"):
        (folder := workload.folder / suffix).mkdir()
        subprocess.run(["ffmpeg", "-v", "error", "-i", clip, first := folder / f"0.{suffix}"], check=True)
        for number in range(1, 200):
            (folder / f"{number}.{suffix}").write_bytes(first.read_bytes())
        contenders[suffix] = functools.partial(wf.Corpus.open, folder)
    seconds = median_seconds(contenders, lambda _: _forget(workload))
    rows = [[name, f"{each * 5:.2f}", f"{each / seconds['mp3']:.1f}×"] for name, each in seconds.items()]
    print_table(["Opening clips of 10 s", "ms a file", "Against MP3"], rows)


def _forget(workload: Workload) -> None:
    os.environ["WAVEFEED_CACHE"] = str(workload.folder / f"cache-{uuid.uuid4()}")


def _delayed(workload: Workload) -> None:
    tars = Path(written(workload)[1])
    wf.index_tars(tars)
    with serving(tars.parent) as site:
        url = f"{site}/{tars.name}"
        corpus = wf.Corpus.open(url)

        def ours() -> None:
            for _ in wf.Loader(wf.Speech(corpus, features="kaldi"), batch_size=32, shuffle="shards"):
                pass

        def theirs() -> None:
            samples = webdataset.WebDataset(url, shardshuffle=4)
            featurise(soundfile.read(io.BytesIO(sample["flac"]), dtype="float32")[0] for sample in samples)

        seconds = median_seconds({"ours": ours, "webdataset": theirs}, lambda _: _forget(workload))
    speeds = [f"{len(corpus) / each:,.0f}" for each in seconds.values()]
    print()
    ratio = f"{seconds['webdataset'] / seconds['ours']:.1f}×"
    print_table(
        ["50 ms a request", "wavefeed, clips a second", "webdataset", "Ratio"], [["An empty cache", *speeds, ratio]]
    )
