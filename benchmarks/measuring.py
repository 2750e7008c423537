"""`Corpus.measure` beside the same with soundfile, NumPy and pyloudnorm, and how a scan's time grows."""

import functools

import numpy as np
import pyloudnorm
import scipy.fft
import soundfile

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload
from wavefeed.tools.audit import fingerprints

_COMPARED_CLIPS = (10_000, 100_000)
_SPECTRA, _FFT_POINTS = 24, 512


def run(workload: Workload) -> None:
    rows = []
    for name, place in {"Speech, WAV": "ljspeech", "Speech, FLAC": "librispeech", "Stems": "stems/musdb18_wav"}.items():
        corpus = wf.Corpus.open([workload.data / place] * 30, split="all")
        paths = corpus.table["path"].to_pylist()
        with cores(1):
            seconds = median_seconds({"ours": corpus.measure, "theirs": functools.partial(_peer, paths)})
        audio_seconds = (corpus.table["frames"].to_numpy() / corpus.table["rate"].to_numpy()).sum()
        speeds = [f"{audio_seconds / each:,.0f}" for each in seconds.values()]
        rows.append([name, *speeds, f"{seconds['theirs'] / seconds['ours']:.1f}×"])
    print_table(["Clips", "wavefeed, ×RT", "Peer, ×RT", "Ratio"], rows)
    print()
    print_table(["Clips", "Pairing fingerprints, µs a clip"], list(map(_pairing, _COMPARED_CLIPS)))


def _peer(paths: list[str]) -> None:
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        pyloudnorm.Meter(rate).integrated_loudness(samples)
        lines, step = np.ascontiguousarray(samples.T), rate // 10
        sizes = np.abs(lines)
        np.mean(sizes == sizes.max()), lines.mean(axis=1)
        powers = np.square(lines[0, : len(samples) // step * step]).reshape(-1, step).mean(axis=1)
        np.mean(powers < 1e-5 * powers.max())
        frames = np.lib.stride_tricks.sliding_window_view(lines[0], _FFT_POINTS)[powers.argsort()[-_SPECTRA:] * step]
        np.square(np.abs(scipy.fft.rfft(frames))).sum(axis=0)
        if len(lines) > 1:
            np.corrcoef(lines)


def _pairing(count: int) -> list[str]:
    """Fingerprints of noise, whose keys meet by chance as real ones do."""
    random = np.random.default_rng(0)
    prints = [fingerprints.fingerprint_of(random.random((300, 29), np.float32)) for _ in range(count)]
    lengths = random.uniform(2, 15, count)

    def pair() -> None:
        list(fingerprints.copies(prints, lengths, lambda _: random.random((300, 29), np.float32)))

    return [f"{count:,}", f"{median_seconds({'': pair})[''] / count * 1e6:.0f}"]
