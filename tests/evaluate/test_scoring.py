import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from helpers import museval_metrics, noise, refused, write_tracks, write_wav

import wavefeed as wf

STEMS = ["vocals", "accompaniment"]
MODEL = """
import torch

class Gains(torch.nn.Module):
    def __init__(self, count):
        super().__init__()
        self.gains = torch.nn.Parameter(torch.zeros(count, 1, 1))

    def forward(self, batch):
        return batch[:, None] * self.gains
"""


def quarters(mixture):
    return np.concatenate([mixture / 4, 3 * mixture / 4])


@pytest.fixture
def songs(tmp_path):
    return write_tracks(tmp_path / "songs", [17000, 9000, 8000])


def test_scores_by_track_and_their_aggregates(tmp_path, songs):
    write_wav(tmp_path / "songs/t2/vocals.wav", np.zeros((2, 8000)), 8000)
    scores = wf.score(quarters, tmp_path / "songs", stems=STEMS, metric=["sdr", "framewise_sdr", "bss_eval"])
    assert list(scores) == ["sdr", "framewise_sdr", "bss_sdr", "bss_isr", "bss_sir", "bss_sar"]
    pairs = [
        (songs[f"{t}/vocals"], sum(v for name, v in songs.items() if name.startswith(t)) / 4) for t in ("t0", "t1")
    ]
    whole = [10 * np.log10(np.sum(s**2) / np.sum((s - e) ** 2)) for s, e in pairs]
    framed = [np.median(wf.metrics.framewise_sdr(*pair, 8000)) for pair in pairs]
    assert scores["sdr"]["tracks"]["t1"]["vocals"] == pytest.approx(whole[1], abs=1e-4)
    assert scores["sdr"]["stems"]["vocals"] == pytest.approx(np.mean(whole), abs=1e-4)
    assert scores["sdr"]["overall"] == pytest.approx(np.mean(list(scores["sdr"]["stems"].values())))
    assert scores["bss_sdr"]["stems"]["vocals"] == pytest.approx(np.median(framed))
    for score in scores.values():
        assert score["left_out"] == [{"track": "t2", "stem": "vocals", "cause": "silent reference"}]
        assert not np.isnan(score["tracks"]["t2"]["accompaniment"])


def test_the_models_rate_and_channels_and_conditions(tmp_path, songs):
    shapes = []

    def model(mixture, condition):
        shapes.append(mixture.shape)
        return mixture * condition[1]

    scores = wf.score(model, tmp_path / "songs", stems=STEMS, rate=4000, channels=1, conditional=True)["sdr"]["stems"]
    assert shapes[::2] == [(1, 8500), (1, 4500), (1, 4000)]
    assert list(scores.values()) == pytest.approx([0, 10 * np.log10(3)], abs=0.1)


def test_faulty_folders_and_models(tmp_path, songs):
    with refused("Track 't0'", "(4, 17000)", "1 stem(s)"):
        wf.score(quarters, tmp_path / "songs", stems=["vocals"])
    write_wav(tmp_path / "songs/t1/bass.wav", noise((2, 8999)), 8000)
    with refused("t1/bass.wav", "8999", "9000"):
        wf.score(quarters, tmp_path / "songs", stems=STEMS)
    (tmp_path / "songs/t1/bass.wav").unlink()
    with refused("'t1' has no bass"):
        wf.score(quarters, tmp_path / "songs", stems=STEMS)


@pytest.mark.parametrize(
    "wrap", [lambda w: w, lambda w: {"step": 1, "model": w}, lambda w: {"state_dict": {"net.gains": w["gains"]}}]
)
def test_separate_then_evaluate(shared, command, monkeypatch, wrap):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.py").write_text(MODEL)
    torch.save(wrap({"gains": torch.tensor([0.25, 0.75]).reshape(2, 1, 1)}), "weights.pt")
    corpus = shared / "data/stems/musdb18_wav"
    options = ["--stems", ",".join(STEMS), "--arg", "count=2", "--checkpoint", "weights.pt", "--split", "test"]
    assert len(command("separate", "model.py:Gains", corpus, "-o", "out", *options)["files"]) == 2
    expected = wf.score(quarters, wf.Corpus.open(corpus, split="test"), stems=STEMS, metric=["si_sdr", "global_sdr"])
    assert command("evaluate", corpus, "out", "--metric", "si_sdr,global_sdr", "--plot", "scores.png") == expected
    assert Path("scores.png").read_bytes().startswith(b"\x89PNG")


def test_separating_keeps_the_files_rate_and_never_clips(command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("louder.py").write_text("def build():\n    return lambda batch: 9 * batch\n")
    write_wav(Path("in/song.wav"), np.sin(np.arange(5001) / 20) / 2, 16000)
    command("separate", "louder.py:build", "in", "-o", "out", "--stems", "all", "--rate", 8000, "--overlap", 0.25)
    samples, rate = soundfile.read("out/song/all.wav")
    assert (len(samples), rate, round(samples[99:-99].max(), 1)) == (5001, 16000, 4.5)
    assert "Did you mean 'build'" in command("separate", "louder.py:built", "in", "-o", "out", "--stems", "a", status=1)


def test_a_checkpoint_runs_no_code(command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.py").write_text(MODEL)
    torch.save({"gains": shutil.rmtree}, "weights.pt")
    arguments = [
        "model.py:Gains",
        write_wav(Path("in/a.wav"), noise(99)),
        "-o",
        "out",
        "--stems",
        "a",
        "--arg",
        "count=1",
    ]
    assert "more than tensors" in command("separate", *arguments, "--checkpoint", "weights.pt", status=1)


@pytest.mark.parametrize("pattern", ["{}/vocals", "vocals/{}"])
def test_estimates_of_one_stem(command, songs, pattern):
    for track in ("t0", "t1"):
        write_wav(Path(f"out/{pattern.format(track)}.wav"), songs[f"{track}/vocals"] / 2, 8000, "FLOAT")
    assert "no estimates for the track 't2'" in command("evaluate", "songs", "out", status=1)
    write_wav(Path(f"out/{pattern.format('t2')}.wav"), np.pad(songs["t2/vocals"] / 2, ((0, 0), (0, 5))), 8000, "FLOAT")
    assert "8005 samples" in command("evaluate", "songs", "out", status=1)
    assert command("evaluate", "songs", "out", "--fit-length")["sdr"]["overall"] == pytest.approx(6.0206, abs=1e-4)


def test_scores_of_training_and_test_tracks_are_not_mixed(command, shared):
    corpus = shared / "data/stems/musdb18_wav"
    assert "--split" in command("evaluate", corpus, corpus, status=1)
    counts = [len(command("evaluate", corpus, corpus, "--split", split)["sdr"]["tracks"]) for split in ("test", "all")]
    assert counts == [1, 2]


@pytest.mark.slow
def test_stem_files_score_as_museval_scores_their_16_bit_copies(shared):
    coded, plain = (wf.Corpus.open(shared / "data/stems" / name, split="train") for name in ("musdb18", "musdb18_wav"))
    bass, drums, mixture, other, vocals = (plain.audio(row, frames=299880) for row in range(5))
    references = np.stack([vocals, drums + bass + other])
    estimates = np.tanh(references + 0.3 * mixture) + noise(references.shape, level=0.001)
    scores = wf.score(lambda mixture: estimates, coded, stems=STEMS, metric="bss_eval")
    live = museval_metrics().bss_eval(
        *(each.transpose(0, 2, 1).astype(float) for each in (references, estimates)), 44100, 44100
    )
    ours = [list(score["stems"].values()) for score in scores.values()]
    np.testing.assert_allclose(ours, np.median(live[:4], axis=2), rtol=0, atol=0.01)


def test_a_stored_accompaniment_is_not_summed_twice(tmp_path, songs):
    expected = wf.score(quarters, tmp_path / "songs", stems=STEMS)["sdr"]["overall"]
    for track in ("t0", "t1", "t2"):
        rest = sum(songs[f"{track}/{stem}"] for stem in ("drums", "bass", "other"))
        write_wav(tmp_path / f"songs/{track}/no_vocals.wav", rest, 8000)
    assert wf.score(quarters, tmp_path / "songs", stems=STEMS)["sdr"]["overall"] == pytest.approx(expected)


def test_songs_without_a_mixture_are_not_passed_over(command):
    for name in ("a/mix", "a/zed", "b/one"):
        write_wav(Path(f"in/{name}.wav"), noise(99))
    assert "'b' has no mix" in command("separate", "model.py:build", "in", "-o", "out", "--stems", "a", status=1)
