import numpy as np
import pytest
import torch
from helpers import bits, refused, write_pieces, write_tracks

import wavefeed as wf


class Crops(wf.Task):
    def __init__(self, corpus, frames):
        self.corpus, self.frames = corpus, frames

    def __len__(self):
        return len(self.corpus)

    def make(self, examples, rng):
        return {"audio": np.stack([self.corpus.audio(row, int(rng.integers(99)), self.frames) for row in examples])}

    def settings(self):
        return {"frames": self.frames}


@pytest.fixture(scope="module")
def crops(pack):
    return lambda frames=1000: Crops(pack, frames)


def test_it_runs_on_threads_and_two_ranks_and_resumes(crops):
    alone = wf.Loader(crops(), batch_size=4, threads=0)
    expected = list(map(bits, alone))
    assert expected != list(map(bits, alone))
    alone.set_epoch(0)
    batches = iter(alone)
    assert [bits(next(batches)) for _ in range(3)] == expected[:3]
    ranks = [wf.Loader(crops(), batch_size=4, threads=3, rank=rank, world_size=2) for rank in range(2)]
    for loader in ranks:
        loader.load_state_dict(alone.state_dict())
    first, second = map(list, ranks)
    assert (list(map(bits, first)), list(map(bits, second[:-1]))) == (expected[3::2], expected[4::2])
    assert second[-1]["repeat"].all()
    with refused("settings was {'frames': 1000}"):
        wf.Loader(crops(500), batch_size=4).load_state_dict(alone.state_dict())


class Lengths(wf.Task):
    def __len__(self):
        return 50

    def seconds(self):
        return range(1, 51)

    def make(self, examples, rng):
        return {"seconds": examples + 1, "names": examples.astype(str)}


def test_its_lengths_bucket_it_and_its_arrays_become_tensors():
    loader = wf.Loader(Lengths(), batch_seconds=100, device="cpu")
    batches = list(loader)
    assert sorted(torch.cat([batch["seconds"] for batch in batches]).tolist()) == list(range(1, 51))
    assert all(len(batch["seconds"]) * batch["seconds"].max() <= 100 for batch in batches)
    assert [notes["example"] + 1 for notes in loader.explain(0)] == batches[0]["seconds"].tolist()


@pytest.mark.parametrize(
    ("methods", "options", "words"),
    [
        ({"make": lambda *_: [1]}, {}, "must return a dict"),
        ({"make": wf.Task.make}, {}, "needs a method make"),
        ({"__len__": wf.Task.__len__}, {}, "needs a method __len__"),
        ({"seconds": lambda _: None}, {"batch_seconds": 60}, "method seconds()"),
        ({"seconds": lambda _: [1]}, {}, "50 positive numbers"),
        ({"settings": lambda _: {"f": print}}, {}, "plain data"),
        ({}, {"weigh_by": "x", "temperature": 2}, "task of your own"),
    ],
)
def test_a_task_that_breaks_the_rules_is_told_which(methods, options, words):
    with refused(words):
        wf.Loader(type("Mine", (Lengths,), methods)(), batch_size=2, **options).batch(0)


def test_it_may_have_an_attribute_called_seconds():
    task = type("Mine", (Lengths,), {"seconds": wf.Task.seconds})()
    task.seconds = 2.0
    assert len(wf.Loader(task, batch_size=2).batch(0)["seconds"]) == 2


@pytest.mark.parametrize("kind", [wf.Speech, wf.Excerpts, wf.Mixtures, wf.Notes])
def test_a_method_that_a_built_in_task_would_ignore_is_refused(kind, clips, tmp_path):
    write_tracks(tmp_path / "songs", [4000])
    corpus, options = {
        wf.Mixtures: (tmp_path / "songs", {"stems": ["vocals", "drums"], "seconds": 0.1}),
        wf.Notes: (write_pieces(tmp_path / "midi", [30]), {"length": 4}),
    }.get(kind, (clips, {}))
    for name in ("make", "__len__", "seconds", "settings"):
        mixin = type("Mixin", (), {name: lambda *_: 3})
        with refused(f"Mine has its own {name}", "transform"):
            wf.Loader(type("Mine", (mixin, kind), {})(corpus, **options), batch_size=2)
    harmless = type("Mine", (kind,), {"seconds": 2.0, "describe": lambda _: "mine"})(corpus, **options)
    assert len(wf.Loader(harmless, batch_size=2)) == len(wf.Loader(kind(corpus, **options), batch_size=2))
    harmless.make = lambda examples, rng: {}
    with refused("its own make"):
        wf.Loader(harmless, batch_size=2)
