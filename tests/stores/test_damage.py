"""No stored byte is used before it is checked."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import FIXTURES, bits, flac_bytes, noise, refused, whole_batch, write_corpus, write_tar

import wavefeed as wf
from wavefeed.audit.scan import scan
from wavefeed.stores import packing, shards


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_SHARD_BYTES", 12000)
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "cache"))
    return wf.Corpus.open(write_corpus(tmp_path / "source", [2000] * 9))


def flip(file, at):
    """In place, as a disk does it."""
    with file.open("r+b") as opened:
        byte = opened.read()[at]
        opened.seek(at)
        opened.write(bytes([byte ^ 1]))


def flip_a_sample(file, seed=1):
    flip(file, file.read_bytes().index((noise(2000, seed)[:20] * 32768).astype("<i2").tobytes()))
    return file


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.slow
def test_a_flipped_bit_gives_the_right_batches_or_an_error():
    program = Path(__file__).parents[1] / "bit_flips.py"
    found = json.loads(subprocess.run([sys.executable, program, "130"], stdout=subprocess.PIPE, check=True).stdout)
    assert {outcome for counts in found.values() for outcome in counts} == {"right", "refused"}, found
    assert set(found["header cache"]) == set(found["tar table"]) == {"right"}  # They are made again.


def test_another_transcript_in_the_index_is_refused_and_mended(corpus, tmp_path):
    corpus.pack(out := tmp_path / "pack")
    whole, index = files(out), next(out.glob("*.ipc"))
    flip(index, whole[index.name].index(b"clip abc 1"))
    with refused(index.name, "checksum", "pack again"):
        wf.Corpus.open(out)
    corpus.pack(out)
    assert files(out) == whole


def test_a_large_index_of_the_first_release_is_hashed_slowly_only_once(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SLOW_TO_HASH_BYTES", 0)
    out, matches, hashed = shutil.copytree(FIXTURES / "pack-v1-int16", tmp_path / "old"), shards._matches, []
    monkeypatch.setattr(shards, "_matches", lambda *given: hashed.append(1) or matches(*given))
    assert wf.Corpus.open(out).table == wf.Corpus.open(out).table
    corpus.pack(tmp_path / "new")
    assert len(hashed) == 1
    flip(index := next(out.glob("*.ipc")), index.read_bytes().index(b"two"))
    with refused(index.name, "checksum"):
        wf.Corpus.open(out)


@pytest.mark.parametrize("storage", ["int16", "flac"])
def test_damage_is_not_copied_into_a_new_pack(corpus, tmp_path, storage):
    corpus.pack(tmp_path / "pack")
    shard = flip_a_sample(min((tmp_path / "pack").glob("*.arrow")))
    with refused(shard.name, "checksum"):
        wf.Corpus.open(tmp_path / "pack").pack(tmp_path / "copy", storage=storage)
    saved = wf.Corpus.open(tmp_path / "pack", on_error="skip").pack(tmp_path / "copy", storage=storage)
    assert ([problem.id for problem in saved.problems], len(saved)) == (["c0", "c1", "c2"], 6)


def test_damage_is_not_exported(corpus, tmp_path, command):
    corpus.pack("pack")
    flip_a_sample(min(Path("pack").glob("*.arrow")))
    assert "checksum" in command("export", "pack", "out", "--format", "wav", status=1)


@pytest.mark.parametrize("finished", [True, False])
def test_resuming_never_parses_or_keeps_a_damaged_shard(corpus, tmp_path, monkeypatch, finished):
    corpus.pack(tmp_path / "whole")
    with monkeypatch.context() as patch:
        if not finished:
            patch.setattr(packing, "_finish", lambda *_: None)
        try:
            corpus.pack(tmp_path / "pack")
        except wf.WavefeedError:
            assert not finished
    spoiled, open_file = flip_a_sample(min((tmp_path / "pack").glob("*.arrow"))).read_bytes(), pa.ipc.open_file
    monkeypatch.setattr(pa.ipc, "open_file", lambda b: pytest.fail("parsed") if bytes(b) == spoiled else open_file(b))
    corpus.pack(tmp_path / "pack")
    assert files(tmp_path / "pack") == files(tmp_path / "whole")


def test_verifying_names_or_skips_a_shard_when_it_is_first_read(corpus, tmp_path):
    corpus.pack(tmp_path / "pack")
    shard = flip_a_sample(min((tmp_path / "pack").glob("*.arrow")))
    checked = pickle.loads(pickle.dumps(wf.Corpus.open(tmp_path / "pack", verify=True)))
    np.testing.assert_array_equal(checked.audio(8), corpus.audio(8))
    with refused(shard.name, "clip c0", "checksum"):
        whole_batch(wf.Speech(checked))
    ids = whole_batch(wf.Speech(checked), on_error="skip", max_skipped=0.5)["ids"]
    assert set(ids) == {f"c{row}" for row in range(3, 9)}


def test_verifying_notices_a_shard_that_is_cut_while_it_is_mapped(corpus, tmp_path):
    corpus.pack(tmp_path / "pack")
    task = wf.Speech(wf.Corpus.open(tmp_path / "pack", verify=True))
    assert bits(whole_batch(task)) == bits(whole_batch(wf.Speech(corpus)))
    os.truncate(shard := min((tmp_path / "pack").glob("*.arrow")), 10)
    with refused(shard.name):
        whole_batch(task)


def test_a_copy_that_went_bad_in_the_cache_is_fetched_again(corpus, tmp_path):
    corpus.pack(url := f"memory://{tmp_path.name}").audio(1)
    flip_a_sample(next((tmp_path / "cache/wavefeed-shards").glob("?" * 64)))
    flip(index := next((tmp_path / "cache/wavefeed-indexes").glob("?" * 64)), index.read_bytes().index(b"clip abc 1"))
    assert bits(whole_batch(wf.Speech(wf.Corpus.open(url, verify=True)))) == bits(whole_batch(wf.Speech(corpus)))


def test_the_end_of_a_long_member_of_a_tar_is_checked_when_verifying_packing_or_scanning(tmp_path):
    tar = write_tar(tmp_path / "a.tar", {"a.flac": flac_bytes(samples := noise((2, 400_000)))})
    np.testing.assert_array_equal(wf.Corpus.open(tar, verify=True).audio(0), samples)
    plain, checked = wf.Corpus.open(tar), wf.Corpus.open(tar, verify=True)
    flip(tar, 1_300_000)
    for read in (lambda: checked.audio(0, 0, 100), lambda: plain.pack(tmp_path / "pack")):
        with refused("a.tar", "does not match the tar's index"):
            read()
    assert "damaged_pack" in [finding.kind for finding in scan(plain, [], None, {}, lambda *_: None)]


def test_a_state_at_another_position_is_warned_of_or_refused(corpus, tmp_path, caplog):
    plain, checked = (
        wf.Loader(wf.Speech(wf.Corpus.open(tmp_path / "source", verify=verify)), batch_size=2)
        for verify in (False, True)
    )
    damaged = plain.state_dict() | {"cursor": 1}
    plain.load_state_dict(damaged)
    assert "do not match its checksum" in caplog.text
    with refused("cursor 1", "checksum"):
        checked.load_state_dict(damaged)
    del damaged["checksum"]
    checked.load_state_dict(damaged)
    assert checked.state_dict() == plain.state_dict()
