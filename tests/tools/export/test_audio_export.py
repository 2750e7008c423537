import csv
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import FIXTURES, noise, whole_batch, write_corpus, write_wav

import wavefeed as wf

TEXTS = ["=1+1", '\'-quoted, "Grüße"', "plain"]


@pytest.mark.parametrize("options", [["--format", "wav"], ["--format", "flac", "--manifest", "jsonl", "--bits", "24"]])
def test_a_copy_loads_back_with_nothing_lost(command, tmp_path, options):
    source = write_corpus(tmp_path / "in", [900, 900, 900], TEXTS)
    write_wav(source / "wavs/c1.wav", noise((2, 700)), 8000)
    assert command("export", source, "out", *options)["clips"] == 3
    before, after = wf.Corpus.open(source), wf.Corpus.open("out")
    kept = ["id", "rate", "channels", "frames", "text", "raw_text"]
    assert after.table.select(kept) == before.table.select(kept)
    for row in range(3):
        np.testing.assert_array_equal(after.audio(row), before.audio(row))


def test_the_manifests_are_deepspeechs_and_nemos_and_run_no_formula(command, tmp_path):
    source = write_corpus(tmp_path / "in", [2205, 900, 900], TEXTS)
    command("export", source, "out", "--format", "wav")
    with Path("out/manifest.csv").open(encoding="utf-8", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["transcript"], int(row["wav_filesize"])) == ("'=1+1", Path("out", row["wav_filename"]).stat().st_size)
    command("export", source, "out", "--format", "wav", "--manifest", "jsonl")
    row = json.loads(Path("out/manifest.jsonl").read_text("utf-8").splitlines()[0])
    assert (row["audio_filepath"], row["duration"], row["text"]) == ("audio/c0.wav", 0.1, "=1+1")
    assert "holds the clips" in command("export", "out", "out", "--format", "wav", status=1)


def test_augmented_files_are_the_loaders_waveforms_scaled_down_to_fit(command, tmp_path):
    source, specs = write_corpus(tmp_path / "in", [3000, 4000, 5000, 6000]), ["speed", "gain[db=10~8]"]
    batch = whole_batch(wf.Speech(source, features=None, augment=specs), seed=3)
    Path("r.yaml").write_text(json.dumps({"corpus": "in", "speech": {"augment": specs}, "loader": {"seed": 3}}))
    for arguments in (
        ["in", "a", "--seed", 3, "--augment", specs[0], "--augment", specs[1]],
        ["r.yaml", "b", "--format", "wav"],
    ):
        assert command("export", *arguments)["scaled"] == (np.abs(batch["audio"]).max(axis=1) > 1).sum() > 0
        gains = wf.Corpus.open(arguments[1]).table["export_gain"].to_pylist()
        for row, length in enumerate(batch["audio_lengths"]):
            written = soundfile.read(f"{arguments[1]}/audio/c{row}.wav")[0]
            np.testing.assert_allclose(written, batch["audio"][row, :length] * gains[row], rtol=0, atol=2**-15)
            assert gains[row] == 1 or np.abs(written).max() > 0.9999
    assert "set it there" in command("export", "r.yaml", "c", "--augment", "gain", status=1)
    assert "only waveforms" in command("export", "in", "c", "--augment", "time_mask", status=1)
    Path("r.yaml").write_text("corpus: in\nspeech: {augment: time_mask}")
    assert "effects on spectra: time_mask" in command("export", "r.yaml", "c", "--format", "wav", status=1)
    assert not Path("c").exists()


@pytest.mark.parametrize("file_format", ["wav", "flac"])
def test_a_track_s_stems_are_scaled_together(command, tmp_path, file_format):
    for track, level in (("loud", 8), ("quiet", 0.5)):
        stems = {"vocals": level * noise(900), "drums": noise(900, 1) / 2}
        for stem, samples in (stems | {"mixture": sum(stems.values())}).items():
            write_wav(tmp_path / f"in/{track}/{stem}.wav", samples, subtype="FLOAT")
    assert command("export", "in", "out", "--format", file_format)["scaled"] == 3
    before, after = wf.Corpus.open("in"), wf.Corpus.open("out")
    gains = after.table["export_gain"].to_pylist()
    assert gains == [gains[0]] * 3 + [1] * 3
    for row, gain in enumerate(gains):
        np.testing.assert_allclose(after.audio(row), gain * before.audio(row), rtol=0, atol=2**-15)  # Two roundings.


@pytest.mark.parametrize("file_format", ["npy", "wav"])
def test_an_export_of_other_clips_is_not_overwritten(command, tmp_path, file_format):
    for name in "ab":
        write_corpus(tmp_path / name, [2000] * 3)
    command("export", "a", "out", "--format", file_format)
    assert "export of other clips" in command("export", "b", "out", "--format", file_format, status=1)
    assert len(wf.Corpus.open("out")) == 3
    write_corpus(tmp_path / "a", [2000] * 7)
    assert command("export", "a", "out", "--format", file_format)["clips"] == 7


def test_a_preview_replaces_only_a_preview(command, tmp_path):
    write_corpus(tmp_path / "in", [2000])
    Path("index.html").write_text("<p>Mine")
    assert "not an earlier preview" in command("preview", "in", "-o", "index.html", status=1)
    assert Path("index.html").read_text() == "<p>Mine"
    assert command("preview", "in") == command("preview", "in")


@pytest.mark.parametrize("file_format", ["npy", "wav"])
def test_crops_are_exported_without_the_whole_clips_text(command, tmp_path, file_format):
    write_corpus(tmp_path / "in", [9000])
    Path("r.yaml").write_text("corpus: in\nspeech: {text: null, seconds: 0.1}")
    command("export", "r.yaml", "out", "--format", file_format)
    assert "text" not in wf.Corpus.open("out").table.column_names


def test_stale_times_and_empty_clips_do_not_spoil_a_copy(command, tmp_path):
    write_wav(tmp_path / "in/a.wav", noise(16000), 16000)
    write_wav(tmp_path / "in/b.wav", noise(0), 16000)
    (tmp_path / "in/m.csv").write_text("path,text,offset,start_time,duration\na.wav,hi,0.5,0.25,0.4\nb.wav,no,,,\n")
    assert command("export", "in/m.csv", "out", "--format", "flac")["skipped"] == 1
    assert wf.Corpus.open("out").table["frames"].to_pylist() == [6400]


def test_exported_features_keep_ids_statistics_and_text(command, tmp_path):
    corpus = wf.Corpus.open(write_corpus(tmp_path / "in", [9000, 31 * 16000], rate=16000))
    result = command("export", "in", "short", "--features", "whisper")
    assert (result["skipped"], wf.Corpus.open("short").table["text"]) == (0, corpus.table["text"])
    corpus.with_column("id", ["a:0", "a:1"]).pack("pack")
    Path("run.yaml").write_text("corpus: pack\nspeech: {features: {preset: kaldi, normalize: corpus}}")
    command("export", "run.yaml", "out")
    stored, live = (
        wf.Speech(path, features=wf.Features.preset("kaldi", normalize="corpus")) for path in ("out", "pack")
    )
    assert (stored.features, whole_batch(stored)["ids"]) == (live.features, ["a:0", "a:1"])


def test_an_export_of_format_version_1_opens():
    corpus = wf.Corpus.open(FIXTURES / "audio-v1")
    assert corpus.table.select(["id", "text"]).to_pylist() == [{"id": "c0", "text": "=one, two"}]
    assert np.array_equal(corpus.audio(0)[0], noise(20))
