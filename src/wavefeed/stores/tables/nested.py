"""Columns of lists and structs, from JSON's values."""

import itertools
import json
from typing import Any

MOST_FIELDS = 500
_DEEPEST = 32  # Arrow's files allow 64 levels.


def as_text(value: Any) -> str:
    """JSON for objects and nested lists."""
    is_nested = isinstance(value, list) and any(isinstance(each, dict | list) for each in value)
    if is_nested or isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def fit_one_type(values: list[Any], depth: int = 0) -> bool:
    """Whether lists and objects nest alike. Each key becomes a field of every row, so there may not be too many."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds.isdisjoint((dict, list)):
        return True
    if kinds == {list} and depth < _DEEPEST:
        return fit_one_type(list(itertools.chain.from_iterable(filter(None, values))), depth + 1)
    if kinds != {dict} or depth >= _DEEPEST:
        return depth == 0 and dict not in kinds  # Lists beside tuples or arrays, which Arrow sorts out.
    by_key: dict[Any, list[Any]] = {}
    for each in filter(None, values):
        for key, value in each.items():
            by_key.setdefault(key, []).append(value)
    return len(by_key) <= MOST_FIELDS and all(fit_one_type(inner, depth + 1) for inner in by_key.values())
