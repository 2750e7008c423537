"""Chat messages with audio, as Qwen-Audio, Ultravox, NeMo and ShareGPT write them, in one form."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

MESSAGES, AUDIOS, AUDIO_MARK = "messages", "audios", "<|audio|>"
MESSAGE_KEYS, AUDIO_KEYS = (MESSAGES, "conversations", "conversation"), (AUDIOS, "audio")

_ROLES = {"human": "user", "gpt": "assistant", "agent": "assistant", "model": "assistant"}
_KNOWN_ROLES = (
    "system",
    "developer",
    "user",
    "assistant",
    "tool",
    "function",
    "function_call",
    "observation",
    "ipython",
)
_PATH_KEYS = ("audio", "audio_url", "path", "url", "value", "audio_filepath")
_TAG = re.compile(r"<audio>(?:([^<>]+)</audio>)?|<\|audio\|>")
_NEMO_TYPES = ("text", "audio")


class Conversation(NamedTuple):
    """Each message has a `role`, and a `content` in which AUDIO_MARK stands for each audio.

    Attributes:
        paths: For each mark, the file that the messages name, or None. A part of one ends in `#t=start,end`.
    """

    messages: list[dict[str, str]]
    paths: list[str | None]


def conversation_of(turns: Any) -> Conversation:
    """Raises ValueError with the cause and its remedy."""
    if not isinstance(turns, list) or not turns or not all(isinstance(turn, Mapping) for turn in turns):
        raise ValueError("has no list of messages. Give each a role and a content.")
    messages: list[dict[str, str]] = []
    paths: list[str | None] = []
    for number, turn in enumerate(turns, 1):
        role = str(turn.get("role") or turn.get("from") or "").strip().lower()
        role = _ROLES.get(role, role)
        is_nemo = turn.get("type") in _NEMO_TYPES
        content = turn.get("value") if turn.get("content") is None else turn["content"]
        if not role or not isinstance(content, str | list):
            raise ValueError(f"has no role or no content in message {number}. Add them.")
        if role not in _KNOWN_ROLES:  # A misspelt assistant would silently get no labels.
            raise ValueError(f"has the role {role!r:.40} in message {number}. Write user, assistant or system.")
        parts = [turn] if is_nemo else content if isinstance(content, list) else [{"type": "text", "text": content}]
        text = "".join(_texts(parts, paths, number))
        if is_nemo and messages and messages[-1]["role"] == role:  # NeMo writes each part as a turn.
            messages[-1]["content"] += f" {text}"
        else:
            messages.append({"role": role, "content": text})
    return Conversation(messages, paths)


def _texts(parts: list[Any], paths: list[str | None], number: int) -> Iterator[str]:
    """It adds the audios to `paths`."""
    for part in parts:
        part = {"text": part} if isinstance(part, str) else part if isinstance(part, Mapping) else {"type": repr(part)}
        kind = part.get("type") or ("text" if part.get("text") is not None else "audio")
        text = next((part[key] for key in ("text", "value", "content") if isinstance(part.get(key), str)), None)
        if kind == "text" and text is not None:
            paths += [found[1] for found in _TAG.finditer(text)]
            yield _TAG.sub(AUDIO_MARK, text)
        elif kind in ("audio", "audio_url"):
            paths.append(_path_of(part))
            yield AUDIO_MARK
        else:
            raise ValueError(f"has a part of the type {kind!r:.40} in message {number}. Keep only text and audio.")


def _path_of(part: Mapping[str, Any]) -> str | None:
    path = next((part[key] for key in _PATH_KEYS if part.get(key)), None)
    if isinstance(path, Mapping):
        return _path_of(path)
    if path is None:
        return None
    path = str(path).removeprefix("file://")
    start = part.get("offset") or 0
    seconds = part.get("duration")
    if not isinstance(start, int | float) or not isinstance(seconds, int | float | None):
        raise ValueError("has an offset or a duration that is no number. Write seconds, as in 1.5.")
    end = f"{start + seconds:.6f}" if seconds else ""
    return f"{path}#t={start:.6f},{end}" if start or seconds else path
