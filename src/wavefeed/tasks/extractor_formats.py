"""The batches of Transformers' feature extractors, as `extractor(clips, padding=True)` gives them."""

from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.engine.job import Batch
from wavefeed.errors import OptionError
from wavefeed.features.features import Features
from wavefeed.features.layout import frames_by_bins
from wavefeed.features.of_transformers import extractor_in, extractor_name, unmatched
from wavefeed.fields.padding import Padding
from wavefeed.stores.clips import Clips
from wavefeed.system.extras import is_tensor
from wavefeed.tasks.model_formats import AUTO, FORMATS, ModelFormat, ModelInputs, Wav2Vec2, Whisper

DEFAULT_TEXT = "english_cleaners"


def format_of(collate: Any, text: Any, attention_mask: bool | None, normalize: bool | None) -> ModelFormat:
    """With the default text, a processor's tokenizer gives the labels, and a bare extractor has none."""
    if isinstance(collate, str) or not hasattr(extractor := extractor_in(collate), "sampling_rate"):
        return FORMATS[checks.choice("collate", collate, FORMATS)](text, attention_mask, normalize)
    if (name := extractor_name(extractor)) not in _FORMATS:
        raise OptionError("collate", f"cannot match {name}. It takes {', '.join(_FORMATS)}, or their processors.")
    if extractor.padding_side != "right":
        raise unmatched(extractor, "padding_side")
    if isinstance(text, str) and text == DEFAULT_TEXT:
        text = collate if hasattr(collate, "tokenizer") else None
    return _FORMATS[name](text, attention_mask, normalize, extractor)


class _OfExtractor(ModelInputs):
    crop = "start"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.attention_mask is None:
            self.attention_mask = bool(self.extractor.return_attention_mask)

    def _own_features(self, clips: Clips, choice: Any) -> Features:
        self._refuse_features(clips, choice)
        return Features.from_transformers(self.extractor)

    def _refuse_features(self, clips: Clips, choice: Any) -> None:
        if choice not in (AUTO, None):
            raise OptionError("features", "are those of the extractor given as collate. Leave them out.")
        if clips.column("rate")[0] == 0:
            raise OptionError("collate", "needs audio, but the corpus holds finished features.")


class _Whisper(_OfExtractor, Whisper):
    def features(self, clips: Clips, choice: Any) -> Features:
        self._refuse_own_alphabet("whisper")
        self._features = self._own_features(clips, choice)
        return self._features

    def seconds(self) -> float:
        return float(self.extractor.n_samples / self.extractor.sampling_rate)


class _Wav2Vec2(_OfExtractor, Wav2Vec2):
    def features(self, clips: Clips, choice: Any) -> None:
        if self.extractor.feature_size != 1:
            raise unmatched(self.extractor, "feature_size")
        self.audio_pad = self.extractor.padding_value
        self.normalize = bool(self.extractor.do_normalize) if self.normalize is None else self.normalize
        super().features(clips, choice)

    def rate(self) -> int:
        return int(self.extractor.sampling_rate)


class _Encodec(_OfExtractor):
    keys = ("input_values", "padding_mask", "labels")
    has_channel_axis = True

    def features(self, clips: Clips, choice: Any) -> None:
        self._refuse_features(clips, choice)
        self._refuse_own_alphabet(extractor_name(self.extractor))
        self.audio_pad, self.channels = self.extractor.padding_value, self.extractor.feature_size

    def rate(self) -> int:
        return int(self.extractor.sampling_rate)

    def formatted(self, batch: Batch, token_padding: Padding, buffers: Buffers) -> Batch:
        """With chunks, the last one is padded to its end."""
        audio = batch.pop("audio")
        stride = self.extractor.chunk_stride
        if stride:
            shape = *audio.shape[:2], (audio.shape[2] - 1) // stride * stride + self.extractor.chunk_length
            wide = audio.new_empty(shape) if is_tensor(audio) else buffers.take("chunks", shape)
            wide[..., : audio.shape[2]], wide[..., audio.shape[2] :] = audio, self.audio_pad
            audio = wide
        return self._inputs(batch, audio, batch.pop("audio_lengths"), audio.shape[2])


class _TimeFirst(_OfExtractor):
    """Batch × frames × bins, padded with one number."""

    keys = ("input_features", "attention_mask", "labels")

    def features(self, clips: Clips, choice: Any) -> Features:
        self._refuse_own_alphabet(extractor_name(self.extractor))
        self._features = replace(self._own_features(clips, choice), stack=1)
        self.feature_pad = self._fill()
        return self._features

    def formatted(self, batch: Batch, token_padding: Padding, buffers: Buffers) -> Batch:
        values, lengths = batch.pop("features"), batch.pop("feature_lengths")
        width = self._width(values.shape[2])
        return self._framed(batch, frames_by_bins(values, lengths, width, self.feature_pad or 0.0, buffers), lengths)

    def _fill(self) -> float:
        return float(self.extractor.padding_value)

    def _width(self, frames: int) -> int:
        return frames

    def _framed(self, batch: Batch, values: Any, lengths: Integers) -> Batch:
        return self._inputs(batch, values, lengths, values.shape[1])


class _Parakeet(_TimeFirst):
    mask_type = np.bool_

    def _width(self, frames: int) -> int:
        """Its transform has one frame more than it counts."""
        return frames + 1


class _Seamless(_TimeFirst):
    def _width(self, frames: int) -> int:
        if self.extractor.stride < 2:  # Its mask is then empty.
            raise unmatched(self.extractor, "stride")
        return int((frames + frames % 2) // self.extractor.stride * self.extractor.stride)

    def _framed(self, batch: Batch, values: Any, lengths: Integers) -> Batch:
        """A stacked frame counts if its second part is real."""
        stride = self.extractor.stride
        values = values.reshape(len(values), values.shape[1] // stride, values.shape[2] * stride)
        return super()._framed(batch, values, (lengths + stride - 2) // stride)


class _Ast(_TimeFirst):
    keys = ("input_values", "attention_mask", "labels")

    def seconds(self) -> float:
        features = self._features
        return float(((self.extractor.max_length - 1) * features.hop + features.window) / features.rate)

    def _fill(self) -> float:
        """It pads with 0 before it normalises."""
        return float(-self.extractor.mean / (2 * self.extractor.std)) if self.extractor.do_normalize else 0.0

    def _width(self, frames: int) -> int:
        return int(self.extractor.max_length)

    def __post_init__(self) -> None:
        self.attention_mask = bool(self.attention_mask)  # It gives none, whatever its settings say.
        super().__post_init__()


_FORMATS: dict[str, type[ModelFormat]] = {
    "WhisperFeatureExtractor": _Whisper,
    "Wav2Vec2FeatureExtractor": _Wav2Vec2,
    "SeamlessM4TFeatureExtractor": _Seamless,
    "ParakeetFeatureExtractor": _Parakeet,
    "ASTFeatureExtractor": _Ast,
    "Speech2TextFeatureExtractor": _TimeFirst,
    "EncodecFeatureExtractor": _Encodec,
}
