import datetime
import json
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import noise, refused, write_corpus, write_wav

import wavefeed as wf

COLUMNS = {
    "text": pa.array([" two\nlines ", ""]),
    "speaker": pa.array([7, None], pa.int16()),
    "code": pa.array(["007", "1e3"]),
    "is_clean": pa.array([True, None]),
    "score": pa.array([0.1, 2], pa.float32()),
    "tags": pa.array([["a,b", "c"], []]),
    "embedding": pa.array([[0.1, 0.2], [0.3, 0.4]], pa.list_(pa.float32(), 2)),
    "nested": pa.array([[[1], [2, 3]], None]),
    "place": pa.array([{"x": 1, "town": "Ulm"}, {"x": None, "town": ""}]),
    "day": pa.array([datetime.date(2020, 1, 2), None]),
    "raw": pa.array([b"\xff\0", b""]),
}


@pytest.mark.parametrize("options", ["--format npy", "--format wav", "--format flac --manifest jsonl"])
def test_every_column_comes_back_with_its_type(command, tmp_path, options):
    corpus = wf.Corpus.open(write_corpus(tmp_path / "in", [2000, 3000]))
    for name, values in COLUMNS.items():
        corpus = corpus.with_column(name, values)
    packed = corpus.pack("pack")
    command("export", "pack", "out", *options.split())
    assert wf.Corpus.open("out").table.select(list(COLUMNS)) == packed.table.select(list(COLUMNS))


def test_features_keep_the_labels_and_splits_of_folders(command, tmp_path):
    for label in ("cat", "dog"):
        write_wav(tmp_path / f"in/train/{label}/a.wav", noise(2000))
    command("export", "in", "out")
    assert wf.Corpus.open("out", split="train").table["label"].to_pylist() == ["cat", "dog"]


def test_an_edited_manifest_wins_and_damage_is_refused(command, tmp_path):
    corpus = wf.Corpus.open(write_corpus(tmp_path / "in", [900, 900], ["one", "twoo"]))
    corpus.with_column("embedding", COLUMNS["embedding"]).pack("pack")
    command("export", "pack", "out", "--format", "wav")
    header, _, second = Path("out/manifest.csv").read_text().splitlines()
    Path("out/manifest.csv").write_text(f"{header}\n{second.replace('twoo', 'two')}\n")
    table = wf.Corpus.open("out").table
    assert (table["text"].to_pylist(), table["embedding"].combine_chunks()) == (["two"], COLUMNS["embedding"][1:])
    file = Path("out/wavefeed-columns.ipc")
    file.write_bytes(file.read_bytes().replace(b"twoo", b"twee"))
    with refused(file.name, "damaged"):
        wf.Corpus.open("out")


def test_windows_of_windows_name_their_first_source(command, tmp_path):
    write_wav(tmp_path / "0/a.wav", noise(16000), 8000)
    for number, seconds in enumerate((1, 0.5)):
        recipe = {"corpus": str(number), "excerpts": {"seconds": seconds, "hop_seconds": seconds}}
        Path("run.yaml").write_text(json.dumps(recipe))
        command("export", "run.yaml", number + 1)
    table = wf.Corpus.open("2").table
    assert (table["source_id"].to_pylist(), table["source_seconds"].to_pylist()) == (["a"] * 4, [0, 0.5, 1, 1.5])
