"""Tagging and speaker batches from a pack, on one core, beside soundfile and PyTorch."""

import functools
import math
import random

import librosa
import numpy as np
import soundfile
import soxr
import torch
from torch.utils.data import DataLoader

import wavefeed as wf
from benchmarks.speech import first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

RATE_HZ, CLIPS, CLIP_SECONDS, BATCH_ROWS = 16000, 512, 10, 32
TAGS, SPEAKERS, GROUP_ROWS, CROP_SAMPLES = 527, 64, 4, 2 * 16000

_WINDOW = torch.hann_window(400, periodic=False) ** 0.85


class _Clips(torch.utils.data.Dataset):
    """A clip at a time, which stays in cache. It reads int16, and skips Kaldi's means and pre-emphasis."""

    def __init__(self, paths: list[str], mels: int) -> None:
        self._paths = paths
        self._filters = torch.from_numpy(librosa.filters.mel(sr=RATE_HZ, n_fft=512, n_mels=mels, htk=True, norm=None))

    def __len__(self) -> int:
        return len(self._paths)

    def _read(self, row: int, gain: float, **window: int) -> np.ndarray:
        return np.multiply(soundfile.read(self._paths[row], dtype="int16", **window)[0], np.float32(gain * 2**-15))

    def _log_mel(self, samples: torch.Tensor) -> torch.Tensor:
        parts = torch.view_as_real(torch.stft(samples, 512, 160, 400, _WINDOW, return_complex=True)).square_()
        return (self._filters @ (parts[..., 0] + parts[..., 1])).clamp_(min=2**-23).log_()


class _Tagging(_Clips):
    def __init__(self, paths: list[str], tags: list[list[int]]) -> None:
        super().__init__(paths, 128)
        self._tags = tags

    def __getitem__(self, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        other, share, target = random.randrange(len(self)), random.betavariate(0.5, 0.5), np.zeros(TAGS, np.float32)
        samples = self._read(row, share)
        samples += self._read(other, 1 - share)
        target[self._tags[row]] = share
        target[self._tags[other]] += 1 - share
        features = self._log_mel(torch.from_numpy(samples))
        mean = features.mean()
        for axis, widest in ((0, 27), (0, 27), (1, 100), (1, 100)):
            width = random.randint(0, widest)
            features.narrow(axis, random.randint(0, features.shape[axis] - width), width).fill_(mean)
        return features, torch.from_numpy(target)


class _Speakers(_Clips):
    """It keeps the noise decoded, and the responses' spectra at a size that is quick for a whole crop."""

    def __init__(self, paths: list[str], noise: np.ndarray, responses: list[np.ndarray]) -> None:
        super().__init__(paths, 80)
        self._noise, self._responses = noise, []
        for response in responses:
            needed = CROP_SAMPLES + len(response)
            size = min(factor << math.ceil(math.log2(needed / factor)) for factor in (1, 3, 5))
            self._responses.append((torch.fft.rfft(torch.from_numpy(response), size), size, np.abs(response).argmax()))

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        start = random.randrange(CLIP_SECONDS * RATE_HZ - CROP_SAMPLES)
        dry, (spectrum, size, direct) = (
            self._read(row, 1, start=start, frames=CROP_SAMPLES),
            random.choice(self._responses),
        )
        wet = torch.fft.irfft(torch.fft.rfft(torch.from_numpy(dry), size).mul_(spectrum), size)
        wet, start = wet[direct : direct + CROP_SAMPLES].numpy(), random.randrange(len(self._noise) - CROP_SAMPLES)
        noise, energy = self._noise[start : start + CROP_SAMPLES], dry @ dry
        wet *= np.sqrt(energy / (wet @ wet + 1e-20))
        wet += noise * (np.sqrt(energy / (noise @ noise)) * 10 ** (random.uniform(5, 20) / -20))
        return self._log_mel(torch.from_numpy(wet)), row % SPEAKERS


def run(workload: Workload) -> None:
    own, draws = workload.at(RATE_HZ, "excerpts"), np.random.default_rng(0)
    paths, tags = _written(own), [draws.choice(TAGS, 3, replace=False).tolist() for _ in range(CLIPS)]
    corpus = wf.Corpus.open(own.folder / "clips").with_column("tags", tags)
    pack = corpus.with_column("speaker", np.arange(CLIPS) % SPEAKERS).pack(own.folder / "pack")
    rooms = wf.Corpus.open(workload.data / "rir")
    rates = rooms.table["rate"].to_pylist()
    responses = [soxr.resample(rooms.audio(row)[0], rate, RATE_HZ) for row, rate in enumerate(rates)]
    noise = np.concatenate([soundfile.read(file, dtype="float32")[0] for file in own.noise_wavs])

    mels = wf.Features.preset("kaldi", mels=128)
    tagging = wf.Excerpts(
        pack, seconds=10, features=mels, labels={"tags": range(TAGS)}, mixup=0.5, augment="spec_augment"
    )
    effects = [wf.effects.ImpulseResponse(rooms), f"overlay[{own.noise_pack},snr=5..20]"]
    speakers = wf.Excerpts(pack, seconds=2, features="kaldi", augment=effects, columns=["speaker"])
    options = {"batch_size": BATCH_ROWS, "threads": 0, "device": "cpu"}
    grouped = wf.Loader(speakers, group_by="speaker", group_size=GROUP_ROWS, **options)
    groups = [[int(name) for name in batch["ids"]] for batch in grouped]
    pairs = {
        "Tagging": (wf.Loader(tagging, **options), DataLoader(_Tagging(paths, tags), BATCH_ROWS, shuffle=True)),
        "Speakers": (grouped, DataLoader(_Speakers(paths, noise, responses), batch_sampler=groups)),
    }
    rows = []
    for name, (ours, theirs) in pairs.items():
        with cores(1):
            seconds = median_seconds(
                {"ours": functools.partial(first_epoch, ours), "theirs": functools.partial(first_epoch, theirs)}
            )
        rows.append(
            [
                name,
                *(f"{CLIPS / each:,.0f}" for each in seconds.values()),
                f"{seconds['theirs'] / seconds['ours']:.1f}×",
            ]
        )
    print_table(["Workload", "wavefeed, rows a second", "Peer", "Ratio"], rows)


def _written(workload: Workload) -> list[str]:
    """Distinct stretches of LJSpeech's clips, end to end."""
    clips = wf.Corpus.open(workload.data / "ljspeech").pack(workload.folder / "speech.pack", rate=RATE_HZ)
    stream, length = np.concatenate([clips.audio(row)[0] for row in range(len(clips))]), CLIP_SECONDS * RATE_HZ
    (workload.folder / "clips").mkdir()
    paths = [str(workload.folder / "clips" / f"{number:03}.wav") for number in range(CLIPS)]
    for path, start in zip(paths, np.linspace(0, len(stream) - length, CLIPS, dtype=int), strict=True):
        soundfile.write(path, stream[start : start + length], RATE_HZ, "PCM_16")
    return paths
