"""What other libraries' tokenizers tell about themselves, without importing those libraries."""

import functools
import inspect
from typing import Any


def holder_of_tokenizer(encoder: Any) -> Any:
    """The tokenizer or processor that `encoder` is or calls, as `lambda text: tokenizer(text)` does, or None."""
    owner = getattr(encoder, "__self__", encoder)
    candidates = [encoder, owner]
    if isinstance(encoder, functools.partial):
        candidates += [holder_of_tokenizer(encoder.func), *encoder.args, *encoder.keywords.values()]
    elif callable(encoder):
        functions = getattr(encoder, "__func__", encoder), type(encoder).__call__
        for function in filter(inspect.isfunction, functions):
            candidates += _named_values(function, owner)
    return next((each for each in candidates if _is_tokenizer(tokenizer_of(each))), None)


def tokenizer_of(holder: Any) -> Any:
    """A Transformers processor's tokenizer. Anything else stands for itself."""
    return getattr(holder, "tokenizer", holder) if hasattr(holder, "feature_extractor") else holder


def unknown_id(encoder: Any) -> int | None:
    """The id of `<unk>`, for Transformers, Tokenizers and SentencePiece."""
    tokenizer = tokenizer_of(holder_of_tokenizer(encoder))
    if hasattr(tokenizer, "unk_id"):
        return int(tokenizer.unk_id())
    unknown: int | None = getattr(tokenizer, "unk_token_id", None)
    if _is_of_tokenizers(tokenizer):
        unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
    # Tokenizers of bytes, such as Whisper's, know every text, and give this name to their end token.
    return None if unknown == getattr(tokenizer, "eos_token_id", None) else unknown


def _is_tokenizer(value: Any) -> bool:
    if inspect.isclass(value) or inspect.ismodule(value):
        return False
    return hasattr(value, "unk_token_id") or callable(getattr(value, "unk_id", None)) or _is_of_tokenizers(value)


def _is_of_tokenizers(value: Any) -> bool:
    return hasattr(value, "token_to_id") and hasattr(value, "model")


def _named_values(function: Any, owner: Any) -> list[Any]:
    """Its variables and defaults, and those of their attributes that it names, as in `self.processor`."""
    try:
        names = inspect.getclosurevars(function)
    except ValueError:  # It names a variable that has no value yet.
        return []
    values = [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ()), owner]
    attributes = [getattr(value, "__dict__", {}) for value in values]
    return values + [each[name] for each in attributes for name in function.__code__.co_names if name in each]
