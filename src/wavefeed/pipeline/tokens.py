"""Transcripts and notes as token ids."""

import array
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Flags, Integers
from wavefeed.errors import OptionError, Problem, WavefeedError
from wavefeed.media.midi.timing import window_of
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.job import BadExamplesError, Batch, Job
from wavefeed.pipeline.model_formats import WHISPER_MOST_LABELS, whisper_start_ids
from wavefeed.sampling.keys import seeded, takes_rng
from wavefeed.stores.clips import Clips
from wavefeed.system.forking import lock_of
from wavefeed.text.note_tokens import NoteTokenizer
from wavefeed.text.text import Text
from wavefeed.text.tokenizers import tokenizer_of

TextChoice = str | Sequence[str] | Text | Callable[..., Any]

_KEPT_BYTES = 256 << 20
_ENTRY_BYTES = 128  # What Python adds to each kept row.
_ID_BYTES = 4
_MOST_DRAWS = 8


class Tokens:
    """A transcript's ids are made when first needed and then kept, unless the tokenizer takes an `rng`."""

    def __init__(self, clips: Clips, choice: TextChoice) -> None:
        self.encoder = tokenizer_of(choice) if isinstance(choice, Text) or callable(choice) else Text(choice)
        if "text" not in clips.names:
            raise WavefeedError("The corpus has no transcripts. Open its manifest, or set text=None for audio alone.")
        self._clips, self._is_seeded = clips, takes_rng(self.encoder)
        self.texts, self._ids, self._paths = map(clips.column, ("text", "id", "path"))
        if (row := self.texts.first_missing()) is not None:
            raise WavefeedError(f"{self._paths[row]}: has no transcript. Filter such clips out, or set text=None.")
        if not (pa.types.is_string(self.texts.type) or pa.types.is_large_string(self.texts.type)):
            raise OptionError("text", f"column holds {self.texts.type}. Make it strings, or set text=None.", "The")
        self._kept: dict[int, bytes] = {}
        self._room_bytes = _KEPT_BYTES

    def fingerprint(self) -> Any:
        return self.encoder._fingerprint() if isinstance(self.encoder, Text) else checks.qualified_name(self.encoder)

    def blank(self) -> Flags:
        return self.texts.numpy(
            lambda texts: pc.or_(pc.utf8_is_space(texts), pc.equal(pc.binary_length(texts), 0)).fill_null(True)
        )

    def select(self, rows: Integers) -> "Tokens":
        selected = Tokens(self._clips.select(rows), self.encoder)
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

    def beyond_whisper(self) -> Flags:
        """Which transcripts give more labels than Whisper takes."""
        is_beyond, start_ids = np.zeros(len(self.texts), bool), whisper_start_ids(self.encoder)
        rows = np.arange(len(self.texts))
        if hasattr(self.encoder, "prefix_tokens"):  # Its own tokenizer: a token for each byte at most, and a few more.
            sizes = self.texts.numpy(lambda texts: pc.binary_length(texts).fill_null(0))
            rows = rows[sizes + len(self.encoder.prefix_tokens) + 1 > WHISPER_MOST_LABELS]
        for row in rows.tolist():
            ids = self.ids_of(row)
            is_beyond[row] = len(ids) > WHISPER_MOST_LABELS and len(ids) - (ids[0] in start_ids) > WHISPER_MOST_LABELS
        return is_beyond

    def batch(self, job: Job, options: ClipOptions) -> Batch:
        """Tacotron 2's sorting by token count is done here, on the job, so that no audio has to be moved."""
        rows = job.examples.tolist()
        if self._is_seeded:
            keys = job.dice.keys("text").tolist()
            most = options.max_tokens or (WHISPER_MOST_LABELS if options.collate == "whisper" else math.inf)
            limit = min(most, (job.batch_tokens or math.inf) / len(rows))
            encoded = [self._drawn(row, key, limit) for row, key in zip(rows, keys, strict=True)]
        else:
            encoded = [ids or self._encode(row) for row, ids in zip(rows, map(self._kept.get, rows), strict=True)]
        if not all(encoded):
            raise BadExamplesError({row: self._problem(row) for row, ids in zip(rows, encoded, strict=True) if not ids})
        ids, counts = _padded(encoded, options.max_tokens if options.fixed_size else None, options.token_pad)
        if options.collate == "tacotron2" and not options.fixed_size:
            job.reorder(order := np.argsort(-counts, kind="stable"))
            ids, counts = ids[order], counts[order]
        texts = self.texts.take(job.examples).to_pylist()
        job.lap("text")
        return {"text": texts, "tokens": ids, "token_lengths": counts}

    def _problem(self, row: int) -> Problem:
        cause = f"has the text {self.texts[row]!r:.60}, which gives no tokens. Use another alphabet."
        return Problem(self._paths[row], None, cause, self._ids[row])

    def _drawn(self, row: int, key: int, max_tokens: float) -> bytes:
        """A draw that is too long is made again. The last resort is the fixed draw by which the clip was let in."""
        draws = (self._encode(row, key + attempt) for attempt in range(_MOST_DRAWS))
        fitting = (ids for ids in draws if len(ids) <= _ID_BYTES * max_tokens)
        return next(fitting, b"") or self._encode(row)

    def _encode(self, row: int, key: int = 0) -> bytes:
        with lock_of(self.encoder):
            if row in self._kept:
                return self._kept[row]
            text, encode = self.texts[row], self.encoder.encode if isinstance(self.encoder, Text) else self.encoder
            try:
                result = seeded(encode, key if self._is_seeded else None)(text)
            except Exception as error:
                error.add_note(f"This was the text of clip {self._ids[row]}: {text!r:.80}")
                raise
            encoded = _as_bytes(result, f"the text of clip {self._ids[row]}")
            if self._room_bytes > 0 and not self._is_seeded:
                self._room_bytes -= len(encoded) + _ENTRY_BYTES
                self._kept[row] = encoded
            return encoded


def note_tokens(tokenizer: Any, notes: Batch, names: list[str], pad: int, job: Job) -> Batch:
    if isinstance(tokenizer, NoteTokenizer):
        ids, counts = tokenizer._padded(notes, pad)
    else:
        keys, encoded = job.dice.keys("tokens").tolist() if takes_rng(tokenizer) else [None] * len(names), []
        for row, name in enumerate(names):
            with lock_of(tokenizer):
                result = seeded(tokenizer, keys[row])({key: each.copy() for key, each in window_of(notes, row).items()})
            encoded.append(_as_bytes(result, f"a window of {name}"))
        ids, counts = _padded(encoded, None, pad)
    job.lap("tokens")
    return {"tokens": ids, "token_lengths": counts}


def _as_bytes(result: Any, what: str) -> bytes:
    try:
        ids = result["input_ids"] if isinstance(result, Mapping) else result
        return array.array("i", list(ids) if isinstance(ids, bytes) else ids).tobytes()
    except (TypeError, KeyError, OverflowError) as error:
        raise WavefeedError(
            f"The tokenizer turned {what} into {result!r:.80}. "
            "It must return a flat list of integer ids, or a mapping with such a list as input_ids."
        ) from error


def _padded(encoded: list[bytes], width: int | None, pad: int) -> tuple[Integers, Integers]:
    counts = np.fromiter(map(len, encoded), np.int64) // _ID_BYTES
    tokens = np.full((len(encoded), int(counts.max()) if width is None else width), pad, np.int64)
    tokens[np.arange(tokens.shape[1]) < counts[:, None]] = np.frombuffer(b"".join(encoded), np.int32)
    return tokens, counts
