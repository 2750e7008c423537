"""A row's explanation, as lists of terms."""

from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from wavefeed.system.markup import tag

Explanation = dict[str, Any]

_MOST_NUMBERS = 24


def draws(notes: Explanation, folder: str) -> Element:
    reads = notes.get("reads", [_without(notes, "id", "repeat", "clock", "effects")])
    origin = [*(("read", shown(read).replace(folder, "")) for read in reads), ("clock", shown(notes["clock"]))]
    return definitions([*origin, *((drawn["effect"], _values(drawn)) for drawn in notes["effects"])])


def changing_draws(notes_at: dict[str, Explanation]) -> list[tuple[str, str]]:
    """The effects that were applied, with values that differ between the clocks."""
    by_effect = zip(*(notes["effects"] for notes in notes_at.values()), strict=True)
    changing = [
        versions
        for versions in by_effect
        if any(each != versions[0] and each.get("applied", True) for each in versions)
    ]
    return [
        (label, f"{drawn['effect']}: {_values(drawn)}")
        for versions in changing
        for label, drawn in zip(notes_at, versions, strict=True)
    ]


def definitions(entries: Iterable[tuple[str, str]]) -> Element:
    return tag("dl", *(part for name, text in entries for part in (tag("dt", name), tag("dd", text))))


def _values(drawn: Explanation) -> str:
    if isinstance(chosen := drawn.get("choice"), dict):
        place = _without(drawn, "effect", "choice")
        return f"{chosen['effect']}: {_values(chosen | place)}"
    values = shown(_without(drawn, "effect", "applied"))
    if drawn.get("applied", True):
        return values or "applied"
    return f"not applied ({values})" if values else "not applied"


def _without(values: Explanation, *names: str) -> Explanation:
    return {name: value for name, value in values.items() if name not in names}


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={shown(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, np.ndarray):
        return np.array2string(value, threshold=_MOST_NUMBERS, precision=4, max_line_width=10**6)
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
