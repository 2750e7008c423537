"""Windows of a fixed number of notes."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.augment.chain import Chain, Specs
from wavefeed.augment.notes import END, FIELDS, PITCH, PROGRAM, START, VELOCITY
from wavefeed.corpus.corpus import CorpusLike, clips_of, one_split
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.media.midi.piece import pedal_threshold
from wavefeed.parallel.threads import lock_of
from wavefeed.sampling.keys import permuted_each
from wavefeed.sampling.order import Order
from wavefeed.sampling.windows import Windows, window_counts
from wavefeed.tasks.columns import ColumnChoice, Columns
from wavefeed.tasks.note_parts import Parts, convert
from wavefeed.tasks.task import Batch, Job, Task, Units, effect_stage, run_stages
from wavefeed.tasks.tokens import padded_ids, token_bytes
from wavefeed.text.note_tokens import NoteTokenizer

NOTE_KEYS = ("pitch", "velocity", "program", "start", "end", "duration", "is_drum")
_KEYS = (*NOTE_KEYS, "start_time", "first_note", "last_note", "ids", "repeat", "tokens", "token_lengths")


class Notes(Task):
    """Windows of `length` notes that span no pause, each from time 0. docs/notes.md lists the batch's keys.

    Args:
        corpus: A corpus of MIDI files or note lists, a path, or a list of them.
        step: A run of n notes gives 1 + (n − length) // step windows.
        max_pause: A longer silence, in seconds, ends a run. None never does.
        placement: `random` draws different starts anew in each pass; `grid` puts them `step` notes apart.
        sustain: Whether the pedal lengthens notes, or the value from which it counts as down. True means 64.
        programs: Keep only these General MIDI programs, from 0. Drums are not affected.
        drums: Whether to keep drums.
        augment: Effects on notes.
        tokenizer: `default`, a `NoteTokenizer`, or any callable from a dict of one window's arrays to ids.
        token_pad: The padding of `tokens`.
        columns: Table columns to copy into the batch.

    Attributes:
        tokenizer: The one in use.
        left_out: How many pieces gave no window.
    """

    _reads_shards = False

    def __init__(
        self,
        corpus: CorpusLike,
        *,
        length: int = 64,
        step: int = 16,
        max_pause: float | None = 4.0,
        placement: str = "random",
        sustain: bool | int = True,
        programs: Sequence[int] | None = None,
        drums: bool = True,
        augment: Specs = (),
        tokenizer: str | NoteTokenizer | Callable[[dict[str, Any]], Any] | None = None,
        token_pad: int = 0,
        columns: ColumnChoice = (),
    ) -> None:
        self._length, self._step = checks.whole("length", length), checks.whole("step", step)
        self._max_pause = checks.optional_number("max_pause", max_pause, 0)
        self._placement, self._threshold = (
            checks.choice("placement", placement, ("random", "grid")),
            pedal_threshold(sustain),
        )
        listed = programs if np.iterable(programs) and not isinstance(programs, str) else [programs]
        self._programs = (
            None
            if programs is None
            else sorted(
                {int(checks.number("A program", checks.whole("A program", each, 0), 0, 127)) for each in listed}
            )
        )
        self._drums, self._token_pad = checks.flag("drums", drums), checks.whole("token_pad", token_pad, -(2**63))
        self._chain = Chain(augment, ["notes"], "this task has no audio")
        is_own = (
            tokenizer is None
            or isinstance(tokenizer, NoteTokenizer)
            or (callable(tokenizer) and not isinstance(tokenizer, type))
        )
        self.tokenizer: Any = (
            tokenizer if is_own else checks.choice("tokenizer", tokenizer, ["default"]) and NoteTokenizer()
        )
        self._seconds_type: Any = np.float32

        self._clips = clips_of(one_split(corpus))
        table = self._clips.table
        if len(table) == 0 or not self._clips.holds_notes().all():
            found = (
                f"{table['path'][self._clips.holds_notes().argmin()]}: holds no notes"
                if len(table)
                else "The corpus is empty"
            )
            raise WavefeedError(f'{found}. Open MIDI files; among audio, ask for them with layout="midi".')
        self._parts = Parts.of(
            self._clips, self._threshold, self._wanted, math.inf if self._max_pause is None else self._max_pause
        )
        self._windows = Windows(window_counts(self._parts.sizes, self._length, self._step))
        self._ids = np.array(table["id"].to_pylist(), object)
        self._columns = Columns(self._clips, columns, _KEYS)
        unused = len(table) - len(np.unique(self._parts.rows[self._windows.counts > 0]))
        self.left_out = {"too few notes": unused} if unused else {}
        if unused == len(table):
            raise TooFewNotesError(
                f"No piece has {self._length} notes without a pause; the most is {self._parts.sizes.max(initial=0)}. "
                "Lower length, or check programs and drums."
            )
        if unused:
            logging.getLogger("wavefeed").warning(
                "Left out %d of %d pieces, which have too few notes.", unused, len(table)
            )

    def __len__(self) -> int:
        return self._windows.total

    def _arranged(self, order_of: Callable[[Units], Order]) -> tuple[Task, Units]:
        return self, Units(self._parts.rows, self._windows)

    def _previewed(self, *, effects: bool) -> Task:
        task = copy.copy(self)
        task._chain = self._chain if effects else self._chain.muted()
        return task

    def _wanted(self, notes: Any) -> Flags:
        return np.where(
            notes["is_drum"], self._drums, self._programs is None or np.isin(notes["program"], self._programs)
        )

    def _make(self, job: Job) -> Batch:
        job.device = None  # Too little work to be worth a launch.
        parts, places = self._windows.locate(job.examples)
        if self._placement == "grid":
            offsets = places * self._step
        else:
            uses = parts + len(self._parts.sizes) * (job.dice.examples // len(self))
            keys = replace(job.dice, examples=uses).keys("starts")
            offsets = permuted_each(keys, self._parts.sizes[parts] - self._length + 1, places)
        firsts, rows = self._parts.firsts[parts] + offsets, self._parts.rows[parts]
        values = job.buffers.take("notes", (len(rows), len(FIELDS), self._length), np.float64)
        self._parts.cut(firsts, values)
        numbers = self._parts.notes["number"]
        origins = {
            "start_time": self._parts.notes["start"][firsts],
            "first_note": numbers[firsts].astype(np.int64),
            "last_note": numbers[firsts + self._length - 1].astype(np.int64),
        }
        for place, notes in enumerate(job.explanation or ()):
            notes |= {"id": self._ids[rows[place]], "path": self._clips.table["path"][rows[place]].as_py()}
            notes |= {name: each[place].item() for name, each in (origins | {"repeat": job.repeat}).items()}
        job.lap("read")
        if steps := self._chain.steps("notes"):
            windows = Rows(values, np.full(len(rows), self._length), 1.0, job.buffers)
            values = self._tidied(run_stages(list(map(effect_stage, steps)), windows, job))
        batch = self._arrays(values, job) | origins
        job.tally.true_steps = job.tally.padded_steps = len(rows) * self._length
        job.tally.audio_seconds = float(values[:, END, -1].sum())
        batch |= {"ids": self._ids[rows].tolist(), "repeat": job.repeat, **self._columns.of(rows)}
        job.lap("collate")
        if self.tokenizer is not None:
            batch["tokens"], batch["token_lengths"] = self._tokens(batch, values)
            job.lap("tokens")
        return batch

    def _tidied(self, windows: Rows) -> Reals:
        """Whatever the effects did, notes are valid, in order, and start at time 0."""
        values = windows.values
        if (windows.lengths != self._length).any():
            raise WavefeedError(f"An effect changed the number of notes. Each window must keep its {self._length}.")
        if (np.diff(values[:, START]) < 0).any():
            values = np.take_along_axis(values, values[:, START].argsort(kind="stable")[:, None], axis=2)
        for field in (PITCH, VELOCITY, PROGRAM):
            values[:, field] = np.rint(values[:, field]).clip(0, 127)
        values[:, END] = np.maximum(values[:, START], values[:, END])
        values[:, START : END + 1] -= values[:, START, None, :1].copy()
        return np.ascontiguousarray(values)

    def _arrays(self, values: Reals, job: Job) -> Batch:
        shape = (3, len(values), self._length)
        wholes, seconds = (
            job.buffers.take("wholes", shape, np.int64),
            job.buffers.take("seconds", shape, self._seconds_type),
        )
        drums = np.empty(shape[1:], bool)
        convert(values, wholes, seconds, drums)
        return dict(zip(NOTE_KEYS, (*wholes, *seconds, drums), strict=True))

    def _tokens(self, batch: Batch, values: Reals) -> tuple[Integers, Integers]:
        exact = {"start": values[:, START], "end": values[:, END], "duration": values[:, END] - values[:, START]}
        notes = {name: batch[name] for name in NOTE_KEYS} | exact
        if isinstance(self.tokenizer, NoteTokenizer):
            return self.tokenizer._padded(notes, self._token_pad)
        encoded = []
        for row, name in enumerate(batch["ids"]):
            with lock_of(self.tokenizer):
                result = self.tokenizer({key: each[row].copy() for key, each in notes.items()})
            encoded.append(token_bytes(result, f"a window of {name}"))
        return padded_ids(encoded, None, self._token_pad)

    def _longest_seconds(self) -> Reals:
        raise WavefeedError("Windows of notes have no set duration. Give the loader batch_size, not batch_seconds.")

    def _describe(self, example: int) -> str:
        return f"Window {example}"

    def _scheduled(self) -> list[str]:
        return self._chain.scheduled()

    def _fingerprint(self) -> dict[str, Any]:
        is_own = isinstance(self.tokenizer, NoteTokenizer | None)
        return {
            "task": "notes",
            "corpus": self._clips.digest(),
            "windows": len(self),
            "length": self._length,
            "step": self._step,
            "max_pause": self._max_pause,
            "placement": self._placement,
            "sustain": self._threshold,
            "programs": self._programs,
            "drums": self._drums,
            "augment": self._chain.fingerprint(),
            "tokenizer": (None if self.tokenizer is None else dict(vars(self.tokenizer)))
            if is_own
            else checks.qualified_name(self.tokenizer),
            "token_pad": self._token_pad,
            "columns": self._columns.fingerprint,
        }


class TooFewNotesError(WavefeedError):
    """No window fits."""
