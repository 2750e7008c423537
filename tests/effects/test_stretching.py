from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import scipy.signal
from helpers import level_db, noise, refused, tone, whole_batch, write_corpus, write_tracks

import wavefeed as wf

CHORDS = {"triad": [60, 64, 67], "fifth": [33, 40], "dense": [48, 52, 55, 58, 62, 65, 69, 72]}
CHANGES = {
    "time_stretch[factor=0.8,method=spectral]": 1,
    "time_stretch[factor=1.25,method=spectral]": 1,
    "pitch_shift[semitones=3,method=spectral]": 2**0.25,
    "pitch_shift[semitones=-3,method=spectral]": 2**-0.25,
}


def through(spec, samples, rate):
    return wf.Augment(spec)(samples, rate, seed=0)


def purity_db(samples, tones_hz, rate):
    middle = samples[rate // 2 : -rate // 2]
    hz, power = scipy.signal.periodogram(middle.astype(float), rate, "blackmanharris")
    at_tones = (np.abs(hz[:, None] - tones_hz) < 3).any(axis=1)
    return 10 * np.log10(power[at_tones].sum() / power[~at_tones].sum())


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("chord", CHORDS)
def test_chords_stay_pure_and_as_loud(chord, rate):
    tones_hz = 440 * 2 ** ((np.array(CHORDS[chord]) - 69) / 12)
    samples = sum(tone(hz, 4 * rate, rate, 0.1) for hz in tones_hz)
    for spec, ratio in CHANGES.items():
        changed = through(spec, samples, rate)
        assert purity_db(changed, ratio * tones_hz, rate) > 36, spec
        assert level_db(changed) == pytest.approx(level_db(samples), abs=0.3)


@pytest.mark.parametrize("spec", CHANGES)
def test_each_drum_hit_stays_one_hit_at_its_time(spec):
    rate, gap = 44100, 11025
    hits = np.pad(noise((16, gap), level=0.8) * np.exp(-np.arange(gap) / 900), ((1, 0), (0, 0))).ravel()
    changed = through(spec, hits, rate)
    envelope = np.sqrt(np.convolve(changed**2, np.ones(220), "same"))
    found, _ = scipy.signal.find_peaks(envelope, prominence=0.2 * envelope.max())
    assert found * len(hits) / len(changed) == pytest.approx(gap * np.arange(1, 17) + 110, abs=220)


@pytest.mark.parametrize("spec", CHANGES)
def test_a_click_stays_together_in_stems_that_differ(spec):
    rate, places = 44100, []
    for backing in (0, tone(55, rate, rate), tone(440, rate, rate) + noise(rate, level=0.005)):
        changed = through(spec, backing + np.eye(1, rate, 20001)[0], rate)
        high = scipy.signal.sosfiltfilt(scipy.signal.butter(4, 2000, "high", fs=rate, output="sos"), changed)
        places.append(np.abs(high).argmax() / len(changed))
    assert places == pytest.approx([20001 / rate] * 3, abs=3e-4)


@pytest.mark.parametrize("method", ["splice", "spectral"])
def test_channels_stay_coherent_even_where_they_cancel(method):
    spec, mono = f"time_stretch[factor=0.8,method={method}]", tone(220, 64000, 16000)
    left, right = through(spec, np.stack([mono, -mono]), 16000)
    np.testing.assert_allclose(left, -right, atol=1e-6)
    assert purity_db(left, [220], 16000) > purity_db(through(spec, mono, 16000), [220], 16000) - 1 > 30
    left, right = through(spec, np.stack([sound := noise(9000), sound / 4]), 16000)
    np.testing.assert_allclose(left, 4 * right, atol=1e-5)


def test_a_barely_stretched_clip_is_nearly_itself():
    samples = noise(30000)
    changed = through("time_stretch[factor=0.99997,method=spectral]", samples, 8000)
    assert level_db(changed[:10000] - samples[:10000]) < level_db(samples) - 10
    assert len(changed) == 30001


def test_any_clip_and_any_factor():
    for length in (1, 15, 700):
        for factor in (0.1, 0.7, 10):
            spec = f"time_stretch[factor={factor},method=spectral]"
            assert 0 < np.abs(through(spec, noise((3, length)), 8000)).max() < 1
            assert not through(spec, np.zeros(length), 8000).any()
    with refused("method", "spectral"):
        wf.Augment("pitch_shift[method=spectrum]")


def with_events(corpus, name):
    return corpus.with_events(name, pa.table({"id": corpus.table["id"], "start": [0.1], "end": [0.2], "label": ["a"]}))


@pytest.mark.parametrize("spec", ["time_stretch[factor=0.8{}]", "one_of[pitch_shift[semitones=3{}]]"])
def test_stems_and_labelled_music_get_the_spectral_method_and_speech_is_spliced(tmp_path, spec):
    write_tracks(tmp_path / "songs", [6000], ["vocals", "drums"])
    speech = wf.Corpus.open(write_corpus(tmp_path / "speech", [6000], rate=8000))
    voices = partial(wf.Speech, features=None)
    for task, key, method in [
        (partial(wf.Mixtures, tmp_path / "songs", stems=["vocals", "drums"], seconds=0.5), "mixture", "spectral"),
        (partial(wf.Excerpts, tmp_path / "songs"), "audio", "spectral"),
        (partial(wf.Excerpts, with_events(speech, "notes"), events="notes"), "audio", "spectral"),
        (partial(voices, with_events(speech, "beats"), events="beats"), "audio", "spectral"),
        (partial(voices, with_events(speech, "saxophone")), "audio", "spectral"),
        (partial(voices, with_events(speech, "words"), events="words"), "audio", "splice"),
        (partial(voices, speech), "audio", "splice"),
    ]:
        default = whole_batch(task(augment=spec.format("")))[key]
        for named in ("splice", "spectral"):
            audio = whole_batch(task(augment=spec.format(f",method={named}")))[key]
            assert np.array_equal(default, audio) == (named == method)
