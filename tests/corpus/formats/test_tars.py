import gzip
import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pytest
import soundfile
from helpers import FIXTURES, RATE, flac_bytes, noise, refused, write_tar, write_wav, write_webdataset

import wavefeed as wf
from wavefeed.stores import tar_index
from wavefeed.system.sealed import write_sealed


def columns(corpus, *names):
    return list(zip(*(corpus.table[name].to_pylist() for name in names), strict=True))


def uploaded(folder):
    """A copy on fsspec's store in memory."""
    import fsspec

    url = f"memory://{folder.parent.name}/{folder.name}"
    fsspec.filesystem("memory").put(f"{folder}/", url, recursive=True)
    return url


@pytest.fixture
def tars(tmp_path):
    return write_webdataset(tmp_path / "tars", [[600, 700]] * 3)


def test_tars_of_the_webdataset_package_hold_their_audio_and_text(ljspeech, tmp_path):
    import webdataset

    clips = columns(ljspeech, "id", "path", "text")[:6]
    with webdataset.ShardWriter(str(tmp_path / "train-%04d.tar"), maxcount=2, verbose=0) as writer:
        for name, path, text in clips:
            audio = flac_bytes(soundfile.read(path, dtype="int16")[0])
            writer.write({"__key__": name, "flac": audio, "txt": text, "json": {"speaker": "linda"}})
    for place in (tmp_path, f"{tmp_path}/train-{{0000..0002}}.tar", f"{uploaded(tmp_path)}/train-{{0000..0002}}.tar"):
        corpus = wf.Corpus.open(place)
        assert columns(corpus, "id", "text", "speaker", "split") == [(c[0], c[2], "linda", "train") for c in clips]
        for row, (_, path, _) in enumerate(clips):
            expected = soundfile.read(path, dtype="int16")[0] / 32768
            np.testing.assert_array_equal(corpus.audio(row)[0], expected)


@pytest.mark.parametrize("codec", ["flac", "original"])
def test_shar_gives_what_lhotse_reads_from_it(tmp_path, codec):
    import lhotse

    cuts = []
    for number in range(5):
        file = write_wav(tmp_path / f"r{number}.wav", noise((1 + (number == 4), 16000), number), 16000)
        cut = lhotse.Recording.from_file(file).to_cut().truncate(offset=0.1, duration=0.8).with_id(f"a/cut.{number}")
        cut.supervisions = [
            lhotse.SupervisionSegment(f"u{number}{part}", f"r{number}", start, 0.3, int(number == 4), f"é {start}")
            for part, start in enumerate([0.0, 0.45])
        ]
        cuts.append(cut)
    (folder := tmp_path / "shar").mkdir()
    lhotse.CutSet.from_cuts(cuts).to_shar(folder, {"recording": codec}, shard_size=2)
    expected = [
        (each.id, each.text, cut.load_audio()[each.channel, round(each.start * 16000) : round(each.end * 16000)])
        for cut in lhotse.CutSet.from_shar(in_dir=folder)
        for each in cut.supervisions
    ]
    patterns = (f"{folder}/recording.{{000000..000002}}.tar", f"{folder}/cuts.{{000000..000002}}.jsonl.gz")
    for place in (folder, uploaded(folder), *patterns):
        corpus = wf.Corpus.open(place)
        assert columns(corpus, "id", "text") == [each[:2] for each in expected]
        for row, (_, _, samples) in enumerate(expected):
            np.testing.assert_array_equal(corpus.audio(row), samples[None])
    lines = gzip.decompress((first := folder / "cuts.000000.jsonl.gz").read_bytes()).splitlines(keepends=True)
    first.write_bytes(gzip.compress(b"".join(lines[::-1])))
    with refused("cuts.000000.jsonl.gz:1", "a/cut.1", "in its place"):
        wf.Corpus.open(folder)
    first.write_bytes(first.read_bytes()[:50])
    with refused("cuts.000000.jsonl.gz", "damaged"):
        wf.Corpus.open(folder)
    corpus = wf.Corpus.open(folder, on_error="skip")
    assert (len(corpus), [problem.file for problem in corpus.problems]) == (6, [str(first)])
    first.unlink()
    (folder / "recording.000001.tar").unlink()
    corpus = wf.Corpus.open(folder, on_error="skip")
    assert {problem.file for problem in corpus.problems} == {str(first), str(folder / "recording.000001.tar")}
    assert len(corpus) == 2


@pytest.fixture
def nemo(tmp_path):
    lines = [
        {"audio_filepath": "_d_a.flac", "duration": 1.0, "text": "whole", "shard_id": 0},
        {"audio_filepath": "_d_b.flac", "offset": 0.0, "duration": 0.2, "text": "first", "shard_id": 1},
        {"audio_filepath": "_d_b-sub1.flac", "offset": 0.4, "duration": 0.2, "text": "second", "shard_id": 1},
        {"audio_filepath": "_d_b-sub2.flac", "duration": 1.0, "text": "no", "shard_id": 1, "_skipme": "bad"},
    ]
    (tmp_path / "nemo/sharded_manifests").mkdir(parents=True)
    for shard, name in enumerate(["_d_a.flac", "_d_b.flac"]):
        write_tar(tmp_path / f"nemo/audio_{shard}.tar", {name: flac_bytes(noise(RATE, shard))})
        own = "\n".join(json.dumps(line) for line in lines if line["shard_id"] == shard)
        (tmp_path / f"nemo/sharded_manifests/manifest_{shard}.json").write_text(own)
    (tmp_path / "nemo/tarred_audio_manifest.json").write_text("\n".join(map(json.dumps, lines)))
    return tmp_path / "nemo"


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    "name",
    ["", "audio__OP_0..1_CL_.tar", "tarred_audio_manifest.json", "sharded_manifests/manifest__OP_0..1_CL_.json"],
)
def test_nemos_tarred_sets(nemo, name, remote):
    corpus = wf.Corpus.open(f"{uploaded(nemo) if remote else nemo}/{name}")
    assert columns(corpus, "id", "text") == [("_d_a", "whole"), ("_d_b", "first"), ("_d_b-sub1", "second")]
    np.testing.assert_array_equal(corpus.audio(0)[0], noise(RATE, 0))
    np.testing.assert_array_equal(corpus.audio(2)[0], noise(RATE, 1)[8820:13230])


def test_nemos_shards_open_by_themselves_but_a_lost_one_is_named(nemo):
    assert len(wf.Corpus.open(nemo / "audio_1.tar")) == 2
    (nemo / "audio_1.tar").unlink()
    with refused("tarred_audio_manifest.json:2", "shard 1", "missing"):
        wf.Corpus.open(nemo)
    (nemo / "tarred_audio_manifest.json").unlink()
    with refused("manifest_1.json:1", "shard 1", "missing"):
        wf.Corpus.open(nemo)
    with refused("manifest_1.json:1", "shard 1", "missing"):
        wf.Corpus.open(nemo / "sharded_manifests/manifest_{0..1}.json")


def test_a_nemo_tar_that_no_line_lists_is_never_lost_without_a_word(nemo):
    (manifest := nemo / "tarred_audio_manifest.json").write_text(manifest.read_text().partition("\n")[0])
    filtered = wf.Corpus.open(nemo)
    manifest.unlink()
    (nemo / "sharded_manifests/manifest_1.json").unlink()
    with refused("audio_1.tar", "no manifest"):
        wf.Corpus.open(nemo)
    for corpus in (filtered, wf.Corpus.open(nemo / "audio_{0..1}.tar", on_error="skip")):
        assert (len(corpus), [problem.file for problem in corpus.problems]) == (1, [str(nemo / "audio_1.tar")])
    assert len(wf.Corpus.open(nemo / "sharded_manifests/manifest_{0..1}.json", on_error="skip").problems) == 1


def test_odd_values_in_nemos_lines(nemo):
    def opened(**values):
        line = {"audio_filepath": "_d_a.flac", "duration": 1.0, "text": "12", "shard_id": 0} | values
        (nemo / "tarred_audio_manifest.json").write_text(json.dumps(line))
        return wf.Corpus.open(nemo / "audio_0.tar")

    assert columns(opened(shard_id=None), "id") == [("_d_a",)]
    assert columns(opened(shard_id="0", duration="0.5"), "duration", "frames", "text") == [(0.5, RATE // 2, "12")]
    for shard in ("first", float("inf")):
        with refused("tarred_audio_manifest.json:1", "shard_id"):
            opened(shard_id=shard)


@pytest.mark.parametrize("fault", ["cut", "hole", "missing", "changed", "index"])
def test_a_bad_tar_is_named_or_skipped(tars, fault):
    whole = (bad := tars / "part-01.tar").read_bytes()
    if fault in ("changed", "index"):
        wf.index_tars(tars)
    second = whole.index(b"s1c1.flac")
    spoilt = {"cut": whole[: second + 700], "hole": whole[:second] + bytes(1024) + whole[second + 1024 :]}
    bad.write_bytes(spoilt.get(fault, whole.replace(b"clip", b"clap")))
    if fault == "missing":
        bad.unlink()
    if fault == "index":
        (tars / "part-01.tar.wavefeed-index").write_bytes(b"ARROW1")
    with refused("part-01.tar", {"missing": "does not exist", "changed": "changed since"}.get(fault, "damaged")):
        wf.Corpus.open(tars / "part-{00..02}.tar")
    for _ in range(2):  # The second time from the cache.
        corpus = wf.Corpus.open(tars / "part-{00..02}.tar", on_error="skip")
        assert (len(corpus), [problem.file.startswith(str(bad)) for problem in corpus.problems]) == (4, [True])
    if fault in ("changed", "index"):
        wf.index_tars(tars)
        assert len(wf.Corpus.open(tars, on_error="skip")) == 6


def test_a_damaged_member_is_named_or_skipped(tmp_path):
    wav = write_wav(tmp_path / "a.wav", noise(900)).read_bytes()
    tar = write_tar(tmp_path / "a.tar", {"a.wav": wav, "b.flac": b"junk", "c.wav": wav})
    with refused("a.tar", "clip b", "damaged"):
        wf.Corpus.open(tar)
    corpus = wf.Corpus.open(tar, on_error="skip")
    assert [problem.id for problem in corpus.problems] == ["b"]
    tar.write_bytes(tar.read_bytes().replace(wav[500:510], bytes(10), 1))  # WAV has no checksum of its own.
    with refused("a.tar", "clip a", "has changed"):
        corpus.audio(0)
    np.testing.assert_array_equal(corpus.audio(1)[0], noise(900))


@pytest.mark.parametrize("remote", [False, True])
def test_a_window_of_a_long_member(tmp_path, remote):
    write_tar(tmp_path / "tars/a.tar", {"a.flac": flac_bytes(samples := noise((2, 400_000)))})
    corpus = wf.Corpus.open(uploaded(tmp_path / "tars") if remote else tmp_path / "tars")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(corpus)).audio(0, 390_000), samples[:, 390_000:])


def test_tars_are_read_once_and_again_only_if_they_change(tars, monkeypatch):
    scan, scanned = tar_index._scan, []
    monkeypatch.setattr(tar_index, "_scan", lambda path, **rest: scanned.append(path.name) or scan(path, **rest))
    wf.Corpus.open(tars)
    wf.Corpus.open(tars / "part-00.tar")
    write_webdataset(tars, [[900]])
    assert columns(wf.Corpus.open(tars), "frames")[:2] == [(900,), (600,)]
    assert sorted(scanned) == ["part-00.tar", "part-00.tar", "part-01.tar", "part-02.tar"]


def test_tars_beside_audio_or_a_manifest_open_only_by_name(tars):
    (tars / "list.csv").write_text(f"path,text\n{write_wav(tars.parent / 'a.wav', noise(50))},hi")
    assert len(wf.Corpus.open(tars)) == 1
    write_wav(tars / "b.wav", noise(50))
    assert len(wf.Corpus.open(tars, layout="webdataset")) == 6
    assert len(wf.Corpus.open((tars / "part-00.tar").rename(tars / "part"), layout="webdataset")) == 2


def test_a_cut_tar_is_warned_of_when_indexed_and_may_leave_no_clips(tars, caplog):
    (tars / "part-00.tar").write_bytes(b"cut")
    wf.index_tars(tars)
    assert "part-00.tar: is damaged" in caplog.text
    empty = wf.Corpus.open(tars / "part-00.tar", on_error="skip")
    assert len(empty) == 0
    assert len(wf.Loader(wf.Speech([empty, tars / "part-01.tar"]), batch_size=1, shuffle="shards")) == 2


def test_tars_are_packed(tars, tmp_path, monkeypatch):
    monkeypatch.setattr("wavefeed.stores.packing._SHARD_BYTES", 3000)
    np.testing.assert_array_equal(wf.Corpus.open(tars).pack(tmp_path / "pack").audio(5)[0], noise(700, (2, 1)))


def test_a_stored_index_of_version_1_opens_and_a_newer_one_is_refused(tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / "tar-index-v1", tmp_path / "tars")
    monkeypatch.delattr(tar_index, "_scan")
    corpus = wf.Corpus.open(folder)
    assert columns(corpus, "id", "text", "frames") == [("s0c0", "clip", 60), ("s0c1", "clip abc", 70)]
    np.testing.assert_array_equal(corpus.audio(1)[0], noise(70, (0, 1)))
    newer = shutil.copytree(folder, tmp_path / "newer")
    write_sealed(newer / "part-00.tar.wavefeed-index", pa.table({"a": [1]}, metadata={"wavefeed": '{"version": 2}'}))
    for action in (wf.Corpus.open, wf.index_tars):
        with refused("part-00.tar.wavefeed-index", "version 2", "Upgrade"):
            action(newer)


def test_what_names_no_tars_is_refused(tars, tmp_path):
    with refused("list-{0..1}.csv", "names no tars"):
        wf.Corpus.open(tmp_path / "list-{0..1}.csv")
    with refused("brace too many"):
        wf.Corpus.open(tars / "part-{{00..02}.tar")
    with refused("nothing", "no tarred corpus"):
        wf.index_tars(tmp_path / "nothing")
    assert len(wf.Corpus.open(shutil.copytree(tars, tmp_path / "odd {a,b}"))) == 6
