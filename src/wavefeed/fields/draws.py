"""What became of an `Audio`: a value that an effect drew, where the crop began, and how long it now is."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wavefeed.effects.effect import Effect
from wavefeed.effects.groups import Group, OneOf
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
    """Of the latest `apply` that has the effect, or of a scene or a room. In a group, of the last member that ran."""

    def __init__(self, site: Site, audio: Field, name: str) -> None:
        super().__init__(site, audio)
        self._name = name
        self._maker = next((maker for maker in self._sound.makers if name in maker.ranges), None)
        known = {each for maker in self._sound.makers for each in maker.ranges}
        for chain in reversed(self._sound.chains):
            names = [each for effect, _ in chain.steps() for each in _draw_names(effect)]
            if name not in known and names.count(name) > 1:
                raise WavefeedError(f"Several effects draw {name}. Give each an apply of its own, and ask after it.")
            known.update(names)
        if name not in known:
            remedy = suggestion(name, known) if known else "Ask the Audio that apply returns."
            raise WavefeedError(f"No effect on this Audio draws {name!r}. {remedy}")

    def _numbers(self, job: Job) -> Any:
        if self._maker is not None:
            places = self._sound.read.spread(job).places
            return self._maker.own_draws(job)[self._name][places].astype(np.float32)
        signal = self._sound.made(job)
        for effect, drawn in reversed(signal.draws):
            if self._name in _draw_names(effect):
                return functools.reduce(_later, self._found(effect, drawn)).astype(np.float32)
        return np.full(len(signal.rows.lengths), np.nan, np.float32)

    def _found(self, effect: Effect, drawn: Any) -> Iterator[Any]:
        name, _, parameter = self._name.partition(".")
        if effect.name == name and parameter in drawn:
            values = drawn[parameter]
            yield np.where(drawn["applied"].reshape(-1, *[1] * (values.ndim - 1)), values, np.nan)
        for turn in drawn["turns"] if isinstance(effect, Group) else ():
            yield from self._found(turn.effect, turn.drawn)


def _later(earlier: Any, later: Any) -> Any:
    return np.where(np.isnan(later), earlier, later) if earlier.shape == later.shape else later


def _draw_names(effect: Effect) -> set[str]:
    own = {f"{effect.name}.{parameter}" for parameter in (*effect._ranges, *["choice"] * isinstance(effect, OneOf))}
    return own.union(*map(_draw_names, effect.effects if isinstance(effect, Group) else ()))
