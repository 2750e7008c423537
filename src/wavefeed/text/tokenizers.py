"""What other libraries' tokenizers tell about themselves, without importing those libraries."""

import functools
import inspect
from typing import Any


def holder_of_tokenizer(encoder: Any) -> Any:
    """The tokenizer or processor that `encoder` is or calls, as `lambda text: tokenizer(text)` does, or None."""
    candidates = [encoder, getattr(encoder, "__self__", None)]
    if isinstance(encoder, functools.partial):
        candidates += [holder_of_tokenizer(encoder.func), *encoder.args, *encoder.keywords.values()]
    elif inspect.isfunction(encoder):
        candidates += _named_values(encoder)
    return next((each for each in candidates if _is_tokenizer(tokenizer_of(each))), None)


def tokenizer_of(holder: Any) -> Any:
    """A Transformers processor's tokenizer. Anything else stands for itself."""
    return getattr(holder, "tokenizer", holder) if hasattr(holder, "feature_extractor") else holder


def unknown_id(encoder: Any) -> int | None:
    """The id of `<unk>`, for Transformers and SentencePiece."""
    tokenizer = tokenizer_of(holder_of_tokenizer(encoder))
    if hasattr(tokenizer, "unk_id"):
        return int(tokenizer.unk_id())
    unknown: int | None = getattr(tokenizer, "unk_token_id", None)
    # Tokenizers of bytes, such as Whisper's, know every text, and give this name to their end token.
    return None if unknown == getattr(tokenizer, "eos_token_id", None) else unknown


def _is_tokenizer(value: Any) -> bool:
    if inspect.isclass(value) or inspect.ismodule(value):
        return False
    return hasattr(value, "unk_token_id") or callable(getattr(value, "unk_id", None))


def _named_values(function: Any) -> list[Any]:
    try:
        names = inspect.getclosurevars(function)
    except ValueError:  # It names a variable that has no value yet.
        return []
    return [*names.nonlocals.values(), *names.globals.values()]
