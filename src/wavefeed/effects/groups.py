"""Choosing among effects."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from wavefeed.dsp.rows import Rows
from wavefeed.effects.deepspeech import DeepSpeech
from wavefeed.effects.effect import WAVEFORM_DOMAINS, Drawn, Effect, draws_of, movement_of, result_of
from wavefeed.effects.movement import NO_CHANGE, Movement, Rule
from wavefeed.effects.spec import parse
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice


class OneOf(Effect):
    """Give each row one of `effects`. Their own `p` values serve as weights."""

    name = "one_of"
    effects: Sequence[Any] = field(kw_only=False)

    _is_group = True

    def __post_init__(self) -> None:
        listed = self.effects if isinstance(self.effects, list | tuple) else [self.effects]
        members = tuple(parse(member) for member in listed)
        if any(isinstance(member, DeepSpeech) for member in members):
            raise WavefeedError("Each choice of one_of is one effect. Put the group outside: deepspeech[one_of[a,b]].")
        if not sum(member.p for member in members):
            raise WavefeedError("one_of needs at least one effect with p above 0, as in one_of[lowpass,highpass].")
        domains = sorted({member.domain for member in members})
        if len(domains) > 1 and tuple(domains) != WAVEFORM_DOMAINS:
            raise WavefeedError(f"one_of mixes the domains {' and '.join(domains)}. Group effects of one domain.")
        keeps_token_count = any(member._keeps_token_count for member in members)
        vars(self).update(effects=members, domain=domains[-1], _keeps_token_count=keeps_token_count)
        vars(self)["_only_sets_gain"] = all(member._only_sets_gain and member._acts_as_ours for member in members)
        super().__post_init__()

    def __str__(self) -> str:
        return self._text(map(str, self.effects))

    @property
    def max_stretch(self) -> float:
        return float(max(member.max_stretch for member in self.effects))

    @property
    def min_stretch(self) -> float:
        return float(min(member.min_stretch for member in self.effects))

    @property
    def _is_native(self) -> bool:
        return self._is_ours and all(member._is_native for member in self.effects)

    @property
    def _can_be_followed(self) -> bool:
        return all(member._can_be_followed for member in self.effects)

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        bounds = np.cumsum([member.p for member in self.effects])
        choice = bounds.searchsorted(dice.uniform("choice") * bounds[-1], "right")
        drawn: dict[str, Any] = {"applied": self._applied(dice), "choice": choice}
        for number, member in enumerate(self.effects):
            drawn[str(number)] = draws_of(member, dice.within(number), rows)
        return drawn

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        for number, member in enumerate(self.effects):
            if (own := self._of_member(drawn, number))["applied"].any():
                rows = result_of(member, rows, own)
        return rows

    def _movement(self) -> Movement:
        def chosen(rules: tuple[Rule | None, ...], no_change: float) -> Rule:
            def rule(drawn: Any, *rows: Rows) -> Any:
                values = [own(self._of_member(drawn, n), *rows) if own else no_change for n, own in enumerate(rules)]
                return np.select([drawn["choice"] == number for number in range(len(rules))], values)

            return rule

        by_field = zip(*map(movement_of, self.effects), strict=True)
        return Movement(*(chosen(*each) if any(each[0]) else None for each in zip(by_field, NO_CHANGE, strict=True)))

    def _of_member(self, drawn: dict[str, Any], number: int) -> Drawn:
        return {**drawn[str(number)], "applied": drawn["applied"] & (drawn["choice"] == number)}

    def _prepare(self, rate: int) -> None:
        for member in self.effects:
            member._prepare(rate)

    def _check_channels(self, channels: int) -> None:
        for member in self.effects:
            member._check_channels(channels)

    def _keeping_hits(self) -> Effect:
        group = copy.copy(self)
        vars(group)["effects"] = tuple(member._keeping_hits() for member in self.effects)
        return group

    def _scheduled(self) -> bool:
        return any(member._scheduled() for member in self.effects)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        number = int(drawn["choice"][row])
        chosen = self.effects[number]._explain(self._of_member(drawn, number), row, rate)
        return {"applied": chosen["applied"], "choice": {"effect": self.effects[number].name, **chosen}}

    def _fingerprint(self) -> str:
        return self._text(member._fingerprint() for member in self.effects)

    def _text(self, members: Iterable[str]) -> str:
        return f"{self.name}[{','.join(members)}{f',p={self.p}' * (self.p != 1)}]"
