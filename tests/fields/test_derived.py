"""What is derived from an `Audio`, and what is refused."""

import threading

import numpy as np
import pytest
import soxr
from helpers import noise, refused, whole_batch, write_wav

import wavefeed as wf

SPEAKERS = ["s0", "s1", "s2", "s3"]


def test_features_are_those_of_the_audio_at_their_own_rate(talks):
    said, narrow = wf.Audio().apply("speed"), wf.Features.preset("kaldi", rate=8000)
    batch = whole_batch(
        wf.Examples(talks, {"audio": said, "wide": said.features("kaldi"), "narrow": said.features(narrow)})
    )
    for row in range(3):
        samples = batch["audio"][row, 0, : batch["audio_lengths"][row]]
        wide = batch["wide"][row, :, : batch["wide_lengths"][row]]
        np.testing.assert_allclose(wide, wf.Features.preset("kaldi")(samples), atol=1e-4)
        expected = narrow(soxr.resample(samples, 16000, 8000))[:70]  # The filters differ in the top bands.
        np.testing.assert_allclose(batch["narrow"][row, :70, : batch["narrow_lengths"][row]], expected, atol=0.1)


def test_columns_labels_and_tokens_are_the_row_s(talks):
    clip = wf.Audio(same="speaker")
    fields = {name: clip.column(name) for name in ("id", "quality", "vector")}
    fields |= {"who": clip.column("speaker", SPEAKERS), "hot": clip.labels("speaker", SPEAKERS)}
    fields |= {"bytes": clip.tokens(lambda text: list(text.encode()), "id")}
    batch = whole_batch(wf.Examples(talks, fields, pad={"bytes": -100, "vector": -1}))
    for place, name in enumerate(batch["id"]):
        row = int(name[1:])
        assert (batch["quality"][place], batch["who"][place], batch["hot"][place].argmax()) == (
            row % 3,
            row % 4,
            row % 4,
        )
        assert batch["vector"][place].tolist() == [row, 0.5, 1 if row % 2 else -1]
        assert batch["bytes"][place].tolist() == [*name.encode(), -100][:3]


def test_draws_and_events_follow_the_speed(talks):
    said = wf.Audio().apply("speed[factor=0.8..1.2,p=0.5]")
    fbank = said.features("kaldi")
    fields = {"speed": said.drawn("speed.factor"), "words": said.events("words"), "seconds": said.duration()}
    fields |= {"fbank": fbank, "heard": said.roll("words", ["a", "b", "c"], like=fbank)}
    batch = whole_batch(wf.Examples(talks, fields | {"who": said.roll("speaker", SPEAKERS, like=fbank)}))
    assert 4 < np.isnan(batch["speed"]).sum() < 20
    speeds = np.nan_to_num(batch["speed"], nan=1)
    np.testing.assert_allclose(batch["words_start"] * speeds[:, None], [[0.02, 0.11, 0.2]] * 24, atol=1e-4)
    np.testing.assert_allclose(batch["seconds"] * speeds, talks.table["frames"].to_numpy() / 8000, atol=1e-3)
    assert batch["heard_roll"].shape == (24, 3, batch["fbank"].shape[2])
    np.testing.assert_allclose(batch["heard_onsets"].argmax(axis=2), batch["words_start"] * 100, atol=1.01)
    np.testing.assert_allclose(
        batch["who_roll"][np.arange(24), np.arange(24) % 4].sum(1), batch["fbank_lengths"], atol=1
    )


def test_each_gets_unpadded_values_its_row_and_a_generator(talks):
    def describe(audio, tokens, row, rng):
        return {"samples": audio.shape[1], "ids_twice": np.tile(tokens, 2), "name": row["id"], "coin": rng.random()}

    clip = wf.Audio()
    fields = {"all": wf.each(describe, audio=clip, tokens=clip.tokens(lambda text: list(text.encode())))}
    fields["peak"] = wf.each(lambda audio: np.abs(audio).max(), audio=clip)
    batch = whole_batch(wf.Examples(talks, fields, pad={"ids_twice": -100}))
    assert batch["samples"].tolist() == talks.table["frames"].to_pylist()
    assert batch["name"] == batch["ids"]
    assert batch["ids_twice"][0].tolist() == [*b"clipclip", *[-100] * 10]
    assert batch["peak"].tolist() == [np.abs(talks.audio(row)).max() for row in range(24)]
    assert len(set(batch["coin"])) == 24


def test_a_function_that_changes_its_input_changes_no_other_field(talks):
    clip = wf.Audio()
    batch = whole_batch(
        wf.Examples(talks, {"none": wf.each(lambda audio: audio.fill(0) or 0, audio=clip), "audio": clip})
    )
    np.testing.assert_array_equal(batch["audio"][0, :, :2400], talks.audio(0, 0, 2400))


@pytest.mark.parametrize("as_effect", [False, True])
def test_functions_run_on_all_threads_at_once(talks, as_effect):
    meeting = threading.Barrier(3, timeout=20)

    def wait(samples, rate=None, *, rng):
        meeting.wait()
        return samples

    field = wf.Audio().apply(wait) if as_effect else wf.each(wait, samples=wf.Audio())
    task = wf.Examples(talks.filter(np.arange(24) < 3), {"audio": field})
    assert len(list(wf.Loader(task, batch_size=1, threads=3))) == 3


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda row: 1 / (row["id"] != "c5"), "ZeroDivisionError"),
        (lambda row: None if row["id"] == "c5" else 1, "gave None"),
        (lambda row: np.zeros((2 + (row["id"] == "c5"), 3)), "Only the last axis"),
        (lambda row: {"b" if row["id"] == "c5" else "a": 1}, "gave the keys"),
    ],
)
def test_a_function_s_fault_names_the_example(talks, function, cause):
    with refused("c5.wav", "'mine'", cause):
        whole_batch(wf.Examples(talks, {"mine": wf.each(function)}))


def test_an_effect_s_fault_names_the_example(talks):
    def failing(samples, rate):
        if samples.shape[-1] == talks.audio(5).shape[1]:
            raise KeyError("lost")
        return samples

    with refused("c5.wav", "failing", "KeyError"):
        whole_batch(wf.Examples(talks, {"mine": wf.Audio().apply(failing)}))


@pytest.mark.parametrize(
    ("field", "causes"),
    [
        (lambda: wf.Audio().column("speeker"), ["speeker", "speaker"]),
        (lambda: wf.Audio(same="accent"), ["accent"]),
        (lambda: wf.Audio(column="accent"), ["accent"]),
        (lambda: wf.Audio(same="id"), ["c0", "no other clip"]),
        (lambda: wf.Audio().events("phones"), ["phones"]),
        (lambda: wf.Audio().labels("speaker", ["s0"]), ["c1", "'s1'"]),
        (lambda: wf.Audio().apply("sped"), ["sped", "speed"]),
        (lambda: wf.Audio().apply("spec_augment"), ["features(augment=)"]),
        (lambda: wf.Audio().features("kaldi", "speed"), ["apply"]),
        (lambda: wf.Audio().apply("gain").drawn("speed.factor"), ["speed.factor", "gain.db"]),
        (lambda: wf.Audio(seconds=0.1).tokens("utf8"), ["would not match its text"]),
        (lambda: wf.Audio().roll("words", 3), ["like="]),
        (lambda: wf.Audio(seconds=-1), ["seconds"]),
        (lambda: wf.Audio(same="speaker", other="speaker"), ["same", "other"]),
        (lambda: wf.each(lambda audio: 0), ["audio"]),
        (lambda: "audio", ["no field"]),
    ],
)
def test_a_field_that_cannot_work_is_refused_by_its_key(talks, field, causes):
    with refused("Field 'mine'", *causes):
        wf.Examples(talks, {"audio": wf.Audio(), "mine": field()})


@pytest.mark.parametrize("key", ["audio_lengths", "ids"])
def test_two_fields_for_one_key_are_refused(talks, key):
    with refused(repr(key), "Rename"):
        wf.Examples(talks, {"audio": wf.Audio(), key: wf.Audio().duration()})


def test_a_cost_bounds_batches_of_any_fields(talks):
    cost = np.arange(24) * 3 + 5
    task = wf.Examples(talks, {"audio": wf.Audio()}, cost=cost)
    sizes = [len(b["ids"]) * max(cost[int(name[1:])] for name in b["ids"]) for b in wf.Loader(task, batch_tokens=200)]
    assert 100 < max(sizes) <= 200


def test_a_bad_drawn_clip_is_skipped_like_any_other(talks, tmp_path):
    for name in "abcdefgh":
        write_wav(tmp_path / f"{name}.wav", noise(900), 8000)
    hums = wf.Audio(wf.Corpus.open(tmp_path))
    task = wf.Examples(talks, {"hum": hums, "name": hums.column("id")})
    (tmp_path / "a.wav").write_bytes(b"")
    with refused("a.wav"):
        list(wf.Loader(task, batch_size=4))
    loader = wf.Loader(task, batch_size=4, on_error="skip", max_skipped=0.5)
    assert "a" not in [name for batch in loader for name in batch["name"]]
    assert "a.wav" in str(loader.problems[0])
