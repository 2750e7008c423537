"""The features that known models expect, as changes to the defaults of `Features`."""

from typing import Any

WHISPER_SECONDS = 30.0

_WHISPER = {
    "rate": 16000,
    "n_fft": 400,
    "hop": 160,
    "framing": "whisper",
    "power": 2,
    "floor": 1e-10,
    "log": "whisper",
}

PRESETS: dict[str, dict[str, Any]] = {
    "tacotron2": {},
    "hifigan": {"framing": "hifigan", "epsilon": 1e-9},
    "whisper": _WHISPER,
    "whisper128": _WHISPER | {"mels": 128},
    "kaldi": {
        "rate": 16000,
        "n_fft": 512,
        "hop": 160,
        "window": 400,
        "window_type": "povey",
        "framing": "kaldi",
        "remove_dc": True,
        "preemphasis": 0.97,
        "power": 2,
        "mel_scale": "kaldi",
        "fmin": 20,
        "fmax": -400,
        "floor": 2.0**-23,
    },
    "deepspeech": {
        "rate": 16000,
        "n_fft": 512,
        "hop": 320,
        "framing": "valid",
        "mels": 40,
        "mel_scale": "tensorflow",
        "fmin": 20,
        "fmax": None,
        "floor": 1e-12,
        "mfcc": 26,
    },
    "linear": {"mels": None, "fmax": None, "log": None},
}
