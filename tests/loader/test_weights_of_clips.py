"""Weights from a column, shares of seconds, and oversampling, by counting what comes up."""

from collections import Counter

import numpy as np
import pytest
from helpers import refused, write_corpus

import wavefeed as wf

LENGTHS = [1000] * 8 + [8000] * 4


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    corpus = wf.Corpus.open(write_corpus(tmp_path_factory.mktemp("weighed"), LENGTHS))
    corpus = corpus.with_column("quality", [0, 1, 3] * 4).with_column("language", ["cy"] * 8 + ["en"] * 4)
    corpus = corpus.with_column("gap", [1.0] * 11 + [float("nan")])
    return wf.Examples(corpus, {"audio": wf.Audio().apply("gain")})


def counts(loader, epochs=100):
    found = Counter(name for _ in range(epochs) for batch in loader for name in batch["ids"])
    return np.array([found[f"c{row}"] for row in range(12)])


@pytest.mark.parametrize("batching", [{"batch_size": 4}, {"batch_seconds": 1}])
def test_clips_come_up_in_proportion_to_a_column(task, batching):
    np.testing.assert_allclose(counts(wf.Loader(task, weights="quality", **batching)), [0, 50, 150] * 4, rtol=0.03)


@pytest.mark.parametrize(
    ("options", "share"),
    [({"temperature": 1}, 0.2), ({"temperature": 2}, 1 / 3), ({"weights": {"cy": 1, "en": 1}}, 0.5)],
)
def test_shares_can_be_of_seconds(task, options, share):
    seconds = counts(wf.Loader(task, batch_size=4, weigh_by="language", shares_of="seconds", **options)) * LENGTHS
    assert seconds[:8].sum() / seconds.sum() == pytest.approx(share, abs=0.01)


def test_oversampling_fills_batches_from_a_few_clips(task):
    with refused("fill no whole batch", "oversample"):
        wf.Loader(task, batch_size=32, drop_last=True)
    loader = wf.Loader(task, batch_size=32, drop_last=True, oversample=8)
    assert counts(loader, 1).tolist() == [8] * 12
    assert [len({row.tobytes() for row in batch["audio"]}) for batch in loader] == [32] * 3


def test_a_state_goes_on_with_other_weights(task):
    first, second = wf.Loader(task, batch_size=4, weights="quality"), wf.Loader(task, batch_size=4)
    given = next(iter(first))["ids"]
    second.load_state_dict(first.state_dict())
    rest = [name for batch in second for name in batch["ids"]]
    assert sorted(rest) == sorted(
        {name for batch in wf.Loader(task, batch_size=4) for name in batch["ids"]} - set(given)
    )


@pytest.mark.parametrize(
    ("options", "causes"),
    [
        ({"weights": "language"}, ["column of string", "weigh_by"]),
        ({"weights": "gap"}, ["c11", "gap"]),
        ({"shares_of": "seconds"}, ["shares_of", "temperature"]),
        ({"oversample": 10**12}, ["oversample", "1,048,576"]),
    ],
)
def test_what_cannot_weigh_is_refused(task, options, causes):
    with refused(*causes):
        wf.Loader(task, batch_size=4, **options)
