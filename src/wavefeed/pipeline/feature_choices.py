"""From what a user gives as features to `Features` that suit the task's other options."""

from collections.abc import Collection, Mapping
from typing import Any

from wavefeed.corpus.formats.exported import read_settings, settings_files
from wavefeed.errors import OptionError
from wavefeed.features.features import Features
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.sources import Samples
from wavefeed.stores.clips import Clips

AUTO = "auto"

_MODEL_RATE = 16000  # Of Whisper and of wav2vec 2.0.


def as_features(choice: str | Features) -> Features:
    return choice if isinstance(choice, Features) else Features.preset(choice)


def exported_features(clips: Clips) -> Features | None:
    """The settings that `wavefeed export` left beside the first clip, if that is an array of features."""
    if not len(clips) or clips.column("rate")[0]:
        return None
    files = settings_files([clips.column("path")[0]])
    return Features(**read_settings(files[-1])["features"]) if files else None


def features_and_rate(
    clips: Clips, collate: str, choice: str | Features | None, rate: int | None
) -> tuple[Features | None, int | None]:
    """`auto` is the features of a model's format, or else of an export, or else Tacotron 2's."""
    if collate == "wav2vec2":
        if choice not in (None, AUTO):
            raise OptionError('collate="wav2vec2"', "gives waveforms. Set features=None.")
        return None, _MODEL_RATE if rate is None else rate
    if choice == AUTO:
        choice = "whisper" if collate == "whisper" else exported_features(clips) or "tacotron2"
    features = None if choice is None else as_features(choice)
    if collate == "whisper" and (features is None or features.framing != "whisper" or features.rate != _MODEL_RATE):
        raise OptionError('collate="whisper"', 'needs that model\'s features. Use "whisper" or "whisper128".')
    return features, rate


def checked_extras(choice: Any, source: Samples, options: ClipOptions, taken: Collection[str]) -> dict[str, Features]:
    if not isinstance(choice, Mapping | None):
        raise OptionError("extra_features", f'must map keys to features, as in {{"linear": "linear"}}, not {choice!r}.')
    extras = {str(name): as_features(each) for name, each in (choice or {}).items()}
    if extras and (source.holds_features or options.fixed_size or options.collate == "wav2vec2"):
        raise OptionError("extra_features", "needs a corpus of audio, and no fixed_size or wav2vec2 format.")
    for name, features in extras.items():
        if name in taken or f"{name}_lengths" in taken:
            raise OptionError("extra_features", f"has the key {name!r}, which batches use already. Choose another.")
        if features.rate != source.rate:
            remedy = f"Give both one rate, as in Features.preset(name, rate={source.rate:g})."
            raise OptionError("extra_features", f"has {name!r} at {features.rate} Hz, unlike the task. {remedy}")
    return extras
