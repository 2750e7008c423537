"""A column of text as token ids."""

import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Flags, Integers
from wavefeed.errors import OptionError, Problem, WavefeedError
from wavefeed.sampling.keys import Dice, seeded, takes_rng
from wavefeed.stores.clips import Clips
from wavefeed.system.forking import lock_of
from wavefeed.text.text import Text
from wavefeed.text.tokenizers import tokenizer_of

TextChoice = str | Sequence[str] | Text | Callable[..., Any]

_KEPT_BYTES = 256 << 20
_ENTRY_BYTES = 128  # What Python adds to each kept row.
_ID_BYTES = 4
_MOST_DRAWS = 8


def encoder_of(choice: TextChoice) -> Any:
    return tokenizer_of(choice) if isinstance(choice, Text) or callable(choice) else Text(choice)


def fingerprint_of(encoder: Any) -> Any:
    return encoder._fingerprint() if isinstance(encoder, Text) else checks.qualified_name(encoder)


class Transcripts:
    """A text's ids are made when first needed and then kept, unless the encoder takes an `rng`."""

    def __init__(self, clips: Clips, encoder: Any, column: str) -> None:
        if column == "text" and column not in clips.names:
            raise WavefeedError("The corpus has no transcripts. Open its manifest, or set text=None for audio alone.")
        self.encoder = encoder
        self._clips = clips
        self._column = column
        self._is_seeded = takes_rng(encoder)
        self.texts, self._ids, self._paths = map(clips.column, (column, "id", "path"))
        if (row := self.texts.first_missing()) is not None:
            what = "transcript" if column == "text" else column
            raise WavefeedError(f"{self._paths[row]}: has no {what}. Filter such clips out, or set text=None.")
        if not (pa.types.is_string(self.texts.type) or pa.types.is_large_string(self.texts.type)):
            raise OptionError(column, f"column holds {self.texts.type}. Make it strings, or set text=None.", "The")
        self._kept: dict[int, bytes] = {}
        self._room_bytes = _KEPT_BYTES

    def blank(self) -> Flags:
        return self.texts.numpy(
            lambda texts: pc.or_(pc.utf8_is_space(texts), pc.equal(pc.binary_length(texts), 0)).fill_null(True)
        )

    def select(self, rows: Integers) -> "Transcripts":
        selected = Transcripts(self._clips.select(rows), self.encoder, self._column)
        if self._kept:
            selected._kept = {new: self._kept[old] for new, old in enumerate(rows.tolist()) if old in self._kept}
            selected._room_bytes = self._room_bytes
        return selected

    def counts(self) -> Integers:
        """Of every transcript. A seeded tokenizer's are those of one fixed draw."""
        return np.array([len(self._encode(row)) // _ID_BYTES for row in range(len(self.texts))])

    def ids_of(self, row: int) -> Integers:
        return np.frombuffer(self._encode(row), np.int32).astype(np.int64)

    def describe(self, row: int) -> str:
        return f"clip {self._ids[row]} ({self._paths[row]})"

    def longer_than(self, most: int) -> Flags:
        """Which texts give more tokens than that."""
        rows = np.arange(len(self.texts))
        if hasattr(self.encoder, "prefix_tokens"):  # Whisper's gives a token for each byte at most, and a few more.
            sizes = self.texts.numpy(lambda texts: pc.binary_length(texts).fill_null(0))
            rows = rows[sizes + len(self.encoder.prefix_tokens) + 1 > most]
        is_longer = np.zeros(len(self.texts), bool)
        is_longer[rows] = [len(self._encode(row)) > most * _ID_BYTES for row in rows.tolist()]
        return is_longer

    def encoded(self, rows: Integers, dice: Dice, most: float) -> list[bytes]:
        """The ids of these rows. Seeded ones have at most `most`, as far as any draw does."""
        if self._is_seeded:
            return [self._drawn(*pair, most) for pair in zip(rows.tolist(), dice.keys("text").tolist(), strict=True)]
        kept = map(self._kept.get, rows.tolist())
        return [ids or self._encode(row) for row, ids in zip(rows.tolist(), kept, strict=True)]

    def of_texts(self, texts: list[str], rows: Integers, dice: Dice) -> list[bytes]:
        """The ids of other texts, which begin with those of these rows."""
        with lock_of(self.encoder):
            return list(map(self._of_text, texts, rows.tolist(), dice.keys("text").tolist()))

    def problem(self, row: int) -> Problem:
        cause = f"has the text {self.texts[row]!r:.60}, which gives no tokens. Use another alphabet."
        return Problem(self._paths[row], None, cause, self._ids[row])

    def _drawn(self, row: int, key: int, max_tokens: float) -> bytes:
        """A draw that is too long is made again. The last resort is the fixed draw by which the clip was let in."""
        draws = (self._encode(row, key + attempt) for attempt in range(_MOST_DRAWS))
        fitting = (ids for ids in draws if len(ids) <= _ID_BYTES * max_tokens)
        return next(fitting, b"") or self._encode(row)

    def _of_text(self, text: str, row: int, key: int) -> bytes:
        encode = self.encoder.encode if isinstance(self.encoder, Text) else self.encoder
        try:
            result = seeded(encode, key if self._is_seeded else None)(text)
        except Exception as error:
            error.add_note(f"This was the text of clip {self._ids[row]}: {text!r:.80}")
            raise
        return as_bytes(result, f"the text of clip {self._ids[row]}")

    def _encode(self, row: int, key: int = 0) -> bytes:
        with lock_of(self.encoder):
            if row in self._kept:
                return self._kept[row]
            encoded = self._of_text(self.texts[row], row, key)
            if self._room_bytes > 0 and not self._is_seeded:
                self._room_bytes -= len(encoded) + _ENTRY_BYTES
                self._kept[row] = encoded
            return encoded


def as_bytes(result: Any, what: str) -> bytes:
    try:
        ids = result["input_ids"] if isinstance(result, Mapping) else result
        return array.array("i", list(ids) if isinstance(ids, bytes) else ids).tobytes()
    except (TypeError, KeyError, OverflowError) as error:
        raise WavefeedError(
            f"The tokenizer turned {what} into {result!r:.80}. "
            "It must return a flat list of integer ids, or a mapping with such a list as input_ids."
        ) from error


def joined_ids(encoded: list[bytes]) -> tuple[Integers, Integers]:
    """The ids end to end, and how many each row has."""
    counts = np.fromiter(map(len, encoded), np.int64) // _ID_BYTES
    return np.frombuffer(b"".join(encoded), np.int32).astype(np.int64), counts
