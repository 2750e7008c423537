"""Which clip an `Audio` is, and which part of it, against the corpus's own samples."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import bits, flac_bytes, noise, refused, whole_batch, write_wav, write_webdataset

import wavefeed as wf
from wavefeed.loader.loader import feed_of


def rows_of(corpus, ids):
    return [corpus.table["id"].to_pylist().index(name) for name in ids]


def unpadded(batch, key):
    return [values[..., :length] for values, length in zip(batch[key], batch[f"{key}_lengths"], strict=True)]


def assert_are_clips(batch, key, corpus, ids):
    for values, row in zip(unpadded(batch, key), rows_of(corpus, ids), strict=True):
        np.testing.assert_array_equal(values, corpus.audio(row))


def test_the_own_clip_is_the_corpus_s(talks):
    batch = whole_batch(wf.Examples(talks, {"audio": wf.Audio()}))
    assert list(batch) == ["audio", "audio_lengths", "ids", "repeat"]
    assert batch["audio"].dtype == np.float32
    assert_are_clips(batch, "audio", talks, batch["ids"])


def test_one_object_is_one_sound_and_two_draw_apart(talks):
    clip, twin = wf.Audio(seconds=0.1), wf.Audio(seconds=0.1)
    fields = {"a": clip, "again": clip, "half": clip.apply("gain[db=-6.0206]"), "twin": twin, "at": clip.start_time()}
    batch = whole_batch(wf.Examples(talks, fields))
    np.testing.assert_array_equal(batch["a"], batch["again"])
    assert not np.shares_memory(batch["a"], batch["again"])
    np.testing.assert_allclose(batch["half"], batch["a"] / 2, atol=1e-6)
    assert (batch["a"] != batch["twin"]).any(axis=(1, 2)).sum() > 20
    for row, seconds in enumerate(batch["at"]):
        np.testing.assert_array_equal(batch["a"][row], talks.audio(row, round(seconds * 8000), 800))


@pytest.mark.parametrize("relation", ["same", "other"])
def test_rows_are_drawn_evenly_by_their_value(talks, relation):
    drawn = wf.Audio(**{relation: "speaker"})
    task = wf.Examples(talks, {"drawn": drawn, "name": drawn.column("id")})
    loader, pairs = wf.Loader(task, batch_size=24), Counter()
    for number in range(150):
        batch = loader.batch(number)
        pairs.update(zip(rows_of(talks, batch["ids"]), rows_of(talks, batch["name"]), strict=True))
    assert_are_clips(batch, "drawn", talks, batch["name"])
    allowed = {(a, b) for a in range(24) for b in range(24) if a != b and (a % 4 == b % 4) == (relation == "same")}
    assert len(allowed - pairs.keys()) < 3
    assert pairs.keys() <= allowed
    assert max(pairs.values()) < 3 * 150 * 24 / len(allowed)


def test_of_compares_with_another_audio(talks):
    rival = wf.Audio(other="speaker")
    friend = wf.Audio(same="speaker", of=rival)
    batch = whole_batch(wf.Examples(talks, {"rival": rival.column("id"), "friend": friend.column("id")}))
    for own, one, other in zip(*(rows_of(talks, batch[key]) for key in ("ids", "rival", "friend")), strict=True):
        assert one != other
        assert own % 4 != one % 4 == other % 4


def test_another_corpus_is_resampled_to_the_task_s_rate(talks, noise_folder):
    hum = wf.Audio(noise_folder)
    batch = whole_batch(wf.Examples(talks, {"hum": hum, "name": hum.column("id")}))
    assert set(zip(batch["name"], batch["hum_lengths"].tolist(), strict=True)) == {("a", 3265), ("b", 2500)}


def test_a_column_names_clips_by_id_and_lists_any_number(talks):
    batch = whole_batch(wf.Examples(talks, {"next": wf.Audio(column="next"), "all": wf.Audio(column="others")}))
    assert_are_clips(batch, "next", talks, talks.table["next"].to_pylist())
    listed = talks.table["others"].to_pylist()
    assert batch["all_counts"].tolist() == list(map(len, listed))
    assert_are_clips(batch, "all", talks, [name for names in listed for name in names])
    empty = wf.Loader(
        wf.Examples(talks, {"all": wf.Audio(column="others").features("kaldi")}), batch_size=1, shuffle=False
    )
    assert (len(empty.batch(0)["all"]), empty.batch(0)["all_counts"].tolist()) == (0, [0])


@pytest.mark.parametrize("kind", ["relative", "absolute", "bytes", "table", "parquet"])
def test_a_column_names_files_or_holds_them(tmp_path, kind):
    noisy, clean = ([noise(900 + row, seed + row) for row in range(3)] for seed in (0, 10))
    for row in range(3):
        write_wav(tmp_path / f"set/noisy/{row}.wav", noisy[row])
        write_wav(tmp_path / f"set/clean/{row}.wav", clean[row])
    if kind in ("relative", "absolute"):
        start = "" if kind == "relative" else f"{tmp_path}/set/"
        lines = [f"noisy/{row}.wav,{start}clean/{row}.wav\n" for row in range(3)]
        (tmp_path / "set/pairs.csv").write_text("path,clean\n" + "".join(lines))
        corpus = wf.Corpus.open(tmp_path / "set/pairs.csv")
    elif kind == "bytes":
        corpus = wf.Corpus.open(tmp_path / "set/noisy").with_column("clean", list(map(flac_bytes, clean)))
    else:
        named = {"noisy": noisy, "clean": clean}
        table = pa.table({name: [{"bytes": flac_bytes(each), "path": None} for each in named[name]] for name in named})
        pq.write_table(table, tmp_path / "pairs.parquet", row_group_size=2)
        corpus = wf.Corpus.open(table if kind == "table" else tmp_path / "pairs.parquet", columns={"path": "noisy"})
    batch = whole_batch(wf.Examples(corpus.filter([False, True, True]), {"clean": wf.Audio(column="clean")}))
    for values, expected in zip(unpadded(batch, "clean"), clean[1:], strict=True):
        np.testing.assert_array_equal(values[0], expected)


def test_a_path_that_could_start_in_two_places_is_refused(tmp_path):
    for name in ("set/a.wav", "set/b.wav", "b.wav"):
        write_wav(tmp_path / name, noise(500))
    corpus = wf.Corpus.open(tmp_path / "set/a.wav")
    with refused("Field 'b'", "could be", "set/b.wav", "whole paths"):
        wf.Examples(corpus.with_column("file", ["b.wav"]), {"b": wf.Audio(column="file")})
    with refused("Field 'b'", "'c.wav'", "no file"):
        wf.Examples(corpus.with_column("file", ["c.wav"]), {"b": wf.Audio(column="file")})


def test_shuffling_by_shards_draws_within_the_block(tmp_path):
    corpus = wf.Corpus.open(write_webdataset(tmp_path, [[900] * 6] * 4))
    corpus = corpus.with_column("speaker", ["ann", "bob"] * 12)
    drawn = {"same": wf.Audio(same="speaker"), "other": wf.Audio(other="speaker"), "any": wf.Audio(corpus)}
    task = wf.Examples(corpus, {key: audio.column("id") for key, audio in drawn.items()})

    def shards_in_batches(**options):
        batches = wf.Loader(task, batch_size=3, **options)
        return {len({name[:2] for key in ("ids", *drawn) for name in batch[key]}) for batch in batches}

    assert shards_in_batches(shuffle="shards", block_shards=1) == {1}
    assert min(shards_in_batches()) > 1


def test_drawn_clips_are_known_before_anything_is_read(talks, noise_folder, monkeypatch):
    fields = {"reference": wf.Audio(same="speaker", seconds=0.1), "hum": wf.Audio(noise_folder)}
    loader = wf.Loader(wf.Examples(talks, fields), batch_size=3)
    read = sorted(each["id"] for notes in loader.explain(2) for each in notes["reads"])
    asked = []
    monkeypatch.setattr("wavefeed.stores.clips.Clips.downloads", lambda clips, rows: asked.append((clips, rows)) or [])
    monkeypatch.delattr("wavefeed.stores.reader.ClipReader.locate")
    feed_of(loader).stream.downloads(2)
    assert sorted(name for clips, rows in asked for name in clips.column("id").take(rows).to_pylist()) == read


def test_crops_by_second_follow_the_clips_lengths(talks):
    batch = whole_batch(wf.Examples(talks, {"audio": wf.Audio(seconds=0.1, by="second")}))
    frames = talks.table.select(["id", "frames"]).to_pydict().values()
    assert Counter(batch["ids"]) == {name: round(count / 800) for name, count in zip(*frames, strict=True)}


def test_crops_around_events_hold_them(talks):
    clip = wf.Audio(seconds=0.08, around="words")
    task = wf.Examples(talks, {"start": clip.start_time(), "tags": clip.labels("words", ["a", "b", "c"])})
    batch, onsets = whole_batch(task), np.tile([0.02, 0.11, 0.2], 24)
    assert ((batch["start"] <= onsets + 1e-9) & (batch["start"] + 0.08 >= onsets + 0.05 - 1e-9)).all()
    assert len(set(batch["start"].tolist())) > 40
    np.testing.assert_array_equal(batch["tags"], np.tile(np.eye(3), (24, 1)))


def test_crops_within_regions_never_leave_them(talks):
    loader = wf.Loader(wf.Examples(talks, {"at": wf.Audio(seconds=0.02, within="words").start_time()}), batch_size=24)
    word, offset = np.divmod(np.concatenate([loader.batch(k)["at"] for k in range(5)]) - 0.02 + 1e-9, 0.09)
    assert set(word) == {0, 1, 2}
    assert 0.025 < offset.max() < 0.03 + 1e-6


def test_rows_can_be_cropped_to_the_shortest(talks):
    clip = wf.Audio(pad="shortest")
    for batch in wf.Loader(wf.Examples(talks, {"audio": clip, "at": clip.start_time()}), batch_size=5):
        rows = rows_of(talks, batch["ids"])
        shortest = min(talks.audio(row).shape[1] for row in rows)
        expected = [talks.audio(row, round(at * 8000), shortest) for row, at in zip(rows, batch["at"], strict=True)]
        np.testing.assert_array_equal(batch["audio"], expected)


def test_each_batch_can_have_its_clips_own_rate(talks, clips):
    corpus = wf.Corpus.open(pa.table({"path": talks.table["path"].to_pylist() + clips.table["path"].to_pylist()}))
    seen = []
    for batch in wf.Loader(wf.Examples(corpus, {"audio": wf.Audio()}, rate="own"), batch_seconds=3):
        assert {corpus.table["rate"][row].as_py() for row in rows_of(corpus, batch["ids"])} == {batch["rate"]}
        assert_are_clips(batch, "audio", corpus, batch["ids"])
        seen += batch["ids"]
    assert sorted(seen) == sorted(corpus.table["id"].to_pylist())


def test_limits_leave_clips_out_and_bound_what_is_drawn(talks):
    task = wf.Examples(talks, {"own": wf.Audio(min_seconds=0.4), "any": wf.Audio(talks, max_seconds=0.6)})
    batch = whole_batch(task)
    assert task.left_out == {"min_seconds": sum(frames < 3200 for frames in talks.table["frames"].to_pylist())}
    assert batch["own_lengths"].min() >= 3200
    assert batch["any_lengths"].max() <= 4800


def test_a_mix_is_the_sum_of_its_parts(talks):
    one, other = wf.Audio(seconds=0.2), wf.Audio(other="speaker", seconds=0.2).apply("gain")
    mixed = wf.mix(one, other)
    batch = whole_batch(wf.Examples(talks, {"mixed": mixed, "one": one, "other": mixed.part(other)}))
    np.testing.assert_allclose(batch["mixed"], batch["one"] + batch["other"], atol=1e-6)


def test_only_what_a_field_needs_is_read(talks, monkeypatch):
    task = wf.Examples(talks, {"tokens": wf.Audio().tokens("utf8"), "who": wf.Audio(same="speaker").column("speaker")})
    expected = bits(whole_batch(task))
    monkeypatch.delattr("wavefeed.stores.reader.ClipReader.locate")
    assert bits(whole_batch(task)) == expected
