"""The classes of an `Audio`, as one-hot or multi-hot rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.engine.job import Job
from wavefeed.errors import OptionError, WavefeedError, suggestion
from wavefeed.fields.events import Following
from wavefeed.fields.field import Field, Site
from wavefeed.fields.pooled_events import PooledEvents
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
        spread = job.once(self.sound.read.picks).spread
        hot = np.zeros((len(spread.places), len(self.classes)), np.float32)
        for read, clips, rows, shares in self._tagged(job):
            by_clip, classes = self._tags[read]
            wanted = Windows(by_clip.counts[clips])
            places, steps = wanted.locate(np.arange(wanted.total))
            hot[rows[places], classes[by_clip.firsts(clips)[places] + steps]] += 1 if shares is None else shares[places]
        return spread.shaped({"": np.minimum(hot, 1)})

    def _tagged(self, job: Job) -> Iterator[tuple[Read, Integers, Integers, Any]]:
        """Clips of a read, the rows that they are heard in, and any shares. Only a scene has to be made for that."""
        if not self.sound.is_composed:
            read = self.sound.read
            yield from ((read, clips, np.arange(len(clips)), shares) for clips, shares in job.once(read.weighted_rows))
            return
        reads: dict[object, Read] = {read.field: read for read in self._reads}
        for origin in self.sound.origins(job):
            if read_here := reads.get(origin.audio):
                yield read_here, origin.cuts.rows, origin.heard_in, origin.shares

    def _of_events(self, job: Job) -> Any:
        found, origins = self.heard(job)
        hot = np.zeros((len(self.sound.read.spread(job).places), len(self.classes)), np.float32)
        for part in range(len(origins)):
            own = found.kept(found.parts == part)
            hot[own.rows, self._lines[self.index.codes[own.numbers]]] += own.shares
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


def lines_by_label(index: PooledEvents, classes: list[str]) -> Integers:
    """The place among the classes of each label that events have."""
    places = {name: line for line, name in enumerate(classes)}
    lines = np.array([places.get(label, -1) for label in index.labels], np.int64)
    if len(unknown := np.flatnonzero(lines[index.codes] < 0)):
        number = int(unknown[0])
        cause = f"has in its {index.name} the label {_unknown_class(index.labels[index.codes[number]], classes)}"
        raise WavefeedError(str(index.problem(number, cause)))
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
