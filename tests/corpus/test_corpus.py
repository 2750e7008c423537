import numpy as np
import pandas as pd
import pyarrow.compute as pc
from helpers import noise, refused, whole_batch
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf


def ids(corpus):
    return corpus.table["id"].to_pylist()


def test_filters_keep_rows_with_their_audio(clips):
    lengths = clips.table["frames"].to_numpy()
    expected = np.flatnonzero(lengths > 7000)
    for chosen in (
        pc.field("frames") > 7000,
        lengths > 7000,
        (lengths > 7000).tolist(),
        pc.greater(clips.table["frames"], 7000),
    ):
        long = clips.filter(chosen)
        assert ids(long) == [f"c{row}" for row in expected]
        np.testing.assert_array_equal(long.audio(-1)[0], noise(lengths[expected[-1]], expected[-1]))
    with refused("37 booleans"):
        clips.filter([1, 2, 3])
    with refused("The columns are id, path"):
        clips.filter(pc.field("nope") > 1)


def test_joined_corpora_have_unique_ids_and_read_from_each_store(clips, pack):
    joined = clips.with_column("speaker", ["a"] * 37) + pack
    assert ids(joined)[36:39] == ["c36", "c0#2", "c1#2"]
    assert joined.table["speaker"].null_count == 37
    assert len(set(ids(joined + joined))) == 4 * 37
    audio = whole_batch(wf.Speech(joined, features=None))["audio"]
    np.testing.assert_array_equal(audio[:37], audio[37:])


def test_columns(clips):
    assert clips.with_column("label", np.arange(37) % 3).classes("label") == [0, 1, 2]
    assert clips.with_column("text", ["x"] * 37).classes("text") == ["x"]
    with refused("37 values"):
        clips.with_column("label", [1])
    with refused("cannot be replaced"):
        clips.with_column("frames", [1] * 37)
    with refused("differ from each other"):
        clips.with_column("id", ["x"] * 37)


def test_split_follows_the_shares_and_the_seed(clips):
    parts = clips.split({"train": 0.8, "dev": 0.19, "test": 0.01})
    assert [len(part) for part in parts.values()] == [30, 6, 1]
    assert sorted(name for part in parts.values() for name in ids(part)) == sorted(ids(clips))
    assert ids(clips.split({"train": 0.8, "dev": 0.2}, seed=1)["train"]) != ids(parts["train"])
    with refused("add up to 1"):
        clips.split({"train": 0.5, "dev": 0.1})


@given(st.integers(0, 999))
def test_split_keeps_speakers_and_tracks_whole(clips, seed):
    corpus = clips.with_column("speaker", np.arange(37) // 3).with_column("track", np.arange(37) // 2)
    one, other = corpus.split({"a": 0.7, "b": 0.3}, by="speaker", seed=seed).values()
    assert len(one) > len(other) > 0
    for name in ("speaker", "track"):
        assert not set(one.classes(name)) & set(other.classes(name))


def test_values_by_id_are_joined_by_id(clips):
    said = {name: f"said {name}" for name in reversed(ids(clips))}
    some = clips.filter(np.arange(37) % 2 == 0)
    for corpus in (clips, some):
        for values in (said, pd.Series(said)):
            assert corpus.with_column("text", values).table["text"].to_pylist() == [said[name] for name in ids(corpus)]
    assert ids(clips.filter({name: name == "c3" for name in said})) == ["c3"]
    with refused("lack 36 of the 37 ids", "'c1'"):
        clips.with_column("text", {"c0": "a"})
    with refused("lack 37 of the 37 ids", "'c36.wav'"):
        clips.with_column("text", pd.Series(said).add_suffix(".wav"))


def test_what_has_no_value_for_each_row_is_refused(clips):
    for values in ("x" * 37, b"x" * 37, set(range(37)), pd.DataFrame(np.zeros((37, 37)))):
        with refused("one for each row"):
            clips.with_column("text", values)


def test_an_array_gives_each_row_a_list(clips):
    embeddings = noise((37, 2, 3))
    assert clips.with_column("embedding", embeddings).table["embedding"].to_pylist() == embeddings.tolist()
    by_id = dict(zip(ids(clips), embeddings, strict=True))
    assert clips.with_column("embedding", by_id).table["embedding"].to_pylist() == embeddings.tolist()
