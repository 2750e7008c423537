"""What opening a corpus again looks at, and that a changed file is never misread."""

import io
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from helpers import noise, refused, write_corpus, write_wav

import wavefeed as wf
from wavefeed.stores import probing


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A corpus that counts as one of many files, and has been opened before."""
    monkeypatch.setattr(probing, "_MANY_FILES", 1)
    folder = write_corpus(tmp_path, [50, 60, 70])
    os.utime(folder / "wavs", (0, 0))  # Or a change within the same tick of the clock would not show.
    wf.Corpus.open(folder)
    return folder


def frames(path, **options):
    return wf.Corpus.open(path, **options).table["frames"].to_pylist()


def test_a_large_corpus_opens_again_without_asking_for_its_files(large, monkeypatch):
    monkeypatch.setattr(probing, "stamps_of", lambda paths: pytest.fail("asked") if len(paths) else [])
    assert frames(large) == [50, 60, 70]
    (large / "metadata.csv").write_text("c2|two\nc0|zero\n")
    assert frames(large) == [70, 50]


def test_replaced_and_removed_files_show_at_each_later_opening(large):
    write_wav(large / "new.wav", noise(61)).replace(large / "wavs/c1.wav")
    (large / "wavs/c2.wav").unlink()
    assert [frames(large, on_error="skip") for _ in range(2)] == [[50, 61]] * 2


def test_a_file_rewritten_in_place_is_refused_until_the_corpus_is_opened_again(large):
    write_wav(large / "wavs/c1.wav", noise(61))
    with refused("c1.wav", "Open the corpus again"):
        wf.Corpus.open(large).audio(1)
    np.testing.assert_array_equal(wf.Corpus.open(large).audio(1)[0], noise(61))


def test_opening_again_helps_where_size_and_times_hid_the_change(tmp_path, monkeypatch):
    for module in ("stamps", "files"):
        monkeypatch.setattr(f"wavefeed.stores.{module}.stamp_of", lambda path: 1)
    wf.Corpus.open(folder := write_corpus(tmp_path, [50, 60]))
    write_wav(folder / "wavs/c1.wav", noise(60), 8000)
    with refused("c1.wav", "Open the corpus again"):
        wf.Corpus.open(folder).audio(1)
    assert wf.Corpus.open(folder).table["rate"][1].as_py() == 8000


def test_an_mp3_that_grew_is_refused_but_one_that_was_only_touched_is_read(tmp_path):
    soundfile.write(file := tmp_path / "a.mp3", noise(8000), 16000)
    corpus = wf.Corpus.open(file)
    os.utime(file, (0, 0))
    assert corpus.audio(0).shape == (1, 8000)
    soundfile.write(file, noise(16000), 16000)
    with refused("a.mp3", "Open the corpus again"):
        corpus.audio(0)


def test_so_is_an_mp3_that_grew_inside_another_file(tmp_path):
    def write(samples):
        soundfile.write(mp3 := io.BytesIO(), noise(samples), 16000, format="MP3")
        pq.write_table(pa.table({"audio": [{"bytes": mp3.getvalue(), "path": "a.mp3"}]}), tmp_path / "a.parquet")

    write(8000)
    corpus = wf.Corpus.open(tmp_path / "a.parquet")
    os.utime(tmp_path / "a.parquet", (0, 0))
    assert corpus.audio(0).shape == (1, 8000)
    write(16000)
    with refused("a.parquet", "Open the corpus again"):
        corpus.audio(0, 0, 100)
