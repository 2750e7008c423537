import json
import pickle

import numpy as np
import pytest
from helpers import noise, refused, whole_batch

import wavefeed as wf
from wavefeed.effects.ranges import range_like
from wavefeed.effects.spec import parse
from wavefeed.sampling.keys import Dice


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference/deepspeech/value_ranges.json").read_text())


def test_ranges_match_deepspeech(reference):
    for case in reference["ranges"]:
        default = wf.Range(0, integer=case["type"] == "int")
        if "error" in case or "note" in case:
            with refused():
                range_like(default, case["text"])
            continue
        parsed = range_like(default, case["text"])
        assert [parsed.start, parsed.end, parsed.radius] == [case["start"], case["end"], case["radius"]]
        assert range_like(default, str(parsed)) == parsed
        for clock, value in case.get("value_at_clock", {}).items():
            assert parsed.draw(Dice((), np.arange(1), float(clock)), "x")[0] == pytest.approx(value, abs=1e-12)


def test_specs_match_deepspeech(reference):
    mended = {
        "volume[]": {"p": 1},
        " volume": {"p": 1},
        "overlay[noise.sdb]": {"source": "noise.sdb"},
    }
    for case in reference["specs"]:
        expected = mended.get(case["spec"]) or ("defect" not in case and case.get("parsed"))
        if not expected:
            with refused(repr(case["spec"])):
                parse(case["spec"])
            continue
        effect = parse(f"deepspeech[{case['spec']}]")
        for name, value in expected.items():
            ours = getattr(effect, name)
            assert ([ours.start, ours.end, ours.radius] if isinstance(ours, wf.Range) else ours) == value
        assert parse(str(effect)) == effect


def test_whole_numbers_round_the_real_draw():
    draws = wf.Range(3, radius=1, integer=True).draw(Dice((), np.arange(40000), 0.0), "n")
    np.testing.assert_allclose(np.bincount(draws) / 40000, [0, 0, 0.25, 0.5, 0.25], atol=0.01)


def drawn_from(value, clock=0.0, **rules):
    return range_like(wf.Range(1, **rules), value).draw(Dice((), np.arange(30000), clock), "x")


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("10..20", "15~5"),
        ("0.9..1.1", "1~0.1"),
        ("-20..-5", "-12.5~7.5"),
        ("-.5 .. 1e1", "4.75~5.25"),
        ("3..3", "3"),
        ("15..25:5..15", "20:10~5"),
    ],
)
def test_two_ends_draw_what_their_centre_and_radius_draw(text, same):
    for clock in (0, 0.3, 1):
        np.testing.assert_array_equal(drawn_from(text, clock), drawn_from(same, clock))
    effect = parse(f"gain[db={text}]")
    assert effect == parse(f"gain[db={same}]") == parse(str(effect))


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("0..5:10..20", [(0, 5), (5, 12.5), (10, 20)]),
        ("0:-6..6", [(0, 0), (-3, 3), (-6, 6)]),
        ("-8..0:2", [(-8, 0), (-3, 1), (2, 2)]),
    ],
)
def test_each_end_follows_its_own_schedule(clips, text, ends):
    for clock, expected in zip((0, 0.5, 1), ends, strict=True):
        values = drawn_from(text, clock)
        assert (values.min(), values.max()) == pytest.approx(expected, abs=0.01)
    assert str(parse(f"gain[db={text}]")) == f"gain[db={text}]"
    with refused(text, "epochs="):
        wf.Loader(wf.Speech(clips, augment=f"gain[db={text}]"), batch_size=4)


@pytest.mark.parametrize(("low", "high"), [(1, 2), (-2, 2), (0, 5), (4, 4)])
def test_whole_numbers_between_two_ends_are_each_as_likely(low, high):
    values, counts = np.unique(drawn_from(f"{low}..{high}", integer=True), return_counts=True)
    assert values.tolist() == list(range(low, high + 1))
    np.testing.assert_allclose(counts / 30000, 1 / len(values), atol=0.01)


def test_the_ends_may_lie_on_the_limits():
    effect = parse("speed[factor=0.1..10]")
    assert (effect.factor.lowest, effect.factor.highest) == (0.1, 10)
    assert wf.effects.Speed(factor=wf.Range(between=(0.1, 10))) == pickle.loads(pickle.dumps(effect))


def test_numbers_that_can_be_read_in_two_ways_get_a_question():
    for pair in ((10, 20), [10, 20]):
        with refused("snr", '"10..20"', '"10:20"?'):
            wf.effects.Overlay("noise", snr=pair)
    with refused('"-6..0"', '"0:-6"?'):
        wf.effects.Gain(db=(0, -6))
    with refused('"-2|0|2"', '"-2:0~2"?'):
        wf.effects.PitchShift(semitones=[-2, 0, 2])
    with refused("Range(between=(10, 20))", "Range(10, end=20)"):
        wf.Range(10, 20)
    assert wf.effects.Gain(db=(3, 3)) == wf.effects.Gain(db=3)


def test_deepspeechs_group_changes_no_draw_and_no_order(clips, noise_folder):
    specs = [
        "time_mask[n=2~1]",
        f"overlay[{noise_folder},snr=9~3,p=0.5]",
        "add[stddev=0.1]",
        "one_of[volume[dbfs=-9~3],reverb]",
        "volume[dbfs=-9~3]",
    ]
    grouped = ["volume[dbfs=-9~3]", f"deepspeech[{','.join(specs)}]"]
    loaders = [wf.Loader(wf.Speech(clips, augment=each), batch_size=9) for each in (grouped, [grouped[0], *specs])]
    assert loaders[0].explain(0) == loaders[1].explain(0)
    assert parse(str(parse(grouped[1]))) == parse(grouped[1])


@pytest.mark.parametrize(
    "spec", ["deepspeech[{}]", "deepspeech[one_of[{}]]", "one_of[deepspeech[{}]]", "deepspeech[deepspeech[gain,{}]]"]
)
def test_deepspeechs_meanings_reach_into_groups(spec):
    quieter = wf.Augment(spec.format("volume[dbfs=0]"))(noise(999), 8000, seed=0)
    assert np.abs(quieter).max() == pytest.approx(0.5**0.5)


def test_each_choice_is_as_likely_and_sizes_allow_for_the_slowest(clips):
    effect = parse("speed[factor=0.8 | 1|1.1]")
    assert (str(effect), effect) == ("speed[factor=0.8|1|1.1]", wf.effects.Speed(factor="0.8|1|1.1"))
    values, counts = np.unique(effect.factor.draw(Dice((), np.arange(30000), 0.0), "factor"), return_counts=True)
    assert (values.tolist(), counts / 30000) == ([0.8, 1, 1.1], pytest.approx([1 / 3] * 3, abs=0.01))
    loader = wf.Loader(wf.Speech(clips, features=None, augment=effect), batch_seconds=2)
    for k, batch in enumerate(loader):
        lengths = [int(row["frames"] / row["effects"][0]["factor"] + 0.5) for row in loader.explain(k)]
        assert batch["audio_lengths"].tolist() == lengths
        assert batch["audio"].size <= 2 * 22050
    assert str(wf.Range(choices=(2, 0.5))) == "2|0.5"
    with refused('"0.9|1|1.1"', '"0.9:1~1.1"'):
        wf.effects.Speed(factor=[0.9, 1, 1.1])
    assert set(parse("time_mask[n=0|2]").n.draw(Dice((), np.arange(99), 0.0), "n").tolist()) == {0, 2}


@pytest.mark.parametrize(
    ("spec", "fragments"),
    [
        ("volum", ["Did you mean 'volume'"]),
        ("volume[dbf=3]", ["Did you mean 'dbfs'"]),
        ("volume[dbfs=4-6~2]", ["dbfs: '4-6~2'", "start:end~radius"]),
        ("volume[dbfs=1e999]", ["dbfs", "finite"]),
        ("volume[p=nan]", ["p", "finite"]),
        ("volume[dbfs=-3,0.5]", ["'0.5' should read key=value"]),
        ("speed[factor=0.5~0.5]", ["factor", "within 0.1 and 10"]),
        ("speed[factor=1|20]", ["factor", "1|20", "within 0.1 and 10"]),
        ("speed[factor=1|1.1~0.1]", ["factor", "a|b|c"]),
        ("time_mask[n=1|2.5]", ["whole numbers"]),
        ("bandpass[low=300|3500]", ["can reach high"]),
        ("frequency_mask[domain=signal]", ["domain 'signal'"]),
        ("time_mask[n=2.5]", ["n: '2.5'", "whole numbers"]),
        ("noise[color=pnk]", ["Did you mean 'pink'"]),
        ("codec[format=wma]", ["format 'wma'", "mp3, mulaw, opus"]),
        ("bandpass[low=300:3000,high=3200~300]", ["low=300:3000 can reach high"]),
        ("one_of[gain,time_mask]", ["sample and spectrogram"]),
        ("one_of[gain[db=1]", ["brackets"]),
        ("one_of[p=0.5]", ["at least one effect"]),
        ("gain[db=-5..-20]", ["backwards", "-20..-5", "-5:-20"]),
        ("gain[db=1...5]", ["low..high"]),
        ("gain[db=1..5~2]", ["low..high"]),
        ("gain[db=1..]", ["low..high"]),
        ("time_mask[n=1..2.5]", ["whole numbers"]),
        ("speed[factor=1..2:5..11]", ["1..2:5..11 must stay within 0.1 and 10"]),
        ("volume[dbfs=3.0103]", ["above 0", "deepspeech[volume[dbfs=3.0103]]"]),
        ("volume[dbfs=-9:-3~5]", ["above 0", "deepspeech[volume[dbfs=-9:-3~5]]"]),
        ("deepspeech", ["lists effects"]),
        ("deepspeech[reverb,p=0.5]", ["each with its own p"]),
        ("one_of[gain,deepspeech[reverb,volume]]", ["deepspeech[one_of[a,b]]"]),
        ("volume speed", ["one effect to a string"]),
    ],
)
def test_a_bad_spec_names_its_bad_part(spec, fragments):
    with refused(repr(spec), *fragments):
        parse(spec)


@pytest.mark.parametrize("domain", ["sample", "signal", "spectrogram", "features"])
def test_a_users_effect_in_each_domain(clips, domain):
    @wf.register
    class Repeat(wf.Effect):
        name = "repeat"
        domain: str = "sample"
        steps: wf.Range = wf.Range(2, integer=True)
        max_stretch = 2

        def apply_row(self, values, rate, drawn):
            return np.concatenate([values, values[:, : drawn["steps"]]], axis=1)

    features = None if domain in ("sample", "signal") else "tacotron2"
    key, lengths = ("audio", "audio_lengths") if features is None else ("features", "feature_lengths")
    plain = whole_batch(wf.Speech(clips, features=features))
    longer = whole_batch(wf.Speech(clips, features=features, feature_pad=0, augment=f"repeat[domain={domain},steps=3]"))
    for row, length in enumerate(plain[lengths]):
        before = plain[key][row, ..., :length]
        np.testing.assert_array_equal(
            longer[key][row, ..., : length + 3], np.concatenate([before, before[..., :3]], -1)
        )
        assert not longer[key][row, ..., length + 3 :].any()
    np.testing.assert_array_equal(longer[lengths], plain[lengths] + 3)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda x: np.tile(x, 2), "max_stretch"),
        (lambda x: x[0], "shape"),
        (lambda x: None, "shape"),
        (lambda x: x * np.nan, "NaN"),
    ],
)
def test_a_users_effect_is_held_to_its_contract(change, complaint):
    @wf.register
    class Wrong(wf.Effect):
        name = "wrong"

        def apply_row(self, values, rate, drawn):
            return change(values)

    with refused("Effect wrong", complaint):
        wf.Augment("wrong")(noise(100), 8000, seed=0)


def test_effects_outside_a_tasks_domains_are_refused(clips):
    @wf.register
    class Transpose(wf.Effect):
        name = "transpose"
        domain = "notes"

    with refused("transpose", "notes domain"):
        wf.Speech(clips, augment="transpose")
    with refused("time_mask", "spectrogram domain", "no features"):
        wf.Speech(clips, features=None, augment="time_mask")
    with refused("time_mask", "waveforms only"):
        wf.Augment("time_mask")


def test_domains_run_in_order_and_draws_are_each_effects_own(clips):
    def effects(*specs):
        rows = wf.Loader(wf.Speech(clips, augment=specs), batch_size=37).explain(0)
        return list(zip(*(row["effects"] for row in rows), strict=True))

    volume, mask = "volume[dbfs=-29..-11,p=0.5]", "time_mask[size=50~40,domain=features]"
    (alone,) = effects(volume)
    speed, first, second, masks = effects(mask, "speed", volume, volume)
    assert [each[0]["effect"] for each in (speed, first, second, masks)] == ["speed", "volume", "volume", "time_mask"]
    assert first == alone
    assert [row["applied"] for row in first] != [row["applied"] for row in second]
    assert 8 < sum(row["applied"] for row in first) < 29
    assert all(len(set(row["size"])) == 3 for row in masks)
