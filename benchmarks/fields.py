"""The recogniser's recipe as fields: beside its preset, and with a reference clip of the same speaker."""

import functools
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.utils.data import DataLoader

import wavefeed as wf
from benchmarks import torch_peer
from benchmarks.recogniser import effects
from benchmarks.speech import BATCH_OPTIONS, first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_RATE_HZ = 16000
_SPEAKERS = 64
_REFERENCE_SECONDS = 3


def run(workload: Workload) -> None:
    workload = workload.at(_RATE_HZ, "fields")
    table, corpus = workload.wavs.table.to_pydict(), wf.Corpus.open(workload.pack)
    corpus = corpus.with_column("speaker", np.arange(len(corpus)) % _SPEAKERS)
    specs = effects(workload, "1~0.1")
    said = wf.Audio().apply(specs[:2])
    fields = {"features": said.features("kaldi", specs[2:]), "tokens": said.tokens("english_cleaners")}
    reference = wf.Audio(same="speaker", seconds=_REFERENCE_SECONDS)
    tasks = {
        "preset": wf.Speech(corpus, features="kaldi", augment=specs),
        "fields": wf.Examples(corpus, fields),
        "reference": wf.Examples(corpus, fields | {"reference": reference}),
    }
    loaders = {name: wf.Loader(task, **BATCH_OPTIONS, threads=0, device="cpu") for name, task in tasks.items()}
    row_of = {name: row for row, name in enumerate(table["id"])}
    batches = [[row_of[name] for name in batch["ids"]] for batch in loaders["reference"]]
    tokens = list(map(wf.Text().encode, table["text"]))
    dataset = _WithReferences(table["path"], tokens, workload.noise_wavs, table["frames"])
    contenders = loaders | {"peer": DataLoader(dataset, batch_sampler=batches, collate_fn=_collate)}
    with cores(1):
        seconds = median_seconds({name: functools.partial(first_epoch, each) for name, each in contenders.items()})
    audio_seconds = sum(table["frames"]) / _RATE_HZ

    def row(title: str, ours: str, against: str, theirs: str) -> list[str]:
        speeds = [f"{audio_seconds / seconds[side]:,.0f}" for side in (ours, theirs)]
        return [title, against, *speeds, f"{seconds[theirs] / seconds[ours]:.2f}×"]

    rows = [
        row("The recipe", "fields", "`Speech`", "preset"),
        row("With a reference", "reference", "soundfile + soxr + `torch.stft`", "peer"),
    ]
    print_table(["As fields", "Against", "wavefeed, ×RT", "Peer, ×RT", "Ratio"], rows)


class _WithReferences(torch_peer.RecogniserDataset):
    """It knows each file's length, and reads only the reference's crop."""

    def __init__(self, paths: list[str], tokens: list[list[int]], noise: Sequence[Path], lengths: list[int]) -> None:
        super().__init__(paths, tokens, noise)
        self._lengths = lengths

    def __getitem__(self, index: int) -> tuple:
        size = _REFERENCE_SECONDS * _RATE_HZ
        other = (index + _SPEAKERS * random.randrange(1, len(self) // _SPEAKERS)) % len(self)
        start = random.randint(0, max(0, self._lengths[other] - size))
        return super().__getitem__(index), soundfile.read(self._paths[other], size, start, dtype="int16")[0]


def _collate(items: list[tuple]) -> dict[str, torch.Tensor]:
    references = np.zeros((len(items), 1, _REFERENCE_SECONDS * _RATE_HZ), np.float32)
    for row, (_, stored) in enumerate(items):
        np.multiply(stored, np.float32(2**-15), out=references[row, 0, : len(stored)])
    return torch_peer.collate([own for own, _ in items]) | {"reference": torch.from_numpy(references)}
