import collections
import itertools

import numpy as np
import pytest
from helpers import refused, write_corpus
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.sampling.groups import GroupedPlan, Groups


def one_pass(counts, size, per_batch, data_pass=0, drop_last=False):
    """The batches' examples and repeats. Examples are numbered value by value."""
    groups = Groups(np.arange(sum(counts)), np.array(counts), np.array(counts, float), size, per_batch)
    plan = GroupedPlan(groups, None, sum(counts), seed=0, shuffle=True, drop_last=drop_last)
    slots = [plan.slot(data_pass * plan.batches_per_pass + number) for number in range(plan.batches_per_pass)]
    return np.array([plan.uses(slot) for slot in slots]), np.array([plan.repeats(slot) for slot in slots])


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=12),
    st.integers(1, 5),
    st.integers(1, 6),
    st.integers(0, 9),
    st.booleans(),
)
def test_every_batch_is_full_groups_of_different_values(counts, size, per_batch, data_pass, drop_last):
    per_batch = min(per_batch, len(counts))
    uses, repeats = one_pass(counts, size, per_batch, data_pass, drop_last)
    values = np.repeat(np.arange(len(counts)), counts)[uses % sum(counts)].reshape(len(uses), per_batch, size)
    assert (values == values[..., :1]).all()
    assert all(len(set(batch[:, 0])) == per_batch for batch in values)
    assert len(set(uses.ravel())) == uses.size, "Each use has draws of its own"
    counted = (uses % sum(counts))[~repeats]
    assert len(set(counted)) == len(counted)
    if not drop_last and max(counts) <= size * len(uses):
        assert len(counted) == sum(counts)
    for group, value in zip((uses % sum(counts)).reshape(-1, size), values[..., 0].ravel(), strict=True):
        assert len(set(group)) == min(size, counts[value])


def test_a_value_meets_many_others_within_a_pass():
    values = one_pass([40] * 40, 2, 4)[0][:, ::2] // 40
    pairs = {pair for batch in values.tolist() for pair in itertools.combinations(sorted(batch), 2)}
    assert len(pairs) > 250  # Without the shuffled columns there would be 60.


@pytest.fixture(scope="module")
def speakers(pack):
    return pack.with_column("speaker", ["many"] * 24 + ["some"] * 8 + ["few"] * 4 + ["one"])


def test_a_value_with_too_few_clips_repeats_them_and_says_so(speakers, caplog):
    loader = wf.Loader(wf.Speech(speakers, columns="speaker"), batch_size=8, group_by="speaker", group_size=2)
    assert "such as one" in caplog.text
    for batch in loader:
        assert sorted(batch["speaker"]) == sorted(["many", "some", "few", "one"] * 2)
        assert batch["repeat"][np.array(batch["speaker"]) == "one"].any()


def test_weights_even_the_groups_out(speakers):
    options = {
        "group_by": "speaker",
        "group_size": 2,
        "weigh_by": "speaker",
        "weights": {"many": 1, "some": 1, "few": 1, "one": 0},
    }
    loader = wf.Loader(wf.Excerpts(speakers, seconds=0.1, columns="speaker"), batch_seconds=0.5, **options)
    assert collections.Counter(name for batch in loader for name in batch["speaker"]) == {
        "many": 12,
        "some": 12,
        "few": 12,
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 10}, ["needs 5 different values of speaker", "has 4"]),
        ({"batch_size": 5}, ["multiple of group_size"]),
        ({"batch_size": 1}, ["1 row(s)"]),
        ({"batch_size": 4, "shuffle": "shards"}, ["shards"]),
        ({"batch_size": 4, "group_size": None}, ["go together"]),
        ({"batch_size": 4, "weigh_by": "text", "temperature": 1.5}, ["one weight"]),
    ],
)
def test_groups_that_cannot_be_made_are_refused(speakers, options, words):
    corpus = speakers.with_column("text", ["a"] * 3 + ["b"] * 34)
    with refused(*words):
        wf.Loader(wf.Speech(corpus), **{"group_by": "speaker", "group_size": 2} | options)


def test_a_bad_clip_s_stand_in_is_of_its_own_group(tmp_path):
    corpus = wf.Corpus.open(write_corpus(tmp_path, [3000] * 12)).with_column("speaker", list("abc") * 4)
    (tmp_path / "wavs/c4.wav").write_bytes(b"gone")
    options = {"group_by": "speaker", "group_size": 2, "on_error": "skip", "max_skipped": 0.5}
    batches = list(wf.Loader(wf.Speech(corpus, columns="speaker"), batch_size=4, **options))
    assert all(batch["speaker"][::2] == batch["speaker"][1::2] and "c4" not in batch["ids"] for batch in batches)
    assert sum(batch["repeat"].sum() for batch in batches) == 1


@pytest.mark.parametrize(
    ("options", "rare_rate"), [({"temperature": 1}, 1), ({"weights": {"common": 1, "rare": 1}}, 6.43)]
)
def test_rare_tags_come_up_more(pack, options, rare_rate):
    """The three clips count as 1.5 for each tag. At equal shares, their rate is the mean of 18.5/1.5 and 18.5/35.5."""
    corpus = pack.with_column("tags", [["common", "rare"]] * 3 + [["common"]] * 34)
    loader = wf.Loader(
        wf.Excerpts(corpus, seconds=0.05), batch_size=37, batches_per_epoch=20, weigh_by="tags", **options
    )
    counts = collections.Counter(name for batch in loader for name in batch["ids"])
    assert np.mean([counts[f"c{row}"] for row in range(3)]) / 20 == pytest.approx(rare_rate, rel=0.02)
    assert len(counts) == 37
    with refused("c1", "no tags"):
        wf.Loader(
            wf.Speech(pack.with_column("tags", [["a"], []] + [["b"]] * 35)), batch_size=2, weigh_by="tags", **options
        )
