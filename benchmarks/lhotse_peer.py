"""The speech workloads in Lhotse, with its own parts. It does not tokenise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lhotse
import torch
from lhotse.dataset import (
    CutMix,
    K2SpeechRecognitionDataset,
    OnTheFlyFeatures,
    PerturbSpeed,
    PerturbVolume,
    SpecAugment,
)

from benchmarks.workload import RATE_HZ

_SHARE = 8  # It makes every eighth batch of an epoch, which takes about as long as the other peer's whole one.


def speech_batches(paths: list[str], texts: list[str], noise: Sequence[Path], batches: list[list[int]]) -> "_Batches":
    settings = lhotse.FbankConfig(
        sampling_rate=RATE_HZ,
        frame_length=1024.1 / RATE_HZ,  # Lhotse floors these to samples.
        frame_shift=256.1 / RATE_HZ,
        remove_dc_offset=False,
        preemph_coeff=0,
        high_freq=8000,
    )
    return _Batches(paths, texts, batches, [_mix(noise, 1), PerturbVolume(p=1)], settings)


def recogniser_batches(
    paths: list[str], texts: list[str], noise: Sequence[Path], batches: list[list[int]]
) -> "_Batches":
    transforms = [PerturbSpeed([0.9, 1.1], p=2 / 3), _mix(noise, 0.5)]
    return _Batches(paths, texts, batches, transforms, lhotse.FbankConfig())


def _mix(noise: Sequence[Path], p: float) -> CutMix:
    cuts = lhotse.CutSet.from_cuts(lhotse.Recording.from_file(file).to_cut() for file in noise)
    return CutMix(cuts, snr=(10, 20), p=p, pad_to_longest=False)


class _Batches(torch.utils.data.Dataset):
    """Some of the given batches of row numbers, which hold `audio_seconds`."""

    def __init__(
        self, paths: list[str], texts: list[str], batches: list[list[int]], transforms: list[Any], settings: Any
    ) -> None:
        cuts = [lhotse.Recording.from_file(path).to_cut() for path in paths]
        for cut, text in zip(cuts, texts, strict=True):
            cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, text=text)]
        self._batches = [lhotse.CutSet.from_cuts(cuts[row] for row in rows) for rows in batches[::_SHARE]]
        self.audio_seconds = sum(cut.duration for batch in self._batches for cut in batch)
        self._dataset = K2SpeechRecognitionDataset(
            cut_transforms=transforms,
            input_strategy=OnTheFlyFeatures(lhotse.Fbank(settings)),
            input_transforms=[SpecAugment(None, num_feature_masks=2, num_frame_masks=2, frames_mask_size=50, p=1)],
        )

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._dataset[self._batches[index]]
