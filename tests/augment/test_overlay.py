import numpy as np
import pytest
from helpers import RATE, level_db, noise, refused, strongest_hz, tone, whole_batch, write_corpus, write_wav

import wavefeed as wf
from wavefeed.augment import noise_stream
from wavefeed.augment.spec import parse
from wavefeed.dsp.rows import Rows
from wavefeed.sampling.keys import Dice


def snr_of(clean, mixed):
    """Peak to peak, where `clean` is silent in its second half and peaks in its first, far above the noise."""
    half = clean.shape[-1] // 2
    scale = np.vdot(mixed[..., :half], clean[..., :half]) / np.vdot(clean, clean)
    return 20 * np.log10(np.abs(scale * clean).max() / np.abs(mixed - scale * clean).max())


def half_tone(samples, rate=RATE):
    return np.concatenate([tone(440, samples // 2, rate), np.zeros(samples // 2, np.float32)])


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
    """The explanation says where the noise was read."""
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
    source = write_wav(tmp_path / "a.wav", np.concatenate([noise(8000), np.zeros(72000)]), noise_rate)
    augment, clean = wf.Augment(f"overlay[source={source},snr=20]"), half_tone(4000)
    for seed in range(30):
        assert snr_of(clean, augment(clean, RATE, seed=seed)) == pytest.approx(20, abs=0.3)


@pytest.mark.parametrize(("speech_channels", "noise_channels"), [(2, 1), (1, 2), (2, 2), (2, 3)])
def test_overlay_across_channels_and_rates(tmp_path, speech_channels, noise_channels):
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


@pytest.mark.parametrize("channels", [1, 2])
def test_overlay_by_rms_reaches_its_ratio_and_leaves_the_clip_in(shared, ljspeech, channels):
    clean = ljspeech.audio(1).repeat(channels, axis=0)
    augment = wf.Augment(f"overlay[source={shared / 'data/noise'},snr=7,measure=rms,layers=2]")
    for seed in range(5):
        assert level_db(clean) - level_db(augment(clean, RATE, seed=seed) - clean) == pytest.approx(7, abs=1e-3)


def test_overlay_keeps_a_peak_above_full_scale(noise_folder):
    mixed = wf.Augment(f"overlay[source={noise_folder},snr=60]")(tone(440, 4000, level=3), RATE, seed=0)
    np.testing.assert_allclose(mixed, tone(440, 4000, level=3), atol=0.01)


def test_the_source_may_be_an_sdb_a_csv_or_have_an_equals_sign(shared, tmp_path):
    folder = write_wav(tmp_path / "lang=en/a.wav", noise(500)).parent
    for source in (shared / "reference/deepspeech/opus.sdb", shared / "data/deepspeech/librivox/test.csv", folder):
        mixed = wf.Augment(f"overlay[source={source},snr=0,measure=rms]")(tone(440, 4000), RATE, seed=0)
        assert level_db(mixed - tone(440, 4000)) == pytest.approx(level_db(tone(440, 4000)), abs=1e-3)
