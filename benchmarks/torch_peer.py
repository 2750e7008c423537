"""The speech workloads in soundfile, soxr and PyTorch, written for speed."""

import random
from collections.abc import Sequence
from pathlib import Path

import librosa
import numpy as np
import soundfile
import soxr
import torch

from benchmarks.workload import RATE_HZ

_WINDOW = torch.hann_window(1024)
_FILTERS = torch.from_numpy(librosa.filters.mel(sr=RATE_HZ, n_fft=1024, n_mels=80, fmax=8000))
_POVEY_WINDOW = torch.hann_window(400, periodic=False) ** 0.85
_KALDI_FILTERS = torch.from_numpy(
    librosa.filters.mel(sr=16000, n_fft=512, n_mels=80, fmin=20, fmax=7600, htk=True, norm=None)
)


def usual_log_mel(audio: torch.Tensor) -> torch.Tensor:
    return _filtered(torch.stft(audio, 1024, 256, window=_WINDOW, return_complex=True).abs())


def log_mel(audio: torch.Tensor) -> torch.Tensor:
    return _filtered(_magnitudes(audio))


def kaldi_features(samples: torch.Tensor) -> torch.Tensor:
    """It pre-emphasises the waveform once and leaves each frame's mean in, which is less work than Kaldi's."""
    emphasised = torch.sub(samples[1:], samples[:-1], alpha=0.97)
    parts = torch.view_as_real(torch.stft(emphasised, 512, 160, 400, _POVEY_WINDOW, return_complex=True)).square_()
    return (_KALDI_FILTERS @ (parts[..., 0] + parts[..., 1])).clamp_(min=2**-23).log_()


def _magnitudes(audio: torch.Tensor) -> torch.Tensor:
    # In place and without abs(), whose guard against overflow costs as much as the FFT.
    parts = torch.view_as_real(torch.stft(audio, 1024, 256, window=_WINDOW, return_complex=True)).square_()
    return (parts[..., 0] + parts[..., 1]).sqrt_()


def _filtered(magnitudes: torch.Tensor) -> torch.Tensor:
    return (_FILTERS @ magnitudes).clamp_(min=1e-5).log_()


def _norm(samples: np.ndarray) -> float:
    return max(float(np.dot(samples, samples)) ** 0.5, 1e-9)


def _peak(samples: np.ndarray) -> float:
    return max(float(samples.max()), -float(samples.min()), 1e-16)


def _mask(values: torch.Tensor) -> None:
    for axis, widest in ((0, 27), (0, 27), (1, 50), (1, 50)):
        width = random.randint(1, min(widest, values.shape[axis] - 1))
        values.narrow(axis, random.randint(0, values.shape[axis] - width), width).zero_()


class SpeechDataset(torch.utils.data.Dataset):
    """A clip at a time, which stays in cache: a padded batch through torch.stft is three times slower.

    It keeps the token ids and the decoded noise, and folds the two gains into one.
    """

    def __init__(self, paths: list[str], tokens: list[list[int]], noise: Sequence[Path], mask_domain: str) -> None:
        self._paths, self._mask_domain = paths, mask_domain
        self._tokens = [torch.tensor(ids) for ids in tokens]
        self._noise = np.concatenate([soundfile.read(file, dtype="float32")[0] for file in noise])

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        audio = soundfile.read(self._paths[index], dtype="int16")[0].astype(np.float32)  # Faster than its own floats.
        start = random.randrange(len(self._noise) - len(audio))
        noise = self._noise[start : start + len(audio)]
        audio += noise * (_norm(audio) / _norm(noise) * 10 ** (random.uniform(10, 20) / -20))
        audio *= 10 ** (random.uniform(-18, -8) / 20) / _peak(audio)
        magnitudes = _magnitudes(torch.from_numpy(audio))
        if self._mask_domain == "spectrogram":
            _mask(magnitudes)
        features = _filtered(magnitudes)
        if self._mask_domain == "features":
            _mask(features)
        return features, self._tokens[index]


class RecogniserDataset(SpeechDataset):
    def __init__(self, paths: list[str], tokens: list[list[int]], noise: Sequence[Path]) -> None:
        super().__init__(paths, tokens, noise, "features")

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        stored = soundfile.read(self._paths[index], dtype="int16")[0]
        audio = soxr.resample(np.multiply(stored, np.float32(2**-15)), random.uniform(0.9, 1.1), 1.0, "HQ")
        if random.random() < 0.5:
            start = random.randrange(len(self._noise) - len(audio))
            noise = self._noise[start : start + len(audio)]
            audio += noise * (np.sqrt(audio @ audio / (noise @ noise)) * 10 ** (random.uniform(10, 20) / -20))
        features = kaldi_features(torch.from_numpy(audio))
        _mask(features)
        return features, self._tokens[index]


def collate(items: list[tuple[torch.Tensor, torch.Tensor]]) -> dict[str, torch.Tensor]:
    lengths = [features.shape[1] for features, _ in items]
    padded = torch.zeros(len(items), 80, max(lengths))
    for row, (features, _) in enumerate(items):
        padded[row, :, : lengths[row]] = features
    return {
        "features": padded,
        "feature_lengths": torch.tensor(lengths),
        "tokens": torch.nn.utils.rnn.pad_sequence([tokens for _, tokens in items], batch_first=True),
        "token_lengths": torch.tensor([len(tokens) for _, tokens in items]),
    }
