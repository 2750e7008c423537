"""A batch is a pure function of the task, the seed, the batch options and its number."""

import copy
import itertools
import json

import numpy as np
import pytest
from helpers import FIXTURES, bits, every_effect, refused, write_corpus
from hypothesis import given, settings
from hypothesis import strategies as st

import wavefeed as wf

OPTIONS = st.fixed_dictionaries(
    {"seed": st.integers(0, 2**70), "shuffle": st.booleans(), "drop_last": st.booleans(), "epochs": st.just(3)},
    optional={"batches_per_epoch": st.integers(1, 9)},
).flatmap(
    lambda options: st.sampled_from(
        [{"batch_size": 5}, {"batch_seconds": 2.0}, {"batch_seconds": 3, "batch_size": 6}]
    ).map(options.__or__)
)


@pytest.fixture(scope="module")
def task(pack, noise_folder):
    """With every effect that there is."""
    specs = every_effect(noise_folder)
    return wf.Speech(pack, audio=True, augment=[*specs, "time_mask[domain=features]", "time_mask[domain=signal]"])


def epochs(loader, count):
    return [bits(batch) for _ in range(count) for batch in loader]


def steps(loaders):
    """The batches of all ranks in the order of the global stream, less the fillers, with the state after each step."""
    for batches in zip(*loaders, strict=True):
        states = [loader.state_dict() for loader in loaders]
        assert all(state == states[0] for state in states)
        yield [bits(batch) for batch in batches if not batch["repeat"].any()], states[0]


@pytest.mark.slow
@settings(max_examples=10)
@given(OPTIONS)
def test_threads_change_no_bit(task, options):
    direct = wf.Loader(task, **options)
    expected = [bits(direct.batch(k)) for k in range(2 * len(direct))]
    for threads in (0, 1, 4):
        assert epochs(wf.Loader(task, **options, threads=threads), 2) == expected


@pytest.mark.slow
@settings(max_examples=8)
@given(OPTIONS)
def test_ranks_change_no_bit(task, options):
    expected = epochs(wf.Loader(task, **options, threads=0), 2)
    for world in range(1, 6):
        loaders = [wf.Loader(task, **options, rank=rank, world_size=world, threads=1) for rank in range(world)]
        assert {len(loader) for loader in loaders} == {-(-len(expected) // 2 // world)}
        assert [batch for _ in range(2) for batches, _ in steps(loaders) for batch in batches] == expected


@pytest.mark.slow
@settings(max_examples=25)
@given(OPTIONS, st.integers(1, 5), st.integers(1, 5), st.sampled_from([0, 1, 4]), st.data())
def test_any_resume_changes_no_bit(task, options, world_before, world_after, threads, data):
    expected = epochs(wf.Loader(task, **options, threads=0), 2)
    before = [wf.Loader(task, **options, rank=rank, world_size=world_before, threads=2) for rank in range(world_before)]
    stream = itertools.chain.from_iterable(steps(before) for _ in range(2))
    taken = list(itertools.islice(stream, data.draw(st.integers(1, 2 * len(before[0])))))
    state = json.loads(json.dumps(taken[-1][1]))
    after = [
        wf.Loader(task, **options, rank=rank, world_size=world_after, threads=threads) for rank in range(world_after)
    ]
    for loader in after:
        loader.load_state_dict(state)
    for _ in range(state["epoch"], 2):
        taken += steps(after)
    assert [batch for batches, _ in taken for batch in batches] == expected


def test_resuming_at_step_one_million_makes_only_that_batch(pack):
    made = []
    loader = wf.Loader(
        wf.Speech(pack), batch_size=4, batches_per_epoch=2_000_000, threads=0, transform=lambda b: made.append(b) or b
    )
    loader.load_state_dict(loader.state_dict() | {"cursor": 1_000_000, "checksum": None})
    resumed = next(iter(loader))
    assert len(made) == 1
    assert bits(resumed) == bits(loader.batch(1_000_000))
    assert len(loader.batch(10**15)["ids"]) in (1, 4)  # No replay could ever get here.


@pytest.mark.parametrize("batch_size", [1, 2, 13])
def test_thirteen_clips_over_four_ranks(tmp_path, batch_size):
    task = wf.Speech(write_corpus(tmp_path, [900] * 13))
    ranks = [list(wf.Loader(task, batch_size=batch_size, rank=rank, world_size=4)) for rank in range(4)]
    assert len({len(batches) for batches in ranks}) == 1
    rows = [row for batch in itertools.chain(*ranks) for row in zip(batch["ids"], batch["repeat"], strict=True)]
    assert sorted(name for name, repeat in rows if not repeat) == sorted(f"c{number}" for number in range(13))


def test_schedules_follow_the_global_step(pack, noise_folder):
    task = wf.Speech(pack, features=None, augment=[f"overlay[source={noise_folder},snr=30:0]", "volume[dbfs=0:-40]"])
    for rank in range(2):
        loader = wf.Loader(task, batch_size=4, epochs=2, threads=4, rank=rank, world_size=2)
        for step, batch in enumerate(batch for _ in range(3) for batch in loader):
            k = 2 * step + rank
            clock = min(1, k / 20)
            assert loader.explain(k)[0]["effects"][0]["snr"] == pytest.approx(30 - 30 * clock)
            assert 20 * np.log10(np.abs(batch["audio"][0]).max()) == pytest.approx(-40 * clock, abs=1e-3)
    assert wf.Loader(task, batch_size=4, clock=0.5).explain(7)[0]["clock"] == 0.5
    assert wf.Loader(task, batch_size=4, clock=(1, 0.5), epochs=1).explain(5)[0]["clock"] == 0.75
    with refused("snr=30:0", "epochs=", "clock=0.5"):
        wf.Loader(task, batch_size=4)


def test_epochs_and_seeds_differ_unless_shuffling_is_off(task):
    def draws(loader, k):
        return {row["id"]: row["effects"] for row in loader.explain(k)}["c0"]

    one, other, fixed = (wf.Loader(task, batch_size=37, clock=0, **o) for o in ({}, {"seed": 1}, {"shuffle": False}))
    assert draws(one, 0) != draws(one, 1) != draws(other, 0) != draws(one, 0)
    assert bits(fixed.batch(0)) == bits(fixed.batch(5))


def test_a_state_loads_twice_and_stays_unchanged(task):
    loader = wf.Loader(task, batch_size=5, epochs=2)
    next(iter(loader))
    state = loader.state_dict()
    untouched, rests = copy.deepcopy(state), []
    for _ in range(2):
        loader.load_state_dict(state)
        rests.append(epochs(loader, 1))
    assert len(rests[0]) == 7
    assert rests[0] == rests[1]
    assert state == untouched


def stored_loader(folder):
    corpus = wf.Corpus.open(write_corpus(folder, range(1000, 9000, 400)))
    specs = [f"overlay[source={folder},snr=20:5~2]", "volume[dbfs=-9~3,p=0.5]", "speed", "time_mask", "frequency_mask"]
    return wf.Loader(wf.Speech(corpus, augment=specs, frames_per_step=2), batch_seconds=1.5, seed=7, epochs=4)


def test_a_state_of_format_version_1_resumes_to_the_same_order_and_draws(tmp_path):
    stored, loader = json.loads((FIXTURES / "state-v1.json").read_text()), stored_loader(tmp_path)
    loader.load_state_dict(stored["state"])
    assert [batch["ids"] for batch in loader] == stored["rest_of_epoch"]
    for ours, theirs in zip(loader.explain(stored["k"]), stored["effects"], strict=True):
        assert ours["effects"] == theirs
