import dataclasses

import lhotse
import librosa
import numpy as np
import pytest
import torch
import transformers
from helpers import bits, noise, refused, tone, whole_batch, write_corpus

import wavefeed as wf
from wavefeed.features.presets import PRESETS
from wavefeed.features.settings import BY_CLIP


@pytest.fixture(scope="module")
def librispeech(shared):
    return wf.Corpus.open(shared / "data/librispeech").with_column("split", ["train"] * 18)


@pytest.mark.parametrize(
    ("rate", "window", "n_fft", "hop"), [(16, 512, 512, 320), (16, 400, 512, 160), (8, 256, 256, 160)]
)
def test_deepspeech_matches_tensorflow(shared, rate, window, n_fft, hop):
    reference, case = np.load(shared / "reference/deepspeech/features.npz"), f"{rate}k_{window}_{hop}"
    features = wf.Features.preset("deepspeech", rate=1000 * rate, window=window, n_fft=n_fft, hop=hop)
    power = reference[f"spectrogram_{case}"].T
    np.testing.assert_allclose(features.spectrogram(reference["x"]), power, rtol=0, atol=1e-6 * power.max())
    np.testing.assert_allclose(features(reference["x"]), reference[f"mfcc_{case}"].T, rtol=0, atol=1e-3)


@pytest.mark.parametrize("length", [400, 559, 560, 16079, 16080, None])
def test_kaldi_matches_lhotse(librispeech, length):
    audio = librispeech.audio(1, frames=length)[0] + 0.01
    np.testing.assert_allclose(wf.Features.preset("kaldi")(audio), lhotse.Fbank().extract(audio, 16000).T, atol=5e-3)


def test_hifigan_matches_its_recipe_in_librosa(ljspeech):
    audio = np.concatenate([ljspeech.audio(1)[0], noise(3000, level=1e-4)])
    spectrum = librosa.stft(np.pad(audio.astype(float), 384, "reflect"), n_fft=1024, hop_length=256, center=False)
    mel = librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000) @ np.sqrt(np.abs(spectrum) ** 2 + 1e-9)
    np.testing.assert_allclose(wf.Features.preset("hifigan")(audio), np.log(mel.clip(1e-5)), rtol=0, atol=1e-3)


def test_linear_and_htk_match_librosa(ljspeech):
    audio = ljspeech.audio(1)[0]
    magnitudes = np.abs(librosa.stft(audio, n_fft=1024, hop_length=256, window="hamming", pad_mode="reflect"))
    np.testing.assert_allclose(wf.Features.preset("linear", window_type="hamming")(audio), magnitudes, atol=2e-5)
    filters = librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, htk=True, norm=None)
    ours = wf.Features(mel_scale="htk", power=2, log=None, window_type="hamming")(audio)
    np.testing.assert_allclose(ours, filters @ magnitudes**2, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(("preset", "mels"), [("whisper", 80), ("whisper128", 128)])
def test_whisper_matches_transformers(tmp_path, librispeech, preset, mels):
    corpus = librispeech + write_corpus(tmp_path, [170, 479_900, 480_000], rate=16000)
    batch = whole_batch(wf.Speech(corpus, features=preset, text=None, seconds=30))
    clips = [corpus.audio(row)[0] for row in range(len(corpus))]
    expected = transformers.WhisperFeatureExtractor(feature_size=mels)(clips, sampling_rate=16000)["input_features"]
    np.testing.assert_allclose(batch["features"], expected, rtol=0, atol=2e-4)
    assert batch["feature_lengths"].tolist() == [len(clip) // 160 for clip in clips]


@pytest.mark.slow
def test_whisper_tiny_transcribes_our_batches_as_its_own(librispeech):
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    clips = [librispeech.audio(row)[0] for row in range(len(librispeech))]
    theirs = processor(clips, sampling_rate=16000, return_tensors="pt")["input_features"]
    ours = whole_batch(wf.Speech(librispeech, collate=processor), device="cpu")["input_features"]
    texts = [
        processor.batch_decode(model.generate(features, language="en", task="transcribe"), skip_special_tokens=True)
        for features in (ours, theirs)
    ]
    assert texts[0] == texts[1]
    assert "there would be stew for dinner" in " ".join(texts[0])


@pytest.mark.parametrize(
    "overrides", [{}, {"n_fft": 1031, "normalize": "utterance", "mean": None, "std": None}], ids=["kernel", "library"]
)
@pytest.mark.parametrize("preset", PRESETS)
def test_kernel_library_and_tensors_agree_at_any_length(preset, overrides):
    features = wf.Features.preset(preset, **overrides)
    for length in (0, 1, 100, 333, 1100, 9001):
        audio = noise(length)
        ours = features(audio)
        assert len(ours) == features.bins
        np.testing.assert_allclose(features.from_spectrogram(features.spectrogram(audio)), ours, atol=1e-4)
        if ours.size and length > 100:
            tensor = torch.tensor(audio, dtype=torch.float64, requires_grad=True)
            result = features(tensor[None])[0]
            np.testing.assert_allclose(result.detach(), ours, rtol=0, atol=5e-3)
            result.square().sum().backward()
            assert tensor.grad.isfinite().all()


@pytest.mark.parametrize("overrides", [{}, {"n_fft": 1031}], ids=["kernel", "library"])
@pytest.mark.parametrize("preset", PRESETS)
def test_fill_gives_the_features_of_the_zero_filled_clip(tmp_path, preset, overrides):
    features = wf.Features.preset(preset, **overrides)
    if features.normalize in BY_CLIP:  # These steps leave the fill out, as their models do.
        features = wf.Features.preset(preset, **overrides, normalize=None, preemphasis_over="frame")
    corpus = write_corpus(tmp_path, [1, 2000, features.rate - 50, features.rate], rate=features.rate)
    batch = whole_batch(wf.Speech(corpus, features=features, seconds=1, audio=True))
    np.testing.assert_allclose(batch["features"], [features(audio) for audio in batch["audio"]], rtol=0, atol=1e-4)
    assert bits(whole_batch(wf.Speech(corpus, features=features, seconds=1))) == bits(batch, ("audio", "audio_lengths"))


def test_clips_too_short_for_a_frame_are_left_out_and_counted(tmp_path):
    task = wf.Speech(write_corpus(tmp_path, [511, 512, 700], rate=16000), features="deepspeech")
    assert (task.left_out, whole_batch(task)["feature_lengths"].tolist()) == ({"shorter than a frame": 1}, [1, 1])


def test_utterance_normalisation_ignores_padding(ljspeech):
    batch = whole_batch(wf.Speech(ljspeech, features=wf.Features(normalize="utterance")))
    for row in (0, 1):
        plain, length = wf.Features()(ljspeech.audio(row)).astype(float), batch["feature_lengths"][row]
        expected = (plain - plain.mean(axis=1, keepdims=True)) / plain.std(axis=1, keepdims=True)
        np.testing.assert_allclose(batch["features"][row, :, :length], expected, rtol=0, atol=1e-5)
    assert np.abs(wf.Features(normalize="utterance")(np.zeros(9000))).max() < 1e-2


def test_corpus_normalisation_is_measured_once_and_carries_over(librispeech):
    wanted = wf.Features.preset("kaldi", normalize="corpus")
    train = wf.Speech(librispeech, features=wanted, text=None, augment="gain[db=20,p=0]")
    batch = whole_batch(train)
    frames = np.hstack(
        [row[:, :length] for row, length in zip(batch["features"], batch["feature_lengths"], strict=True)]
    )
    np.testing.assert_allclose([frames.mean(axis=1), frames.std(axis=1) - 1], 0, atol=1e-4)
    again = wf.Features(**dataclasses.asdict(train.features))
    np.testing.assert_array_equal(again(librispeech.audio(0)), batch["features"][0, :, : batch["feature_lengths"][0]])
    with refused("needs a corpus"):
        wanted(noise(999))
    with refused("std", "80 numbers"):
        wf.Features(mean=[0] * 80)


def test_empty_filters_are_reported(caplog):
    wf.Features(n_fft=256, mels=128, fmax=8000)(noise(999))
    assert "26 of 128 mel filters catch no bin" in caplog.text


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_autocast_changes_neither_a_tensors_features_nor_their_gradient(preset, half):
    features = wf.Features.preset(preset, normalize="utterance", mean=None, std=None)
    audio = torch.tensor(np.pad(noise((2, 3000)), ((0, 0), (0, 2000))), requires_grad=True)
    with torch.inference_mode():  # As in a validation that comes first.
        expected = features(audio.detach())
    with torch.autocast("cpu", half):
        values = features(audio)
    torch.testing.assert_close(values, expected, rtol=0, atol=0)
    assert torch.autograd.grad(values.abs().sum(), audio)[0].isfinite().all()


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_the_bands_reach_half_the_rate_unless_fmax_is_set(rate):
    high = tone(0.45 * rate, 9000, rate)
    assert wf.Features(rate=rate)(high)[:, 9].argmax() > 70
    assert wf.Features.preset("hifigan", rate=rate).fmax == min(8000, rate / 2)
    assert wf.Features.preset("hifigan", rate=rate, fmax=None).fmax == rate / 2


@pytest.mark.parametrize("rate", [8000, 22050])
def test_kaldi_at_another_rate_matches_lhotse(rate):
    audio = noise(rate)
    theirs = lhotse.Fbank(lhotse.FbankConfig(sampling_rate=rate)).extract(audio, rate).T
    np.testing.assert_allclose(wf.Features.preset("kaldi", rate=rate)(audio), theirs, rtol=0, atol=5e-3)


def test_presets_in_milliseconds_keep_them_unless_given_samples():
    def frames(name, **overrides):
        features = wf.Features.preset(name, **overrides)
        return features.n_fft, features.window, features.hop

    assert frames("deepspeech", rate=48000) == (2048, 1536, 960)
    assert frames("whisper", rate=8000) == (200, 200, 80)
    assert frames("kaldi", rate=8000, window=400, hop=160) == (512, 400, 160)
    assert frames("deepspeech", rate=8000, n_fft=512, hop=320) == (512, 512, 320)
