"""The promises, for dicts of fields that are put together at random."""

import itertools
import sys

import numpy as np
import pytest
from helpers import bits

import wavefeed as wf

EFFECTS = ["speed[p=0.7]", "gain", "noise[p=0.5]", "shift", "lowpass", "one_of[clip,polarity]"]
FBANK = wf.Features.preset("kaldi", rate=8000)


def random_fields(random, corpus, count):
    """Later fields are often derived from the audio of earlier ones."""
    sounds = []

    def pick(options):
        return options[random.integers(len(options))]

    def sound():
        if sounds and random.random() < 0.6:
            audio = pick(sounds)
        else:
            clip = pick([{}, {}, {"same": "speaker"}, {"other": "speaker"}, {"source": corpus}, {"column": "next"}])
            crop = pick([{}, {"seconds": 0.2}, {"seconds": 0.5, "pad": "repeat"}, {"seconds": 0.1, "min_dbfs": -15.2}])
            sounds.append(audio := wf.Audio(**clip, **crop))
        if random.random() < 0.5:
            sounds.append(audio := audio.apply(*(pick(EFFECTS) for _ in range(random.integers(1, 3)))))
        return audio

    kinds = [
        sound,
        sound,
        lambda: sound().features(FBANK),
        lambda: sound().features(FBANK, "spec_augment"),
        lambda: sound().tokens("utf8", "speaker"),
        lambda: sound().column("vector"),
        lambda: sound().events("words"),
        lambda: sound().roll("words", 3, rate=50),
        lambda: sound().start_time(),
        lambda: wf.mix(sound(), sound()),
        lambda: wf.each(lambda audio, rng: audio[0, : rng.integers(1, 9)], audio=sound()),
        lambda: wf.Audio(column="others").apply("gain"),
        lambda: wf.Audio(seconds=0.1, views=2).apply("speed"),
    ]
    return {f"field{number}": pick(kinds)() for number in range(count)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_threads_ranks_and_resuming_change_no_bit(talks, seed):
    def loader(**options):
        task = wf.Examples(talks, random_fields(np.random.default_rng(seed), talks, 5))
        return wf.Loader(task, batch_size=4, seed=seed, **options)

    alone = loader(threads=0)
    expected = [bits(batch) for batch in itertools.chain(alone, alone)]
    assert [bits(batch) for batch in loader(threads=3)] == expected[:6]
    assert [bits(batch) for batch in loader(rank=1, world_size=2)] == expected[1:6:2]
    stopped, resumed = loader(threads=2), loader(threads=1)
    stopped.set_epoch(1)
    list(itertools.islice(stopped, 1 + seed % 4))
    resumed.load_state_dict(stopped.state_dict())
    assert [bits(batch) for batch in resumed] == expected[7 + seed % 4 :]


def second_batch(corpus, fields):
    return bits(wf.Loader(wf.Examples(corpus, fields), batch_size=6).batch(1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_adding_a_field_changes_no_other(talks, seed):
    fields = random_fields(np.random.default_rng(seed), talks, 6)
    whole = second_batch(talks, fields)
    for count in range(1, 6):
        fewer = second_batch(talks, dict(reversed(list(fields.items())[:count])))
        assert fewer == {name: whole[name] for name in fewer}


def test_a_field_that_was_written_first_changes_none_that_differs_from_it(talks):
    first = {"louder": wf.Audio().apply("gain"), "crop": wf.Audio(seconds=0.1)}
    later = {"noisy": wf.Audio().apply("gain", "noise"), "longer": wf.Audio(seconds=0.2)}
    whole, alone = second_batch(talks, first | later), second_batch(talks, later)
    assert alone == {name: whole[name] for name in alone}


def test_a_row_costs_at_most_two_python_calls(talks, tmp_path):
    said = wf.Audio().apply("speed", "gain")
    fields = {
        "fbank": said.features(FBANK, "spec_augment"),
        "tokens": said.tokens("utf8"),
        "reference": wf.Audio(same="speaker", seconds=0.2),
        "words": said.events("words"),
        "vector": said.column("vector"),
    }
    task = wf.Examples(talks.pack(tmp_path), fields)

    def calls(rows):
        loader, events = wf.Loader(task, batch_size=rows, shuffle=False), []
        loader.batch(0)
        sys.setprofile(lambda frame, event, argument: events.append(event))
        loader.batch(0)
        sys.setprofile(None)
        return events.count("call")

    assert calls(24) - calls(4) <= 2 * 20
