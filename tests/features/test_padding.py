"""Padding against what a clip's features become when its samples go on as zeros."""

import numpy as np
import pytest
from helpers import noise, whole_batch, write_corpus, write_wav

import wavefeed as wf
from wavefeed.features.presets import PRESETS

PLACES = pytest.mark.parametrize("place", [{}, {"device": "cpu", "compute": "device"}], ids=["host", "device"])
KINDS = {name: wf.Features.preset(name, rate=16000) for name in PRESETS if "whisper" not in name} | {
    "corpus": wf.Features.preset("kaldi", normalize="corpus"),
    "utterance": wf.Features.preset("kaldi", normalize="utterance"),
    "mfcc by utterance": wf.Features.preset("deepspeech", normalize="utterance"),
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("padding"), [3000, 3000, 9000], rate=16000)
    write_wav(folder / "wavs/c1.wav", noise(4000, level=0.01), 16000)
    return wf.Corpus.open(folder)


def last_frames(batch, key="features"):
    return np.asarray(batch[key])[:2, ..., -1]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)  # The device's tolerance.


@PLACES
@pytest.mark.parametrize("kind", KINDS)
def test_padding_is_the_features_of_silence(corpus, kind, place):
    task = wf.Speech(corpus, features=KINDS[kind], frames_per_step=4)
    features, padding = task.features, last_frames(whole_batch(task, **place))
    if features.normalize in ("utterance", "mean", "nemo", "seamless"):
        plain = wf.Features(**vars(features) | {"normalize": None, "stack": 1})
        own = [plain(corpus.audio(row)) for row in range(2)]
        deviations = [each.std(1, ddof=int(features.normalize != "utterance")) for each in own]
        scaled = zip(own, [1, 1] if features.normalize == "mean" else deviations, strict=True)
        silence = plain(np.zeros(2000, np.float32))[:, 0]
        expected = [np.tile((silence - each.mean(1)) / deviation, features.stack) for each, deviation in scaled]
    else:
        expected = [features(np.zeros(2000, np.float32))[:, 0]] * 2
    assert_close(padding, expected)
    assert_close(last_frames(whole_batch(wf.Excerpts(corpus, features=features), **place)), expected)
    extra = wf.Speech(corpus, features=None, rate=16000, extra_features={"more": features})
    assert_close(last_frames(whole_batch(extra, **place), "more"), expected)


@PLACES
def test_whisper_s_padding_follows_each_clip_s_peak(corpus, place):
    task = wf.Speech(corpus, features="whisper", seconds=1, frames_per_step=64, extra_features={"more": "whisper128"})
    batch = whole_batch(task, **place)
    for key, features in (("features", task.features), ("more", wf.Features.preset("whisper128"))):
        expected = [features(np.pad(corpus.audio(row)[0], (0, 9000)))[:, -1] for row in range(2)]
        assert batch[key].shape[-1] == 128
        assert_close(last_frames(batch, key), expected)


@PLACES
@pytest.mark.parametrize("preset", ["tacotron2", "deepspeech", "whisper"])
def test_an_export_opens_with_its_own_settings_and_their_silence(corpus, command, preset, place):
    command("export", corpus.table["path"][0].as_py().removesuffix("wavs/c0.wav"), "out", "--features", preset)
    stored, computed = wf.Speech("out", augment="time_mask[domain=features]"), wf.Speech(corpus, features=preset)
    assert stored.features == computed.features
    assert_close(last_frames(whole_batch(stored, **place)), last_frames(whole_batch(computed)))


def test_stored_features_without_their_statistics_are_padded_with_their_lowest(tmp_path):
    np.save(tmp_path / "a.npy", np.float32([[1, -1], [-2, 2]]))
    np.save(tmp_path / "b.npy", np.zeros((2, 3), np.float32))
    (tmp_path / "list.txt").write_text("a.npy|a\nb.npy|b\n")
    batch = whole_batch(wf.Speech(tmp_path / "list.txt", features=wf.Features(mels=2, normalize="utterance")))
    assert batch["features"][0].tolist() == [[1, -1, -1], [-2, 2, -2]]


def test_zero_is_for_tacotron2_and_for_those_who_ask(corpus):
    assert not last_frames(whole_batch(wf.Speech(corpus, collate="tacotron2", text=lambda _: [1])), "padded_mel").any()
    assert not last_frames(whole_batch(wf.Excerpts(corpus, features="kaldi", feature_pad=0))).any()
    batch = whole_batch(wf.Speech(corpus, feature_pad=0, extra_features={"more": "hifigan"}))
    assert not last_frames(batch).any()
    assert not last_frames(batch, "more").any()
