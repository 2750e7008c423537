"""Windows of notes, and their tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavefeed.effects.chain import ParsedEffects
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.signal import Signal
from wavefeed.engine.spread import Spread
from wavefeed.engine.time_map import Origin, TimeMap
from wavefeed.fields.choosers.note_runs import note_arrays, tidied
from wavefeed.fields.choosers.note_windows import NoteWindows, TimedWindows
from wavefeed.fields.field import Output, Site
from wavefeed.fields.transcripts import as_bytes, joined_ids
from wavefeed.limits import MOST_FLOAT32
from wavefeed.media.midi.timing import window_of
from wavefeed.sampling.keys import seeded, takes_rng
from wavefeed.system.forking import lock_of
from wavefeed.text.note_tokens import NoteTokenizer


class NoteArrays(Output):
    """Its keys are whole names, so its own is empty. Notes are too little work to be worth a device."""

    follows_time = True

    def __init__(self, site: Site, windows: NoteWindows, chain: ParsedEffects, tokenizer: Any) -> None:
        super().__init__(site)
        self._windows = windows
        self._tokenizer = tokenizer
        self.chains = [chain]

    @property
    def suffixes(self) -> Sequence[str]:
        return []

    def values(self, job: Job) -> Batch:
        windows = self._windows
        steps = self.chains[0].steps()
        cuts = windows.cuts(job.dice)
        rows, places = windows.runs.read(cuts, job.buffers)
        job.lap("read")
        job.note(lambda at: {"path": windows.clips.column("path")[cuts.rows[at]]})
        job.note(lambda at: {name: each[at].item() for name, each in places.items()})
        signal = Signal(job, rows, Spread.of(job), [Origin(self.field, windows.clips, cuts, TimeMap(), 1)])
        signal = signal.taken_on(self.scope, steps, may_upload=False).effects("notes")
        rows = signal.rows
        shift_seconds = np.zeros(len(cuts.rows))
        if steps:
            job.finite_rows.append(np.abs(rows.values).max(axis=(1, 2)) <= MOST_FLOAT32)
            job.require_finite()
            rows, shift_seconds = tidied(rows, cuts.counts)
        extra: Batch = {"note_lengths": cuts.counts} if isinstance(windows, TimedWindows) else {}
        if windows.runs.timings:
            extra |= windows.runs.timing(cuts, places["start_time"], signal.origins[0].time.scale, shift_seconds)
            extra["midi_track"] = windows.runs.tracks(cuts, signal.rows)
        batch = note_arrays(rows, job, exact=job.request.plain) | extra | places
        if self._tokenizer is not None:
            job.lap("collate")
            tokens, lengths = self._tokens(job, note_arrays(rows, job, exact=True) | extra)
            most = job.batch_tokens // len(lengths) if job.batch_tokens else tokens.shape[1]
            batch["tokens"], batch["token_lengths"] = np.ascontiguousarray(tokens[:, :most]), np.minimum(lengths, most)
            job.lap("tokens")
        return batch

    def batch(self, job: Job, key: str) -> Batch:
        return self.values(job)

    def _tokens(self, job: Job, notes: Batch) -> tuple[Any, Any]:
        tokenizer = self._tokenizer
        if isinstance(tokenizer, NoteTokenizer):
            return tokenizer._padded(notes, int(self.padding.value or 0))
        keys = job.dice.keys("tokens").tolist()
        encoded = []
        for row, name in enumerate(job.numbering.ids(job) or ()):
            window = {key: each.copy() for key, each in window_of(notes, row).items()}
            with lock_of(tokenizer):
                result = seeded(tokenizer, keys[row] if takes_rng(tokenizer) else None)(window)
            encoded.append(as_bytes(result, f"a window of {name}"))
        padded = self.padding.filled(*joined_ids(encoded))
        return padded[""], padded["_lengths"]
