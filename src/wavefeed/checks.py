"""Checks of users' arguments. Each returns the value as plain Python data."""

import math
import numbers
import reprlib
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from wavefeed import limits
from wavefeed.arrays import Floats
from wavefeed.errors import OptionError, suggestion


def whole(name: str, value: Any, minimum: int = 1, most: float | None = None) -> int:
    """Unless `most` is given, the limit is the one that `limits` has for this name."""
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)) or int(value) < minimum:
        raise OptionError(name, f"must be a whole number of at least {minimum}, not {value!r}.")
    _within_limit(name, int(value), most)
    return int(value)


def _within_limit(name: str, value: float, most: float | None) -> None:
    if value > (most := limits.MOST.get(name, limits.MOST_OF_OTHERS) if most is None else most):
        raise OptionError(name, f"is over the limit of {most:,}. Lower it, and check its unit.")


def seed(value: Any) -> int:
    return whole("seed", value, 0, math.inf)


def optional_whole(name: str, value: Any, minimum: int = 1) -> int | None:
    return None if value is None else whole(name, value, minimum)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    number: Any = value  # It may be an integer too large for a float.
    if isinstance(value, bool) or not isinstance(value, (float, numbers.Real)) or not abs(number) <= sys.float_info.max:
        raise OptionError(name, f"must be a finite number, not {reprlib.repr(value)}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise OptionError(name, f"must be {bounds}, not {value!r}.")
    if name in limits.MOST:
        _within_limit(name, float(value), None)
    return float(value)


def optional_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float | None:
    return None if value is None else number(name, value, low, high)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(name, f"must be true or false, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise OptionError(name, f"{value!r}. {suggestion(value, known)}", "Unknown")
    return value


def floats(name: str, values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind != "f":
        raise OptionError(name, f"must be floating point, not {array.dtype}. Divide 16-bit samples by 32768 first.")
    return np.asarray(array, np.float32)


def finite_floats(name: str, values: Any) -> Floats:
    array = floats(name, values)
    if not np.isfinite(array).all():
        raise OptionError(name, "holds NaN or infinity. Replace those values first.")
    return array


def qualified_name(function: Any) -> str:
    """What a callable is known by in messages and fingerprints: unlike its repr, the same in every run."""
    named = function if hasattr(function, "__qualname__") else getattr(function, "func", type(function))
    return str(getattr(named, "__qualname__", type(named).__qualname__))
