"""Compressed files as people have them: clips to 16 kHz `kaldi` features, and windows of songs to samples.

The untimed first run makes the songs' indexes.
"""

import functools
import itertools
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np

import wavefeed as wf
from benchmarks.decoding_peers import (
    BATCH_ROWS,
    CLIP_RATE_HZ,
    WINDOW_SECONDS,
    Reader,
    featurisers,
    readers,
    with_soundfile,
)
from benchmarks.speech import first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

ROWS = 64
THREADED_BATCHES = 64  # A shorter epoch would measure how threads start and end, not how they scale.
SONG_RATE_HZ, SONG_SECONDS = 44100, 240

_FRAME_RATE_HZ = 100
_CLIP_FORMATS = {  # The suffix, the rate, and the encoder's settings.
    "FLAC clips at 16 kHz": ("flac", 16000, {}),
    "MP3 clips at 48 kHz": ("mp3", 48000, {"codec_name": "libmp3lame", "bit_rate": 64000}),
    "Opus clips, in its music mode": ("opus", 16000, {"codec_name": "libopus", "bit_rate": 32000}),
    "Opus clips, in its speech mode": (
        "opus",
        16000,
        {"codec_name": "libopus", "bit_rate": 16000, "options": {"application": "voip"}},
    ),
}
_SONG_FORMATS = {
    "mp3": {"codec_name": "libmp3lame", "options": {"compression_level": "9"}},
    "m4a": {"codec_name": "aac", "options": {"aac_coder": "fast"}},
}


def run(workload: Workload) -> None:
    speech, rows = sorted((workload.data / "librispeech").rglob("*.flac")), []
    clip_peers, song_peers = featurisers(speech[0]), readers(speech[0])
    print(f"Peers: {', '.join(clip_peers)}.\n")
    for number, (title, (suffix, rate, settings)) in enumerate(_CLIP_FORMATS.items()):
        clips = [workload.folder / f"{file.stem}-{number}.{suffix}" for file in speech]
        for file, clip in zip(speech, clips, strict=True):
            if settings:
                _encode(clip, with_soundfile(str(file), rate, None), rate, **settings)
            else:
                shutil.copy(file, clip)
        corpus = _repeated(clips, ROWS)
        paths, seconds = tuple(corpus.table["path"].to_pylist()), sum(corpus.table["frames"].to_pylist()) / rate
        task = wf.Speech(corpus, rate=CLIP_RATE_HZ, features="kaldi", text=None)
        theirs = {name: functools.partial(peer, paths) for name, peer in clip_peers.items()}
        rows.append(_compared(title, task, theirs, seconds, _FRAME_RATE_HZ))
    music = wf.Corpus.open(workload.data / "stems" / "musdb18").audio(0)
    music = np.tile(music, -(-SONG_SECONDS * SONG_RATE_HZ // music.shape[1]))[:, : SONG_SECONDS * SONG_RATE_HZ]
    for suffix, settings in _SONG_FORMATS.items():
        song = workload.folder / f"song.{suffix}"
        _encode(song, music, SONG_RATE_HZ, bit_rate=192000, **settings)
        corpus = _repeated([song], BATCH_ROWS)
        paths = corpus.table["path"].to_pylist()
        task = wf.Speech(corpus, features=None, text=None, seconds=WINDOW_SECONDS)
        theirs = {name: functools.partial(_crop, reader, paths) for name, reader in song_peers.items()}
        rows.append(_compared(f"5 s of a song in {suffix.upper()}", task, theirs, ROWS * WINDOW_SECONDS, SONG_RATE_HZ))
    print_table(["Workload", "Fastest peer", "wavefeed, ×RT", "Peer, ×RT", "Ratio", "Two threads against one"], rows)


def _compared(
    title: str, task: wf.Speech, theirs: dict[str, Callable[[], int]], audio_seconds: float, frame_rate_hz: int
) -> list[str]:
    """A row of the table. It first prints the ratio to every peer."""

    def ours(threads: int, batches: int) -> Callable[[], None]:
        loader = wf.Loader(task, batch_size=BATCH_ROWS, batches_per_epoch=batches, threads=threads, device="cpu")
        return functools.partial(first_epoch, loader)

    with cores(1):
        able = {name: peer for name, peer in theirs.items() if _is_able(peer, audio_seconds * frame_rate_hz)}
        seconds = median_seconds({"ours": ours(0, ROWS // BATCH_ROWS), **able})
    with cores(2):
        threaded = median_seconds({"one": ours(1, THREADED_BATCHES), "two": ours(2, THREADED_BATCHES)})
    ratios = {name: f"{seconds[name] / seconds['ours']:.2f}×" for name in sorted(able, key=seconds.__getitem__)}
    listed = [f"{name} {ratio}" for name, ratio in ratios.items()] + [
        f"{name} fails" for name in theirs if name not in able
    ]
    print(f"{title}: {', '.join(listed)}.\n", flush=True)
    peer = next(iter(ratios))
    speeds = [f"{audio_seconds / seconds[side]:,.0f}" for side in ("ours", peer)]
    return [title, peer, *speeds, ratios[peer], f"{threaded['one'] / threaded['two']:.1f}×"]


def _is_able(peer: Callable[[], int], frames: float) -> bool:
    """Whether it reads the format, and gives all of the audio."""
    try:
        return math.isclose(peer(), frames, rel_tol=0.02)
    except (RuntimeError, ValueError):
        return False


def _crop(reader: Reader, paths: list[str]) -> int:
    starts = np.linspace(0, SONG_SECONDS - WINDOW_SECONDS, ROWS).tolist()
    return sum(reader(path, SONG_RATE_HZ, start).shape[1] for path, start in zip(itertools.cycle(paths), starts))


def _encode(path: Path, samples: np.ndarray, rate: int, **settings: Any) -> None:
    layout = "mono" if len(samples) == 1 else "stereo"
    with av.open(path, "w") as container:
        stream = container.add_stream(rate=rate, layout=layout, **settings)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


def _repeated(files: list[Path], count: int) -> wf.Corpus:
    """A folder of `count` copies of the files."""
    folder = files[0].with_name(f"{files[0].name} and others")
    folder.mkdir()
    for number in range(count):
        shutil.copy(files[number % len(files)], folder / f"{number}{files[0].suffix}")
    return wf.Corpus.open(folder)
