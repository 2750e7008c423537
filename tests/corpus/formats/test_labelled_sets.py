import pytest
from helpers import noise, refused, whole_batch, write_wav

import wavefeed as wf


def write(folder, files, sheets):
    for name in files:
        write_wav(folder / name, noise(4000))
    for name, text in sheets.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def columns(corpus, *names):
    return [tuple(row.values()) for row in corpus.table.select(names).to_pylist()]


ESC50 = """filename,fold,target,category,esc10,src_file,take\r
1-100032-A-0.wav,1,0,dog,True,100032,A\r
5-9032-A-14.wav,5,14,chirping_birds,False,9032,A\r
"""


@pytest.mark.parametrize("opened", ["", "ESC-50-master", "ESC-50-master/meta/esc50.csv"])
def test_esc50(tmp_path, opened):
    write(tmp_path / "ESC-50-master", ["audio/1-100032-A-0.wav", "audio/5-9032-A-14.wav"], {"meta/esc50.csv": ESC50})
    corpus = wf.Corpus.open(tmp_path / opened)
    assert columns(corpus, "fold", "target", "category") == [(1, 0, "dog"), (5, 14, "chirping_birds")]
    assert whole_batch(wf.Excerpts(corpus, labels={"target": range(50)}))["target"].argmax(1).tolist() == [0, 14]
    if not opened.endswith(".csv"):
        assert columns(corpus, "id") == columns(wf.Corpus.open(tmp_path / opened, layout="folder"), "id")


def test_rows_without_audio_and_audio_without_rows_are_named(tmp_path):
    write(tmp_path, ["audio/1-100032-A-0.wav", "audio/stray.wav"], {"meta/esc50.csv": ESC50})
    with refused("esc50.csv:3", "no audio for 5-9032-A-14"):
        wf.Corpus.open(tmp_path / "meta/esc50.csv")
    stray, _ = wf.Corpus.open(tmp_path, on_error="skip").problems
    assert "stray.wav: has no row in esc50.csv" in str(stray)


def test_urbansound8k_s_times_do_not_cut_its_slices(tmp_path):
    sheet = """slice_file_name,fsID,start,end,salience,fold,classID,class
100263-2-0-117.wav,100263,58.5,62.5,1,5,2,children_playing
7061-6-0-0.wav,7061,0.0,0.05,1,10,6,gun_shot
"""
    write(
        tmp_path,
        ["audio/fold5/100263-2-0-117.wav", "audio/fold10/7061-6-0-0.wav"],
        {"metadata/UrbanSound8K.csv": sheet},
    )
    for opened in (tmp_path, tmp_path / "metadata/UrbanSound8K.csv"):
        assert columns(wf.Corpus.open(opened), "fold", "class", "frames") == [
            (10, "gun_shot", 4000),
            (5, "children_playing", 4000),
        ]


def test_fsd50k(tmp_path):
    sheets = {
        "FSD50K.ground_truth/dev.csv": "fname,labels,mids,split\n"
        '64760,"Electric_guitar,Music","/m/02sgy,/m/04rlf",train\n16399,Bark,/m/05tny_,val\n',
        "FSD50K.ground_truth/eval.csv": 'fname,labels,mids\n37199,"Bark,Dog","/m/05tny_,/m/0bt9lr"\n',
        "FSD50K.ground_truth/vocabulary.csv": "0,Bark,/m/05tny_\n",
    }
    write(tmp_path, ["FSD50K.dev_audio/64760.wav", "FSD50K.dev_audio/16399.wav", "FSD50K.eval_audio/37199.wav"], sheets)
    corpus = wf.Corpus.open(tmp_path)
    assert columns(corpus, "split", "labels") == [
        ("dev", ["Bark"]),
        ("train", ["Electric_guitar", "Music"]),
        ("test", ["Bark", "Dog"]),
    ]
    assert corpus.classes("labels") == ["Bark", "Dog", "Electric_guitar", "Music"]
    assert len(wf.Corpus.open(tmp_path / "FSD50K.ground_truth/dev.csv", split="train")) == 1


def test_audioset_under_the_names_that_downloaders_give(tmp_path):
    head = "# Segments csv created Sun Mar  5 10:54:31 2017\n# num_ytids=3, num_segs=3\n"
    head += "# YTID, start_seconds, end_seconds, positive_labels\n"
    sheets = {
        "balanced_train_segments.csv": head
        + '--PJHxphWEs, 30.000, 40.000, "/m/09x0r,/t/dd00088"\n'
        + 'YZhevVpy1sA, 50.000, 60.000, "/m/012xff"\ngone0000000, 0.000, 10.000, "/m/09x0r"\n',
        "eval_segments.csv": head + '--4gqARaEJE, 0.000, 10.000, "/m/068hy"\n',
    }
    write(tmp_path, ["a/Y--PJHxphWEs.wav", "a/YZhevVpy1sA_50.000_60.000.wav", "b/--4gqARaEJE.wav"], sheets)
    corpus = wf.Corpus.open(tmp_path, split="train")
    assert columns(corpus, "positive_labels", "frames") == [(["/m/09x0r", "/t/dd00088"], 4000), (["/m/012xff"], 4000)]
    assert [(problem.line, problem.id) for problem in corpus.problems] == [(6, "gone0000000")]
    assert columns(wf.Corpus.open(tmp_path, split="test"), "positive_labels") == [(["/m/068hy"],)]


def test_speech_commands_lists_are_its_splits(tmp_path):
    files = ["_background_noise_/tap.wav", "no/aa_nohash_0.wav", "yes/bb_nohash_0.wav", "yes/cc_nohash_1.wav"]
    write(tmp_path, files, {"validation_list.txt": f"{files[1]}\n", "testing_list.txt": f"{files[3]}\r\n"})
    assert columns(wf.Corpus.open(tmp_path), "split", "label", "speaker") == [
        ("background", "_background_noise_", None),
        ("dev", "no", "aa"),
        ("train", "yes", "bb"),
        ("test", "yes", "cc"),
    ]


def test_voxceleb_s_folders_are_speakers_and_videos(tmp_path):
    write(
        tmp_path,
        ["vox1_dev_wav/wav/id10001/1zcIwhmdeo4/00001.wav", "vox1_test_wav/wav/id10270/5r0dWxy17C8/00001.wav"],
        {},
    )
    expected = [("dev", "id10001", "1zcIwhmdeo4"), ("test", "id10270", "5r0dWxy17C8")]
    assert columns(wf.Corpus.open(tmp_path), "split", "speaker", "video") == expected
