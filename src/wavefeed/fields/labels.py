"""The classes of an `Audio`, as one-hot or multi-hot rows."""

from collections.abc import Collection, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.corpus.events.index import EventIndex
from wavefeed.engine.job import Job
from wavefeed.errors import OptionError, WavefeedError, suggestion
from wavefeed.fields.events import Following
from wavefeed.fields.field import Field, Site
from wavefeed.fields.sound import Read
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import event_names
from wavefeed.stores.tables.tags import Tags, is_list

_MOST_LISTED_NAMES = 20


class Labels(Following):
    """Those of all its parts, with mixup at their shares. They are compared as text, so 3 is the class "3"."""

    def __init__(self, site: Site, audio: Field, name: str, classes: Any) -> None:
        super().__init__(site, audio, name)
        self.classes = checked_classes("labels", name, classes)

    @property
    def suffixes(self) -> Sequence[str]:
        return ["", *["_counts"] * self.sound.read.is_listed]

    def prepare(self) -> None:
        if self._is_of_events:
            super().prepare()
        self._lines if self._is_of_events else self._tags  # noqa: B018

    def values(self, job: Job) -> dict[str, Any]:
        if self._is_of_events:
            return self.sound.read.spread(job).shaped({"": self._of_events(job)})
        hot = np.max([self._of_tags(job, read) for read in self._reads], axis=0)
        return job.once(self.sound.read.picks).spread.shaped({"": hot.astype(np.float32)})

    def _of_tags(self, job: Job, read: Read) -> Any:
        by_clip, classes = self._tags[read]
        hot = np.zeros((len(job.once(read.picks).rows), len(self.classes)))
        for rows, shares in job.once(read.weighted_rows):
            wanted = Windows(by_clip.counts[rows])
            places, steps = wanted.locate(np.arange(wanted.total))
            hot[places, classes[by_clip.firsts(rows)[places] + steps]] += 1 if shares is None else shares[places]
        return hot

    def _of_events(self, job: Job) -> Any:
        found, origins = self.heard(job)
        hot = np.zeros((len(origins[0].cuts.rows), len(self.classes)), np.float32)
        for part, origin in enumerate(origins):
            own = found.kept(found.parts == part)
            share = 1 if origin.shares is None else origin.shares[own.rows]
            hot[own.rows, self._lines[self.index.codes[own.numbers]]] += share
        return np.minimum(hot, 1)

    @cached_property
    def _is_of_events(self) -> bool:
        return self.name in event_names(self._reads[0].readable.clips.stored)

    @cached_property
    def _lines(self) -> Integers:
        return lines_by_label(self.index, self.classes)

    @cached_property
    def _tags(self) -> dict[Read, tuple[Windows, Integers]]:
        return {read: _classes(read.catalogue.clips, self.name, self.classes) for read in self._reads}


def lines_by_label(index: EventIndex, classes: list[str]) -> Integers:
    """The place among the classes of each label that events have."""
    places = {name: line for line, name in enumerate(classes)}
    lines = np.array([places.get(label, -1) for label in index.labels], np.int64)
    if len(unknown := np.flatnonzero(lines[index.codes] < 0)):
        number = int(unknown[0])
        cause = f"has in its {index.name} the label {_unknown_class(index.labels[index.codes[number]], classes)}"
        raise WavefeedError(str(index.problem(index.clip_of(number), number, cause)))
    return lines


def checked_classes(option: str, key: str, names: Any) -> list[str]:
    if isinstance(names, str | Set | Mapping) or not hasattr(names, "__len__") or not len(names):
        raise OptionError(option, f"needs a list of the classes of {key!r}, in the order of their indices.")
    if len(set(texts := list(map(_text, names)))) < len(texts):
        raise OptionError(option, f"lists a class of {key!r} twice. List each once.")
    return texts


def _unknown_class(label: object, names: Sequence[str]) -> str:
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
        cause = _unknown_class([*tags.values, None][tags.codes[unknown[0]]], names)
        raise WavefeedError(f"Clip {ids[tags.rows[unknown[0]]]} has in column {key!r} the label {cause}")
    return Windows(tags.counts), classes


def _looks_like_tags(name: str, names: Collection[str]) -> bool:
    """Unlike AudioSet's `Male speech, man speaking`, which is one class."""
    return "," in name and (", " not in name or any(part.strip() in names for part in name.split(",")))


def _text(value: Any) -> str:
    """pandas turns whole numbers into floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
