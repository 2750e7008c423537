import json
import shutil

import lhotse
import numpy as np
import pandas as pd
import pretty_midi
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import noise, played, refused, whole_batch, write_midi, write_wav
from lhotse.supervision import AlignmentItem
from praatio import textgrid

import wavefeed as wf

EXPECTED = [(0.25, 1.0, "Zoë"), (1.5, 2.75, "bo")]
FILES = {
    "a.rttm": ";; made up\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown bo <NA>\n"
    "SPEAKER talk 1 1.5 1.25 <NA> <NA> bo <NA> <NA>\r\n"
    "SPEAKER  talk 1 0.25 0.75 <NA> <NA> Zoë <NA> <NA>\n",
    "a.ctm": "talk A 0.25 0.75 Zoë 0.9\ntalk A 1.5 1.25 bo\n",
    "talk.lab": "0.25 1.0 Zoë\n1.5 2.75 bo\n",
    "talk.txt": "\ufeff0,250000\t1,000000\tZoë\r\n\\\t100.0\t900.0\r\n1,5\t2,75\tbo\r\n",
    "dcase.tsv": "filename\tonset\toffset\tevent_label\ntalk.wav\t0.25\t1\tZoë\n"
    "quiet.wav\t\t\t\ntalk.wav\t1.5\t2.75\tbo\n",
    "old.txt": "audio/talk.wav\tstreet\t0.25\t1.0\tZoë\tmixture\naudio/talk.wav\tstreet\t1.5\t2.75\tbo\tmixture\n",
    "sheet.csv": 'ID;Start;Duration;Label\r\ntalk;0,25;0,75;"Zoë"\r\ntalk;1,5;1,25;bo\r\n',
    "a.jsonl": "".join(
        json.dumps({"id": "talk", "start": s, "end": e, "label": text}) + "\n" for s, e, text in EXPECTED
    ),
}


@pytest.fixture
def corpus(tmp_path):
    for name in ("talk", "quiet"):
        write_wav(tmp_path / f"audio/{name}.wav", noise(24000), 8000)
    return wf.Corpus.open(tmp_path / "audio")


def listed(corpus, row, name="marks"):
    events = corpus.events(row, name)
    return list(zip(events["start"].round(6).tolist(), events["end"].round(6).tolist(), events["label"], strict=True))


def written(folder, name, text):
    (folder / "labels").mkdir(exist_ok=True)
    (folder / "labels" / name).write_bytes(text.encode())
    return folder / "labels" / name


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_events(corpus, tmp_path, name):
    file = written(tmp_path, name, FILES[name])
    for source in (file, file.parent):
        labelled = corpus.with_events("marks", source)
        assert (listed(labelled, 0), listed(labelled, 1)) == ([], EXPECTED)


def write_textgrid(file, form="long_textgrid"):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("words", [*EXPECTED, (2.8, 2.9, 'a "5" [1] ! b\nc')], 0, 3))
    grid.addTier(textgrid.PointTier("tones", [(0.5, "H*")], 0, 3))
    grid.save(str(file), form, includeBlankSpaces=True)
    return file


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_textgrids_that_praatio_writes(corpus, tmp_path, form, encoding):
    file = write_textgrid(tmp_path / "audio/talk.TextGrid", form)
    file.write_bytes(file.read_text("utf-8").encode(encoding))
    for labelled in (corpus.with_events("words", file).with_events("tones", file), wf.Corpus.open(tmp_path / "audio")):
        assert listed(labelled, 1, "words") == [*EXPECTED, (2.8, 2.9, 'a "5" [1] ! b\nc')]
        assert listed(labelled, 1, "tones") == [(0.5, 0.5, "H*")]
    with refused("quiet.wav", "no readable words", "is_valid"):
        wf.Excerpts(labelled, events="words")
    assert len(wf.Excerpts(labelled.filter(pc.field("words").is_valid()), events="words")) == 1
    assert "words" not in wf.Corpus.open(tmp_path / "audio", events=False).table.column_names
    with refused("no tier 'marks'", "'words', 'tones'"):
        corpus.with_events("marks", file)


def test_a_bad_textgrid_beside_the_audio_does_not_stop_the_opening(corpus, tmp_path, caplog):
    file = write_textgrid(tmp_path / "audio/talk.TextGrid")
    file.write_text("\n".join(file.read_text("utf-8").splitlines()[:20]), "utf-8")
    assert len(wf.Corpus.open(tmp_path / "audio")) == 2
    assert "talk.TextGrid:20: is cut short" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("talk.lab", "0 1 a\n2 1.5 b\n", ["talk.lab:2", "before its start"]),
        ("talk.lab", "250 1000 a\n1500 2750 b\n", ["talk.lab:2", "3.00 s", "milliseconds or samples"]),
        ("talk.lab", "120.5 200.5 a\n", ["talk.lab:1", "milliseconds or samples"]),
        ("a.csv", "id,start,end,kind\ntalk,1,2,a\n", ["a.csv:2", "no column of labels", "tier="]),
        ("talk.lab", "0 one a\n", ["talk.lab:1", "'one'", "no number"]),
        ("a.rttm", "SPEAKER talk 1 0.5\n", ["a.rttm:1", "should read"]),
        ("a.ctm", "talk 1 0.5 -0.1 a\n", ["a.ctm:1", "before its start"]),
        ("a.ctm", "other 1 0.5 0.1 a\n", ["a.ctm:1", "'other'", "matches no row", "'quiet'"]),
        ("a.csv", "id,start,label\ntalk,1,a\n", ["a.csv:2", "need id, start, end"]),
    ],
)
def test_bad_labels_name_their_file_line_and_cause(corpus, tmp_path, name, text, words):
    with refused(*words):
        corpus.with_events("marks", written(tmp_path, name, text))


def test_other_units_and_unknown_classes_and_too_many_speakers(corpus, tmp_path):
    labelled = corpus.with_events(
        "marks", written(tmp_path, "talk.lab", "250 1000 Zoë\n1500 2750 bo\n"), unit_seconds=1e-3
    )
    assert listed(labelled, 1) == EXPECTED
    for each in (labelled, labelled.pack(tmp_path / "pack")):
        with refused("talk.lab:2", "clip talk", "'bo'", "not among"):
            wf.Excerpts(each, rolls={"marks": ["Zoë", "Bo"]}, roll_rate=10)
        with refused("talk.lab:2", "more than 1 marks"):
            whole_batch(wf.Excerpts(each, rolls={"marks": 1}, roll_rate=10))


def test_segments_get_the_events_within_them_and_sides_of_a_call_their_own(tmp_path):
    write_wav(tmp_path / "talk.wav", noise((2, 24000)), 8000)
    (tmp_path / "parts.csv").write_text(
        "path,start,end,audio_channel\ntalk.wav,0,1.5,0\ntalk.wav,0.5,2,0\ntalk.wav,0,3,1\n"
    )
    corpus, file = (
        wf.Corpus.open(tmp_path / "parts.csv"),
        written(tmp_path, "a.ctm", FILES["a.ctm"] + "talk B 1 1 mhm\n"),
    )
    labelled = corpus.with_events("marks", file)
    assert [listed(labelled, row) for row in range(3)] == [
        EXPECTED[:1],
        [(0, 0.5, "Zoë"), (1, 1.5, "bo")],
        [(1, 2, "mhm")],
    ]
    batch = whole_batch(wf.Excerpts(labelled, rolls={"marks": 2}, roll_rate=8))
    assert [batch[f"marks_{kind}"][1].sum(1).tolist() for kind in ("onsets", "offsets")] == [[0, 1], [1, 0]]
    with refused("begin before that row", 'times="row"'):
        corpus.with_events("marks", own := pa.table({"id": ["talk#2"], "start": [0.0], "end": [0.3], "label": ["a"]}))
    assert listed(corpus.with_events("marks", own, times="row"), 1) == [(0, 0.3, "a")]
    assert listed(corpus.filter([True, False, True]).with_events("marks", file), 1) == [(1, 2, "mhm")]
    for text in ("talk 0 0 1 left\ntalk 1 0 1 right\n", "talk 1 0 1 left\ntalk 2 0 1 right\n", "talk B 0 1 right\n"):
        sides = corpus.with_events("marks", written(tmp_path, "a.ctm", text))
        assert (sides.events(0, "marks")["label"], sides.events(2, "marks")["label"]) == (
            ["left"] * ("left" in text),
            ["right"],
        )


def test_an_id_that_fits_two_files_is_refused(tmp_path):
    for folder in "ab":
        write_wav(tmp_path / f"audio/{folder}/talk.wav", noise(24000), 8000)
    with refused("talk.lab", "fits", "a/talk", "b/talk"):
        wf.Corpus.open(tmp_path / "audio").with_events("marks", written(tmp_path, "talk.lab", FILES["talk.lab"]))


def test_events_outlive_filters_splits_joins_and_packs(corpus, tmp_path):
    frame = pd.DataFrame(
        {"id": "talk", "start": [0.25, 1.5], "end": [1, 2.75], "label": ["Zoë", "bo"], "score": [0.5, 1]}
    )
    other = corpus.with_events("marks", written(tmp_path, "talk.lab", FILES["talk.lab"]))
    joined = corpus.with_events("marks", frame).filter([False, True]) + other + corpus
    for each in (
        joined,
        joined.pack(tmp_path / "a"),
        joined.pack(tmp_path / "b", storage="flac"),
        joined.split({"all": 1})["all"],
    ):
        assert [listed(each, row) for row in range(3)] == [EXPECTED, [], EXPECTED]
        assert each.events(0, "marks")["score"].tolist() == [0.5, 1]


@pytest.mark.parametrize("kind", ["supervisions", "cuts"])
def test_lhotse_s_alignments(corpus, tmp_path, kind):
    recording = lhotse.Recording.from_file(tmp_path / "audio/talk.wav")
    words = [AlignmentItem("", 1, 0.25), AlignmentItem("one", 1.25, 0.5), AlignmentItem("two", 1.75, 0.75)]
    alignment = {"word": words, "phone": [AlignmentItem("W", 1.25, 0.1)]}
    supervision = lhotse.SupervisionSegment("s", "talk", 1, 1.5, text="one two", alignment=alignment)
    sets = lhotse.RecordingSet([recording]), lhotse.SupervisionSet([supervision])
    (folder := tmp_path / "lhotse").mkdir()
    if kind == "cuts":
        lhotse.CutSet.from_manifests(*sets).trim_to_supervisions().to_file(folder / "cuts.jsonl.gz")
    else:
        sets[0].to_file(folder / "recordings.jsonl")
        sets[1].to_file(folder / "supervisions.jsonl")
    opened = wf.Corpus.open(folder)
    assert (listed(opened, 0, "words"), listed(opened, 0, "phones")) == (
        [(0.25, 0.75, "one"), (0.75, 1.5, "two")],
        [(0.25, 0.35, "W")],
    )


def test_maestro_s_audio_comes_with_its_notes_and_its_folder_still_opens_as_midi(tmp_path):
    pedal = [(at, "control_change", {"control": 64, "value": value}) for at, value in ((0, 127), (900, 0))]
    write_midi(tmp_path / "2018/a.midi", played(60, 100, 300, velocity=90) + pedal)
    write_wav(tmp_path / "2018/a.wav", noise(8000), 8000)
    (tmp_path / "maestro.csv").write_text(
        "split,midi_filename,audio_filename,duration\ntrain,2018/a.midi,2018/a.wav,1\n"
    )
    assert wf.Corpus.open(tmp_path).notes(0)["pitch"].tolist() == [60]
    batch = whole_batch(wf.Excerpts(tmp_path, events=["notes"]))
    assert [batch[f"notes_{key}"].item() for key in ("start", "end", "pitch", "velocity")] == [0.1, 0.9, 60, 90]
    assert whole_batch(wf.Excerpts(wf.Corpus.open(tmp_path, sustain=False), events="notes"))["notes_end"].item() == 0.3
    assert listed(wf.Corpus.open(tmp_path, columns={"path": "audio_filename"}, sustain=False), 0, "notes") == [
        (0.1, 0.3, "0")
    ]


def test_slakh_s_stems_and_mix_have_their_notes(shared):
    folder = shared / "data/stems/babyslakh_16k"
    corpus, counts = wf.Corpus.open(folder), []
    for row, name in enumerate(corpus.table["id"].to_pylist()):
        file = folder / (name.replace("stems", "MIDI").replace("mix", "all_src") + ".mid")
        notes = [
            note for each in pretty_midi.PrettyMIDI(str(file)).instruments for note in each.notes if note.start < 2
        ]
        assert sorted(corpus.events(row, "notes")["pitch"]) == sorted(note.pitch for note in notes)
        counts.append(len(notes))
    assert sum(counts)


def test_beats_and_bars_are_pretty_midi_s(shared, tmp_path):
    compared = 0
    for file in sorted((shared / "data/midi/multitrack").glob("*.mid")):
        theirs = pretty_midi.PrettyMIDI(str(file))
        if len({(each.numerator, each.denominator) for each in theirs.time_signature_changes}) != 1:
            continue
        write_wav(tmp_path / "a.wav", np.zeros(100 * 30), 100)
        shutil.copyfile(file, tmp_path / "a.mid")
        ours = wf.Corpus.open(tmp_path).events(0, "beats")
        for found, expected in (
            (ours["start"], theirs.get_beats()),
            (ours["start"][ours["beat"] == 0], theirs.get_downbeats()),
        ):
            np.testing.assert_allclose(found[: len(expected)], expected[: len(found)], atol=2e-3)
        compared += len(ours["start"])
    assert compared > 100


def test_a_scan_reports_late_events_stray_ids_and_rows_without(corpus, tmp_path, command):
    file = written(tmp_path, "a.ctm", FILES["a.ctm"] + "talk A 3.5 0.5 late\nnobody A 0 1 a\n")
    found = command("scan", "audio", "--events", f"words={file}")["problems"]
    assert [(each["kind"], each["line"]) for each in found if "event" in each["kind"]] == [
        ("no_events", None),
        ("events_beyond", 3),
        ("stray_events", 4),
    ]
    corpus.with_events("words", file, unmatched="ignore").pack(tmp_path / "pack")
    assert {"no_events", "events_beyond"} <= {each["kind"] for each in command("scan", "pack")["problems"]}


@pytest.mark.parametrize(("opened", "split"), [("audio", "train"), ("audio/train", None)])
def test_labels_of_rows_that_were_left_out_reach_no_other_row(tmp_path, opened, split):
    for folder in ("train", "test"):
        write_wav(tmp_path / f"audio/{folder}/a.wav", noise(24000), 8000)
        (tmp_path / "labels" / folder).mkdir(parents=True)
        (tmp_path / f"labels/{folder}/a.lab").write_text(f"0 1 {folder}\n")
    corpus = wf.Corpus.open(tmp_path / opened, split=split)
    assert listed(corpus.with_events("marks", tmp_path / "labels"), 0) == [(0, 1, "train")]


def test_parts_that_do_not_say_where_they_start_are_refused(corpus, tmp_path):
    write_wav(tmp_path / "audio/quiet.wav", noise(4000), 8000)
    parts = wf.Corpus.open(tmp_path / "audio").with_column("recording", ["whole"] * 2)
    with refused("does not say where they start"):
        parts.with_events("marks", written(tmp_path, "a.ctm", "whole 1 0 0.1 a\n"))


def test_a_table_s_labels_and_values_are_found_by_what_is_asked_for(corpus, tmp_path):
    file = written(tmp_path, "talk.csv", "start;end;word;speaker;kind;score\n0;1;hi;ana;x;0,5\n1;2;ho;ben;y;NA\n")
    for name, tier, labels in (
        ("speakers", None, ["ana", "ben"]),
        ("words", None, ["hi", "ho"]),
        ("a", "kind", ["x", "y"]),
    ):
        assert corpus.with_events(name, file, tier=tier).classes(name) == labels
    np.testing.assert_array_equal(corpus.with_events("a", file).events(1, "a")["score"], [0.5, np.nan])
    file = written(tmp_path, "talk.csv", "Begin,End,Label,Type,Speaker\n0,1,hi,words,a\n0,0.5,HH,phones,a\n")
    assert listed(corpus.with_events("phones", file), 1, "phones") == [(0, 0.5, "HH")]
    file = written(tmp_path, "a.rttm", "SPEAKER talk 1 0 1 <NA> <NA> Ana Lee <NA> <NA>\n")
    assert listed(corpus.with_events("marks", file), 1) == [(0, 1, "Ana Lee")]
    assert listed(corpus.with_events("marks", written(tmp_path, "empty.rttm", "")), 1) == []


def test_musicnet_s_notes_have_a_pitch_that_moves(corpus, tmp_path):
    file = written(tmp_path, "talk.csv", "start_time,end_time,instrument,note,note_value\n4410,88200,1,53,Quarter\n")
    task = wf.Excerpts(
        corpus.with_events("notes", file, unit_seconds=1 / 44100),
        augment="pitch_shift[semitones=3]",
        rolls={"notes": range(128)},
        roll_rate=10,
    )
    assert whole_batch(task)["notes_roll"][1].any(1).nonzero()[0].tolist() == [56]


def one_event_each(*names, start=0.5):
    return pa.Table.from_pylist([{"id": name, "start": start, "end": start + 0.1, "label": "a"} for name in names])


def test_misspelt_ids_are_refused_but_spare_ids_and_quiet_rows_are_not(corpus):
    with refused("'Quiet'", "1 of 2 rows, such as 'quiet'", 'unmatched="ignore"'):
        corpus.with_events("marks", one_event_each("talk", "Quiet"))
    assert listed(corpus.with_events("marks", one_event_each("talk", "Quiet"), unmatched="ignore"), 0) == []
    assert listed(corpus.with_events("marks", one_event_each("talk")), 0) == []
    assert len(listed(corpus.with_events("marks", one_event_each("talk", "quiet", "spare")), 0)) == 1
    quiet = corpus.filter(pc.field("id") == "quiet")
    assert listed(quiet.with_events("marks", one_event_each("talk")), 0) == []


def test_a_row_without_its_file_of_notes_is_not_taken_for_silence(tmp_path):
    for name in "abc":
        write_wav(tmp_path / f"audio/{name}.wav", noise(8000), 8000)
    for name in "ab":
        write_midi(tmp_path / f"{name}.mid", played(60, 0, 100))
    corpus = wf.Corpus.open(tmp_path / "audio")
    with refused("1 of 3 rows, such as 'c'", "no file of notes"):
        corpus.with_events("notes", tmp_path)
    assert corpus.with_events("notes", tmp_path, unmatched="ignore").events(2, "notes")["label"] == []


def test_events_that_all_miss_their_rows_are_refused(tmp_path):
    path = str(write_wav(tmp_path / "talk.wav", noise(24000), 8000))
    corpus = wf.Corpus.open(pa.table({"path": [path], "start": [1.0], "end": [2.0]}))
    with refused("None of the marks", 'times="row"'):
        corpus.with_events("marks", one_event_each("talk"))


def test_a_performance_has_no_beats_unless_its_tempo_map_is_asked_for(shared, tmp_path):
    write_wav(tmp_path / "a.wav", np.zeros(100 * 30), 100)
    for folder, has_beats in (("multitrack", True), ("maestro", False)):
        files = sorted((shared / "data/midi" / folder).rglob("*.mid*"))
        assert len(files) > 10
        for file in files:
            shutil.copyfile(file, tmp_path / "a.mid")
            corpus = wf.Corpus.open(tmp_path)
            assert ("beats" in corpus.table.column_names) == has_beats, file
    with refused("placeholder tempo", 'with_events("beats"'):
        corpus.events(0, "beats")
    np.testing.assert_allclose(np.diff(corpus.with_events("beats", tmp_path).events(0, "beats")["start"]), 0.5)


@pytest.mark.parametrize("bpm", [100, 120])
def test_the_notes_decide_whether_a_single_tempo_is_real(tmp_path, bpm):
    write_wav(tmp_path / "a.wav", np.zeros(100 * 60), 100)
    random = np.random.default_rng(0)
    free = random.integers(100, 400, 100).cumsum()
    for ticks, has_beats in ((free, False), (250 * np.arange(1, 101) + random.integers(-15, 15, 100), True)):
        notes = [event for tick in ticks.tolist() for event in played(60, tick, tick + 50)]
        write_midi(tmp_path / "a.mid", [(0, "set_tempo", {"tempo": 60_000_000 // bpm}), *notes])
        assert ("beats" in wf.Corpus.open(tmp_path).table.column_names) == has_beats
