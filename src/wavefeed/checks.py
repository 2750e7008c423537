"""Checks of users' arguments. Each returns the value as plain Python data."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.errors import OptionError, suggestion


def whole(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)) or int(value) < minimum:
        raise OptionError(name, f"must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def optional_whole(name: str, value: Any, minimum: int = 1) -> int | None:
    return None if value is None else whole(name, value, minimum)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, numbers.Real)) or not math.isfinite(value):
        raise OptionError(name, f"must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise OptionError(name, f"must be {limits}, not {value!r}.")
    return float(value)


def optional_number(name: str, value: Any, low: float = -math.inf) -> float | None:
    return None if value is None else number(name, value, low)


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
