"""A list of effects, in the order in which they run."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Integers
from wavefeed.augment.effect import DOMAINS, WAVEFORM_DOMAINS, Drawn, Effect
from wavefeed.augment.spec import parse
from wavefeed.dsp.rows import Rows, finite
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

Spec = str | Effect | Callable[[Floats, int], Any]
Specs = Spec | Sequence[Spec] | None


class Step(NamedTuple):
    effect: Effect
    occurrence: int  # Among effects of its name, so that adding another effect changes none of its draws.

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return self.effect.draw(dice.within(self.effect.name, self.occurrence), rows)

    def explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        return {"effect": self.effect.name, **self.effect._explain(drawn, row, rate)}


class Chain:
    """Parsed effects. One outside `domains` is refused, with `why_not` as the reason."""

    def __init__(self, specs: Specs, domains: Collection[str], why_not: str) -> None:
        seen: Counter[str] = Counter()
        self._steps: list[Step] = []
        for effect in map(parse, specs if isinstance(specs, list | tuple) else [] if specs is None else [specs]):
            if effect.domain not in domains:
                raise WavefeedError(
                    f"Effect {effect} acts on the {effect.domain} domain, but {why_not}. "
                    f"Use effects in these domains: {', '.join(domains)}."
                )
            self._steps.append(Step(effect, seen[effect.name]))
            seen[effect.name] += 1
        self._steps.sort(key=lambda step: DOMAINS.index(step.effect.domain))
        self._shortening = [min(1, effect.min_stretch) for effect, _ in self.steps(*WAVEFORM_DOMAINS)]

    def steps(self, *domains: str) -> list[Step]:
        return [step for step in self._steps if step.effect.domain in domains]

    def muted(self) -> "Chain":
        """No effects, but tasks read the same input for it."""
        muted = Chain((), (), "")
        muted._shortening = self._shortening
        return muted

    def prepare(self, rate: int) -> None:
        for step in self._steps:
            try:
                step.effect._prepare(rate)
            except WavefeedError as error:
                raise WavefeedError(f"Effect {step.effect}: {error}") from error

    def apply_to_clip(self, samples: Floats, rate: int, dice: Dice) -> Floats:
        """A copy of channels × samples, after the waveform effects."""
        rows = Rows.single(samples, rate)
        finite("Audio", rows.values)
        for step in self.steps(*WAVEFORM_DOMAINS):
            rows = step.effect.apply(rows, step.draw(dice, rows))
        return rows.row(0)

    def scheduled(self) -> list[str]:
        """The effects that need a clock."""
        return [str(effect) for effect, _ in self._steps if effect._scheduled()]

    def longest(self, lengths: Integers, *domains: str, least: Callable[[], Integers | int] = int) -> Integers:
        """What these lengths can grow to. `least` gives the lengths that the transcripts need."""
        for effect, _ in self.steps(*domains):
            if effect.max_stretch > 1:
                lengths = np.ceil(lengths * effect.max_stretch).astype(np.int64)
            if effect._keeps_token_count:
                lengths = np.maximum(lengths, least())
        return lengths

    def input_length(self, length: int) -> int:
        """How many samples are sure to leave `length` after the waveform effects."""
        for factor in reversed(self._shortening):
            length = int(np.ceil(length / factor))
        return length

    def fingerprint(self) -> list[str]:
        return [effect._fingerprint() for effect, _ in self._steps]


class Augment:
    """Waveform effects for single clips.

    Example:
        >>> quiet = Augment(["volume[dbfs=-20~5]"])(np.ones(16000, np.float32), 16000, seed=0)
    """

    def __init__(self, specs: Specs) -> None:
        self._chain = Chain(specs, WAVEFORM_DOMAINS, "Augment makes waveforms only")

    def __call__(self, audio: Any, rate: int, *, seed: int, clock: float = 0.0) -> Floats:
        """A new array with the effects applied to `audio`, which is samples or channels × samples."""
        samples = checks.floats("Audio", audio)
        if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < len(samples) <= max(samples.shape[1], 8)):
            raise WavefeedError(f"Audio must be samples or channels × samples, not {samples.shape}. Transpose it?")
        rate = checks.whole("rate", rate)
        dice = Dice((checks.whole("seed", seed, 0),), np.zeros(1, np.int64), checks.number("clock", clock))
        self._chain.prepare(rate)
        result = self._chain.apply_to_clip(np.atleast_2d(samples), rate, dice)
        return result if samples.ndim == 2 else result[0]
