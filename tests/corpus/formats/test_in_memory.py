import pickle
import tracemalloc

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import RATE, bits, flac_bytes, noise, refused, whole_batch, write_wav

import wavefeed as wf

CLIPS = [noise(3000 + 500 * number, number) for number in range(5)]
TEXTS = ["zero", "one", "two", "three", "four"]
FILES = [flac_bytes(clip) for clip in CLIPS]


def dataset_of(audio):
    """`Audio` needs a decoder to make its struct from Python values, but not to take a table that has it."""
    features = {"audio": datasets.Audio(decode=False), "sentence": datasets.Value("string")}
    features = datasets.Features(features | {"label": datasets.ClassLabel(names=["even", "odd"])})
    table = pa.table({"audio": audio, "sentence": TEXTS, "label": [0, 1, 0, 1, 0]}, features.arrow_schema)
    return datasets.Dataset(table)


def embedded():
    return [{"bytes": file, "path": f"{text}.flac"} for file, text in zip(FILES, TEXTS, strict=True)]


def assert_holds(corpus, numbers=range(5)):
    assert corpus.table["text"].to_pylist() == [TEXTS[number] for number in numbers]
    for row, number in enumerate(numbers):
        np.testing.assert_array_equal(corpus.audio(row)[0], CLIPS[number])


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame, datasets.Dataset.from_dict])
@pytest.mark.parametrize("audio", ["bytes", "struct", "arrays", "paths", "struct of paths", "both"])
def test_tables_open_with_their_audio_held_or_named(make, audio, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [write_wav(tmp_path / f"{text}.wav", clip).name for text, clip in zip(TEXTS, CLIPS, strict=True)]
    named = [{"bytes": None, "path": path} for path in paths]
    column = {
        "bytes": FILES,
        "struct": embedded(),
        "arrays": [{"array": clip.tolist(), "sampling_rate": RATE} for clip in CLIPS],
        "paths": paths,
        "struct of paths": named,
        "both": embedded()[:2] + named[2:],
    }[audio]
    assert_holds(corpus := wf.Corpus.open(make({"audio": column, "sentence": TEXTS})))
    assert_holds(pickle.loads(pickle.dumps(corpus)))
    for storage in ("int16", "original"):
        assert_holds(corpus.pack(tmp_path / storage, storage=storage))


def test_a_dataset_s_selection_classes_and_splits_are_followed():
    dataset = dataset_of(embedded())
    assert_holds(
        corpus := wf.Corpus.open(dataset.select([4, 1, 2]).filter(lambda row: row["sentence"] != "two")), [4, 1]
    )
    assert corpus.table.select(["id", "label"]).to_pydict() == {"id": ["four", "one"], "label": ["even", "odd"]}
    both = datasets.DatasetDict(train=dataset.select([0, 1, 2]), validation=dataset.select([3, 4]))
    assert_holds(wf.Corpus.open(both, split="dev"), [3, 4])
    with refused("several splits"):
        wf.Speech(both)
    with refused("streaming"):
        wf.Corpus.open(dataset.to_iterable_dataset())


def test_saved_datasets_give_the_batches_of_those_in_memory(tmp_path):
    dataset = dataset_of(embedded())
    dataset.save_to_disk(tmp_path / "one", num_shards=2)
    datasets.DatasetDict(train=dataset.select([0, 1, 2]), test=dataset.select([3, 4])).save_to_disk(tmp_path / "two")
    for _ in range(2):  # The second time from the cache of headers.
        assert bits(whole_batch(wf.Speech(tmp_path / "one"))) == bits(whole_batch(wf.Speech(dataset)))
    assert_holds(wf.Corpus.open(tmp_path / "two", split="test"), [3, 4])
    file = next(tmp_path.glob("one/data-00001*"))
    (tmp_path / "cut").write_bytes(file.read_bytes()[:5000])
    (tmp_path / "cut").replace(file)
    with refused(file, "Save the dataset again"):
        wf.Corpus.open(tmp_path / "one")
    assert len(wf.Corpus.open(tmp_path / "one", on_error="skip")) == 3


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame, datasets.Dataset.from_dict])
def test_audio_is_not_copied(make):
    file = flac_bytes(noise(500_000))
    table = make({"audio": [file] * 20})
    wf.Corpus.open(make({"audio": [file]}))  # Imports take memory too.
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    corpus = wf.Corpus.open(table)
    taken = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert len(corpus) == 20
    assert taken < len(file)


def test_a_frame_s_named_index_gives_the_ids():
    frame = pd.DataFrame({"id": TEXTS, "audio": FILES}).set_index("id")
    assert wf.Corpus.open(frame[::2]).table["id"].to_pylist() == ["zero", "two", "four"]


def test_bad_rows_are_named_or_skipped():
    table = pa.table({"audio": [FILES[0], b"not audio", None], "text": TEXTS[:3]})
    with refused("table in memory", "clip 1"):
        wf.Corpus.open(table)
    assert [problem.id for problem in wf.Corpus.open(table, on_error="skip").problems] == ["1", "2"]
    with refused("table in memory:1", "missing.wav", "does not exist"):
        wf.Corpus.open(pa.table({"path": ["missing.wav"]}))
    with refused("no audio or column"):
        wf.Corpus.open(pa.table({"clip": ["a.wav"], "text": TEXTS[:1]}))


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame])
def test_a_window_of_an_array_reads_only_its_part(make):
    samples = noise((2, 1_000_000))
    corpus = wf.Corpus.open(
        make({"audio": [{"array": samples if make is pd.DataFrame else list(samples), "sampling_rate": RATE}]})
    )
    corpus.audio(0, 0, 1)
    tracemalloc.start()
    window, peak_bytes = corpus.audio(0, 777_777, 5000), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(window, samples[:, 777_777:782_777])
    assert peak_bytes < samples.nbytes / 10


def test_a_frame_may_hold_path_objects_and_mixed_columns(tmp_path):
    frame = pd.DataFrame({"path": [write_wav(tmp_path / f"{name}.wav", CLIPS[0]) for name in "ab"], "note": [1, "x"]})
    assert wf.Corpus.open(frame).table.select(["id", "note"]).to_pydict() == {"id": ["a", "b"], "note": ["1", "x"]}


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ({"start": [0.0, float("nan")], "end": [0.1, 0.1]}, "no number"),
        ({"start": [0.0, None], "end": [0.1, 0.1]}, "start is blank"),
        ({"start": [0.0, None], "duration": [0.1, 0.1]}, "has no start"),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_a_row_that_lost_its_start_is_not_taken_from_the_beginning(tmp_path, times, cause, as_file):
    table = pa.table({"path": [str(write_wav(tmp_path / "a.wav", noise(RATE)))] * 2} | times)
    pq.write_table(table, tmp_path / "rows.parquet")
    corpus = wf.Corpus.open(tmp_path / "rows.parquet" if as_file else table, on_error="skip")
    assert corpus.table["frames"].to_pylist() == [RATE // 10]
    assert [(problem.line, cause in str(problem)) for problem in corpus.problems] == [(2, True)]


def test_lines_and_ids_run_on_through_many_row_groups(tmp_path):
    name = write_wav(tmp_path / "a.wav", noise(100)).name
    pq.write_table(pa.table({"path": [name] * 4500 + [""]}), tmp_path / "named.parquet", row_group_size=700)
    with refused("named.parquet:4501", "names no audio"):
        wf.Corpus.open(tmp_path / "named.parquet")
    files = [flac_bytes(noise(10))] * 4500 + [FILES[1]]
    pq.write_table(pa.table({"audio": files}), tmp_path / "embedded.parquet", row_group_size=700)
    corpus = wf.Corpus.open(tmp_path / "embedded.parquet")
    assert corpus.table["id"].to_pylist() == [str(row) for row in range(4501)]
    np.testing.assert_array_equal(corpus.audio(4500)[0], CLIPS[1])
