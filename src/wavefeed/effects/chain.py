"""A list of effects, in the order in which they run."""

import contextlib
import copy
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.effects.deepspeech import members_of
from wavefeed.effects.effect import DOMAINS, WAVEFORM_DOMAINS, Effect, movement_of
from wavefeed.effects.spec import parse
from wavefeed.effects.stretch import has_hits
from wavefeed.errors import WavefeedError
from wavefeed.limits import MOST_STRETCH
from wavefeed.stores.clips import Clips


class Step(NamedTuple):
    """An effect in its chain."""

    effect: Effect
    occurrence: int  # Among effects of its name, so that adding another effect changes none of its draws.


Spec = str | Effect | Callable[..., Any] | Step  # A step of another chain keeps its draws.
Specs = Spec | Sequence[Spec] | None


class ParsedEffects:
    """Parsed effects. One outside `domains` is refused, with `why_not` as the reason."""

    def __init__(self, specs: Specs, domains: Collection[str], why_not: str) -> None:
        seen: Counter[str] = Counter()
        self._steps: list[Step] = []
        listed = specs if isinstance(specs, list | tuple) else [] if specs is None else [specs]
        for spec in listed:
            for effect in [spec.effect] if isinstance(spec, Step) else members_of(parse(spec)):
                if effect.domain not in domains:
                    raise WavefeedError(
                        f"Effect {effect} acts on the {effect.domain} domain, but {why_not}. "
                        f"Use effects in these domains: {', '.join(domains)}."
                    )
                self._steps.append(spec if isinstance(spec, Step) else Step(effect, seen[effect.name]))
                seen[effect.name] += 1
        self._steps.sort(key=lambda step: DOMAINS.index(step.effect.domain))
        longest = math.prod(max(1, effect.max_stretch) for effect, _ in self._steps)
        shortest = math.prod(min(1, effect.min_stretch) for effect, _ in self._steps)
        if longest > MOST_STRETCH or shortest * MOST_STRETCH < 1:
            raise WavefeedError(
                f"The effects can change a length more than {MOST_STRETCH:,}-fold, the limit. Use fewer."
            )

    def steps(self, *domains: str) -> list[Step]:
        """Those in these domains, or all."""
        return [step for step in self._steps if step.effect.domain in (domains or DOMAINS)]

    def prepare(self, rate: int, channels: int | None = None) -> None:
        """Load what the effects need, and refuse those that do not suit such sound."""
        for step in self._steps:
            with _naming(step.effect):
                step.effect._prepare(rate)
                if channels is not None:
                    step.effect._check_channels(channels)

    def scheduled(self) -> list[str]:
        """The effects that need a clock."""
        return [str(effect) for effect, _ in self._steps if effect._scheduled()]

    def moves_time(self) -> bool:
        return any(movement_of(effect).moves_time for effect, _ in self._steps)

    def unfollowed(self) -> Effect | None:
        """The first effect that labels in time cannot follow."""
        return next((effect for effect, _ in self._steps if not effect._can_be_followed), None)

    def keeping_hits(self) -> "ParsedEffects":
        """For stems and for labelled music: effects that name no method take one that neither doubles nor drops."""
        chain = copy.copy(self)
        chain._steps = [Step(effect._keeping_hits(), occurrence) for effect, occurrence in self._steps]
        return chain

    def suited_to(self, clips: Clips) -> "ParsedEffects":
        """It goes by the corpus, so that asking for its events, or exporting them, does not change the sound."""
        return self.keeping_hits() if has_hits(clips) else self

    def longest_input(self, length: int) -> int:
        """How many samples are sure to grow to no more than `length`."""
        for effect, _ in reversed(self._steps):
            length = int(length / max(1, effect.max_stretch))
        return length

    def longest(self, lengths: Integers, *domains: str, least: Callable[[], Integers | int] = int) -> Integers:
        """What these lengths can grow to. `least` gives a frame for each token, which `tempo` leaves."""
        for effect, _ in self.steps(*domains):
            if effect.max_stretch > 1:
                lengths = np.ceil(lengths * effect.max_stretch).astype(np.int64)
            if effect._keeps_token_count:
                lengths = np.maximum(lengths, least())
        return lengths

    def input_length(self, length: int) -> int:
        """How many samples are sure to leave `length` after the waveform effects."""
        for effect, _ in reversed(self.steps(*WAVEFORM_DOMAINS)):
            length = int(np.ceil(length / min(1, effect.min_stretch)))
        return length

    def fingerprint(self) -> list[str]:
        fingerprints = []
        for effect, _ in self._steps:
            with _naming(effect):  # It opens the effect's source.
                fingerprints.append(effect._fingerprint())
        return fingerprints


@contextlib.contextmanager
def _naming(effect: Effect) -> Iterator[None]:
    try:
        yield
    except WavefeedError as error:
        raise WavefeedError(f"Effect {effect}: {error}") from error
