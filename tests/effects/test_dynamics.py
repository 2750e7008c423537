import numpy as np
import pytest
from helpers import level_db, noise, tone

import wavefeed as wf

RATES = [8000, 16000, 44100]


def through(spec, samples, rate):
    return wf.Augment(spec)(samples, rate, seed=0)


def gains_db(spec, levels, rate):
    """For a signal whose size is `levels` at every sample."""
    samples = (levels * (-1) ** np.arange(len(levels))).astype(np.float32)
    return 20 * np.log10(through(spec, samples, rate) / samples)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("hz", [40, 997])
def test_steady_tones_follow_the_static_curves(rate, hz):
    for dbfs in (-40, -20, -12, 0, 12):
        samples = tone(hz, rate, rate, 10 ** (dbfs / 20))
        curves = {
            "compressor": min(dbfs, -20 + (dbfs + 20) / 4),
            "compressor[threshold=-30,ratio=2,release=10]": min(dbfs, -30 + (dbfs + 30) / 2),
            "limiter[ceiling=-15,release=5]": min(dbfs, -15),
        }
        for spec, expected in curves.items():
            change = level_db(through(spec, samples, rate)[rate // 2 :]) - level_db(samples[rate // 2 :])
            assert dbfs + change == pytest.approx(expected, abs=0.1), spec


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize(("attack", "release"), [(5, 100), (40, 30)])
def test_attack_and_release_take_their_times(rate, attack, release):
    levels, ms = np.repeat([0.01, 1, 0.01], rate), np.arange(rate) / rate * 1000
    down, up = gains_db(f"compressor[attack={attack},release={release}]", levels, rate).reshape(3, -1)[1:] / -15
    assert ms[(down > 1 - 1 / np.e).argmax()] == pytest.approx(attack, abs=0.6)
    assert ms[(up < 1 / np.e).argmax()] == pytest.approx(release, abs=0.6)

    ahead, held, up = gains_db(f"limiter[ceiling=-20,attack={attack},release={release}]", levels, rate).reshape(3, -1)
    assert 1000 - ms[(ahead < -1e-3).argmax()] == pytest.approx(attack, abs=1)
    assert held == pytest.approx(-20, abs=0.01)
    assert ms[(up > -20 / np.e).argmax()] == pytest.approx(release, abs=1, rel=0.1)


@pytest.mark.parametrize("rate", RATES)
def test_no_sample_passes_the_ceiling_and_all_channels_share_the_gain(rate):
    rng = np.random.default_rng(0)
    for length in (1, 3, 17, 100, 5001):
        for attack in (0, 1, 5, 900):
            samples = rng.standard_t(2, (2, length)).astype(np.float32)
            samples[:, [0, -1]] = 30
            limited = through(f"limiter[attack={attack},release={attack}]", samples, rate)
            assert 0.89 < np.abs(limited).max() <= 10 ** (-1 / 20)
            np.testing.assert_allclose(*(limited / samples), rtol=1e-5)


def test_quiet_sound_is_left_alone():
    samples = noise((2, 5000), level=0.05)
    for spec in ("limiter", "compressor"):
        np.testing.assert_array_equal(through(spec, samples, 8000), samples)


def test_panning_keeps_the_power_of_centred_sound(caplog):
    for position, gains in {-1: [2**0.5, 0], 0: [1, 1], 1 / 3: [0.5**0.5, 1.5**0.5], 1: [0, 2**0.5]}.items():
        assert through(f"pan[position={position}]", np.ones((2, 1)), 8000)[:, 0] == pytest.approx(gains)
    assert through("pan[position=1]", np.ones(3), 8000).tolist() == [1, 1, 1]
    assert "channels=2" in caplog.text


def test_pan_warns_of_mono_sound_once_and_not_for_every_batch(caplog):
    pan = wf.Augment("pan")
    for seed in range(3):
        pan(np.ones(100), 8000, seed=seed)
    assert caplog.text.count("pan does nothing") == 1
