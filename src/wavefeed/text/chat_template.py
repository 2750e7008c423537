"""A Transformers tokenizer's chat template, and which of its tokens are the assistant's."""

import hashlib
import re
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers
from wavefeed.errors import OptionError
from wavefeed.system.forking import lock_of
from wavefeed.text.tokenizers import tokenizer_of

_BEGIN, _END = "\ufdd0", "\ufdd1"  # Unicode keeps these for a program's own use, so no text has them.


class Rendered(NamedTuple):
    """`answers` has where each starts and ends in the text, one after the other."""

    text: str
    answers: list[int]


class Encoded(NamedTuple):
    ids: Integers
    is_answer: Flags


class ChatTemplate:
    """An answer is what the assistant says, with the special token that ends its turn.

    Args:
        holder: A tokenizer or a processor.
        mark: What stands for an audio in the messages.
    """

    def __init__(self, holder: Any, mark: str, audio_token: str | None, *, has_audio: bool) -> None:
        self._tokenizer = tokenizer_of(holder)
        self._mark = mark
        self._template = getattr(holder, "chat_template", None) or getattr(self._tokenizer, "chat_template", None)
        if not self._template or not getattr(self._tokenizer, "is_fast", False):
            raise OptionError("tokenizer", "must be a fast tokenizer of Transformers with a chat_template. Set one.")
        self._audio_token = audio_token or getattr(holder, "audio_token", None) or mark
        specials = self._tokenizer.get_added_vocab()
        self.audio_id: int = specials.get(self._audio_token, -1)
        if has_audio and self.audio_id < 0:
            raise OptionError(
                "audio_token",
                f"{self._audio_token!r} is not a token of its own. Name the model's, or add it with "
                "tokenizer.add_tokens and resize the model's embeddings.",
            )
        self.pad_id: int = self._tokenizer.pad_token_id or 0
        self.fingerprint = hashlib.blake2b(repr((self._template, len(self._tokenizer))).encode()).hexdigest()[:16]
        ends = sorted(specials.keys() - {self._audio_token}, key=len, reverse=True)
        self._turn_end = re.compile(rf"(\s*(?:{'|'.join(map(re.escape, ends))}))?")
        self._takes_parts = has_audio and self._writes_audio()

    def rendered(self, messages: list[dict[str, str]]) -> Rendered:
        """Raises ValueError. Answers are found by marks around them, since a template may rewrite earlier turns."""
        if not any(message["role"] == "assistant" for message in messages):
            return Rendered(self._text(messages, add_generation_prompt=True), [])
        text, marked = self._text(messages), self._text(list(map(_marked, messages)))
        pieces = re.split(f"[{_BEGIN}{_END}]", marked)
        if "".join(pieces) != text or len(pieces) < 3 or len(pieces) % 2 == 0:
            raise ValueError("has an answer that the chat template rewrites, so that it cannot be found. Simplify it.")
        answers = np.cumsum([len(piece) for piece in pieces[:-1]]).tolist()
        answers[1::2] = [found.end() for end in answers[1::2] if (found := self._turn_end.match(text, end))]
        return Rendered(text, answers)

    def encoded(self, texts: list[Rendered]) -> list[Encoded]:
        with lock_of(self._tokenizer):
            found = self._tokenizer(
                [each.text for each in texts], add_special_tokens=False, return_offsets_mapping=True
            )
        results = []
        for (_, answers), ids, offsets in zip(texts, found["input_ids"], found["offset_mapping"], strict=True):
            ends = [end for _, end in offsets]  # A token may begin with the space before an answer.
            results.append(Encoded(np.array(ids, np.int64), np.searchsorted(answers, ends) % 2 == 1))
        return results

    def _writes_audio(self) -> bool:
        """Whether the template puts audio parts into words of its own, as Qwen2-Audio's does."""
        self._takes_parts = True
        try:
            return self._text([{"role": "user", "content": self._mark}]).count(self._audio_token) == 1
        except ValueError:
            return False

    def _text(self, messages: list[dict[str, str]], **options: bool) -> str:
        given = [message | {"content": self._content(message["content"])} for message in messages]
        try:
            return str(
                self._tokenizer.apply_chat_template(given, chat_template=self._template, tokenize=False, **options)
            )
        except Exception as error:  # A template may raise anything.
            raise ValueError(f"does not suit the chat template ({error}). Correct its messages.") from error

    def _content(self, text: str) -> Any:
        if not self._takes_parts or self._mark not in text:
            return text.replace(self._mark, self._audio_token)
        pieces = filter(None, re.split(f"({re.escape(self._mark)})", text))
        audio = {"type": "audio", "audio": "", "audio_url": ""}
        return [audio if piece == self._mark else {"type": "text", "text": piece} for piece in pieces]


def _marked(message: dict[str, str]) -> dict[str, str]:
    """The marks lie inside the spaces that a template may trim."""
    if message["role"] != "assistant":
        return message
    content = message["content"]
    before = len(content) - len(content.lstrip())
    after = max(len(content.rstrip()), len(content) - len(content.lstrip()))
    return message | {"content": f"{content[:before]}{_BEGIN}{content[before:after]}{_END}{content[after:]}"}
