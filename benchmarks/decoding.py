"""Compressed files as people have them: clips to 16 kHz `kaldi` features, and windows of songs to samples.

The untimed first run makes the songs' indexes.
"""

import contextlib
import functools
import itertools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
import soxr
import torch

import wavefeed as wf
from benchmarks import torch_peer
from benchmarks.speech import first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

CLIP_RATE_HZ, SONG_RATE_HZ = 16000, 44100
ROWS, BATCH_ROWS = 64, 8
THREADED_BATCHES = 64  # A shorter epoch would measure how threads start and end, not how they scale.
SONG_SECONDS, WINDOW_SECONDS = 240, 5

# The rate, the encoder and its bit rate.
_CLIP_FORMATS = {"flac": (16000, "flac", 0), "mp3": (48000, "libmp3lame", 64000), "opus": (16000, "libopus", 32000)}
_SONG_FORMATS = {
    "mp3": {"codec_name": "libmp3lame", "options": {"compression_level": "9"}},
    "m4a": {"codec_name": "aac", "options": {"aac_coder": "fast"}},
}

Reader = Callable[[str, int, float | None], np.ndarray]  # A file, the rate wanted, and where a window starts.


def with_soundfile(path: str, rate: int, start: float | None) -> np.ndarray:
    window = {} if start is None else {"start": int(start * rate), "frames": WINDOW_SECONDS * rate}
    samples, own_rate = soundfile.read(path, dtype="float32", always_2d=True, **window)
    return (samples if own_rate == rate else soxr.resample(samples, own_rate, rate, "HQ")).T


def with_pyav(path: str, rate: int, start: float | None) -> np.ndarray:
    with av.open(path) as container:
        stream, fifo = container.streams.audio[0], av.AudioFifo()
        if start is not None:
            container.seek(int(start / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            frame.pts = None
            fifo.write(frame)
            if start is not None and fifo.samples >= WINDOW_SECONDS * rate:
                break
    return av.AudioResampler("fltp", rate=rate).resample(fifo.read())[0].to_ndarray()


def readers(any_file: Path) -> dict[str, Reader]:
    """Those that are installed. torchcodec also needs the system's FFmpeg."""
    found: dict[str, Reader] = {"soundfile + soxr": with_soundfile, "PyAV": with_pyav}
    with contextlib.suppress(ImportError):
        import avioflow

        def with_avioflow(path: str, rate: int, start: float | None) -> np.ndarray:
            decoder = avioflow.AudioDecoder(output_sample_rate=rate)
            decoder.load_file(path)
            return decoder.get_samples() if start is None else decoder.get_samples(start, start + WINDOW_SECONDS)

        avioflow.set_log_level("quiet")
        found["avioflow"] = with_avioflow
    with contextlib.suppress(ImportError, OSError, RuntimeError):
        from torchcodec.decoders import AudioDecoder

        def with_torchcodec(path: str, rate: int, start: float | None) -> np.ndarray:
            window = () if start is None else (start, start + WINDOW_SECONDS)
            return AudioDecoder(path, sample_rate=rate).get_samples_played_in_range(*window).data.numpy()

        AudioDecoder(any_file)
        found["torchcodec"] = with_torchcodec
    return found


def run(workload: Workload) -> None:
    speech = sorted((workload.data / "librispeech").rglob("*.flac"))
    peers, rows = readers(speech[0]), []
    for suffix, (rate, codec, bit_rate) in _CLIP_FORMATS.items():
        clips = [workload.folder / f"{file.stem}.{suffix}" for file in speech]
        for file, clip in zip(speech, clips, strict=True):
            if suffix == "flac":
                shutil.copy(file, clip)
            else:
                _encode(clip, with_soundfile(str(file), rate, None), rate, codec_name=codec, bit_rate=bit_rate)
        corpus = _repeated(clips, ROWS)
        paths, seconds = corpus.table["path"].to_pylist(), sum(corpus.table["frames"].to_pylist()) / rate
        task = wf.Speech(corpus, rate=CLIP_RATE_HZ, features="kaldi", text=None)
        theirs = {name: functools.partial(_featurise, reader, paths) for name, reader in peers.items()}
        rows.append([f"{suffix.upper()} clips at {rate // 1000} kHz", *_compared(task, theirs, seconds)])
    music = wf.Corpus.open(workload.data / "stems" / "musdb18").audio(0)
    music = np.tile(music, -(-SONG_SECONDS * SONG_RATE_HZ // music.shape[1]))[:, : SONG_SECONDS * SONG_RATE_HZ]
    for suffix, settings in _SONG_FORMATS.items():
        song = workload.folder / f"song.{suffix}"
        _encode(song, music, SONG_RATE_HZ, bit_rate=192000, **settings)
        corpus = _repeated([song], BATCH_ROWS)
        paths = corpus.table["path"].to_pylist()
        task = wf.Speech(corpus, features=None, text=None, seconds=WINDOW_SECONDS)
        able = {name: reader for name, reader in peers.items() if suffix == "mp3" or reader is not with_soundfile}
        theirs = {name: functools.partial(_crop, reader, paths) for name, reader in able.items()}
        rows.append([f"5 s of a song in {suffix.upper()}", *_compared(task, theirs, ROWS * WINDOW_SECONDS)])
    print(f"Peers: {', '.join(peers)}.\n")
    print_table(["Workload", "Fastest peer", "wavefeed, ×RT", "Peer, ×RT", "Ratio", "Two threads against one"], rows)


def _compared(task: wf.Speech, theirs: dict[str, Callable[[], None]], audio_seconds: float) -> list[str]:
    def ours(threads: int, batches: int) -> Callable[[], None]:
        loader = wf.Loader(task, batch_size=BATCH_ROWS, batches_per_epoch=batches, threads=threads, device="cpu")
        return functools.partial(first_epoch, loader)

    with cores(1):
        seconds = median_seconds({"ours": ours(0, ROWS // BATCH_ROWS), **theirs})
    with cores(2):
        threaded = median_seconds({"one": ours(1, THREADED_BATCHES), "two": ours(2, THREADED_BATCHES)})
    peer = min(theirs, key=seconds.__getitem__)
    speeds = [f"{audio_seconds / seconds[side]:,.0f}" for side in ("ours", peer)]
    return [peer, *speeds, f"{seconds[peer] / seconds['ours']:.1f}×", f"{threaded['one'] / threaded['two']:.1f}×"]


def _featurise(reader: Reader, paths: list[str]) -> None:
    for path in paths:
        torch_peer.kaldi_features(torch.from_numpy(reader(path, CLIP_RATE_HZ, None)[0]))


def _crop(reader: Reader, paths: list[str]) -> None:
    for path, start in zip(itertools.cycle(paths), np.linspace(0, SONG_SECONDS - WINDOW_SECONDS, ROWS).tolist()):
        reader(path, SONG_RATE_HZ, start)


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
