"""Whisper's batches from a Hugging Face dataset of FLAC clips, on one core; and how full packed batches are."""

import functools
import io
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import soundfile
import torch
import transformers
from torch.utils.data import DataLoader

import wavefeed as wf
from benchmarks.speech import first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

RATE_HZ = 16000
CLIPS, BATCH_CLIPS = 256, 16
PACKED_CLIPS, PACKED_BATCH_SECONDS = 28539, (60, 200, 1000)  # As many as train-clean-100 has.


def run(workload: Workload) -> None:
    _whisper(workload)
    print()
    _packing(workload)


def _whisper(workload: Workload) -> None:
    corpus = wf.Corpus.open(workload.data / "librispeech")
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    rows = corpus.table.take(np.arange(CLIPS) % len(corpus)).to_pydict()
    files = [{"bytes": Path(path).read_bytes(), "path": None} for path in rows["path"]]
    features = datasets.Features(audio=datasets.Audio(decode=False), text=datasets.Value("string"))
    datasets.disable_progress_bars()
    table = pa.table({"audio": files, "text": rows["text"]}, features.arrow_schema)
    datasets.Dataset(table).save_to_disk(workload.folder / "dataset")
    dataset = datasets.load_from_disk(workload.folder / "dataset")

    def collate(examples: list[dict]) -> dict[str, torch.Tensor]:
        clips = [soundfile.read(io.BytesIO(each["audio"]["bytes"]), dtype="float32")[0] for each in examples]
        batch = processor.feature_extractor(
            clips, sampling_rate=RATE_HZ, return_attention_mask=True, return_tensors="pt"
        )
        tokens = processor.tokenizer([each["text"] for each in examples], padding=True, return_tensors="pt")
        return {**batch, "labels": tokens["input_ids"].masked_fill(tokens["attention_mask"] == 0, -100)}

    task = wf.Speech(dataset, collate="whisper", text=processor.tokenizer)
    loaders = {
        "ours": wf.Loader(task, batch_size=BATCH_CLIPS, threads=0, device="cpu"),
        "theirs": DataLoader(dataset, BATCH_CLIPS, shuffle=True, collate_fn=collate),
    }
    with cores(1):
        seconds = median_seconds({name: functools.partial(first_epoch, each) for name, each in loaders.items()})
    speeds = [f"{CLIPS / seconds[side]:,.0f}" for side in loaders]
    print_table(
        ["wavefeed, clips a second", "Peer", "Ratio"], [[*speeds, f"{seconds['theirs'] / seconds['ours']:.1f}×"]]
    )


def like_librispeech(workload: Workload) -> wf.Corpus:
    """Parts of one file. As in LibriSpeech's training sets, three quarters last 11 to 17 s, and the rest less."""
    random, file = np.random.default_rng(0), workload.folder / "seventeen seconds.wav"
    soundfile.write(file, random.uniform(-0.5, 0.5, 17 * RATE_HZ), RATE_HZ)
    long, short = random.triangular(11, 15, 17, PACKED_CLIPS), random.uniform(1.4, 12, PACKED_CLIPS)
    ends = np.where(random.random(PACKED_CLIPS) < 0.75, long, short)
    return wf.Corpus.open(pa.table({"path": [str(file)] * PACKED_CLIPS, "start": 0 * ends, "end": ends}))


def _packing(workload: Workload) -> None:
    corpus, rows = like_librispeech(workload), []
    for budget in PACKED_BATCH_SECONDS:
        shares = []
        for collate in ("packed", "default"):
            loader = wf.Loader(wf.Speech(corpus, features=None, text=None, collate=collate), batch_seconds=budget)
            true, held = np.sum([(batch["audio_lengths"].sum(), batch["audio"].size) for batch in loader], axis=0)
            shares += [f"{true / RATE_HZ / (len(loader) * budget):.1%}", f"{1 - true / held:.1%}"]
        rows.append([str(budget), *shares])
    print_table(["`batch_seconds`", "Packed: budget filled", "Padding", "Padded: budget filled", "Padding"], rows)
