"""What became of an `Audio`: a value that an effect drew, where the crop began, and how long it now is."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wavefeed.effects.effect import Effect
from wavefeed.effects.groups import OneOf
from wavefeed.engine.job import Job
from wavefeed.errors import WavefeedError, suggestion
from wavefeed.fields.field import Field, Output, Site
from wavefeed.fields.sound import sound_at


class _Fact(Output):
    """A number for each row of an `Audio`."""

    def __init__(self, site: Site, audio: Field) -> None:
        super().__init__(site)
        self._sound = sound_at(site, audio)

    @property
    def suffixes(self) -> Sequence[str]:
        return ["", *["_counts"] * self._sound.read.is_listed]

    def values(self, job: Job) -> dict[str, Any]:
        return self._sound.read.spread(job).shaped({"": self._numbers(job)})

    def _numbers(self, job: Job) -> Any:
        raise NotImplementedError


class StartTime(_Fact):
    def _numbers(self, job: Job) -> Any:
        return self._sound.read.origins(job)[0].cuts.starts / self._sound.rate


class Duration(_Fact):
    def _numbers(self, job: Job) -> Any:
        return self._sound.made(job).rows.lengths / self._sound.rate


class Draw(_Fact):
    """Of the latest `apply` that has the effect."""

    def __init__(self, site: Site, audio: Field, name: str) -> None:
        super().__init__(site, audio)
        self._name = name
        known: set[str] = set()
        for chain in reversed(self._sound.chains):
            names = [each for effect, _ in chain.steps() for each in _draw_names(effect)]
            if names.count(name) > 1:
                raise WavefeedError(f"Several effects draw {name}. Give each an apply of its own, and ask after it.")
            known.update(names)
            if name in known:
                return
        remedy = suggestion(name, known) if known else "Ask the Audio that apply returns."
        raise WavefeedError(f"No effect on this Audio draws {name!r}. {remedy}")

    def _numbers(self, job: Job) -> Any:
        signal = self._sound.made(job)
        found = (each for effect, drawn in reversed(signal.draws) for each in self._found(effect, drawn))
        return next(found, np.full(len(signal.rows.lengths), np.nan)).astype(np.float32)

    def _found(self, effect: Effect, drawn: Any) -> Iterator[Any]:
        name, _, parameter = self._name.partition(".")
        if effect.name == name and parameter in drawn:
            values = drawn[parameter]
            yield np.where(drawn["applied"].reshape(-1, *[1] * (values.ndim - 1)), values, np.nan)
        for number, member in enumerate(effect.effects if isinstance(effect, OneOf) else ()):
            yield from self._found(member, effect._of_member(drawn, number))  # type: ignore[attr-defined]


def _draw_names(effect: Effect) -> list[str]:
    if isinstance(effect, OneOf):
        return [f"{effect.name}.choice", *(name for member in effect.effects for name in _draw_names(member))]
    return [f"{effect.name}.{parameter}" for parameter in effect._ranges]
