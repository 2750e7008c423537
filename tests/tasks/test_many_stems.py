import importlib.util
import json
from pathlib import Path

import numpy as np
import pyloudnorm
import pytest
import soundfile
import yaml
from helpers import bits, noise, refused, whole_batch, write_tracks, write_wav

import wavefeed as wf

SONGS = {
    "a": {"vocals": ["lead", "choir"], "bass": ["synth"], "guitar": ["clean"]},
    "b": {"vocals": ["lead"], "drums": ["kit", "kit"]},
}
WHOLE = {"mix": "aligned", "seconds": None}


@pytest.fixture
def moises(tmp_path):
    """The corpus, and the sum of each song's stems."""
    sums, seeds = {}, iter(range(99))
    for song, stems in SONGS.items():
        listed, folder = [], tmp_path / "moisesdb_v0.1" / song
        for stem, kinds in stems.items():
            tracks = [{"id": f"id{n}", "extension": "wav", "trackType": kind} for n, kind in enumerate(kinds)]
            listed.append({"stemName": stem, "tracks": tracks})
            for number in range(len(kinds)):
                write_wav(folder / stem / f"id{number}.wav", samples := noise((2, 4000 - number), next(seeds)), 8000)
                sums[song, stem] = sums.get((song, stem), 0) + np.pad(samples, ((0, 0), (0, number)))
        (folder / "data.json").write_text(json.dumps({"artist": song.upper(), "genre": "pop", "stems": listed}))
    return wf.Corpus.open(tmp_path), sums


@pytest.fixture
def songs(tmp_path):
    write_tracks(tmp_path / "songs", [9000, 12000, 7000])
    return wf.Corpus.open(tmp_path / "songs")


@pytest.mark.parametrize("packed", [False, True])
def test_stems_are_sums_of_instruments_and_may_be_missing(moises, tmp_path, packed):
    corpus, sums = moises
    corpus = corpus.pack(tmp_path / ".pack") if packed else corpus
    stems = {"vocals": "vocals", "bass": "bass", "backing": "rest"}
    with refused("has no bass", 'missing="silence"'):
        wf.Mixtures(corpus, stems=stems, **WHOLE)
    batch = whole_batch(wf.Mixtures(corpus, stems=stems, missing="silence", columns="artist", **WHOLE))
    assert (batch["present"].tolist(), batch["artist"]) == ([[True] * 3, [True, False, True]], ["A", "B"])
    np.testing.assert_array_equal(batch["vocals"], [sums["a", "vocals"], sums["b", "vocals"]])
    np.testing.assert_array_equal(batch["bass"], [sums["a", "bass"], np.zeros((2, 4000))])
    np.testing.assert_array_equal(batch["backing"], [sums["a", "guitar"], sums["b", "drums"]])
    assert [list(map(len, ids.values())) for ids in batch["ids"]] == [[2, 1, 1], [1, 0, 2]]

    batch = whole_batch(wf.Mixtures(corpus, stems=["lead", "no_lead"], **WHOLE))
    np.testing.assert_array_equal(batch["no_lead"][1], sums["b", "drums"])
    np.testing.assert_array_equal(batch["mixture"][0], sum(sums["a", stem] for stem in SONGS["a"]))


def test_a_remix_says_which_stems_are_real_and_does_not_draw_silence_again(moises):
    options = {"seconds": 0.1, "hop_seconds": 0.01, "min_dbfs": -60, "rate": 16000, "augment": ["speed", "noise"]}
    batch = whole_batch(wf.Mixtures(moises[0], stems=["vocals", "bass"], missing="silence", **options))
    np.testing.assert_array_equal(batch["present"][:, 1], batch["bass"].any(axis=(1, 2)))
    assert (batch["present"].mean(axis=0).tolist(), batch["repeat"].any()) == ([1, 0.5], False)


def test_tracks_that_lack_stems_are_scored(moises):
    corpus, sums = moises
    scores = wf.score(lambda mixture: mixture, corpus, stems=["vocals"])["sdr"]["tracks"]["moisesdb_v0.1/b"]
    assert scores["vocals"] == pytest.approx(
        wf.metrics.sdr(sums["b", "vocals"], sums["b", "vocals"] + sums["b", "drums"])
    )
    scores = wf.score(lambda mixture: mixture, corpus, stems=["bass"], missing="silence")["sdr"]
    assert [each["track"] for each in scores["left_out"]] == ["moisesdb_v0.1/b"]


def test_files_that_the_metadata_does_not_match_are_named(moises, tmp_path):
    (tmp_path / "moisesdb_v0.1/b/drums/id1.wav").unlink()
    with refused("b/drums/id1.wav", "does not exist"):
        wf.Corpus.open(tmp_path)
    (tmp_path / "moisesdb_v0.1/b/data.json").write_text("[]")
    with refused("b/data.json", "lists no stems"):
        wf.Corpus.open(tmp_path)


def test_slakh_by_class_and_by_number(shared):
    folder = shared / "data/stems/babyslakh_16k"
    corpus, plain = wf.Corpus.open(folder), wf.Corpus.open(folder, layout="tracks")
    assert corpus.table.select(plain.table.column_names) == plain.table
    stems = {"guitar": "guitar", "bass": "bass", "kit": "S01", "backing": "rest"}
    batch = whole_batch(wf.Mixtures(corpus, stems=stems, **WHOLE))
    names = {stem: [name[-3:] for name in ids] for stem, ids in batch["ids"][0].items()}
    assert (names["guitar"], names["bass"], names["kit"]) == (["S00", "S07", "S08"], ["S03"], ["S01"])
    assert sorted(np.concatenate(list(names.values()))) == sorted(file.stem for file in folder.glob("*/stems/*"))
    expected = sum(soundfile.read(file)[0] for file in folder.glob("*/stems/*"))
    np.testing.assert_allclose(batch["mixture"][0, 0], expected, atol=1e-6)


def test_the_rest_holds_no_mixture_and_no_sound_twice(tmp_path):
    stored = ["mixture", "vocals", "accompaniment", "drums", "bass", "other"]
    write_tracks(tmp_path, [100], stored)

    def parts(stems):
        ids = whole_batch(wf.Mixtures(tmp_path, stems=stems, **WHOLE))["ids"][0][stems[-1]]
        return sorted(name.removeprefix("t0/") for name in ids)

    assert parts(["bass", "rest"]) == parts(["bass", "no_bass"]) == ["drums", "other", "vocals"]
    assert parts(["accompaniment", "rest"]) == ["vocals"]
    assert parts(["no_drums", "rest"]) == ["drums"]
    with refused("no stem 'no_flute'"):
        parts(["bass", "no_flute"])
    with refused('"rest" twice'):
        wf.Mixtures(tmp_path, stems={"a": "rest", "b": "rest"})


@pytest.fixture
def talks(tmp_path):
    speakers = ["ann"] * 9 + ["bo", "cy"]
    for number in range(len(speakers)):
        write_wav(tmp_path / f"talks/{number:02}.wav", noise(4000, number) * (number != 3), 8000)
    return wf.Corpus.open(tmp_path / "talks").with_column("speaker", speakers)


@pytest.mark.parametrize("min_dbfs", [None, -60])
def test_the_stems_of_an_example_have_different_speakers(talks, min_dbfs):
    options = {"seconds": 0.1, "distinct": "speaker", "stem_columns": ["speaker", "id"], "min_dbfs": min_dbfs}
    task = wf.Mixtures(talks, stems=["s1", "s2", "s3"], **options)
    batch = whole_batch(task)
    assert all(len(set(row)) == 3 for row in zip(*(batch[f"s{n}_speaker"] for n in (1, 2, 3)), strict=True))
    assert batch["s2_id"] == [ids["s2"][0] for ids in batch["ids"]]
    assert wf.Loader(task, batch_size=5, shuffle=False).batch(1)["ids"] == batch["ids"][5:10]
    assert batch["repeat"].any() == bool(min_dbfs)


def test_a_stem_with_one_speaker_keeps_that_one(talks):
    sources = {"other": talks, "target": talks.filter(np.arange(11) < 9)}
    batch = whole_batch(wf.Mixtures(sources, stems=list(sources), distinct="speaker", stem_columns="speaker"))
    assert (set(batch["other_speaker"]), list(batch["ids"][0])) == ({"bo", "cy"}, ["other", "target"])
    with refused("3 value(s) of speaker"):
        wf.Mixtures(talks, stems=list("abcd"), distinct="speaker")
    with refused("distinct", "remix"):
        wf.Mixtures(talks, stems=["a"], distinct="speaker", mix="aligned")


@pytest.mark.parametrize("augment", [["gain", "swap_channels[p=0.5]", "polarity[p=0.5]"], ["speed", "pan"]])
def test_mastering_keeps_the_sum_and_the_ceiling(songs, augment):
    stems = ["vocals", "bass", "rest"]
    options = {"stems": stems, "seconds": 0.8, "augment": augment}
    master = [
        "loudness[lufs=-5~3]",
        "compressor[threshold=-6,p=0.5]",
        "one_of[gain,deepspeech[volume[dbfs=9]]]",
        "limiter",
    ]
    plain, batch = (whole_batch(wf.Mixtures(songs, **options, master=each)) for each in (None, master))
    np.testing.assert_array_equal(batch["mixture"], sum(batch[stem] for stem in stems))
    assert 0.89 < np.abs(batch["mixture"]).max() <= 10 ** (-1 / 20)
    np.testing.assert_allclose(batch["vocals"] * plain["bass"], batch["bass"] * plain["vocals"], atol=1e-6)
    task = wf.Mixtures(songs, **options, master=master)
    assert bits(whole_batch(task, threads=2)) == bits(batch)
    notes = wf.Loader(task, batch_size=1).explain(0)[0]["effects"]
    assert [each["effect"] for each in notes if each["stem"] == "master"] == [
        "loudness",
        "compressor",
        "one_of",
        "limiter",
    ]


@pytest.mark.parametrize("on_mixture", [[], ["noise[snr=0]"]])
def test_mastering_does_to_the_finished_mixture_what_the_effects_do_to_a_clip(songs, on_mixture):
    options = {"stems": ["vocals", "bass"], "augment": {"mixture": on_mixture}} | WHOLE
    plain = whole_batch(wf.Mixtures(songs, **options))
    loud, limited = (
        whole_batch(wf.Mixtures(songs, **options, master=each)) for each in ("loudness", "limiter[ceiling=-12]")
    )
    for row, length in enumerate(plain["audio_lengths"]):
        assert pyloudnorm.Meter(8000).integrated_loudness(loud["mixture"][row, :, :length].T) == pytest.approx(
            -23, abs=0.2
        )
        expected = wf.Augment("limiter[ceiling=-12]")(plain["mixture"][row, :, :length], 8000, seed=0)
        np.testing.assert_allclose(limited["mixture"][row, :, :length], expected, atol=1e-6)
    np.testing.assert_allclose(limited["bass"] * plain["mixture"], limited["mixture"] * plain["bass"], atol=1e-6)


def test_what_cannot_master_is_refused(songs):
    for spec in ("reverb", "clip", "one_of[gain,lowpass]"):
        with refused("master", "more than set a gain"):
            wf.Mixtures(songs, stems=["vocals"], master=spec)
    with refused("epochs"):
        wf.Loader(wf.Mixtures(songs, stems=["vocals"], master="gain[db=0:6]"), batch_size=1)


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_channels_are_swapped_as_they_are_read(tmp_path, channels):
    write_tracks(tmp_path / "songs", [2000], channels=channels)
    for corpus in (tmp_path / "songs", wf.Corpus.open(tmp_path / "songs").pack(tmp_path / "pack")):
        plain, swapped = (
            whole_batch(wf.Mixtures(corpus, stems=["vocals", "rest"], augment=each, **WHOLE))["mixture"]
            for each in ([], ["swap_channels"])
        )
        np.testing.assert_array_equal(swapped, plain[:, ::-1])


def test_musdb18s_validation_tracks_are_those_of_its_own_package(tmp_path):
    config = Path(importlib.util.find_spec("musdb").origin).with_name("configs") / "mus.yaml"
    names = yaml.safe_load(config.read_text())["validation_tracks"]
    for track in ["test/Z", "train/Y", *(f"train/{name}" for name in names)]:
        for stem in ("vocals", "bass"):
            write_wav(tmp_path / f"musdb/{track}/{stem}.wav", noise(99))
    wf.Corpus.open(tmp_path / "musdb").pack(tmp_path / "pack")
    for place in (tmp_path / "musdb", tmp_path / "pack"):
        valid, train = (wf.Corpus.open(place, split=split) for split in ("valid", "train"))
        assert (valid.classes("track"), valid.classes("split"), len(train)) == (sorted(names), ["dev"], 2)


def test_of_several_mixtures_the_one_that_the_stems_add_up_to_is_read(tmp_path):
    for stem in ("s1", "s2", "noise", "mix_clean", "mix_both", "mix_single"):
        write_wav(tmp_path / f"train-100/{stem}/a.wav", noise(999, len(stem)))

    def mixture(stems, **options):
        task = wf.Mixtures(wf.Corpus.open(tmp_path, split="train-100"), stems=stems.split(), mix="recorded", **options)
        return whole_batch(task)["ids"][0]["mixture"][0].split("/")[1]

    assert list(map(mixture, ["s1 s2", "s1 s2 noise", "noise s1"])) == ["mix_clean", "mix_both", "mix_single"]
    assert mixture("s1 s2", mixture="mix_both") == "mix_both"
    with refused("mix_both, mix_clean, mix_single", "mixture="):
        mixture("s1")
    heard = []
    wf.score(lambda sound: heard.append(sound) or sound, tmp_path, stems=["s1"], mixture="mix_single")
    np.testing.assert_array_equal(heard[0][0], noise(999, len("mix_single")))


def test_a_mixture_that_is_only_its_clean_stem_is_refused(tmp_path):
    write_tracks(tmp_path, [999], ["clean", "noisy"])
    wf.Mixtures(tmp_path, stems=["clean"], mix="recorded")
    wf.Mixtures(tmp_path, stems=["clean"], augment={"mixture": "noise"})
    with refused("stored noisy", 'mix="recorded"', "filter"):
        wf.Mixtures(tmp_path, stems=["clean"])
    corpus = wf.Corpus.open(tmp_path)
    clean = corpus.filter(np.array(corpus.table["stem"]) == "clean")
    batch = whole_batch(wf.Mixtures(clean, stems=["clean"], seconds=None))
    np.testing.assert_array_equal(batch["mixture"], batch["clean"])


def test_tracks_of_one_name_in_two_corpora_are_not_summed_as_instruments(moises):
    corpus, _ = moises
    with refused("a' has vocals twice"):
        wf.Mixtures([corpus, corpus], stems=["vocals", "rest"], **WHOLE)


def test_a_rest_of_nothing_is_explained(songs):
    with refused("The other stems take all", "rest"):
        wf.Mixtures(songs, stems=["vocals", "accompaniment", "rest"])


@pytest.mark.parametrize("mix", ["remix", "aligned"])
def test_corpora_may_store_the_accompaniment_in_different_ways(moises, songs, mix):
    corpus, sums = moises
    batch = whole_batch(wf.Mixtures([corpus, songs], stems=["vocals", "accompaniment"], mix=mix, seconds=None))
    assert sorted(len(ids["accompaniment"]) for ids in batch["ids"]) == [2, 2, 3, 3, 3]
    for ids, samples in zip(batch["ids"], batch["accompaniment"], strict=True):
        if "/b/" in ids["accompaniment"][0]:
            np.testing.assert_array_equal(samples[:, :4000], sums["b", "drums"])


def test_the_commands_separate_and_score_a_corpus_without_mixtures(moises, tmp_path, command):
    _, sums = moises
    (tmp_path / "model.py").write_text("def half(): return lambda mixtures: mixtures / 2")
    command("separate", "model.py:half", "moisesdb_v0.1", "--stems", "vocals", "-o", "out", "--segment-seconds", "1")
    estimate, _ = soundfile.read(tmp_path / "out/b/vocals.wav")
    np.testing.assert_allclose(estimate.T, (sums["b", "vocals"] + sums["b", "drums"]) / 2, atol=1e-6)
    scores = command("evaluate", "moisesdb_v0.1", "out", "--metric", "si_sdri")
    assert scores["si_sdri"]["overall"] == pytest.approx(0, abs=1e-3)
    assert "cannot be scored" not in json.dumps(command("scan", "moisesdb_v0.1"))


def test_a_subclass_that_replaces_no_code_masters_as_its_parent(tmp_path):
    write_tracks(tmp_path, [9000])
    masters = wf.effects.Volume(dbfs=-3), type("Mine", (wf.effects.Volume,), {})(dbfs=-3)
    ours, theirs = (
        whole_batch(wf.Mixtures(tmp_path, stems=["vocals", "rest"], seconds=1, master=each)) for each in masters
    )
    for key in ("mixture", "vocals", "rest"):
        np.testing.assert_array_equal(ours[key], theirs[key])
