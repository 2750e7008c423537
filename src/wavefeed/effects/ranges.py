"""A parameter's values over training."""

import math
import re
from dataclasses import KW_ONLY, dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

DECIBELS = (-300, 300)

# Atomic groups, so that a long run of digits or spaces is not tried in every division.
_WHOLE = r"(?>\s*([-+]?[0-9]+)\s*)"
_DECIMAL = r"(?>\s*([-+]?(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*)"
_EACH_NUMBER = "Each number of a range"


@dataclass(frozen=True)
class Range:
    """Values drawn uniformly within `radius` of a centre that moves from `start` to `end` as the clock runs.

    As the default of an effect's parameter, it also says what users may set that parameter to.

    Args:
        integer: Take whole numbers only. Within a radius, each draw is rounded half to even.
        limits: The lowest and the highest value that may be drawn.
        choices: Draw one of these instead, each as likely. Text such as `0.9|1|1.1` sets them.
        between: Draw from the lowest to the highest value of this pair instead, as the text `10..20` does. Whole
            numbers are then each as likely. A second pair is where those two have moved when the clock ends.
        log: With `between`, draw each factor as likely rather than each step, as the text `log(10..1000)` does.

    Example:
        >>> print(Range(between=(10, 20)), Range(15, radius=5), Range(between=(0, 5, 10, 20)))
        10..20 15~5 0..5:10..20
    """

    start: float = 0
    end: float | None = None
    radius: float = 0
    _: KW_ONLY
    integer: bool = False
    limits: tuple[float, float] = field(default=(-math.inf, math.inf), compare=False)
    choices: tuple[float, ...] = ()
    between: tuple[float, ...] = field(default=(), compare=False)
    log: bool = False
    _draw_radii: tuple[float, float] = field(init=False, repr=False)  # When the clock starts, and when it ends.

    def __new__(cls, *numbers: Any, **_: Any) -> Self:
        if len(numbers) == 2 and numbers[1] not in (None, numbers[0]):
            raise WavefeedError(
                f"Range{numbers} can mean two things. For a random value between them, write "
                f"Range(between={numbers}); for a schedule over training, Range({numbers[0]}, end={numbers[1]})."
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if self.choices and not self.radius and self.end in (None, self.start):
            vars(self).update(start=self.choices[0], end=None)
        given = (self.start, self.start if self.end is None else self.end, self.radius, *self.choices)
        start, end, radius, *choices = (checks.number(_EACH_NUMBER, each) for each in given)
        vars(self).update(start=start, end=end, radius=radius, choices=tuple(choices), _draw_radii=(radius, radius))
        if self.between:
            self._centre_between()
        if self.integer and not all(number.is_integer() for number in self.between or (start, end, radius, *choices)):
            raise WavefeedError(f"{self} must be made of whole numbers.")
        if choices and (self.radius or self.scheduled):
            raise WavefeedError(f"{self} is a list of choices, which has no radius or end. Leave those out.")
        if self.log and not (self.between and self.lowest > 0):
            raise WavefeedError("log needs two numbers above 0, as in log(100..8000).")
        if radius < 0:
            raise WavefeedError(f"{self} has a negative radius. Drop the sign after ~.")
        if self.lowest < self.limits[0] or self.highest > self.limits[1]:
            raise WavefeedError(f"{self} must stay within {self.limits[0]:g} and {self.limits[1]:g}.")

    def __str__(self) -> str:
        if self.between:
            first, last = (_span_text(*self._bounds(clock)) for clock in (0, 1))
            text = f"{first}:{last}" if self.scheduled else first
            return f"log({text})" if self.log else text
        start, end, radius, *choices = map(_number_text, (self.start, self.end, self.radius, *self.choices))
        return "|".join(choices) or start + f":{end}" * self.scheduled + f"~{radius}" * bool(self.radius)

    @property
    def scheduled(self) -> bool:
        return self.start != self.end or self._draw_radii[0] != self._draw_radii[1]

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
        elif self.log:
            low, high = (_at_clock(dice.clock, *pair) for pair in np.log([self._bounds(0), self._bounds(1)]).T)
            values = np.exp(low + (high - low) * dice.uniform(name, count)).clip(self.lowest, self.highest)
        elif any(self._draw_radii):
            values = dice.uniform(name, count, centre, _at_clock(dice.clock, *self._draw_radii))
        else:
            return dice.constant(round(centre) if self.integer else centre, count)
        return np.rint(values).astype(np.int64) if self.integer else values

    def _centre_between(self) -> None:
        if len(self.between) not in (2, 4):
            raise WavefeedError(f"between needs the lowest and the highest value, not {self.between!r:.60}.")
        ends = tuple(checks.number(_EACH_NUMBER, each) for each in self.between)
        start, radius = _centre_and_radius(*ends[:2])
        end, end_radius = _centre_and_radius(*ends[-2:])
        # Rounding gives the two ends half as many draws as the others, unless the draws reach half a step further.
        margin = 0.5 if self.integer and (radius or end_radius) else 0.0
        radii = (radius + margin, end_radius + margin)
        vars(self).update(between=ends, start=start, end=end, radius=radius, _draw_radii=radii)

    def _bounds(self, clock: int) -> tuple[float, float]:
        """The lowest and the highest value that can be drawn at the clock 0 or 1."""
        ends = self.between[-2:] if clock else self.between[:2]
        values = self.choices or ends or (self._centre(clock) - self.radius, self._centre(clock) + self.radius)
        return min(values), max(values)

    def _centre(self, clock: float) -> float:
        assert self.end is not None
        return _at_clock(clock, self.start, self.end)


def range_like(default: Range, value: Any) -> Range:
    """Text, a number, (start, end, radius) or a Range, under the rules of `default`."""
    settings: dict[str, Any]
    if isinstance(value, str):
        settings = _parsed(value, default.integer)
    elif isinstance(value, Range):
        settings = {name: getattr(value, name) for name in ("start", "end", "radius", "choices", "between", "log")}
    elif isinstance(value, list | tuple):
        settings = _listed([checks.number(_EACH_NUMBER, each) for each in value])
    else:
        settings = {"start": value}
    return Range(**settings, integer=default.integer, limits=default.limits)


def _parsed(text: str, is_whole: bool) -> dict[str, Any]:
    number = _WHOLE if is_whole else _DECIMAL
    span = rf"{number}(?:\.\.(?!\.){number})?"  # Of 1...5, nobody can tell which number has the third dot.
    if found := re.fullmatch(r"\s*log\(([^()]*)\)\s*", text):
        return _parsed(found[1], is_whole) | {"log": True}
    if re.fullmatch(rf"{number}(?:\|{number})+", text):
        return {"choices": tuple(map(float, text.split("|")))}
    if found := re.fullmatch(f"{number}(?::{number})?(?:~{number})?", text):
        return {"start": float(found[1]), "end": float(found[2] or found[1]), "radius": float(found[3] or 0)}
    if found := re.fullmatch(f"{span}(?::{span})?", text):
        first = (found[1], found[2] or found[1])
        last = (found[3], found[4] or found[3]) if found[3] else ()
        return {"between": tuple(map(float, first + last))}
    raise WavefeedError(
        f"{text!r} is not a range of {'whole numbers' if is_whole else 'numbers'}. Write v, low..high, log(low..high), "
        "a|b|c or v~radius, or for a schedule start:end, low..high:low..high or start:end~radius."
    )


def _listed(numbers: list[float]) -> dict[str, Any]:
    """Other libraries mean a random value by a pair, and choices by a rising list, so we do not guess."""
    texts = list(map(_number_text, numbers))
    if len(set(numbers)) == 1 and len(numbers) == 2:
        return {"start": numbers[0]}
    if len(numbers) == 2:
        raise WavefeedError(
            f'Does ({", ".join(texts)}) mean a random value between the two, "{_span_text(*sorted(numbers))}", or '
            f'a schedule over training, "{":".join(texts)}"? Write one of these strings.'
        )
    if len(numbers) != 3:
        raise WavefeedError(f'A list of {len(numbers)} numbers is no range. For choices, write a string: "a|b|c".')
    if numbers[0] < numbers[1] < numbers[2]:
        raise WavefeedError(
            f'Does ({", ".join(texts)}) mean one of the three, "{"|".join(texts)}", or a schedule with a radius, '
            f'"{texts[0]}:{texts[1]}~{texts[2]}"? Write one of these strings.'
        )
    return dict(zip(("start", "end", "radius"), numbers, strict=True))


def _centre_and_radius(low: float, high: float) -> tuple[float, float]:
    """Worked out exactly, so that 0.9..1.1 draws the very numbers that 1~0.1 does."""
    if high < low:
        raise WavefeedError(
            f"{_span_text(low, high)} runs backwards. For a random value, write {_span_text(high, low)}; for a "
            f"schedule over training, {_number_text(low)}:{_number_text(high)}."
        )
    exact_low, exact_high = Fraction(repr(low)), Fraction(repr(high))
    return float((exact_low + exact_high) / 2), float((exact_high - exact_low) / 2)


def _at_clock(clock: float, first: float, last: float) -> float:
    return last if clock >= 1 else first + max(clock, 0) * (last - first)


def _number_text(number: float | None) -> str:
    return repr(number).removesuffix(".0")


def _span_text(low: float, high: float) -> str:
    return _number_text(low) if low == high else f"{_number_text(low)}..{_number_text(high)}"
