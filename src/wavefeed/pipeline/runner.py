"""Taking a signal through its stages: the one place that draws, applies, explains, times, and picks host or device."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans
from wavefeed.effects.chain import Step
from wavefeed.effects.effect import WAVEFORM_DOMAINS, Drawn, draws_of, movement_of, result_of
from wavefeed.effects.level import Scaling
from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import Extractor
from wavefeed.limits import MOST_FLOAT32
from wavefeed.pipeline.host import Host, Mixer, Summand, masked_features
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.sources import Samples
from wavefeed.pipeline.time_map import TimeMap
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.windows import Cuts, at_most
from wavefeed.stores.clips import Clips

_HOST = Host()
_NO_ROWS: Any = None  # An effect that is folded into the read draws nothing from the rows.


@dataclass(slots=True)
class Signal:
    """One waveform or run of notes for each row of a batch. Speech has one; a mixture has one for each stem and layer.

    Attributes:
        cuts: What it is read from. Several are summed, as drums and bass are into an accompaniment.
        scope: What sets its draws apart from those of the example's other signals. Stored states rest on it.
        shared_scope: The scope for effects that move time or pitch, if signals have to move together.
        labels: What `explain` calls it.
        gains: For each of the cuts, what its rows are multiplied by.
    """

    name: str
    cuts: Sequence[Cuts]
    steps: list[Step]
    scope: tuple[int | str, ...] = ()
    shared_scope: tuple[int | str, ...] | None = None
    labels: Mapping[str, int | str] = field(default_factory=dict)
    gains: Sequence[Reals] | None = None


class Runner:
    """A signal's `rows` so far, and where in their clips they came from. Each stage returns the runner.

    Stages run on the host up to the last effect that needs it, so that one upload is enough.
    """

    def __init__(self, job: Job, signal: Signal, rows: Rows, time: TimeMap, backend: Host = _HOST) -> None:
        self.rows, self.time, self._job, self._signal, self._backend = rows, time, job, signal, backend
        self._steps = list(signal.steps) if job.request.effects else []  # Those still to come.
        self._stored: list[Spans] = []  # Where the samples lie, for as long as no stage has needed a copy.
        self._sample_rate, self._token_counts = rows.rate, rows.token_counts
        self._read_from: list[tuple[Clips, Cuts]] = []

    @classmethod
    def read(cls, job: Job, signal: Signal, source: Samples, token_counts: Integers | int = 0) -> "Runner":
        stored = [job.locate(source.reader, cuts) for cuts in signal.cuts]
        for part, gains in zip(stored, signal.gains or (), strict=False):
            part.records["scale"] *= gains
        rows = source.read(stored, job.buffers, signal.name)
        runner = cls(job, signal, rows, TimeMap(last_seconds=rows.lengths / rows.rate))
        runner._stored, runner._token_counts = stored if source.is_read_as_stored else [], token_counts
        job.tally.audio_seconds += float(rows.lengths.sum()) / rows.rate
        runner._read_from = [(source.reader.clips, cuts) for cuts in signal.cuts]
        job.lap("read", rows.calls)
        return runner._checked("read")

    @classmethod
    def of_notes(cls, job: Job, signal: Signal, clips: Clips, rows: Rows) -> "Runner":
        job.device = None  # Too little work to be worth a launch.
        job.lap("read")
        runner = cls(job, signal, rows, TimeMap())
        runner._read_from = [(clips, cuts) for cuts in signal.cuts]
        return runner

    @classmethod
    def mix(
        cls, job: Job, signals: list[Signal], source: Samples, mixture: Signal, master: Signal, size: int | None
    ) -> tuple[Batch, list[TimeMap]]:
        """Signals of one name are summed into a stem. Gives the stems, the `mixture`, `audio_lengths` and each map."""
        backend = _HOST if master.steps else _backend_for(job, mixture.steps, source.rate)
        job.device = None if backend is _HOST else job.device
        runners = [cls.read(job, signal, source).effects(*WAVEFORM_DOMAINS) for signal in signals]
        stems: dict[str, list[Summand]] = {}
        for runner in runners:
            stems.setdefault(runner._signal.name, []).append(runner._stored or runner.rows)
        lengths = at_most(np.max([runner.rows.lengths for runner in runners], axis=0), size)
        width, outline = size or int(lengths.max()), replace(runners[0].rows, lengths=lengths)

        def continued(signal: Signal, rows: Rows) -> Runner:
            runner = cls(job, signal, rows, TimeMap(), backend)
            runner._read_from = [each for earlier in runners for each in earlier._read_from]
            return runner._done("mix", rows).effects(*WAVEFORM_DOMAINS)

        if mixture.steps or not master.steps:  # Otherwise the stems need to be written only once, with their gains.
            out, rows, finite_rows = backend.mixed(stems, outline, width)
            job.finite_rows.append(finite_rows)
            if not np.array_equal((runner := continued(mixture, rows)).rows.lengths, lengths):
                raise WavefeedError(
                    "An effect changed the mixture's length, so it no longer fits its stems. Put it on the stems."
                )
            out["mixture"] = runner.padded(width, 0.0, stage="mix", is_checked=not mixture.steps).values
            stems = {name: [replace(outline, values=values)] for name, values in out.items()}
        if master.steps:
            runner = continued(master, (mixer := Mixer(stems, outline, width)).to_master())
            out, rows, finite_rows = mixer.mixed(runner.rows)
            job.finite_rows.append(finite_rows)
            runner._done("mix", rows).padded(width, 0.0, stage="mix", is_checked=True)
        job.tally.audio_seconds = float(lengths.sum()) / source.rate
        batch = {"mixture": out["mixture"], **out, "audio_lengths": lengths}
        return batch, [each.cut(size).time for each in runners]

    def effects(self, *domains: str) -> "Runner":
        while self._steps and (effect := self._steps[0].effect).domain in domains:
            if self._stored and effect._folds_into == "read":
                drawn = self._drawn(self.rows)
                for part in self._stored:
                    effect._change_spans(part.records, drawn, self.rows.values.shape[1])
                self._explain(drawn, self.rows)
                self._job.lap(effect.name + _backend_for(self._job, self._steps, self._sample_rate).suffix)
                continue
            before = self._placed() if effect._is_native else self._placed().computed()
            before = replace(before, token_counts=self._token_counts) if effect._keeps_token_count else before
            drawn = self._drawn(before)
            self._done(effect.name, after := self._backend.applied(effect, before, drawn))
            self.time = self.time.moved(movement_of(effect), drawn, before, after)
            self._explain(drawn, before)  # Only now, since an effect may settle a draw as it applies it.
        return self

    def cut(self, size: int | None) -> "Runner":
        """Longer rows end at `size` samples."""
        if size is not None:
            self.rows = replace(self.rows, lengths=at_most(self.rows.lengths, size))
            self.time = self.time.ending_at(size / self.rows.rate)
        return self

    def features(self, extractor: Extractor, filled: int | None) -> "Runner":
        """Waveforms to features, by way of the spectrogram's effects. Rows count as `filled` with silence."""
        audio = replace(self._placed(), filled=filled or 0)
        effects = [effect for effect, _ in self._steps if effect.domain == "spectrogram"]
        if not effects:
            return self._done("features", self._backend.extractor(extractor).features(audio))
        if self._backend is _HOST and all(effect._folds_into == "features" for effect in effects):
            outline, masks = extractor.outline(audio), []
            for effect in effects:
                masks.append((effect, drawn := self._drawn(outline)))
                self._explain(drawn, outline)
            return self._done("features", masked_features(extractor, audio, masks))
        self._done("spectrogram", self._backend.extractor(extractor).power(audio)).effects("spectrogram")
        power, filled_frames = self._placed(), extractor.filled_frames(audio)
        return self._done("features", self._backend.extractor(extractor).filtered(power, filled_frames))

    def padded(self, width: int, fill: float, stage: str = "collate", *, is_checked: bool = False) -> Rows:
        """The rows as they go into the batch: computed, and `width` wide."""
        rows, tally = self._placed(), self._job.tally
        if not is_checked:
            self._job.finite_rows.append(self._backend.finite_rows(rows))
        if rows.lengths.max() > width:
            self.time = self.time.ending_at(np.where(rows.lengths > width, width / rows.rate, np.inf))
        rows = self._done(stage, self._backend.padded(rows, width, fill)).rows
        tally.true_steps, tally.padded_steps = int(rows.lengths.sum()), len(rows.lengths) * width
        return rows

    def packed(self) -> Any:
        """The rows as they go into a batch without padding: channels or bins × the steps of all."""
        rows, tally = self._placed(), self._job.tally
        self._job.finite_rows.append(self._backend.finite_rows(rows))
        values = self._backend.packed(rows)
        self._done("collate", rows)
        tally.true_steps = tally.padded_steps = int(rows.lengths.sum())
        return values

    def standardised(self) -> "Runner":
        rows = self._placed()
        return self._done("normalize", self._backend.standardised(rows))

    def branch(self) -> "Runner":
        """A runner with no effects to come, for a second use of these rows. It must not change them."""
        self._done("read", self._placed().computed())
        branch = copy.copy(self)
        branch._steps = []
        return branch

    def channels_as_rows(self) -> "Runner":
        """Each channel becomes a mono row, as features need. The job must be `repeated` as many times."""
        rows = self.rows.computed()
        _, channels, width = rows.values.shape
        self.rows = replace(rows, values=rows.values.reshape(-1, 1, width), lengths=np.repeat(rows.lengths, channels))
        self.time = TimeMap(*(np.repeat(each, channels) if np.ndim(each) else each for each in self.time))
        return self

    def rows_as_channels(self, channels: int) -> None:
        """The map of each row, once its channels are no longer rows."""
        self.time = TimeMap(*(each[::channels] if np.ndim(each) else each for each in self.time))

    def _placed(self) -> Rows:
        """The rows for the next stage: uploaded if all that is to come can run on the device, and else pending."""
        if self._backend is _HOST and (device := _backend_for(self._job, self._steps, self._sample_rate)) is not _HOST:
            self.rows, self._backend = device.uploaded(self._stored or self.rows, self.rows), device
            self._job.lap("upload")
        return self.rows.deferred() if self._backend is _HOST else self.rows

    def _done(self, stage: str, rows: Rows) -> "Runner":
        self.rows, self._stored = rows, []
        self._job.lap(stage + self._backend.suffix, rows.calls)
        return self._checked(stage)

    def _checked(self, stage: str) -> "Runner":
        """If the job asks for it, raise for the first row that is not finite."""
        if not self._job.checks_each_stage:
            return self
        self.rows, self._stored = self.rows.computed(), []
        values, count = self.rows.values, len(self.rows.lengths)
        for row, extent in enumerate(self.rows.extents.tolist()):
            if not (abs(values[row, :, :extent]) <= MOST_FLOAT32).all():
                read = ((clips, cuts.rows[row * len(cuts.rows) // count]) for clips, cuts in self._read_from)
                paths = (f"{clips.column('path')[own]} (clip {clips.column('id')[own]})" for clips, own in read)
                remedy = "Replace its file." if stage == "read" else "Check that stage, and the levels that lead to it."
                raise WavefeedError(
                    f"{' + '.join(dict.fromkeys(paths))}: has NaN or infinity after the stage {stage}. {remedy}"
                )
        return self

    def _drawn(self, rows: Rows) -> Drawn:
        """The draws of the next step."""
        step, signal = self._steps[0], self._signal
        shared_scope = signal.shared_scope if any(movement_of(step.effect)) else None
        return _draw(step, self._job.dice, shared_scope or signal.scope, rows)

    def _explain(self, drawn: Drawn, rows: Rows) -> None:
        """Note the draws of the next step, which is then done."""
        effect, _ = self._steps.pop(0)
        for row, notes in enumerate(self._job.explanation or ()):
            values = effect._explain(drawn, row, rows.rate)
            notes["effects"].append({"effect": effect.name, **values, **self._signal.labels})


def run_alone(steps: list[Step], samples: Floats, rate: int, dice: Dice, times: list[TimeMap] | None = None) -> Floats:
    """A copy of one clip, channels × samples, after waveform effects. It has no batch to explain, time or upload.

    Each effect adds its map to any `times`, which start with that of the clip as it is.
    """
    gain = 1.0
    if steps and isinstance(effect := steps[0].effect, Scaling) and effect._folds_into:
        gain = effect._gains(_draw(steps[0], dice, (), _NO_ROWS)).item()
        steps = steps[1:]
    rows = Rows.single(samples, rate, gain)
    for step in steps:
        before, drawn = rows, _draw(step, dice, (), rows)
        rows = result_of(step.effect, before, drawn)
        if times:
            times.append(times[-1].moved(movement_of(step.effect), drawn, before, rows))
    return np.ascontiguousarray(rows.row(0))


def _draw(step: Step, dice: Dice, scope: tuple[int | str, ...], rows: Rows) -> Drawn:
    return draws_of(step.effect, dice.within(*scope, step.effect.name, step.occurrence), rows)


def _backend_for(job: Job, steps: Sequence[Step], rate: float) -> Any:
    if job.device is None:
        return _HOST
    from wavefeed.pipeline.device import Device  # It imports PyTorch.

    return device if (device := Device(job.device)).suits(steps, rate) else _HOST
