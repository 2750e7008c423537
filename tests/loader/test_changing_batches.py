"""Resuming in mid-epoch with other batch options, and runs of batches from one bucket."""

import json
from collections import Counter

import numpy as np
import pytest
from helpers import bits, refused, write_corpus, write_tracks
from hypothesis import given, settings
from hypothesis import strategies as st

import wavefeed as wf

LENGTHS = np.random.default_rng(0).integers(500, 2200, 90).tolist()
SIZES = st.sampled_from(
    [
        *({"batch_size": size} for size in (1, 4, 7, 200)),
        *({"batch_seconds": seconds} for seconds in (0.2, 0.5)),
        {"batch_seconds": 0.5, "quadratic_seconds": 0.1},
        {"batch_tokens": 40},
    ]
)
LEGS = st.lists(st.tuples(SIZES, st.integers(1, 3), st.integers(0, 12)), min_size=2, max_size=5)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changing")
    whole = wf.Corpus.open(write_corpus(folder / "all", LENGTHS, ["a" * (1 + n % 9) for n in range(90)]))
    whole = whole.with_column("speaker", [f"s{n % 10}" for n in range(90)]).with_column("part", ["a"] * 70 + ["b"] * 20)
    parts = [whole.filter(np.arange(90) // 15 == n).pack(folder / str(n)) for n in range(6)]
    return sum(parts[1:], parts[0])


def run(task, legs, epochs=2, **common):
    """By epoch, the batches of all ranks. Each leg has options, ranks and steps, and the last runs to the end."""
    state, seen = None, [[] for _ in range(epochs)]
    for number, (options, world_size, steps) in enumerate(legs, 1):
        ranks = [
            wf.Loader(task, threads=0, rank=n, world_size=world_size, **common | options) for n in range(world_size)
        ]
        for loader in ranks:
            if state:
                loader.load_state_dict(json.loads(state))
            left = 10**6 if number == len(legs) else steps
            while left and (epoch := loader.epoch) < epochs:
                loader.set_epoch(epoch)
                for batch in loader:
                    seen[epoch].append(batch)
                    if not (left := left - 1):
                        break
        (state,) = {json.dumps(loader.state_dict()) for loader in ranks}
    return seen


def counted(batches):
    return Counter(
        name for batch in batches for name, repeat in zip(batch["ids"], batch["repeat"], strict=True) if not repeat
    )


@pytest.mark.slow
@settings(max_examples=60)
@given(
    LEGS,
    st.sampled_from([{}, {"shuffle": "shards"}, {"shuffle": "shards", "lanes": 2}, {"shuffle": False}]),
    st.booleans(),
)
def test_any_stops_give_each_example_once_an_epoch(corpus, legs, common, is_packed):
    task = wf.Speech(corpus, features=None, collate="packed" if is_packed else "default")
    for batches in run(task, legs, **common):
        assert counted(batches) == Counter(corpus.table["id"].to_pylist())


@settings(max_examples=25)
@given(LEGS)
def test_passes_that_run_on_across_epochs_stay_whole(corpus, legs):
    legs = [(options, 1, steps) for options, _, steps in legs] + [({"batch_size": 9}, 1, 0)]
    epochs = run(wf.Speech(corpus, features=None), legs, 12, batches_per_epoch=7)
    names = [name for batches in epochs for batch in batches for name in batch["ids"]]
    assert [len(batches) for batches in epochs] == [7] * 12
    assert len(set(names[:90])) == len(set(names[90:180])) == 90


@pytest.mark.parametrize("collate", ["default", "packed"])
def test_the_rest_keeps_to_the_new_budget_and_to_its_draws(corpus, collate):
    task = wf.Speech(corpus, features=None, collate=collate, augment="gain")
    legs = [({"batch_seconds": 1}, 1, 2), ({"batch_seconds": 0.3}, 1, 3)]
    first, second = run(task, legs)
    assert max(batch["audio"].size for batch in first[2:]) <= 0.3 * 22050
    assert list(map(bits, second)) == list(map(bits, run(task, legs[1:])[1]))
    assert list(map(bits, run(task, [*legs, legs[1]])[0])) == list(map(bits, first))


@pytest.mark.parametrize("sizes", ["batch_size", "batch_seconds"])
def test_with_the_same_weights_the_epoch_holds_what_it_would_have(corpus, sizes):
    task, weights = wf.Speech(corpus, features=None), {"weigh_by": "part", "weights": {"a": 1, "b": 1}}
    old, new = ({sizes: each if sizes == "batch_size" else each / 10} for each in (8, 3))
    assert counted(run(task, [(old, 1, 5), (new, 2, 0)], **weights)[0]) == counted(
        run(task, [(old, 1, 0)], **weights)[0]
    )


def test_with_other_weights_the_rest_is_the_new_epoch_less_what_was_given(corpus):
    task, new = wf.Speech(corpus, features=None), {"weigh_by": "part", "weights": {"a": 1, "b": 2}}
    batches = run(task, [({}, 1, 4), (new, 1, 0)], batch_size=8)[0]
    assert counted(batches[4:]) == counted(run(task, [(new, 1, 0)], batch_size=8)[0]) - counted(batches[:4])


def test_groups_stay_whole_and_apart(corpus):
    task, groups = wf.Speech(corpus, features=None), {"group_by": "speaker", "group_size": 2}
    batches = run(task, [({"batch_size": 10}, 1, 3), ({"batch_size": 6}, 1, 2), ({"batch_size": 8}, 1, 0)], **groups)[0]
    speakers = dict(zip(*corpus.table.select(["id", "speaker"]).to_pydict().values(), strict=True))
    assert counted(batches) == Counter(list(speakers))
    assert {count for batch in batches for count in Counter(map(speakers.get, batch["ids"])).values()} == {2}


def test_remixed_stems_go_on_too(tmp_path):
    write_tracks(tmp_path, [8000] * 3, ["vocals", "drums"])
    task = wf.Mixtures(tmp_path, stems=["vocals", "drums"], seconds=0.1)

    def mixtures(legs):
        return sorted(row.tobytes() for batch in run(task, legs, 1)[0] for row in batch["mixture"])

    assert mixtures([({"batch_size": 8}, 1, 2), ({"batch_size": 3}, 1, 0)]) == mixtures([({"batch_size": 8}, 1, 0)])


def test_a_state_stays_small_and_is_checked(corpus):
    task = wf.Speech(corpus, features=None)
    old, new = (wf.Loader(task, batch_size=size) for size in (8, 4))
    next(iter(old))
    new.load_state_dict(old.state_dict())
    state = new.state_dict()
    assert len(json.dumps(state["detour"])) < 200
    with refused("another order", "seed was 0"):
        wf.Loader(task, batch_size=2, seed=1).load_state_dict(state)
    state["detour"]["legs"][0]["batches"] += 1
    with refused("checksum"):
        new.load_state_dict(state)
    new.set_epoch(1)
    new.set_epoch(0)
    assert len(counted(new)) == 90


@pytest.mark.parametrize(
    "options", [{"batch_seconds": 0.2}, {"batch_tokens": 18}, {"batch_seconds": 0.2, "shuffle": "shards"}]
)
def test_runs_of_batches_come_from_one_bucket(corpus, options):
    loader = wf.Loader(
        wf.Speech(corpus, features=None), bucket_run=3, block_shards=3 if "shuffle" in options else None, **options
    )
    plan = wf.loader.loader.feed_of(loader).stream.plan
    for epoch in range(2):
        buckets = [plan.slot(epoch * len(loader) + step).bucket for step in range(len(loader))]
        runs = [set(buckets[first : first + 3]) for first in range(0, len(buckets), 3)]
        assert sum(len(each) > 1 for each in runs) <= 2 * ("shuffle" in options)
        assert buckets != sorted(buckets)
        assert set(counted(loader).values()) == {1}


def test_a_quadratic_budget(corpus):
    task = wf.Speech(corpus, features=None)
    batches = list(wf.Loader(task, batch_seconds=1, quadratic_seconds=0.05))
    longest = np.array([batch["audio"].shape[-1] for batch in batches]) / 22050
    costs = np.array([len(batch["ids"]) for batch in batches]) * (longest + longest**2 / 0.05)
    assert 0.85 < costs.max() <= 1
    with refused("bucket_run", "batch_seconds"):
        wf.Loader(task, batch_size=2, bucket_run=2)
