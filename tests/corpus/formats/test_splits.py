"""Held-out data stays out, however a corpus marks it."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import columns, flac_bytes, noise, refused, write_texts, write_wav

import wavefeed as wf

# Each clip's path, then its split.
TREES = {
    "wsj0-2mix": "wav8k/min/tr/mix/a=train wav8k/min/tr/s1/a=train wav8k/min/cv/mix/b=dev wav8k/min/cv/s1/b=dev "
    "wav8k/min/tt/mix/c=test wav8k/min/tt/s1/c=test",
    "wham_noise": "tr/a=train cv/b=dev tt/c=test",
    "librimix": "min/train-100/mix_clean/a=train-100 min/train-100/s1/a=train-100 min/train-360/mix_clean/b=train-360 "
    "min/train-360/s1/b=train-360 min/test/mix_clean/c=test min/test/s1/c=test",
    "wsj": "11-1.1/wsj0/si_tr_s/011/a=train 11-1.1/wsj0/si_dt_05/050/b=dev 11-1.1/wsj0/si_et_05/440/c=test",
    "chime": "isolated/tr05_bus_real/a=train isolated/dt05_bus_real/b=dev isolated/et05_bus_real/c=test",
    "timit": "TIMIT/TRAIN/DR1/FCJF0/SA1=train TIMIT/TEST/DR1/FAKS0/SA1=test",
    "voxceleb2": "dev/aac/id00012/21Uxsk56VDQ/00001=dev test/aac/id00017/01dfn2spqyE/00001=test",
    "nsynth": "nsynth-train/audio/a=train nsynth-valid/audio/b=dev nsynth-test/audio/c=test",
    "clotho": "development/a=train validation/c=dev evaluation/b=test",
    "musicnet": "train_data/1727=train test_data/1759=test",
    "irmas": "IRMAS-TrainingData/cel/a=train IRMAS-TestingData-Part1/Part1/b=test",
    "fsdkaggle": "FSDKaggle2018.audio_train/a=train FSDKaggle2018.audio_test/b=test",
    "dsd100": "Sources/Dev/x/bass=dev Sources/Dev/x/drums=dev Sources/Test/y/bass=test Sources/Test/y/drums=test",
    "slakh": "train/T1/mix=train train/T1/stems/S00=train test/T2/mix=test test/T2/stems/S00=test",
    "asvspoof": "LA/ASVspoof2019_LA_train/flac/a=train LA/ASVspoof2019_LA_eval/flac/b=test "
    "LA/ASVspoof2019_LA_dev/flac/c=dev",
    "dcase_anomalies": "dev_data/fan/train/a=train dev_data/fan/test/b=test",
    "lrs3": "pretrain/x/1=pretrain trainval/y/1=trainval test/z/1=test",
    "aishell": "data_aishell/wav/train/S0002/a=train data_aishell/wav/test/S0764/b=test",
    "commonvoice_1": "cv-valid-train/a=cv-valid-train cv-other-train/b=cv-other-train cv-valid-test/c=test",
    "dns": "datasets/training_set/a=train datasets/test_set/b=test datasets/noise/c= datasets/rirs/d=",
    "eval": "train/a=train eval/b=test",
    "eval_beside_test": "training/a=train evaluation/b=eval testing/c=test",
    "held_out": "train/a=train held-out/b=test",
    "unknown_word": "train/a=train unseen/b=",
    "named_test_set": "train/a=train test_unseen/b=test noise/c= rirs/d=",
    "suffix": "audio/a= audio_test/b=test noise/x/c=",
    "within_speakers": "ann/train/a=train ann/eval/b=test bob/train/a=train bob/eval/b=test",
    "glued": "trainwavs/a=train validwavs/b=dev audiotest/c=test",
    "languages": "tr/train/a=train tr/test/b=test et/train/c=train et/test/d=test",
    "dcase_with_extras": "dev_data/fan/train/a=train dev_data/fan/test/b=test dev_data/fan/supplemental/c=dev",
    "file_names": "train_001=train train_002=train test_001=test",
}


UNSURE_TREES = ("irmas", "dns", "unknown_word", "named_test_set", "suffix", "dcase_with_extras", "file_names")


def answer(path):
    """The argument that the question about splits offers."""
    with pytest.raises(wf.WavefeedError, match="held out.*split_from=None") as asked:
        wf.Corpus.open(path, split="train")
    return {"split_from": json.loads(re.search(r"split_from=(.*?)\. If not", str(asked.value))[1])}


def write_clips(folder, names):
    for name in names:
        write_wav(folder / f"{name}.wav", noise(600))


@pytest.mark.parametrize("corpus", TREES)
def test_the_splits_of_published_folders(tmp_path, corpus):
    expected = {name: split or None for name, _, split in (each.partition("=") for each in TREES[corpus].split())}
    write_clips(tmp_path, expected)
    told = answer(tmp_path) if corpus in UNSURE_TREES else {}
    assert dict(columns(tmp_path, "id", "split", **told)) == expected
    if set(expected.values()) != {"train", None}:
        with refused("several splits", 'split="all"'):
            wf.Excerpts(wf.Corpus.open(tmp_path, **told))
    for split in filter(None, set(expected.values())):
        found = {name for (name,) in columns(tmp_path, "id", split=split, **told)}
        assert found == {name for name in expected if expected[name] == split}
    assert len(wf.Excerpts(wf.Corpus.open(tmp_path, split="all"))) == len(expected)
    assert dict(columns(tmp_path, "id", "source_split", split="all", **told)) == expected


@pytest.mark.parametrize(
    "classes",
    [
        "trains contest latest",
        "car bus train",
        "train_horn test_tone siren dog_bark",
        "train_horn test_tone siren",
        "freight_train protest",
        "de en tr et tt cv fr es",
        "en et tr",
        "devil valley evaluator",
    ],
)
@pytest.mark.parametrize("outer", ["", "train/"])
def test_classes_that_only_sound_like_splits(tmp_path, classes, outer):
    write_clips(tmp_path, [f"{outer}{name}/a" for name in classes.split()])
    names = sorted(classes.split())
    if "contest" in names or "devil" in names or (outer and ("bus" in names or "protest" in names)):
        assert columns(tmp_path, "label", "split") == [(name, outer[:-1] or None) for name in names]
    else:
        assert answer(tmp_path) == {"split_from": "path"}
        assert columns(tmp_path, "label", "split", split_from=None) == [(name, None) for name in names]


@pytest.mark.parametrize(
    "rows",
    [
        "path,dataset train/a.wav,cv train/b.wav,ljspeech",
        "path,label train/a.wav,train train/b.wav,test",
        "path,word train/a.wav,train train/b.wav,test",
        "path,vehicle train/a.wav,train train/b.wav,bus",
        "path,test train/a.wav,1 train/b.wav,2",
    ],
)
def test_columns_that_only_sound_like_splits(tmp_path, rows):
    write_clips(tmp_path, ["train/a", "train/b", "car/b"])
    write_texts(tmp_path, {"m.csv": rows.replace(" ", "\n")})
    assert columns(tmp_path / "m.csv", "split") == [(None,), (None,)]


@pytest.mark.parametrize("name", ["test", "flac_E_eval"])
@pytest.mark.parametrize("has_manifest", [False, True])
def test_a_test_folder_among_classes_is_used_only_on_request(tmp_path, name, has_manifest):
    write_clips(tmp_path, ["ann/a", "bob/a", f"{name}/a"])
    write_texts(tmp_path, {"m.csv": f"path\nann/a.wav\nbob/a.wav\n{name}/a.wav"} if has_manifest else {})
    with refused(name, 'split_from="path"', 'split="all"'):
        wf.Corpus.open(tmp_path)
    assert columns(tmp_path, "split", split="all") == [(None,)] * 3
    assert columns(tmp_path, "id", split="train", split_from="path") == [("ann/a",), ("bob/a",)]


@pytest.mark.parametrize(
    ("asked", "found"), [("tr", "a"), ("cv", "b"), ("validation", "b"), ("eval", "c"), ("tt", "c")]
)
def test_a_split_goes_by_any_of_its_names_also_in_a_pack(tmp_path, asked, found):
    write_clips(tmp_path / "in", ["tr/a", "cv/b", "tt/c"])
    wf.Corpus.open(tmp_path / "in").pack(tmp_path / "pack")
    for name in ("in", "pack"):
        assert [each[-1] for (each,) in columns(tmp_path / name, "id", split=asked)] == [found]
        assert len(wf.Excerpts(wf.Corpus.open(tmp_path / name, split="all"))) == 3
        with refused("no split 'train-360'"):
            wf.Corpus.open(tmp_path / name, split="train-360")


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": "file_name,text\ntrain/a.wav,x\neval/b.wav,y"},
        {"m.jsonl": '{"audio_filepath": "train/a.wav"}\n{"audio_filepath": "eval/b.wav"}'},
        {"filelist.txt": "train/a.wav|x y\neval/b.wav|y z"},
        {"wav.scp": "a train/a.wav\nb eval/b.wav"},
        {"tr.csv": "path\ntrain/a.wav", "tt.csv": "path\neval/b.wav"},
        {"training.csv": "path\ntrain/a.wav", "evaluation.csv": "path\neval/b.wav"},
        {"train/metadata.csv": "file_name\na.wav", "eval/metadata.csv": "file_name\nb.wav"},
    ],
)
def test_manifests_whose_paths_or_names_say_the_split(tmp_path, files):
    write_clips(tmp_path, ["train/a", "eval/b"])
    write_texts(tmp_path, files)
    assert {(name[-1], split) for name, split in columns(tmp_path, "id", "split")} == {("a", "train"), ("b", "test")}


@pytest.mark.parametrize(
    "files",
    [
        {"m.csv": "path,subset\nann/a.wav,training\nbob/b.wav,testing"},
        {"m.csv": "path,Set\nann/a.wav,train\nbob/b.wav,eval"},
        {"m.csv": "path,is_test\nann/a.wav,False\nbob/b.wav,True"},
        {"m.csv": "path,is_training\nann/a.wav,1\nbob/b.wav,0"},
        {"m.csv": "path,test\nann/a.wav,no\nbob/b.wav,yes"},
        {"m.csv": "path,test_or_train\nann/a.wav,TRAIN\nbob/b.wav,TEST"},
        {"m.jsonl": '{"path": "ann/a.wav", "group": "train"}\n{"path": "bob/b.wav", "group": "eval"}'},
        {"m.csv": "path,bus,car,train\nann/a.wav,0,1,1\nbob/b.wav,1,0,0"},
        {"test.txt": "bob/b.wav"},
        {"test.json": '["b.wav", "lost.wav"]'},
        {"splits.json": '{"version": 1, "train": ["ann"], "eval": ["bob"]}'},
        {"lists/train/files.txt": "a", "lists/test/files.txt": "b"},
        {"lists/train_files.lst": "a", "lists/eval_files.lst": "b"},
        {"test_speakers.txt": "bob"},
        {"iden_split.txt": "1 ann/a.wav\n3 bob/b.wav"},
        {"veri_test.txt": "1 bob/b.wav bob/b.wav"},
        {"ann/a.txt": "one", "bob/b.txt": "two", "testing_list.txt": "bob\\b.wav\r\n"},
    ],
)
def test_columns_and_lists_that_may_say_the_split_are_asked_about(tmp_path, files):
    write_clips(tmp_path, ["ann/a", "bob/b"])
    write_texts(tmp_path, files)
    told = answer(tmp_path)
    assert [columns(tmp_path, "id", split=name, **told) for name in ("train", "test")] == [[("ann/a",)], [("bob/b",)]]
    assert wf.Corpus.open(tmp_path, **told).problems == []
    assert columns(tmp_path, "split", split_from=None) == [(None,), (None,)]


def test_a_split_also_goes_by_its_folders_or_its_manifests_name(tmp_path):
    write_clips(tmp_path / "audio", ["nsynth-train/a", "nsynth-test/b"])
    assert columns(tmp_path / "audio", "id", split="nsynth-test") == [("nsynth-test/b",)]
    write_texts(tmp_path, {f"train-{hours}.csv": f"id,path\n{hours},audio/nsynth-train/a.wav" for hours in (100, 360)})
    assert [columns(tmp_path, "id", split=name) for name in ("train-360", "train")] == [
        [("360",)],
        [("100",), ("360",)],
    ]


def test_a_manifest_named_for_a_split_is_believed(tmp_path):
    write_clips(tmp_path, ["dev/a", "train/b"])
    write_texts(tmp_path, {"train.csv": "path\ndev/a.wav\ntrain/b.wav"})
    assert len(wf.Excerpts(tmp_path / "train.csv")) == len(wf.Excerpts(tmp_path)) == 2


def test_espnets_held_out_part_of_train_is_no_training_data(tmp_path):
    names = ("train_nodev", "train_dev", "eval2000", "rt03")
    write_clips(tmp_path, ["0", "1", "2", "3"])
    write_texts(tmp_path, {f"data/{name}/wav.scp": f"{name} {tmp_path}/{n}.wav" for n, name in enumerate(names)})
    found = [columns(tmp_path, "id", split=split)[0] for split in ("train", "dev", "test", "rt03")]
    assert found == [(name,) for name in names]
    assert len(wf.Corpus.open(tmp_path, split="train")) == 1


@pytest.mark.parametrize("form", ["{}-00000-of-00001.parquet", "en/{}/0000.parquet"])
def test_common_voice_as_parquet_opens_as_its_tsvs_do(tmp_path, form):
    for name in ("train", "test", "validated", "other"):
        (file := tmp_path / form.format(name)).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"audio": [{"bytes": flac_bytes(noise(50))}], "sentence": [name]}), file)
    assert columns(tmp_path, "id", "text") == [("test/0", "test"), ("train/0", "train")]
    assert columns(tmp_path, "id", "text", split="validated") == [("1", "validated")]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("dev/aac/id00012/21Uxsk56VDQ/00001 dev/aac/id00012/2DLq_Kkc1r8/00001", "id00012 id00012"),
        ("dev/aac/ann/v/1 test/aac/bob/v/1", "ann bob"),
        ("set/v2/16k/cat/1 set/v2/16k/dog/1", "cat dog"),
        ("eval/cat/1 train/cat/1", "cat cat"),
    ],
)
def test_the_label_is_the_folder_that_tells_clips_apart(tmp_path, names, labels):
    write_clips(tmp_path, names.split())
    assert columns(tmp_path, "label") == [(label,) for label in labels.split()]
