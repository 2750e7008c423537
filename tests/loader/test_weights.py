from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from helpers import bits, noise, refused, write_corpus, write_pieces, write_tracks, write_wav
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.sampling.buckets import Block, by_length
from wavefeed.sampling.plan import Plan
from wavefeed.stores import packing


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """Packs of 90 and of 10 clips, with about three in a shard."""
    made = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "_SHARD_BYTES", 12000)
        for name, count in (("big", 90), ("small", 10)):
            folder = tmp_path_factory.mktemp(name)
            corpus = wf.Corpus.open(
                write_corpus(folder / "in", np.random.default_rng(count).integers(900, 3000, count))
            )
            corpus = corpus.with_column("id", [f"{name}{row}" for row in range(count)])
            made.append(corpus.with_column("language", [name] * count).pack(folder / "pack"))
    return made


def speech(corpus, **options):
    return wf.Speech(corpus, features=None, columns="language", **options)


def counted(loader, key, epochs=1):
    return Counter(value for _ in range(epochs) for batch in loader for value in batch[key])


@pytest.mark.parametrize(
    ("options", "small"),
    [
        ({"weights": [1, 1]}, 50),
        ({"weights": [4, 1]}, 20),
        ({"weights": {"small": 0.7, "big": 0.3}, "weigh_by": "language"}, 70),
        ({"temperature": 1}, 10),
        ({"temperature": 2}, 25),  # √10 / (√10 + √90)
        ({"temperature": 2, "weigh_by": "language"}, 25),
    ],
)
def test_every_epoch_has_the_shares(corpora, options, small):
    for joined in (corpora, corpora[0] + corpora[1]):
        loader = wf.Loader(speech(joined), batch_size=7, **options)
        assert [counted(loader, "language") for _ in range(2)] == [{"big": 100 - small, "small": small}] * 2


@pytest.mark.parametrize("options", [{"batch_size": 8}, {"batch_seconds": 0.5}])
@pytest.mark.parametrize("shuffle", [True, "shards"])
def test_each_clip_of_a_corpus_comes_up_equally_often(corpora, options, shuffle):
    blocks = {"block_shards": 8} if shuffle == "shards" else {}
    loader = wf.Loader(speech(corpora), weights=[1, 1], shuffle=shuffle, threads=0, **options, **blocks)
    seen = counted(loader, "ids", epochs=18)
    assert [seen[f"big{row}"] for row in range(90)] == pytest.approx([10] * 90, abs=1)
    assert [seen[f"small{row}"] for row in range(10)] == pytest.approx([90] * 10, abs=4)


@given(
    st.lists(st.tuples(st.floats(0.01, 20), st.sampled_from([0.03, 0.5, 1.0, 2.7, 40.0])), min_size=1, max_size=30),
    st.floats(20, 200),
    st.booleans(),
)
def test_weighted_buckets_keep_the_budget_and_give_no_use_twice(examples, budget, drop_last):
    seconds, rates = map(np.array, zip(*examples, strict=True))
    buckets = by_length(Block(np.arange(len(rates)), rates), seconds, budget, None, drop_last)
    plan = Plan([buckets], len(rates), seed=0, shuffle=True)
    batches = [plan.uses(plan.slot(k)) for k in range(plan.batches_per_pass, 2 * plan.batches_per_pass)]
    assert all(len(batch) * seconds[batch % len(rates)].max() <= budget * (1 + 1e-9) for batch in batches)
    assert (
        len(set(np.concatenate(batches)))
        == sum(map(len, batches))
        == max(1, round(rates[np.argsort(-seconds, kind="stable")].sum()))
    )


def test_repeats_within_an_epoch_draw_anew(corpora):
    loader = wf.Loader(speech(corpora, augment="gain[db=0~6]"), batch_size=100, weights=[0.1, 0.9])
    assert len({row.tobytes() for row in loader.batch(0)["audio"]}) == 100


def test_a_weight_of_zero_leaves_a_corpus_out(corpora):
    assert counted(wf.Loader(speech(corpora), batch_size=4, weights=[0, 3]), "ids") == {
        f"small{row}": 1 for row in range(10)
    }


@pytest.mark.parametrize("shuffle", [True, "shards"])
def test_a_mix_resumes_exactly_with_other_threads_and_ranks(corpora, shuffle):
    def loader(**more):
        task = speech(corpora, augment="noise[snr=20~9]")
        return wf.Loader(task, batch_seconds=0.5, shuffle=shuffle, **{"temperature": 3} | more)

    first = loader(threads=0)
    first.set_epoch(5)
    batches = iter(first)
    for _ in range(3):
        next(batches)
    state, expected = first.state_dict(), list(map(bits, batches))
    for rank in range(2):
        resumed = loader(threads=2, rank=rank, world_size=2)
        resumed.load_state_dict(state)
        assert [bits(batch) for batch in resumed if not batch["repeat"].any()] == expected[rank::2]
    with refused("seed was 0 and is now 2"):
        loader(seed=2).load_state_dict(state)


def test_a_bad_clip_is_skipped_wherever_it_comes_up(tmp_path):
    folders = [write_corpus(tmp_path / name, [900] * count) for name, count in (("a", 20), ("b", 3))]
    write_wav(folders[1] / "wavs/c1.wav", np.full(900, np.nan), subtype="FLOAT")
    loader = wf.Loader(wf.Speech(folders), batch_size=5, weights=[1, 1], on_error="skip", max_skipped=0.1)
    seen = counted(loader, "ids")
    assert (seen.total(), seen["c1#2"], len(loader.problems)) == (23, 0, 1)


def test_windows_of_notes_are_mixed(tmp_path):
    task = wf.Notes(
        [write_pieces(tmp_path / "a", [900, 3, 900]), write_pieces(tmp_path / "b", [80])], length=16, step=4
    )
    loader = wf.Loader(task, batch_size=len(task), weights=[1, 1], shuffle="shards")
    batch = loader.batch(0)
    assert batch["ids"].count("p0#2") == pytest.approx(len(task) / 2, abs=1)
    assert len({first for name, first in zip(batch["ids"], batch["first_note"], strict=True) if name == "p0#2"}) > 50


@pytest.mark.parametrize("mix", ["remix", "aligned"])
def test_segments_of_stems_are_mixed(tmp_path, mix):
    write_tracks(tmp_path / "a", [8000] * 3)
    for stem in ("vocals", "drums"):
        write_wav(tmp_path / f"b/rare/{stem}.wav", noise((2, 1600)), 8000)
    task = wf.Mixtures([tmp_path / "a", tmp_path / "b"], stems=["vocals", "drums"], seconds=0.1, mix=mix)
    rows = [row for batch in wf.Loader(task, batch_size=5, weights=[1, 3]) for row in batch["ids"]]
    assert [sum(row[stem] == [f"rare/{stem}"] for row in rows) for stem in ("vocals", "drums")] == [24, 24]
    together = all(row["vocals"][0].split("/")[0] == row["drums"][0].split("/")[0] for row in rows)
    assert together == (mix == "aligned")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1]}, "1 weights for 2 corpora"),
        ({"weights": [1, -1]}, "at least 0"),
        ({"weights": [0, 0]}, "above 0"),
        ({"weights": {"big": 1}}, "with weigh_by a dict"),
        ({"weights": {"big": 1}, "weigh_by": "language"}, "lacks the language 'small'"),
        ({"weights": {"big": 1, "smal": 1}, "weigh_by": "language"}, "names 'smal'"),
        ({"temperature": 2, "weigh_by": "lang"}, "no column 'lang'"),
        ({"weigh_by": "language"}, "Give one of those too"),
        ({"weights": [1, 1], "temperature": 2}, "Give one of them"),
        ({"block_shards": 2}, 'shuffle="shards"'),
        ({"shuffle": "shard"}, '"shards", not'),
    ],
)
def test_wrong_options_are_refused(corpora, options, message):
    with refused(message):
        wf.Loader(speech(corpora), batch_size=20, **options)


def test_there_must_be_something_to_mix_and_shards_to_shuffle(corpora, clips):
    with refused("one corpus to mix"):
        wf.Loader(speech(corpora[0]), batch_size=2, temperature=2)
    with refused("Corpus 2 has a weight but no examples"):
        wf.Loader(speech([corpora[0], corpora[1].filter([False] * 10)]), batch_size=2, weights=[1, 1])
    with refused("c0.wav", "Pack it first"):
        wf.Loader(wf.Speech(clips), batch_size=2, shuffle="shards")


def test_a_state_is_refused_where_the_groups_or_the_shards_differ(corpora, tmp_path):
    whole = corpora[0] + corpora[1]
    state = wf.Loader(speech(corpora), batch_size=4, temperature=2).state_dict()
    halves = [whole.filter((np.arange(100) < 50) == side) for side in (True, False)]
    with refused("weighted groups was"):
        wf.Loader(speech(halves), batch_size=4, temperature=2).load_state_dict(state)
    state = wf.Loader(speech(whole), batch_size=4, shuffle="shards").state_dict()
    with refused("shards was"):
        wf.Loader(speech(whole.pack(tmp_path / "one")), batch_size=4, shuffle="shards").load_state_dict(state)


def test_blocks_grow_until_each_has_a_whole_batch(corpora, clips):
    packed = (corpora[0] + clips).filter(np.arange(127) < 90)
    loader = wf.Loader(wf.Speech(packed, features=None), batch_size=20, shuffle="shards", drop_last=True)
    assert {len(batch["ids"]) for batch in loader} == {20}
    assert len(counted(loader, "ids", epochs=12)) == 90


def test_a_dictionary_column_groups_clips(corpora):
    corpus = corpora[0].with_column("language", pa.array(["a"] * 80 + ["b"] * 10).dictionary_encode())
    loader = wf.Loader(speech(corpus), batch_size=9, weights={"a": 1, "b": 1}, weigh_by="language")
    assert counted(loader, "language") == {"a": 45, "b": 45}
    assert sorted(map(len, corpus.split({"x": 0.5, "y": 0.5}, by="language").values())) == [10, 80]


@pytest.fixture
def songs(tmp_path, monkeypatch):
    """A song in each shard, and one without vocals."""
    monkeypatch.setattr(packing, "_SHARD_BYTES", 2 * 2 * 2 * 3000)
    write_tracks(tmp_path / "songs", [3000] * 8, stems=("vocals", "drums"))
    write_wav(tmp_path / "songs/t3/vocals.wav", np.zeros((2, 3000)), 8000)
    return wf.Corpus.open(tmp_path / "songs").pack(tmp_path / "pack")


def test_blocks_are_dealt_anew_so_that_all_songs_meet(songs, caplog):
    task = wf.Mixtures(songs, stems=["vocals", "drums"], seconds=0.1, hop_seconds=0.02)
    loader = wf.Loader(task, batch_size=16, shuffle="shards", block_shards=4, threads=0)
    pairs = {(*row["vocals"], *row["drums"]) for _ in range(30) for batch in loader for row in batch["ids"]}
    assert (len(pairs), caplog.text) == (64, "")
    wf.Loader(task, batch_size=16, shuffle="shards")
    assert "1 track(s) of vocals to remix" in caplog.text


def test_a_silent_block_draws_from_the_next(songs):
    task = wf.Mixtures(songs, stems=["vocals", "drums"], seconds=0.1, min_dbfs=-60)
    heard = {row["vocals"][0] for batch in wf.Loader(task, batch_size=4, shuffle="shards") for row in batch["ids"]}
    assert heard == {f"t{track}/vocals" for track in range(8) if track != 3}
