"""JAMS, in which music corpora keep beats, chords, notes and more."""

import json
from typing import Any

from wavefeed.corpus.events.marks import Marks, bad
from wavefeed.corpus.parsing.layout import Source


def tiers(source: Source) -> dict[str, Marks]:
    """By namespace. Annotations that share one are one tier, as the six strings of a guitar are."""
    found: dict[str, list[dict[str, Any]]] = {}
    try:
        for annotation in json.loads(source.text(source.path))["annotations"]:
            data = annotation["data"]
            if isinstance(data, dict):  # Dense namespaces are stored by columns.
                data = [dict(zip(data, each, strict=True)) for each in zip(*data.values(), strict=True)]
            found.setdefault(str(annotation["namespace"]), []).extend(data)
        return {name: _marks(name, observations) for name, observations in found.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise bad(source.path, getattr(error, "lineno", None), f"is not JAMS ({error!r}). Save it again.") from error


def _marks(namespace: str, observations: list[dict[str, Any]]) -> Marks:
    """A value that is text is the label. Numbers are kept under their keys, and a MIDI note's as its `pitch`."""
    given = [each["value"] for each in observations]
    if namespace == "note_midi":
        given = [{"pitch": round(each), "value": each} for each in given]
    described = [
        each if isinstance(each, dict) else {"label" if isinstance(each, str) else "value": each} for each in given
    ]
    names = dict.fromkeys(name for each in described for name, value in each.items() if type(value) in (int, float))
    values = {name: [each.get(name) for each in described] for name in names if name not in ("start", "end", "label")}
    starts, durations = ([each[key] for each in observations] for key in ("time", "duration"))
    labels = [each.get("label") for each in described]
    return Marks([1] * len(given), starts, durations, labels, None, values, ends_are_durations=True)
