import numpy as np
import pytest
from helpers import RATE, bits, whole_batch, write_corpus

import wavefeed as wf


@pytest.mark.parametrize("n_fft", [1024, 1021])
@pytest.mark.parametrize("domain", ["spectrogram", "features"])
def test_masks_zero_what_they_say_within_the_true_length(tmp_path, domain, n_fft):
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
