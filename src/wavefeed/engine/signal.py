"""Taking rows through their stages: the one place that draws, applies, explains, times, and picks host or device."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.resampler_rows import resampled, resampled_length
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans, spans_of, summed
from wavefeed.effects.chain import Step
from wavefeed.effects.effect import Drawn, Effect, FailedRowError, draws_of, movement_of
from wavefeed.effects.groups import MemberRun
from wavefeed.engine.backends import backend_for
from wavefeed.engine.host import HOST, Host, masked_features
from wavefeed.engine.job import Job
from wavefeed.engine.spread import Scope, Spread
from wavefeed.engine.time_map import Origin, TimeMap
from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import Extractor
from wavefeed.limits import MOST_FLOAT32
from wavefeed.sampling.windows import at_most

_NO_SCOPE = Scope()


@dataclass(slots=True)
class Signal:
    """The waveforms, features or notes of a batch so far. Each stage changes the signal and returns it.

    Stages run on the host up to the last one that needs it, so that one upload is enough.

    Attributes:
        job: None for a single clip, which has no batch to explain, time or upload.
        origins: Where in their clips the rows came from.
        stored: Where the samples lie, for as long as no stage has needed a copy.
        draws: Those of all effects so far.
        is_finished: Whether the rows are computed, known to be finite, and zero beyond their lengths.
        steps: The effects that the field at work has yet to apply, with its `scope`.
        may_upload: Whether all fields that follow can run on the device.
    """

    job: Job | None
    rows: Rows
    spread: Spread
    origins: Sequence[Origin] = ()
    stored: Sequence[Spans] = ()
    backend: Host = HOST
    steps: Sequence[Step] = ()
    scope: Scope = _NO_SCOPE
    may_upload: bool = False
    draws: tuple[tuple[Effect, Drawn], ...] = ()
    is_finished: bool = False
    sample_rate: float = 0.0
    token_counts: Integers | int = 0

    def branch(self) -> "Signal":
        """A signal with rows of its own, which may be changed. These must be computed, or still where they lie."""
        if self.backend is not HOST:
            return replace(self, rows=replace(self.rows, values=self.rows.values.clone()))
        stored = [Spans(part.records.copy(), part.owners) for part in self.stored]
        channels = self.rows.values.shape[1]
        rows = summed(stored or [spans_of(self.rows)], channels, self.rows.rate, self.rows.buffers, "copy")
        return replace(self, rows=rows, stored=stored, is_finished=False)

    def shared(self) -> "Signal":
        """Ready for several fields to use. Samples that nothing has changed are as quick to read again."""
        return self if self.stored else self.done("read", self.rows.computed(), is_finished=self.is_finished)

    def taken_on(self, scope: Scope, steps: Sequence[Step], *, may_upload: bool) -> "Signal":
        """The same rows in the hands of the next field."""
        signal = copy.copy(self)
        signal.scope = scope
        signal.may_upload = may_upload
        signal.sample_rate = self.rows.rate
        signal.steps = steps if self.job is None or self.job.request.effects else ()
        return signal

    def effects(self, *domains: str) -> "Signal":
        while self.steps and (effect := self.steps[0].effect).domain in domains:
            if self.stored and effect._folds_into == "read":
                self._fold_into_read(effect)
                continue
            before = self._placed() if effect._is_native else self._placed().computed()
            if effect._keeps_token_count:
                before = replace(before, token_counts=self.token_counts)
            drawn = self._drawn(before)
            try:
                self.done(effect.name, self.backend.applied(effect, before, drawn))
            except FailedRowError as error:
                raise WavefeedError(self._about(error.row, str(error))) from error.__cause__
            for turn in MemberRun(effect, drawn, before, self.rows).leaves() if self._is_followed else ():
                if any(movement_of(turn.effect)):
                    self._move(TimeMap.of_turn(turn))
            self._finish_step(drawn, before)  # Only now, since an effect may settle a draw as it applies it.
        return self

    def cut(self, size: Integers | int | None) -> "Signal":
        """Longer rows end at `size` samples."""
        if size is not None:
            self.is_finished = self.is_finished and bool((self.rows.lengths <= size).all())
            self.rows = replace(self.rows, lengths=np.minimum(self.rows.lengths, size))
            for part in self.stored:
                part.records["count"] = np.minimum(part.records["count"], size)
            self._move(TimeMap(last_seconds=size / self.rows.rate))
        return self

    def resampled(self, rate: int, size: int | None) -> "Signal":
        """On the host, since a device has no resampler."""
        lengths = self.rows.lengths
        own_rate = int(self.rows.rate)
        counts = at_most(resampled_length(lengths, own_rate, rate), size)
        rows = resampled(self.rows.deferred(), np.full(len(lengths), own_rate / rate), counts)
        self.sample_rate = rate
        return self.done("resample", replace(rows, rate=rate))

    def standardised(self) -> "Signal":
        rows = self._placed()
        return self.done("normalize", self.backend.standardised(rows))

    def channels_as_rows(self) -> "Signal":
        """Each channel becomes a mono row, as features need."""
        rows = self.rows.computed()
        _, channels, width = rows.values.shape
        self.rows = replace(rows, values=rows.values.reshape(-1, 1, width), lengths=np.repeat(rows.lengths, channels))
        self.spread = self.spread.in_channels(channels)
        self.stored = ()
        return self

    def rows_as_channels(self) -> "Signal":
        """The finished features of each row's channels, joined again."""
        rows = self.rows
        channels = self.spread.channels
        values = rows.values.reshape(-1, channels, *rows.values.shape[1:])
        self.rows = replace(rows, values=values, lengths=rows.lengths[::channels])
        return self

    def features(self, extractor: Extractor, filled: int | None) -> "Signal":
        """Waveforms to features, by way of the spectrogram's effects. Rows count as `filled` with silence."""
        audio = replace(self._placed(), filled=filled or 0)
        effects = [effect for effect, _ in self.steps if effect.domain == "spectrogram"]
        if not effects:
            return self.done("features", self.backend.extractor(extractor).features(audio))
        if self.backend is HOST and all(effect._folds_into == "features" for effect in effects):
            outline = extractor.outline(audio)
            masks = []
            for effect in effects:
                masks.append((effect, drawn := self._drawn(outline)))
                self._finish_step(drawn, outline)
            return self.done("features", masked_features(extractor, audio, masks))
        self.done("spectrogram", self.backend.extractor(extractor).power(audio)).effects("spectrogram")
        power = self._placed()
        return self.done("features", self.backend.extractor(extractor).filtered(power, extractor.filled_frames(audio)))

    def padded(self, width: int, fill: float) -> "Signal":
        """The rows as they go into the batch: computed, and `width` wide."""
        assert self.job is not None
        if not (self.is_finished and width == self.rows.values.shape[2] and fill == 0):
            rows = self._placed()
            self.job.finite_rows.append(self.backend.finite_rows(rows))
            if rows.lengths.max() > width:
                self._move(TimeMap(last_seconds=np.where(rows.lengths > width, width / rows.rate, np.inf)))
            self.done("collate", self.backend.padded(rows, width, fill))
        self.job.tally.true_steps = int(self.rows.lengths.sum())
        self.job.tally.padded_steps = len(self.rows.lengths) * width
        return self

    def packed(self) -> Any:
        """The rows as they go into a batch without padding: channels or bins × the steps of all."""
        assert self.job is not None
        rows = self._placed()
        self.job.finite_rows.append(self.backend.finite_rows(rows))
        values = self.backend.packed(rows)
        self.done("collate", rows)
        self.job.tally.true_steps = self.job.tally.padded_steps = int(rows.lengths.sum())
        return values

    def done(self, stage: str, rows: Rows, stored: Sequence[Spans] = (), *, is_finished: bool = False) -> "Signal":
        """Take a stage's result, and book its time."""
        self.rows, self.stored, self.is_finished = rows, stored, is_finished
        if self.job is not None:
            self.job.lap(stage + self.backend.suffix, rows.calls)
            if self.job.checks_each_stage:
                self._require_finite(stage)
        return self

    def _fold_into_read(self, effect: Effect) -> None:
        assert self.job is not None
        drawn = self._drawn(self.rows)
        for part in self.stored:
            effect._change_spans(part.records, drawn, self.rows.values.shape[1])
        self._finish_step(drawn, self.rows)
        self.job.lap(effect.name + self._next_backend().suffix)

    def _next_backend(self) -> Host:
        if self.job is None or self.backend is not HOST or not self.may_upload:
            return self.backend
        return backend_for(self.job.device, self.steps, self.sample_rate)

    def _placed(self) -> Rows:
        """The rows for the next stage: uploaded if all that is to come can run on the device, and else queueing."""
        if self.job is None:  # Queueing one clip would cost more than it saves.
            return self.rows
        if (backend := self._next_backend()) is not self.backend:
            self.rows = backend.uploaded(self.stored or self.rows, self.rows)
            self.backend = backend
            self.job.lap("upload")
        return self.rows.deferred() if self.backend is HOST else self.rows

    def _move(self, later: TimeMap) -> None:
        """Origins stay as they were when channels become rows, since those all move alike."""
        if self._is_followed:
            later = later.picked(slice(None, None, self.spread.channels))
            self.origins = [origin.moved(later) for origin in self.origins]

    @property
    def _is_followed(self) -> bool:
        return self.job is not None and self.job.follows_time

    def _drawn(self, rows: Rows) -> Drawn:
        """The draws of the next step."""
        effect, occurrence = self.steps[0]
        names = self.scope.names
        if self.scope.moving_names and any(movement_of(effect)):
            names = self.scope.moving_names
        return draws_of(effect, self.spread.dice_in(names, self.job).within(effect.name, occurrence), rows)

    def _finish_step(self, drawn: Drawn, rows: Rows) -> None:
        effect = self.steps[0].effect
        self.steps = self.steps[1:]
        if self.job is None:
            return
        self.draws += ((effect, drawn),)
        for row, notes, labels in self.spread.explained(self.job):
            values = effect._explain(drawn, row, rows.rate)
            notes["effects"].append({"effect": effect.name, **values, **self.scope.labels, **labels})

    def _require_finite(self, stage: str) -> None:
        self.rows = self.rows.computed()
        self.stored = ()
        for row, extent in enumerate(self.rows.extents.tolist()):
            if not (abs(self.rows.values[row, :, :extent]) <= MOST_FLOAT32).all():
                remedy = "Replace its file." if stage == "read" else "Check that stage, and the levels that lead to it."
                raise WavefeedError(self._about(row, f"has NaN or infinity after the stage {stage}. {remedy}"))

    def _about(self, row: int, message: str) -> str:
        """The message, after the clips that the row is made of."""
        own = row // self.spread.channels
        heard = ((origin.clips, origin.cuts.rows[origin.heard_in == own]) for origin in self.origins)
        clips = dict.fromkeys(table.describe(clip) for table, rows in heard for clip in rows)
        return f"{' + '.join(clips)}: {message}" if clips else message
