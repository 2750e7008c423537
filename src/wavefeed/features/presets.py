"""The features that known models expect, as changes to the defaults of `Features`."""

from typing import Any

from wavefeed import checks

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
    "tacotron2": {"fmax": 8000},
    "hifigan": {"fmax": 8000, "framing": "hifigan", "epsilon": 1e-9},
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
        "floor": 1e-12,
        "mfcc": 26,
    },
    "linear": {"mels": None, "log": None},
}

# These define their frames in milliseconds. The others do so in samples, which their vocoders upsample by.
_TIMED = ("whisper", "whisper128", "kaldi", "deepspeech")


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
