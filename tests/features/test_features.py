import librosa
import numpy as np
import pytest
import torch
from helpers import noise, refused
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.dsp.fft import Split
from wavefeed.features.extractor import extractor_of

pytestmark = pytest.mark.filterwarnings("ignore:n_fft=.* is too large", "ignore:Empty filters")


def librosa_magnitudes(features, audio):
    settings = {"n_fft": features.n_fft, "hop_length": features.hop, "win_length": features.window}
    return np.abs(librosa.stft(audio.astype(np.float64), pad_mode="reflect", **settings))


def librosa_log_mel(features, audio):
    settings = {"n_fft": features.n_fft, "n_mels": features.mels, "fmin": features.fmin, "fmax": features.fmax}
    return np.log(
        np.maximum(librosa.filters.mel(sr=features.rate, **settings) @ librosa_magnitudes(features, audio), 1e-5)
    )


def test_matches_tacotron2(shared):
    reference = np.load(shared / "reference/tacotron2/mel.npz")
    default = wf.Features.preset("tacotron2")
    small = wf.Features(rate=16000, n_fft=512, hop=160, window=400, mels=40, fmin=50, fmax=7600)
    np.testing.assert_allclose(default(reference["x"]), reference["mel_default"], rtol=0, atol=1e-3)
    np.testing.assert_allclose(small(reference["x"]), reference["mel_16k"], rtol=0, atol=1e-3)
    np.testing.assert_allclose(extractor_of(default).filters, reference["mel_basis_default"], rtol=0, atol=1e-8)


def test_real_speech_matches_librosa(ljspeech):
    features = wf.Features()
    for row in range(4):
        audio = ljspeech.audio(row)[0]
        ours, theirs = features(audio), librosa_log_mel(features, audio)
        # Rounding in a float32 FFT is relative to a frame's loudest bin, so it shows only in bins near the floor.
        np.testing.assert_allclose(ours[theirs > -9], theirs[theirs > -9], rtol=0, atol=1e-3)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=5e-3)


@pytest.mark.parametrize(
    ("n_fft", "hop", "window", "mels", "fused"),
    [
        (1024, 256, 1024, 80, True),
        (1024, 1, 1024, 7, True),
        (1024, 275, 801, 81, True),
        (1024, 3000, 1024, 1, True),
        (2048, 300, 1200, 128, True),
        (4096, 1024, 4096, 80, True),
        (400, 160, 400, 80, True),
        (441, 100, 441, 30, True),
        (960, 240, 960, 64, True),
        (16, 5, 16, 40, True),
        (1102, 276, 1102, 80, False),
        (1021, 256, 1000, 80, False),
        (8192, 2048, 8192, 80, False),
    ],
)
def test_matches_librosa_at_many_sizes(n_fft, hop, window, mels, fused):
    features = wf.Features(n_fft=n_fft, hop=hop, window=window, mels=mels, fmin=20, fmax=None)
    assert (Split.of(n_fft) is not None) == fused
    for length in (n_fft // 2 + 1, 16 * hop, 37 * hop + 11):
        audio = noise(length, length)
        np.testing.assert_allclose(features(audio), librosa_log_mel(features, audio), rtol=0, atol=1e-3)


@given(st.integers(1, 600) | st.integers(1, 20000))
def test_any_length_matches_librosa(length):
    """Also clips shorter than the FFT, or than one hop."""
    features, audio = wf.Features(), noise(length, length)
    ours = features(audio)
    assert (ours.shape, ours.dtype) == ((80, 1 + length // 256), np.float32)
    # The shortest clips repeat into pure tones, with nothing but rounding noise between them.
    np.testing.assert_allclose(np.exp(ours), np.exp(librosa_log_mel(features, audio)), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("length", [0, 5000])
def test_silence_is_the_floor(length):
    np.testing.assert_allclose(wf.Features()(np.zeros(length, np.float32)), np.log(1e-5), rtol=0, atol=2e-6)


@pytest.mark.parametrize("n_fft", [1024, 1021])
def test_the_two_halves_make_the_whole(n_fft):
    features, audio = wf.Features(n_fft=n_fft), noise(9000)
    power = features.spectrogram(audio)
    np.testing.assert_allclose(power, librosa_magnitudes(features, audio) ** 2, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(features.from_spectrogram(power), features(audio))


def test_read_only_strided_and_double_inputs():
    audio = noise(6000)
    expected = wf.Features()(audio)
    for same in (np.frombuffer(audio.tobytes(), np.float32), audio.repeat(2)[::2], audio.astype(float), audio[None]):
        np.testing.assert_array_equal(wf.Features()(same), expected)


@pytest.mark.parametrize("length", [300, 5000])
def test_tensors_match_and_are_differentiable(length):
    features, audio = wf.Features(), noise((2, 3, length))
    audio[0, 0] = 0
    tensor = torch.tensor(audio, requires_grad=True)
    for result in (features(tensor), features.from_spectrogram(features.spectrogram(tensor))):
        np.testing.assert_allclose(result[1, 2].detach(), features(audio[1, 2]), rtol=0, atol=1e-3)
        (gradient,) = torch.autograd.grad(result.sum(), tensor)
        assert gradient.isfinite().all()
        assert gradient[1].abs().min() > 0


def test_bad_input_is_refused():
    with refused("int16", "32768"):
        wf.Features()(np.zeros(999, np.int16))
    with refused("mono", "(2, 999)"):
        wf.Features()(noise((2, 999)))
    for bad in (np.nan, np.inf):
        with refused("NaN or infinity"):
            wf.Features()(np.where(np.arange(9999) == 7000, bad, 0.1))
    with refused("fmax=8000", "4000 Hz"):
        wf.Features(rate=8000, fmax=8000)
    with refused("Did you mean 'mels'"):
        wf.Features.preset("tacotron2", n_mels=40)
    with refused("513 bins"):
        wf.Features().from_spectrogram(np.ones((20, 513)))
