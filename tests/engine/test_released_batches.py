"""Batches, explanations and states against those that release 0.1.0 gave, which `released-batches.json` holds.

The programs have taken the steps of CHANGELOG.md.
"""

import json

import numpy as np
import pytest
from helpers import FIXTURES, noise, summary, write_corpus, write_pieces, write_tracks, write_wav

import wavefeed as wf

WAVEFORM = ["deepspeech[volume]", "gain", "loudness", "clip", "polarity", "noise", "reverb", "lowpass", "equalizer"]
WAVEFORM += ["shift", "one_of[highpass,bandpass]"]
SPECTRA = ["pitch", "tempo", "warp", "frequency_mask", "time_mask", "dropout", "add[stddev=0.1]"]
STEMS = {"stems": ["vocals", "accompaniment"], "seconds": 0.2}
UNCOMPARED = ("path", "filenames", "frequency_share")  # Paths, and a parameter that the release did not have.

# Shares of an array's largest value. Resampled noise differs from soxr's in the filter's transition band.
ROUNDING, RESAMPLED = 2e-4, 5e-3
CASES = {
    "waveform effects": (ROUNDING, lambda: wf.Speech("speech", features=None, augment=WAVEFORM), {"batch_seconds": 1}),
    "spectra": (ROUNDING, lambda: wf.Speech("speech", augment=SPECTRA, collate="tacotron2"), {"drop_last": True}),
    "crops": (
        ROUNDING,
        lambda: wf.Speech(
            ["speech", "noise"],
            text=None,
            seconds=0.2,
            augment=["deepspeech[overlay[noise,snr=9:3]]", "time_mask"],
            feature_pad=0,
        ),
        {"weights": [0.5, 0.5], "epochs": 2},
    ),
    "resampling": (
        RESAMPLED,
        lambda: wf.Speech("speech", features=None, rate=16000, augment=["speed[p=0.8]", "resample"]),
        {"shuffle": False},
    ),
    "stretching": (RESAMPLED, lambda: wf.Speech("speech", features=None, augment=["time_stretch", "pitch_shift"]), {}),
    "remix": (
        ROUNDING,
        lambda: wf.Mixtures("songs", **STEMS, layers={"vocals": 2}, augment={"vocals": "gain", "mixture": "noise"}),
        {"batches_per_epoch": 9},
    ),
    "aligned": (
        ROUNDING,
        lambda: wf.Mixtures("songs", **STEMS, mix="aligned", augment=["shift", "deepspeech[volume]"]),
        {},
    ),
    "masks": (
        ROUNDING,
        lambda: wf.Speech(
            "speech",
            features=wf.Features(mels=40, fmax=8000),
            augment="spec_augment[time_share=1,frequency_share=1]",
            feature_pad=0,
        ),
        {},
    ),
    "preset at another rate": (
        ROUNDING,
        lambda: wf.Excerpts(
            "speech",
            seconds=0.5,
            features=wf.Features.preset("kaldi", rate=22050, n_fft=512, window=400, hop=160),
            feature_pad=0,
        ),
        {},
    ),
    "spliced stems": (
        ROUNDING,
        lambda: wf.Mixtures("songs", **STEMS, augment=["pitch_shift[method=splice]", "deepspeech[overlay[noise]]"]),
        {},
    ),
    "notes": (
        ROUNDING,
        lambda: wf.Notes("midi", length=4, augment=["transpose", "stretch", "velocity", "jitter"], tokenizer="default"),
        {"rank": 1, "world_size": 2},
    ),
}


def write_inputs(folder):
    write_corpus(folder / "speech", range(5000, 9000, 400))
    write_wav(folder / "noise/hum.wav", noise(9000, 101))
    write_tracks(folder / "songs", [4000, 3000])
    write_pieces(folder / "midi", [90, 70])


def loader_of(name):
    _, task, options = CASES[name]
    return wf.Loader(task(), batch_size=2, seed=11, threads=0, **options)


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(each) for key, each in value.items() if key not in UNCOMPARED}
    if isinstance(value, list):
        return list(map(comparable, value))
    return float(f"{value:.10g}") if isinstance(value, float) else value


@pytest.mark.parametrize("name", CASES)
def test_a_released_state_resumes_to_the_released_batch(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    released, loader = json.loads((FIXTURES / "released-batches.json").read_text())[name], loader_of(name)
    loader.load_state_dict(released["state"])
    batch = comparable(summary(next(iter(loader))))
    assert comparable(loader.explain(1)) == released["explanation"]
    assert list(batch) == list(released["batch"])
    for key, expected in released["batch"].items():
        if expected[1] in ("float32", "float64"):
            assert batch[key][:2] == expected[:2]
            np.testing.assert_allclose(batch[key][3], expected[3], rtol=0, atol=CASES[name][0] * expected[2])
        else:
            assert batch[key] == expected
