"""Audio after effects."""

from functools import cached_property

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.rows import Rows
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS, draws_of
from wavefeed.engine.backends import suit_device
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.fields.field import Field, Site
from wavefeed.fields.sound import Derived
from wavefeed.fields.sources import features_are_no_audio
from wavefeed.sampling.windows import at_most


class Applied(Derived):
    def __init__(self, site: Site, audio: Field, specs: Specs) -> None:
        why_not = "apply gives audio. Give it to features(augment=)"
        self._parsed = site.graph.catalogue.for_any(site.field, lambda: ParsedEffects(specs, WAVEFORM_DOMAINS, why_not))
        shrinks = (effect.min_stretch for effect, _ in self._parsed.steps() if effect.min_stretch < 1)
        super().__init__(site, audio, tuple(shrinks))
        self.chains = [*self.chains, self._parsed]
        self.identity = "apply", self._parsed.fingerprint()

    @cached_property
    def _chain(self) -> ParsedEffects:
        return self._parsed.suited_to(self.read.source.clips)

    @property
    def all_chains(self) -> list[ParsedEffects]:
        return [*self._before.all_chains, self._parsed]

    def prepare(self) -> None:
        if self._chain.steps() and self.read.source.holds_features:
            raise features_are_no_audio("Give effects on features to features(augment=).")
        self._chain.prepare(int(self.rate), self.channels)

    def runs_on_device(self) -> bool:
        return suit_device(self._chain.steps(), self.rate)

    def longest(self) -> Integers:
        lengths = self._before.longest()
        return lengths if self.size else self._parsed.longest(lengths)

    def planned_lengths(self, job: Job) -> Integers:
        lengths = self._before.planned_lengths(job)
        dice = self.read.spread(job).dice_in(self.scope.names, job)
        for effect, occurrence in self._chain.steps() if job.request.effects else ():
            if effect.min_stretch != 1 or effect.max_stretch != 1:
                outline = Rows(np.empty((len(lengths), self.channels, 0)), lengths, self.rate, job.buffers)
                lengths = effect._lengths_after(
                    outline, draws_of(effect, dice.within(effect.name, occurrence), outline)
                )
        return at_most(lengths, self.needed)

    def _uncropped_size(self) -> int | None:
        return None if any(effect.max_stretch > 1 for effect, _ in self._parsed.steps()) else self._before.size

    def _make(self, job: Job) -> Signal:
        steps = self._chain.steps()
        return self._before.signal(job, self, steps, is_changed=True).effects(*WAVEFORM_DOMAINS).cut(self.needed)


class Standardised(Derived):
    """Each row at mean 0 and variance 1. That is for a model, so the preview and exports do without."""

    identity = "normalize"

    def _make(self, job: Job) -> Signal:
        signal = self._before.signal(job, self, is_changed=True)
        return signal if job.request.plain else signal.standardised()
