"""Mastered remixes: four stereo stems of 8 s, with gain, channel swap and polarity, then loudness and a limiter."""

import functools
import random
from pathlib import Path

import numpy as np
import pyloudnorm
import scipy.ndimage
import scipy.signal
import soundfile

import wavefeed as wf
from benchmarks.stems import write_tracks
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_RATE_HZ, _ROWS, _BATCHES, _TRACKS = 44100, 8, 4, 24
_SEGMENT, _LENGTH, _BLOCK = 8 * _RATE_HZ, 120 * _RATE_HZ, 32
_STEMS = ["vocals", "drums", "bass", "other"]
_CEILING = 10 ** (-1 / 20)


def run(workload: Workload) -> None:
    folder = write_tracks(workload, "four stems", _STEMS)
    effects, master = ["gain", "swap_channels[p=0.5]", "polarity[p=0.5]"], ["loudness[lufs=-12~3]", "limiter"]
    pack = wf.Corpus.open(folder / "wav").pack(folder / "pack")
    task = wf.Mixtures(pack, stems=_STEMS, seconds=8, augment=effects, master=master)
    loader = wf.Loader(task, batch_size=_ROWS, batches_per_epoch=_BATCHES, threads=0)
    weighting = np.array([[*each.b, *each.a] for each in pyloudnorm.Meter(_RATE_HZ)._filters.values()], np.float32)
    sides = {"wavefeed": lambda: sum(1 for _ in loader), "peer": functools.partial(_peer, folder / "wav", weighting)}
    assert np.abs(sides["peer"]()).max() <= 1.0001 * _CEILING
    for _ in range(40):  # A process pays once for each mapped page, so reach the state that training runs in.
        sides["wavefeed"]()
    with cores(1):
        ours, theirs = (_ROWS * _BATCHES / seconds for seconds in median_seconds(sides).values())
    cells = [f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}×"]
    print_table(["wavefeed, mixtures a second", "soundfile + NumPy + SciPy", "Ratio"], [cells])


def _peer(folder: Path, weighting: np.ndarray) -> np.ndarray:
    """It reads int16, applies all three effects in the pass that converts it, and limits by blocks."""
    for _ in range(_BATCHES):
        batch = np.empty((len(_STEMS) + 1, _ROWS, 2, _SEGMENT), np.float32)
        for *stems, mixture in batch.transpose(1, 0, 2, 3):
            for name, out in zip(_STEMS, stems, strict=True):
                file, start = (
                    folder / str(random.randrange(_TRACKS)) / f"{name}.wav",
                    random.randrange(_LENGTH - _SEGMENT),
                )
                samples = soundfile.read(file, _SEGMENT, start, dtype="int16")[0].T[:: random.choice((1, -1))]
                gain = random.choice((1, -1)) * 10 ** random.uniform(-0.3, 0.3) / 32768
                np.multiply(samples, np.float32(gain), out=out)
            np.add(stems[0], stems[1], out=mixture)
            for stem in stems[2:]:
                mixture += stem
            gains = _limiting(mixture, _loudness_gain(mixture, weighting, random.uniform(-15, -9)))
            for signal in (*stems, mixture):
                signal *= gains
    return batch[-1]


def _loudness_gain(mixture: np.ndarray, weighting: np.ndarray, lufs: float) -> float:
    steps = scipy.signal.sosfilt(weighting, mixture).reshape(2, -1, _RATE_HZ // 10)
    blocks = np.convolve(np.einsum("csn,csn->s", steps, steps), np.ones(4), "valid") / (0.4 * _RATE_HZ)
    blocks = blocks[blocks > 10**-6.9309]
    return float(np.sqrt(10 ** ((lufs + 0.691) / 10) / blocks[blocks > blocks.mean() / 10].mean()))


def _limiting(mixture: np.ndarray, gain: float) -> np.ndarray:
    peaks = np.maximum.reduceat(np.maximum(*np.abs(mixture)), np.arange(0, _SEGMENT, _BLOCK))
    ahead = round(0.005 * _RATE_HZ / _BLOCK)
    excess = scipy.ndimage.maximum_filter1d(np.maximum(peaks * (gain / _CEILING), 1), 2 * ahead + 3)
    decay = np.arange(len(excess)) * (_BLOCK / (0.1 * _RATE_HZ))
    released = np.exp(np.maximum.accumulate(np.log(np.log(excess) + 1e-12) + decay) - decay)
    gains = (gain * np.exp(-scipy.ndimage.uniform_filter1d(released, 2 * ahead + 1))).astype(np.float32)
    ramp = np.arange(_BLOCK, dtype=np.float32) / _BLOCK
    return (gains[:, None] + np.diff(gains, append=gains[-1])[:, None] * ramp).ravel()
