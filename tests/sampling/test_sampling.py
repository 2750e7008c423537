import itertools
from collections import Counter

import numpy as np
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from wavefeed.sampling.buckets import Block, Bucket, by_length
from wavefeed.sampling.keys import Dice, key_of, permuted
from wavefeed.sampling.plan import Plan


def one_pass(plan, data_pass=0):
    first = data_pass * plan.batches_per_pass
    return [plan.uses(plan.slot(k)) for k in range(first, first + plan.batches_per_pass)]


@given(st.integers(1, 3000), st.integers(0, 2**63 - 1))
def test_permutations_are_whole(size, key):
    assert sorted(permuted(key, size, np.arange(size))) == list(range(size))


def test_small_permutations_are_equally_likely():
    counts = Counter(tuple(permuted(key_of(seed), 4, np.arange(4))) for seed in range(12000))
    assert len(counts) == 24
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.001


def test_seed_and_epoch_are_not_interchangeable():
    plans = [Plan([[Bucket(65537, 1000)]], 65537, seed=seed, shuffle=True, drop_last=False) for seed in (1, 0)]
    orders = [np.concatenate(one_pass(plan, data_pass)) for data_pass, plan in enumerate(plans)]
    assert all(np.array_equal(np.sort(order), np.arange(65537)) for order in orders)
    assert abs(np.corrcoef(*orders)[0, 1]) < 0.02


def test_draws_are_uniform_and_independent():
    dice = Dice((0, 0), np.arange(20000), 0.0)
    draws = [dice.uniform("a"), dice.uniform("b"), dice.within("x").uniform("a"), *dice.uniform("c", 2).T]
    draws += [Dice((0, 1), dice.examples, 0.0).uniform("a"), Dice((0, 0), dice.examples + 1, 0.0).uniform("a")]
    assert all(scipy.stats.kstest(each, "uniform").pvalue > 0.001 for each in draws)
    assert all(abs(np.corrcoef(one, other)[0, 1]) < 0.03 for one, other in itertools.combinations(draws, 2))


def test_draws_are_splitmix64():
    def output(state, counter):
        bits = (state + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    expected = [(output(output(key_of(7, "snr"), 123), column) >> 11) / 2**53 for column in range(3)]
    assert Dice((7,), np.array([5, 123]), 0.0).uniform("snr", 3)[1].tolist() == expected


@given(
    st.lists(st.floats(0.01, 20), min_size=1, max_size=200),
    st.floats(20, 200),
    st.none() | st.integers(1, 20),
    st.booleans(),
    st.integers(0, 9),
)
def test_buckets_keep_the_budget_and_cover_each_example_once(seconds, budget, max_rows, drop_last, seed):
    seconds = np.array(seconds)
    buckets = by_length(Block(), seconds, budget, max_rows, drop_last)
    batches = one_pass(Plan([buckets], len(seconds), seed=seed, shuffle=True, drop_last=drop_last), seed)
    assert all(len(batch) * seconds[batch].max() <= budget * (1 + 1e-9) for batch in batches)
    assert all(len(batch) <= (max_rows or len(seconds)) for batch in batches)
    seen = [example for batch in batches for example in batch]
    assert len(set(seen)) == len(seen)
    assert len(seconds) - len(seen) < (buckets[-1].rows if drop_last else 1)


def test_buckets_pad_little_and_change_company():
    seconds = np.random.default_rng(0).uniform(1, 20, 20000)
    plan = Plan([by_length(Block(), seconds, 200, None, False)], 20000, seed=0, shuffle=True, drop_last=False)
    first, second = one_pass(plan), one_pass(plan, 1)
    assert seconds.sum() / sum(len(batch) * seconds[batch].max() for batch in first) > 0.94
    repeated = {frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}
    assert all(seconds.argmin() in batch for batch in repeated)  # The very shortest may not fill two batches.
    assert abs(np.corrcoef(np.arange(len(first)), [len(batch) for batch in first])[0, 1]) < 0.1
