"""A callable with a required `rng` is as reproducible as our own effects."""

import numpy as np
import pytest
import torch
from helpers import bits, noise, whole_batch, write_pieces

import wavefeed as wf


def hiss(samples, sample_rate, rng):
    return samples + rng.normal(0, 0.01, samples.shape)


class Hiss(wf.Effect):
    def apply_row(self, values, rate, drawn, rng):
        return hiss(values, rate, rng)


class HissingMask(wf.effects.TimeMask):
    apply_row = Hiss.apply_row


class HissingModule(torch.nn.Module):
    def forward(self, samples, sample_rate, rng):
        return hiss(samples, sample_rate, rng)


def some_letters(text, rng):
    return [1, *(ord(letter) for letter in text if rng.random() < 0.6)]


def stamp(batch, *, rng):
    return batch | {"stamp": rng.random(3)}


@pytest.mark.parametrize(
    ("key", "task_options", "options"),
    [
        ("audio", {"augment": hiss}, {}),
        ("audio", {"augment": wf.effects.OneOf([Hiss()])}, {}),
        ("audio", {"augment": HissingMask(domain="signal")}, {}),
        ("audio", {"augment": HissingModule()}, {}),
        ("tokens", {"text": some_letters}, {}),
        ("stamp", {}, {"transform": stamp}),
    ],
)
def test_threads_ranks_and_resuming_change_no_bit_but_seeds_and_epochs_do(pack, key, task_options, options):
    task = wf.Speech(pack, features=None, **task_options)

    def loader(**more):
        return wf.Loader(task, **{"batch_size": 5} | options | more)

    expected = list(map(bits, loader(threads=0)))
    assert list(map(bits, loader(threads=3))) == expected
    ranks = [loader(rank=rank, world_size=2) for rank in range(2)]
    assert [bits(next(iter(each))) for each in ranks] == expected[:2]
    (resumed := loader()).load_state_dict(ranks[0].state_dict())
    assert list(map(bits, resumed)) == expected[2:]

    def first_clips(seed, k):
        batch = loader(seed=seed, batch_size=37).batch(k)
        return (batch[key] if key == "stamp" else batch[key][np.argsort(batch["ids"])]).tobytes()

    assert len({first_clips(0, 0), first_clips(0, 1), first_clips(1, 0)}) == 3


def test_rows_and_occurrences_get_generators_of_their_own(pack):
    firsts = []

    def note(samples, sample_rate, rng):
        firsts.append(rng.random())
        return samples

    whole_batch(wf.Speech(pack, features=None, augment=[note, note]))
    assert len(set(firsts)) == 2 * len(pack)


def test_an_rng_with_a_default_is_left_alone():
    def offset(samples, sample_rate, rng=2):
        return samples + rng

    assert wf.Augment(offset)(np.zeros(1), 8000, seed=0) == 2
    one, same, other = (wf.Augment(hiss)(noise(9), 8000, seed=seed).tolist() for seed in (0, 0, 1))
    assert one == same != other


def test_a_drawn_transcript_never_exceeds_max_tokens(pack):
    task = wf.Speech(pack, text=some_letters, max_tokens=8, max_frames=60, fixed_size=True)
    loader = wf.Loader(task, batch_size=len(task))
    counts = np.concatenate([loader.batch(k)["token_lengths"] for k in range(20)])
    assert (counts.max(), len(set(counts)) > 3, loader.batch(0)["tokens"].shape[1]) == (8, True, 8)


def test_a_tokenizer_of_notes(tmp_path):
    task = wf.Notes(
        write_pieces(tmp_path, [200]), tokenizer=lambda notes, rng: rng.permutation(notes["pitch"]).tolist()
    )
    one, same = whole_batch(task), whole_batch(task)
    assert bits(one) == bits(same)
    assert (np.sort(one["tokens"]) == np.sort(one["pitch"])).all()
    assert (one["tokens"] != one["pitch"]).any()
