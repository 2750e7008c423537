"""What mixes and concatenations share: they lay pieces of their parts into rows, and sum them in one pass."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.placing import Laid
from wavefeed.dsp.row_kernels import Pending, RowCall, RowMemory
from wavefeed.dsp.spans import Spans, narrow, spans_of
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.effects.ranges import Range, range_like
from wavefeed.engine.backends import backend_for
from wavefeed.engine.host import MIXTURE, Mixer, Summand
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.engine.spread import Names
from wavefeed.engine.time_map import Origin, TimeMap
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.field import Field, Node, Site
from wavefeed.fields.sound import Read, Sound, sound_at
from wavefeed.fields.waveform import Waveform
from wavefeed.sampling.keys import Dice


class Copies(NamedTuple):
    """The job in which a part is made once for each of its pieces, and the scene's row that each is for.

    Without `rows` it is the scene's own job, and each row has the part once.
    """

    job: Job
    rows: Integers | None = None

    @property
    def heard_in(self) -> Integers:
        return np.arange(len(self.job.repeat)) if self.rows is None else self.rows


class Placing(NamedTuple):
    """For each piece: where in its row it begins, the samples of its own that are skipped, and how many are heard."""

    offsets: Integers
    skips: Integers
    counts: Integers
    snrs: Reals | None = None


class Pieces(NamedTuple):
    """What one part adds to a scene, and the queued calls that will make it."""

    part: int
    signal: Signal
    summand: Summand
    origins: Sequence[Origin]
    calls: Sequence[RowCall] = ()


class _Sums(NamedTuple):
    whole: Signal
    parts: dict[int, Signal]


class Scene(Sound):
    """Attributes: `heard` has the numbers of the parts that some field wants by themselves."""

    is_composed = True
    _name: str
    _only_active = False

    def __init__(self, site: Site, parts: Sequence[Field], master: Specs = None, recorded: Field | None = None) -> None:
        super().__init__(site)
        self._graph = site.graph
        self.heard = set[int]()
        self._master = site.graph.catalogue.for_any(self.field, lambda: mastering(master))
        self.parts = [self._bound(site, part) for part in parts]
        self._recorded = [] if recorded is None else [self._bound(site, recorded)]
        self.reads = list(dict.fromkeys(read for part in self.parts for read in part.reads))
        self.chains, self.makers = self.parts[0].chains, [self, *self.parts[0].makers]

    @property
    def channels(self) -> int:
        return max(part.channels for part in self.parts)

    @property
    def all_chains(self) -> list[ParsedEffects]:
        return [self._master, *(chain for part in self.parts for chain in part.all_chains)]

    def prepare(self) -> None:
        for part in (*self.parts, *self._recorded):
            if part.read.views > 1 or part.read.is_listed or part.read.source.holds_features:
                raise WavefeedError(
                    f"{self._name} needs one clip of audio of each part. Remove views and lists of clips."
                )
            if part.rate != self.rate:
                raise WavefeedError(
                    f"{self._name} has parts at {self.rate:g} and {part.rate:g} Hz. Give them one rate."
                )
            if part.channels not in (1, self.channels):
                counts = f"{part.channels} and {self.channels}"
                raise WavefeedError(
                    f"{self._name} has parts of {counts} channels. Make them equal, or one of them mono."
                )
        self._master.prepare(int(self.rate), self.channels)

    def runs_on_device(self) -> bool:
        return False

    def may_crop(self) -> list[Read]:
        return super().may_crop() + [read for part in self.parts for read in part.may_crop()]

    def planned_reads(self, job: Job) -> Iterator[tuple[Read, Job]]:
        """Those that it is going to make beyond each part's own."""
        for number, copies in job.once(self._copies).items():
            yield from ((read, copies.job) for read in self.parts[number].reads)

    def sums(self, job: Job) -> _Sums:
        """Call it through `job.once`."""
        pieces, lengths = self._arranged(job)
        names = [*map(str, range(len(self.parts))), *[MIXTURE] * len(self._recorded)]
        stems: dict[str, list[Summand]] = {name: [] for name in names}
        for each in pieces:
            stems[names[each.part]].append(each.summand)
        first = pieces[0].signal
        width = self.needed or int(lengths.max())
        queued = Pending(
            RowMemory("", (len(lengths), self.channels, 0)), [call for each in pieces for call in each.calls]
        )
        outline = replace(first.rows, values=queued, lengths=lengths)
        origins = [origin for each in pieces if each.part < len(self.parts) for origin in each.origins]
        whole = Signal(job, outline, first.spread, origins, draws=first.draws)
        if job.device is not None and self.runs_on_device() and self.may_upload:
            device: Any = backend_for(job.device, (), self.rate)
            whole.backend = device
            (out, rows, finite_rows) = device.mixed(stems, outline, width)
        else:
            mixer = Mixer(stems, outline, width, only_active=self._only_active)
            mastered = None
            if steps := self._master.steps():
                whole = whole.done(self._name, mixer.to_master()).taken_on(self.scope, steps, may_upload=False)
                mastered = whole.effects(*WAVEFORM_DOMAINS).rows
            wanted = [*(names[number] for number in self.heard), *[MIXTURE] * self._is_made_at_once]
            out, rows, finite_rows = mixer.mixed(wanted, mastered)
        whole.done(self._name, rows)
        if out:
            whole.done(self._name, whole.rows.computed(), is_finished=True)
        job.finite_rows.append(finite_rows)
        job.tally.audio_seconds = float(lengths.sum()) / self.rate
        return _Sums(whole, {number: _alone(whole, out[names[number]], number, pieces) for number in self.heard})

    def _make(self, job: Job) -> Signal:
        return job.once(self.sums).whole

    @abstractmethod
    def _arranged(self, job: Job) -> tuple[list[Pieces], Integers]:
        """With the rows' lengths. The first part comes first."""

    @abstractmethod
    def _copies(self, job: Job) -> dict[int, Copies]:
        """By the number of each later part that some row has. Call it through `job.once`."""

    def _bound(self, site: Site, part: Any) -> Sound:
        """Only a part that is as long as the scene has to be read further for later effects."""
        is_as_long = getattr(part, "_seconds", None) == self.field._seconds
        return sound_at(site, part, self, site.shrinks if is_as_long else ())

    def _dice(self, job: Job) -> Dice:
        return self.read.spread(job).dice_in(self.scope.names, job)

    def _redrawn(self, job: Job, number: int, rows: Integers, salts: Integers) -> Copies:
        return Copies(job.copies(rows, salts, self._redrawn_scopes[number]), rows)

    @cached_property
    def _redrawn_scopes(self) -> list[set[Names]]:
        """For each part, what its copies draw anew: all but what it shares with the first part, or only refers to."""
        shared = set(self.parts[0].field._lineage())
        scopes = []
        for part in self.parts:
            own = set(part.field._lineage(with_anchors=False))
            redrawn = own if part.field in shared else own - shared
            scopes.append({node.scope.names for node in self._graph.nodes(Node) if node.field in redrawn})
        return scopes

    def _lengths_of(self, number: int, copies: Copies) -> Integers:
        """Those of a plain read are known without reading."""
        part = self.parts[number]
        return part.planned_lengths(copies.job) if isinstance(part, Read) else part.made(copies.job).rows.lengths

    def _whole(self, number: int, signal: Signal) -> Pieces:
        """A part that each row has once, from its start."""
        is_as_stored = signal.stored and signal.rows.values.shape[1] == self.channels
        return Pieces(number, signal, signal.stored if is_as_stored else signal.rows, signal.origins)

    def _laid(self, number: int, copies: Copies, placing: Placing) -> Pieces:
        """A whole clip is read only as far as it is heard."""
        part = self.parts[number]
        (job, rows) = copies
        (offsets, skips, counts, snrs) = placing
        if isinstance(part, Read) and part.is_whole:
            signal = part.window(job, skips, counts)
            starts = np.zeros_like(skips)
        else:
            signal = part.signal(job, self, is_changed=False)
            starts = skips
        if len(signal.stored) == 1 and signal.rows.values.shape[1] == self.channels:
            spans = signal.stored[0]
            calls = []
        else:  # Only a part with the scene's own rows can take turns with it.
            made = signal.rows if rows is None else signal.rows.computed()
            spans = spans_of(made)
            calls = made.calls
        heard = Spans(narrow(spans.records.copy(), starts, counts), spans.owners)
        laid = Laid(heard, rows, offsets, 0.0 if snrs is None else 10 ** (snrs / -20))
        time = TimeMap((skips - offsets) / self.rate, 1.0, 0.0, skips / self.rate, (skips + counts) / self.rate)
        origins = [origin.moved(time) if job.follows_time else origin for origin in signal.origins]
        if rows is not None:
            origins = [origin._replace(rows=rows[origin.heard_in]) for origin in origins]
        self._explain(job, number, placing)
        return Pieces(number, signal, laid, origins, calls)

    def _explain(self, job: Job, number: int, placing: Placing) -> None:
        named = dict(zip(("start", "skipped", "frames", "snr"), placing, strict=True))
        for piece, notes in enumerate(job.explanation or ()):
            facts = {name: values[piece].item() for name, values in named.items() if values is not None}
            notes["effects"].append(
                {"effect": self._name, "applied": True, "part": number, **facts, **self.scope.labels}
            )

    @cached_property
    def _is_made_at_once(self) -> bool:
        """Otherwise it stays in the queue, and each row goes on to its next stage while it is in cache."""
        return bool(self.heard or self._recorded) or any(isinstance(reader, Waveform) for reader in self.readers)

    @cached_property
    def _is_shared(self) -> bool:
        return sum(not isinstance(reader, Heard) for reader in self.readers) > 1


class Heard(Sound):
    """A part of a scene: as long as the scene, with its channels, and at the places and the level that it has there."""

    def __init__(self, site: Site, scene: Field, part: Field) -> None:
        super().__init__(site)
        whole = sound_at(site, scene, self, site.shrinks)
        if not isinstance(whole, Scene):
            raise WavefeedError("Only what mix and concat return has parts. Take the part first, then apply effects.")
        fields = [each.field for each in whole.parts]
        if fields.count(part) != 1:
            raise WavefeedError("part needs one of the very objects that were given to mix, and only once.")
        self._scene = whole
        self._number = fields.index(part)
        self._part = whole.parts[self._number]
        whole.heard.add(self._number)
        self.reads = self._part.reads
        self.chains = self._part.chains
        self.is_composed = bool(self._number)
        self.is_composed |= self._part.is_composed
        self.identity = "part", self._number

    @property
    def channels(self) -> int:
        return self._scene.channels

    @property
    def all_chains(self) -> list[ParsedEffects]:
        return self._part.all_chains

    def longest(self) -> Integers:
        return self._scene.longest()

    def planned_lengths(self, job: Job) -> Integers:
        return self._scene.planned_lengths(job)

    def may_crop(self) -> list[Read]:
        return [read for read in self._scene.may_crop() if read in self.reads]

    def _uncropped_size(self) -> int | None:
        return self._scene.size

    def _make(self, job: Job) -> Signal:
        return job.once(self._scene.sums).parts[self._number]


def _alone(whole: Signal, values: Any, number: int, pieces: list[Pieces]) -> Signal:
    own = [each for each in pieces if each.part == number]
    origins = [origin for each in own for origin in each.origins]
    draws = own[0].signal.draws if own and own[0].signal.job is whole.job else ()  # Copies have other rows.
    return replace(whole, rows=replace(whole.rows, values=values), origins=origins, draws=draws)


def checked_range(name: str, value: Any, default: Range) -> Range:
    try:
        return range_like(default, value)
    except WavefeedError as error:
        raise OptionError(name, f"is no fit range: {error}") from None


def mastering(specs: Specs) -> ParsedEffects:
    chain = ParsedEffects(specs, WAVEFORM_DOMAINS, "mixtures are waveforms")
    for effect, _ in chain.steps():
        if not (effect._only_sets_gain and effect._acts_as_ours):
            raise OptionError(
                "master",
                f"has {effect}, which does more than set a gain, so the stems would not add up. "
                "Use gain, volume, avoid_clipping, loudness, compressor or limiter, or put it in augment.",
            )
    return chain
