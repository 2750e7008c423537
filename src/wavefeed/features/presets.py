"""The features that known models expect, as changes to the defaults of `Features`."""

from typing import Any

from wavefeed import checks

_WHISPER = {
    "rate": 16000,
    "n_fft": 400,
    "hop": 160,
    "framing": "whisper",
    "power": 2,
    "floor": 1e-10,
    "log": "whisper",
}

_KALDI = {
    "rate": 16000,
    "n_fft": 512,
    "hop": 160,
    "window": 400,
    "window_type": "povey",
    "framing": "valid",
    "remove_dc": True,
    "preemphasis": 0.97,
    "power": 2,
    "mel_scale": "kaldi",
    "fmin": 20,
    "floor": 2.0**-23,
}
_WENET = _KALDI | {"scale": 2**15}
_PANNS = {
    "rate": 32000,
    "hop": 320,
    "mels": 64,
    "fmin": 50,
    "fmax": 14000,
    "power": 2,
    "log": "decibels",
    "floor": 1e-10,
}
_CQT = {"hop": 512, "framing": "librosa", "mels": None, "log": None, "fmin": 440 * 2 ** (-45 / 12), "cqt": 84}

PRESETS: dict[str, dict[str, Any]] = {
    "tacotron2": {"fmax": 8000},
    "hifigan": {"fmax": 8000, "framing": "hifigan", "epsilon": 1e-9},
    "bigvgan": {"rate": 24000, "mels": 100, "framing": "hifigan", "epsilon": 1e-9},
    "vocos": {"rate": 24000, "mels": 100, "mel_scale": "htk", "floor": 1e-7},
    "whisper": _WHISPER,
    "whisper128": _WHISPER | {"mels": 128},
    "kaldi": _KALDI | {"framing": "kaldi", "fmax": -400},
    "wenet": _WENET,
    "wespeaker": _WENET | {"window_type": "hamming", "symmetric": True, "normalize": "mean"},
    "w2v-bert": _WENET | {"normalize": "seamless", "stack": 2},
    "nemo": {
        "rate": 16000,
        "n_fft": 512,
        "hop": 160,
        "window": 400,
        "symmetric": True,
        "framing": "nemo",
        "preemphasis": 0.97,
        "preemphasis_over": "clip",
        "power": 2,
        "guard": 2.0**-24,
        "normalize": "nemo",
    },
    "deepspeech": {
        "rate": 16000,
        "n_fft": 512,
        "hop": 320,
        "framing": "valid",
        "mels": 40,
        "mel_scale": "tensorflow",
        "fmin": 20,
        "floor": 1e-12,
        "mfcc": 26,
    },
    "ast": _KALDI | {"window_type": "hann", "symmetric": True, "mels": 128, "mean": -4.2677393, "std": 2 * 4.5689974},
    "beats": _WENET | {"mels": 128, "mean": 15.41663, "std": 2 * 6.55582},
    "panns": _PANNS,
    "clap": _PANNS | {"rate": 48000, "hop": 480},
    "linear": {"mels": None, "log": None},
    "cqt": _CQT,
    "chroma": _CQT | {"cqt": 252, "bins_per_octave": 36, "chroma": True, "normalize": "peak"},
}

# These define their frames in milliseconds. The others do so in samples, which their vocoders upsample by.
_TIMED = ("whisper", "whisper128", "kaldi", "wenet", "wespeaker", "w2v-bert", "nemo", "deepspeech", "ast", "beats")


def preset_settings(name: str, overrides: dict[str, Any]) -> dict[str, Any]:
    """With a `rate` among the overrides, the preset's other settings follow it."""
    settings = dict(PRESETS[checks.choice("feature preset", name, PRESETS)])
    if "rate" in overrides:
        rate = checks.whole("rate", overrides["rate"])
        if settings.get("fmax", 0) > rate / 2:
            settings["fmax"] = None
        if name in _TIMED and rate != settings["rate"]:
            settings |= _frames_at(rate, settings, overrides)
    return settings | overrides


def _frames_at(rate: int, preset: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Frames of the same duration, rounded down as Kaldi does. The FFT is the next power of two, but for Whisper's."""
    hop = preset["hop"] * rate // preset["rate"]
    if "n_fft" in overrides and "window" not in preset:  # The window is as long as the FFT.
        return {"hop": hop}
    window = checks.optional_whole("window", overrides.get("window"), 2)
    window = window or preset.get("window", preset["n_fft"]) * rate // preset["rate"]
    n_fft = window if preset["framing"] == "whisper" else 1 << (window - 1).bit_length()
    return {"hop": hop, "window": window, "n_fft": n_fft}
