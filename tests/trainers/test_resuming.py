import itertools
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import trainer_runs as runs
from hypothesis import example, given, settings
from hypothesis import strategies as st

import wavefeed as wf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TRAINERS = [runs.lightning, runs.transformers, runs.accelerate]


def stream(corpus, epoch_batches=7):
    """What the model should see, from the loader alone."""
    loader = runs.loader_of(corpus)
    numbers = (7 * epoch + step for epoch in range(runs.EPOCHS) for step in range(epoch_batches))
    return [loader.batch(number)["input_values"][:, 7].tolist() for number in numbers]


def stops_up_to(last):
    return st.lists(st.integers(1, last), min_size=2, max_size=3, unique=True).map(sorted)


@pytest.mark.slow
@pytest.mark.parametrize("train", TRAINERS)
@settings(max_examples=6)
@given(stops=stops_up_to(11), accumulate=st.sampled_from([1, 2]))
@example(stops=[7, 9, 14], accumulate=1)
@example(stops=[4, 5, 8], accumulate=2)
def test_a_run_that_is_stopped_again_and_again_equals_an_unbroken_one(
    train, thirteen, tmp_path_factory, stops, accumulate
):
    folder = tmp_path_factory.mktemp("run")
    legs, weights = runs.broken_run(train, thirteen, folder / "broken", stops, accumulate=accumulate)
    assert list(itertools.chain(*legs)) == stream(thirteen)
    assert weights == runs.broken_run(train, thirteen, folder / "whole", (), accumulate=accumulate)[1]


@pytest.mark.slow
@settings(max_examples=40)
@given(
    stops=stops_up_to(8),
    accumulate=st.sampled_from([1, 2]),
    saving=st.sampled_from(["step", "validation", "epoch", "max_steps", "exception"]),
    package=st.sampled_from(["lightning.pytorch", "pytorch_lightning"]),
    limit_train_batches=st.sampled_from([None, 6]),
    val_check_interval=st.sampled_from([None, 1, 3]),
    max_steps=st.sampled_from([-1, 100]),
)
def test_lightning_resumes_from_any_kind_of_checkpoint(thirteen, tmp_path_factory, stops, **options):
    folder, expected = tmp_path_factory.mktemp("run"), stream(thirteen, options["limit_train_batches"] or 7)
    options["limit_val_batches"] = 1
    legs, weights = runs.broken_run(runs.lightning, thirteen, folder / "broken", stops, **options)
    assert weights == runs.broken_run(runs.lightning, thirteen, folder / "whole", (), **options)[1]
    if options["saving"] in ("step", "max_steps", "exception"):  # The others are older than the stop.
        assert list(itertools.chain(*legs)) == expected
    assert legs[-1] == expected[len(expected) - len(legs[-1]) :]


def by_epoch(batches):
    """Each row is known by one of its samples, which has the noise of its epoch."""
    rows = list(itertools.chain(*batches))
    return [sorted(rows[first : first + 13]) for first in range(0, len(rows), 13)]


@pytest.mark.slow
@pytest.mark.parametrize("train", TRAINERS)
@settings(max_examples=10)
@given(
    stops=stops_up_to(8), sizes=st.lists(st.integers(1, 4), min_size=4, max_size=4), accumulate=st.sampled_from([1, 2])
)
def test_with_other_batch_sizes_each_epoch_has_each_clip_once(
    train, thirteen, tmp_path_factory, stops, sizes, accumulate
):
    folder = tmp_path_factory.mktemp("run") / "checkpoints"
    stops = [stop for stop in stops if stop * accumulate < 10]
    legs = [
        train(thirteen, folder, stop, accumulate, size=size).seen
        for stop, size in zip([*stops, None], sizes, strict=False)
    ]
    for seen, expected in zip(by_epoch(itertools.chain(*legs)), by_epoch(stream(thirteen)), strict=True):
        assert seen == pytest.approx(expected)


def test_transformers_resumes_from_a_checkpoint_of_the_model_alone(thirteen, tmp_path):
    legs, _ = runs.broken_run(runs.transformers, thirteen, tmp_path, (3, 9), save_only_model=True)
    assert list(itertools.chain(*legs)) == stream(thirteen)


@pytest.fixture(scope="module")
def two_ranks(thirteen, tmp_path_factory):
    out = tmp_path_factory.mktemp("ranks")
    begun = {train.__name__: train(thirteen, out / f"{train.__name__} begun alone", 10).seen for train in TRAINERS}
    for train in TRAINERS:
        train(thirteen, out / f"{train.__name__} begun in twos", 10)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address, runs.__file__]
    subprocess.run([*command, thirteen, out], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=600)
    return out, begun, [json.loads((out / f"{rank}.json").read_text()) for rank in range(2)]


def without_fillers(first, second, start=0):
    """Two ranks' batches in the stream's order, from batch `start` on. A filler stands beyond its epoch's seventh."""
    batches, place = [], start % 7
    for pair in zip(first, second, strict=True):
        batches += pair[: 7 - place]
        place = 0 if place + 2 >= 7 else place + 2
    return batches


@pytest.mark.slow
@pytest.mark.parametrize("train", TRAINERS)
def test_two_ranks_resume_to_the_same_batches_and_weights(two_ranks, thirteen, train):
    ranks = [each[train.__name__] for each in two_ranks[2]]
    for rank in ranks:
        assert list(itertools.chain(*rank["broken"][0])) == rank["whole"][0][0]
        assert rank["broken"][1] == rank["whole"][1]
    assert without_fillers(*(rank["whole"][0][0] for rank in ranks)) == stream(thirteen)


@pytest.mark.slow
@pytest.mark.parametrize("train", TRAINERS)
def test_no_batch_is_lost_or_repeated_when_the_ranks_change_in_mid_epoch(two_ranks, thirteen, train):
    (out, begun, results), name = two_ranks, train.__name__
    finished = without_fillers(*(rank[name]["finished"] for rank in results), start=10)
    assert begun[name] + finished == stream(thirteen)
    together = without_fillers(*(rank[name]["to finish alone"] for rank in results))
    assert together + train(thirteen, out / f"{name} to finish alone").seen == stream(thirteen)


@pytest.mark.slow
@pytest.mark.parametrize("train", TRAINERS)
def test_ranks_and_batch_size_may_change_together(two_ranks, thirteen, train):
    first, second = (rank[train.__name__]["in threes"] for rank in two_ranks[2])
    steps = list(itertools.chain(*zip(first, second, strict=True)))
    # The seven clips that were left are three batches and a filler. The last epoch is five and a filler.
    batches = [*two_ranks[1][train.__name__], *steps[:3], *steps[4:9]]
    assert len(steps) == 10
    for seen, expected in zip(by_epoch(batches), by_epoch(stream(thirteen)), strict=True):
        assert seen == pytest.approx(expected)


@pytest.mark.slow
def test_evaluation_on_two_ranks_counts_each_clip_once(two_ranks, thirteen, tmp_path):
    corpus, alone = wf.Corpus.open(thirteen), runs.evaluations(thirteen, tmp_path)
    clips = [corpus.audio(row) for row in range(13)]
    peak = np.mean([np.abs(clip - clip.mean()).max() / clip.std() for clip in clips])
    for results in (alone, *(rank["evaluations"] for rank in two_ranks[2])):
        assert [each["peak"] for each in results.values()] == pytest.approx([peak] * 3, rel=1e-5)
        assert results["transformers"]["ids"] == results["accelerate"]["ids"] == corpus.table["id"].to_pylist()
        assert results["lightning"]["count"] == 13
        loss = np.mean([(((clip - clip.mean()) / clip.std())[0, :4] - 1) ** 2 for clip in clips])
        assert results["transformers"]["loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.slow
def test_processes_that_are_given_one_rank_get_the_same_batches(two_ranks, thirteen):
    alone = [batch["ids"] for batch in runs.loader_of(thirteen)]
    assert [rank["shared"] for rank in two_ranks[2]] == [[alone, 13]] * 2
