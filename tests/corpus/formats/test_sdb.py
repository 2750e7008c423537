import json

import numpy as np
import pytest
from helpers import refused

import wavefeed as wf


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "reference/deepspeech"


@pytest.mark.parametrize("name", ["wav.sdb", "wav_unlabeled.sdb", "opus.sdb"])
def test_deepspeechs_own_files(folder, name):
    corpus, audio = wf.Corpus.open(folder / name), np.load(folder / "sdb_audio.npz")
    table = corpus.table.to_pydict()
    assert table["id"] == [f"{name}:{number}" for number in range(3)]
    assert table.get("text") == json.loads((folder / "sdb.json").read_text("utf-8"))[name].get("transcripts")
    for row in range(3):
        if name == "opus.sdb":
            assert np.corrcoef(corpus.audio(row)[0], audio[f"opus_decoded{row}"].ravel())[0, 1] > 0.99
        else:
            np.testing.assert_array_equal(corpus.audio(row)[0] * 32768, audio[f"pcm{row}"].ravel())
        np.testing.assert_array_equal(corpus.audio(row, 100, 50), corpus.audio(row)[:, 100:150])


def test_a_file_cut_anywhere_is_refused(folder, tmp_path):
    content = (folder / "opus.sdb").read_bytes()
    for length in range(0, len(content), 7):
        (tmp_path / "cut.SDB").write_bytes(content[:length])
        with refused("cut.SDB", "damaged"):
            wf.Corpus.open(tmp_path / "cut.SDB")


def test_an_opus_payload_shorter_than_its_header_says_is_named(folder, tmp_path):
    content = bytearray((folder / "opus.sdb").read_bytes())
    content[320 + 8 : 320 + 12] = (32000).to_bytes(4, "big")
    (tmp_path / "a.sdb").write_bytes(content)
    with refused("a.sdb:1", "3 of 17 Opus packets"):
        wf.Corpus.open(tmp_path)
    assert len(wf.Corpus.open(tmp_path, on_error="skip")) == 2
