"""Each recipe of the cookbook, on real data."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import wavefeed as wf

COOKBOOK = Path(__file__).parents[1] / "docs/cookbook"
# What the recipes call their corpora, and the excerpts that stand in for them.
EXCERPTS = {
    "LibriSpeech/train-clean-100": "librispeech/LibriSpeech/test-clean",
    "musan/noise": "noise/background",
    "rirs": "rir",
    "sounds": "noise",
    "songs": "noise/background",
}

SCRIPT = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)

pytestmark = pytest.mark.slow


@pytest.fixture
def cooked(shared, tmp_path, monkeypatch):
    """Runs a recipe after its page's opening lines. Gives its first batch, and its names."""
    monkeypatch.chdir(tmp_path)
    for name, excerpt in EXCERPTS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(shared / "data" / excerpt)

    def run(page, title):
        opening, *sections = (COOKBOOK / f"{page}.md").read_text("utf-8").split("\n## ")
        (section,) = (each for each in sections if each.startswith(title))
        first, script = (SCRIPT.search(each)[1] for each in (opening, section))
        assert len([line for line in script.splitlines() if line.strip()]) <= 15
        exec(first + script, names := {"__name__": __name__})
        return names["loader"].batch(0), names

    return run


def power_db(samples):
    return 10 * np.log10(np.square(samples).sum(axis=(1, 2)))


def test_urgent(cooked):
    batch, names = cooked("scenes", "URGENT")
    assert (batch["noisy"].shape, batch["clean"].shape, batch["rate"]) == ((8, 1, 64000), (8, 1, 64000), 16000)
    assert (
        np.median([np.corrcoef(*pair)[0, 1] for pair in zip(batch["noisy"][:, 0], batch["clean"][:, 0], strict=True)])
        > 0.3
    )
    assert {len(notes["effects"][-1]["effects"]) for k in range(2) for notes in names["loader"].explain(k)} == {0, 1, 2}


def test_arrays(cooked):
    batch, _ = cooked("scenes", "Microphone")
    assert (batch["mixture"].shape, batch["target"].shape, batch["talker"].shape) == (
        (8, 4, 64000),
        (8, 4, 64000),
        (8, 3),
    )
    assert (power_db(batch["mixture"][:, :1] - batch["mixture"][:, 2:3]) > power_db(batch["mixture"][:, :1]) - 20).all()


def test_target_speakers(cooked):
    batch, names = cooked("scenes", "Target")
    for notes in names["loader"].explain(0):
        target, other, enrolment = (read["id"] for read in notes["reads"])
        assert target != enrolment
        assert target.split("-")[0] == enrolment.split("-")[0] != other.split("-")[0]
    assert abs(batch["mixture"]).max() <= 1
    assert (abs(power_db(batch["target"]) - power_db(batch["mixture"] - batch["target"])) < 8).all()


def test_scaper(cooked):
    batch, _ = cooked("scenes", "Scaper")
    assert batch["strong_roll"].shape == (4, 2, batch["mels"].shape[-1])
    np.testing.assert_array_equal(batch["strong_roll"].max(axis=2), batch["weak"])
    is_active, levels = batch["strong_roll"].any(axis=1), np.log(np.exp(batch["mels"]).sum(axis=1))
    assert levels[is_active].mean() > levels[~is_active].mean() + 1


def test_conversations(cooked):
    batch, _ = cooked("scenes", "Simulated")
    assert batch["who_roll"].shape == (8, 3, 3000) == (8, 3, batch["mels"].shape[-1])
    assert set(np.unique(batch["who_roll"].sum(axis=1))) >= {0, 1, 2}


def test_long_form_whisper(cooked):
    import torch
    from transformers import WhisperForConditionalGeneration

    batch, names = cooked("scenes", "Whisper")
    text = names["tokenizer"].decode(batch["labels"][0][batch["labels"][0] >= 0], decode_with_timestamps=True)
    assert re.fullmatch(r"<\|en\|><\|transcribe\|>(<\|[\d.]+\|> [A-Z' ]+<\|[\d.]+\|>){2,}<\|endoftext\|>", text)
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    inputs = {key: torch.from_numpy(batch[key][:2]) for key in ("input_features", "decoder_input_ids", "labels")}
    with torch.no_grad():
        assert model(**inputs).loss < model(**inputs | {"input_features": inputs["input_features"].flip(0)}).loss - 1


def test_zipformer(cooked):
    batch, _ = cooked("scenes", "Zipformer")
    assert batch["inputs"].shape == (len(batch["ids"]), 2000, 80)
    assert batch["inputs_lengths"].mean() > 1400
    assert np.corrcoef(batch["inputs_lengths"], batch["tokens_lengths"])[0, 1] > 0.5


def stand_in_arrays(path, rate, lines, dtype):
    """For each clip, arrays whose frames hold their own numbers."""
    corpus = wf.Corpus.open(path)
    counts = [round(row["frames"] / row["rate"] * rate) for row in corpus.table.to_pylist()]
    arrays = [np.broadcast_to(np.arange(count, dtype=dtype), (*lines, count)) for count in counts]
    return dict(zip(corpus.table["id"].to_pylist(), arrays, strict=True))


def saved(arrays, folder):
    for name, array in arrays.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        np.save(f"{folder}/{name}.npy", array)


def test_hubert(cooked):
    labels = stand_in_arrays("LibriSpeech/train-clean-100", 50, (), int).values()
    Path("train.km").write_text("".join(" ".join(map(str, each[:-1])) + "\n" for each in labels))
    batch, names = cooked("frames", "HuBERT")
    assert (batch["audio_lengths"] == batch["audio"].shape[-1]).all()
    for row, notes in enumerate(names["loader"].explain(0)):
        (start,) = (read["start"] for read in notes["reads"])
        assert batch["units"][row, :20].tolist() == [start / 320 + frame for frame in range(20)]


def test_cosyvoice(cooked, tmp_path):
    saved(stand_in_arrays("LibriSpeech/train-clean-100", 25, (), np.int32), "speech_tokens")
    Path("speaker_model.py").write_text("def embed(audio, lengths):\n    return audio[:, 0, :192]\n")
    sys.path.insert(0, str(tmp_path))
    batch, _ = cooked("frames", "CosyVoice")
    sys.path.remove(str(tmp_path))
    assert (batch["embedding"].shape[1], batch["reference"].shape[1], batch["speech_tokens"].dtype) == (
        192,
        80,
        "int32",
    )
    assert np.abs(batch["mel_lengths"] - 2 * batch["speech_tokens_lengths"]).max() <= 2
    assert max(batch["speech_tokens"].size, batch["text"].size) <= 2000


def test_stable_audio(cooked):
    saved(stand_in_arrays("songs", 44100 / 2048, (64,), np.float16), "latents")
    for name in wf.Corpus.open("songs").table["id"].to_pylist():
        Path(f"latents/{name}.json").write_text(json.dumps({"prompt": f"about {name}"}))
    batch, _ = cooked("frames", "stable-audio")
    assert (batch["latents"].shape[1:], batch["latents"].dtype) == ((64, 64), np.float16)
    assert batch["latents"][:, 0, 0] == pytest.approx(batch["seconds_start"] * 44100 / 2048, abs=0.01)
    assert batch["prompt"] == [f"about {name}" for name in batch["ids"]]


def test_clap(cooked):
    paths = wf.Corpus.open("songs").table["path"].to_pylist()
    Path("clotho.jsonl").write_text(
        "".join(json.dumps({"path": path, "captions": list("abcde")}) + "\n" for path in paths)
    )
    batch, names = cooked("frames", "CLAP")
    assert batch["mel"].shape[1:] == (64, 1001)
    assert len({names["loader"].batch(k)["caption"][0] for k in range(8)}) > 2


def test_chords(cooked):
    for folder, value in (("chords", 9), ("f0", 440.0)):
        saved({name: each * 0 + value for name, each in stand_in_arrays("songs", 100, (), int).items()}, folder)
    batch, _ = cooked("frames", "Chords")
    assert batch["chord"].shape == batch["f0"].shape == batch["spectrum"][:, 0].shape
    assert batch["chord"][:, 0].tolist() == ((9 + batch["moved"]) % 12).tolist()
    assert batch["f0"][:, 0] == pytest.approx(440 * 2 ** (batch["moved"] / 12))
