"""Effects that are made of others: one of them, some of them, or all."""

import copy
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.rows import Rows
from wavefeed.effects.deepspeech import DeepSpeech
from wavefeed.effects.effect import WAVEFORM_DOMAINS, Drawn, Effect, draws_of, movement_of, result_of
from wavefeed.effects.movement import Movement
from wavefeed.effects.ranges import Range
from wavefeed.effects.spec import parse
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

Applier = Callable[[Effect, Rows, Drawn], Rows]

_MOST_WORDINGS = 64


class MemberRun(NamedTuple):
    """An effect that has run, with the lengths and the rate of the rows before and after it."""

    effect: Effect
    drawn: Any
    before: Rows
    after: Rows

    @classmethod
    def of(cls, effect: Effect, drawn: Drawn, before: Rows, after: Rows) -> "MemberRun":
        """It keeps no samples alive."""
        return cls(effect, drawn, *(Rows(None, rows.lengths, rows.rate, rows.buffers) for rows in (before, after)))

    def leaves(self) -> Iterator["MemberRun"]:
        """Itself, or the members of a group at any depth, in the order in which they ran."""
        if not isinstance(self.effect, Group):
            yield self
            return
        for turn in self.drawn["turns"]:
            yield from turn.leaves()


class Group(Effect):
    """Each member draws just before it runs, since those before it may have changed the rows' lengths."""

    effects: Sequence[Any] = field(kw_only=False)

    _is_group = True

    def __post_init__(self) -> None:
        listed = self.effects if isinstance(self.effects, list | tuple) else [self.effects]
        members = tuple(parse(member) for member in listed)
        if any(isinstance(member, DeepSpeech) for member in members):
            remedy = f"Put the group outside: deepspeech[{self.name}[a,b]]."
            raise WavefeedError(f"Each choice of {self.name} is one effect. {remedy}")
        if not sum(member.p for member in members):
            example = f"{self.name}[lowpass,highpass]"
            raise WavefeedError(f"{self.name} needs at least one effect with p above 0, as in {example}.")
        domains = sorted({member.domain for member in members})
        if len(domains) > 1 and tuple(domains) != WAVEFORM_DOMAINS:
            raise WavefeedError(f"{self.name} mixes the domains {' and '.join(domains)}. Group effects of one domain.")
        keeps_token_count = any(member._keeps_token_count for member in members)
        vars(self).update(effects=members, domain=domains[-1], _keeps_token_count=keeps_token_count)
        vars(self)["_only_sets_gain"] = all(member._only_sets_gain and member._acts_as_ours for member in members)
        super().__post_init__()

    def __str__(self) -> str:
        return self._text(map(str, self.effects))

    @property
    def max_stretch(self) -> float:
        return float(math.prod(max(1, member.max_stretch) for member in self.effects))

    @property
    def min_stretch(self) -> float:
        return float(math.prod(min(1, member.min_stretch) for member in self.effects))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        drawn: dict[str, Any] = {"dice": dice}
        return super().draw(dice, rows) | drawn

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        return self._run_members(rows, drawn, result_of)

    def _run_members(self, rows: Rows, drawn: dict[str, Any], apply_one: Applier) -> Rows:
        drawn["turns"] = []
        for number, member in enumerate(self._members):
            before = rows
            own = draws_of(member, drawn["dice"].within(number), rows)
            own["applied"] = own["applied"] & drawn["applied"] & self._takes(drawn, number)
            if member._is_group or own["applied"].any():
                rows = apply_one(member, rows, own)
            drawn["turns"].append(MemberRun.of(member, own, before, rows))
        return rows

    @property
    def _members(self) -> Sequence[Effect]:
        return self.effects

    def _takes(self, drawn: Drawn, number: int) -> Flags | bool:
        """Which rows a member is for."""
        return True

    def _lengths_after(self, rows: Rows, drawn: Drawn) -> Integers:
        def lengths_only(member: Effect, before: Rows, own: Drawn) -> Rows:
            return replace(before, lengths=member._lengths_after(before, own))

        return self._run_members(rows, drawn, lengths_only).lengths

    @property
    def _is_native(self) -> bool:
        return self._is_ours and all(member._is_native for member in self.effects)

    @property
    def _can_be_followed(self) -> bool:
        return all(member._can_be_followed for member in self.effects)

    def _movement(self) -> Movement:
        """It tells only what may move. Labels follow the members, one by one."""
        by_kind = zip(*map(movement_of, self.effects), strict=True)
        return Movement(*(next(filter(None, rules), None) for rules in by_kind))

    def _prepare(self, rate: int) -> None:
        for member in self._members:
            member._prepare(rate)

    def _check_channels(self, channels: int) -> None:
        for member in self._members:
            member._check_channels(channels)

    def _keeping_hits(self) -> Effect:
        group = copy.copy(self)
        vars(group).pop("_members", None)
        vars(group)["effects"] = tuple(member._keeping_hits() for member in self.effects)
        return group

    def _scheduled(self) -> bool:
        return super()._scheduled() or any(member._scheduled() for member in self.effects)

    def _explain(self, drawn: Any, row: int, rate: float) -> dict[str, Any]:
        taken = [turn for turn in drawn["turns"] if turn.drawn["applied"][row]]
        return {"applied": bool(taken), "effects": [_explained(turn, row, rate) for turn in taken]}

    def _fingerprint(self) -> str:
        return self._text(member._fingerprint() for member in self.effects)

    def _text(self, members: Iterable[str]) -> str:
        options = [f"{key}={value}" for key, value in self._settings().items() if key != "effects"]
        return f"{self.name}[{','.join([*members, *options])}]"


class Chain(Group):
    """Give a row all of `effects` in order, or none of them. Each keeps its own chance `p` too."""

    name = "chain"


class _Weighted(Group):
    """The members' own `p` values serve as weights."""

    @cached_property
    def _members(self) -> Sequence[Effect]:
        certain = list(map(copy.copy, self.effects))
        for member in certain:
            vars(member)["p"] = 1.0
        return certain


class SomeOf(_Weighted):
    """Give each row `n` of `effects`, in the order in which they are listed. Their own `p` values serve as weights."""

    name = "some_of"
    n: Range = Range(1, integer=True, limits=(0, 1000))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n.highest > (count := sum(member.p > 0 for member in self.effects)):
            raise WavefeedError(f"n={self.n} asks for more than its {count} effect(s). Lower it.")

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        """Each member waits for a random time that is shorter for a higher weight, and the first n are taken."""
        drawn = super().draw(dice, rows)
        weights = np.array([member.p for member in self.effects])
        waits = -np.log1p(-dice.uniform("choice", len(weights))) / np.maximum(weights, 1e-300)
        return drawn | {"taken": waits.argsort(axis=1).argsort(axis=1) < drawn["n"][:, None]}

    def _takes(self, drawn: Drawn, number: int) -> Flags:
        return drawn["taken"][:, number]


class OneOf(_Weighted):
    """Give each row one of `effects`. Their own `p` values serve as weights."""

    name = "one_of"

    @property
    def max_stretch(self) -> float:
        return float(max(member.max_stretch for member in self.effects))

    @property
    def min_stretch(self) -> float:
        return float(min(member.min_stretch for member in self.effects))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        bounds = np.cumsum([member.p for member in self.effects])
        return super().draw(dice, rows) | {"choice": bounds.searchsorted(dice.uniform("choice") * bounds[-1], "right")}

    def _takes(self, drawn: Drawn, number: int) -> Flags:
        return np.asarray(drawn["choice"] == number)

    def _explain(self, drawn: Any, row: int, rate: float) -> dict[str, Any]:
        chosen = _explained(drawn["turns"][drawn["choice"][row]], row, rate)
        return {"applied": chosen["applied"], "choice": chosen}


class Worded(OneOf):
    """One effect whose parameters list words to choose from, as `codec[format=mp3|opus]` does."""

    words: Any = None

    @classmethod
    def of(cls, effect: Any, arguments: dict[str, Any], words: dict[str, str]) -> "Worded":
        choices = [[word.strip() for word in text.split("|")] for text in words.values()]
        if math.prod(map(len, choices)) > _MOST_WORDINGS:
            raise WavefeedError(f"Its words give more than {_MOST_WORDINGS} choices, the limit. List fewer.")
        wordings = (dict(zip(words, chosen, strict=True)) for chosen in itertools.product(*choices))
        group = cls([effect(**arguments | {"p": 1} | each) for each in wordings], p=arguments.get("p", 1), words=words)
        vars(group)["name"] = effect.name
        return group

    def __str__(self) -> str:
        first: Effect = self.effects[0]
        settings = first._settings() | self.words | ({"p": self.p} if self.p != 1 else {})
        return first._spec(
            {each.name: settings[each.name] for each in dataclasses.fields(first) if each.name in settings}
        )

    def _explain(self, drawn: Any, row: int, rate: float) -> dict[str, Any]:
        member, own, *_ = drawn["turns"][drawn["choice"][row]]
        return dict(member._explain(own, row, rate)) | {name: getattr(member, name) for name in self.words}


def _explained(turn: MemberRun, row: int, rate: float) -> dict[str, Any]:
    return {"effect": turn.effect.name, **turn.effect._explain(turn.drawn, row, rate)}
