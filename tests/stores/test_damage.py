"""No stored byte is used before it is checked."""

import hashlib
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
from helpers import (
    FIXTURES,
    bits,
    flac_bytes,
    noise,
    refused,
    whole_batch,
    write_corpus,
    write_pieces,
    write_tar,
    write_tracks,
    write_wav,
)

import wavefeed as wf
from wavefeed.stores import block_sums, packing, shards
from wavefeed.tools.audit.scan import scan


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
    lost = [problem.id for problem in saved.problems]
    assert "c1" in lost
    assert len(saved) == 9 - len(lost) >= 6  # A neighbour may share the block.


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


def test_a_damaged_block_is_named_or_skipped_when_it_is_first_read(corpus, tmp_path):
    corpus.pack(tmp_path / "pack")
    shard = flip_a_sample(min((tmp_path / "pack").glob("*.arrow")))
    damaged = pickle.loads(pickle.dumps(wf.Corpus.open(tmp_path / "pack")))
    np.testing.assert_array_equal(damaged.audio(8), corpus.audio(8))
    with refused(shard.name, "clip c", "checksum"):
        whole_batch(wf.Speech(damaged))
    ids = set(whole_batch(wf.Speech(damaged), on_error="skip", max_skipped=0.5)["ids"])
    assert "c1" not in ids
    assert ids >= {f"c{row}" for row in range(3, 9)}


@pytest.mark.parametrize("storage", ["int16", "float32", "flac", "opus", "original"])
def test_a_zeroed_stretch_of_real_speech_is_refused(ljspeech, tmp_path, storage):
    ljspeech.filter(np.arange(len(ljspeech)) < 4).pack(tmp_path, storage=storage)
    with (shard := min(tmp_path.glob("*.arrow"))).open("r+b") as file:
        file.seek(shard.stat().st_size // 2)
        file.write(bytes(8192))
    with refused(shard.name, "checksum"):
        whole_batch(wf.Speech(tmp_path))


def test_only_the_blocks_of_a_window_are_checked(tmp_path):
    samples = noise((2, 50_000))
    wf.Corpus.open(write_wav(tmp_path / "a.wav", samples)).pack(tmp_path / "pack")
    shard = next((tmp_path / "pack").glob("*.arrow"))
    flip(shard, shard.read_bytes().index((samples[1, 30_000:30_020] * 32768).astype("<i2").tobytes()))
    pack = wf.Corpus.open(tmp_path / "pack")
    np.testing.assert_array_equal(pack.audio(0, 0, 27_000), samples[:, :27_000])
    np.testing.assert_array_equal(pack.audio(0, 33_000, 17_000), samples[:, 33_000:])
    with refused(shard.name, "checksum"):
        pack.audio(0, 30_000, 1)


def test_the_sums_are_as_documented():
    header = json.loads((FIXTURES / "pack-v3-int16/wavefeed-pack.json").read_text())
    (shard,) = header["shards"]
    content, blocks = (FIXTURES / "pack-v3-int16" / shard["name"]).read_bytes(), shard["blocks"]
    key = np.frombuffer(hashlib.shake_128(b"wavefeed").digest(4096), "<u4")
    words = (np.frombuffer(content, "<u4", 1024 * blocks).reshape(blocks, 1024) + key).astype(np.uint64)
    seed = np.uint64(int(shard["name"].removesuffix(".arrow")[-16:], 16))
    expected = (words[:, ::2] * words[:, 1::2]).sum(axis=1) + seed
    np.testing.assert_array_equal(np.frombuffer(content, "<u8", blocks, 4096 * blocks), expected)


def test_a_shard_in_the_place_of_another_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_SHARD_BYTES", 4000)
    wf.Corpus.open(write_corpus(tmp_path / "source", [2000] * 2, ["a", "b"])).pack(tmp_path / "pack")
    first, second = sorted((tmp_path / "pack").glob("*.arrow"))
    shutil.copyfile(second, first)
    with refused(first.name, "checksum"):
        wf.Corpus.open(tmp_path / "pack").audio(0)


@pytest.mark.parametrize("storage", ["int16", "flac"])
def test_a_shard_that_is_cut_between_batches_is_named_and_can_be_restored(corpus, tmp_path, storage):
    task = wf.Speech(corpus.pack(tmp_path / "pack", storage=storage))
    expected = bits(whole_batch(task))
    whole = (shard := min((tmp_path / "pack").glob("*.arrow"))).read_bytes()
    os.truncate(shard, 10)
    with refused(shard.name, "10 of its"):
        whole_batch(task)
    shard.write_bytes(whole)
    assert bits(whole_batch(task)) == expected


def test_a_shard_that_is_overwritten_after_it_passed_is_checked_again(corpus, tmp_path):
    task = wf.Speech(corpus.pack(tmp_path / "pack"))
    whole_batch(task)
    shard = flip_a_sample(min((tmp_path / "pack").glob("*.arrow")))
    with refused(shard.name, "checksum"):
        whole_batch(task)


def test_a_cut_index_does_not_reach_an_open_pack(corpus, tmp_path):
    pack = corpus.pack(tmp_path / "pack")
    os.truncate(next((tmp_path / "pack").glob("*.ipc")), 0)
    assert bits(whole_batch(wf.Speech(pack))) == bits(whole_batch(wf.Speech(corpus)))


def test_a_cut_shard_of_notes_is_named(tmp_path):
    pack = wf.Corpus.open(write_pieces(tmp_path / "midi", [9, 12])).pack(tmp_path / "pack")
    os.truncate(shard := next((tmp_path / "pack").glob("*.arrow")), 10)
    with refused(shard.name):
        pack.notes(0)


def test_damaged_stems_are_refused(tmp_path):
    samples = write_tracks(tmp_path / "tracks", [8000])["t0/drums"]
    wf.Corpus.open(tmp_path / "tracks").pack(tmp_path / "pack")
    shard = next((tmp_path / "pack").glob("*.arrow"))
    flip(shard, shard.read_bytes().index((samples[1, 4000:4020] * 32768).astype("<i2").tobytes()))
    with refused(shard.name, "checksum"):
        whole_batch(wf.Mixtures(tmp_path / "pack", stems=["vocals", "drums"], seconds=1))


@pytest.mark.parametrize("effect", ["overlay", "impulse_response"])
def test_a_damaged_source_of_an_effect_is_never_skipped(corpus, tmp_path, effect):
    corpus.filter(np.arange(9) == 1).pack(tmp_path / "noise")
    shard = flip_a_sample(next((tmp_path / "noise").glob("*.arrow")))
    with refused(shard.name, "checksum"):
        whole_batch(wf.Speech(corpus, augment=f"{effect}[source={tmp_path / 'noise'}]"), on_error="skip", max_skipped=1)


@pytest.mark.parametrize("name", ["v1-int16", "v1-float32", "v2-flac", "v2-opus", "v2-original", "v3-int16"])
@pytest.mark.parametrize("was_read", [False, True])
def test_a_pack_of_any_version_is_checked(tmp_path, monkeypatch, name, was_read):
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "cache"))
    out = shutil.copytree(FIXTURES / f"pack-{name}", tmp_path / "pack")
    if was_read:
        wf.Corpus.open(out).audio(0)
    offset = pa.ipc.open_file(next(out.glob("*.ipc"))).read_all()["audio_offset"][0].as_py()
    flip(shard := next(out.glob("*.arrow")), offset + 20)
    with refused(shard.name, "checksum"):
        wf.Corpus.open(out).audio(0)


def test_a_host_hashes_a_shard_of_version_1_only_once(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path))
    expected = wf.Corpus.open(FIXTURES / "pack-v1-int16").audio(0)
    monkeypatch.setattr(block_sums, "block_sums", lambda *_: pytest.fail("read whole"))
    np.testing.assert_array_equal(wf.Corpus.open(FIXTURES / "pack-v1-int16").audio(0), expected)


def test_a_pack_of_version_1_opens_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "file"))
    np.testing.assert_array_equal(wf.Corpus.open(FIXTURES / "pack-v1-int16").audio(0), np.arange(64)[None] / 128)


def test_a_copy_that_went_bad_in_the_cache_is_fetched_again(corpus, tmp_path):
    corpus.pack(url := f"memory://{tmp_path.name}").audio(1)
    flip_a_sample(next((tmp_path / "cache/wavefeed-shards").glob("?" * 64)))
    flip(index := next((tmp_path / "cache/wavefeed-indexes").glob("?" * 64)), index.read_bytes().index(b"clip abc 1"))
    assert bits(whole_batch(wf.Speech(wf.Corpus.open(url)))) == bits(whole_batch(wf.Speech(corpus)))


def test_the_end_of_a_long_member_of_a_tar_is_checked(tmp_path):
    tar = write_tar(tmp_path / "a.tar", {"a.flac": flac_bytes(samples := noise((2, 400_000)))})
    np.testing.assert_array_equal(wf.Corpus.open(tar).audio(0), samples)
    corpus = wf.Corpus.open(tar)
    flip(tar, 1_300_000)
    for read in (lambda: corpus.audio(0, 0, 100), lambda: corpus.pack(tmp_path / "pack")):
        with refused("a.tar", "does not match the tar's index"):
            read()
    assert "damaged_pack" in [finding.kind for finding in scan(corpus, [], None, {}, lambda *_: None).findings]
