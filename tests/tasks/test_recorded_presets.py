"""The presets against what they gave before they were made of fields, over every effect and batching option.

`recorded-presets.json` holds, for each case, a state, a digest of the explanation, and a summary of the batch after it.
"""

import hashlib
import json

import numpy as np
import pytest
from helpers import FIXTURES, noise, summary, without_paths, write_corpus, write_pieces, write_tracks, write_wav

import wavefeed as wf

TOLERANCE = 2e-4  # Of an array's largest value: processors round differently. On one machine the bits were equal.
WAVEFORM = [
    *("volume", "gain", "loudness", "clip", "polarity", "noise", "reverb", "lowpass", "highpass", "bandpass"),
    *("equalizer", "shift", "compressor", "limiter", "resample", "overlay[noise,snr=20:5]", "impulse_response[noise]"),
    *("codec[format=mulaw]", "one_of[gain,clip]", "time_mask[domain=signal]"),
]
SPECTRA = ["pitch", "tempo", "warp", "frequency_mask", "time_mask", "dropout", "add", "multiply", "spec_augment"]
MOVING = ["speed[p=0.8]", "time_stretch[p=0.5]", "pitch_shift[p=0.5]"]
STEMS = {"stems": ["vocals", "drums", "rest"], "seconds": 0.2}
WORDS = ["a", "b", "c"]
TARGETS = {"labels": {"speaker": ["s0", "s1", "s2", "s3"]}, "rolls": {"words": WORDS}, "roll_rate": 50}


def speech(source="speech"):
    corpus = wf.Corpus.open(source)
    rows = range(len(corpus))
    corpus = corpus.with_column("speaker", [f"s{row % 4}" for row in rows]).with_column(
        "age", [row / 2 for row in rows]
    )
    return corpus.with_events("words", "words.ctm")


def songs():
    corpus = wf.Corpus.open("songs")
    return corpus.with_column("singer", corpus.table["track"])


def tasks(kind, source, **options):
    return lambda: kind(source() if callable(source) else source, **options)


CASES = {
    "waveform effects": (tasks(wf.Speech, speech, audio=True, augment=WAVEFORM), {"epochs": 2}),
    "spectra": (tasks(wf.Speech, speech, augment=SPECTRA, gate=True, frames_per_step=4), {"batch_tokens": 60}),
    "moving": (tasks(wf.Speech, speech, features="kaldi", augment=MOVING, events="words"), {"batch_seconds": 2}),
    "tacotron2": (tasks(wf.Speech, speech, collate="tacotron2", columns=["age"], trim_db=1), {"drop_last": True}),
    "fixed": (tasks(wf.Speech, speech, fixed_size=True, max_frames=30, max_tokens=16, audio=True, feature_pad=-1), {}),
    "packed": (tasks(wf.Speech, speech, collate="packed", audio=True, augment="speed"), {"batch_seconds": 2}),
    "whisper": (tasks(wf.Speech, speech, collate="whisper", text=None, augment="speed"), {}),
    "wav2vec2": (tasks(wf.Speech, speech, collate="wav2vec2", text="utf8", attention_mask=True), {"shuffle": False}),
    "extras": (tasks(wf.Speech, speech, extra_features={"linear": "linear"}, min_seconds=0.3, input_rate=8000), {}),
    "crops": (tasks(wf.Speech, speech, text=None, seconds=0.2, augment=MOVING, rolls={"words": WORDS}), {}),
    "words": (tasks(wf.Speech, speech, text_from="words", seconds=0.2, augment="speed"), {}),
    "weights": (tasks(wf.Speech, ["speech", "noise"], text=None), {"weights": [1, 1], "batch_seconds": 2}),
    "temperature": (tasks(wf.Speech, speech), {"weigh_by": "speaker", "temperature": 3, "batches_per_epoch": 3}),
    "groups": (tasks(wf.Excerpts, speech, seconds=0.1), {"group_by": "speaker", "group_size": 2}),
    "shards": (tasks(wf.Speech, ["pack0", "pack1"]), {"shuffle": "shards", "lanes": 2, "rank": 1, "world_size": 2}),
    "views": (tasks(wf.Excerpts, speech, seconds=0.1, views=2, features="kaldi", augment=MOVING, min_dbfs=-15.2), {}),
    "windows": (tasks(wf.Excerpts, speech, seconds=0.1, hop_seconds=0.07, columns="speaker", events="words"), {}),
    "mixup": (tasks(wf.Excerpts, speech, seconds=0.4, pad="repeat", mixup=0.5, **TARGETS, augment="speed"), {}),
    "channels": (tasks(wf.Excerpts, songs, channels=None, features="kaldi", augment=["pan", "swap_channels"]), {}),
    "remix": (
        tasks(wf.Mixtures, songs, **STEMS, layers={"vocals": 2}, augment={"vocals": MOVING, "mixture": "noise"}),
        {"batches_per_epoch": 9},
    ),
    "loud": (tasks(wf.Mixtures, songs, **STEMS, min_dbfs=-18.8, distinct="singer", stem_columns="singer"), {}),
    "aligned": (tasks(wf.Mixtures, songs, **STEMS, mix="aligned", augment=["speed", "gain"], master="limiter"), {}),
    "conditional": (tasks(wf.Mixtures, songs, **STEMS, targets=["vocals", "rest"], conditional=True), {}),
    "tracks": (tasks(wf.Mixtures, songs, stems=["vocals", "bass"], seconds=None, mix="aligned", missing="silence"), {}),
    "notes": (tasks(wf.Notes, "midi", length=4, augment=["transpose", "stretch", "jitter"], tokenizer="default"), {}),
    "timed notes": (tasks(wf.Notes, "midi", seconds=2, timing=True, augment="velocity"), {}),
}


def write_inputs(folder):
    write_corpus(folder / "speech", range(5000, 9800, 400))
    lines = (f"c{row} 1 {0.07 * at:.2f} 0.05 {word}\n" for row in range(12) for at, word in enumerate(WORDS))
    (folder / "words.ctm").write_text("".join(lines))
    write_wav(folder / "noise/hum.wav", noise(9000, 101))
    write_tracks(folder / "songs", [4000, 3000, 3500, 2500])
    write_pieces(folder / "midi", [90, 70])
    for half in range(2):
        wf.Corpus.open(folder / "speech").filter(np.arange(12) % 2 == half).pack(folder / f"pack{half}")


def loader_of(name):
    task, options = CASES[name]
    return wf.Loader(task(), batch_size=4, seed=11, threads=0, **options)


def digest(explanation):
    return hashlib.sha256(json.dumps(without_paths(explanation, digits=5), sort_keys=True).encode()).hexdigest()[:16]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("recorded"))
    return folder


@pytest.mark.parametrize("name", CASES)
def test_a_preset_has_its_recorded_keys_order_draws_and_values(name, inputs, monkeypatch, caplog):
    monkeypatch.chdir(inputs)
    recorded, loader = json.loads((FIXTURES / "recorded-presets.json").read_text())[name], loader_of(name)
    caplog.clear()
    loader.load_state_dict(recorded["state"])
    assert not caplog.text
    assert loader.state_dict() | {"version": 1} == recorded["state"]
    assert digest(loader.explain(1)) == recorded["explanation"]
    batch = without_paths(summary(next(iter(loader))))
    assert list(batch) == list(recorded["batch"])
    for key, expected in recorded["batch"].items():
        if expected[1:2] in (["float32"], ["float64"]):
            assert batch[key][:2] == expected[:2]
            np.testing.assert_allclose(batch[key][3], expected[3], rtol=0, atol=TOLERANCE * expected[2])
        else:
            assert batch[key] == expected
