"""What a model expects of a batch of `Speech`: the options that follow from that, and its own keys."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.corpus.formats.exported import read_settings, settings_files
from wavefeed.dsp.buffers import Buffers
from wavefeed.engine.job import Batch
from wavefeed.errors import OptionError
from wavefeed.features.features import Features, as_features
from wavefeed.fields.audio import Audio
from wavefeed.fields.chat import IGNORED_LABEL
from wavefeed.fields.field import Field
from wavefeed.fields.padding import Padding
from wavefeed.fields.transcripts import Transcripts, encoder_of
from wavefeed.stores.clips import Clips
from wavefeed.text.text import UTF8, Text
from wavefeed.text.tokenizers import holder_of_tokenizer, tokenizer_of

AUTO = "auto"

TACOTRON2_KEYS = {
    "padded_text": "tokens",
    "input_lengths": "token_lengths",
    "padded_mel": "features",
    "padded_gate": "gate",
    "output_lengths": "feature_lengths",
    "filenames": "filenames",
    "real_text": "text",
}

_MODEL_RATE = 16000  # Of Whisper and of wav2vec 2.0.
_WHISPER_SECONDS = 30.0
_WHISPER_MOST_LABELS = 448
_WHISPER_STARTS = (50257, 50258)  # <|startoftranscript|> of the English models, and of the multilingual ones.


@dataclass
class ModelFormat:
    """Our own keys. The attributes are the options of `Speech` that a format settles if they are None."""

    text: Any
    attention_mask: bool | None
    normalize: bool | None
    extractor: Any = None
    feature_pad: float | None = None
    audio_pad: float | None = None
    channels: int = 1

    crop: ClassVar[str | None] = None  # Where a clip that is longer than its `seconds` is cut, if not as usual.
    has_channel_axis: ClassVar[bool] = False
    keys: ClassVar[tuple[str, ...]] = ()  # Those that it adds.
    token_pad: ClassVar[int] = 0
    has_gate: ClassVar[bool] = False
    is_packed: ClassVar[bool] = False
    longest_first: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        if self.attention_mask is not None:
            self.attention_mask = checks.flag("attention_mask", self.attention_mask)
            if not isinstance(self, ModelInputs):
                raise OptionError("attention_mask", 'goes with collate="whisper" or "wav2vec2". Others have lengths.')
        if self.normalize is not None:
            self.normalize = checks.flag("normalize", self.normalize)
            if not isinstance(self, Wav2Vec2):
                raise OptionError("normalize", 'goes with collate="wav2vec2". Features have a normalize of their own.')

    def features(self, clips: Clips, choice: str | Features | None) -> Features | None:
        """`auto` is the features of an export, or else Tacotron 2's."""
        if choice == AUTO:
            choice = _exported_features(clips) or "tacotron2"
        return None if choice is None else as_features(choice)

    def rate(self) -> int | None:
        return None

    def seconds(self) -> float | None:
        """What the model takes, whatever a clip holds."""
        return None

    def most_tokens(self, clips: Clips) -> int | None:
        return None

    def fields(self, said: Audio) -> dict[str, Field]:
        """Those that `formatted` needs beyond the usual ones, or in their place."""
        return {}

    def formatted(self, batch: Batch, token_padding: Padding, buffers: Buffers) -> Batch:
        return batch


class Packed(ModelFormat):
    keys = ("audio_offsets", "feature_offsets", "token_offsets")
    is_packed = True


class Tacotron2(ModelFormat):
    has_gate = True
    longest_first = "tokens"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.feature_pad = 0.0

    def fields(self, said: Audio) -> dict[str, Field]:
        if self.text is None:
            raise OptionError('collate="tacotron2"', "needs transcripts. Remove it, or text=None.")
        return {"filenames": said.column("path")}

    def formatted(self, batch: Batch, token_padding: Padding, buffers: Buffers) -> Batch:
        """Without features, the waveform takes their place as one bin."""
        if "features" not in batch:
            batch["features"] = batch.pop("audio")[:, None]
            batch["feature_lengths"] = batch.pop("audio_lengths")
        return {theirs: batch.pop(ours) for theirs, ours in TACOTRON2_KEYS.items()} | batch


class ModelInputs(ModelFormat):
    """Those of a model of Transformers. Its `keys` are those of the values, of their mask and of the labels."""

    token_pad = IGNORED_LABEL
    mask_type: ClassVar[Any] = np.int32

    def _refuse_own_alphabet(self, name: str, other_remedy: str = "") -> None:
        if self.text is not None and not callable(self.text):
            remedy = f"Give its tokenizer as text={other_remedy}. For no labels, set text=None."
            raise OptionError(f'collate="{name}"', f"needs the model's own ids as labels. {remedy}")

    def _inputs(self, batch: Batch, values: Any, mask_lengths: Integers, width: int) -> Batch:
        """Transformers' keys in place of ours. The mask is 1 for each row's first `mask_lengths` steps."""
        inputs = {self.keys[0]: values}
        if self.attention_mask:
            inputs[self.keys[1]] = (np.arange(width) < mask_lengths[:, None]).astype(self.mask_type)
        if "tokens" in batch:
            inputs["labels"] = batch.pop("tokens")
            del batch["token_lengths"]
        return inputs | batch


class Whisper(ModelInputs):
    keys = ("input_features", "attention_mask", "labels")

    def features(self, clips: Clips, choice: str | Features | None) -> Features | None:
        features = super().features(clips, "whisper" if choice == AUTO else choice)
        if features is None or features.framing != "whisper" or features.rate != _MODEL_RATE:
            raise OptionError('collate="whisper"', 'needs that model\'s features. Use "whisper" or "whisper128".')
        if clips.column("rate")[0] == 0:
            raise OptionError('collate="whisper"', "needs audio, but the corpus holds finished features.")
        self._refuse_own_alphabet("whisper")
        self.attention_mask = self.attention_mask is not False
        if features.time_first or features.stack > 1:
            raise OptionError('collate="whisper"', "has its own layout. Remove time_first and stack.")
        self._features = features
        return features

    def seconds(self) -> float:
        return _WHISPER_SECONDS

    def most_tokens(self, clips: Clips) -> int:
        """One more than its labels, if the tokenizer adds the start token."""
        sample = (clips.column("text")[0] if "text" in clips.names else None) or "a"
        row = pa.table({"id": [clips.column("id")[0]], "path": [clips.column("path")[0]], "text": [sample]})
        ids = Transcripts(Clips(row, []), encoder_of(self.text), "text").ids_of(0)
        return _WHISPER_MOST_LABELS + int(np.isin(ids[:1], self._start_ids).any())

    def fields(self, said: Audio) -> dict[str, Field]:
        return {"attention_mask": said.duration()}

    def formatted(self, batch: Batch, token_padding: Padding, buffers: Buffers) -> Batch:
        if "tokens" in batch:
            batch["tokens"] = self._without_start(batch["tokens"], token_padding)
        samples = np.rint(batch.pop("attention_mask") * self._features.rate).astype(np.int64)
        frames = -(-samples // self._features.hop)  # Its processor also counts the frame in which a clip ends.
        del batch["feature_lengths"]
        features = batch.pop("features")
        return self._inputs(batch, features, frames, features.shape[-1])

    @cached_property
    def _start_ids(self) -> tuple[int, ...]:
        """The ids that may be the start token, which the tokenizer and the model would both add."""
        tokenizer = tokenizer_of(holder_of_tokenizer(self.text))
        own = getattr(tokenizer, "added_tokens_encoder", {}).get("<|startoftranscript|>")
        return _WHISPER_STARTS if own is None else (own,)

    def _without_start(self, tokens: Integers, padding: Padding) -> Integers:
        has_start = np.isin(tokens[:, :1], self._start_ids)
        shifted = np.pad(tokens[:, 1:], ((0, 0), (0, 1)), constant_values=padding.value or 0)
        labels = np.where(has_start, shifted, tokens)
        return labels[:, :-1].copy() if has_start.all() and not padding.fixed else labels


class Wav2Vec2(ModelInputs):
    keys = ("input_values", "attention_mask", "labels")

    def features(self, clips: Clips, choice: str | Features | None) -> None:
        if choice not in (None, AUTO):
            raise OptionError('collate="wav2vec2"', "gives waveforms. Set features=None.")
        if not (isinstance(self.text, Text) or self.text == UTF8):  # A new CTC head can learn any alphabet.
            self._refuse_own_alphabet("wav2vec2", ", or a Text for a new CTC head")
        extractor = getattr(holder_of_tokenizer(self.text), "feature_extractor", None)
        if self.attention_mask is None:
            self.attention_mask = bool(extractor.return_attention_mask) if extractor else self._tokenizer_gives_mask()
        if self.normalize is None:
            self.normalize = bool(getattr(extractor, "do_normalize", True))

    def rate(self) -> int:
        return _MODEL_RATE

    def fields(self, said: Audio) -> dict[str, Field]:
        return {"audio": said.normalize()} if self.normalize else {}

    def formatted(self, batch: Batch, token_padding: Padding, buffers: Buffers) -> Batch:
        audio = batch.pop("audio")
        return self._inputs(batch, audio, batch.pop("audio_lengths"), audio.shape[-1])

    def _tokenizer_gives_mask(self) -> bool:
        """Either guess would harm half of the models."""
        saved = getattr(holder_of_tokenizer(self.text), "init_kwargs", {}).get("return_attention_mask")
        if saved is None:
            raise OptionError(
                'collate="wav2vec2"',
                "cannot tell whether the model takes an attention_mask. Give its processor as text, or set "
                "attention_mask=False for group norm, as in wav2vec2-base, and True for layer norm, as in XLS-R.",
            )
        return bool(saved)


FORMATS = {"default": ModelFormat, "tacotron2": Tacotron2, "whisper": Whisper, "wav2vec2": Wav2Vec2, "packed": Packed}


def _exported_features(clips: Clips) -> Features | None:
    """The settings that `wavefeed export` left beside the first clip, if that is an array of features."""
    if clips.column("rate")[0]:
        return None
    files = settings_files([clips.column("path")[0]])
    return Features(**read_settings(files[-1])["features"]) if files else None
