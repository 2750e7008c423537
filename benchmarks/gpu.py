"""The speech workload on a GPU with the copy included, and the host path on 1 to 16 threads.

Without a GPU the PyTorch path runs on the CPU, which only shows that the script works. The peer on the card needs
torchaudio and torch-audiomentations, which are not installed with the others.
"""

import functools
import importlib.util
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import wavefeed as wf
from benchmarks import torch_peer
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import RATE_HZ, Workload
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.features.extractor import extractor_of
from wavefeed.features.on_device import extractor_on

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_CALLS = 100 if _DEVICE == "cuda" else 1
_OPTIONS = {"batch_size": 64, "batch_seconds": 2000}


def run(workload: Workload) -> None:
    table, available = workload.wavs.table.to_pydict(), len(os.sched_getaffinity(0))
    audio_seconds, few, many = sum(table["frames"]) / RATE_HZ, min(4, available), min(16, available)
    task, row_of = (
        wf.Speech(workload.pack, augment=workload.effects("features")),
        {name: row for row, name in enumerate(table["id"])},
    )
    batches = [[row_of[name] for name in batch["ids"]] for batch in wf.Loader(task, **_OPTIONS)]
    dataset = torch_peer.SpeechDataset(
        table["path"], list(map(wf.Text().encode, table["text"])), workload.noise_wavs, "features"
    )
    workers = DataLoader(
        dataset,
        batch_sampler=batches,
        collate_fn=torch_peer.collate,
        num_workers=many,
        persistent_workers=True,
        pin_memory=_DEVICE == "cuda",
    )

    def ours(threads: int, **options: Any) -> Callable[[], None]:
        return functools.partial(_drain, wf.Loader(task, **_OPTIONS, threads=threads, **options))

    contenders = {
        f"wavefeed on {_DEVICE}": (few, ours(few, device=_DEVICE, compute="device")),
        "soundfile + `torch.stft`, DataLoader": (
            many,
            functools.partial(_drain, workers, lambda batch: batch["features"].to(_DEVICE, non_blocking=True)),
        ),
        **{
            f"wavefeed on the host, {count} thread(s)": (count, ours(count))
            for count in (1, 2, 4, 8, 16)
            if count <= available
        },
    }
    if importlib.util.find_spec("torch_audiomentations"):
        loader = wf.Loader(wf.Speech(workload.pack, features=None), **_OPTIONS, device="cpu")
        raw = [_pinned(batch["audio"]) for batch in loader]
        contenders["torch-audiomentations + torchaudio"] = (
            few,
            functools.partial(_drain, raw, _peer_on_card(workload)),
        )
    rows = []
    for name, (count, contender) in contenders.items():
        with cores(count):
            rows.append([name, str(count), f"{audio_seconds / median_seconds({name: contender})[name]:,.0f}"])
    print(torch.cuda.get_device_name() if _DEVICE == "cuda" else "No GPU", end="\n\n")
    print_table(["Path", "Host cores", "×RT"], rows)
    print()
    _parts()


def _parts() -> None:
    """Log-mel alone and the copy alone, for 64 clips of 7 s. The window and the filters are `tacotron2`'s."""
    stored = _pinned(torch.randint(-9999, 9999, (64, 7 * RATE_HZ), dtype=torch.int16))
    audio = stored.to(_DEVICE) / 32768
    rows = Rows(audio[:, None], np.full(len(audio), audio.shape[1]), RATE_HZ, Buffers())
    host = extractor_of(wf.Features.preset("tacotron2"))
    window, filters = torch.hann_window(1024, device=_DEVICE), torch.tensor(host.filters, device=_DEVICE)
    calls = {
        "The copy": lambda _: stored.to(_DEVICE, non_blocking=True, copy=True),
        "`torch.stft` + matmul": lambda _: (
            (filters @ torch.stft(audio, 1024, 256, window=window, return_complex=True).abs()).clamp(min=1e-5).log()
        ),
        "wavefeed's log-mel in PyTorch": lambda _: extractor_on(host, audio.device).features(rows),
    }
    contenders = {name: functools.partial(_drain, range(_CALLS), call) for name, call in calls.items()}
    print_table(
        ["Part", "×RT"], [[name, f"{_CALLS * 64 * 7 / each:,.0f}"] for name, each in median_seconds(contenders).items()]
    )


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.pin_memory() if _DEVICE == "cuda" else tensor


def _drain(batches: Iterable[Any], use: Callable[[Any], object] = id) -> None:
    for batch in batches:
        use(batch)
    if _DEVICE == "cuda":
        torch.cuda.synchronize()


def _peer_on_card(workload: Workload) -> Callable[[Any], object]:
    """It gets decoded, padded batches for free."""
    import torch_audiomentations as effects
    from torchaudio import transforms

    noise = effects.AddBackgroundNoise(workload.noise_wavs, 10, 20, p=1, sample_rate=RATE_HZ, output_type="tensor")
    gain = effects.Gain(-15, -5, p=1, output_type="tensor")
    mel = transforms.MelSpectrogram(RATE_HZ, 1024, hop_length=256, f_max=8000, n_mels=80, power=1).to(_DEVICE)
    masks = torch.nn.Sequential(*[transforms.FrequencyMasking(27, True), transforms.TimeMasking(50, True)] * 2)
    return lambda audio: masks(mel(gain(noise(audio[:, None].to(_DEVICE, non_blocking=True)))).clamp(min=1e-5).log())
