"""Audio after effects."""

from functools import cached_property

from wavefeed.arrays import Integers
from wavefeed.effects.chain import Chain, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.engine.host import suit_device
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.fields.field import Field, Site
from wavefeed.fields.sound import Sound, sound_at
from wavefeed.fields.sources import features_are_no_audio


class Applied(Sound):
    def __init__(self, site: Site, audio: Field, specs: Specs) -> None:
        super().__init__(site)
        why_not = "apply gives audio. Give it to features(augment=)"
        self._parsed = site.graph.catalogue.for_any(self.field, lambda: Chain(specs, WAVEFORM_DOMAINS, why_not))
        shrinks = (effect.min_stretch for effect, _ in self._parsed.steps() if effect.min_stretch < 1)
        self._before = sound_at(site, audio, self, (*shrinks, *site.shrinks))
        self.reads, self.chains = self._before.reads, [*self._before.chains, self._parsed]
        self.identity = "apply", self._parsed.fingerprint()

    @cached_property
    def _chain(self) -> Chain:
        return self._parsed.suited_to(self.read.source.clips)

    @property
    def all_chains(self) -> list[Chain]:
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

    def _make(self, job: Job) -> Signal:
        steps = self._chain.steps()
        return self._before.signal(job, self, steps, is_changed=True).effects(*WAVEFORM_DOMAINS).cut(self.needed)


class Standardised(Sound):
    """Each row at mean 0 and variance 1. That is for a model, so the preview and exports do without."""

    identity = "normalize"

    def __init__(self, site: Site, audio: Field) -> None:
        super().__init__(site)
        self._before = sound_at(site, audio, self, site.shrinks)
        self.reads, self.chains = self._before.reads, self._before.chains

    def longest(self) -> Integers:
        return self._before.longest()

    def _make(self, job: Job) -> Signal:
        signal = self._before.signal(job, self, is_changed=True)
        return signal if job.request.plain else signal.standardised()
