"""Windows of notes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.corpus.corpus import CorpusLike, clips_of, one_split
from wavefeed.dsp.buffers import Buffers
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.engine.job import Batch, Job
from wavefeed.errors import OptionError, WavefeedError, argument, warn
from wavefeed.fields.audio import Audio
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.choosers.note_runs import NoteRuns, NoteSelection
from wavefeed.fields.choosers.note_windows import CountedWindows, TimedWindows
from wavefeed.fields.field import Field
from wavefeed.fields.notes import NoteArrays
from wavefeed.fields.padding import Padding
from wavefeed.media.midi.piece import pedal_threshold
from wavefeed.media.midi.timing import GROUPS, NOTE_KEYS
from wavefeed.sampling.keys import Dice
from wavefeed.tasks import presets
from wavefeed.tasks.binding import Binding
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.presets import ColumnChoice
from wavefeed.tasks.released import scoped
from wavefeed.text.note_tokens import NoteTokenizer

_KEYS = (*NOTE_KEYS, "start_time", "first_note", "last_note", "ids", "repeat", "tokens", "token_lengths")
_COUNTED_TOGETHER = 256


class TooFewNotesError(WavefeedError):
    """No window fits."""


class Notes(Examples):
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

    _has_durations = False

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
        length = checks.optional_whole("length", length)
        step = checks.optional_whole("step", step)
        seconds = checks.optional_number("seconds", seconds, 1e-3)
        hop_seconds = checks.optional_number("hop_seconds", hop_seconds, 1e-3)
        if (length or step) if seconds else hop_seconds:
            raise OptionError("seconds", "and hop_seconds replace length and step. Give one pair or the other.")
        length, step = length or 64, step or 16
        checks.choice("placement", placement, ("random", "grid"))
        selection = NoteSelection(max_pause, pedal_threshold(sustain), programs, drums)
        token_pad = checks.whole("token_pad", token_pad, -(2**63))
        chain = ParsedEffects(augment, ["notes"], "this task has no audio")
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
        self._windows = windows = (
            TimedWindows(runs, seconds, hop_seconds or seconds, placement)
            if seconds
            else CountedWindows(runs, length, step, placement)
        )
        unused = len(clips) - len(np.unique(runs.rows[windows.windows.counts > 0]))
        extra_keys = [key for name, keys in GROUPS.items() for key in (name, *keys)] if seconds or timing else []
        self._columns = presets.column_fields(Audio(), columns, [*_KEYS, *extra_keys])
        fields = {"": scoped(Field(NoteArrays, windows, chain, tokenizer)), **self._columns}
        self._bind(Catalogue(clips), Binding(fields, {"": Padding(token_pad)}), windows)
        self.left_out = {"too few notes": unused} if unused else {}
        if unused == len(clips) and seconds:
            raise TooFewNotesError("No piece has any notes left. Check programs and drums.")
        if unused == len(clips):
            raise TooFewNotesError(
                f"No piece has {length} notes without a pause; the most is {runs.sizes.max(initial=0)}. "
                "Lower length, or check programs and drums."
            )
        if unused:
            warn("Left out %d of %d pieces, which have too few notes.", unused, len(clips))
        self._settings = {  # The options that decide the notes of each window.
            **windows.settings(),
            "max_pause": selection.max_pause,
            "placement": placement,
            "sustain": selection.pedal_threshold,
            "programs": selection.programs,
            "drums": selection.drums,
            "augment": chain.fingerprint(),
        } | ({"timing": True} if timing else {})
        self._described = {
            "task": "notes",
            "corpus": clips.digest(),
            "windows": len(self),
            **self._settings,
            "tokenizer": _fingerprint_of(tokenizer),
            "token_pad": token_pad,
            "columns": presets.columns_fingerprint(columns),
        }

    def _formatted(self, batch: Batch, job: Job) -> Batch:
        return presets.last(batch, *self._columns, *(["tokens", "token_lengths"] if "tokens" in batch else []))

    def _most_tokens(self) -> Integers:
        """Every window is tokenised once. Where they vary by pass, each gets its run's most and a margin."""
        if self.tokenizer is None:
            raise OptionError("batch_tokens", "needs tokens. Give Notes a tokenizer.")
        lengths = []
        for uses in np.array_split(np.arange(len(self)), len(self) // _COUNTED_TOGETHER + 1):
            job = Job(Dice((0, 0), uses, 0.0), np.zeros(len(uses), bool), self._numbering, Buffers())
            lengths.append(self._graph.outputs[""].values(job)["token_lengths"])
        counts = np.concatenate(lengths).clip(1)
        if self._windows.placement == "grid" and not self._graph.outputs[""].chains[0].steps():
            return np.asarray(counts)
        runs, _ = self._windows.windows.locate(np.arange(len(self)))
        most = np.zeros(runs.max() + 1, np.int64)
        np.maximum.at(most, runs, counts)
        means = np.bincount(runs, counts) / np.bincount(runs).clip(1)
        return np.asarray(most[runs] + np.ceil(2 * np.std(counts - means[runs])), np.int64)

    def _longest_seconds(self) -> Reals:
        raise WavefeedError("Windows of notes have no set duration. Give the loader batch_size, not batch_seconds.")


def _fingerprint_of(tokenizer: Any) -> Any:
    if isinstance(tokenizer, NoteTokenizer):
        return dict(vars(tokenizer))
    return None if tokenizer is None else checks.qualified_name(tokenizer)
