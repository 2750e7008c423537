"""Text that lies beside the audio is read, or named, and never taken from the wrong field."""

import numpy as np
import pytest
from helpers import columns, noise, refused, write_texts, write_wav

import wavefeed as wf


def grid(**tiers):
    """A TextGrid in the short form, from tiers of (start, end, text)."""
    lines = ['"ooTextFile"', '"TextGrid"', 0, 1, "<exists>", len(tiers)]
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 1, len(intervals)]
        lines += [each for start, end, text in intervals for each in (start, end, f'"{text}"')]
    return "\n".join(map(str, lines))


@pytest.mark.parametrize(
    ("audio", "file", "line"),
    [
        ("mls/train/audio/10/20/10_20_000000", "mls/train/transcripts.txt", "10_20_000000\tgood day, sir"),
        ("wav/train/S2/BAC1", "transcript/aishell_transcript_v0.8.txt", "BAC1 good day, sir\nBAC2 gone"),
        ("slt/wav/arctic_a1", "slt/etc/txt.done.data", '( arctic_a1 "good day, sir" )'),
        ("basic/wav/B_1", "basic/transcript_utf8.txt", "B_1:good day, sir"),
        ("ann/wav/a1", "ann/etc/PROMPTS", "ann/mfc/a1 good day, sir"),
        ("wavs/a1", "line_index.tsv", "a1\tgood day, sir"),
        ("female/ann/book/wavs/a1", "female/ann/book/metadata.csv", "a1|Good day, Sir|good day, sir"),
        ("x/y/train/a1", "x/y/train/metadata.csv", 'file_name,text\na1.wav,"good day, sir"'),
        ("audio/ann/a1", "text/ann/a1.txt", "good day, sir"),
        ("a1", "a1.wav.txt", "good day, sir"),
    ],
)
def test_transcripts_at_any_depth(tmp_path, audio, file, line, caplog):
    write_wav(tmp_path / f"{audio}.wav", noise(50))
    write_texts(tmp_path, {file: line})
    assert columns(tmp_path, "text") == [("good day, sir",)]
    assert caplog.text == ""


def test_each_clip_takes_the_nearest_list_and_keeps_a_folders_id(tmp_path):
    for name in ("train/audio/7/8/7_8_000000", "test/audio/7/8/7_8_000000", "test/audio/7/8/7_8_000001"):
        write_wav(tmp_path / f"{name}.wav", noise(50))
    write_texts(tmp_path, {f"{split}/transcripts.txt": f"7_8_000000\tin {split}" for split in ("train", "test")})
    assert columns(tmp_path, "id", "text", "speaker", "split") == [
        (f"{split}/audio/7/8/7_8_000000", f"in {split}", "7", split) for split in ("test", "train")
    ]
    assert [problem.id for problem in wf.Corpus.open(tmp_path).problems] == ["test/audio/7/8/7_8_000001"]
    write_texts(tmp_path, {"test/transcripts_v2.txt": "7_8_000000\tsomething else"})
    with refused("transcripts.txt:1", "another text", "transcripts_v2.txt:1"):
        wf.Corpus.open(tmp_path)


@pytest.mark.parametrize(
    ("tiers", "speakers"),
    [
        ({"utterances": [(0, 0.25, "good day"), (0.25, 0.5, ""), (0.5, 1, "yes")]}, [None, None]),
        ({"bob": [(0.5, 1, "yes")], "ann": [(0, 0.25, "good day")]}, ["ann", "bob"]),
        ({"text": [(0, 0.25, "good day"), (0.5, 1, "yes")], "phones": [(0, 0.1, "g")]}, [None, None]),
    ],
)
def test_a_textgrid_gives_a_row_for_each_utterance(tmp_path, tiers, speakers):
    write_wav(tmp_path / "talk.wav", noise(8000), 8000)
    write_texts(tmp_path, {"talk.TextGrid": grid(**tiers)})
    assert columns(tmp_path, "text", "speaker") == list(zip(["good day", "yes"], speakers, strict=True))
    np.testing.assert_array_equal(wf.Corpus.open(tmp_path).audio(1)[0], noise(8000)[4000:])
    assert columns(tmp_path, "id", layout="folder") == [("talk",)]


def test_a_translation_is_not_taken_for_a_second_speaker(tmp_path):
    write_wav(tmp_path / "talk.wav", noise(8000), 8000)
    write_texts(tmp_path, {"talk.TextGrid": grid(de=[(0, 1, "guten Tag")], en=[(0, 1, "good day")])})
    with refused("talk.TextGrid", "guten Tag", "good day", 'columns={"text": "de"}'):
        wf.Corpus.open(tmp_path)
    assert columns(tmp_path, "text", columns={"text": "en"}) == [("good day",)]


@pytest.mark.parametrize(
    ("file", "content", "is_named"),
    [
        ("sph/talk1.srt", "1", True),
        ("stm/talk1.stm", "talk1 1 ann 0 1 hi", True),
        ("tags/talk1.json", "{}", True),
        ("doc/meta/labels.csv", "clip,tag\ntalk1,dog", True),
        ("README.txt", "Listen to talk1 first.", False),
        ("doc/speakers.csv", "name,age\nann,30", False),
    ],
)
def test_annotations_that_are_passed_over_are_named_once(tmp_path, caplog, file, content, is_named):
    write_wav(tmp_path / "sph/talk1.wav", noise(50))
    write_texts(tmp_path, {file: content})
    wf.Corpus.open(tmp_path)
    wf.Corpus.open(tmp_path, layout="folder")
    assert [file in message for message in caplog.messages] == [True] * is_named


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ("ann|EN|good morning", 3),
        ("ann|EN|hello", 3),
        ("ann|ZH|你好", 3),
        ("Ann Lee|good morning", 2),
        ("p225|f|30|good morning", 4),
        ("good morning|ann|EN", None),
        ("good morning|g ʊ d m ɔ n", None),
        ("hello|3", None),
        ("hello|spk1", None),
        ("你好|ann", None),
    ],
)
def test_a_list_asks_if_its_second_field_is_not_the_text(tmp_path, fields, text):
    write_wav(tmp_path / "a.wav", noise(50))
    write_texts(tmp_path, {"list.txt": f"a.wav|{fields}"})
    if text:
        with refused("list.txt:1", fields, f'"text": {text}'):
            wf.Corpus.open(tmp_path / "list.txt")
    found = columns(tmp_path / "list.txt", "text", columns={"text": text} if text else None)
    assert found == [(fields.split("|")[(text or 1) - 1],)]
