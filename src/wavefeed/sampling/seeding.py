"""Seeded generators for users' callables."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np


def takes_rng(function: object) -> bool:
    """Whether it has a required parameter named `rng`. One with a default may mean something else by it."""
    try:
        parameter = inspect.signature(function).parameters.get("rng")  # type: ignore[arg-type]
    except (TypeError, ValueError):  # Some compiled functions have no signature.
        return False
    return parameter is not None and parameter.default is parameter.empty


def seeded(function: Callable[..., Any], key: int | None) -> Callable[..., Any]:
    """The function, with `rng` bound to a new generator if there is a key for one."""
    return function if key is None else functools.partial(function, rng=np.random.Generator(np.random.PCG64(key)))
