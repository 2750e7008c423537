"""Audio language models: crops of codes, conversations, packed sequences, and the memory that frames take."""

import functools
import itertools
import json
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers

import wavefeed as wf
from benchmarks.speech import first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload
from wavefeed.huggingface import chat

_LINES, _FRAME_HZ, _CROP, _FILES, _AUDIO = 8, 75, 750, 2048, "<|audio|>"
_MEMORY = """
import sys, wavefeed as wf
corpus = wf.Corpus.open(sys.argv[1]).with_frames("codes", rate=75)
for _ in wf.Loader(wf.Examples(corpus, {"codes": wf.Audio(seconds=10).frames("codes")}), batch_size=64, threads=0):
    pass
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("RssAnon")))
"""


def run(workload: Workload) -> None:
    files = _codes(workload.folder / "codes", _FILES)
    codes = wf.Corpus.open(files[0].parent).with_frames("codes", rate=_FRAME_HZ)
    crops = {"codes": wf.Audio(seconds=_CROP / _FRAME_HZ).frames("codes")}
    rows = []
    for (title, corpus), size in itertools.product(
        {"files": codes, "a pack": codes.pack(workload.folder / "codes.pack")}.items(), (32, 256)
    ):
        peer = functools.partial(_cropped, files, size)
        rows.append(_timed(f"Codes from {title}, by {size}", wf.Examples(corpus, crops), size, _FILES // size, peer))

    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.add_tokens([_AUDIO], special_tokens=True)
    talks, manifest = _talks(workload)
    mel = wf.Audio(column="messages", seconds=30).features("whisper")
    fields = {"mel": mel, "input_ids": chat(tokenizer, mel, stride=2)}
    peer = functools.partial(_collated, talks, tokenizer, transformers.WhisperFeatureExtractor())
    rows.append(_timed("Conversations, by 8", wf.Examples(manifest, fields), 8, 8, peer))
    print_table(["Batches", "wavefeed, rows a second", "Peer", "Ratio"], rows)

    packed = wf.Examples(manifest, fields, pad={"input_ids": wf.Padding(packed=True)})
    sizes = [batch["input_ids"].size for batch in wf.Loader(packed, batch_tokens=8192)]
    print(f"\nPacked conversations fill {np.mean(sizes) / 8192:.1%} of 8,192 tokens.")
    for folder in (files[0].parent, _codes(workload.folder / "more codes", 10 * _FILES)[0].parent):
        size_mb = sum(file.stat().st_size for file in folder.iterdir()) >> 20
        private_kb = int(subprocess.check_output([sys.executable, "-c", _MEMORY, folder]))
        print(f"An epoch over {size_mb:,} MB of codes ends with {private_kb >> 10} MB of private memory.")


def _timed(title: str, task: wf.Examples, size: int, batches: int, make: Callable[[], object]) -> list[str]:
    loader = wf.Loader(task, batch_size=size, batches_per_epoch=batches, threads=0)
    contenders = {"ours": functools.partial(first_epoch, loader), "peer": lambda: all(make() for _ in range(batches))}
    with cores(1):
        ours, theirs = median_seconds(contenders).values()
    return [title, *(f"{size * batches / each:,.0f}" for each in (ours, theirs)), f"{theirs / ours:.1f}×"]


def _codes(folder: Path, count: int) -> list[Path]:
    """5 to 30 s each."""
    folder.mkdir()
    rng, files = np.random.default_rng(0), [folder / f"{number}.npy" for number in range(count)]
    for file in files:
        np.save(file, rng.integers(1024, size=(_LINES, rng.integers(5 * _FRAME_HZ, 30 * _FRAME_HZ)), dtype=np.int16))
    return files


def _cropped(files: list[Path], size: int) -> tuple[np.ndarray, list[int]]:
    batch, lengths = np.zeros((size, _LINES, _CROP), np.int16), []
    for row, file in enumerate(random.sample(files, size)):
        codes = np.load(file, mmap_mode="r")
        start = random.randint(0, max(0, codes.shape[1] - _CROP))
        lengths.append(min(_CROP, codes.shape[1]))
        batch[row, :, : lengths[-1]] = codes[:, start : start + _CROP]
    return batch, lengths


def _talks(workload: Workload) -> tuple[list[dict], Path]:
    clips, rng = wf.Corpus.open(workload.data / "librispeech").table.to_pylist(), random.Random(0)
    talks = []
    for _ in range(1024):
        chosen = rng.sample(clips, rng.randint(1, 3))
        question = {"role": "user", "content": f"{_AUDIO * len(chosen)} What is said?"}
        answer = {"role": "assistant", "content": " ".join(clip["text"].capitalize() for clip in chosen)}
        talks.append({"messages": [question, answer], "audios": [clip["path"] for clip in chosen]})
    (manifest := workload.folder / "talks.jsonl").write_text("".join(f"{json.dumps(talk)}\n" for talk in talks))
    return talks, manifest


def _collated(talks: list[dict], tokenizer: transformers.PreTrainedTokenizerBase, extractor: Callable) -> tuple:
    chosen = random.sample(talks, 8)
    clips = [soundfile.read(path, dtype="float32")[0] for talk in chosen for path in talk["audios"]]
    mel, frames = extractor(clips, sampling_rate=16000), (-(-len(clip) // 320) for clip in clips)
    texts = tokenizer.apply_chat_template([talk["messages"] for talk in chosen], tokenize=False)
    ids = tokenizer(texts, add_special_tokens=False)["input_ids"]
    audio_id, start_id = tokenizer.convert_tokens_to_ids([_AUDIO, "<|im_start|>"])
    rows = [torch.from_numpy(np.repeat(row, [next(frames) if each == audio_id else 1 for each in row])) for row in ids]
    inputs = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    is_answer = ((inputs == start_id).cumsum(1) == 3) & (inputs > 0)
    return mel, inputs, inputs.where(is_answer, -100)
