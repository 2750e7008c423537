"""Patterns, side tables, and columns that are what their names say or absent."""

import json
import re

import lhotse
import numpy as np
import pandas as pd
import pytest
from helpers import columns, noise, refused, whole_batch, write_texts, write_wav

import wavefeed as wf


def write_clips(folder, *names):
    for number, name in enumerate(names):
        write_wav(folder / f"{name}.wav", noise(300, number))
    return folder


def joined(folder, source, *names, **options):
    table = wf.Corpus.open(folder, layout="folder").with_table(source, **options).table
    return [tuple(row[name] for name in names) for row in table.to_pylist()]


def test_a_pattern_gives_columns_and_ids(tmp_path, caplog, command):
    write_clips(tmp_path, "Training/007/x/a_1", "Valid/Zoe\u0308/y/b c_22", "stray")
    pattern = "{split}/{speaker}/*/{id}_{take}.WAV"
    expected = [("a", "train", "007", 1, None), ("b c", "dev", "Zoë", 22, None)]
    assert columns(tmp_path, "id", "split", "speaker", "take", "label", pattern=pattern, split=["train", "dev"]) == [
        (name, "all", *rest) for name, _, *rest in expected
    ]
    assert "1 file(s) do not fit" in caplog.text
    assert command("scan", tmp_path, "--pattern", pattern, "--split", "train")["speakers"] == 1
    with refused("no file fits", "Training/007"):
        wf.Corpus.open(tmp_path, pattern="{id}.flac")
    with refused("cannot make a column called 'rate'"):
        wf.Corpus.open(tmp_path, pattern="{rate}/*.wav")


def test_a_pattern_without_a_split_still_keeps_test_data_out(tmp_path):
    write_clips(tmp_path, "train/ann/a", "test/bob/b")
    assert columns(tmp_path, "speaker", pattern="*/{speaker}/*.wav", split="train") == [("ann",)]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", 'n,File Name,Sentence\n1,in/b\u00a0c.wav,"two, too"\n2,a.flac,one', {}),
        ("t.csv", "\ufeffclip;words\r\n a ;one\r\nb c;two, too\r\n", {"columns": {"text": "words"}}),
        ("t.csv", 'sep=,\nMy report,,\nby,me\nfile,text,n\na,one,1\nb c,"two, too",2', {}),
        ("t.tsv", '"a"\t"one"\n"b c"\t"two, too"', {"columns": {"text": 1}}),
        ("t.csv", "a,one\nb c.wav,two, too", {"columns": {"text": 1}}),
        ("t.tsv", "7\ta.wav\tone\n8\tb c.wav\ttwo, too", {"on": 1, "columns": {"text": 2}}),
        ("t.txt", "a|one\nb c|two, too", {"columns": {"id": 0, "text": 1}}),
        ("t.json", '{"a": {"text": "one"}, "b c": {"text": "two, too"}}', {}),
        ("t.json", '{"v": 1, "data": [{"f": "a", "text": "one"}, {"f": "b c", "text": "two, too"}]}', {}),
        ("t.jsonl", '{"utt": "a", "transcript": "one"}\n{"utt": "b c", "transcript": "two, too"}', {}),
    ],
)
def test_side_tables_join_by_id_or_file_name(tmp_path, name, content, options):
    write_clips(tmp_path / "in", "a", " b\u00a0c")
    write_texts(tmp_path, {name: content})
    assert joined(tmp_path / "in", tmp_path / name, "text", **options) == [("two, too",), ("one",)]


def test_other_sources_and_a_join_by_speaker(tmp_path, caplog):
    write_clips(tmp_path / "in", "ann/a", "ann/b", "bob/c")
    write_texts(tmp_path, {"json/a.json": '{"mos": 4.5, "start": 3}', "json/c.json": '{"mos": 2}'})
    assert joined(tmp_path / "in", tmp_path / "json", "mos", "table_start") == [(4.5, 3), (None, None), (2, None)]
    assert "1 of 3 rows are not in the table" in caplog.text
    assert joined(tmp_path / "in", {"ann/b": {"tags": ["x"]}}, "tags") == [(None,), (["x"],), (None,)]
    ages = pd.DataFrame({"who": ["bob", "ann"], "age": [50, 30]})
    assert joined(tmp_path / "in", ages, "age", on="label", columns={"label": "who"}) == [(30,), (30,), (50,)]


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        ("id,x\nb,1\nb,2", ["t.csv:3", "again", "t.csv:2"]),
        ("id,x\na,1", ["t.csv:2", "ann/a", "bob/a"]),
        ("id,x\nz,1", ["names no row", "on="]),
        ("id,subset\nb,train\nann/a,test", ["held out", '{"split": "subset"}']),
    ],
)
def test_a_doubtful_join_is_refused(tmp_path, content, causes):
    write_clips(tmp_path / "in", "ann/a", "bob/a", "bob/b")
    write_texts(tmp_path, {"t.csv": content})
    with refused(*causes):
        joined(tmp_path / "in", tmp_path / "t.csv")


def test_a_recipe_joins_a_table(tmp_path):
    write_clips(tmp_path / "in", "a")
    recipe = "corpus: {path: in, with_table: {source: t.txt, columns: {text: 1}}}\nspeech: {features: null}"
    write_texts(tmp_path, {"t.txt": "a well, yes", "run.yaml": recipe})
    assert wf.Recipe.load(tmp_path / "run.yaml").loader(batch_size=1).batch(0)["text"] == ["well, yes"]


def test_json_beside_each_clip_gives_columns(tmp_path):
    write_clips(tmp_path, "a", "b")
    for name, split in {"a": "train", "b": "test"}.items():
        record = {"id": name * 2, "wav": f"x/{name}.mp3", "text": name, "speaker_id": 3, "split": split}
        (tmp_path / f"{name}.json").write_text(json.dumps(record))
    assert columns(tmp_path, "id", "text", "speaker", split="train") == [("a", "a", "3")]
    (tmp_path / "b.json").write_text('{\n"text": ')
    with refused("b.json:2", "JSON"):
        wf.Corpus.open(tmp_path)


def test_a_book_is_no_speaker_and_a_year_no_label(tmp_path):
    names = ["by_book/male/ann/emma/a", "by_book/male/bob/emma/b"]
    write_texts(write_clips(tmp_path / "books", *names), {f"{name}.txt": "Some words." for name in names})
    assert columns(tmp_path / "books", "speaker") == [(None,), (None,)]
    for folders in (["2009", "2010"], ["audio", "wavs"], ["fold1", "fold2"], ["000", "001"]):
        write_clips(tmp_path / folders[0], *(f"{folder}/a" for folder in folders))
        assert columns(tmp_path / folders[0], "label") == [(None,), (None,)]


@pytest.mark.parametrize(
    "content", ["gel\t\nvoi\t\n", "dog,bark", "rain, wind, far thunder", "onset,pitch\n0.5,60\n", "key: C\nbpm: 90"]
)
def test_tags_and_notes_are_no_transcript(tmp_path, caplog, content):
    write_texts(write_clips(tmp_path, "a", "b"), {"a.txt": content, "b.txt": content})
    assert columns(tmp_path, "text") == [(None,), (None,)]
    assert "a.txt" in caplog.text


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "a wavs/a.wav", "trans.txt": "a one two"},
        {"m.csv": "path,text_path\nwavs/a.wav,words/first.txt", "words/first.txt": "one two\n"},
        {"metadata.csv": "a.wav|one two"},
        {"m.tsv": 'path\ttext\tn\r\nwavs/a.wav\t"one\ntwo"\t1\r\n'},
        {"m.tsv": 'path\ttext\r\nwavs/a.wav\t"one\ntwo"\r\n'},
    ],
)
def test_text_is_found_where_users_keep_it(tmp_path, files):
    write_texts(write_clips(tmp_path, "wavs/a"), files)
    assert [text.split() for (text,) in columns(tmp_path, "text")] == [["one", "two"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("all.json", '{"a": {"text": "one", "split": "train"}, "b": {"text": "two", "split": "test"}}'),
        ("all.json", '{"train": [{"utt": "a", "text": "one"}], "test": [{"utt": "b", "text": "two"}]}'),
        ("all.tsv", "utt\tsentence\tsubset\na\tone\ttrain\nb\ttwo\ttest"),
    ],
)
def test_a_table_that_is_passed_over_is_named_with_a_call_that_works(tmp_path, name, content):
    write_texts(write_clips(tmp_path, "audio/a", "audio/b"), {name: content})
    with pytest.raises(wf.WavefeedError, match=f"{name}.*held out") as raised:
        wf.Corpus.open(tmp_path)
    table = eval("wf." + re.search(r"Corpus.open.*\)", str(raised.value))[0]).table
    assert table.select(["text", "split"]).to_pydict() == {"text": ["one", "two"], "split": ["train", "test"]}


def test_characters_and_pinyin_in_turns_are_no_text(tmp_path):
    write_texts(write_clips(tmp_path, "wav/S1/S1001"), {"content.txt": "S1001.wav\t广 guang3 州 zhou1"})
    corpus = wf.Corpus.open(tmp_path)
    assert "text" not in corpus.table.column_names
    assert "content.txt" in corpus.problems[0].file


def test_a_call_s_channel_is_asked_about(tmp_path):
    write_wav(tmp_path / "call.wav", samples := noise((2, 300)), subtype="FLOAT")
    write_texts(tmp_path, {"m.csv": "path,channel\ncall.wav,A\ncall.wav,B"})
    with refused("`channel`", '{"audio_channel": "channel"}'):
        wf.Corpus.open(tmp_path)
    np.testing.assert_array_equal(wf.Corpus.open(tmp_path, columns={"audio_channel": "channel"}).audio(1), samples[1:])
    assert columns(tmp_path, "channels", columns={"source_channel": "channel"}) == [(2,), (2,)]


def test_a_mono_stem_fills_both_channels(tmp_path):
    write_wav(tmp_path / "t/drums.wav", noise((2, 800)), 8000)
    write_wav(tmp_path / "t/vocals.wav", mono := noise(800, 1), 8000, subtype="FLOAT")
    batch = whole_batch(wf.Mixtures(tmp_path, stems=["vocals", "drums"], seconds=0.1))
    np.testing.assert_array_equal(batch["vocals"][0], [mono, mono])


def test_lhotse_s_speed_volume_and_custom_text(ljspeech, tmp_path):
    cut = (
        lhotse.Recording.from_file(ljspeech.table["path"][0].as_py())
        .to_cut()
        .truncate(offset=19800 / 22050, duration=4)
    )
    cut.supervisions = [lhotse.SupervisionSegment("s", cut.recording_id, 0, 4, custom={"transcript": "hi", "snr": 3})]
    cuts = [cut, cut.perturb_speed(0.9), cut.perturb_speed(1.1).perturb_volume(0.5), cut.perturb_volume(2)]
    lhotse.CutSet(cuts).to_file(tmp_path / "cuts.jsonl")
    corpus = wf.Corpus.open(tmp_path / "cuts.jsonl")
    assert corpus.table.select(["text", "snr"]).to_pylist() == [{"text": "hi", "snr": 3}] * 4
    for each in (corpus, corpus.pack(tmp_path / "pack", storage="float32")):
        batch = whole_batch(wf.Speech(each, features=None))
        for row, expected in enumerate(cut.load_audio()[0] for cut in cuts):
            assert batch["audio_lengths"][row] == len(expected)
            ours = batch["audio"][row].ravel()[: len(expected)]
            assert np.linalg.norm(ours - expected) < 0.1 * np.linalg.norm(expected)
    np.testing.assert_allclose(corpus.audio(1, 5000, 300), corpus.audio(1)[:, 5000:5300], atol=1e-6)
    assert sorted(map(len, corpus.split({"a": 0.5, "b": 0.5}, whole_recordings=False).values())) == [2, 2]
    with refused():
        corpus.split({"a": 0.5, "b": 0.5})
