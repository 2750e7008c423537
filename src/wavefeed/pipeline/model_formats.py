"""What Whisper and wav2vec 2.0 expect of a batch."""

from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.errors import OptionError
from wavefeed.pipeline.job import Batch
from wavefeed.text.text import UTF8, Text
from wavefeed.text.tokenizers import holder_of_tokenizer, tokenizer_of

MODEL_FORMATS = ("whisper", "wav2vec2")
IGNORED_LABEL = -100  # Transformers' losses leave it out.
WHISPER_MOST_LABELS = 448

_WHISPER_STARTS = (50257, 50258)  # <|startoftranscript|> of the English models, and of the multilingual ones.


def refuse_own_alphabet(collate: str, text: Any) -> None:
    """A new CTC head can learn any alphabet that is chosen for it, but Whisper's decoder has its own."""
    if collate not in MODEL_FORMATS or text is None or callable(text):
        return
    if collate == "wav2vec2" and (isinstance(text, Text) or text == UTF8):
        return
    new_head = ", or a Text for a new CTC head" * (collate == "wav2vec2")
    raise OptionError(
        f'collate="{collate}"',
        f"needs the model's own ids as labels. Give its tokenizer as text={new_head}. For no labels, set text=None.",
    )


def wav2vec2_takes_mask(text: Any) -> bool:
    """As the processor or tokenizer behind `text` was saved. Either guess would harm half of the models."""
    holder = holder_of_tokenizer(text)
    if hasattr(holder, "feature_extractor"):
        return bool(holder.feature_extractor.return_attention_mask)
    if (saved := getattr(holder, "init_kwargs", {}).get("return_attention_mask")) is not None:
        return bool(saved)
    raise OptionError(
        'collate="wav2vec2"',
        "cannot tell whether the model takes an attention_mask. Give its processor as text, or set "
        "attention_mask=False for group norm, as in wav2vec2-base, and True for layer norm, as in XLS-R.",
    )


def wav2vec2_normalizes(text: Any) -> bool:
    extractor = getattr(holder_of_tokenizer(text), "feature_extractor", None)
    return bool(getattr(extractor, "do_normalize", True))


def whisper_start_ids(text: Any) -> tuple[int, ...]:
    """The ids that may be the start token, which the tokenizer and the model would both add."""
    tokenizer = tokenizer_of(holder_of_tokenizer(text))
    own = getattr(tokenizer, "added_tokens_encoder", {}).get("<|startoftranscript|>")
    return _WHISPER_STARTS if own is None else (own,)


def whisper_labels(tokens: Integers, start_ids: tuple[int, ...], pad: int, *, keeps_width: bool) -> Integers:
    """Padded tokens without their start token."""
    has_start = np.isin(tokens[:, :1], start_ids)
    shifted = np.pad(tokens[:, 1:], ((0, 0), (0, 1)), constant_values=pad)
    labels = np.where(has_start, shifted, tokens)
    return labels[:, :-1].copy() if has_start.all() and not keeps_width else labels


def as_model_inputs(batch: Batch, key: str, values: Any, mask_lengths: Integers | None) -> Batch:
    """Transformers' keys in place of ours. Any mask is 1 for each row's first `mask_lengths` steps."""
    inputs = {key: values}
    if mask_lengths is not None:
        inputs["attention_mask"] = (np.arange(values.shape[-1]) < mask_lengths[:, None]).astype(np.int32)
    if "tokens" in batch:
        inputs["labels"] = batch["tokens"]
    ours = ["audio", "audio_lengths"] if key == "input_values" else ["features", "feature_lengths"]
    replaced = ["tokens", "token_lengths", *ours]
    return inputs | {name: value for name, value in batch.items() if name not in replaced}
