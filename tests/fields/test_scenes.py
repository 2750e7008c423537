"""Mixes and concatenations of tones and clicks, whose places and levels can be read from the sound itself."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from helpers import bits, level_db, noise, refused, tone, whole_batch, write_wav

import wavefeed as wf

RATE = 8000
WORDS = ["one", "two", "three", "four", "five", "six"]


def corpus_of(folder, clips, **columns):
    paths = [str(write_wav(folder / f"{row}.wav", clip, RATE, "FLOAT")) for row, clip in enumerate(clips)]
    return wf.Corpus.open(
        pa.table({"id": [f"{folder.name}{row}" for row in range(len(clips))], "path": paths, **columns})
    )


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """Each has a pitch and a length of its own, and is not 0 at any sample."""
    clips = [tone(300 + 200 * row, 1000 + 330 * row, RATE, 0.1) + 0.2 for row in range(6)]
    return corpus_of(tmp_path_factory.mktemp("tone"), clips, text=WORDS, speaker=list("aabbcc"))


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """Each has an event at its one click."""
    places = [100, 700, 350, 3000]
    clips = [np.eye(1, length, place)[0] / 2 for length, place in zip([400, 900, 1500, 9000], places, strict=True)]
    corpus = corpus_of(tmp_path_factory.mktemp("click"), clips, kind=list("xyxz"))
    seconds = np.divide(places, RATE)
    events = {"id": corpus.table["id"], "start": seconds, "end": seconds + 1 / RATE, "label": corpus.table["kind"]}
    return corpus.with_events("clicks", pa.table(events))


def rows_of(batch, key):
    return [samples[0, :length] for samples, length in zip(batch[key], batch[f"{key}_lengths"], strict=True)]


def events_of(batch, key, row):
    count = batch[f"{key}_lengths"][row]
    return (
        batch[f"{key}_start"][row, :count] * RATE,
        batch[f"{key}_end"][row, :count] * RATE,
        batch[f"{key}_label"][row],
    )


def random_scene(random, tones, clicks):
    def pick(*options):
        return options[random.integers(len(options))]

    def said():
        return wf.Audio(tones).apply(pick("gain", "speed[factor=0.8..1.3]", "one_of[gain,speed]"))

    first = pick(wf.Audio(), wf.Audio(seconds=0.2), wf.concat(wf.Audio(), said(), seconds=1, gap="-0.02..0.1"))
    hum, ticks = pick(wf.Audio(tones), said(), wf.Audio(tones, seconds=0.1)), wf.Audio(clicks)
    place, length = pick("start", "random"), pick("first", "longest")
    inner = wf.mix(first, hum, snr="-10..20", place=place, length=length)
    return first, hum, inner, ticks, wf.mix(inner, ticks, count=pick(1, 3, "0..4"), place=pick("start", "random"))


@pytest.mark.parametrize("seed", range(40))
def test_parts_add_up_ratios_hold_and_labels_lie_on_their_sound(tones, clicks, seed):
    first, hum, inner, ticks, scene = random_scene(np.random.default_rng(seed), tones, clicks)
    parts = {"first": inner.part(first), "hum": inner.part(hum), "ticks": scene.part(ticks)}
    later = parts["ticks"].apply("shift[ms=-30..30]", "chain[shift[ms=20],shift[ms=-20],p=0.5]")
    labels = {"snr": inner.drawn("mix.snr"), "clicks": scene.events("clicks"), "hummed": parts["hum"].events("text")}
    fields = parts | labels | {"scene": scene, "later": later, "moved": later.events("clicks")}
    batch = wf.Loader(wf.Examples(tones, fields), batch_size=6, seed=seed).batch(0)
    for row, (whole, *own) in enumerate(zip(*(rows_of(batch, key) for key in ("scene", *parts)), strict=True)):
        np.testing.assert_allclose(whole, sum(own), rtol=0, atol=1e-6)
        (start,), (end,), _ = events_of(batch, "hummed", row)
        sounding = np.flatnonzero(own[1])
        assert abs(sounding[0] - start) <= 1 >= abs(sounding[-1] + 1 - end)
        spoken = own[0][: np.flatnonzero(own[0])[-1] + 1]
        assert level_db(spoken) - level_db(own[1][sounding[0] : sounding[-1] + 1]) == pytest.approx(
            batch["snr"][row], abs=0.1
        )
        for key, samples in (("clicks", own[2]), ("moved", rows_of(batch, "later")[row])):
            assert set(np.rint(events_of(batch, key, row)[0])) == set(np.flatnonzero(samples))


@pytest.mark.parametrize("seed", range(8))
def test_threads_ranks_and_other_fields_change_no_bit(tones, clicks, seed):
    def loader(with_parts=False, **options):
        first, _, inner, _, scene = random_scene(np.random.default_rng(seed), tones, clicks)
        fields = {"scene": scene} | ({"first": first, "heard": inner.part(first)} if with_parts else {})
        return wf.Loader(wf.Examples(tones, fields), batch_size=2, seed=seed, **options)

    expected = list(map(bits, loader(threads=0)))
    assert list(map(bits, loader(threads=3))) == expected
    assert bits(next(iter(loader(rank=1, world_size=2)))) == expected[1]
    assert bits(loader(with_parts=True).batch(2))["scene"] == expected[2]["scene"]


@pytest.mark.parametrize("gap", [0, "0.01..0.2", "-0.05..0"])
def test_joined_clips_are_whole_and_their_words_in_order(tones, gap):
    joined = wf.concat(wf.Audio(), wf.Audio(tones), wf.Audio(same="speaker"), seconds=2, gap=gap)
    slower = joined.apply("speed[factor=0.8]")
    fields = {"audio": joined, "said": joined.events("text"), "text": joined.column("text"), "slow": slower}
    batch = whole_batch(wf.Examples(tones, fields | {"tokens": slower.tokens("utf8"), "late": slower.events("text")}))
    assert batch["audio"].shape[-1] == 2 * RATE
    for row in range(6):
        starts, ends, words = events_of(batch, "said", row)
        expected = np.zeros(2 * RATE, np.float32)
        for start, word in zip(np.rint(starts).astype(int), words, strict=True):
            clip = tones.audio(WORDS.index(word))[0]
            expected[start : start + len(clip)] += clip
        np.testing.assert_allclose(batch["audio"][row, 0], expected, rtol=0, atol=1e-6)
        assert (words[0], batch["audio_lengths"][row]) == (WORDS[row], round(ends.max()))
        assert 2 * RATE - ends.max() < 2650 + 0.2 * RATE
        tokens = batch["tokens"][row, : batch["tokens_lengths"][row]]
        assert wf.Text("utf8").decode(tokens) == batch["text"][row] == " ".join(words)
        np.testing.assert_allclose(events_of(batch, "late", row)[0], starts / 0.8, atol=1)
    assert len({text.partition(" ")[2] for text in batch["text"]}) == 6


def test_copies_draw_anew_but_share_what_the_first_part_has(tones, clicks):
    room, other = wf.Audio(clicks), wf.Audio(other="speaker")
    turns = wf.concat(wf.Audio(), wf.Audio(same="speaker"), wf.Audio(same="speaker", of=other), seconds=5)
    babble = wf.mix(wf.Audio().convolve(room), wf.Audio(tones).convolve(room), count=6)
    task = wf.Examples(tones, {"who": turns.events("speaker"), "other": other.column("speaker"), "babble": babble})
    batch = (loader := wf.Loader(task, batch_size=6, shuffle=False)).batch(0)
    for row, notes in enumerate(loader.explain(0)):
        assert set(batch["who_label"][row]) == {"aabbcc"[row], batch["other"][row]}
        names = [read["id"] for read in notes["reads"] if read["field"] == "babble"]
        assert len({name for name in names if name.startswith("click")}) == 1
        assert len({name for name in names if name.startswith("tone")}) > 1


def test_a_speaker_keeps_one_place_and_the_most_talkative_are_kept(tones):
    talk = wf.concat(wf.Audio(), wf.Audio(tones), seconds=3)
    rolls = {"all": talk.roll("speaker", 3, rate=RATE), "two": talk.roll("speaker", 2, rate=RATE, crowded="drop")}
    batch = whole_batch(wf.Examples(tones, rolls | {"who": talk.events("speaker")}))
    for row in range(6):
        starts, ends, names = events_of(batch, "who", row)
        samples = [(ends - starts)[np.equal(names, name)].sum() for name in dict.fromkeys(names)]
        np.testing.assert_allclose(batch["all_roll"][row].sum(axis=1)[: len(samples)], samples, atol=1)
        kept = np.sort(np.argsort(np.negative(samples).round(), kind="stable")[:2])
        np.testing.assert_array_equal(batch["two_roll"][row, : len(kept)], batch["all_roll"][row, kept])
    with refused("more than 2 speaker"):
        whole_batch(wf.Examples(tones, {"two": talk.roll("speaker", 2, rate=100)}))


def test_labels_come_from_every_corpus_that_has_them(tones, clicks):
    scene = wf.mix(wf.Audio(), wf.Audio(clicks), count="0..2")
    fields = {"tags": scene.labels("kind", list("txyz")), "kinds": scene.events("kind")}
    batch = whole_batch(wf.Examples(tones.with_column("kind", ["t"] * 6), fields))
    assert batch["tags"].tolist() == [[float(kind in own) for kind in "txyz"] for own in batch["kinds_label"]]
    assert 6 == batch["tags"][:, 0].sum() < batch["tags"].sum()


def test_an_event_says_whether_it_was_cut(tones):
    crops = {crop: wf.Audio(seconds=0.2, crop=crop).events("text") for crop in ("start", "center")}
    batch = whole_batch(wf.Examples(tones, crops))
    is_whole = [[True]] * 2 + [[False]] * 4
    assert (batch["start_has_onset"].all(), batch["start_has_offset"].tolist()) == (True, is_whole)
    assert batch["center_has_onset"].tolist() == is_whole


def test_only_active_sound_counts_if_asked(tmp_path, tones):
    pausing = corpus_of(tmp_path, [np.r_[noise(4096), np.zeros(3 * 4096)]])
    first, hum = wf.Audio(), wf.Audio(tones, seconds=0.1)
    parts = {each: wf.mix(first, hum, snr=10, measure=each).part(hum) for each in ("all", "active")}
    batch = whole_batch(wf.Examples(pausing, parts))
    assert level_db(noise(4096)) - level_db(batch["active"][0, 0, :800]) == pytest.approx(10, abs=0.1)
    assert level_db(batch["active"]) - level_db(batch["all"]) == pytest.approx(6.02, abs=0.01)


def test_silence_sets_no_level_and_takes_none(tmp_path, tones):
    silence = corpus_of(tmp_path, [np.zeros(9000)])
    own, quiet = wf.Audio(), wf.Audio(silence)
    batch = whole_batch(wf.Examples(tones, {"a": own, "b": wf.mix(own, quiet, snr=0), "c": wf.mix(quiet, own, snr=20)}))
    np.testing.assert_array_equal(batch["a"], batch["b"])
    np.testing.assert_array_equal(batch["a"], batch["c"][..., : batch["a"].shape[-1]])


def test_a_long_drawn_part_is_cropped_anywhere_unless_it_says_otherwise(tmp_path, tones):
    ramp = corpus_of(tmp_path, [np.arange(50000) / 50000])
    parts = {crop: wf.Audio(ramp, crop=crop) for crop in ("random", "start")}
    batch = whole_batch(wf.Examples(tones, {crop: wf.mix(wf.Audio(), each).part(each) for crop, each in parts.items()}))
    assert (len(set(batch["random"][:, 0, 0])), set(batch["start"][:, 0, 0])) == (6, {0})


def test_mono_joins_stereo_as_its_own_mean(tmp_path):
    stereo = corpus_of(tmp_path, [noise((2, 900))])
    for snr in (None, 0):
        mono = wf.Audio()
        heard = whole_batch(wf.Examples(stereo, {"heard": wf.mix(wf.Audio(channels=2), mono, snr=snr).part(mono)}))
        np.testing.assert_array_equal(*heard["heard"][0])


def test_a_schedule_follows_the_clock(tones):
    scene = wf.mix(wf.Audio(), wf.Audio(tones), snr="20:0")
    task = wf.Examples(tones, {"snr": scene.drawn("mix.snr")})
    assert whole_batch(task, clock=0.25)["snr"].tolist() == [15] * 6
    with refused("mix.snr", "epochs"):
        whole_batch(task)


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (lambda tones: wf.mix(wf.Audio(), wf.Audio(tones)).tokens("utf8"), "may be cropped"),
        (lambda tones: wf.concat(wf.Audio(), wf.Audio(tones), seconds=0.2).tokens("utf8"), "may be cropped"),
        (lambda tones: wf.concat(wf.Audio(), seconds=2), "something to go on with"),
        (lambda tones: wf.mix(wf.Audio(channels=2), wf.Audio(channels=3)), "2 and 3 channels"),
        (lambda tones: wf.mix(wf.Audio(), wf.Audio(rate=4000)), "one rate"),
        (lambda tones: wf.mix(wf.Audio(), wf.Audio(), count=5000), "count.*1024"),
        (lambda tones: wf.mix(wf.Audio(), wf.Audio(), snr=(0, 9)), "0..9"),
        (lambda tones: wf.mix(wf.Audio(), wf.Audio()).part(wf.Audio()), "very objects"),
        (lambda tones: wf.mix(wf.Audio(), tones), "An Audio is needed"),
    ],
)
def test_a_scene_that_cannot_work_is_refused_by_its_key(tones, field, cause):
    with pytest.raises(wf.WavefeedError, match=f"'mine'.*{cause}"):
        wf.Examples(tones, {"mine": field(tones)})


def test_clips_that_make_no_headway_are_refused(tones):
    with refused("1,024 clips"):
        whole_batch(wf.Examples(tones, {"all": wf.concat(wf.Audio(), wf.Audio(tones), seconds=5, gap=-9)}))


def test_a_row_costs_at_most_two_python_calls(tones, clicks):
    talk = wf.concat(wf.Audio(), wf.Audio(tones).apply("gain"), seconds=2, gap="-0.1..0.1").convolve(wf.shoebox())
    scene = wf.mix(talk, wf.Audio(clicks).convolve(wf.Audio(clicks)), snr="0..9", count="1..3", place="random")
    task = wf.Examples(tones, {"audio": scene, "who": scene.roll("speaker", 2, rate=50, crowded="drop")})

    def calls(rows):
        loader, events = wf.Loader(task, batch_size=rows, oversample=20), []
        loader.batch(0)
        sys.setprofile(lambda frame, event, argument: events.append(event))
        loader.batch(0)
        sys.setprofile(None)
        return events.count("call") + events.count("c_call")

    assert calls(100) - calls(20) <= 2 * 80
