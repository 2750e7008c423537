import subprocess
import sys

import numpy as np
import pytest
from helpers import FIXTURES, bits, noise, refused, whole_batch, write_corpus, write_wav

import wavefeed as wf


@pytest.mark.slow
def test_the_demo_runs_without_pytorch(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from wavefeed.tools.cli.main import main; main()"
    output = subprocess.run(
        [sys.executable, "-c", code, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert " x 80 x " in output
    assert "times real time" in output
    assert output.endswith(f"{tmp_path / 'wavefeed-demo.html'}\n")


def test_pack_and_run(command, tmp_path):
    write_corpus(tmp_path / "a", [2560, 5120])
    write_corpus(tmp_path / "b", [5120, 5120])
    assert command("pack", "a", "b", "out")["clips"] == 4
    (tmp_path / "run.yaml").write_text("corpus: out\nspeech: {augment: [volume]}\nloader: {batch_size: 4}\n")
    result = command("run", "run.yaml", "--batches", 3)
    assert (result["batches"], result["rows"], result["first_batch"]["features"]) == (3, 12, [4, 80, 21])
    assert result["padding_share"] == pytest.approx(10 / 84)
    assert result["audio_seconds"] == pytest.approx(3 * 17920 / 22050)
    assert list(result["stage_seconds"]) == ["text", "read", "volume", "features", "collate"]


def test_pack_options_and_errors(command, tmp_path):
    write_wav(tmp_path / "a.wav", noise((2, 4410)))
    (tmp_path / "list.txt").write_text("a.wav|3|hello\n[bold]gone.wav|4|bye\n")
    columns = ("--columns", "speaker=1,text=2")
    assert "list.txt:2: " in (message := command("pack", "list.txt", "out", *columns, status=1))
    assert "[bold]gone.wav" in message
    result = command("pack", "list.txt", "out", *columns, "--on-error", "skip", "--rate", 8000, "--channels", 1)
    assert len(result["skipped"]) == 1
    assert wf.Corpus.open("out").table.select(["speaker", "text", "frames"]).to_pylist() == [
        {"speaker": "3", "text": "hello", "frames": 1600}
    ]


def test_exported_real_speech_loads_back(command, shared, ljspeech, tmp_path):
    assert command("export", shared / "data/ljspeech", "out")["clips"] == 32
    assert np.load("out/mels/LJ001-0002.wav_mel.npy").shape == (80, 1 + 41885 // 256)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    for path in (moved, moved / "filelist.txt"):
        assert bits(whole_batch(wf.Speech(path))) == bits(whole_batch(wf.Speech(ljspeech)))
    with refused("wavefeed-features.json", "hop=256"):
        wf.Speech(moved, features=wf.Features(hop=200))


def test_export_keeps_text_and_stays_in_its_folder(command, tmp_path):
    texts, speakers = ["a|b", "12", "two\nlines"], ["x", None, "y"]
    corpus = wf.Corpus.open(write_corpus(tmp_path / "source", [900, 2000, 3000]))
    corpus = corpus.with_column("id", ["../../up", "/etc/root", "a|b"]).with_column("text", texts)
    corpus.with_column("speaker", speakers).pack(tmp_path / "pack")
    (tmp_path / "run.yaml").write_text("corpus: pack\nspeech: {frames_per_step: 7, collate: tacotron2}\n")
    for _ in range(2):
        command("export", "run.yaml", "deep/out")
    assert len(list(tmp_path.rglob("*.npy"))) == len(list((tmp_path / "deep/out/mels").rglob("*.npy"))) == 3
    loaded = wf.Corpus.open("deep/out").table.to_pydict()
    assert (loaded["text"], loaded["speaker"], loaded["frames"]) == (texts, speakers, [4, 8, 12])
    assert "not an earlier export" in command("export", "run.yaml", "source", status=1)


def test_an_export_of_format_version_1_opens():
    batch = whole_batch(wf.Speech(FIXTURES / "features-v1", columns=["speaker"]))
    assert (batch["ids"], batch["text"], batch["speaker"]) == (["quiet"], ["a|b"], ["7"])
    np.testing.assert_allclose(batch["features"], np.full((1, 2, 3), np.log(1e-5)), rtol=1e-6)


def test_a_forgotten_output_does_not_replace_another_pack(command, tmp_path):
    command("pack", write_corpus(tmp_path / "a", [900]), "a.pack")
    command("pack", write_wav(tmp_path / "b.wav", noise(99)), "b.pack")
    assert "--replace" in command("pack", "a.pack", "b.pack", status=1)
    assert command("pack", "a.pack", "b.pack", "--replace")["clips"] == 1
    assert "--rate" in command("pack", "a", "c.pack", "--rate", "16k", status=1)
