"""An epoch of augmented speech batches: noise overlay, gain, log-mel, and two masks on each axis."""

import functools
import os
from collections.abc import Iterable

from torch.utils.data import DataLoader

import wavefeed as wf
from benchmarks import lhotse_peer, torch_peer
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import RATE_HZ, Workload

BATCH_OPTIONS = {"batch_size": 32, "batch_seconds": 1000}  # Batches of 32 by length.

_TORCH = "soundfile + `torch.stft`"
_PACK, _WAVS, _MASKED = "From a pack", "From WAV files", "From a pack, masks on the spectrogram"


def run(workload: Workload) -> None:
    table = workload.wavs.table.to_pydict()
    audio_seconds = sum(table["frames"]) / RATE_HZ
    tokens = list(map(wf.Text().encode, table["text"]))
    row_of = {name: row for row, name in enumerate(table["id"])}

    def ours(corpus: object, mask_domain: str, workers: int) -> wf.Loader:
        task = wf.Speech(corpus, augment=workload.effects(mask_domain))
        return wf.Loader(task, **BATCH_OPTIONS, threads=workers, device="cpu")

    batches = [[row_of[name] for name in batch["ids"]] for batch in ours(workload.pack, "features", 0)]
    lhotse_batches = lhotse_peer.speech_batches(table["path"], table["text"], workload.noise_wavs, batches)

    def theirs(mask_domain: str, workers: int) -> DataLoader:
        dataset = torch_peer.SpeechDataset(table["path"], tokens, workload.noise_wavs, mask_domain)
        return DataLoader(dataset, batch_sampler=batches, collate_fn=torch_peer.collate, **worker_options(workers))

    rows = []
    for count in sorted({1, len(os.sched_getaffinity(0))}):
        workers = 0 if count == 1 else count
        loaders = {
            _PACK: ours(workload.pack, "features", workers),
            _TORCH: theirs("features", workers),
            _WAVS: ours(workload.wavs, "features", workers),
            "Lhotse": DataLoader(lhotse_batches, batch_size=None, **worker_options(workers)),
            _MASKED: ours(workload.pack, "spectrogram", workers),
            "masked peer": theirs("spectrogram", workers),
        }
        with cores(count):
            seconds = median_seconds({name: functools.partial(first_epoch, each) for name, each in loaders.items()})
        seconds["Lhotse"] *= audio_seconds / lhotse_batches.audio_seconds
        for name, peer in ((_PACK, _TORCH), (_PACK, "Lhotse"), (_WAVS, _TORCH), (_MASKED, "masked peer")):
            speeds = [f"{audio_seconds / seconds[side]:,.0f}" for side in (name, peer)]
            against = _TORCH if peer == "masked peer" else peer
            rows.append([str(count), name, against, *speeds, f"{seconds[peer] / seconds[name]:.1f}×"])
    print_table(["Cores", "Workload", "Against", "wavefeed, ×RT", "Peer, ×RT", "Ratio"], rows)


def worker_options(count: int) -> dict[str, object]:
    return {"num_workers": count, "persistent_workers": count > 0}


def first_epoch(loader: Iterable[object]) -> None:
    if isinstance(loader, wf.Loader):
        loader.set_epoch(0)
    for _ in loader:
        pass
