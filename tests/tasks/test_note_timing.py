import io

import miditok
import numpy as np
import pretty_midi
import pyarrow.parquet as pq
import pytest
import symusic
from helpers import FIXTURES, refused, whole_batch, write_midi

import wavefeed as wf


@pytest.fixture
def waltz(tmp_path):
    """Eight bars of 3/4 at 90, then 6/8 at 60, with the pitch 40 + n on quarter n and the pedal down in odd bars."""
    events = [(0, "set_tempo", {"tempo": 666667}), (0, "time_signature", {"numerator": 3, "denominator": 4})]
    events += [(12000, "set_tempo", {"tempo": 10**6}), (12000, "time_signature", {"numerator": 6, "denominator": 8})]
    for quarter in range(48):
        events += [
            (500 * quarter + at, "note_on", {"note": 40 + quarter, "velocity": v}) for at, v in ((0, 80), (250, 0))
        ]
    events += [(1500 * bar + 10, "control_change", {"control": 64, "value": bar % 2 * 127}) for bar in range(16)]
    write_midi(tmp_path / "waltz.mid", sorted(events, key=lambda event: event[0]))
    return wf.Corpus.open(tmp_path / "waltz.mid")


def saved(notes, **options):
    wf.save_midi(notes, file := io.BytesIO(), **options)
    return file.getvalue()


def notes_in(content):
    parts = pretty_midi.PrettyMIDI(io.BytesIO(content)).instruments
    found = [(n.pitch, part.program, part.is_drum, n.start, n.end, n.velocity) for part in parts for n in part.notes]
    return np.array(sorted(found))


@pytest.mark.parametrize("placement", ["grid", "random"])
def test_a_window_holds_the_notes_that_start_in_its_time(shared, placement):
    corpus = wf.Corpus.open(next(iter(sorted((shared / "data/midi/maestro").rglob("*.mid*")))))
    piece, task = corpus.notes(0), wf.Notes(corpus, seconds=5, placement=placement, max_pause=None, tokenizer="default")
    batch = whole_batch(task)
    for row, (first, count) in enumerate(zip(batch["start_time"], batch["note_lengths"], strict=True)):
        inside = (piece["start"] >= first) & (piece["start"] < first + 5)
        assert (
            batch["pitch"][row].tolist()
            == np.pad(piece["pitch"][inside], (0, batch["pitch"].shape[1] - count)).tolist()
        )
        np.testing.assert_allclose(batch["end"][row, :count], piece["end"][inside] - first, atol=1e-5)
        assert task.tokenizer.decode(batch["tokens"][row])["pitch"].tolist() == piece["pitch"][inside].tolist()
    assert placement == "random" or batch["note_lengths"].sum() == len(piece["pitch"])


def test_random_windows_by_time_differ_though_notes_come_in_chords(tmp_path):
    events = [
        (500 * beat + at, "note_on", {"note": pitch, "velocity": velocity})
        for beat in range(20)
        for at, velocity in ((0, 80), (250, 0))
        for pitch in (60, 64, 67)
    ]
    write_midi(tmp_path / "chords.mid", events)
    batch = whole_batch(wf.Notes(tmp_path / "chords.mid", seconds=2, hop_seconds=0.1))
    assert sorted(batch["first_note"]) == list(range(0, 60, 3))
    with refused("any notes left", "programs"):
        wf.Notes(tmp_path / "chords.mid", seconds=2, programs=[5])


def test_effects_keep_to_the_notes_of_windows_that_differ_in_size(waltz):
    options = {"seconds": 4, "hop_seconds": 1, "placement": "grid"}
    plain, task = (
        whole_batch(wf.Notes(waltz, **options)),
        wf.Notes(waltz, augment=["jitter[ms=900]", "velocity"], **options),
    )
    batch = whole_batch(task)
    np.testing.assert_array_equal(np.sort(batch["pitch"]), np.sort(plain["pitch"]))
    for row, count in enumerate(batch["note_lengths"]):
        assert np.diff(batch["start"][row, :count], prepend=0).min() == 0
        assert (
            wf.Loader(task, batch_size=1, shuffle=False).batch(row)["start"][0].tolist()
            == batch["start"][row, :count].tolist()
        )
    with refused("seconds", "length"):
        wf.Notes(waltz, seconds=4, length=64)


@pytest.mark.parametrize("timing", [False, True])
def test_pretty_midi_reads_a_saved_window_back(shared, timing):
    corpus = wf.Corpus.open([shared / "data/midi/multitrack", shared / "data/midi/maestro/2008"])
    batch = wf.Loader(wf.Notes(corpus, seconds=8, timing=timing, augment="stretch"), batch_size=24).batch(0)
    for row, count in enumerate(batch["note_lengths"]):
        keys = ("pitch", "program", "is_drum", "start", "end", "velocity")
        expected = np.array(sorted(zip(*(batch[key][row, :count].tolist() for key in keys), strict=True)))
        found = notes_in(saved(batch, row=row))
        found[:, 3:5] += batch["tempo_time"][row, 0] if timing else 0
        np.testing.assert_allclose(np.sort(found[:, 3:], axis=0), np.sort(expected[:, 3:], axis=0), atol=1e-3)
        np.testing.assert_allclose(found[:, :4], expected[:, :4], atol=1e-3)


@pytest.mark.parametrize("augment", [[], ["stretch[factor=1.3]"]])
def test_miditok_finds_the_pieces_own_bars(waltz, tmp_path, augment):
    remi, windows = (
        miditok.REMI(miditok.TokenizerConfig(use_time_signatures=True, time_signature_range={4: [3, 4], 8: [6]})),
        [],
    )

    def tokens(notes):
        windows.append(remi.encode(symusic.Score.from_midi(saved(notes)))[0].tokens)
        return [1]

    options = {"length": 7, "step": 1, "placement": "grid", "sustain": False, "augment": augment}
    whole_batch(wf.Notes(waltz.pack(tmp_path / "pack"), timing=True, tokenizer=tokens, **options), threads=0)
    for first, window in enumerate(windows):
        bars = [
            [int(each[6:]) - 40 for each in bar.split() if "Pitch" in each] for bar in " ".join(window).split("Bar")
        ]
        assert bars[1:] == [
            [n for n in range(first, first + 7) if n // 3 == bar] for bar in range(first // 3, first // 3 + 3)
        ]
        assert window[1] == ("TimeSig_3/4" if first < 24 else "TimeSig_6/8")
    assert len(windows) == 42


def test_pedals_and_tempo_of_a_window_and_of_a_piece(waltz, tmp_path):
    batch = whole_batch(wf.Notes(waltz, length=4, step=22, placement="grid", sustain=False, timing=True))
    assert batch["tempo_time"][1].tolist() == pytest.approx([-2 / 3, 4 / 3], abs=1e-4)
    assert (batch["tempo_bpm"][1].round().tolist(), batch["tempo_lengths"].tolist()) == ([90, 60], [1, 2, 1])
    assert batch["pedal_value"][1].tolist() == [127, 0]
    assert batch["pedal_time"][1].tolist() == pytest.approx([0, 4 / 3 + 0.02], abs=1e-4)

    wf.save_midi(waltz.notes(0, sustain=False, timing=True), tmp_path / "again.mid")
    for key, values in wf.Corpus.open(tmp_path / "again.mid").notes(0, timing=True).items():
        np.testing.assert_allclose(values, waltz.notes(0, timing=True)[key], atol=1e-3)
    with refused("packed without its tempo"):
        wf.Notes(FIXTURES / "pack-v1-notes", length=1, timing=True)


def parts_in(content):
    return [(part.program, part.is_drum, len(part.notes)) for part in symusic.Score.from_midi(content).tracks]


def test_a_saved_piece_keeps_its_tracks_in_their_order(tmp_path):
    """Each enters before the one above it, and two share a program."""
    band = pretty_midi.PrettyMIDI()
    for number, (program, is_drum) in enumerate([(55, False), (0, True), (2, False), (33, False), (2, False)]):
        band.instruments.append(part := pretty_midi.Instrument(program, is_drum))
        part.notes = [pretty_midi.Note(90, 50 + number, start / 2, start / 2 + 0.25) for start in range(5 - number, 8)]
    band.write(str(file := tmp_path / "band.mid"))
    for corpus in (wf.Corpus.open(file), wf.Corpus.open(file).pack(tmp_path / "pack")):
        assert parts_in(saved(corpus.notes(0))) == parts_in(file.read_bytes())
    batch = whole_batch(wf.Notes(file, length=25, timing=True))
    assert parts_in(saved(batch, row=0)) == parts_in(file.read_bytes())
    batch = whole_batch(wf.Notes(file, seconds=1, programs=[2], timing=True, augment="jitter[ms=900]"))
    np.testing.assert_array_equal(batch["midi_track"], (batch["pitch"] - 50).clip(0))


@pytest.mark.parametrize("name", ["*RageTogether", "AtTheLake", "GonzoSurf"])
def test_miditok_gives_a_saved_piece_the_tokens_of_its_original(shared, name):
    (file,) = (shared / "data/midi/multitrack").glob(f"{name}.mid")
    content = saved(wf.Corpus.open(file).notes(0, sustain=False, timing=True))
    remi = miditok.REMI(miditok.TokenizerConfig(use_programs=True, use_tempos=True, use_time_signatures=True))
    assert parts_in(content) == parts_in(file.read_bytes())
    assert remi.encode(symusic.Score.from_midi(content)).ids == remi.encode(file).ids


def test_a_change_of_metre_adds_no_tempo():
    note = {"pitch": [60], "velocity": [64], "start": [0], "duration": [9]}
    timing = {"tempo_time": [0, 2], "tempo_bpm": [90, 90], "tempo_numerator": [3, 4], "tempo_denominator": [4, 4]}
    score = symusic.Score.from_midi(saved(note | timing))
    assert (len(score.tempos), len(score.time_signatures)) == (1, 2)


def test_notes_without_tracks_are_saved_in_the_order_of_their_programs_first_notes():
    notes = {"pitch": [60] * 4, "velocity": [64] * 4, "start": [0, 0, 1, 2], "duration": [1] * 4}
    assert parts_in(saved(notes | {"program": [55, 2, 33, 2]})) == [(55, False, 1), (2, False, 2), (33, False, 1)]


def test_windows_by_time_are_exported(waltz, tmp_path, command):
    (tmp_path / "run.yaml").write_text(
        "corpus: waltz.mid\nnotes: {seconds: 4, placement: grid}\nloader: {batch_size: 2}"
    )
    command("export", "run.yaml", "out")
    windows = pq.read_table(tmp_path / "out/data")["notes"].to_pylist()
    assert [pitch for window in windows for pitch in window["pitch"]] == list(range(40, 88))


def test_what_is_no_midi_is_refused():
    note = {"pitch": [60], "velocity": [64], "start": [0], "duration": [1]}
    tempo = {"tempo_time": [0], "tempo_bpm": [90], "tempo_numerator": [3], "tempo_denominator": [4]}
    assert notes_in(saved(note)).tolist() == [[60, 0, 0, 0, 1, 64]]
    assert len(notes_in(saved({key: [] for key in note}))) == 0
    for change, words in [
        ({"pitch": [128]}, "0 to 127"),
        ({"start": [-1]}, "Correct their times"),
        ({"duration": [np.nan]}, "Correct their times"),
        ({"velocity": [1, 2]}, "equally long"),
        ({"pitch": [[60]]}, "row="),
        ({"velocity": 64}, "row="),
        ({"start": [0, 1], "duration": [1, 1, 1]}, "equally long"),
        ({"start": ["0"]}, "start must be an array of numbers"),
        ({"start": [[0], [1, 2]]}, "start must be an array of numbers"),
        (tempo | {"tempo_bpm": [np.nan]}, "tempo_bpm"),
        (tempo | {"tempo_bpm": [0]}, "tempo_bpm"),
        (tempo | {"tempo_time": [np.inf]}, "tempo_time"),
        (tempo | {"tempo_denominator": [3]}, "power of two"),
        ({key: each * 2 for key, each in tempo.items()} | {"tempo_time": [1, 0]}, "in order"),
        ({key: [] for key in tempo}, "at least one"),
        ({"pedal_time": [np.nan], "pedal_value": [127], "pedal_program": [0]}, "pedal_time"),
        (tempo | {"tempo_bpm": [300], "start": [40000]}, "too far apart"),
    ]:
        with refused(words):
            saved(note | change)
    with refused("must be a dict"):
        saved(None)
    for row in (1, -2, 0.5, "0"):
        with refused("row"):
            saved({key: [each] for key, each in note.items()}, row=row)
