from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import bits, flac_bytes, noise, refused, write_pieces, write_tracks, write_webdataset

import wavefeed as wf
from wavefeed.media import parquet
from wavefeed.stores import packing


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """14 tars, the last nearly empty."""
    random = np.random.default_rng(0)
    shards = [random.integers(600, 1800, count) for count in [*random.integers(8, 14, 13), 1]]
    return wf.Speech(write_webdataset(tmp_path_factory.mktemp("tars"), shards), features=None)


def loader_of(task, **options):
    return wf.Loader(task, **{"shuffle": "shards", "lanes": 4, "threads": 0} | options)


def shards_of(batches):
    return {name.partition("c")[0] for batch in batches for name in batch["ids"]}


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 4}, {"batch_seconds": 0.3}, {"batch_size": 4, "block_shards": 3}, {"batch_size": 1}],
    ids=str,
)
def test_lanes_share_no_shard_and_give_each_example_once(speech, options):
    loader, seen_by_first = loader_of(speech, **options), set()
    for _ in range(4):
        batches = list(loader)
        assert len(batches) == len(loader)
        assert len(batches) % 4 == 0
        assert sum(len(shards_of(batches[lane::4])) for lane in range(4)) == 14
        fresh = [name for batch in batches for name in np.array(batch["ids"])[~batch["repeat"]]]
        assert len(fresh) == len(set(fresh)) == len(speech)
        assert any(batch["repeat"].any() for batch in batches) == (options.get("batch_size") == 1)
        assert all(len(batch["ids"]) <= options.get("batch_size", 99) for batch in batches)
        seen_by_first.add(frozenset(shards_of(batches[::4])))
    assert len(seen_by_first) > 1


def test_drop_last_keeps_batches_whole_and_loses_other_shards_in_each_pass(speech):
    loader = loader_of(speech, batch_size=3, drop_last=True)
    epochs = [list(loader) for _ in range(12)]
    assert {len(batch["ids"]) for epoch in epochs for batch in epoch} == {3}
    assert all(max(Counter(name for batch in epoch for name in batch["ids"]).values()) == 1 for epoch in epochs)
    assert len(shards_of(batch for epoch in epochs for batch in epoch)) == 14


@pytest.mark.parametrize("world_size", [2, 3])
def test_the_stream_is_that_of_one_rank_also_after_a_resume(speech, world_size):
    whole = loader_of(speech, batch_size=4)
    stream = [bits(whole.batch(k)) for k in range(len(whole))]
    next(iter(whole))
    for rank in range(world_size):
        own = loader_of(speech, batch_size=4, rank=rank, world_size=world_size)
        own.load_state_dict(whole.state_dict())
        assert [bits(batch) for batch in own if not batch["repeat"].any()] == stream[1 + rank :: world_size]


def test_weights_hold_with_lanes(speech, tmp_path):
    other = write_webdataset(tmp_path, [[2000] * 10] * 2)
    task = wf.Speech([wf.Corpus.open(other), write_webdataset(tmp_path / "more", [[700] * 10] * 8)], features=None)
    lengths = np.concatenate([batch["audio_lengths"] for batch in loader_of(task, batch_size=5, weights=[1, 1])])
    assert np.mean(lengths == 2000) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("mix", ["remix", "aligned"])
def test_each_lane_of_mixtures_keeps_to_its_tracks(tmp_path, monkeypatch, mix):
    monkeypatch.setattr(packing, "_SHARD_BYTES", 24000)
    write_tracks(tmp_path / "songs", [3000] * 16, stems=("vocals", "drums"))
    pack = wf.Corpus.open(tmp_path / "songs").pack(tmp_path / "pack")
    task = wf.Mixtures(pack, stems=["vocals", "drums"], seconds=0.1, hop_seconds=0.05, mix=mix)
    loader = loader_of(task, batch_size=3)
    for first in (0, len(loader)):
        lanes = [
            [read for k in range(lane, len(loader), 4) for row in loader.explain(first + k) for read in row["reads"]]
            for lane in range(4)
        ]
        assert [len({read["id"] for read in reads}) for reads in lanes] == [8] * 4
        assert len({(read["id"], read["start"]) for reads in lanes for read in reads}) == sum(map(len, lanes)) == 32 * 6


def test_notes_are_in_memory_and_need_no_lanes(tmp_path):
    write_pieces(tmp_path, [300, 400])
    with_lanes, without = (loader_of(wf.Notes(tmp_path), batch_size=2, lanes=lanes) for lanes in (4, None))
    assert list(map(bits, with_lanes)) == list(map(bits, without))


def test_lanes_that_cannot_be_had_are_refused(speech):
    with refused("lanes", 'shuffle="shards"'):
        loader_of(speech, batch_size=4, shuffle=True)
    with refused("lanes=15", "14 shard"):
        loader_of(speech, batch_size=4, lanes=15)
    with refused("lanes was 4 and is now the default"):
        loader_of(speech, batch_size=4, lanes=None).load_state_dict(loader_of(speech, batch_size=4).state_dict())


def test_parquet_is_shuffled_by_row_groups_and_each_is_read_once(tmp_path, monkeypatch):
    audio = [{"bytes": flac_bytes(noise(500, row)), "path": None} for row in range(200)]
    table = pa.table({"id": [f"s{row // 5}c{row}" for row in range(200)], "audio": audio, "text": ["a"] * 200})
    pq.write_table(table, tmp_path / "data.parquet", row_group_size=5, compression="zstd")
    task, read, reads = wf.Speech(tmp_path, features=None), parquet._group, Counter()
    monkeypatch.setattr(parquet, "_group", lambda *group: reads.update([group]) or read(*group))
    batches = list(loader_of(task, batch_size=10, lanes=None, block_shards=10))
    assert [len(shards_of(batches[first : first + 5])) for first in range(0, 20, 5)] == [10] * 4
    assert set(reads.values()) == {1}
