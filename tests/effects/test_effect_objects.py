import collections
import dataclasses
import re
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import bits, every_effect, noise, refused, whole_batch

import wavefeed as wf
from wavefeed.effects.spec import EFFECTS, parse


def test_every_effect_is_a_public_class_that_prints_as_its_spec():
    assert {getattr(wf.effects, name) for name in wf.effects.__all__} == {*EFFECTS.values(), wf.effects.Call}
    for spec in [*every_effect("a folder"), "shift[wrap=true]", "one_of[one_of[gain,clip[p=0.2]],polarity]"]:
        assert parse(str(parse(spec))) == parse(spec)
    assert str(wf.effects.Overlay("noise", snr=(20, 10, 5), p=0.5)) == "overlay[p=0.5,source=noise,snr=20:10~5]"


def test_the_manual_lists_every_parameter_with_its_default():
    page = (Path(__file__).parents[2] / "docs/augmentation.md").read_text("utf-8")
    domains = {"waveform": "sample", "spectrogram": "spectrogram", "features": "features", "notes": "notes"}
    rows = [
        (name, domains[subject], cell)
        for subject, table in re.findall(r"^### (?:The|MIDI) (\w+)(.*?)(?=^#)", page, re.MULTILINE | re.DOTALL)
        for name, cell in re.findall(r"^\| `(\w+)` \| (.*?) ?\|", table, re.MULTILINE)
    ]
    listed = {name: (domain, dict(re.findall(r"`(\w+)(?:=(.*?))?`", cell))) for name, domain, cell in rows}
    assert set(listed) == set(EFFECTS) - {"one_of", "some_of", "chain"}
    for name, (domain, defaults) in listed.items():
        fields = {each.name: each.default for each in dataclasses.fields(EFFECTS[name]) if each.name != "p"}
        assert domain == EFFECTS[name].domain
        assert set(defaults) == set(fields)
        needed = "source=x" * ("source" in fields)
        spelled = ",".join(f"{key}={value or 'x'}" for key, value in defaults.items() if key != "split")
        assert parse(f"{name}[{spelled}]") == parse(f"{name}[{needed}]")


def test_objects_and_strings_give_the_same_batches(clips):
    objects = [wf.effects.OneOf([wf.effects.Gain(db=(3, 3, 2)), "lowpass"], p=0.8), wf.effects.TimeMask(size="50~9")]
    assert bits(whole_batch(wf.Speech(clips, augment=objects))) == bits(
        whole_batch(wf.Speech(clips, augment=list(map(str, objects))))
    )


def test_a_group_applies_one_member_by_weight():
    augment = wf.Augment("one_of[gain[db=20],polarity[p=0.25],one_of[gain[db=40],gain[db=60]],p=0.9]")
    counts = collections.Counter(round(augment(np.ones(1), 8000, seed=seed)[0]) for seed in range(1500))
    shares = {factor: count / 1500 for factor, count in counts.items()}
    assert shares == pytest.approx({1: 0.1, 10: 0.4, -1: 0.1, 100: 0.2, 1000: 0.2}, abs=0.03)


def test_a_group_explains_its_choice_and_needs_a_clock(clips):
    task = wf.Speech(clips, features=None, augment="one_of[gain[db=0:20],polarity]")
    loader = wf.Loader(task, batch_size=37, shuffle=False, clock=1)
    for row, notes in enumerate(loader.explain(0)):
        factor = {"gain": 10, "polarity": -1}[notes["effects"][0]["choice"]["effect"]]
        assert loader.batch(0)["audio"][row, 5] == pytest.approx(factor * clips.audio(row)[0, 5])
    with refused("one_of", "epochs="):
        wf.Loader(task, batch_size=4)


def test_a_function_gets_mono_as_1d_and_one_thread_at_a_time(clips):
    inside = []

    def halve(samples, sample_rate):
        inside.append(None)
        time.sleep(0.001)
        assert (samples.ndim, samples.dtype, sample_rate, len(inside)) == (1, np.float32, 22050, 1)
        inside.pop()
        return samples / 2

    loader = wf.Loader(wf.Speech(clips, features=None, augment=[halve]), batch_size=1, shuffle=False, threads=4)
    for row, batch in enumerate(loader):
        np.testing.assert_array_equal(batch["audio"], clips.audio(row) / 2)


def test_a_function_must_declare_that_it_stretches():
    def twice(samples, sample_rate):
        return np.tile(samples, 2)

    with refused("twice", "100 samples into 200", "stretch="):
        wf.Augment(twice)(noise((2, 100)), 8000, seed=0)
    assert wf.Augment(wf.effects.Call(twice, stretch=2))(noise((2, 100)), 8000, seed=0).shape == (2, 200)
    with refused("Gain is a class"):
        wf.Augment([wf.effects.Gain])


def test_a_users_class_needs_neither_registering_nor_annotations():
    class Offset(wf.Effect):
        amount = wf.Range(1)

        def apply_row(self, values, rate, drawn):
            return values + drawn["amount"]

    assert str(Offset(amount="0:4")) == "offset[amount=0:4]"
    assert wf.Augment(Offset(amount="0:4"))(np.zeros(1), 8000, seed=0, clock=0.5) == 2
