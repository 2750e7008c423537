"""The sum of several sounds, and each of them as it is heard in that sum."""

import functools
import itertools
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.effects.chain import Chain, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.engine.host import HOST, MIXTURE, Mixer, backend_for
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.field import Field, Site
from wavefeed.fields.sound import Sound, sound_at


class _Sums(NamedTuple):
    mixture: Signal
    parts: list[Signal]


class Mixed(Sound):
    """One pass writes each part and their sum. A part that is itself a sum, and has no other use, joins that pass."""

    def __init__(self, site: Site, length: str, master: Specs, recorded: Field | None, *parts: Field) -> None:
        super().__init__(site)
        self._follows_first = checks.choice("length", length, ("first", "longest")) == "first"
        self._master = site.graph.catalogue.for_any(self.field, lambda: mastering(master))
        self._parts = [self._bound(site, part) for part in parts]
        self._recorded = [] if recorded is None else [self._bound(site, recorded)]
        self.reads = [read for part in self._parts for read in part.reads]
        self.chains = [*self._parts[0].chains]
        self.identity = "mix", length, self._master.fingerprint(), recorded is None

    @property
    def all_chains(self) -> list[Chain]:
        return [self._master, *(chain for part in self._parts for chain in part.all_chains)]

    def prepare(self) -> None:
        for part in (*self._parts, *self._recorded):
            if part.read.views > 1 or part.read.is_listed:
                raise WavefeedError("mix needs one clip of each part for an example. Remove views and lists of clips.")
            if part.rate != self.rate:
                raise WavefeedError(f"mix has parts at {self.rate:g} and {part.rate:g} Hz. Give them one rate.")
            if part.channels not in (1, self.channels):
                raise WavefeedError(f"mix has parts of {part.channels} and {self.channels} channels. Make them equal.")
        self._master.prepare(int(self.rate), self.channels)

    def runs_on_device(self) -> bool:
        return not self._master.steps()

    def longest(self) -> Integers:
        parts = self._parts[:1] if self._follows_first else self._parts + self._recorded
        return functools.reduce(np.maximum, (part.longest() for part in parts))

    def number_of(self, part: Field) -> int:
        if part not in (fields := [each.field for each in self._parts]):
            raise WavefeedError("part needs one of the very objects that were given to mix.")
        return fields.index(part)

    def part(self, number: int) -> Sound:
        return self._parts[number]

    def sums(self, job: Job) -> _Sums:
        """Call it through `job.once`."""
        by_part, lengths = self._summands(job)
        names = [*map(str, range(len(self._parts))), *[MIXTURE] * len(self._recorded)]
        stems = {name: [each.stored or each.rows for each in own] for name, own in zip(names, by_part, strict=True)}
        first, width = by_part[0][0], self.needed or int(lengths.max())
        outline = replace(first.rows, values=np.empty((len(lengths), self.channels, 0)), lengths=lengths)
        origins = [[origin for each in own for origin in each.origins] for own in by_part[: len(self._parts)]]
        mixture = Signal(job, outline, first.spread, list(itertools.chain(*origins)), draws=first.draws)
        if self._master.steps():
            mixer = Mixer(stems, outline, width)
            mixture = mixture.done("mix", mixer.to_master()).taken_on(
                self.scope, self._master.steps(), may_upload=False
            )
            out, rows, finite_rows = mixer.mixed(mixture.effects(*WAVEFORM_DOMAINS).rows)
        else:
            mixture.backend = (
                backend_for(job.device, (), self.rate) if job.device is not None and self.may_upload else HOST
            )
            out, rows, finite_rows = mixture.backend.mixed(stems, outline, width)
        mixture.done("mix", rows).done("mix", mixture.rows.computed(), is_finished=True)
        job.finite_rows.append(finite_rows)
        job.tally.audio_seconds = float(lengths.sum()) / self.rate
        parts = [
            replace(mixture, rows=replace(mixture.rows, values=out[name]), origins=own, draws=summands[0].draws)
            for name, own, summands in zip(names, origins, by_part, strict=False)
        ]
        return _Sums(mixture, parts)

    def _make(self, job: Job) -> Signal:
        return job.once(self.sums).mixture

    def _bound(self, site: Site, part: Any) -> Sound:
        """Only a part that is as long as the mix has to be read further for later effects."""
        is_as_long = getattr(part, "_seconds", None) == self.field._seconds
        return sound_at(site, part, self, site.shrinks if is_as_long else ())

    def _summands(self, job: Job) -> tuple[list[list[Signal]], Integers]:
        """Those of each part, and the lengths of the mix."""
        for sound in self._sounds:
            sound.made(job)
        by_part = [
            list(itertools.chain(*part._summands(job)[0]))
            if isinstance(part, Mixed) and part._joins_its_reader
            else [part.signal(job, self, is_changed=False).cut(self.needed)]
            for part in (*self._parts, *self._recorded)
        ]
        deciding = by_part[0] if self._follows_first else itertools.chain(*by_part)
        lengths = np.maximum.reduce([signal.rows.lengths for signal in deciding])
        for signal in itertools.chain(*by_part[1:]) if self._follows_first else ():
            signal.cut(lengths)
        return by_part, lengths

    @cached_property
    def _sounds(self) -> list[Sound]:
        """All that its pass sums, in the order in which they were written. `explain` lists them so."""
        sounds: list[Sound] = []
        for part in (*self._parts, *self._recorded):
            sounds += part._sounds if isinstance(part, Mixed) and part._joins_its_reader else [part]
        return sorted(sounds, key=lambda sound: sound.field._serial)

    @cached_property
    def _joins_its_reader(self) -> bool:
        return len(self.readers) == 1 and not (self.is_watched or self._recorded or self._master.steps())

    @cached_property
    def _is_shared(self) -> bool:
        return sum(not isinstance(reader, Heard) for reader in self.readers) > 1


class Heard(Sound):
    """A part of a mix: as long as the mix, with its channels, and at the level that it has there."""

    def __init__(self, site: Site, mix: Field, part: Field) -> None:
        super().__init__(site)
        mixed = sound_at(site, mix, self, site.shrinks)
        if not isinstance(mixed, Mixed):
            raise WavefeedError("Only what mix returns has parts. Take the part first, and then apply effects.")
        self._mix, self._number = mixed, mixed.number_of(part)
        self.reads, self.chains = mixed.part(self._number).reads, mixed.part(self._number).chains
        self.identity = "part", self._number

    @property
    def channels(self) -> int:
        return self._mix.channels

    @property
    def all_chains(self) -> list[Chain]:
        return self._mix.part(self._number).all_chains

    def longest(self) -> Integers:
        return self._mix.longest()

    def _make(self, job: Job) -> Signal:
        return job.once(self._mix.sums).parts[self._number]


def mastering(specs: Specs) -> Chain:
    chain = Chain(specs, WAVEFORM_DOMAINS, "mixtures are waveforms")
    for effect, _ in chain.steps():
        if not (effect._only_sets_gain and effect._acts_as_ours):
            raise OptionError(
                "master",
                f"has {effect}, which does more than set a gain, so the stems would not add up. "
                "Use gain, volume, loudness, compressor or limiter, or put it in augment.",
            )
    return chain
