"""Packing brings a corpus's own pack up to date, and destroys no other."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from helpers import flac_bytes, noise, refused, write_corpus, write_pieces, write_wav

import wavefeed as wf


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def numbered(folder, seed):
    """Every such corpus has the same ids and lengths."""
    for number in range(4):
        write_wav(folder / f"{number:04}.wav", noise(2000, seed + number))
    return wf.Corpus.open(folder)


def in_memory(seed):
    audio = [{"bytes": flac_bytes(noise(2000, seed + number)), "path": None} for number in range(3)]
    return wf.Corpus.open(pa.table({"audio": audio}))


@pytest.mark.parametrize(
    "pair",
    [
        lambda at: (numbered(at / "a", 0), numbered(at / "b", 10)),
        lambda at: (numbered(at / "a", 0), numbered(at / "b", 10).pack(at / "b.pack")),
        lambda at: (numbered(at / "a", 0), wf.Corpus.open(write_corpus(at / "b", [500]))),
        lambda at: (whole := numbered(at / "a", 0), whole.filter([True, False, False, False])),
        lambda at: (wf.Corpus.open(write_pieces(at / "a", [9])), wf.Corpus.open(write_pieces(at / "b", [12]))),
        lambda _: (in_memory(0), in_memory(10)),
    ],
    ids=["same ids", "a pack with the same ids", "other ids", "a small part", "notes", "in memory"],
)
def test_another_corpus_replaces_a_pack_only_on_request(tmp_path, pair):
    first, second = pair(tmp_path)
    first.pack(out := tmp_path / "pack")
    before = files(out)
    with refused(out, "other clips", "replace=True"):
        second.pack(out)
    assert files(out) == before
    assert second.pack(out, replace=True).table == second.table


def test_a_pack_at_a_url_is_kept_too(tmp_path):
    numbered(tmp_path / "a", 0).pack(url := f"memory://{tmp_path.name}")
    with refused("other clips"):
        numbered(tmp_path / "b", 10).pack(url)


def test_the_command_replaces_only_on_request(command, tmp_path):
    numbered(tmp_path / "a", 0).pack("a.pack")
    numbered(tmp_path / "b", 10).pack("b.pack")
    assert "--replace" in command("pack", "a.pack", "b.pack", status=1)
    np.testing.assert_array_equal(wf.Corpus.open("b.pack").audio(0)[0], noise(2000, 10))
    command("pack", "a.pack", "b.pack", "--replace")
    np.testing.assert_array_equal(wf.Corpus.open("b.pack").audio(0)[0], noise(2000, 0))


def test_files_may_change_go_and_come(tmp_path):
    numbered(source := tmp_path / "a", 0).pack(tmp_path / "pack")
    write_wav(source / "0000.wav", noise(700, 50))
    (source / "0001.wav").unlink()
    write_wav(source / "0009.wav", noise(800, 51))
    assert wf.Corpus.open(source).pack(tmp_path / "pack").table["frames"].to_pylist() == [700, 2000, 2000, 800]


def test_a_corpus_that_moved_or_lies_in_memory_is_packed_again(tmp_path):
    numbered(tmp_path / "a", 0).pack(tmp_path / "pack", storage="float32")
    moved = wf.Corpus.open(shutil.move(tmp_path / "a", tmp_path / "moved"))
    assert moved.pack(tmp_path / "pack").table == moved.table
    assert in_memory(0).pack(tmp_path / "held").table == in_memory(0).pack(tmp_path / "held").table


def test_a_pack_is_not_thinned_or_converted_in_place(tmp_path):
    pack = numbered(tmp_path / "a", 0).pack(out := tmp_path / "pack")
    for attempt in (
        lambda: pack.filter([True, True, True, False]).pack(out),
        lambda: pack.pack(out, rate=8000),
        lambda: pack.pack(out, storage="opus"),
    ):
        with refused("being read", "replace=True"):
            attempt()
    assert pack.with_column("text", ["new"] * 4).pack(out).classes("text") == ["new"]
