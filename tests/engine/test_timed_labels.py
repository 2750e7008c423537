import json
import shutil

import lhotse
import numpy as np
import pretty_midi
import pyarrow as pa
import pytest
import scipy.signal
from helpers import bits, noise, refused, strongest_hz, tone, whole_batch, write_wav
from hypothesis import given, settings
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.features.presets import PRESETS

RATE, STORED_RATE = 16000, 22050
CLICKS = {"long": np.arange(0.1013, 2.95, 0.1871), "short": np.array([0.0731, 0.2507])}


def table(**starts):
    rows = [{"id": name, "start": at, "end": at, "label": name} for name, each in starts.items() for at in each]
    return pa.Table.from_pylist(rows)


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """Each click is a bell of 0.3 ms, which no resampling changes."""
    folder = tmp_path_factory.mktemp("clicks")
    for (name, starts), seconds in zip(CLICKS.items(), (3, 0.37), strict=True):
        times = np.arange(round(seconds * STORED_RATE)) / STORED_RATE
        write_wav(folder / f"{name}.wav", 0.9 * np.exp(-(((times[:, None] - starts) / 3e-4) ** 2)).sum(1), STORED_RATE)
    return wf.Corpus.open(folder).with_events("clicks", table(**CLICKS))


def assert_on_their_clicks(samples, seconds, rate=RATE, least=0.05):
    """Every label has a peak within a sample, and every peak a label. A shift may cut a click in half."""
    peaks = scipy.signal.find_peaks(samples, height=least, prominence=least)[0]
    for places, others in ((seconds * rate, peaks), (peaks, seconds * rate)):
        for place in places:
            near = samples[max(0, round(place) - 15) : round(place) + 16]
            is_whole = (
                len(near) == 31
                and max(abs(near[0]), abs(near[-1])) < least / 5
                and np.abs(np.diff(near)).max() <= near.max() / 3
            )
            assert not is_whole or np.abs(others - place).min(initial=9) <= 1


EXACT = [
    "speed[factor=1~0.3]",
    "speed[p=0.5]",
    "shift[ms=0~300]",
    "resample[rate=12000]",
    "one_of[speed[factor=1.2],shift,gain[db=1]]",
]


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(EXACT), max_size=4),
    st.sampled_from(["zero", "repeat"]),
    st.sampled_from([None, 50]),
    st.integers(0, 99),
)
def test_labels_lie_within_a_sample_of_their_clicks(clicks, effects, pad, mixup, seed):
    task = wf.Excerpts(clicks, seconds=1, rate=RATE, pad=pad, mixup=mixup, views=2, augment=effects, events=["clicks"])
    batch = whole_batch(task, seed=seed)
    assert batch["clicks_lengths"].sum() > 0
    for place in np.ndindex(2, 2):
        starts = batch["clicks_start"][place][: batch["clicks_lengths"][place]]
        assert len(batch["clicks_label"][place[0]][place[1]]) == len(starts)
        if np.diff(starts).min(initial=1) > 0.003:  # Or two clips' clicks have merged.
            assert_on_their_clicks(batch["audio"][place][0], starts)


@pytest.fixture(scope="module")
def melody(tmp_path_factory):
    folder, pitches = tmp_path_factory.mktemp("melody"), np.array([60, 72, 65, 81, 57, 69])
    starts, samples = 0.2 + 0.6 * np.arange(6), np.zeros(4 * RATE)
    for start, pitch in zip(starts, pitches, strict=True):
        samples[round(start * RATE) :][: round(0.4 * RATE)] = tone(
            pretty_midi.note_number_to_hz(pitch), round(0.4 * RATE), RATE
        )
    write_wav(folder / "a.wav", samples, RATE)
    notes = {"id": ["a"] * 6, "start": starts, "end": starts + 0.4, "pitch": pitches, "velocity": [127, 64] * 3}
    return wf.Corpus.open(folder).with_events("notes", pa.table(notes))


STRETCHING = [
    "time_stretch[factor=1~0.25,method={0}]",
    "pitch_shift[semitones=0~4,method={0}]",
    "one_of[pitch_shift[semitones=3,method={0}],time_stretch[method={0}]]",
]


# The phase vocoder's long frames leave a faint tail after a tone of 0.5 that stops dead.
@pytest.mark.slow
@pytest.mark.parametrize(("method", "loudest_between"), [("splice", 0.05), ("auto", 0.1)])
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(EXACT[:3]), max_size=2), st.sampled_from(STRETCHING), st.integers(0, 2), st.integers(0, 99)
)
def test_notes_follow_their_tones_in_time_and_pitch(melody, method, loudest_between, effects, stretching, place, seed):
    effects = [*effects[:place], stretching.format(method), *effects[place:]]
    batch = whole_batch(wf.Excerpts(melody, seconds=2.5, augment=effects, events="notes"), seed=seed)
    samples, jitter = batch["audio"][0, 0], 0.03 / 0.7 ** sum("0.3" in each for each in effects)
    is_labelled = np.zeros(len(samples), bool)
    assert batch["notes_lengths"][0] >= 2
    for start, end, pitch in zip(*(batch[f"notes_{key}"][0] for key in ("start", "end", "pitch")), strict=True):
        is_labelled[max(0, round((start - jitter) * RATE)) : round((end + jitter) * RATE)] = True
        if len(inner := samples[round((start + jitter) * RATE) : max(0, round((end - jitter) * RATE))]) > 1500:
            assert min(inner[:200].max(), inner[-200:].max()) > 0.1
            heard = pretty_midi.hz_to_note_number(strongest_hz(np.pad(inner, 50000), RATE))
            assert abs(heard - pitch) <= 0.52  # The estimate is good to 0.02.
    assert np.abs(samples[~is_labelled]).max() < loudest_between


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("effects", [[], ["tempo[factor=1~0.3]"]], ids=str)
def test_a_roll_s_frame_is_centred_where_the_features_frame_is(clicks, preset, effects):
    features = wf.Features.preset(preset, log=None, mfcc=None, power=2, preemphasis=0, remove_dc=False)
    task = wf.Excerpts(
        clicks.filter([True, False]), seconds=2, features=features, views=8, augment=effects, rolls={"clicks": 1}
    )
    batch, errors = whole_batch(task), []
    assert batch["clicks_onsets"].shape == (1, 8, 1, batch["features"].shape[-1])
    for energies, onsets in zip(batch["features"][0].sum(1), batch["clicks_onsets"][0, :, 0], strict=True):
        errors += [energies[frame - 3 : frame + 4].argmax() - 3 for frame in np.flatnonzero(onsets[4:-4]) + 4]
    assert np.abs(errors).max() <= 1
    assert np.mean(np.abs(errors)) < (0.4 if effects else 0.05)


def test_rolls_agree_with_pretty_midi_but_for_edge_frames(shared, tmp_path):
    """Its frame k starts at k/100 s, where ours is centred, so our notes' edges may lie a frame later."""
    for file in sorted((shared / "data/midi/maestro").rglob("*.midi"))[::4]:
        write_wav(tmp_path / "a.wav", np.zeros(100 * 100), 100)
        shutil.copyfile(file, tmp_path / "a.mid")
        theirs = pretty_midi.PrettyMIDI(str(file))
        for sustain in (False, True):
            task = wf.Excerpts(
                wf.Corpus.open(tmp_path, sustain=sustain), rolls={"notes": range(21, 109)}, roll_rate=100, seconds=100
            )
            batch, expected = (
                whole_batch(task),
                theirs.get_piano_roll(100, pedal_threshold=64 if sustain else None)[21:109, :10000],
            )
            ours, edges = batch["notes_roll"][0], (batch["notes_onsets"] + batch["notes_offsets"])[0]
            is_edge = scipy.signal.convolve2d(edges, np.ones((1, 3)), "same") > 0
            wrong = ((ours > 0) != (expected > 0)) & ~is_edge
            # pretty_midi rounds the pedal to frames too, and so keeps a few notes through a quick lift, or loses them.
            assert wrong.sum() <= (0.02 * ours.sum() if sustain else 0) < ours.sum()
            if not sustain:
                np.testing.assert_allclose(127 * batch["notes_velocities"][0][~is_edge], expected[~is_edge], atol=1e-4)


def test_speakers_rolls_agree_with_lhotse_but_for_edge_frames(tmp_path):
    random, file = np.random.default_rng(0), write_wav(tmp_path / "a.wav", noise(20 * RATE), RATE)
    turns = [
        (round(random.uniform(0, 18), 3), round(random.uniform(0.1, 2), 3), "abc"[number % 3]) for number in range(20)
    ]
    (tmp_path / "a.rttm").write_text(
        "".join(f"SPEAKER a 1 {at} {length} <NA> <NA> {who} <NA> <NA>\n" for at, length, who in turns)
    )
    cut = lhotse.Recording.from_file(file).to_cut()
    cut.supervisions = list(lhotse.SupervisionSet.from_rttm(tmp_path / "a.rttm"))
    expected = cut.speakers_audio_mask(speaker_to_idx_map={"a": 0, "b": 1, "c": 2})[:, 80::160]  # At Kaldi's centres.
    corpus = wf.Corpus.open(file).with_events("speakers", tmp_path / "a.rttm")
    named, placed = (
        whole_batch(wf.Speech(corpus, features="kaldi", text=None, rolls={"speakers": each}))
        for each in (list("abc"), 4)
    )
    np.testing.assert_array_equal(named["speakers_roll"][0], expected)
    np.testing.assert_array_equal(
        placed["speakers_roll"][0], [*expected[expected.argmax(1).argsort()], 0 * expected[0]]
    )


def test_mixup_mixes_rolls_at_the_shares_of_the_labels(clicks):
    options = {"labels": {"id": list(CLICKS)}, "rolls": {"clicks": list(CLICKS)}, "roll_rate": 50, "pad": "repeat"}
    batch = whole_batch(wf.Excerpts(clicks, seconds=1, mixup=1, **options))
    np.testing.assert_allclose(batch["clicks_roll"].max(2), batch["id"], atol=1e-6)


class Delay(wf.Effect):
    samples: wf.Range = wf.Range(500, radius=500, integer=True)

    def apply_row(self, values, rate, drawn):
        return np.pad(values, ((0, 0), (drawn["samples"], 0)))[:, : values.shape[1]]

    def label_movement(self, drawn):
        return {"delay_seconds": drawn["samples"] / RATE}


def test_an_effect_inside_the_package_says_how_it_moves_sound_as_a_user_s_does(clicks):
    ours = type("Delay", (Delay,), {"__module__": "wavefeed.effects.delay"})()
    batch = whole_batch(wf.Excerpts(clicks, seconds=1, rate=RATE, augment=ours, events="clicks"))
    assert_on_their_clicks(batch["audio"][0, 0], batch["clicks_start"][0])


def test_a_user_s_effect_is_followed_if_it_says_how(clicks):
    batch = whole_batch(wf.Excerpts(clicks, seconds=1, rate=RATE, augment=[Delay(), "speed"], events="clicks"))
    assert batch["clicks_lengths"][0] > 3
    assert_on_their_clicks(batch["audio"][0, 0], batch["clicks_start"][0])
    for effect in (
        "warp",
        "one_of[gain,shift[wrap=true]]",
        "spec_augment[warp=5]",
        wf.effects.Call(lambda x, _: x, stretch=2),
    ):
        with refused("cannot follow"):
            wf.Excerpts(clicks, features="kaldi", augment=effect, events="clicks")


@pytest.mark.parametrize("parent", [wf.effects.Speed, wf.effects.Shift, wf.effects.TimeStretch, wf.effects.PitchShift])
def test_a_subclass_that_replaces_no_code_is_followed_as_its_parent(clicks, parent):
    effects = parent(), type("Mine", (parent,), {})()
    batches = [whole_batch(wf.Excerpts(clicks, seconds=1, augment=each, events="clicks")) for each in effects]
    assert bits(batches[0]) == bits(batches[1])


@pytest.mark.parametrize("parent", [wf.effects.Speed, wf.effects.Shift, Delay])
@pytest.mark.parametrize("method", ["apply", "apply_row"])
def test_a_subclass_that_replaces_what_moves_time_has_to_say_how(clicks, parent, method):
    replacing = type("Mine", (parent,), {method: lambda self, values, *_: values})
    for effect in (replacing, type("Heir", (replacing,), {})):
        with refused("cannot follow", "label_movement"):
            wf.Excerpts(clicks, augment=effect(), events="clicks")
    declaring = type("Declaring", (replacing,), {"label_movement": lambda self, drawn: {}})
    batches = [whole_batch(wf.Excerpts(clicks, augment=each, events="clicks")) for each in (declaring(), ())]
    np.testing.assert_array_equal(batches[0]["clicks_start"], batches[1]["clicks_start"])


def test_events_change_no_other_key_and_run_on_a_device(clicks):
    options = {"seconds": 1, "features": "kaldi", "channels": 2, "augment": ["shift", "tempo"]}
    task = wf.Excerpts(clicks, events="clicks", rolls={"clicks": 1}, **options)
    batch, plain = whole_batch(task), whole_batch(wf.Excerpts(clicks, **options))
    assert bits({key: batch[key] for key in plain}) == bits(plain)
    np.testing.assert_array_equal(
        whole_batch(task, device="cpu", compute="device")["clicks_roll"], batch["clicks_roll"]
    )


def test_aligned_stems_bring_their_events_and_shared_ones_once(clicks, tmp_path):
    for stem, row in (("vocals", 0), ("drums", 1)):
        write_wav(
            tmp_path / f"song/{stem}.wav",
            np.pad(clicks.audio(row)[0], (0, 3 * STORED_RATE))[: 3 * STORED_RATE],
            STORED_RATE,
        )
    corpus = wf.Corpus.open(tmp_path).with_events("clicks", table(vocals=CLICKS["long"], drums=CLICKS["short"]))
    options = {"stems": ["vocals", "drums"], "seconds": 1, "events": ["clicks", "beats"], "augment": ["speed", "shift"]}
    corpus = corpus.with_events("beats", table(song=CLICKS["long"]))
    batch = whole_batch(wf.Mixtures(corpus, mix="aligned", **options))
    for row, labels in enumerate(batch["clicks_label"]):
        assert_on_their_clicks(batch["mixture"][row, 0], batch["clicks_start"][row, : len(labels)], STORED_RATE)
        assert batch["beats_lengths"][row] == labels.count("vocals") > 3
    with refused("aligned"):
        wf.Mixtures(corpus, **options)


@pytest.fixture(scope="module")
def lecture(tmp_path_factory):
    """Word n is the constant (n + 1)/1024. Some touch each other."""
    folder, random = tmp_path_factory.mktemp("lecture"), np.random.default_rng(0)
    lengths, pauses = (
        random.integers(1000, 9000, 150),
        random.choice([0, 0, 700, 4000, 90000], 150, p=[0.3, 0.3, 0.2, 0.17, 0.03]),
    )
    ends = np.cumsum(lengths + pauses)
    samples = np.zeros(ends[-1] + 500)
    for number, (end, length) in enumerate(zip(ends, lengths, strict=True)):
        samples[end - length : end] = (number + 1) / 1024
    write_wav(folder / "a.wav", samples, RATE)
    words = {
        "id": ["a"] * 150,
        "start": (ends - lengths) / RATE,
        "end": ends / RATE,
        "label": list(map(str, range(150))),
    }
    return wf.Corpus.open(folder).with_events("words", pa.table(words)), lengths


@pytest.mark.parametrize("effects", [[], ["speed[factor=1~0.2]"]], ids=str)
def test_windows_from_words_cut_none_and_hold_each_once(lecture, effects):
    (corpus, lengths), seen = lecture, []
    task = wf.Speech(
        corpus,
        features=None,
        seconds=3,
        text_from="words",
        text=lambda text: list(map(int, text.split())),
        events="words",
        augment=effects,
    )
    for batch in wf.Loader(task, batch_size=4):
        for row, text in enumerate(batch["text"]):
            seen += (numbers := batch["tokens"][row, : batch["token_lengths"][row]].tolist())
            assert batch["words_label"][row] == text.split()
            stretches = (batch["words_end"] - batch["words_start"])[row, : len(numbers)] * RATE / lengths[numbers]
            np.testing.assert_allclose(stretches, stretches[0] if effects else 1, rtol=1e-3)
            if not effects:
                heard = np.bincount(np.rint(batch["audio"][row] * 1024).astype(int), minlength=151)[1:]
                np.testing.assert_array_equal(heard, lengths * np.isin(np.arange(150), numbers))
    assert sorted(seen) == list(range(150))
    with refused("without a break", "Raise seconds"):
        wf.Speech(corpus, seconds=0.3, text_from="words")


def test_clips_without_words_are_counted(clips):
    labels = ["yes"] + ["sil"] * (len(clips) - 1)
    words = pa.table(
        {"id": clips.table["id"], "start": [0.0] * len(clips), "end": [0.01] * len(clips), "label": labels}
    )
    task = wf.Speech(clips.with_events("words", words), seconds=1, text_from="words")
    assert (len(task), task.left_out) == (1, {"without words": len(clips) - 1})


@pytest.mark.parametrize("kind", ["corpus", "speech", "excerpts"])
def test_exports_keep_events_on_their_sound(clicks, command, tmp_path, kind):
    clicks.pack(tmp_path / "pack")
    task = {
        "speech": {"text": None, "features": "kaldi"},
        "excerpts": {"seconds": 1, "hop_seconds": 1, "views": 2, "features": "kaldi"},
    }
    if kind == "corpus":
        command("export", "pack", "out", "--augment=speed", "--augment=shift", f"--rate={RATE}")
    else:
        recipe = {"corpus": "pack", kind: task[kind] | {"augment": ["speed", "shift", "tempo"]}}
        (tmp_path / "run.yaml").write_text(json.dumps(recipe))
        command("export", "run.yaml", "features")
        recipe[kind]["augment"].remove("tempo")  # Audio files cannot hold it.
        (tmp_path / "run.yaml").write_text(json.dumps(recipe))
        command("export", "run.yaml", "out", "--format=wav")
        assert len(wf.Corpus.open(tmp_path / "features").events(0, "clicks")["start"]) > 2
    exported = wf.Corpus.open(tmp_path / "out")
    assert len(exported.events(0, "clicks")["start"]) > 2
    for row in range(len(exported)):
        assert_on_their_clicks(exported.audio(row)[0], exported.events(row, "clicks")["start"])


def test_the_preview_draws_events_and_rolls_before_and_after(clicks, command, tmp_path):
    (tmp_path / "long.lab").write_text("0.5 2.5 <b>word\n")
    corpus = {"path": clicks.table["path"][0].as_py(), "with_events": {"words": "long.lab"}}
    task = {"seconds": 2, "features": "kaldi", "augment": "speed", "rolls": {"words": 1}}
    (tmp_path / "run.yaml").write_text(json.dumps({"corpus": corpus, "excerpts": task, "loader": {"batch_size": 1}}))
    page = (tmp_path / command("preview", "run.yaml")["page"]).read_text()
    assert page.count(">&lt;b&gt;word</span>") == page.count('alt="Roll of words"') == 2
