"""The settings of Transformers' feature extractors, read without importing that package."""

from collections.abc import Callable
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.features.presets import PRESETS, preset_settings

WAVEFORM_EXTRACTORS = ("Wav2Vec2FeatureExtractor", "EncodecFeatureExtractor")


def extractor_in(holder: Any) -> Any:
    """A processor's feature extractor. Anything else stands for itself."""
    return getattr(holder, "feature_extractor", holder)


def extractor_name(extractor: Any) -> str:
    """A user's subclass may compute anything, so its name matches none of ours."""
    kind = type(extractor)
    return kind.__name__ if kind.__module__.startswith("transformers.") else f"{kind.__module__}.{kind.__name__}"


def unmatched(extractor: Any, setting: str) -> WavefeedError:
    return WavefeedError(
        f"{extractor_name(extractor)} has {setting}={getattr(extractor, setting)!r}, which wavefeed cannot match. "
        "Change that, or call the extractor through Features.from_function or the loader's transform."
    )


def settings_of_extractor(holder: Any) -> dict[str, Any]:
    extractor = extractor_in(holder)
    if (name := extractor_name(extractor)) in WAVEFORM_EXTRACTORS:
        raise WavefeedError(f"{name} gives waveforms, not features. Give it to Speech as collate=.")
    if name not in _READERS:
        raise WavefeedError(
            f"{name} is no extractor whose features wavefeed can match. Those are {', '.join(_READERS)}. "
            "For another, use Features.from_function."
        )
    for setting in ("n_fft", "fft_window_size", "sampling_rate"):
        if getattr(extractor, setting, 0) % 2:  # Its filters are then made for other frequencies than its bins have.
            raise unmatched(extractor, setting)
    return _READERS[name](extractor)


def _whisper(extractor: Any) -> dict[str, Any]:
    if extractor.sampling_rate < 16000:  # Its filters reach 8 kHz at any rate.
        raise unmatched(extractor, "sampling_rate")
    if extractor.padding_value:
        raise unmatched(extractor, "padding_value")
    sizes = {"rate": extractor.sampling_rate, "n_fft": extractor.n_fft, "hop": extractor.hop_length}
    return PRESETS["whisper"] | sizes | {"mels": extractor.feature_size, "fmax": 8000, "dither": extractor.dither}


def _parakeet(extractor: Any) -> dict[str, Any]:
    if extractor.padding_value:
        raise unmatched(extractor, "padding_value")
    sizes = {"rate": extractor.sampling_rate, "n_fft": extractor.n_fft, "hop": extractor.hop_length}
    others = {"window": extractor.win_length, "mels": extractor.feature_size, "preemphasis": extractor.preemphasis or 0}
    return PRESETS["nemo"] | sizes | others


def _kaldi(preset: str, extractor: Any) -> dict[str, Any]:
    """With filters of its own it has frames of 400 samples. Otherwise it calls torchaudio, whose frames last 25 ms."""
    own = {"rate": extractor.sampling_rate, "mels": extractor.num_mel_bins}
    return PRESETS[preset] | own if hasattr(extractor, "mel_filters") else preset_settings(preset, own)


def _seamless(extractor: Any) -> dict[str, Any]:
    return _kaldi("w2v-bert", extractor) | {"stack": extractor.stride}


def _ast(extractor: Any) -> dict[str, Any]:
    mean, deviation = (extractor.mean, 2 * extractor.std) if extractor.do_normalize else (None, None)
    return _kaldi("ast", extractor) | {"mean": mean, "std": deviation}


def _speech_to_text(extractor: Any) -> dict[str, Any]:
    normalize = None
    if extractor.do_ceptral_normalize and extractor.normalize_means:
        normalize = "utterance" if extractor.normalize_vars else "mean"
    elif extractor.do_ceptral_normalize and extractor.normalize_vars:
        raise unmatched(extractor, "normalize_means")
    return _kaldi("wenet", extractor) | {"normalize": normalize, "dither": extractor.dither}


def _clap(extractor: Any) -> dict[str, Any]:
    sizes = {"rate": extractor.sampling_rate, "n_fft": extractor.fft_window_size, "hop": extractor.hop_length}
    filters = {"mels": extractor.feature_size, "fmin": extractor.frequency_min, "fmax": extractor.frequency_max}
    return PRESETS["clap"] | sizes | filters | {"mel_scale": "htk" if extractor.truncation == "fusion" else "slaney"}


_READERS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "WhisperFeatureExtractor": _whisper,
    "SeamlessM4TFeatureExtractor": _seamless,
    "ParakeetFeatureExtractor": _parakeet,
    "ASTFeatureExtractor": _ast,
    "Speech2TextFeatureExtractor": _speech_to_text,
    "ClapFeatureExtractor": _clap,
}
