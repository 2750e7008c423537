import collections

import numpy as np
import pytest
from helpers import bits, refused, write_corpus, write_webdataset
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.sampling.buckets import Block, Shares, by_length, by_two_lengths
from wavefeed.sampling.packing import packed
from wavefeed.sampling.plan import Plan


def batches_of(buckets, count, data_pass=0):
    plan = Plan([buckets], count, seed=0, shuffle=True)
    return [plan.uses(plan.slot(data_pass * plan.batches_per_pass + k)) for k in range(plan.batches_per_pass)]


def read_speech_seconds(count):
    """As in LibriSpeech's training sets: most clips last 12 to 16 s, and a quarter are shorter."""
    random = np.random.default_rng(0)
    return np.where(random.random(count) < 0.75, random.triangular(11, 15, 17, count), random.uniform(1.4, 12, count))


@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=300), st.floats(10, 100), st.none() | st.integers(1, 9))
def test_packing_gives_each_example_once_within_the_budget(seconds, budget, max_rows):
    seconds = np.array(seconds)
    batches = batches_of(packed(None, seconds, budget, max_rows), len(seconds))
    assert sorted(np.concatenate(batches)) == list(range(len(seconds)))
    assert all(seconds[batch].sum() <= budget + 1e-6 and 0 < len(batch) <= (max_rows or 300) for batch in batches)


@pytest.mark.parametrize(("count", "budget"), [(600, 200), (28539, 60), (28539, 200), (28539, 3000)])
def test_packed_batches_are_full_and_change_their_company(count, budget):
    seconds = read_speech_seconds(count)
    first, second = (batches_of(packed(None, seconds, budget, None), count, data_pass) for data_pass in range(2))
    assert seconds.sum() / (len(first) * budget) > 0.95
    assert len({frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}) < len(first) / 10


@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": "shards", "lanes": 2}, {"weigh_by": "text", "temperature": 3}, {"batch_tokens": 40}],
    ids=str,
)
def test_a_packed_loader_keeps_its_budget_through_a_change_of_speed(tmp_path, options):
    write_webdataset(tmp_path, np.random.default_rng(0).integers(2000, 9000, (4, 9)))
    task = wf.Speech(tmp_path, features=None, collate="packed", augment="speed[factor=1~0.1]")
    batches = list(wf.Loader(task, batch_seconds=1.5, **options))
    assert max(len(batch["audio"]) for batch in batches) <= 1.5 * 22050
    assert sum(len(batch["ids"]) for batch in batches) == 36


@pytest.mark.parametrize("options", [{}, {"batch_seconds": 2}, {"batch_size": 3}], ids=str)
def test_batch_tokens_bounds_rows_times_the_longest_transcript(pack, options):
    loader = wf.Loader(wf.Speech(pack, features=None), batch_tokens=150, **options)
    batches = list(loader)
    assert collections.Counter(name for batch in batches for name in batch["ids"]).most_common(1)[0][1] == 1
    assert sum(len(batch["ids"]) for batch in batches) == len(pack)
    assert 60 < max(batch["tokens"].size for batch in batches) <= 150
    assert max(batch["audio"].size for batch in batches) <= options.get("batch_seconds", 99) * 22050
    assert bits(loader.batch(1)) == bits(batches[1])


def test_a_seeded_tokenizer_s_draws_keep_to_batch_tokens(pack):
    task = wf.Speech(pack, features=None, text=lambda text, rng: [1] * int(len(text) * rng.uniform(1, 2)))
    assert max(batch["tokens"].size for batch in wf.Loader(task, batch_tokens=120)) <= 120


def test_buckets_over_both_lengths_pad_text_less():
    seconds = read_speech_seconds(20000)
    tokens = np.ceil(seconds * np.random.default_rng(1).uniform(8, 20, len(seconds)))
    both = by_two_lengths(Block(), Shares(np.maximum(seconds / 200, tokens / 4000), tokens / seconds), None, False)

    def padding(buckets, lengths):
        return 1 - lengths.sum() / sum(len(each) * lengths[each].max() for each in batches_of(buckets, len(lengths)))

    assert padding(both, tokens) < padding(by_length(Block(), seconds, 200, None, False), tokens) / 2
    assert padding(both, seconds) < 0.07


def test_batch_tokens_needs_transcripts_that_fit(tmp_path):
    write_corpus(tmp_path, [3000], ["a long transcript"])
    with refused("c0", "17 tokens", "max_tokens"):
        wf.Loader(wf.Speech(tmp_path), batch_tokens=10)
    with refused("batch_tokens", "transcripts"):
        wf.Loader(wf.Speech(tmp_path, text=None), batch_tokens=10)
