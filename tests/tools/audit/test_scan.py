import csv
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import noise, played, tone, write_corpus, write_midi, write_tracks, write_wav

import wavefeed as wf
from wavefeed.tools.cli.main import main

FAULTS = {
    "gone": ("missing", None),
    "junk": ("undecodable", None),
    "cut": ("truncated", None),
    "nan": ("non_finite", np.full(8000, np.nan)),
    "void": ("empty_audio", np.zeros(0)),
    "quiet": ("silent", np.zeros(8000)),
    "loud": ("clipped", tone(100, 8000, level=3).clip(-1, 1)),
    "twin": ("duplicate_audio", noise(8000)),
}


def kinds(result):
    return {(problem["kind"], problem["line"]) for problem in result["problems"]}


def test_every_fault_is_found_on_its_line(command):
    lines = ["id,path,text,speaker,split", "good,good.wav,=1+1,ann,train"]
    write_wav(Path("good.wav"), noise(8000), 8000)
    Path("junk.wav").write_text("junk" * 99)
    Path("cut.wav").write_bytes(Path("good.wav").read_bytes()[:999])
    for name, (_, samples) in FAULTS.items():
        lines.append(f"{name},{name}.wav,words,ann,train")
        if samples is not None:
            write_wav(Path(f"{name}.wav"), samples, 8000, "FLOAT")
    others = {
        "duplicate_id": "good,{},words,ann,train",
        "empty_text": "e,{}, ,ann,train",
        "text_ratio": f"r,{{}},{'a' * 99},ann,train",
        "shared_speaker": "s,{},words,ann,test",
        "shared_audio": "l,good.wav,words,bob,test",
        "bad_row": "b,{}",
    }
    lines += [
        line.format(write_wav(Path(f"{seed}.wav"), noise(8000, seed), 8000))
        for seed, line in enumerate(others.values(), 1)
    ]
    Path("list.csv").write_text("\n".join(lines))
    result = command("scan", "list.csv", "--clean", "out/clean.csv", status=1)
    expected = ["dropped_characters", *(kind for kind, _ in FAULTS.values()), *others]
    assert kinds(result) == {(kind, line) for line, kind in enumerate(expected, 2)}
    assert (result["errors"], result["warnings"], result["speakers"]) == (9, 6, 2)
    cleaned = wf.Corpus.open("out/clean.csv").table
    assert (cleaned["id"].to_pylist(), cleaned["text"][0].as_py()) == (
        ["good", "quiet", "loud", "twin", "r", "s"],
        "=1+1",
    )
    assert next(csv.DictReader(Path("out/clean.csv").read_text().splitlines()))["text"] == "'=1+1"
    assert command("scan", "out/clean.csv")["errors"] == 0
    assert "overwrites nothing" in command("scan", "list.csv", "--clean", "list.csv", status=1)
    assert (
        command("scan", "list.csv", "--strict", "--text", "none", "--clean", "best.jsonl", status=1)["cleaned"]["clips"]
        == 1
    )


def test_real_speech_is_sound(shared, command, monkeypatch, capsys):
    result = command("scan", shared / "data/ljspeech")
    assert (result["clips"], result["rates"], sum(result["lengths"]["counts"])) == (32, {"22050": 32}, 32)
    assert result["hours"] == pytest.approx(222 / 3600, rel=0.01)
    assert {problem["kind"] for problem in result["problems"]} <= {"dropped_characters"}
    monkeypatch.setattr(sys, "argv", ["wavefeed", "scan", str(shared / "data/librispeech")])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "18 clips, 0.02 hours (79 s), 4 speakers" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["kaldi/ami", "nemo/ami_offset_manifest.json"])
def test_a_cleaned_manifest_keeps_its_parts(shared, command, name):
    assert command("scan", shared / "data" / name, "--clean", "clean.jsonl")["problems"] == []
    np.testing.assert_array_equal(
        wf.Corpus.open("clean.jsonl").audio(1), wf.Corpus.open(shared / "data" / name).audio(1)
    )


def test_stems_notes_and_packs(command, tmp_path):
    write_tracks(tmp_path / "songs", [900])
    write_wav(tmp_path / "songs/t0/bass.wav", noise((2, 890), 77), 8000)
    assert "bass.wav" in (found := command("scan", "songs")["problems"])[0]["file"]
    assert (len(found), found[0]["kind"], "10 samples" in found[0]["cause"]) == (1, "unequal_stems", True)
    write_midi(tmp_path / "a.mid", [*played(60, 0, 9), (5, "note_on", {"note": 61})])
    assert kinds(command("scan", "a.mid")) == {("unclosed_notes", None)}
    wf.Corpus.open(write_corpus(tmp_path / "in", [9000])).pack("pack")
    assert command("scan", "pack")["problems"] == []
    content = bytearray((shard := next(Path("pack").glob("shard*"))).read_bytes())
    content[9000] ^= 1
    shard.write_bytes(content)
    assert shard.name in command("scan", "pack", status=1)["problems"][0]["file"]


def test_overlaps_strays_and_a_chosen_path_column(command):
    for name in ("a", "stray", "better"):
        write_wav(Path(f"in/{name}.wav"), noise(8000, len(name)), 8000)
    Path("in/m.csv").write_text(
        "id,audio_filepath,new,start,end,split\n1,a.wav,better.wav,0,0.6,train\n1,a.wav,better.wav,0.5,1,test"
    )
    result = command("scan", "in", "--columns", "path=new", "--clean", "clean.csv", status=1)
    assert kinds(result) == {("shared_audio", 3), ("unlisted_audio", None)}
    assert wf.Corpus.open("clean.csv").table["path"][0].as_py().endswith("better.wav")


def test_it_shows_how_it_read_the_corpus_before_it_decodes(command, monkeypatch, capsys):
    for number in range(4):
        write_wav(Path(f"{number}.wav"), noise(8000, number), 8000)
    Path("m.csv").write_text("path,sentence,split\n0.wav,one,train\n1.wav,two,train\n2.wav,three,dev\n3.wav,four,dev")
    wf.Corpus.open("m.csv").pack("pack")
    result = command("scan", "m.csv", "pack", status=1)
    assert result["layouts"] == ["table", "pack"]
    assert [row["text"] for row in result["first_rows"]] == ["one", "two", "three"]
    monkeypatch.setattr("wavefeed.tools.audit.scan.scan", lambda *_: sys.exit(0))
    monkeypatch.setattr(sys, "argv", ["wavefeed", "scan", "m.csv"])
    with pytest.raises(SystemExit):
        main()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == ["Layout: table", "Splits: train (2), dev (2)"]
    assert lines[2:6] == ["Fields: path from path, text from sentence", "Row 0:", "id 0", "text one"]
    assert "text three" in lines
    assert "text four" not in lines
