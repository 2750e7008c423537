import numpy as np
import pytest
import scipy.ndimage
from helpers import applied, every_effect, noise, whole_batch, write_corpus

import wavefeed as wf
from wavefeed.effects.spec import parse
from wavefeed.features.presets import PRESETS


def test_pitch_and_tempo_match_deepspeech(shared):
    reference = dict(np.load(shared / "reference/deepspeech/spectrogram_augmentations.npz"))
    power = reference.pop("spectrogram").T
    assert len(reference) == 7
    for name, expected in reference.items():
        spec = (
            name.replace("pitch_", "pitch[pitch=")
            .replace("tempo_", "tempo[factor=")
            .replace("_max_time_", ",max_time=")
        )
        np.testing.assert_allclose(applied(spec + "]", power, 50)[0].T, expected, rtol=0, atol=1e-5)


def test_tempo_leaves_a_frame_for_each_token_within_the_budget(tmp_path):
    corpus = write_corpus(tmp_path, [600, 16000, 16000, 16000], ["a", "b" * 30, "c", "d" * 90], 16000)
    task = wf.Speech(corpus, features="deepspeech", augment="tempo[factor=4,max_time=200]")
    assert whole_batch(task)["feature_lengths"].tolist() == [1, 30, 10, 90]
    assert all(batch["features"][:, 0].size <= 100 for batch in wf.Loader(task, batch_seconds=2))


@pytest.mark.parametrize(
    "spec", ["tempo[factor=0.6~0.1]", "time_stretch[factor=0.6~0.1]", "one_of[gain,speed[factor=0.5]]"]
)
def test_slowing_down_stays_within_the_budget(clips, spec):
    batches = list(wf.Loader(wf.Speech(clips, features="hifigan", augment=spec), batch_seconds=4))
    assert 3 < max(batch["features"][:, 0].size * 256 / 22050 for batch in batches) <= 4


def test_warp_reads_bilinearly_along_a_smooth_field_through_its_grid():
    """Warping the coordinates themselves shows the field."""
    bins, frames = np.indices((61, 101), np.float32)
    spec = "warp[nt=3,nf=2,wt=0.3,wf=0.2]"
    (read_bins, drawn), (read_frames, _) = applied(spec, bins, 50), applied(spec, frames, 50)
    for field, name in ((frames - read_frames, "time_shifts"), (bins - read_bins, "bin_shifts")):
        np.testing.assert_allclose(field[::20, ::25].T, np.pad(drawn[name], 1), atol=1e-4)
        assert np.abs(np.diff(field, 2)).max() < 0.02 * np.abs(field).max()
    power = noise(bins.shape) ** 2
    expected = scipy.ndimage.map_coordinates(power, [read_bins, read_frames], order=1, mode="nearest")
    np.testing.assert_allclose(applied(spec, power, 50)[0], expected, rtol=0, atol=1e-5)


def test_warps_shifts_have_the_stated_deviation():
    drawn = applied("warp[nt=49,nf=39,wt=0.5,wf=-2]", np.ones((80, 1000)), 50)[1]
    assert (np.std(drawn["time_shifts"]), np.std(drawn["bin_shifts"])) == pytest.approx((5, 2), rel=0.05)


def test_dropout_add_and_multiply():
    twos = np.full((100, 1001), 2.0)
    for rate, share in ((0.05, 0.05), (0, 0), (-0.5, 0), (1, 1)):
        result = applied(f"dropout[rate={rate}]", twos, 50)[0]
        assert set(np.unique(result)) <= {0, 2}
        assert np.mean(result == 0) == pytest.approx(share, rel=0.05)
    for spec, deviation in (("add[stddev=-3", 3), ("multiply[stddev=3", 6)):
        result = applied(spec + "]", twos, 50)[0]
        assert (result.mean(), result.std()) == pytest.approx((2, deviation), abs=0.06)
        np.testing.assert_array_equal(applied(spec + ",domain=spectrogram]", twos, 50)[0], result.clip(0))


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_spectrogram_effects_work_with_every_preset(tmp_path, preset):
    features = wf.Features.preset(preset)
    corpus = wf.Corpus.open(write_corpus(tmp_path, [9000, 3000], rate=features.rate))
    plain = whole_batch(wf.Speech(corpus, features=features))["features"]
    for spec in [spec for spec in every_effect("unused", p=1) if parse(spec).domain == "spectrogram"]:
        batch = whole_batch(wf.Speech(corpus, features=features, augment=spec))
        assert np.isfinite(batch["features"]).all()
        assert not np.array_equal(batch["features"], plain)
        idle = whole_batch(wf.Speech(corpus, features=features, augment=spec.replace("p=1", "p=0")))
        np.testing.assert_allclose(idle["features"], plain, rtol=1e-5, atol=1e-4)
    if "whisper" not in preset:
        expected = features.from_spectrogram(applied("pitch[pitch=0.9]", features.spectrogram(corpus.audio(0)), 50)[0])
        batch = whole_batch(wf.Speech(corpus, features=features, augment="pitch[pitch=0.9]"))
        np.testing.assert_array_equal(batch["features"][0], expected)


def test_no_effect_touches_padding_or_depends_on_company(clips, noise_folder):
    for spec in every_effect(noise_folder):
        task = wf.Speech(clips.filter(np.arange(37) < 6), augment=spec, audio=True, feature_pad=7)
        together = whole_batch(task, clock=0)
        for row, alone in enumerate(wf.Loader(task, batch_size=1, shuffle=False, clock=0, threads=0)):
            for key, pad in (("audio", 0), ("features", 7)):
                length = alone[key].shape[-1]
                np.testing.assert_array_equal(together[key][row, ..., :length], alone[key][0], err_msg=spec)
                assert (together[key][row, ..., length:] == pad).all()
