"""Reading by column gives what Python's own parsers read, wherever the blocks of lines end."""

import csv
import json

import pytest
from helpers import noise, write_wav

import wavefeed as wf
from wavefeed.corpus.formats import lhotse
from wavefeed.corpus.parsing import json_lines, records


@pytest.fixture(params=[40, 1 << 20])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_BLOCK_CHARACTERS", request.param)
    write_wav(tmp_path / "a.wav", noise(800), 800)
    return tmp_path


def opened(file, lines):
    file.write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines), "utf-8")
    return wf.Corpus.open(file, on_error="skip")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2020-01-01", "2020-01-02 10:00:00"], None),
        ([None, None, 1, 2.5], None),
        ([[], ["a"], None], None),
        ([2**62 + 1, 1], None),
        ([2**62 + 1, 0.5], [str(2**62 + 1), "0.5"]),
        ([1, 2.5, "many"], ["1", "2.5", "many"]),
        ([1, True], ["1", "True"]),
        (["1", "2"], [1, 2]),
        (["1", None], None),
        (["a", "\udc00"], ["a", "\\udc00"]),
        ([None, {"a": [1]}], None),
    ],
)
def test_json_values_are_kept_as_written(folder, values, expected):
    corpus = opened(folder / "m.jsonl", [{"path": "a.wav", "x": value} for value in values])
    assert corpus.table["x"].to_pylist() == (expected or values)


def test_whole_numbers_among_names_gain_no_decimals(folder):
    corpus = opened(folder / "m.jsonl", [{"path": "a.wav", "speaker": name} for name in (1.5, 2)])
    assert corpus.table["speaker"].to_pylist() == ["1.5", "2"]


def test_bad_json_lines_are_named_and_the_others_are_read_by_column(folder, monkeypatch):
    monkeypatch.delattr(json_lines, "_python_records")
    good = '{"path": "a.wav"}'
    lines = [
        good,
        "",
        good + good,
        '{"path":',
        '"a.wav"}',
        "\xa0",
        "null",
        {"path": "b.wav"},
        {"text": "x"},
        good + "\r",
    ]
    corpus = opened(folder / "m.jsonl", lines)
    assert [problem.line for problem in corpus.problems] == [3, 4, 5, 7, 9, 8]
    assert corpus.table["id"].to_pylist() == ["a", "a#2"]


def test_csv_records_keep_their_order_and_lines(folder):
    texts = ["plain", "a, b", 'a "b"', "two\nlines", "x\n\ny,z\nend", "NA", "", "null"] * 3
    with (folder / "m.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "text"), *(("a.wav", text) for text in texts), ("b.wav", "gone")])
    corpus = wf.Corpus.open(folder / "m.csv", on_error="skip")
    assert corpus.table["text"].to_pylist() == texts
    assert [problem.line for problem in corpus.problems] == [len((folder / "m.csv").read_text().splitlines())]


def test_paths_are_tidied_on_every_line(folder):
    names = ["a.wav"] * 30 + ["./a.wav", " .\\a.wav", f"{folder}//a.wav", "././a.wav", f"{folder}/a.wav"]
    corpus = opened(folder / "m.jsonl", [{"path": name} for name in names])
    assert corpus.table["path"].to_pylist() == [f"{folder}/a.wav"] * 35
    assert corpus.table["id"].to_pylist() == ["a", *(f"a#{number}" for number in range(2, 36))]


def test_lhotses_cuts_are_read_by_column(folder, monkeypatch):
    monkeypatch.delattr(lhotse, "_rows")
    recording = {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "a.wav"}], "duration": 1}
    said = [{"id": name, "start": start, "duration": 0.25, "channel": 0} for name, start in (("s", 0), ("t", 0.25))]
    cuts = [
        {"id": "c", "start": start, "duration": 0.5, "supervisions": said, "recording": recording}
        for start in (0.25, 9)
    ]
    corpus = opened(folder / "cuts.jsonl", [cuts[0], "", cuts[1]])
    assert corpus.table.select(["id", "start", "frames"]).to_pydict() == {
        "id": ["s", "t"],
        "start": [0.25, 0.5],
        "frames": [200, 200],
    }
    assert [problem.line for problem in corpus.problems] == [3, 3]
