import json

import numpy as np
import pytest
from helpers import RATE, bits, noise, refused, strongest_hz, tone, whole_batch, write_corpus, write_wav
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.augment import noise_stream
from wavefeed.augment.spec import parse
from wavefeed.dsp.rows import Rows
from wavefeed.sampling.keys import Dice


@pytest.fixture(scope="module")
def deepspeech(shared):
    folder = shared / "reference/deepspeech"
    return json.loads((folder / "sample_augmentations.json").read_text())["cases"], np.load(
        folder / "sample_augmentations.npz"
    )


def snr_of(clean, mixed):
    """Peak to peak, where `clean` is silent in its second half and peaks in its first, far above the noise."""
    half = clean.shape[-1] // 2
    scale = np.vdot(mixed[..., :half], clean[..., :half]) / np.vdot(clean, clean)
    return 20 * np.log10(np.abs(scale * clean).max() / np.abs(mixed - scale * clean).max())


def half_tone(samples, rate=RATE):
    return np.concatenate([tone(440, samples // 2, rate), np.zeros(samples // 2, np.float32)])


def test_volume_matches_deepspeech(deepspeech):
    cases, arrays = deepspeech
    volumes = [case for case in cases if case["spec"].startswith("volume")]
    assert len(volumes) == 5
    for case in volumes:
        ours = wf.Augment(case["spec"])(arrays[case["input"]], case["sample_rate"], seed=0, clock=case["clock"])
        np.testing.assert_allclose(ours, arrays[case["output"]], rtol=0, atol=1e-6)


def test_overlay_matches_deepspeech_from_the_same_start(deepspeech, tmp_path):
    cases, arrays = deepspeech
    for name in ("noise0", "noise1"):
        write_wav(tmp_path / f"{name}.wav", arrays[name], 16000, "FLOAT")
    overlays = [case for case in cases if "noise_cycle" in case]
    assert len(overlays) == 3
    for case in overlays:
        effect, start = parse(case["spec"].replace("[", f"[source={tmp_path},")), 0
        for given_name, expected_name in zip(case["inputs_in_order"], case["outputs"], strict=True):
            rows = Rows.single(arrays[given_name][None], 16000)
            drawn = effect.draw(Dice((), np.arange(1), 0.0), rows) | {"start": np.array([start])}
            np.testing.assert_allclose(effect.apply(rows, drawn).row(0)[0], arrays[expected_name], rtol=0, atol=1e-6)
            start += int(drawn["layers"][0] * rows.lengths[0])


def test_a_short_noise_wraps_round_for_epochs(tmp_path):
    """C5, and the explanation says where the noise was read."""
    hum = noise(4410, 50)
    source = write_wav(tmp_path / "noise/hum.wav", hum)
    corpus = wf.Corpus.open(write_corpus(tmp_path / "speech", [20000, 3000]))
    task = wf.Speech(corpus, features=None, augment=f"overlay[source={source},snr=6]")
    loader, starts = wf.Loader(task, batch_size=1), set()
    for k, batch in enumerate(batch for _ in range(3) for batch in loader):
        (drawn,) = loader.explain(k)[0]["effects"]
        clean = corpus.audio(int(batch["ids"][0][1:]))[0]
        added = np.resize(np.roll(hum, -drawn["start"]), len(clean))
        mixed = clean + added * np.abs(clean).max() / np.abs(added).max() / 10 ** (6 / 20)
        np.testing.assert_allclose(batch["audio"][0], mixed * np.abs(clean).max() / np.abs(mixed).max(), atol=1e-6)
        starts.add((drawn["source_id"], drawn["start"]))
    assert len(starts) == 6


@pytest.mark.parametrize("noise_rate", [RATE, 16000])
def test_mostly_silent_noise_is_still_added(tmp_path, noise_rate):
    """C6."""
    source = write_wav(tmp_path / "a.wav", np.concatenate([noise(8000), np.zeros(72000)]), noise_rate)
    augment, clean = wf.Augment(f"overlay[source={source},snr=20]"), half_tone(4000)
    for seed in range(30):
        assert snr_of(clean, augment(clean, RATE, seed=seed)) == pytest.approx(20, abs=0.3)


@pytest.mark.parametrize(("speech_channels", "noise_channels"), [(2, 1), (1, 2), (2, 2), (2, 3)])
def test_overlay_across_channels_and_rates(tmp_path, speech_channels, noise_channels):
    """C7."""
    hum = np.stack([tone(3000, 48000, 48000, 0.3 / (1 + channel)) for channel in range(noise_channels)])
    clean = np.stack([half_tone(16000, 16000) / (1 + channel) for channel in range(speech_channels)])
    mixed = wf.Augment(f"overlay[source={write_wav(tmp_path / 'a.wav', hum, 48000)},snr=15]")(clean, 16000, seed=1)
    assert snr_of(clean, mixed) == pytest.approx(15, abs=0.1)
    assert np.abs(mixed).max() == pytest.approx(np.abs(clean).max())
    assert all(strongest_hz(channel[8000:], 16000) == pytest.approx(3000, abs=3) for channel in mixed)


def test_noise_is_the_same_held_streamed_or_packed(clips, noise_folder, tmp_path, monkeypatch):
    def overlaid(source):
        return whole_batch(wf.Speech(clips, features=None, augment=f"overlay[source={source},layers=2~1]"))["audio"]

    held = overlaid(noise_folder)
    wf.Corpus.open(noise_folder).pack(tmp_path / "pack", rate=RATE, storage="float32")
    monkeypatch.setattr(noise_stream, "_HELD_BYTES", 0)
    for source in (noise_folder, tmp_path / "pack"):
        np.testing.assert_allclose(overlaid(source), held, rtol=0, atol=1e-5)


def test_unusable_noise_is_refused_when_the_task_is_built(clips, tmp_path):
    with refused("overlay", "gone", "cannot be opened"):
        wf.Speech(clips, augment=f"overlay[source={tmp_path / 'gone'}]")
    for length in (0, 999):
        with refused("overlay", "empty or wholly silent"):
            wf.Speech(clips, augment=f"overlay[source={write_wav(tmp_path / 'a.wav', np.zeros(length))}]")


@pytest.mark.parametrize("factor", [0.8, 1.0, 1.1])
def test_speed_changes_pitch_and_length(factor):
    stereo = np.stack([tone(1000, RATE), tone(300, RATE)])
    faster = wf.Augment(f"speed[factor={factor}]")(stereo, RATE, seed=0)
    assert faster.shape == (2, int(RATE / factor + 0.5))
    expected = np.stack([tone(hz * factor, faster.shape[1]) for hz in (1000, 300)])
    np.testing.assert_allclose(faster[:, 500:-500], expected[:, 500:-500], rtol=0, atol=1e-4)


@given(st.sampled_from([0, 1, 2, 33]), st.integers(0, 99))
def test_waveform_effects_take_any_clip_and_leave_the_input_alone(noise_folder, length, seed):
    augment = wf.Augment([f"overlay[source={noise_folder}]", "volume", "speed[factor=5~4]", "time_mask[domain=signal]"])
    for samples in (noise(length), np.zeros(length, np.float32)):
        before = samples.copy()
        result = augment(samples, RATE, seed=seed)
        assert np.isfinite(result).all()
        assert before.any() or not result.any()
        assert (len(result) > 0) == (length > 0)
        np.testing.assert_array_equal(samples, before)


@pytest.mark.parametrize("n_fft", [1024, 1021])
@pytest.mark.parametrize("domain", ["spectrogram", "features"])
def test_masks_zero_what_they_say_within_the_true_length(tmp_path, domain, n_fft):
    """C17, A5 and A6."""
    corpus, features = wf.Corpus.open(write_corpus(tmp_path, [100, 3000, 60000])), wf.Features(n_fft=n_fft)
    specs = [f"time_mask[n=2~1,size=70~30,domain={domain}]", f"frequency_mask[size=20~9,p=0.7,domain={domain}]"]
    loader = wf.Loader(wf.Speech(corpus, features=features, augment=specs, feature_pad=7), batch_size=3)
    for k in range(5):
        batch = loader.batch(k)
        for row, notes in enumerate(loader.explain(k)):
            audio = corpus.audio(int(notes["id"][1:]))
            expected = features(audio) if domain == "features" else features.spectrogram(audio)
            length, (times, bands) = expected.shape[1], notes["effects"]
            assert times["width"] == [min(int(size * RATE / 256 / 1000), length - 1) for size in times["size"]]
            for start, width in zip(times["start"], times["width"], strict=True):
                assert start + width <= length
                expected[:, start : start + width] = 0
            for start, width in zip(bands["start"], bands["size"], strict=True):
                expected[start : start + width * bands["applied"]] = 0
            expected = expected if domain == "features" else features.from_spectrogram(expected)
            np.testing.assert_allclose(batch["features"][row, :, :length], expected, rtol=0, atol=1e-5)
            assert (batch["features"][row, :, length:] == 7).all()


def test_masks_reach_both_ends_and_size_zero_does_nothing(clips):
    augment = wf.Augment("time_mask[n=1,size=2,domain=signal]")
    masked = {tuple(np.flatnonzero(augment(np.ones(4), 1000, seed=seed) == 0)) for seed in range(40)}
    assert masked == {(0, 1), (1, 2), (2, 3)}
    idle = ["time_mask[size=0]", "frequency_mask[size=-1]", "time_mask[n=0]"]
    assert bits(whole_batch(wf.Speech(clips, augment=idle))) == bits(whole_batch(wf.Speech(clips)))


def test_masks_are_the_same_beside_an_effect_that_needs_the_whole_spectrogram(clips):
    @wf.register
    class Same(wf.Effect):
        name = "same"
        domain = "spectrogram"

        def apply_row(self, values, rate, drawn):
            return values

    masks = ["time_mask[size=40]", "frequency_mask[size=30]"]
    for options in ({}, {"seconds": 0.3, "text": None}):
        fused, halves = (whole_batch(wf.Speech(clips, augment=specs, **options)) for specs in (masks, [*masks, "same"]))
        np.testing.assert_allclose(fused["features"], halves["features"], rtol=0, atol=1e-6)
