"""A parameter's values over training."""

import math
import re
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

DECIBELS = (-300, 300)

# Atomic groups, so that a long run of digits or spaces is not tried in every division.
_WHOLE = r"(?>\s*([-+]?[0-9]+)\s*)"
_DECIMAL = r"(?>\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*)"


@dataclass(frozen=True)
class Range:
    """Values drawn uniformly within `radius` of a centre that moves from `start` to `end` as the clock runs.

    As the default of an effect's parameter, it also says what users may set that parameter to.

    Args:
        integer: Take whole numbers only, and round each draw half to even.
        limits: The lowest and the highest value that may be drawn.
        choices: Draw one of these instead, each as likely. Text such as `0.9|1|1.1` sets them.
    """

    start: float = 0
    end: float | None = None
    radius: float = 0
    _: KW_ONLY
    integer: bool = False
    limits: tuple[float, float] = field(default=(-math.inf, math.inf), compare=False)
    choices: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.choices and not self.radius and self.end in (None, self.start):
            vars(self).update(start=self.choices[0], end=None)
        given = (self.start, self.start if self.end is None else self.end, self.radius, *self.choices)
        start, end, radius, *choices = (checks.number("Each number of a range", each) for each in given)
        vars(self).update(start=start, end=end, radius=radius, choices=tuple(choices))
        if self.integer and not all(number.is_integer() for number in (start, end, radius, *choices)):
            raise WavefeedError(f"{self} must be made of whole numbers.")
        if choices and (radius or self.scheduled):
            raise WavefeedError(f"{self} is a list of choices, which has no radius or end. Leave those out.")
        if radius < 0:
            raise WavefeedError(f"{self} has a negative radius. Drop the sign after ~.")
        if self.lowest < self.limits[0] or self.highest > self.limits[1]:
            hint = ' Three numbers are start, end and radius; choices are "a|b|c".' * (self.scheduled and radius > 0)
            raise WavefeedError(f"{self} must stay within {self.limits[0]:g} and {self.limits[1]:g}.{hint}")

    def __str__(self) -> str:
        numbers = self.start, self.end, self.radius, *self.choices
        start, end, radius, *choices = (repr(number).removesuffix(".0") for number in numbers)
        return "|".join(choices) or start + f":{end}" * self.scheduled + f"~{radius}" * bool(self.radius)

    @property
    def scheduled(self) -> bool:
        return self.start != self.end

    @cached_property
    def lowest(self) -> float:
        return min(self._bounds(0)[0], self._bounds(1)[0])

    @cached_property
    def highest(self) -> float:
        return max(self._bounds(0)[1], self._bounds(1)[1])

    def draw(self, dice: Dice, name: str, count: int | None = None) -> NDArray[Any]:
        """A value for each row, or rows × `count` of them."""
        centre = self._centre(dice.clock)
        if self.choices:
            values = np.take(self.choices, (dice.uniform(name, count) * len(self.choices)).astype(np.int64))
        elif self.radius:
            values = dice.uniform(name, count, centre, self.radius)
        else:
            return dice.constant(round(centre) if self.integer else centre, count)
        return np.rint(values).astype(np.int64) if self.integer else values

    def _bounds(self, clock: float) -> tuple[float, float]:
        """The lowest and the highest value that can be drawn at this clock."""
        values = self.choices or (self._centre(clock) - self.radius, self._centre(clock) + self.radius)
        return min(values), max(values)

    def _centre(self, clock: float) -> float:
        assert self.end is not None
        return self.end if clock >= 1 else self.start + max(clock, 0) * (self.end - self.start)


def range_like(default: Range, value: Any) -> Range:
    """Text, a number, (start, end), (start, end, radius) or a Range, under the rules of `default`."""
    numbers: list[Any]
    if isinstance(value, str):
        number = _WHOLE if default.integer else _DECIMAL
        if re.fullmatch(rf"{number}(?:\|{number})+", value):
            return replace(default, end=None, radius=0, choices=tuple(map(float, value.split("|"))))
        if not (found := re.fullmatch(f"{number}(?::{number})?(?:~{number})?", value)):
            kind = "whole numbers" if default.integer else "numbers"
            raise WavefeedError(
                f"{value!r} is not a range of {kind}. Write v, v~radius, start:end, start:end~radius or a|b|c."
            )
        numbers = [float(found[1]), float(found[2] or found[1]), float(found[3] or 0)]
    elif isinstance(value, Range):
        numbers = [value.start, value.end, value.radius]
    elif isinstance(value, list | tuple) and len(value) in (2, 3):
        numbers = [*value, 0]
    else:
        numbers = [value, value, 0]
    return replace(default, start=numbers[0], end=numbers[1], radius=numbers[2], choices=getattr(value, "choices", ()))
