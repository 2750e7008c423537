"""An epoch of FLAC clips in tars, to 16 kHz `kaldi` features, on one core."""

import io
import itertools
import tempfile
from collections.abc import Iterable
from pathlib import Path

import lhotse
import numpy as np
import soundfile
import torch
import webdataset
from lhotse.features.kaldi.layers import get_mel_banks
from lhotse.shar import SharWriter

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

RATE_HZ = 16000
CLIPS, SHARD_CLIPS, BATCH_CLIPS = 512, 128, 32


def run(workload: Workload) -> None:
    shar, tars = written(workload)
    audio_seconds = sum(wf.Corpus.open(tars).table["frames"].to_pylist()) / RATE_HZ

    def ours(place: object) -> None:
        task = wf.Speech(wf.Corpus.open(place), features="kaldi")
        for _ in wf.Loader(task, batch_size=BATCH_CLIPS, batch_seconds=1000, shuffle="shards", threads=0, device="cpu"):
            pass

    def by_lhotse() -> None:
        featurise(cut.load_audio()[0] for cut in lhotse.CutSet.from_shar(in_dir=shar, shuffle_shards=True))

    def by_webdataset() -> None:
        samples = webdataset.WebDataset(tars, shardshuffle=CLIPS // SHARD_CLIPS)
        featurise(soundfile.read(io.BytesIO(sample["flac"]), dtype="float32")[0] for sample in samples)

    with cores(1):
        seconds = median_seconds(
            {
                "Shar": lambda: ours(shar),
                "Lhotse": by_lhotse,
                "WebDataset": lambda: ours(tars),
                "webdataset": by_webdataset,
            }
        )
    rows = []
    for name, peer in (("Shar", "Lhotse"), ("WebDataset", "webdataset")):
        speeds = [f"{audio_seconds / seconds[side]:,.0f}" for side in (name, peer)]
        rows.append([f"FLAC in {name}", f"{peer} + `torch.stft`", *speeds, f"{seconds[peer] / seconds[name]:.1f}×"])
    print_table(["Workload", "Against", "wavefeed, ×RT", "Peer, ×RT", "Ratio"], rows)


def written(workload: Workload) -> tuple[Path, str]:
    """The same clips, written by each peer."""
    (shar := Path(tempfile.mkdtemp(dir=workload.folder), "shar")).mkdir()
    clips = wf.Corpus.open(workload.data / "ljspeech").pack(shar.parent / "clips.pack", rate=RATE_HZ)
    with (
        SharWriter(shar, {"recording": "flac"}, SHARD_CLIPS) as shar_writer,
        webdataset.ShardWriter(str(shar.parent / "clips-%d.tar"), maxcount=SHARD_CLIPS, verbose=0) as tar_writer,
    ):
        for number in range(CLIPS):
            name, row = f"{number:04}", number % len(clips)
            text = clips.table["text"][row].as_py()
            soundfile.write(flac := io.BytesIO(), clips.audio(row)[0, number:], RATE_HZ, "PCM_16", format="FLAC")
            tar_writer.write({"__key__": name, "flac": flac.getvalue(), "txt": text})
            cut = lhotse.Recording.from_bytes(flac.getvalue(), name).to_cut()
            cut.supervisions = [lhotse.SupervisionSegment(name, name, 0, cut.duration, text=text)]
            shar_writer.write(cut)
    return shar, f"{shar.parent}/clips-{{0..{CLIPS // SHARD_CLIPS - 1}}}.tar"


def featurise(clips: Iterable[np.ndarray]) -> None:
    """Kaldi's sizes, without its DC removal and pre-emphasis. Clip by clip, so that no padding is transformed."""
    window = torch.hann_window(400, periodic=False) ** 0.85
    filters = get_mel_banks(80, 512, RATE_HZ, 20, 0)[0]
    remaining = iter(clips)
    while batch := list(itertools.islice(remaining, BATCH_CLIPS)):
        rows = []
        for samples in batch:
            spectrum = torch.stft(torch.from_numpy(samples), 512, 160, 400, window, center=False, return_complex=True)
            parts = torch.view_as_real(spectrum).square_()
            rows.append((filters @ (parts[..., 0] + parts[..., 1])[:256]).clamp_(min=1e-7).log_().T)
        torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
