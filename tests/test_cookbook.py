"""Each recipe of the cookbook on real data, beside the original's own code where that installs."""

import json
import re
from pathlib import Path

import cookbook
import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def kitchen(shared, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("cookbook"))
        cookbook.lay_out(shared / "data")
    return folder


@pytest.fixture
def cooked(kitchen, monkeypatch):
    """Gives a recipe's first batch, and its variables."""
    monkeypatch.chdir(kitchen)

    def run(start):
        (title,) = (title for title in cookbook.scripts() if title.startswith(start))
        names = cookbook.names_of(title)
        return names["loader"].batch(0), names

    return run


def clip_of(corpus, name):
    return corpus.audio(corpus.table["id"].to_pylist().index(name))[0]


def test_each_recipe_is_short_and_in_the_table():
    table = (cookbook.COOKBOOK / "index.md").read_text("utf-8")
    for title, (_, script) in cookbook.scripts().items():
        assert len([line for line in script.splitlines() if line.strip()]) <= 15
        assert f"[{title}]" in table


def power_db(samples):
    return 10 * np.log10(np.square(samples).sum(axis=(1, 2)))


def test_urgent(cooked):
    batch, names = cooked("URGENT")
    assert (batch["noisy"].shape, batch["clean"].shape, batch["rate"]) == ((8, 1, 64000), (8, 1, 64000), 16000)
    assert (
        np.median([np.corrcoef(*pair)[0, 1] for pair in zip(batch["noisy"][:, 0], batch["clean"][:, 0], strict=True)])
        > 0.3
    )
    assert {len(notes["effects"][-1]["effects"]) for k in range(2) for notes in names["loader"].explain(k)} == {0, 1, 2}


def test_arrays(cooked):
    batch, _ = cooked("Microphone")
    assert (batch["mixture"].shape, batch["target"].shape, batch["talker"].shape) == (
        (8, 4, 64000),
        (8, 4, 64000),
        (8, 3),
    )
    assert (power_db(batch["mixture"][:, :1] - batch["mixture"][:, 2:3]) > power_db(batch["mixture"][:, :1]) - 20).all()


def test_target_speakers(cooked):
    batch, names = cooked("Target")
    for notes in names["loader"].explain(0):
        target, other, enrolment = (read["id"] for read in notes["reads"])
        assert target != enrolment
        assert target.split("-")[0] == enrolment.split("-")[0] != other.split("-")[0]
    assert abs(batch["mixture"]).max() <= 1
    assert (abs(power_db(batch["target"]) - power_db(batch["mixture"] - batch["target"])) < 8).all()


def test_scaper(cooked):
    batch, _ = cooked("Scaper")
    assert batch["strong_roll"].shape == (4, 2, batch["mels"].shape[-1])
    np.testing.assert_array_equal(batch["strong_roll"].max(axis=2), batch["weak"])
    is_active, levels = batch["strong_roll"].any(axis=1), np.log(np.exp(batch["mels"]).sum(axis=1))
    assert levels[is_active].mean() > levels[~is_active].mean() + 1


def test_conversations(cooked):
    batch, _ = cooked("Simulated")
    assert batch["who_roll"].shape == (8, 3, 3000) == (8, 3, batch["mels"].shape[-1])
    assert set(np.unique(batch["who_roll"].sum(axis=1))) >= {0, 1, 2}


def test_long_form_whisper(cooked):
    import torch
    from transformers import WhisperForConditionalGeneration

    batch, names = cooked("Whisper")
    text = names["tokenizer"].decode(batch["labels"][0][batch["labels"][0] >= 0], decode_with_timestamps=True)
    assert re.fullmatch(r"<\|en\|><\|transcribe\|>(<\|[\d.]+\|> [A-Z' ]+<\|[\d.]+\|>){2,}<\|endoftext\|>", text)
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    inputs = {key: torch.from_numpy(batch[key][:2]) for key in ("input_features", "decoder_input_ids", "labels")}
    with torch.no_grad():
        assert model(**inputs).loss < model(**inputs | {"input_features": inputs["input_features"].flip(0)}).loss - 1


def test_zipformer(cooked):
    batch, _ = cooked("Zipformer")
    assert batch["inputs"].shape == (len(batch["ids"]), 2000, 80)
    assert batch["inputs_lengths"].mean() > 1400
    assert np.corrcoef(batch["inputs_lengths"], batch["tokens_lengths"])[0, 1] > 0.5


def test_hubert(cooked):
    batch, names = cooked("HuBERT")
    assert (batch["audio_lengths"] == batch["audio"].shape[-1]).all()
    for row, notes in enumerate(names["loader"].explain(0)):
        (start,) = (read["start"] for read in notes["reads"])
        assert batch["units"][row, :20].tolist() == [start / 320 + frame for frame in range(20)]


def test_cosyvoice(cooked):
    batch, _ = cooked("CosyVoice")
    assert (batch["embedding"].shape[1], batch["reference"].shape[1], batch["speech_tokens"].dtype) == (
        192,
        80,
        "int32",
    )
    assert np.abs(batch["mel_lengths"] - 2 * batch["speech_tokens_lengths"]).max() <= 2
    assert max(batch["speech_tokens"].size, batch["text"].size) <= 2000


def test_stable_audio(cooked):
    batch, _ = cooked("stable-audio")
    assert (batch["latents"].shape[1:], batch["latents"].dtype) == ((64, 64), np.float16)
    assert batch["latents"][:, 0, 0] == pytest.approx(batch["seconds_start"] * 44100 / 2048, abs=0.01)
    assert batch["prompt"] == [f"about {name}" for name in batch["ids"]]


def test_clap(cooked):
    batch, names = cooked("CLAP")
    assert batch["mel"].shape[1:] == (64, 1001)
    assert len({names["loader"].batch(k)["caption"][0] for k in range(8)}) > 2


def test_chords(cooked):
    batch, _ = cooked("Chords")
    assert batch["chord"].shape == batch["f0"].shape == batch["spectrum"][:, 0].shape
    assert batch["chord"][:, 0].tolist() == ((9 + batch["moved"]) % 12).tolist()
    assert batch["f0"][:, 0] == pytest.approx(440 * 2 ** (batch["moved"] / 12))


def test_wenet(cooked):
    import kaldi_native_fbank as knf

    batch, names = cooked("WeNet")
    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    rows = [row for row, notes in enumerate(names["loader"].explain(0)) if notes["effects"][0]["factor"] == 1]
    for row in rows:
        theirs = knf.OnlineFbank(options)
        theirs.accept_waveform(16000, clip_of(names["speech"], batch["ids"][row]) * 32768)
        expected = np.array([theirs.get_frame(frame) for frame in range(theirs.num_frames_ready)])
        ours = batch["feats"][row, : batch["feats_lengths"][row]]
        assert np.abs(ours - expected)[ours != 0].mean() < 0.05  # The dither.
    assert 0 < len(rows) < 16


def test_nemo(cooked):
    import transformers

    batch, names = cooked("NeMo")
    theirs = transformers.ParakeetFeatureExtractor()(clip_of(names["speech"], batch["ids"][0]), sampling_rate=16000)
    ours = batch["mels"][0, :, : batch["mels_lengths"][0]].T
    assert np.abs(ours - np.asarray(theirs["input_features"])[0, : len(ours)])[ours != 0].max() < 0.02
    prompts = [bytes(row.tolist()) for each in names["loader"] for row in each["prompt"]]
    assert sum(b"<|en|><|translate|><|de|>" in each for each in prompts) / len(prompts) == pytest.approx(0.2, abs=0.1)


def test_speech_language_models(cooked):
    batch, names = cooked("Speech language")
    tokenizer, talks = names["tokenizer"], [json.loads(line) for line in Path("talks.jsonl").read_text().splitlines()]
    placeholder = tokenizer.convert_tokens_to_ids("<|audio|>")
    assert (batch["input_ids"] == placeholder).sum() == (-(-batch["input_features_lengths"] // 2)).sum()
    assert batch["input_ids"].size <= 4096
    for name, ids, mask, labels in zip(*map(batch.get, ("ids", "input_ids", "attention_mask", "labels")), strict=True):
        _, answer = talks[int(name.rpartition("/")[2]) - 1]["messages"]
        plain = [{"role": "user", "content": "What is said?"}, answer]
        assert tokenizer.decode(ids[(mask > 0) & (ids != placeholder)]) == tokenizer.apply_chat_template(
            plain, tokenize=False
        )
        assert tokenizer.decode(labels[labels >= 0]) == f"{answer['content']}<|im_end|>"


def test_vocoders(cooked):
    import librosa

    batch, _ = cooked("F5")
    padded = np.pad(batch["wave"][0, 0], 384, "reflect")
    spectrum = np.sqrt(np.abs(librosa.stft(padded, n_fft=1024, hop_length=256, center=False)) ** 2 + 1e-9)
    expected = np.log(np.maximum(librosa.filters.mel(sr=24000, n_fft=1024, n_mels=100) @ spectrum, 1e-5))
    assert np.abs(batch["wave_mel"][0] - expected).max() < 0.02
    assert (batch["mel"].shape[1], batch["wave"].shape[1:]) == (100, (1, 24000))


def test_pyannote(cooked):
    batch, names = cooked("pyannote")
    rate = names["meetings"].table["rate"][0].as_py()
    for roll, notes in zip(batch["y_roll"], names["loader"].explain(0), strict=True):
        start = notes["reads"][0]["start"] / rate
        assert 0.399 <= start <= 1.001
        heard = sorted(min(at + seconds, start + 5) - max(at, start) for _, at, seconds in cookbook.TURNS)
        assert sorted(roll.sum(axis=1) * 270 / 16000) == pytest.approx(heard[1:], abs=0.04)


def test_wespeaker(cooked):
    batch, names = cooked("wespeaker")
    speakers, speeds = names["speakers"], [notes["effects"][0]["factor"] for notes in names["loader"].explain(0)]
    assert [speakers[label % len(speakers)] for label in batch["label"]] == [
        name.split("-")[0] for name in batch["ids"]
    ]
    assert [(1, 0.9, 1.1)[label // len(speakers)] for label in batch["label"]] == speeds
    assert batch["feat"].shape == (16, 80, 200)
    assert np.abs(batch["feat"].mean(axis=2)).max() < 1e-3


def test_music_source_separation_training(cooked):
    batch, names = cooked("Music-Source")
    np.testing.assert_allclose(batch["mixture"], sum(batch[name] for name in names["names"]), atol=1e-6)
    assert batch["vocals"].shape == (4, 2, 3 * 44100)
    assert len({len(notes["reads"]) for notes in names["loader"].explain(0)}) > 1


def test_demucs(cooked):
    batch, names = cooked("Demucs")
    assert (batch["sources"].shape, batch["sources"].dtype) == ((4, 4, 2, 3 * 44100), np.float32)
    assert 0.2 < batch["mix"].std() < 1.5
    np.testing.assert_array_equal(batch["mix"], names["loader"].batch(0)["mix"])


def test_ast(cooked):
    import transformers

    batch, _ = cooked("AST")
    theirs = transformers.ASTFeatureExtractor()(list(batch["audio"][:, 0]), sampling_rate=16000, return_tensors="np")
    for ours, expected, length in zip(batch["features"], theirs["input_values"], batch["feature_lengths"], strict=True):
        assert np.abs(ours.T - expected)[:length][ours.T[:length] != 0].mean() < 1e-3
    assert 0 < ((batch["label"] > 0).sum(axis=1) == 2).sum() < 12
    assert batch["label"].sum(axis=1) == pytest.approx(1)


def test_birdset(cooked):
    batch, names = cooked("BirdSet")
    for species, notes in zip(batch["species"], names["loader"].explain(0), strict=True):
        start = notes["reads"][0]["start"] / 32000
        assert species.tolist() == [start < 4, start < 1.5]
    assert batch["mel"].shape == (8, 64, 501)


def test_descripts_codec(cooked):
    import pyloudnorm

    batch, _ = cooked("Descript")
    assert batch["audio"].shape == (72, 1, 16758)
    peaks, meter = np.abs(batch["audio"]).max(axis=(1, 2)), pyloudnorm.Meter(44100, block_size=0.379)
    assert peaks.max() <= 1
    assert [meter.integrated_loudness(row[0]) for row in batch["audio"][peaks < 0.99]] == pytest.approx(
        [-16] * (peaks < 0.99).sum(), abs=0.3
    )


def test_beat_this(cooked):
    import librosa

    batch, names = cooked("beat_this")
    clip = librosa.resample(clip_of(names["songs"], "hens"), orig_sr=44100, target_sr=22050)
    sizes = {"n_fft": 1024, "hop_length": 441, "n_mels": 128, "fmin": 30, "fmax": 11000}
    mel = librosa.feature.melspectrogram(y=clip, sr=22050, power=1, norm=None, pad_mode="reflect", **sizes)
    np.testing.assert_allclose(names["mel"](clip), np.log1p(1000 * mel / 32), atol=2e-3)
    gaps = np.concatenate([np.diff(np.flatnonzero(row)) for row in batch["beat"]])
    assert 20 <= gaps.min() <= gaps.max() <= 32
    assert 0 < batch["downbeat"].sum() < batch["beat"].sum() / 2


def test_piano_regression(cooked):
    import pretty_midi

    batch, names = cooked("Piano")
    notes = pretty_midi.PrettyMIDI("piano/piece.midi").instruments[0].notes
    for target, read in zip(batch["onsets"], (each["reads"][0] for each in names["loader"].explain(0)), strict=True):
        starts = [(note.pitch - 21, (note.start - read["start"] / 16000) * 100) for note in notes]
        starts = [(key, at) for key, at in starts if 0 <= at < 1000]
        assert [target[key, round(at)] for key, at in starts] == pytest.approx(
            [1 - abs(round(at) - at) / 5 for _, at in starts], abs=1e-3
        )
        assert set(np.flatnonzero(target.any(axis=1))) == {key for key, _ in starts}
    assert batch["keys_roll"].shape == batch["onsets"].shape == (12, 88, 1001)


def test_miditok(cooked):
    import symusic

    batch, names = cooked("MidiTok")
    assert 6000 < batch["tokens"].size <= 8192
    assert batch["tokens"].max() >= len(names["remi"].vocab)  # Pairs that BPE has merged.
    theirs = names["remi"].encode(symusic.Score(names["pieces"].table["path"][0].as_py())).ids
    assert names["ids"](names["pieces"].notes(0, sustain=False, timing=True)) == theirs
