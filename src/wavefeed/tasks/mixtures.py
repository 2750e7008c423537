"""Segments of stems, and their mixture."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.corpus.corpus import CorpusLike
from wavefeed.effects.chain import Chain, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS, movement_of
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.pipeline.collating import joined_targets
from wavefeed.pipeline.columns import ColumnChoice, Columns
from wavefeed.pipeline.distinct import Distinct
from wavefeed.pipeline.heard_events import Origin
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.pipeline.pools import Pool, pools_of
from wavefeed.pipeline.runner import Runner, Signal
from wavefeed.pipeline.segments import Layer, Segments
from wavefeed.pipeline.sources import Samples
from wavefeed.pipeline.stem_rows import gathered, per_stem, refuse_unknown
from wavefeed.pipeline.timed_labels import EventChoice, TimedLabels
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.tables import tracks
from wavefeed.tasks.task import Task

_KEYS = ("mixture", "audio_lengths", "ids", "repeat")


@dataclass
class MixturesPipeline(Pipeline):
    chooser: Segments
    stems: dict[str, list[str]]
    mix: str
    targets: list[str]
    conditional: bool
    timed: TimedLabels
    master: Chain
    missing: str
    stem_columns: dict[str, Columns]

    def make(self, job: Job) -> Batch:
        layers = self.chooser.choose(job)
        ids = self._ids(layers)
        job.note(lambda at: {"id": ids[at], "reads": self._reads(layers, at), "repeat": bool(job.repeat[at])})
        mixture = Signal("mixture", [], self.chains["mixture"].steps(), ("mixture",), labels={"stem": "mixture"})
        master = Signal("master", [], self.master.steps(), ("mixture", "master"), labels={"stem": "master"})
        signals, source = list(map(self._signal, layers)), self.chooser.source
        batch, times = Runner.mix(job, signals, source, mixture, master, self.chooser.size)
        if self.timed:
            stems = [pair for pair in zip(signals, times, strict=True) if pair[0].name != "mixture"]
            batch |= self.timed.batch(
                job, [Origin(cuts, time, source.rate) for each, time in stems for cuts in each.cuts]
            )
        lengths = batch.pop("audio_lengths")
        by_stem = {stem: [layer for layer in layers if layer.stem == stem] for stem in self.stems}
        if self.missing == "silence":
            real = [np.vstack([layer.is_real for layer in own]).any(axis=0) for own in by_stem.values()]
            batch["present"] = np.stack(real, axis=1)
        for stem, columns in self.stem_columns.items():
            batch |= {f"{stem}_{name}": each for name, each in columns.of(by_stem[stem][0].tracks).items()}
        if self.targets:
            batch |= joined_targets([batch[stem] for stem in self.targets], self.conditional, job.buffers)
        return batch | {"audio_lengths": lengths, "ids": ids, "repeat": job.repeat, **self.columns.of(layers[0].tracks)}

    def longest_seconds(self) -> Reals:
        return self.chooser.longest(self.chains) / self.chooser.source.rate

    def scheduled(self) -> list[str]:
        return super().scheduled() + self.master.scheduled()

    def rows_multiple(self) -> int:
        return len(self.targets) if self.conditional else 1

    def fingerprint(self) -> dict[str, Any]:
        segments, rate = self.chooser, self.chooser.source.rate
        hops = np.concatenate([pool.hops for pool in segments.pools]).astype("<i8")
        optional = {
            "layers": {stem: count for stem, count in segments.layers.items() if count > 1},
            "min_dbfs": segments.min_dbfs,
            "augment": {stem: chain.fingerprint() for stem, chain in self.chains.items() if chain.steps()},
            "targets": self.targets,
            "conditional": self.conditional,
            "columns": self.columns.fingerprint,
            "stem_columns": {stem: columns.fingerprint for stem, columns in self.stem_columns.items()},
            "missing": self.missing == "silence" and self.missing,
            "distinct": segments.distinct and segments.distinct.column,
            "master": self.master.fingerprint(),
            **self.timed.fingerprint(),
        }
        return {
            "task": "mixtures",
            "corpus": self.clips.digest(),
            "stems": [[stem, *parts] for stem, parts in self.stems.items()],
            "seconds": segments.size and segments.size / rate,
            "hop_seconds": f"{hops.min() / rate:g}, {hashlib.blake2b(hops.tobytes(), digest_size=4).hexdigest()}",
            "rate": rate,
            "channels": segments.source.channels,
            "mix": self.mix,
        } | {name: value for name, value in optional.items() if value}

    def _signal(self, layer: Layer) -> Signal:
        stem, number = layer.stem, layer.number
        steps = [] if stem == "mixture" else self.chains[stem].steps()
        in_step = ("", number) if self.mix == "aligned" else None
        return Signal(stem, layer.cuts, steps, (stem, number), in_step, {"stem": stem, "layer": number})

    def _ids(self, layers: list[Layer]) -> list[dict[str, list[str]]]:
        rows: list[dict[str, list[str]]] = [{layer.stem: [] for layer in layers} for _ in layers[0].tracks]
        for layer in layers:
            for cuts, is_real in zip(layer.cuts, layer.is_real.tolist(), strict=True):
                for row, name, real in zip(rows, self.all_ids[cuts.rows].tolist(), is_real, strict=True):
                    row[layer.stem] += [name] * real
        return rows

    def _reads(self, layers: list[Layer], at: int) -> list[dict[str, Any]]:
        return [
            {"stem": layer.stem, "layer": layer.number}
            | {name: self.clips.column(name)[cuts.rows[at]] for name in ("id", "path")}
            | cuts._replace(starts=layer.starts).explained(at)
            for layer in layers
            for cuts, is_real in zip(layer.cuts, layer.is_real[:, at], strict=True)
            if is_real
        ]


class Mixtures(Task[MixturesPipeline]):
    """Segments of stems with their mixture, each batch × channels × samples. docs/separation.md has the details.

    Args:
        corpus: One or more corpora with stems, or a dict from each stem to its corpora. In a dict, a corpus needs no
            stems: each of its clips is then an example of that stem.
        stems: Names, or a dict such as `{"accompaniment": ["drums", "bass", "other"]}`. `no_<stem>` is all
            but that stem, and `rest` all that no other entry takes.
        seconds: The length of a segment; None for whole tracks.
        hop_seconds: From one segment's start to the next. May be a dict by stem, and a list with one for each corpus.
        rate: The sample rate. By default the corpus's own, on which its files must then agree.
        channels: Likewise. 1 averages them, and mono is copied to more.
        mix: `remix` draws each stem on its own, `aligned` takes all from one place, `recorded` also reads the mixture.
        layers: How many segments are summed to make a stem; a number or a dict by stem.
        min_dbfs: Draw again in place of a segment whose RMS is below this; a number or a dict by stem.
        augment: Effects for every stem, or a dict of stem or `mixture` to effects.
        targets: Also give these stems joined along the channels, as `target`.
        conditional: Row n's `target` is only target n mod S, which a one-hot `condition` names.
        columns: Table columns to copy into the batch, from the first stem's clip.
        events: Names of the corpus's events to give as arrays: those of all stems together. Not with `remix`.
        stem_columns: Table columns to copy from every stem's clip, as `<stem>_<column>`.
        missing: `silence` gives zeros where a track lacks a stem, and `present` says which stems are real.
        distinct: A column in which the stems of one example differ, such as `speaker`.
        master: Effects that find gains for the mixture. Every stem gets them too, so that the sum holds.
        mixture: Which stored mixture is the `recorded` one, if the corpus has several.

    Attributes:
        rate: The sample rate of the batches.
        channels: Their channels.
    """

    def __init__(
        self,
        corpus: "CorpusLike | Mapping[str, CorpusLike]",
        *,
        stems: tracks.StemChoice,
        seconds: float | None = 3.0,
        hop_seconds: float | Sequence[float] | Mapping[str, float | Sequence[float]] = 0.1,
        rate: int | None = None,
        channels: int | None = None,
        mix: str = "remix",
        layers: int | Mapping[str, int] | None = None,
        min_dbfs: float | Mapping[str, float] | None = None,
        augment: Specs | Mapping[str, Specs] = None,
        targets: Sequence[str] | None = None,
        conditional: bool = False,
        columns: ColumnChoice = (),
        events: EventChoice = (),
        stem_columns: ColumnChoice = (),
        missing: str = "raise",
        distinct: str | None = None,
        master: Specs = None,
        mixture: str | None = None,
    ) -> None:
        stems, conditional = tracks.named_stems(stems), checks.flag("conditional", conditional)
        checks.choice("mix", mix, ("remix", "aligned", "recorded"))
        may_lack = checks.choice("missing", missing, tracks.MISSING_CHOICES) == "silence"
        if distinct is not None and mix != "remix":
            raise OptionError("distinct", 'needs stems that are drawn apart. Set mix="remix".')
        if mixture is not None and mix != "recorded":
            raise OptionError("mixture", 'names a stored mixture. Set mix="recorded" to read it.')
        targets = list(tracks.named_stems(targets) if targets else stems if conditional else ())
        refuse_unknown("targets", targets, stems)
        taken = [*_KEYS, *["target"] * bool(targets), *["condition"] * conditional, *["present"] * may_lack]
        if clashes := [stem for stem in stems if stem in taken]:
            raise WavefeedError(
                f'Batches have a key {clashes[0]!r} already. Rename the stem: {{"mine": [{clashes[0]!r}]}}.'
            )
        read = stems | ({"mixture": [mixture or "mixture"]} if mix == "recorded" else {})
        layers = {stem: checks.whole("layers", count) for stem, count in per_stem("layers", layers, read, 1).items()}
        levels = per_stem("min_dbfs", min_dbfs, read, None)
        levels = {stem: checks.number("min_dbfs", db, -300, 0) for stem, db in levels.items() if db is not None}
        chains, mastering = _chains(augment, list(stems)), _mastering(master)
        if mix == "recorded" and (any(chains[stem].steps() for stem in stems) or max(layers.values()) > 1):
            raise WavefeedError('A recorded mixture cannot follow layers or effects on its stems. Use mix="aligned".')

        is_lone = len(read) == 1 and not chains["mixture"].steps()
        clips, parts = gathered(corpus, read, hop_seconds, plain_serves_all=distinct is not None, is_lone=is_lone)
        self.rate = tracks.shared_value(clips.table, "rate", checks.optional_whole("rate", rate))
        self.channels = tracks.shared_value(clips.table, "channels", checks.optional_whole("channels", channels))
        size = None if seconds is None else round(checks.number("seconds", seconds, 0) * self.rate)
        if size == 0:
            raise OptionError(f"seconds={seconds}", "is less than one sample. Make it longer.")
        source = Samples(ClipReader(clips, self.rate, mono=self.channels == 1), self.channels, self.rate)
        others = None if not may_lack else {} if isinstance(corpus, Mapping) else parts
        pools = pools_of(source.reader, parts, size, layers, others, apart=mix == "remix")
        input_lengths = {stem: size and chain.input_length(size) for stem, chain in chains.items()}
        apart = None if distinct is None else Distinct(clips, distinct, pools)
        segments = Segments(source, size, input_lengths, layers, levels, pools, apart)
        if events and mix == "remix":
            raise OptionError("events", 'needs stems that belong together. Set mix="aligned".')
        timed = TimedLabels(clips, events, None, chains.values(), [*taken, *read], of_stems=True)
        taken += [*read, *timed.keys]
        copied = Columns(clips.select(pools[0].first_rows), columns, taken)
        by_stem = _stem_columns(clips, pools, stem_columns, [*taken, *copied.fingerprint]) if stem_columns else {}
        options = stems, mix, targets, conditional, timed, mastering, missing, by_stem
        self._pipeline = MixturesPipeline(clips, segments, chains, copied, {}, *options)
        for chain in (*chains.values(), mastering):
            chain.prepare(self.rate, self.channels)


def _stem_columns(clips: Clips, pools: list[Pool], choice: ColumnChoice, taken: list[str]) -> dict[str, Columns]:
    """Where a track lacks a stem, the values come from another clip of that track."""
    return {
        stem: Columns(
            clips.select(np.where(rows[:, 0] == tracks.ABSENT, pool.first_rows, rows[:, 0])),
            choice,
            [key.removeprefix(f"{stem}_") for key in taken if key.startswith(f"{stem}_")],
        )
        for pool in pools
        for stem, rows in pool.rows.items()
        if stem != "mixture"
    }


def _mastering(specs: Specs) -> Chain:
    chain = Chain(specs, WAVEFORM_DOMAINS, "mixtures are waveforms")
    for effect, _ in chain.steps():
        if not (effect._only_sets_gain and effect._acts_as_ours):
            raise OptionError(
                "master",
                f"has {effect}, which does more than set a gain, so the stems would not add up. "
                "Use gain, volume, loudness, compressor or limiter, or put it in augment.",
            )
    return chain


def _chains(augment: Any, stems: list[str]) -> dict[str, Chain]:
    by_stem = augment if isinstance(augment, Mapping) else dict.fromkeys(stems, augment)
    specs = per_stem("augment", by_stem, [*stems, "mixture"], None)
    chains = {
        stem: Chain(each, WAVEFORM_DOMAINS, "mixtures are waveforms").keeping_hits() for stem, each in specs.items()
    }
    for effect, _ in chains["mixture"].steps():
        if movement_of(effect).moves_time:
            raise WavefeedError(f"Effect {effect} would move the mixture against its stems. Put it on the stems.")
        if movement_of(effect).semitones:
            raise WavefeedError(
                f"Effect {effect} would put the mixture out of tune with its stems. Put it on the stems."
            )
    return chains
