"""Classes of whole clips, as one-hot or multi-hot rows."""

from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.errors import OptionError, WavefeedError, suggestion
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.tags import Tags, is_list

LabelChoice = Mapping[str, Sequence[Any]] | None

_MOST_LISTED_NAMES = 20


class Labels:
    """Names and values are compared as text, so the number 3 is the class "3"."""

    def __init__(self, clips: Clips, choice: LabelChoice, taken_keys: Collection[str]) -> None:
        if not isinstance(choice, Mapping | None):
            raise OptionError("labels", f'must map columns to their classes, as in {{"tags": names}}, not {choice!r}.')
        self.names = {key: checked_classes("labels", key, names) for key, names in (choice or {}).items()}
        if clashes := [key for key in self.names if key in taken_keys]:
            raise WavefeedError(f"Batches have a key {clashes[0]!r} already. Copy the column to another name first.")
        self._classes = {key: _classes(clips, key, names) for key, names in self.names.items()}

    def mixed(self, parts: list[Integers], shares: list[Reals] | None) -> dict[str, Floats]:
        """Rows × classes for each column: those of each part's clips, at that part's share."""
        if shares is None:
            return self._of(parts[0])
        weighted = [(self._of(rows), share[:, None]) for rows, share in zip(parts, shares, strict=True)]
        return {
            key: np.sum([hot[key] * share for hot, share in weighted], axis=0).astype(np.float32) for key in self.names
        }

    def _of(self, rows: Integers) -> dict[str, Floats]:
        hot = {key: np.zeros((len(rows), len(names)), np.float32) for key, names in self.names.items()}
        for key, (by_clip, classes) in self._classes.items():
            wanted = Windows(by_clip.counts[rows])
            places, steps = wanted.locate(np.arange(wanted.total))
            hot[key][places, classes[by_clip.firsts(rows)[places] + steps]] = 1
        return hot


def checked_classes(option: str, key: str, names: Any) -> list[str]:
    if isinstance(names, str | Set | Mapping) or not hasattr(names, "__len__") or not len(names):
        raise OptionError(option, f"needs a list of the classes of {key!r}, in the order of their indices.")
    if len(set(texts := list(map(_text, names)))) < len(texts):
        raise OptionError(option, f"lists a class of {key!r} twice. List each once.")
    return texts


def unknown_class(label: object, names: Sequence[str]) -> str:
    remedy = (
        suggestion(label, names)
        if len(names) <= _MOST_LISTED_NAMES
        else suggestion(label, names).partition("Choose")[0]
    )
    return f"{label!r}, which is not among the {len(names)} classes. {remedy}".rstrip()


def _classes(clips: Clips, key: str, names: list[str]) -> tuple[Windows, Integers]:
    """How many classes each clip has, and their indices end to end."""
    column, ids = clips.column(key), clips.column("id")
    if (row := column.first_missing()) is not None:
        raise WavefeedError(f"Clip {ids[row]} has no value in column {key!r}. Add it, or filter the clip out.")
    indices = {name: index for index, name in enumerate(names)}
    if not is_list(column.type) and (joined := next((name for name in names if _looks_like_tags(name, indices)), None)):
        raise OptionError(
            "labels",
            f"has {joined!r} as one class of {key!r}. For a class for each tag, use Corpus.classes with commas=True. "
            "If it is one class, make each value of the column a list.",
        )
    tags = Tags.of(column, indices)
    # A missing value inside a list has the code −1, and so finds the last entry.
    classes = np.array([*(indices.get(_text(value), -1) for value in tags.values), -1])[tags.codes]
    if len(unknown := np.flatnonzero(classes < 0)):
        cause = unknown_class([*tags.values, None][tags.codes[unknown[0]]], names)
        raise WavefeedError(f"Clip {ids[tags.rows[unknown[0]]]} has in column {key!r} the label {cause}")
    return Windows(tags.counts), classes


def _looks_like_tags(name: str, names: Collection[str]) -> bool:
    """Unlike AudioSet's `Male speech, man speaking`, which is one class."""
    return "," in name and (", " not in name or any(part.strip() in names for part in name.split(",")))


def _text(value: Any) -> str:
    """pandas turns whole numbers into floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
