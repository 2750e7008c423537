"""Every column is kept with its type, wherever it comes from."""

import json

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import columns, flac_bytes, noise, refused, write_tar, write_texts, write_wav

import wavefeed as wf

OF_JSON = pa.table(
    {
        "embedding": [[0.5, 1.0], None, [2.5, 3.0]],
        "codes": [[[1, 2], [3]], [[4]], []],
        "meta": [{"age": 3, "tags": ["a"]}, {"age": None, "tags": []}, None],
        "turns": [[{"who": "a", "at": 0.5}], [], [{"who": "b", "at": 1.5}]],
    }
)
OF_ARROW = pa.table(
    dict(zip(OF_JSON.column_names, OF_JSON.columns, strict=True))
    | {
        "xvector": pa.array([[1, 2]] * 3, pa.list_(pa.float32(), 2)),
        "units": pa.array([[1], [2, 3], []], pa.list_(pa.int16())),
        "score": pa.array([0.1, 0.2, None], pa.float32()),
        "duration": [[0.1, 0.2], [0.3], []],
        "sentence": [{"en": "a"}, {"en": "b"}, {"en": "c"}],
    }
)
FILES = [flac_bytes(noise(100, seed)) for seed in range(3)]


def with_paths(table, folder):
    return table.append_column("path", [[str(write_wav(folder / f"{n}.wav", noise(100, n))) for n in range(3)]])


def in_parquet(table, folder):
    pq.write_table(table, folder / "a.parquet", row_group_size=2)
    return folder / "a.parquet"


def saved(table, folder):
    datasets.Dataset(table).save_to_disk(folder / "saved")
    return folder / "saved"


def in_json_lines(table, folder):
    write_texts(folder, {"a.jsonl": "\n".join(map(json.dumps, with_paths(table, folder).to_pylist()))})
    return folder / "a.jsonl"


def in_a_tar(table, folder):
    members = {}
    for number, row in enumerate(table.to_pylist()):
        members |= {f"{number}.flac": FILES[number], f"{number}.json": json.dumps(row).encode()}
    return write_tar(folder / "a.tar", members)


WAYS = {
    "paths in memory": (OF_ARROW, with_paths),
    "paths in Parquet": (OF_ARROW, lambda table, folder: in_parquet(with_paths(table, folder), folder)),
    "audio in Parquet": (OF_ARROW, lambda table, folder: in_parquet(table.append_column("audio", [FILES]), folder)),
    "a dataset": (OF_ARROW, lambda table, _: datasets.Dataset(table.append_column("audio", [FILES]))),
    "a saved dataset": (OF_ARROW, lambda table, folder: saved(table.append_column("audio", [FILES]), folder)),
    "JSON Lines": (OF_JSON, in_json_lines),
    "a tar": (OF_JSON, in_a_tar),
}


@pytest.mark.parametrize("way", WAYS)
def test_columns_keep_their_types_through_filters_joins_and_packs(tmp_path, way):
    table, write = WAYS[way]
    corpus = wf.Corpus.open(write(table, tmp_path))
    packed = (corpus.filter([True, False, True]) + corpus).pack(tmp_path / "pack")
    for found, expected in ((corpus, table), (packed, table.take([0, 2, 0, 1, 2]))):
        for name in table.column_names:
            assert found.table[name].type == expected[name].type, name
            assert found.table[name].to_pylist() == expected[name].to_pylist()


@pytest.mark.parametrize("way", WAYS)
def test_columns_whose_names_differ_only_in_case_are_both_kept(tmp_path, way):
    table = pa.table({"F0": [1] * 3, "f0_2": [2] * 3, "f0": [3] * 3})
    assert columns(WAYS[way][1](table, tmp_path), "f0_3", "f0_2", "f0") == [(1, 2, 3)] * 3


def test_arrays_of_two_axes_come_from_datasets_and_frames(tmp_path):
    grids = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    features = datasets.Features({"audio": datasets.Value("binary"), "grid": datasets.Array2D((2, 2), "float32")})
    dataset = datasets.Dataset.from_dict({"audio": FILES, "grid": grids}, features)
    for given in (dataset, pd.DataFrame({"audio": FILES, "grid": list(grids)})):
        assert wf.Corpus.open(given).table["grid"].to_pylist() == grids.tolist()


def test_a_column_with_one_of_our_names_but_another_meaning_is_kept_beside_ours(tmp_path):
    table = pa.table({"speaker": [{"age": 3}] * 3, "start": [[0.1]] * 3, "rate": [1.5] * 3, "frames": [100] * 3})
    found = wf.Corpus.open(with_paths(table, tmp_path)).table
    assert found.drop_columns(["id", "path", "rate", "channels"]).to_pylist()[0] == {
        "frames": 100,
        "speaker_values": {"age": 3},
        "start_values": [0.1],
        "source_rate": 1.5,
    }


def test_json_that_has_no_one_type_stays_json(tmp_path):
    write_wav(tmp_path / "a.wav", noise(100))
    deep = json.loads("[" * 70 + "]" * 70)
    rows = [{"path": "a.wav", "mixed": {"a": n or "x"}, "keyed": {f"k{n}": 1}, "deep": deep} for n in range(600)]
    write_texts(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, rows))})
    first = columns(tmp_path / "a.jsonl", "mixed", "keyed", "deep")[0]
    assert list(map(json.loads, first)) == [{"a": "x"}, {"k0": 1}, deep]


def test_a_cleaned_manifest_keeps_them_or_is_refused(tmp_path, command):
    manifest = in_json_lines(OF_JSON, tmp_path)
    assert "Name a .jsonl" in command("scan", manifest, "--clean", "clean.csv", status=1)
    command("scan", manifest, "--clean", "clean.jsonl")
    assert wf.Corpus.open("clean.jsonl").table.select(OF_JSON.column_names) == OF_JSON


def test_embeddings_reach_the_batch(tmp_path):
    task = wf.Excerpts(with_paths(OF_ARROW, tmp_path), columns=["xvector", "meta"])
    batch = wf.Loader(task, batch_size=3, shuffle=False).batch(0)
    assert (batch["xvector"], batch["meta"]) == ([[1, 2]] * 3, OF_ARROW["meta"].to_pylist())


@pytest.mark.parametrize("write", [lambda table, _: table, in_parquet, saved])
def test_embedded_audio_that_its_times_would_cut_is_not_used_whole_unasked(tmp_path, write):
    audio = {"audio": [flac_bytes(noise(66150))]}
    uncut = write(pa.table(audio | {"start": [1.0], "end": [2.0]}), tmp_path)
    with refused("mark only 1 to 2 s", "source_start"):
        wf.Corpus.open(uncut)
    assert columns(uncut, "frames", "source_start", columns={"source_start": "start"}) == [(66150, 1)]
    assert columns(pa.table(audio | {"start": [60.0], "end": [63.0]}), "frames") == [(66150,)]


def test_a_segment_without_its_start_is_a_bad_row(tmp_path):
    write_wav(tmp_path / "a.wav", noise(24000), 8000)
    rows = [{"path": str(tmp_path / "a.wav"), "start": start, "end": 2} for start in (1, None)]
    texts = {
        "a.csv": "path,start,end\na.wav,1,2\na.wav, ,2\n",
        "a.jsonl": "\n".join(map(json.dumps, rows)),
        "b.csv": "path,start,duration\na.wav,1,1\na.wav,,1\n",
        "ends.csv": "path,end\na.wav,2\n",
        "whole.csv": "path,start,duration\na.wav,1,1\na.wav,,3\n",
    }
    write_texts(tmp_path, texts)
    for given in (tmp_path / "a.csv", tmp_path / "a.jsonl", tmp_path / "b.csv", pd.DataFrame(rows)):
        with refused("start", "Add"):
            wf.Corpus.open(given)
        assert columns(given, "frames", on_error="skip") == [(8000,)]
    assert columns(tmp_path / "ends.csv", "frames") == [(16000,)]
    assert columns(tmp_path / "whole.csv", "frames") == [(8000,), (24000,)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path;start;snr;labels;text\na.wav;0,5;-1,25;1,25;1,25", (-1.25, "1,25", "1,25")),
        ("path\tstart\tsnr\na.wav\t0,5\t1,5E-03", (0.0015, None, None)),
        ("path;snr\na.wav;1,25", (1.25, None, None)),
        ("path;start;snr\na.wav;0.5;1,25", ("1,25", None, None)),
        ('path,snr\na.wav,"1,250"', ("1,250", None, None)),
    ],
)
def test_decimal_commas_count_in_every_column_of_numbers(tmp_path, text, expected):
    write_wav(tmp_path / "a.wav", noise(8000), 8000)
    write_texts(tmp_path, {"a.csv": text})
    assert columns(tmp_path / "a.csv", "snr", "labels", "text") == [expected]
