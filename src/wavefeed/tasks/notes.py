"""Windows of notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.corpus.corpus import CorpusLike, clips_of, one_split
from wavefeed.effects.chain import Chain, Specs
from wavefeed.errors import OptionError, WavefeedError, argument, warn
from wavefeed.limits import MOST_FLOAT32
from wavefeed.media.midi.piece import pedal_threshold
from wavefeed.media.midi.timing import GROUPS, NOTE_KEYS
from wavefeed.pipeline.columns import ColumnChoice, Columns
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.note_runs import NoteRuns, NoteSelection, note_arrays, tidied
from wavefeed.pipeline.note_windows import CountedWindows, NoteWindows, TimedWindows
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.pipeline.runner import Runner, Signal
from wavefeed.pipeline.tokens import note_tokens
from wavefeed.tasks.task import Task
from wavefeed.text.note_tokens import NoteTokenizer

_KEYS = (*NOTE_KEYS, "start_time", "first_note", "last_note", "ids", "repeat", "tokens", "token_lengths")


class TooFewNotesError(WavefeedError):
    """No window fits."""


@dataclass
class NotesPipeline(Pipeline):
    chooser: NoteWindows
    selection: NoteSelection
    tokenizer: Any
    token_pad: int

    def make(self, job: Job) -> Batch:
        (cuts,) = self.chooser.cuts(job.dice)
        rows, origins = self.chooser.runs.read(cuts, job.buffers)
        job.note(lambda at: {"id": self.all_ids[cuts.rows[at]], "path": self.clips.column("path")[cuts.rows[at]]})
        job.note(lambda at: {name: each[at].item() for name, each in (origins | {"repeat": job.repeat}).items()})
        signal = Signal("notes", [cuts], self.chains["notes"].steps())
        runner = Runner.of_notes(job, signal, self.clips, rows).effects("notes")
        if signal.steps:
            job.finite_rows.append(np.abs(runner.rows.values).max(axis=(1, 2)) <= MOST_FLOAT32)
            job.require_finite()
        rows, shift_seconds = tidied(runner.rows, cuts.counts) if signal.steps else (runner.rows, 0.0)
        extra: Batch = {"note_lengths": cuts.counts} if isinstance(self.chooser, TimedWindows) else {}
        if self.chooser.runs.timings:
            extra |= self.chooser.runs.timing(cuts, origins["start_time"], runner.time.scale, shift_seconds)
            extra["midi_track"] = self.chooser.runs.tracks(cuts, runner.rows)
        batch = note_arrays(rows, job, exact=job.request.plain) | extra | origins
        batch |= {"ids": self.all_ids[cuts.rows].tolist(), "repeat": job.repeat, **self.columns.of(cuts.rows)}
        if self.tokenizer is not None:
            job.lap("collate")
            exact = note_arrays(rows, job, exact=True) | extra
            batch |= note_tokens(self.tokenizer, exact, batch["ids"], self.token_pad, job)
        return batch

    def longest_seconds(self) -> Reals:
        raise WavefeedError("Windows of notes have no set duration. Give the loader batch_size, not batch_seconds.")

    def fingerprint(self) -> dict[str, Any]:
        tokenizer = self.tokenizer
        if isinstance(tokenizer, NoteTokenizer):
            tokenizer = dict(vars(tokenizer))
        elif tokenizer is not None:
            tokenizer = checks.qualified_name(tokenizer)
        batching = {"tokenizer": tokenizer, "token_pad": self.token_pad, "columns": self.columns.fingerprint}
        return {"task": "notes", "corpus": self.clips.digest(), "windows": len(self)} | self.settings() | batching

    def settings(self) -> dict[str, Any]:
        """The options that decide the notes of each window."""
        chooser, selection = self.chooser, self.selection
        return {
            **chooser.settings(),
            "max_pause": selection.max_pause,
            "placement": chooser.placement,
            "sustain": selection.pedal_threshold,
            "programs": selection.programs,
            "drums": selection.drums,
            "augment": self.chains["notes"].fingerprint(),
        } | ({"timing": True} if chooser.runs.timings else {})


class Notes(Task[NotesPipeline]):
    """Windows of `length` notes that span no pause, each from time 0. docs/notes.md lists the batch's keys.

    Args:
        corpus: A corpus of MIDI files or note lists, a path, or a list of them.
        length: The notes in a window, 64 by default.
        step: Sets how many windows there are: a run of n notes gives 1 + (n − length) // step. By default 16.
        max_pause: A longer silence, in seconds, divides a piece into runs. With None, each piece is one run.
        placement: `random` draws different starts anew in each pass; `grid` puts them `step` notes apart.
        sustain: Whether the pedal lengthens notes, or the value from which it counts as down. True means 64.
        programs: Keep only these General MIDI programs, from 0. Drums are not affected.
        drums: Whether to keep drums.
        augment: Effects on notes.
        tokenizer: `default`, a `NoteTokenizer`, or any callable from a dict of one window's arrays to ids.
        token_pad: The padding of `tokens`.
        columns: Table columns to copy into the batch.
        seconds: In place of `length`, a window holds the notes that start within this time.
        hop_seconds: In place of `step`, the least time between such windows on the grid. By default `seconds`.
        timing: Also give the piece's tempo, metre, pedals and tracks for each window.

    Attributes:
        tokenizer: The one in use.
        left_out: How many pieces gave no window.
    """

    def __init__(
        self,
        corpus: CorpusLike,
        *,
        length: int | None = None,
        step: int | None = None,
        max_pause: float | None = 4.0,
        placement: str = "random",
        sustain: bool | int = True,
        programs: Sequence[int] | None = None,
        drums: bool = True,
        augment: Specs = (),
        tokenizer: str | NoteTokenizer | Callable[[dict[str, Any]], Any] | None = None,
        token_pad: int = 0,
        columns: ColumnChoice = (),
        seconds: float | None = None,
        hop_seconds: float | None = None,
        timing: bool = False,
    ) -> None:
        length, step = checks.optional_whole("length", length), checks.optional_whole("step", step)
        seconds = checks.optional_number("seconds", seconds, 1e-3)
        hop_seconds = checks.optional_number("hop_seconds", hop_seconds, 1e-3)
        if (length or step) if seconds else hop_seconds:
            raise OptionError("seconds", "and hop_seconds replace length and step. Give one pair or the other.")
        length, step = length or 64, step or 16
        checks.choice("placement", placement, ("random", "grid"))
        selection = NoteSelection(max_pause, pedal_threshold(sustain), programs, drums)
        token_pad = checks.whole("token_pad", token_pad, -(2**63))
        chains = {"notes": Chain(augment, ["notes"], "this task has no audio")}
        is_function = callable(tokenizer) and not isinstance(tokenizer, type)
        if not (is_function or isinstance(tokenizer, NoteTokenizer | None)):
            checks.choice("tokenizer", tokenizer, ["default"])
            tokenizer = NoteTokenizer()
        self.tokenizer: Any = tokenizer

        clips = clips_of(one_split(corpus))
        if len(clips) == 0 or not (are_notes := clips.holds_notes()).all():
            found = f"{clips.table['path'][are_notes.argmin()]}: holds no notes" if clips else "The corpus is empty"
            raise WavefeedError(f"{found}. Open MIDI files; among audio, ask for them: {argument('layout', 'midi')}.")
        runs = NoteRuns.of(clips, selection, timing=checks.flag("timing", timing))
        chooser = (
            TimedWindows(runs, seconds, hop_seconds or seconds, placement)
            if seconds
            else CountedWindows(runs, length, step, placement)
        )
        unused = len(clips) - len(np.unique(runs.rows[chooser.windows.counts > 0]))
        self.left_out = {"too few notes": unused} if unused else {}
        extra_keys = [key for name, keys in GROUPS.items() for key in (name, *keys)] if seconds or timing else []
        copied = Columns(clips, columns, [*_KEYS, *extra_keys])
        self._pipeline = NotesPipeline(clips, chooser, chains, copied, self.left_out, selection, tokenizer, token_pad)
        if unused == len(clips) and seconds:
            raise TooFewNotesError("No piece has any notes left. Check programs and drums.")
        if unused == len(clips):
            raise TooFewNotesError(
                f"No piece has {length} notes without a pause; the most is {runs.sizes.max(initial=0)}. "
                "Lower length, or check programs and drums."
            )
        if unused:
            warn("Left out %d of %d pieces, which have too few notes.", unused, len(clips))
