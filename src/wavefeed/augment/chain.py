"""A list of effects, in the order in which they run."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.augment.effect import DOMAINS, WAVEFORM_DOMAINS, Drawn, Effect
from wavefeed.augment.spec import parse
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

Specs = str | Effect | Sequence[str | Effect] | None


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

    def steps(self, *domains: str) -> list[Step]:
        return [step for step in self._steps if step.effect.domain in domains]

    def prepare(self, rate: int) -> None:
        for step in self._steps:
            try:
                step.effect._prepare(rate)
            except WavefeedError as error:
                raise WavefeedError(f"Effect {step.effect}: {error}") from error

    def scheduled(self) -> list[str]:
        """The effects that need a clock."""
        return [str(effect) for effect, _ in self._steps if any(each.scheduled for each in effect._ranges().values())]

    def longest(self, lengths: NDArray[np.int64], *domains: str) -> NDArray[np.int64]:
        """What these lengths can grow to."""
        for effect, _ in self.steps(*domains):
            if effect.max_stretch > 1:
                lengths = np.ceil(lengths * effect.max_stretch).astype(np.int64)
        return lengths

    def input_length(self, length: int) -> int:
        """How many samples are sure to leave `length` after the waveform effects."""
        for effect, _ in reversed(self.steps(*WAVEFORM_DOMAINS)):
            length = int(np.ceil(length / min(1, effect.min_stretch)))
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

    def __call__(self, audio: Any, rate: int, *, seed: int, clock: float = 0.0) -> NDArray[np.float32]:
        """A new array with the effects applied to `audio`, which is samples or channels × samples."""
        samples = checks.finite_floats("Audio", audio)
        if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < len(samples) <= max(samples.shape[1], 8)):
            raise WavefeedError(f"Audio must be samples or channels × samples, not {samples.shape}. Transpose it?")
        rate = checks.whole("rate", rate)
        dice = Dice((checks.whole("seed", seed, 0),), np.zeros(1, np.int64), checks.number("clock", clock))
        self._chain.prepare(rate)
        rows = Rows.single(np.atleast_2d(samples), rate)
        for step in self._chain.steps(*WAVEFORM_DOMAINS):
            rows = step.effect.apply(rows, step.draw(dice, rows))
        return rows.row(0) if samples.ndim == 2 else rows.row(0)[0]
