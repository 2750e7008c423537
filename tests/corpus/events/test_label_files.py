"""Label files by field number, STM, JAMS and subtitles."""

import json

import pytest
from helpers import noise, refused, write_wav

import wavefeed as wf


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.fixture
def events(tmp_path):
    for name in ("team call", "b"):
        write_wav(tmp_path / f"audio/2009/{name}.wav", noise(80000), 8000)
    corpus = wf.Corpus.open(tmp_path / "audio")

    def read(files, name="marks", place="labels", **options):
        write_files(tmp_path / "labels", files)
        found = corpus.with_events(name, tmp_path / place, **options).events(1, name)
        return {key: list(values) for key, values in found.items()}

    return read


def test_an_rttm_id_and_name_may_have_spaces(events):
    lines = "SPEAKER team call 1 0.5 1 <NA> <NA> Ana Li <NA> <NA>\nSPEAKER team call 1 2 1 <NA> <NA> ben <NA>\n"
    assert events({"a.rttm": lines}) == {"start": [0.5, 2], "end": [1.5, 3], "label": ["Ana Li", "ben"]}


def test_labels_may_lie_at_another_depth_than_the_audio(events):
    files = {f"chords/v2/{name}.lab": f"0 1 {name}\n" for name in ("team call", "b")}
    assert events(files)["label"] == ["team call"]


def test_beats_are_a_time_and_a_number(events):
    assert events({"team call.beats": "0.5\t4\n5.0\t1\n"}) == {"start": [0.5, 5], "end": [0.5, 5], "label": ["4", "1"]}


@pytest.mark.parametrize("separator", ["\t", " ", ",", ", "])
def test_fields_by_number(events, separator):
    files = {"team call.notes": "onset pitch length\n0.5 60 0.25\n1.5 62 1\n".replace(" ", separator)}
    found = events(files, place="labels/*.notes", columns={"start": 0, "pitch": 1, "duration": 2})
    assert found == {"start": [0.5, 1.5], "end": [0.75, 2.5], "label": ["", ""], "pitch": [60, 62]}


def test_a_curve_and_columns_by_name(events):
    files = {"team call.csv": "time,frequency\n0.01,220.5\n0.02,0\n"}
    assert events(files, columns={"start": "time", "hz": "frequency"})["hz"] == [220.5, 0]
    assert events(files, columns={"start": 0, "hz": 1})["hz"] == [220.5, 0]
    with refused("team call.csv:1", "2 field(s)", "Correct `columns`"):
        events(files, columns={"start": 0, "hz": 2})


def test_two_numbers_that_are_no_interval_point_to_columns(events):
    with refused("team call.txt:2", "before its start", 'columns={"start": 0, "label": 1}'):
        events({"team call.txt": "0.5 1\n3.5 2\n"})


def test_stm(tmp_path):
    write_wav(tmp_path / "a.wav", noise(80000), 8000)
    lines = ";; note\na 1 ana 1 2.5 <o,f0,female> so <unk> it goes\n"
    lines += "a 1 gap 3 4 <o,,unknown> ignore_time_segment_in_scoring\n"
    write_files(tmp_path, {"a.stm": lines + "a 1 ben 5 6 <unk> yes\n"})
    corpus = wf.Corpus.open(tmp_path / "a.wav")
    labels = [corpus.with_events(name, tmp_path / "a.stm").events(0, name)["label"] for name in ("said", "speakers")]
    assert labels == [["so <unk> it goes", "<unk> yes"], ["ana", "ben"]]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (
            "srt",
            "1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>Rock</i> &\r\nroll\r\n\r\n"
            "2\r\n00:00:03,000 --> 00:00:04,000\r\n12\r\n",
        ),
        (
            "vtt",
            "WEBVTT\n\n00:01.000 --> 00:02.500 line:0\n<v Ana>Rock &amp;\nroll\n\nNOTE hi\n\n"
            "end\n00:03.000 --> 00:04.000\n12\n",
        ),
    ],
)
def test_subtitles(events, suffix, text):
    assert events({f"team call.{suffix}": text}, unmatched="ignore") == {
        "start": [1, 3],
        "end": [2.5, 4],
        "label": ["Rock & roll", "12"],
    }


def test_jams(events):
    def annotation(namespace, *values):
        return {
            "namespace": namespace,
            "data": [{"time": n, "duration": 0.5, "value": each} for n, each in enumerate(values)],
        }

    dense = {"namespace": "pitch_contour", "data": {"time": [1], "duration": [0], "value": [{"frequency": 110.5}]}}
    tiers = [annotation("chord", "D#:maj", "N"), annotation("note_midi", 51.04), annotation("note_midi", 57.9), dense]
    files = {"team call.jams": json.dumps({"annotations": tiers})}
    assert events(files, "chord") == {"start": [0, 1], "end": [0.5, 1.5], "label": ["D#:maj", "N"]}
    assert events(files, tier="note_midi")["pitch"] == [51, 58]
    assert events(files, tier="pitch_contour")["frequency"] == [110.5]
    with refused("has no tier 'marks'", "'chord', 'note_midi'"):
        events(files)
