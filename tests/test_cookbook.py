"""Each recipe of the cookbook, on real data."""

import re
from pathlib import Path

import numpy as np
import pytest

COOKBOOK = Path(__file__).parents[1] / "docs/cookbook"
# What the recipes call their corpora, and the excerpts that stand in for them.
EXCERPTS = {
    "LibriSpeech/train-clean-100": "librispeech/LibriSpeech/test-clean",
    "musan/noise": "noise/background",
    "rirs": "rir",
    "sounds": "noise",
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
