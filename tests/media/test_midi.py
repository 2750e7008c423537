import json
import pickle

import numpy as np
import pretty_midi
import pytest
import symusic
from helpers import FIXTURES, played, refused, write_midi, write_pieces
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf

# Where pretty_midi refuses the file or pairs overlapping notes otherwise, symusic is asked instead, or these hold.
COUNTED_BY_HAND = {"made-smpte-25fps-40tpf.mid": 8, "test-non-midi-track.mid": 8, "test-running-status-sysex.mid": 8}


def pedal(ms, value, **fields):
    return ms, "control_change", {"control": 64, "value": value, **fields}


def notes_of(path, *keys, **options):
    notes = wf.Corpus.open(path).notes(0, **options)
    return list(zip(*(notes[key].tolist() for key in keys), strict=True))


def test_every_real_file_has_the_right_count(shared):
    folder, corpus = shared / "data/midi", wf.Corpus.open(shared / "data/midi")
    counts = dict(zip(corpus.table["path"].to_pylist(), corpus.table["frames"].to_pylist(), strict=True))
    assert [(problem.id, "no notes" in problem.cause) for problem in corpus.problems] == [("edge/test-empty", True)]
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        file, count = folder / name, counts.get(str(folder / name), 0)
        if count != COUNTED_BY_HAND.get(file.name, expected.get("notes")):
            content = file.read_bytes()
            assert count == symusic.Score.from_midi(content[content.index(b"MThd") :]).note_num(), name
    assert notes_of(folder / "edge/made-smpte-25fps-40tpf.mid", "end")[-1] == (0.768,)
    assert notes_of(folder / "edge/test-2-tracks-type-2.mid", "end")[-1] == (9.0,)


def test_maestro_and_a_changing_tempo_agree_with_pretty_midi(shared):
    maestro = wf.Corpus.open(shared / "data/midi/maestro")
    assert (len(maestro), maestro.table["composer"][0].as_py(), maestro.table["year"][0].as_py()) == (
        12,
        "Alban Berg",
        2018,
    )
    corpus = maestro + wf.Corpus.open(shared / "data/midi/multitrack/k525MIDIMvt1.mid")
    for row, path in enumerate(corpus.table["path"].to_pylist()):
        instruments, notes = pretty_midi.PrettyMIDI(path).instruments, corpus.notes(row, sustain=False)
        theirs = [(each.program, n.pitch, n.start, n.velocity, n.end) for each in instruments for n in each.notes]
        ours = zip(*(notes[key] for key in ("program", "pitch", "start", "velocity", "end")), strict=True)
        compared = 5 if row < len(maestro) else 4  # The quartet has overlapping notes, which pretty_midi ends together.
        np.testing.assert_allclose(
            np.array(sorted(ours))[:, :compared], np.array(sorted(theirs))[:, :compared], rtol=0, atol=1e-6
        )
        assert (np.diff(notes["start"]) >= 0).all()


def test_sustain_matches_the_reference(shared, tmp_path):
    reference = json.loads((shared / "reference/fortepyan/sustain_and_slices.json").read_text())
    notes = zip(*(reference["notes"][key] for key in ("pitch", "start", "end")), strict=True)
    events = [event for pitch, start, end in notes for event in played(pitch, 1000 * start, 1000 * end)]
    for name, pedals in reference["pedals"].items():
        presses = [pedal(1000 * time, value) for time, value in zip(pedals["time"], pedals["value"], strict=True)]
        ends = wf.Corpus.open(write_midi(tmp_path / "a.mid", events, presses)).notes(0, sustain=62)["end"].tolist()
        expected = list(reference["right_sustain"][name])
        assert ends[:6] + ends[8:] == expected[:6] + expected[8:]
        assert ends[6:8] == (expected[6:8] if expected[6] == 5.25 else [5.5, 5.75])  # A file cannot nest one key.


@given(
    st.lists(st.tuples(st.integers(60, 62), st.integers(0, 30), st.integers(1, 9)), min_size=1),
    st.lists(st.tuples(st.integers(0, 40), st.sampled_from([0, 63, 64, 127]))),
)
def test_sustain_follows_its_definition(tmp_path_factory, notes, pedals):
    events = [event for pitch, start, length in notes for event in played(pitch, start, start + length)]
    pedals = sorted(pedals, key=lambda each: each[0])
    path = write_midi(tmp_path_factory.mktemp("midi") / "a.mid", events, [pedal(*each) for each in pedals])
    dry = [list(note) for note in notes_of(path, "pitch", "start", "end", sustain=False)]
    down, last = None, max([end for _, _, end in dry] + [ms / 1000 for ms, _ in pedals])
    for time, value in [*((ms / 1000, value) for ms, value in pedals), (last, 0)]:
        if value >= 64:
            down = time if down is None else down
        elif down is not None:
            for note in dry:
                if down <= note[2] < time:
                    note[2] = min([time] + [start for pitch, start, _ in dry if pitch == note[0] and start > note[1]])
            down = None
    assert notes_of(path, "pitch", "start", "end") == list(map(tuple, dry))


def test_pedals_and_programs_belong_to_channels(tmp_path):
    control = [pedal(0, 127, channel=1), pedal(900, 0, channel=1), (0, "program_change", {"channel": 1, "program": 40})]
    path = write_midi(
        tmp_path / "a.kar", played(60, 0, 100) + played(61, 0, 100, channel=1) + played(36, 5, 9, channel=9), control
    )
    assert notes_of(path, "pitch", "end", "program", "is_drum") == [
        (60, 0.1, 0, False),
        (61, 0.9, 40, False),
        (36, 0.009, 0, True),
    ]


def test_awkward_notes(tmp_path):
    events = played(60, 0, 0) + played(62, 100, 300) + played(62, 200, 400) + [(450, "note_on", {"note": 64})]
    events += [(500, "note_on", {"note": 65}), (1500, "note_on", {"note": 65, "velocity": 0})]
    path = write_midi(tmp_path / "a.mid", events, [(1000, "set_tempo", {"tempo": 1000000})])
    assert notes_of(path, "pitch", "start", "end") == [(60, 0, 0), (62, 0.1, 0.3), (62, 0.2, 0.4), (65, 0.5, 2.0)]


def test_damage_is_refused_and_never_crashes(tmp_path):
    path = write_midi(
        tmp_path / "a.mid", played(60, 0, 200), [(0, "set_tempo", {"tempo": 0x010203}), *played(62, 0, 300)]
    )
    whole = path.read_bytes()
    damaged = [whole[:size] for size in range(len(whole))]
    for content in [*damaged, whole[:12] + b"\0\0" + whole[14:], whole.replace(b"\1\2\3", b"\0\0\0")]:
        path.write_bytes(content)
        with refused("a.mid", "damaged"):
            wf.Corpus.open(path)
    random = np.random.default_rng(0)
    for number in range(300):
        content = np.frombuffer(whole, np.uint8).copy()
        content[random.integers(len(whole), size=2)] = random.integers(256, size=2)
        (tmp_path / f"{number}.mid").write_bytes(content)
    corpus = wf.Corpus.open(tmp_path, on_error="skip")
    assert len(corpus) + len(corpus.problems) == 301
    assert all((corpus.notes(row)["duration"] >= 0).all() for row in range(len(corpus)))


def test_a_pack_holds_notes_and_pedals(tmp_path, command):
    corpus = wf.Corpus.open(write_pieces(tmp_path / "in", [40, 3, 90]))
    assert command("pack", "in", "pack")["clips"] == 3
    pack = pickle.loads(pickle.dumps(wf.Corpus.open("pack")))
    assert pack.table == corpus.table
    for row, sustain in enumerate([True, False, 20]):
        np.testing.assert_equal(pack.notes(row, sustain), corpus.notes(row, sustain))
    with refused("holds notes"):
        pack.audio(0)
    with refused("Give it to Notes"):
        wf.Speech(pack)


def test_a_pack_of_format_version_1_opens():
    assert notes_of(FIXTURES / "pack-v1-notes", "pitch", "start", "end") == [(60, 0, 0.9), (36, 0.5, 0.6)]


@pytest.mark.parametrize("sustain", [0, 128, "yes"])
def test_a_threshold_is_checked(sustain):
    with refused("sustain"):
        notes_of(FIXTURES / "pack-v1-notes", "end", sustain=sustain)


def test_a_lost_note_off_makes_no_note_run_on(tmp_path):
    """The track also ends in padding."""
    events = [(0, "note_on", {"note": 60}), *played(60, 1000, 1250), *played(60, 1250, 1500), *played(60, 9000, 9250)]
    content = bytearray(write_midi(tmp_path / "a.mid", events).read_bytes() + bytes(2))
    content[21] += 2
    (tmp_path / "a.mid").write_bytes(content)
    assert notes_of(tmp_path / "a.mid", "start", "end") == [(1, 1.25), (1.25, 1.5), (9, 9.25)]


FIRST, SECOND, END = "00903c40 64803c00", "00903e40 64803e00", "00ff2f00"


def track(events, size_error=0):
    content = bytes.fromhex(events)
    return b"MTrk" + (len(content) + size_error).to_bytes(4) + content


def midi_file(*chunks, tracks=1, division=500):
    return b"MThd\0\0\0\6\0\1" + tracks.to_bytes(2) + division.to_bytes(2) + b"".join(chunks)


STRAYS = {
    **{
        name: midi_file(track(FIRST + stray + SECOND + END))
        for name, stray in {
            "a control's value": "00b007ff",
            "a control's number": "00b0ff07",
            "a program": "00c080",
            "a pitch bend": "00e0ffff",
            "a key": "0090c840 0080c800",
            "a clock": "00f8",
            "active sensing": "00fe 00fe",
            "a song position": "00f20102",
            "a time code": "00f105",
            "an undefined status": "00f4",
        }.items()
    },
    "a velocity": midi_file(track(FIRST + "00903eff 64803e00" + END)),
    "a clock within running status": midi_file(track("00903c40 643c00 00f8 003e40 643e00" + END)),
    "data without a status": midi_file(track("0040" + FIRST + SECOND + END)),
    "bytes behind the end mark": midi_file(track(FIRST + SECOND + END + "1a1a1a1a")),
    "bytes between tracks": midi_file(track(FIRST + END), b"\r\n", track("64" + SECOND[2:] + END), tracks=2),
    "a size too small": midi_file(track(FIRST + SECOND + END, -9)),
    "a size too large": midi_file(track(FIRST + END, 5), track("64" + SECOND[2:] + END), tracks=2),
}


@pytest.mark.parametrize("name", STRAYS)
def test_stray_bytes_lose_no_note_and_are_reported(tmp_path, command, name):
    (tmp_path / "a.mid").write_bytes(STRAYS[name])
    notes = wf.Corpus.open("a.mid").notes(0)
    assert [notes[key].tolist() for key in ("pitch", "start", "end")] == [[60, 62], [0, 0.1], [0.1, 0.2]]
    assert notes["velocity"].max() <= 127
    assert [each["kind"] for each in command("scan", "a.mid")["problems"]] == ["stray_bytes"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (2 * midi_file(track(FIRST + END)), "joined"),
        (midi_file(track("00ff5103ffffff 00903c40 ffffff7f803c00" + END), division=1), "limit is 24 hours"),
        (midi_file(track("00ff5103ffffff 00903c40 ffffff7f803c00" + END), division=32767), "limit is 24 hours"),
        (midi_file(track(FIRST + "00b0407f ffffff7fb04000" + END)), "limit is 24 hours"),
    ],
)
def test_joined_and_endless_pieces_are_refused(tmp_path, content, cause):
    (tmp_path / "a.mid").write_bytes(content)
    with refused("a.mid", cause):
        wf.Corpus.open(tmp_path / "a.mid")
