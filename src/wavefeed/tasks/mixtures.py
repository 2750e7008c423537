"""Segments of stems, and their mixture."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.corpus.corpus import CorpusLike
from wavefeed.dsp.buffers import Buffers
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS, movement_of
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.spread import Scope
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.audio import Audio, derived_audio
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.choosers.distinct import Distinct
from wavefeed.fields.choosers.pools import pools_of
from wavefeed.fields.choosers.segments import SegmentRead, Segments
from wavefeed.fields.choosers.stem_rows import gathered, per_stem, refuse_unknown
from wavefeed.fields.field import Field
from wavefeed.fields.scenes import making
from wavefeed.fields.scenes.scene import mastering
from wavefeed.fields.sources import ClipSource
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.tables import tracks
from wavefeed.system.extras import is_tensor
from wavefeed.tasks import presets
from wavefeed.tasks.binding import Binding
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.presets import ColumnChoice, EventChoice
from wavefeed.tasks.released import scoped

_KEYS = ("mixture", "audio_lengths", "ids", "repeat")
_MIXTURE = Scope(("mixture",), {"stem": "mixture"})
_MASTER = Scope(("mixture", "master"), {"stem": "master"})


class Mixtures(Examples):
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
        min_lufs: The same by its loudness.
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
        min_lufs: float | Mapping[str, float] | None = None,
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
        stems = tracks.named_stems(stems)
        conditional = checks.flag("conditional", conditional)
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
        if min_dbfs is not None and min_lufs is not None:
            raise OptionError("min_dbfs", "and min_lufs do not go together. Give one of them.")
        level_option, least = ("min_dbfs", min_dbfs) if min_lufs is None else ("min_lufs", min_lufs)
        levels = per_stem(level_option, least, read, None)
        levels = {stem: checks.number(level_option, db, -300, 0) for stem, db in levels.items() if db is not None}
        chains = _chains(augment, list(stems))
        mastered = mastering(master)
        if mix == "recorded" and (any(chains[stem].steps() for stem in stems) or max(layers.values()) > 1):
            raise WavefeedError('A recorded mixture cannot follow layers or effects on its stems. Use mix="aligned".')

        is_lone = len(read) == 1 and not chains["mixture"].steps()
        clips, parts = gathered(corpus, read, hop_seconds, plain_serves_all=distinct is not None, is_lone=is_lone)
        self.rate = tracks.shared_value(clips.table, "rate", checks.optional_whole("rate", rate))
        self.channels = tracks.shared_value(clips.table, "channels", checks.optional_whole("channels", channels))
        size = None if seconds is None else round(checks.number("seconds", seconds, 0) * self.rate)
        if size == 0:
            raise OptionError(f"seconds={seconds}", "is less than one sample. Make it longer.")
        source = ClipSource(ClipReader(clips, self.rate, mono=self.channels == 1), self.channels, self.rate)
        others = None if not may_lack else {} if isinstance(corpus, Mapping) else parts
        pools = pools_of(source.reader, parts, size, layers, others, apart=mix == "remix")
        input_lengths = {stem: size and chain.input_length(size) for stem, chain in chains.items()}
        apart = None if distinct is None else Distinct(clips, distinct, pools)
        segments = Segments(source, size, input_lengths, layers, levels, pools, apart, in_lufs=min_lufs is not None)
        if events and mix == "remix":
            raise OptionError("events", 'needs stems that belong together. Set mix="aligned".')
        self._timed = timed = presets.Timed(events)
        taken += read

        by_stem = _layers_by_stem(segments, seconds, chains, is_aligned=mix == "aligned")
        fields, scene = _mixture_and_stems(by_stem, chains["mixture"], mastered)
        fields |= timed.fields(scene, may_lack=True)
        self._columns = presets.column_fields(next(iter(by_stem.values()))[0], columns, taken)
        self._stem_columns: dict[str, Field] = {}
        for stem in stems:
            self._stem_columns |= presets.column_fields(
                by_stem[stem][0], stem_columns, [*taken, *self._columns], f"{stem}_"
            )
        self._bind(Catalogue(clips), Binding(fields | self._stem_columns | self._columns, {}, self.rate), segments)
        timed.refuse_taken(self, [*taken, *self._columns, *self._stem_columns])
        self._stems = list(stems)
        self._targets = targets
        self._conditional = conditional
        self._may_lack = may_lack
        self._chains = chains
        self._rows_multiple = len(targets) if conditional else 1
        hops = np.concatenate([pool.hops for pool in pools]).astype("<i8")
        optional = {
            "layers": {stem: count for stem, count in layers.items() if count > 1},
            level_option: levels,
            "augment": {stem: chain.fingerprint() for stem, chain in chains.items() if chain.steps()},
            "targets": targets,
            "conditional": conditional,
            "columns": presets.columns_fingerprint(columns),
            "stem_columns": {stem: presets.columns_fingerprint(stem_columns) for stem in stems if stem_columns},
            "missing": may_lack and missing,
            "distinct": distinct,
            "master": mastered.fingerprint(),
            **timed.fingerprint(),
        }
        self._described = {
            "task": "mixtures",
            "corpus": clips.digest(),
            "stems": [[stem, *parts] for stem, parts in stems.items()],
            "seconds": size and size / self.rate,
            "hop_seconds": f"{hops.min() / self.rate:g}, {hashlib.blake2b(hops.tobytes(), digest_size=4).hexdigest()}",
            "rate": self.rate,
            "channels": self.channels,
            "mix": mix,
        } | {name: value for name, value in optional.items() if value}

    def _formatted(self, batch: Batch, job: Job) -> Batch:
        batch = self._timed.renamed(batch)
        lengths = batch.pop("mixture_lengths")
        if not all(np.array_equal(batch.pop(f"{stem}_lengths"), lengths) for stem in self._stems):
            raise WavefeedError(
                "An effect changed the mixture's length, so it no longer fits its stems. Put it on the stems."
            )
        if self._may_lack:
            batch["present"] = np.array([[bool(row[stem]) for stem in self._stems] for row in batch["ids"]])
        batch = presets.last(batch, *self._stem_columns)
        if self._targets:
            batch |= _joined_targets([batch[stem] for stem in self._targets], self._conditional, job.buffers)
        return presets.last(batch | {"audio_lengths": lengths}, "ids", "repeat", *self._columns)


def _layers_by_stem(
    segments: Segments, seconds: float | None, chains: dict[str, ParsedEffects], *, is_aligned: bool
) -> dict[str, list[Audio]]:
    """Each layer of each stem, after its effects. Aligned stems share the draws that move time or pitch."""
    by_stem: dict[str, list[Audio]] = {stem: [] for stem in segments.layers}
    for pool in segments.pools:
        for number, stem in itertools.product(range(pool.layers), pool.rows):
            if number < segments.layers[stem]:
                scope = Scope((stem, number), {"stem": stem, "layer": number}, ("", number) if is_aligned else None)
                layer = scoped(derived_audio(SegmentRead, seconds, segments, stem, number), scope)
                steps = [] if stem == "mixture" else chains[stem].steps()
                by_stem[stem].append(scoped(layer.apply(steps), scope) if steps else layer)
    return by_stem


def _mixture_and_stems(
    layers: dict[str, list[Audio]], effects: ParsedEffects, master: ParsedEffects
) -> tuple[dict[str, Field], Audio]:
    """With the plain sum of the stems, which has their events."""
    stems = {stem: own[0] if len(own) == 1 else making.mix(*own, length="longest") for stem, own in layers.items()}
    recorded = stems.pop("mixture", None)
    first_master = [] if effects.steps() else master.steps()
    scene = mixture = scoped(
        making.mix(*stems.values(), length="longest", master=first_master, recorded=recorded), _MASTER
    )
    stems = {stem: scene.part(audio) for stem, audio in stems.items()}
    if effects.steps():
        mixture = scoped(scene.apply(effects.steps()), _MIXTURE)
    if effects.steps() and master.steps():
        mixture = scoped(
            making.mix(*stems.values(), length="longest", master=master.steps(), recorded=mixture), _MASTER
        )
        stems = {stem: mixture.part(audio) for stem, audio in stems.items()}
    return {"mixture": mixture, **stems}, scene


def _joined_targets(targets: list[Any], conditional: bool, buffers: Buffers) -> Batch:
    """The stems along the channels, or for row n only stem n mod S, with a one-hot `condition` that names it."""
    rows, channels, width = targets[0].shape
    shape = (rows, channels * (1 if conditional else len(targets)), width)
    target = targets[0].new_empty(shape) if is_tensor(targets[0]) else buffers.take("target", shape)
    for number, values in enumerate(targets):
        if conditional:
            target[number :: len(targets)] = values[number :: len(targets)]
        else:
            target[:, number * channels : (number + 1) * channels] = values
    one_hot = np.eye(len(targets), dtype=np.float32)[np.arange(rows) % len(targets)]
    return {"target": target} | ({"condition": one_hot} if conditional else {})


def _chains(augment: Any, stems: list[str]) -> dict[str, ParsedEffects]:
    by_stem = augment if isinstance(augment, Mapping) else dict.fromkeys(stems, augment)
    specs = per_stem("augment", by_stem, [*stems, "mixture"], None)
    chains = {
        stem: ParsedEffects(each, WAVEFORM_DOMAINS, "mixtures are waveforms").keeping_hits()
        for stem, each in specs.items()
    }
    for effect, _ in chains["mixture"].steps():
        if movement_of(effect).moves_time:
            raise WavefeedError(f"Effect {effect} would move the mixture against its stems. Put it on the stems.")
        if movement_of(effect).semitones:
            raise WavefeedError(
                f"Effect {effect} would put the mixture out of tune with its stems. Put it on the stems."
            )
    return chains
