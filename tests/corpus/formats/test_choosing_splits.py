"""What `split=` takes: one split or several, and never a held-out clip for training."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import columns, flac_bytes, noise, refused, write_texts, write_wav

import wavefeed as wf


def ids(path, split):
    return [name for (name,) in columns(path, "id", split=split)]


@pytest.fixture(params=["folder", "pack"])
def stored(request, tmp_path):
    """Writes clips of these names, and gives their folder or its pack."""

    def write(*names):
        for number, name in enumerate(names):
            write_wav(tmp_path / f"folder/{name}.wav", noise(200, number))
        if request.param == "pack":
            wf.Corpus.open(tmp_path / "folder").pack(tmp_path / "pack")
        return tmp_path / request.param

    return write


def test_a_list_merges_its_splits_in_the_corpus_s_order(stored, command):
    path = stored("dev/a", "test/b", "train/c")
    assert columns(path, "id", "source_split", split=["train", "valid"]) == [("dev/a", "dev"), ("train/c", "train")]
    assert len(wf.Excerpts(wf.Corpus.open(path, split=["train", "valid"]))) == 2
    assert columns(path, "id", "split", split=["test"]) == [("test/b", "test")]
    assert command("scan", path, "--split", "train,dev")["clips"] == 2
    with refused("no split 'tset'", "test"):
        wf.Corpus.open(path, split=["train", "tset"])
    with refused("a name or a list of names"):
        wf.Corpus.open(path, split=[])


def test_a_recipe_takes_a_list(stored, tmp_path):
    path = stored("dev/a", "test/b", "train/c")
    write_texts(tmp_path, {"run.yaml": f"corpus: {{path: {path.name}, split: [train, dev]}}\nexcerpts: {{}}\n"})
    loader = wf.Recipe.load(tmp_path / "run.yaml").loader(batch_size=2, shuffle=False)
    assert loader.batch(0)["ids"] == ["dev/a", "train/c"]


def test_subsets_of_one_split_keep_their_names(stored):
    path = stored("test/a", "train-100/b", "train-360/c", "train-500/d")
    assert columns(path, "split", split=["train-100", "train-360"]) == [("train-100",), ("train-360",)]


def test_musdb_s_validation_tracks_are_not_trained_on(stored):
    tracks = ["test/Zeno - Signs", "train/A Classic - Song", "train/ANiMAL - Rockshow", "train/Young - Last"]
    path = stored(*(f"{track}/{stem}" for track in tracks for stem in ("mixture", "vocals")))
    for split, expected in (("train", [1, 3]), ("valid", [2]), ("test", [0]), (["train", "valid"], [1, 2, 3])):
        assert ids(path, split)[::2] == [f"{tracks[number]}/mixture" for number in expected]
    assert len(wf.Corpus.open(path).filter(pc.field("split") == "train")) == 4


def test_a_kaldi_directory_that_holds_the_dev_set_loses_it(tmp_path):
    for name in "abc":
        write_wav(tmp_path / f"{name}.wav", noise(200))
    lines = {name: f"{name} {tmp_path}/{name}.wav\n" for name in "abc"}
    write_texts(tmp_path, {"data/train/wav.scp": "".join(lines.values()), "data/train_dev/wav.scp": lines["b"]})
    wf.Corpus.open(tmp_path / "data").pack(tmp_path / "pack")
    for path in (tmp_path / "data", tmp_path / "pack"):
        assert ids(path, "train") == ["a", "c"]
        assert ids(path, "all") == ["a", "b", "c", "b#2"]


def test_other_parts_of_a_held_out_clip_s_file_stay_where_the_manifest_puts_them(tmp_path):
    write_wav(tmp_path / "a.wav", noise(8000), 8000)
    rows = "id,path,start,end,split\nx,a.wav,0,0.5,train\ny,a.wav,0.5,1,train\nz,a.wav,0.5,1,test\n"
    write_texts(tmp_path, {"a.csv": rows, "b.csv": "path,split\na.wav,train\na.wav,test\n"})
    assert ids(tmp_path / "a.csv", "train") == ["x"]
    with refused("every clip for training", 'split="all"'):
        wf.Corpus.open(tmp_path / "b.csv", split="train")


def test_common_voice_s_validated_clips_leave_the_held_out_ones_out(shared):
    folder = shared / "data/commonvoice/current/tw"
    listed = {name: ids(folder / f"{name}.tsv", None) for name in ("validated", "test", "other")}
    assert set(listed["test"]) < set(listed["validated"])
    usable = [name for name in listed["validated"] if name not in listed["test"]]
    assert ids(folder, "validated") == ids(folder, ["train", "validated"]) == usable
    assert ids(folder, ["validated", "dev", "test"]) == listed["validated"]
    assert ids(folder, ["validated", "other"]) == usable + listed["other"]


def test_so_do_those_in_parquet(tmp_path):
    for name, texts in {"train": "a", "validation": "b", "test": "c", "validated": "abcd"}.items():
        table = pa.table({"audio": [flac_bytes(noise(50))] * len(texts), "sentence": list(texts)})
        pq.write_table(table, tmp_path / f"{name}-00000-of-00001.parquet")
    for split, expected in (
        ("validated", "ad"),
        (["train", "validated"], "ad"),
        (["validated", "dev", "test"], "abcd"),
    ):
        assert "".join(text for (text,) in columns(tmp_path, "text", split=split)) == expected


def test_a_list_of_held_out_clips_that_cannot_be_read_is_not_passed_over(tmp_path):
    for name in ("first", "second"):
        write_wav(tmp_path / f"{name}.wav", noise(200))
    (tmp_path / "test.txt").write_text("second.wav\n", "utf-16")
    with refused("test.txt", "encoding"):
        wf.Corpus.open(tmp_path)
    assert columns(tmp_path, "split", encoding="utf-16", split_from="test.txt") == [("train",), ("test",)]
