"""A recogniser's recipe at 16 kHz: speed perturbation, noise for half the clips, Kaldi's filter banks, and masks."""

import functools
import os
import random

import numpy as np
import soxr
from torch.utils.data import DataLoader

import wavefeed as wf
from benchmarks import lhotse_peer, torch_peer
from benchmarks.speech import BATCH_OPTIONS, first_epoch, worker_options
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.effects.spec import parse
from wavefeed.sampling.keys import Dice

_RATE_HZ = 16000
_PEERS = {"1~0.1": "soundfile + soxr + `torch.stft`", r"0.9\|1\|1.1": "Lhotse"}


def effects(workload: Workload, factor: str) -> list[str]:
    return [
        f"speed[factor={factor}]",
        f"overlay[source={workload.noise_pack},snr=10..20,p=0.5]",
        "frequency_mask[n=2,size=14~13,domain=features]",
        "time_mask[n=2,size=255~245,domain=features]",
    ]


def run(workload: Workload) -> None:
    workload = workload.at(_RATE_HZ)
    table = workload.wavs.table.to_pydict()
    audio_seconds, tokens = sum(table["frames"]) / _RATE_HZ, list(map(wf.Text().encode, table["text"]))
    row_of = {name: row for row, name in enumerate(table["id"])}

    def ours(factor: str, workers: int) -> wf.Loader:
        task = wf.Speech(workload.pack, features="kaldi", augment=effects(workload, factor.replace("\\", "")))
        return wf.Loader(task, **BATCH_OPTIONS, threads=workers, device="cpu")

    batches = [[row_of[name] for name in batch["ids"]] for batch in ours("1~0.1", 0)]
    plain = torch_peer.RecogniserDataset(table["path"], tokens, workload.noise_wavs)
    lhotse = lhotse_peer.recogniser_batches(table["path"], table["text"], workload.noise_wavs, batches)
    rows = []
    for count in sorted({1, len(os.sched_getaffinity(0))}):
        workers = 0 if count == 1 else count
        theirs = (
            DataLoader(plain, batch_sampler=batches, collate_fn=torch_peer.collate, **worker_options(workers)),
            DataLoader(lhotse, batch_size=None, **worker_options(workers)),
        )
        loaders = {factor: ours(factor, workers) for factor in _PEERS} | dict(zip(_PEERS.values(), theirs, strict=True))
        with cores(count):
            seconds = median_seconds({name: functools.partial(first_epoch, each) for name, each in loaders.items()})
        seconds["Lhotse"] *= audio_seconds / lhotse.audio_seconds
        for factor, peer in _PEERS.items():
            speeds = [f"{audio_seconds / seconds[side]:,.0f}" for side in (factor, peer)]
            rows.append([str(count), f"`{factor}`", peer, *speeds, f"{seconds[peer] / seconds[factor]:.1f}×"])
    print_table(["Cores", "`factor`", "Against", "wavefeed, ×RT", "Peer, ×RT", "Ratio"], rows)
    print()
    _speed_alone([workload.wavs.audio(row) for row in range(32)])


def _speed_alone(clips: list[np.ndarray]) -> None:
    """Each clip by a factor of its own, from memory into memory."""
    effect, dice = parse("speed[factor=1~0.1]"), Dice((0,), np.arange(len(clips)), 0.0)
    batch = Rows.stacked(clips, _RATE_HZ, Buffers(spares=2), "input")

    def with_soxr() -> None:
        for clip in clips:
            soxr.resample(clip[0], random.uniform(0.9, 1.1), 1.0, "HQ")

    with cores(1):
        ours, theirs = median_seconds(
            {"ours": lambda: effect.apply(batch, effect.draw(dice, batch)), "": with_soxr}
        ).values()
    times = [f"{1e6 * seconds / len(clips):,.0f}" for seconds in (ours, theirs)]
    print_table(["`speed` alone, µs a clip", "soxr HQ, µs", "Ratio"], [[*times, f"{theirs / ours:.1f}×"]])
