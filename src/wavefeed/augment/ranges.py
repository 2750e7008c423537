"""A parameter's values over training."""

import math
import re
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

DECIBELS = (-300, 300)

_WHOLE = r"\s*([-+]?[0-9]+)\s*"
_DECIMAL = r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*"


@dataclass(frozen=True)
class Range:
    """Values drawn uniformly within `radius` of a centre that moves from `start` to `end` as the clock runs.

    As the default of an effect's parameter, it also says what users may set that parameter to.

    Args:
        integer: Take whole numbers only, and round each draw half to even.
        limits: The lowest and the highest value that may be drawn.
    """

    start: float
    end: float | None = None
    radius: float = 0
    _: KW_ONLY
    integer: bool = False
    limits: tuple[float, float] = field(default=(-math.inf, math.inf), compare=False)

    def __post_init__(self) -> None:
        given = (self.start, self.start if self.end is None else self.end, self.radius)
        start, end, radius = (checks.number("Each number of a range", number) for number in given)
        vars(self).update(start=start, end=end, radius=radius)
        if self.integer and not all(number.is_integer() for number in (start, end, radius)):
            raise WavefeedError(f"{self} must be made of whole numbers.")
        if radius < 0:
            raise WavefeedError(f"{self} has a negative radius. Drop the sign after ~.")
        if self.lowest < self.limits[0] or self.highest > self.limits[1]:
            raise WavefeedError(f"{self} must stay within {self.limits[0]:g} and {self.limits[1]:g}.")

    def __str__(self) -> str:
        start, end, radius = (repr(number).removesuffix(".0") for number in (self.start, self.end, self.radius))
        return start + f":{end}" * self.scheduled + f"~{radius}" * bool(self.radius)

    @property
    def scheduled(self) -> bool:
        return self.start != self.end

    @property
    def lowest(self) -> float:
        return min(self._centre(0), self._centre(1)) - self.radius

    @property
    def highest(self) -> float:
        return max(self._centre(0), self._centre(1)) + self.radius

    def draw(self, dice: Dice, name: str, count: int | None = None) -> NDArray[Any]:
        """A value for each row, or rows × `count` of them."""
        if self.radius:
            values = self._centre(dice.clock) + self.radius * (2 * dice.uniform(name, count) - 1)
        else:
            values = np.full(
                len(dice.examples) if count is None else (len(dice.examples), count), self._centre(dice.clock)
            )
        return np.rint(values).astype(np.int64) if self.integer else values

    def _centre(self, clock: float) -> float:
        assert self.end is not None
        return self.end if clock >= 1 else self.start + max(clock, 0) * (self.end - self.start)


def range_like(default: Range, value: Any) -> Range:
    """Text, a number, (start, end), (start, end, radius) or a Range, under the rules of `default`."""
    numbers: list[Any]
    if isinstance(value, str):
        number = _WHOLE if default.integer else _DECIMAL
        if not (found := re.fullmatch(f"{number}(?::{number})?(?:~{number})?", value)):
            kind = "whole numbers" if default.integer else "numbers"
            raise WavefeedError(
                f"{value!r} is not a range of {kind}. Write v, v~radius, start:end or start:end~radius."
            )
        numbers = [float(found[1]), float(found[2] or found[1]), float(found[3] or 0)]
    elif isinstance(value, Range):
        numbers = [value.start, value.end, value.radius]
    elif isinstance(value, list | tuple) and len(value) in (2, 3):
        numbers = [*value, 0]
    else:
        numbers = [value, value, 0]
    return replace(default, start=numbers[0], end=numbers[1], radius=numbers[2])
