import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import soxr
from helpers import FIXTURES, bits, noise, refused, whole_batch, write_corpus, write_wav

import wavefeed as wf
from wavefeed.stores import packing
from wavefeed.stores.files import FileStore


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(packing, "_SHARD_BYTES", 12000)
    monkeypatch.setattr(packing, "_RECORD_BATCH_BYTES", 5000)


@pytest.fixture
def source(tmp_path):
    return write_corpus(tmp_path / "source", [2000] * 4 + [0] + [2000] * 8)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def same_audio(one, other):
    return len(one) == len(other) and all(np.array_equal(one.audio(i), other.audio(i)) for i in range(len(one)))


@pytest.mark.parametrize("storage", ["int16", "float32"])
def test_a_pack_of_real_speech_gives_the_same_table_and_batches(ljspeech, tmp_path, storage):
    packed = ljspeech.pack(tmp_path / "pack", storage=storage)
    assert packed.table.equals(ljspeech.table)
    assert same_audio(packed, ljspeech)
    assert bits(whole_batch(wf.Speech(packed))) == bits(whole_batch(wf.Speech(ljspeech)))


def test_arrow_alone_reads_the_shards(tmp_path):
    stereo = noise((2, 700))
    wf.Corpus.open(write_wav(tmp_path / "a.wav", stereo)).pack(tmp_path / "pack")
    (row,) = pa.concat_tables(pa.ipc.open_file(f).read_all() for f in (tmp_path / "pack").glob("*.arrow")).to_pylist()
    np.testing.assert_array_equal(np.reshape(row["audio"], (row["channels"], -1)) * row["audio_gain"] / 32768, stereo)


@pytest.mark.parametrize("peak", [1.0, -1.0, 3.7, -250.0])
def test_loud_rows_are_not_clipped(tmp_path, peak):
    samples = np.append(noise(999), np.float32(peak))
    packed = wf.Corpus.open(write_wav(tmp_path / "a.wav", samples, subtype="FLOAT")).pack(tmp_path / "pack")
    for read in (packed.audio(0), whole_batch(wf.Speech(packed, features=None, text=None))["audio"]):
        np.testing.assert_allclose(read[0], samples, rtol=0, atol=0.51 * abs(peak) / 32767)


def test_rate_and_channels(tmp_path):
    stereo = noise((2, 4411))
    corpus = wf.Corpus.open(write_wav(tmp_path / "a.wav", stereo, 44100))
    mono = corpus.pack(tmp_path / "mono", rate=16000, channels=1, storage="float32")
    assert mono.table.select(["rate", "channels", "frames"]).to_pylist() == [
        {"rate": 16000, "channels": 1, "frames": 1600}
    ]
    # The two filters differ a little in their transition band, and soxr drops the ringing before the first sample.
    np.testing.assert_allclose(mono.audio(0)[0], soxr.resample(stereo.mean(axis=0), 44100, 16000), rtol=0, atol=2e-3)
    np.testing.assert_array_equal(
        mono.pack(tmp_path / "two", channels=2, storage="float32").audio(0)[1], mono.audio(0)[0]
    )
    with refused("a.wav", "2 channels", "cannot become 3"):
        corpus.pack(tmp_path / "three", channels=3)


def test_an_interrupted_pack_does_not_open_and_resumes(source, tmp_path, monkeypatch):
    corpus = wf.Corpus.open(source)
    corpus.pack(tmp_path / "unbroken")
    read, decoded = FileStore.read, []

    def failing(store, slot, *window):
        if store.entry(slot).id in ("c10", "c11", "c12"):
            raise KeyboardInterrupt
        return read(store, slot, *window)

    monkeypatch.setattr(FileStore, "read", failing)
    with pytest.raises(KeyboardInterrupt):
        corpus.pack(tmp_path / "pack")
    with refused("not a finished pack"):
        wf.Corpus.open(tmp_path / "pack")
    monkeypatch.setattr(
        FileStore, "read", lambda store, slot, *w: decoded.append(store.entry(slot).id) or read(store, slot, *w)
    )
    corpus.pack(tmp_path / "pack")
    assert decoded == ["c10", "c11", "c12"]
    assert files(tmp_path / "pack") == files(tmp_path / "unbroken")


def test_packing_again_takes_in_every_change(source, tmp_path):
    out, changed = tmp_path / "pack", source / "wavs/c1.wav"
    old, before = wf.Corpus.open(source).pack(out), changed.stat()
    write_wav(changed, noise(2000, 99))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    corpus = wf.Corpus.open(source)
    assert same_audio(corpus.pack(out), corpus)
    np.testing.assert_array_equal(old.audio(1)[0], noise(2000, 1))  # A reader of the old pack is undisturbed.
    assert corpus.with_column("text", ["new"] * 13).pack(out).classes("text") == ["new"]
    assert corpus.pack(out, rate=8000).classes("rate") == [8000]
    corpus.pack(out, storage="float32")
    corpus.pack(tmp_path / "fresh", storage="float32")
    assert files(out) == files(tmp_path / "fresh")


def test_a_failed_repacking_leaves_the_old_pack(source, tmp_path):
    corpus = wf.Corpus.open(source)
    corpus.pack(tmp_path / "pack")
    (source / "wavs/c12.wav").write_bytes(b"junk")
    with refused("metadata.csv:13:", "c12.wav"):
        corpus.pack(tmp_path / "pack", rate=8000)
    assert wf.Corpus.open(tmp_path / "pack").classes("rate") == [22050]


def test_skipped_clips_are_listed_in_the_pack(source, tmp_path):
    (source / "wavs/c0.wav").unlink()
    for name in ("c5", "c6", "c7"):
        write_wav(source / f"wavs/{name}.wav", np.full(2000, np.nan), subtype="FLOAT")
    for _ in range(2):
        packed = wf.Corpus.open(source, on_error="skip").pack(tmp_path / "pack")
        assert [(problem.line, problem.id) for problem in packed.problems] == [
            (1, "c0"),
            (6, "c5"),
            (7, "c6"),
            (8, "c7"),
        ]
        np.testing.assert_array_equal(packed.audio(4)[0], noise(2000, 8))


def test_damage_is_refused_by_name_and_mended_by_packing(source, tmp_path):
    corpus, out = wf.Corpus.open(source), tmp_path / "pack"
    corpus.pack(out)
    whole, shard = files(out), min(out.glob("*.arrow"))
    for damage in (shard.unlink, lambda: shard.write_bytes(whole[shard.name][:999])):
        damage()
        with refused(shard.name, "missing or damaged"):
            wf.Corpus.open(out)
        corpus.pack(out)
    shard.write_bytes(whole[shard.name][:3000] + b"flip" + whole[shard.name][3004:])
    corpus.pack(out)
    assert files(out) == whole
    header = out / "wavefeed-pack.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"version": 99}))
    for attempt in (lambda: wf.Corpus.open(out), lambda: corpus.pack(out)):
        with refused("version 99", "Upgrade"):
            attempt()


def test_other_folders_are_not_packed_into(source):
    with refused("exists and is not a pack"):
        wf.Corpus.open(source).pack(source)


def test_a_pack_needs_no_source_and_opens_by_split(source, tmp_path):
    wf.Corpus.open(source).with_column("split", ["train"] * 11 + ["validation"] * 2).pack(tmp_path / "pack")
    shutil.rmtree(source)
    dev = wf.Corpus.open((tmp_path / "pack").rename(tmp_path / "moved"), split="dev")
    np.testing.assert_array_equal(dev.audio(1)[0], noise(2000, 12))


@pytest.mark.parametrize("name", ["v1-int16", "v1-float32", "v3-int16"])
def test_stored_packs_open(name):
    packed = wf.Corpus.open(FIXTURES / f"pack-{name}")
    assert packed.table.drop_columns("path").to_pylist() == [
        {"id": "ramp", "rate": 8000, "channels": 1, "frames": 64, "text": "Crème"},
        {"id": "loud", "rate": 16000, "channels": 2, "frames": 3, "text": "two"},
    ]
    np.testing.assert_array_equal(packed.audio(0), np.arange(64)[None] / 128)
    np.testing.assert_allclose(packed.audio(1), [[-2, 0, 1], [0.5, 0.25, 0]], rtol=0, atol=1e-4)
    assert [(problem.line, problem.id) for problem in packed.problems] == [(3, "gone")]


def test_a_loader_over_a_pack_survives_pickling(pack, noise_folder):
    loader = wf.Loader(wf.Speech(pack, augment=f"overlay[source={noise_folder}]"), batch_size=4)
    expected, pickled = bits(loader.batch(3)), pickle.dumps(loader)
    program = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer).batch(3), sys.stdout.buffer)"
    child = subprocess.run([sys.executable, "-c", program], input=pickled, capture_output=True, check=True)
    assert bits(pickle.loads(child.stdout)) == expected
    assert len(pickled) < 100_000  # The samples stay on disk.


def test_columns_are_not_silently_ignored_on_a_pack(clips, tmp_path):
    clips.pack(tmp_path)
    with refused("is a pack", "with_column"):
        wf.Corpus.open(tmp_path, columns={"text": "raw_text"})
