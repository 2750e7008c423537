"""Columns of lists and structs: from JSON's values, and from other tables."""

import itertools
import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

MOST_FIELDS = 500
_DEEPEST = 32  # Arrow's files allow 64 levels.


@dataclass(frozen=True, slots=True)
class Element:
    """Stands in a row for a value that stays in its Arrow column, and so keeps its type."""

    column: pa.ChunkedArray
    row: int


def gathered(elements: list[Element | None]) -> "pa.ChunkedArray | list[Any]":
    """The values as one column, or as a list if they have no one type."""
    parts = []
    try:
        for _, group in itertools.groupby(elements, lambda each: id(each and each.column)):
            run = list(group)
            rows = pa.array([each.row for each in run if each], pa.int64())
            if run[0] and len(run) == len(run[0].column):  # It may be mapped.
                parts.append(pa.table({"values": run[0].column}))
                continue
            parts.append(pa.table({"values": run[0].column.take(rows) if run[0] else pa.nulls(len(run))}))
        return pa.concat_tables(parts, promote_options="permissive")[0]
    except pa.ArrowException:
        return [each and each.column[each.row].as_py() for each in elements]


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
