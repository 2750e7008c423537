"""Where a loop begins, after loops that stopped early, peeks and moves."""

import copy
from itertools import islice

import pytest
import torch
from helpers import refused

import wavefeed as wf


class Numbers(wf.Task):
    def __len__(self):
        return 32

    def make(self, examples, rng):
        return {"mark": (*examples.tolist(), rng.random())}


def loader_of(**options):
    return wf.Loader(Numbers(), **{"batch_size": 2, "threads": 0} | options)


def numbers(batches, **options):
    """Each batch's number in the stream, of which an epoch has 16."""
    stream = loader_of(**options)
    known = {stream.batch(k)["mark"]: k for k in reversed(range(80))}
    return [known[batch["mark"]] for batch in batches]


def peek(loader):
    return next(iter(loader))


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("steps", [2, 4, 16])
def test_loops_that_stop_early_go_through_the_stream(threads, steps):
    loader = loader_of(threads=threads)
    assert numbers(batch for _ in range(5) for batch in islice(loader, steps)) == list(range(5 * steps))


def test_the_longer_of_two_zipped_loaders_gives_new_batches_and_never_ends_a_loop():
    short, long = loader_of(batch_size=7), loader_of()
    firsts = (0, 5, 10, 16, 21)
    loops = [numbers(batch for _, batch in zip(short, long, strict=False)) for _ in firsts]
    assert loops == [list(range(first, first + 5)) for first in firsts]
    assert short.epoch == 5


@pytest.mark.parametrize("epoch_batches", [1, 16])
def test_a_new_iterator_at_each_step_moves_on_after_the_peek(epoch_batches):
    loader = loader_of(batches_per_epoch=epoch_batches)
    assert numbers(peek(loader) for _ in range(40)) == [0, *range(39)]


@pytest.mark.parametrize("epoch_batches", [2, 16])
@pytest.mark.parametrize("keeps_the_iterator", [False, True])
def test_one_rank_may_peek_before_each_epoch(epoch_batches, keeps_the_iterator):
    ranks = [loader_of(rank=rank, world_size=2, batches_per_epoch=epoch_batches) for rank in range(2)]
    seen, kept = [], []
    for _ in range(3):
        kept.append(iter(ranks[0]))
        next(kept[-1] if keeps_the_iterator else kept.pop())
        seen += [batch for step in zip(*ranks, strict=True) for batch in step]
        assert ranks[0].state_dict() == ranks[1].state_dict()
    assert numbers(seen) == list(range(3 * epoch_batches))


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("sets_epoch", [True, False])
@pytest.mark.parametrize("steps", [3, 15])
def test_a_peek_does_not_lose_a_loaded_state(shuffle, sets_epoch, steps):
    stopped, resumed = loader_of(shuffle=shuffle), loader_of(shuffle=shuffle)
    list(islice(stopped, steps))
    resumed.load_state_dict(stopped.state_dict())
    peek(resumed)
    if sets_epoch:
        resumed.set_epoch(0)
    assert numbers(resumed, shuffle=shuffle) == list(range(steps, 16))


def test_a_state_after_an_abandoned_loop_goes_on_as_its_loader_does():
    loader, resumed = loader_of(), loader_of()
    for _ in range(5):
        list(islice(loader, 4))
    resumed.load_state_dict(loader.state_dict())
    assert numbers(resumed) == numbers(loader) == list(range(20, 32))


def test_an_unshuffled_loader_starts_again():
    loader = loader_of(shuffle=False)
    for steps in (1, 1, 1, 4, 12, 16, 3):
        assert numbers(islice(loader, steps), shuffle=False) == list(range(steps))


def test_setting_the_epoch_undoes_any_peeks_but_leaves_a_running_loop_alone():
    loader, seen = loader_of(), []
    for steps in (1, 1, 9):
        list(islice(loader, steps))
    loader.set_epoch(0)
    for batch in loader:
        seen.append(batch)
        if len(seen) < 16:
            loader.set_epoch(0)
    assert numbers([*seen, *loader]) == list(range(32))


def test_a_loaded_state_waits_for_the_first_batch():
    loader = loader_of()
    early = iter(loader)
    loader.load_state_dict(loader.state_dict() | {"epoch": 3, "cursor": 1, "checksum": None})
    iter(loader)
    loader.sampler.set_epoch(3)
    assert (loader.state_dict()["cursor"], len(loader)) == (1, 16)
    assert numbers(early) == list(range(49, 64))
    loader.sampler.set_epoch(1)
    assert numbers(loader) == list(range(16, 32))


@pytest.mark.parametrize("steps", [1, 3])
def test_short_loops_inside_a_running_one_do_not_disturb_it(steps):
    loader, seen = loader_of(), []
    for _ in range(2):
        for batch in loader:
            seen.append(batch)
            if len(seen) % 16 or steps == 1:
                assert len(list(islice(loader, steps))) == steps
    assert numbers(seen) == list(range(32))


def test_a_running_loop_follows_a_move():
    loader = loader_of()
    running = iter(loader)
    next(running)
    loader.set_epoch(2)
    assert numbers(running) == list(range(32, 48))


def test_a_stale_iterator_cannot_rewind_the_loader():
    loader = loader_of()
    stale = iter(loader)
    next(stale)
    list(loader)
    with refused("finished epoch 0"):
        next(stale)
    assert loader.epoch == 1


def test_loops_that_take_turns_are_refused():
    loader = loader_of()
    with refused("Two loops take turns", "another seed"):
        list(islice(zip(loader, loader, strict=True), 2))


def test_a_copy_has_its_own_position():
    loader = loader_of()
    list(islice(loader, 3))
    assert numbers(copy.copy(loader)) == numbers(loader) == list(range(3, 16))


class Wrapper(torch.utils.data.IterableDataset):
    def __init__(self, loader_for):
        self.loader_for = loader_for

    def __iter__(self):
        return iter(self.loader_for(torch.utils.data.get_worker_info()))


def through_workers(loader_for, workers):
    context = "fork" if workers else None
    options = {"num_workers": workers, "multiprocessing_context": context, "collate_fn": dict}
    return numbers(torch.utils.data.DataLoader(Wrapper(loader_for), None, **options))


@pytest.mark.parametrize("is_built_in_the_worker", [False, True])
def test_workers_of_a_dataloader_that_would_repeat_batches_are_refused(is_built_in_the_worker):
    loader = loader_of(rank=0, world_size=1)
    with refused("same batches", "num_workers=0"):
        through_workers(lambda _: loader_of() if is_built_in_the_worker else loader, 2)
    assert through_workers(lambda _: loader, 0) == list(range(16))


@pytest.mark.slow
def test_workers_of_a_dataloader_may_be_ranks():
    assert through_workers(lambda worker: loader_of(rank=worker.id, world_size=2), 2) == list(range(16))
