"""Pretrained models' features against their own packages, on real clips."""

import dataclasses

import kaldi_native_fbank as knf
import librosa
import numpy as np
import pyarrow as pa
import pytest
import torch
import torchlibrosa
import transformers as hf
from helpers import bits, refused, tone, whole_batch, write_wav

import wavefeed as wf
from wavefeed.features.presets import PRESETS


@pytest.fixture(scope="module")
def speech(shared):
    corpus = wf.Corpus.open(shared / "data/librispeech", split="all")
    frames = corpus.table["frames"].to_numpy()
    return corpus.filter(np.isin(frames, np.sort(frames)[[0, 1, 5, -1]]))


@pytest.fixture(scope="module")
def clip(ljspeech):
    """Its samples stand for audio at any rate, so that every band has sound."""
    return ljspeech.audio(0, frames=110251)[0]


def assert_close(ours, theirs, mean=1e-4, most=2e-2):
    """The largest errors lie in the quietest bins, where single precision leaves few digits."""
    errors = np.abs(np.asarray(ours) - np.asarray(theirs))
    assert np.shape(ours) == np.shape(theirs)
    assert errors.mean() < mean
    assert errors.max() < most


def kaldi(audio, window="povey", dither=0.0):
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = dither, window, 80
    fbank = knf.OnlineFbank(options)
    fbank.accept_waveform(16000, audio.tolist())
    return np.array([fbank.get_frame(frame) for frame in range(fbank.num_frames_ready)]).T


def fbank_of_128(audio):
    """Kaldi's own code refuses so many, since a filter is empty."""
    extractor = hf.Speech2TextFeatureExtractor(num_mel_bins=128, feature_size=128, do_ceptral_normalize=False)
    return extracted(extractor, audio / 32768)


def less_means(values):
    return values - values.mean(axis=1, keepdims=True)


def panns(audio, rate, hop):
    power = torchlibrosa.Spectrogram(1024, hop)(torch.from_numpy(audio)[None])
    return torchlibrosa.LogmelFilterBank(rate, 1024, 64, 50, 14000, top_db=None)(power)[0, 0].T


def mel(audio, **options):
    return librosa.feature.melspectrogram(y=audio, n_fft=1024, power=1, pad_mode="reflect", **options)


def bigvgan(audio):
    power = np.abs(librosa.stft(np.pad(audio, 384, "reflect"), n_fft=1024, hop_length=256, center=False)) ** 2
    return np.log((librosa.filters.mel(sr=24000, n_fft=1024, n_mels=100) @ np.sqrt(power + 1e-9)).clip(1e-5))


def extracted(extractor, audio):
    values = next(iter(extractor(audio, sampling_rate=extractor.sampling_rate).values()))
    return np.asarray(values[0]).T


ORACLES = {
    "wenet": lambda audio: kaldi(audio * 32768),
    "wespeaker": lambda audio: less_means(kaldi(audio * 32768, window="hamming")),
    "beats": lambda audio: (fbank_of_128(audio * 32768) - 15.41663) / (2 * 6.55582),
    "ast": lambda audio: extracted(hf.ASTFeatureExtractor(), audio)[:, :687],
    "w2v-bert": lambda audio: extracted(hf.SeamlessM4TFeatureExtractor(), audio)[:, :343],
    "nemo": lambda audio: extracted(hf.ParakeetFeatureExtractor(), audio)[:, :-1],
    "panns": lambda audio: panns(audio, 32000, 320),
    "clap": lambda audio: panns(audio, 48000, 480),
    "vocos": lambda audio: np.log(mel(audio, sr=24000, hop_length=256, n_mels=100, htk=True, norm=None).clip(1e-7)),
    "bigvgan": bigvgan,
}


@pytest.mark.parametrize("name", ORACLES)
def test_a_preset_is_its_package_s(clip, name):
    assert_close(wf.Features.preset(name)(clip), ORACLES[name](clip))


def test_beat_this_and_clap_s_two_scales(clip):
    settings = {
        "hop": 441,
        "mels": 128,
        "fmin": 30,
        "fmax": 11000,
        "unit_area": False,
        "log": "log1p",
        "scale": 1000 / 32,
    }
    theirs = np.log1p(1000 * mel(clip, hop_length=441, n_mels=128, fmin=30, fmax=11000, norm=None) / 32)
    assert_close(wf.Features(**settings)(clip), theirs)
    for truncation in ("fusion", "rand_trunc"):
        extractor = hf.ClapFeatureExtractor(truncation=truncation, max_length_s=2, frequency_min=50)
        theirs = extractor(clip[:96000], sampling_rate=48000)["input_features"][0][0].T
        assert_close(wf.Features.from_transformers(extractor)(clip[:96000]), theirs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"cqt": 144, "bins_per_octave": 24, "hop": 2048}, {"n_bins": 144, "bins_per_octave": 24, "hop_length": 2048}),
        (
            {"cqt": 88, "fmin": 27.5, "rate": 16000, "hop": 160},
            {"n_bins": 88, "fmin": 27.5, "sr": 16000, "hop_length": 160},
        ),
    ],
)
def test_the_constant_q_transform_is_librosa_s(shared, ours, theirs):
    song = next((shared / "data/noise/background").glob("*.*"))
    for audio in (librosa.load(song, duration=8)[0], librosa.load(next(shared.glob("data/ljspeech/wavs/*")))[0]):
        expected = np.log(np.abs(librosa.cqt(audio, **theirs)).clip(1e-5))
        values = wf.Features.preset("cqt", log="natural", **ours)(audio)
        assert_close(values, expected, mean=1e-3, most=2)


def test_chroma_is_librosa_s(clip):
    assert_close(wf.Features.preset("chroma")(clip), librosa.feature.chroma_cqt(y=clip, tuning=0), mean=1e-3, most=0.05)


EXTRACTORS = [
    ("Whisper", {}),
    (
        "Whisper",
        {"feature_size": 128, "chunk_length": 5, "hop_length": 200, "n_fft": 512, "return_attention_mask": True},
    ),
    ("Wav2Vec2", {"return_attention_mask": True}),
    ("Wav2Vec2", {"do_normalize": False, "padding_value": 1.0}),
    ("SeamlessM4T", {"padding_value": 1.0}),
    ("SeamlessM4T", {"stride": 3, "num_mel_bins": 40, "feature_size": 40}),
    ("Parakeet", {}),
    ("Parakeet", {"feature_size": 64, "preemphasis": None, "n_fft": 434, "win_length": 320, "hop_length": 128}),
    ("AST", {}),
    ("AST", {"num_mel_bins": 64, "max_length": 300, "do_normalize": False}),
    ("Speech2Text", {}),
    ("Speech2Text", {"normalize_vars": False, "padding_value": -1.0}),
    ("Speech2Text", {"do_ceptral_normalize": False, "num_mel_bins": 40, "feature_size": 40}),
    ("Encodec", {"sampling_rate": 16000}),
    ("Encodec", {"sampling_rate": 16000, "feature_size": 2, "chunk_length_s": 1.0, "overlap": 0.01}),
]


@pytest.mark.parametrize(("name", "settings"), EXTRACTORS)
@pytest.mark.parametrize("place", [{}, {"device": "cpu", "compute": "device"}])
def test_batches_are_the_extractor_s(speech, name, settings, place):
    extractor = getattr(hf, f"{name}FeatureExtractor")(**settings)
    for corpus in (speech, speech.filter(np.arange(len(speech)) == 1)):
        clips = [corpus.audio(row)[0] for row in range(len(corpus))]
        clips = [np.stack([each, each]) for each in clips] if settings.get("overlap") else clips
        padding = {} if name in ("Whisper", "AST") else {"padding": True}
        padding |= {"return_attention_mask": True} if settings.get("return_attention_mask") else {}
        theirs = extractor(clips, sampling_rate=16000, return_tensors="np", **padding)
        ours = whole_batch(wf.Speech(corpus, collate=extractor), **place)
        assert ours.keys() - {"ids", "repeat"} == theirs.keys()
        for key, values in theirs.items():
            assert np.asarray(ours[key]).dtype == values.dtype
            assert_close(1.0 * ours[key], values, most=2e-2)


def test_a_processor_gives_labels_and_effects_still_apply(speech):
    processor = hf.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    ours = whole_batch(wf.Speech(speech, collate=processor, augment="spec_augment", attention_mask=True))
    assert bits(ours) == bits(whole_batch(wf.Speech(speech, collate="whisper", text=processor, augment="spec_augment")))
    plain, masked = (
        whole_batch(wf.Speech(speech, collate=hf.ParakeetFeatureExtractor(), augment=each))
        for each in ((), "spec_augment")
    )
    assert 0.01 < (plain["input_features"] != masked["input_features"]).mean() < 0.6


def test_what_cannot_be_matched_is_refused_by_name(speech):
    class Mine(hf.WhisperFeatureExtractor):
        pass

    for extractor, name in [
        (Mine(), "Mine"),
        (hf.SpeechT5FeatureExtractor(), "SpeechT5FeatureExtractor"),
        (hf.Speech2TextFeatureExtractor(normalize_means=False), "normalize_means"),
        (hf.WhisperFeatureExtractor(padding_value=1.0), "padding_value"),
        (hf.ParakeetFeatureExtractor(n_fft=401), "n_fft=401"),
    ]:
        with refused(name):
            wf.Features.from_transformers(extractor)
        with refused(name):
            wf.Speech(speech, collate=extractor)
    with refused("padding_side"):
        wf.Speech(speech, collate=hf.Wav2Vec2FeatureExtractor(padding_side="left"))


@pytest.mark.parametrize("place", [{}, {"device": "cpu", "compute": "device"}])
def test_packed_whisper_features_are_the_frames_that_transformers_counts(speech, place):
    clips = [speech.audio(row)[0, : 20001 + 333 * row] for row in range(len(speech))]
    theirs = hf.WhisperFeatureExtractor()(clips, sampling_rate=16000, return_attention_mask=True)
    corpus = wf.Corpus.open(
        speech.table.select(["id", "path"]).append_column("end", [[len(each) / 16000 for each in clips]])
    )
    ours = whole_batch(wf.Speech(corpus, features="whisper", text=None, collate="packed"), **place)
    lengths = theirs["attention_mask"].sum(axis=1)
    assert ours["feature_lengths"].tolist() == lengths.tolist()
    assert_close(
        ours["features"], np.hstack([each[:, :n] for each, n in zip(theirs["input_features"], lengths, strict=True)])
    )
    assert len(wf.Loader(wf.Speech(corpus, features="whisper", text=None), batch_seconds=8)) == 1


@pytest.mark.parametrize("name", [*ORACLES, "cqt", "chroma"])
@pytest.mark.parametrize("seconds", [None, 3])
def test_the_host_and_the_device_agree_whatever_the_batch(ljspeech, name, seconds):
    features, corpus = wf.Features.preset(name, rate=22050), ljspeech.filter(np.isin(np.arange(len(ljspeech)), [1, 7]))
    task = wf.Examples(corpus, {"f": wf.Audio(seconds=seconds).features(features)})
    host, device = whole_batch(task), whole_batch(task, device="cpu", compute="device")
    assert host["f_lengths"].tolist() == device["f_lengths"].tolist()
    assert_close(host["f"], device["f"])
    for row in () if seconds else range(2):
        assert np.array_equal(host["f"][row, :, : host["f_lengths"][row]], features(corpus.audio(row)))


@pytest.mark.parametrize("name", PRESETS)
def test_tensors_stay_differentiable(clip, name):
    audio = torch.tensor(np.r_[clip[:9000], np.zeros(3000, np.float32)], requires_grad=True)
    values = wf.Features.preset(name)(audio)
    (values * torch.rand(values.shape, generator=torch.Generator().manual_seed(0))).sum().backward()
    assert audio.grad.isfinite().all()
    assert audio.grad[1000:8000].abs().min() > 0


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("place", [{}, {"device": "cpu", "compute": "device"}])
def test_stacked_frames_with_time_first(speech, packed, place):
    features, said = wf.Features.preset("wenet", mels=23, stack=3, time_first=True), wf.Audio()
    task = wf.Examples(speech, {"f": said.features(features)}, pad={"f": wf.Padding(packed=packed)})
    batch, single = whole_batch(task, **place), dataclasses.replace(features, stack=1, time_first=False)
    for row, length in enumerate(batch["f_lengths"]):
        frames = single(speech.audio(row)).T
        expected = frames[: len(frames) // 3 * 3].reshape(-1, 69)
        assert_close(batch["f"][batch["f_offsets"][row] :][:length] if packed else batch["f"][row, :length], expected)
        assert np.array_equal(features(speech.audio(row)), expected)


def test_dither_has_kaldi_s_level_and_our_draws(tmp_path):
    write_wav(tmp_path / "a.wav", np.zeros(160000), 16000)
    task = wf.Speech(tmp_path, features=wf.Features.preset("wenet", dither=1), text=None, audio=True)
    first, again, other = (whole_batch(task, seed=seed) for seed in (0, 0, 1))
    assert bits(first) == bits(again) != bits(other)
    assert not first["audio"].any()
    assert_close(first["features"][0].mean(axis=1), kaldi(np.zeros(160000), dither=1).mean(axis=1), mean=0.1, most=0.4)


def energy(samples):
    return np.square(np.lib.stride_tricks.sliding_window_view(samples, 1200)[::100]).mean(axis=1)


@pytest.mark.parametrize("features", ["cqt", "w2v-bert", wf.Features.from_function(energy, rate=8000, hop=100)])
def test_rolls_line_up(tmp_path, features):
    write_wav(tmp_path / "a.wav", np.r_[np.zeros(22050), tone(1760, 22050), np.zeros(30000)])
    corpus = wf.Corpus.open(tmp_path).with_events(
        "tones", pa.table({"id": ["a"], "start": [1], "end": [2], "label": ["A"]})
    )
    said = wf.Audio().apply("speed[factor=0.8..1.2]")
    frames = said.features(features)
    batch = whole_batch(wf.Examples(corpus, {"f": frames, "tone": said.roll("tones", ["A"], like=frames)}))
    level = batch["f"][0].mean(axis=0) if features == "w2v-bert" else batch["f"][0].max(axis=0)
    sounding = np.flatnonzero(level > (level.min() + np.median(level[level > level.mean()])) / 2)
    assert batch["tone_roll"].shape[-1] == len(level)
    assert np.abs(np.flatnonzero(batch["tone_roll"][0, 0])[[0, -1]] - sounding[[0, -1]]).max() <= 1


def test_a_function_s_features_are_padded_masked_and_checked(speech):
    features = wf.Features.from_function(lambda audio: librosa.feature.mfcc(y=audio, sr=16000), rate=16000, hop=512)
    batch = whole_batch(wf.Speech(speech, features=features, text=None), device="cpu", compute="device")
    for row, length in enumerate(batch["feature_lengths"]):
        assert np.array_equal(
            batch["features"][row, :, :length], librosa.feature.mfcc(y=speech.audio(row)[0], sr=16000)
        )
    masked = whole_batch(wf.Speech(speech, features=features, text=None, augment="spec_augment"))
    assert 0 < (masked["features"] != batch["features"].numpy()).mean() < 0.7
    with refused("energy", "Check hop"):
        wf.Features.from_function(energy, rate=8000, hop=160)
    with refused("finished features"):
        wf.Speech(speech, features=features, text=None, augment="frequency_mask")
