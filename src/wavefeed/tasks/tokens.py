"""Transcripts as token ids, computed when first needed and then kept."""

import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Flags, Integers
from wavefeed.errors import Problem, WavefeedError
from wavefeed.parallel.threads import lock_of
from wavefeed.stores.clips import Clips
from wavefeed.text.text import Text

TextChoice = str | Sequence[str] | Text | Callable[[str], Any]

_KEPT_BYTES = 256 << 20
_ENTRY_BYTES = 128  # What Python adds to each kept row.
_ID_BYTES = 4


class Tokens:
    def __init__(self, clips: Clips, choice: TextChoice) -> None:
        self.encoder = choice if isinstance(choice, Text) or callable(choice) else Text(choice)
        if "text" not in clips.names:
            raise WavefeedError("The corpus has no transcripts. Open its manifest, or set text=None for audio alone.")
        self.texts, self._ids, self._paths = map(clips.column, ("text", "id", "path"))
        if (row := self.texts.first_missing()) is not None:
            raise WavefeedError(f"{self._paths[row]}: has no transcript. Filter such clips out, or set text=None.")
        if not (pa.types.is_string(self.texts.type) or pa.types.is_large_string(self.texts.type)):
            raise WavefeedError(f"The text column holds {self.texts.type}. Make it strings, or set text=None.")
        self._kept: dict[int, bytes] = {}
        self._room_bytes = _KEPT_BYTES

    def fingerprint(self) -> Any:
        return self.encoder._fingerprint() if isinstance(self.encoder, Text) else checks.qualified_name(self.encoder)

    def blank(self) -> Flags:
        return self.texts.numpy(
            lambda texts: pc.or_(pc.utf8_is_space(texts), pc.equal(pc.binary_length(texts), 0)).fill_null(True)
        )

    def no_tokens(self, row: int) -> Problem:
        cause = f"has the text {self.texts[row]!r:.60}, which gives no tokens. Use another alphabet."
        return Problem(self._paths[row], None, cause, self._ids[row])

    def counts(self, rows: Integers) -> Integers:
        return np.array([len(self._kept.get(row) or self._encode(row)) for row in rows.tolist()], np.int64) // _ID_BYTES

    def padded(self, rows: Integers, width: int | None, pad: int) -> tuple[Integers, Integers]:
        """Rows × `width` ids, or as wide as the longest, and each row's count."""
        encoded = [ids or self._encode(row) for row, ids in zip(rows, map(self._kept.get, rows.tolist()), strict=True)]
        return padded_ids(encoded, width, pad)

    def _encode(self, row: int) -> bytes:
        with lock_of(self.encoder):
            if row in self._kept:
                return self._kept[row]
            text = self.texts[row]
            try:
                result = self.encoder.encode(text) if isinstance(self.encoder, Text) else self.encoder(text)
            except Exception as error:
                error.add_note(f"This was the text of clip {self._ids[row]}: {text!r:.80}")
                raise
            encoded = token_bytes(result, f"the text of clip {self._ids[row]}")
            if self._room_bytes > 0:
                self._room_bytes -= len(encoded) + _ENTRY_BYTES
                self._kept[int(row)] = encoded
            return encoded


def token_bytes(result: Any, what: str) -> bytes:
    try:
        ids = result["input_ids"] if isinstance(result, Mapping) else result
        return array.array("i", list(ids) if isinstance(ids, bytes) else ids).tobytes()
    except (TypeError, KeyError, OverflowError) as error:
        raise WavefeedError(
            f"The tokenizer turned {what} into {result!r:.80}. "
            "It must return a flat list of integer ids, or a mapping with such a list as input_ids."
        ) from error


def padded_ids(encoded: list[bytes], width: int | None, pad: int) -> tuple[Integers, Integers]:
    counts = np.fromiter(map(len, encoded), np.int64) // _ID_BYTES
    tokens = np.full((len(encoded), int(counts.max()) if width is None else width), pad, np.int64)
    tokens[np.arange(tokens.shape[1]) < counts[:, None]] = np.frombuffer(b"".join(encoded), np.int32)
    return tokens, counts
