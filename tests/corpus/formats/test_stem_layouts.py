import h5py
import numpy as np
import pytest
from helpers import noise, refused, write_tracks, write_wav

import wavefeed as wf


def places(path, **options):
    return [
        (row.get("split"), row.get("track"), row.get("stem"))
        for row in wf.Corpus.open(path, **options).table.to_pylist()
    ]


def test_musdb_streams_equal_the_wavs_that_ffmpeg_made(shared):
    coded, plain = (wf.Corpus.open(shared / "data/stems" / name) for name in ("musdb18", "musdb18_wav"))
    ids = plain.table["id"].to_pylist()
    assert sorted(coded.table["id"].to_pylist()) == ids
    assert (coded.classes("split"), len(coded.classes("stem"))) == (["test", "train"], 5)
    assert (
        coded.classes("track") == plain.classes("track") == ["Music Delta - 80s Rock", "The Easton Ellises - Falcon 69"]
    )
    assert coded.table["frames"][9].as_py() == 299880
    for row, name in enumerate(coded.table["id"].to_pylist()):
        ours = coded.audio(row)
        np.testing.assert_allclose(ours.clip(-1, 1), plain.audio(ids.index(name))[:, : ours.shape[1]], atol=1e-4)


def test_a_cut_stem_file_is_refused(shared, tmp_path):
    content = next(shared.glob("data/stems/musdb18/train/*")).read_bytes()
    (tmp_path / "a.stem.mp4").write_bytes(content[: len(content) // 2])
    with refused("a.stem.mp4", "damaged"):
        wf.Corpus.open(tmp_path)


def test_slakh(shared):
    found = places(shared / "data/stems/babyslakh_16k")
    assert (len(found), found[:2]) == (11, [(None, "Track00001", "mix"), (None, "Track00001", "S00")])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("test/mixture/0000 test/vocals/0000", [("test", "0000", "mixture"), ("test", "0000", "vocals")]),
        ("Clean/a Noisy/a", [(None, "a", "clean"), (None, "a", "noisy")]),
        (
            "clean_trainset_28spk_wav/p1 noisy_trainset_28spk_wav/p1",
            [("train", "p1", "clean"), ("train", "p1", "noisy")],
        ),
        ("valid/x/Bass valid/x/vocals", [("dev", "x", "bass"), ("dev", "x", "vocals")]),
        ("a/harp a/oboe b/harp b/oboe", [(None, track, stem) for track in "ab" for stem in ("harp", "oboe")]),
        ("music/a noise/b speech/c", [(None, None, None)] * 3),
        ("ann/01 ann/02 bob/01 bob/02", [(None, None, None)] * 4),
    ],
)
def test_folders_are_told_apart(tmp_path, files, expected):
    for name in files.split():
        write_wav(tmp_path / f"{name}.wav", noise(50))
    assert places(tmp_path) == expected
    assert wf.Corpus.open(tmp_path).table["id"].to_pylist() == files.split()


def test_one_tracks_folder(tmp_path):
    write_tracks(tmp_path, [50], ["bass", "vocals"])
    assert places(tmp_path / "t0") == [(None, "t0", "bass"), (None, "t0", "vocals")]


def test_hdf5_reads_as_bytesep_does_and_packs_exactly(shared, tmp_path):
    corpus = wf.Corpus.open(shared / "reference/bytesep/hdf5s/train")
    pack = corpus.pack(tmp_path)
    assert corpus.classes("track") == ["song_a", "song_b"]
    for row, clip in enumerate(corpus.table.to_pylist()):
        with h5py.File(clip["path"]) as file:
            np.testing.assert_allclose(corpus.audio(row, 7, 900), file[clip["stem"]][:, 7:907] / 32767, rtol=2e-7)
        np.testing.assert_array_equal(pack.audio(row), corpus.audio(row))


def test_unusual_hdf5(tmp_path):
    samples = np.arange(-50, 50, dtype=np.int16).reshape(2, 50)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["sample_rate"] = np.int32(8000)
        file.create_dataset("packed", data=samples, compression="gzip")
        file["floats"], file["link"] = samples / 99, h5py.ExternalLink("other.h5", "x")
    (tmp_path / "b.h5").write_text("no HDF5")
    corpus = wf.Corpus.open(tmp_path, on_error="skip")
    np.testing.assert_allclose(corpus.audio(0, 3) * 32767, samples[:, 3:], rtol=1e-6)
    for problem, cause in zip(corpus.problems, ["damaged", "Store int16", "of its own"], strict=True):
        assert cause in problem.cause


@pytest.mark.parametrize(
    ("rest", "line", "cause"),
    [
        (b"\tS01: x", 4, "found"),
        (b"  S01: {}", None, "'inst_class' is missing"),
        (b"# \xe9", 4, "encoding"),
        (b"x: " + b"[" * 40 + b"]" * 40, None, "limit"),
    ],
    ids=["tab", "key", "encoding", "nesting"],
)
def test_bad_slakh_metadata_costs_only_its_stems(tmp_path, rest, line, cause):
    for name in ("mix", "stems/S00"):
        write_wav(tmp_path / f"t/{name}.wav", noise(50))
    (tmp_path / "t/metadata.yaml").write_bytes(b"stems:\n  S00:\n    inst_class: Bass\n" + rest)
    corpus = wf.Corpus.open(tmp_path, on_error="skip")
    [problem] = corpus.problems
    assert (corpus.table["stem"].to_pylist(), problem.line) == (["mix"], line)
    assert cause in problem.cause
