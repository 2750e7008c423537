"""Each preset on one 7 s clip, beside its usual implementation."""

import functools
from collections.abc import Callable

import lhotse
import librosa
import numpy as np
import scipy.fft
import soxr
import torch
from transformers import WhisperFeatureExtractor

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import RATE_HZ, Workload

_CALLS = 50
_HANN = torch.hann_window(1024)
_HIFIGAN_FILTERS = torch.from_numpy(librosa.filters.mel(sr=RATE_HZ, n_fft=1024, n_mels=80, fmax=8000))


def _hifigan(audio: np.ndarray) -> torch.Tensor:
    padded = torch.nn.functional.pad(torch.from_numpy(audio)[None], (384, 384), "reflect")[0]
    parts = torch.view_as_real(torch.stft(padded, 1024, 256, window=_HANN, center=False, return_complex=True)).square_()
    return (_HIFIGAN_FILTERS @ (parts[..., 0] + parts[..., 1] + 1e-9).sqrt_()).clamp_(min=1e-5).log_()


def _linear(audio: np.ndarray) -> torch.Tensor:
    return torch.stft(torch.from_numpy(audio), 1024, 256, window=_HANN, return_complex=True).abs()


@functools.cache
def _deepspeech_tables() -> tuple[np.ndarray, np.ndarray]:
    points = np.linspace(*np.log1p(np.array([20, 8000]) / 700), 42)
    bins = np.log1p(np.arange(257) * 31.25 / 700)
    filters = np.maximum(0, 1 - np.abs(bins[:, None] - points[1:-1]) / (points[1] - points[0]))
    filters[:2] = 0
    return np.hanning(513)[:-1].astype(np.float32), filters.astype(np.float32)


def _deepspeech(audio: np.ndarray) -> np.ndarray:
    window, filters = _deepspeech_tables()
    magnitudes = np.abs(scipy.fft.rfft(np.lib.stride_tricks.sliding_window_view(audio, 512)[::320] * window))
    return scipy.fft.dct(np.log(np.maximum(magnitudes @ filters, 1e-12)))[:, :26].T / 80**0.5


def _whisper(mels: int) -> Callable[[np.ndarray], np.ndarray]:
    extractor = WhisperFeatureExtractor(feature_size=mels)
    # Without its padding to 30 s, which our loader does not transform.
    return lambda audio: extractor(audio, sampling_rate=16000, padding="longest")["input_features"][0]


def run(workload: Workload) -> None:
    clip = wf.Corpus.open(workload.data / "ljspeech").audio(0, frames=7 * RATE_HZ)[0]
    fbank = lhotse.Fbank()
    peers = {
        "hifigan": ("`torch.stft`, matmul", _hifigan),
        "linear": ("`torch.stft`, `abs`", _linear),
        "whisper": ("`WhisperFeatureExtractor`", _whisper(80)),
        "whisper128": ("`WhisperFeatureExtractor`", _whisper(128)),
        "kaldi": ("Lhotse's `Fbank`", lambda audio: fbank.extract(audio, 16000).T),
        "deepspeech": ("`scipy.fft`, matmul", _deepspeech),
    }
    rows = []
    for name, (against, peer) in peers.items():
        ours = wf.Features.preset(name)
        audio = soxr.resample(clip, RATE_HZ, ours.rate)
        np.testing.assert_allclose(ours(audio), peer(audio), atol=2e-2)
        with cores(1):
            seconds = median_seconds(
                {side: functools.partial(_repeat, call, audio) for side, call in (("ours", ours), ("peer", peer))}
            )
        ours_ms, peer_ms = (1000 * each / _CALLS for each in seconds.values())
        rows.append([f"`{name}`", against, f"{ours_ms:.3f}", f"{peer_ms:.2f}", f"{peer_ms / ours_ms:.1f}×"])
    print_table(["Preset", "Against", "wavefeed, ms", "Peer, ms", "Ratio"], rows)


def _repeat(call: Callable[[np.ndarray], object], audio: np.ndarray) -> None:
    for _ in range(_CALLS):
        call(audio)
