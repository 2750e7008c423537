"""The events of one name in all of the corpora that an `Audio` is made of."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from wavefeed.arrays import Flags
from wavefeed.corpus.events.index import EventIndex
from wavefeed.errors import Problem
from wavefeed.stores.tables.events import DRUMS_LABEL


class PooledEvents:
    """The events of several indexes are numbered on, one index after the other, and share their labels' codes.

    Attributes:
        indexes: By the field that reads their clips.
        values: Those that one index lacks are NaN there.
    """

    def __init__(self, indexes: Mapping[object, EventIndex]) -> None:
        self.indexes = indexes
        self._all = list(dict.fromkeys(indexes.values()))
        self.name = self._all[0].name
        self._firsts = np.cumsum([0, *(len(index.codes) for index in self._all)])
        labels = dict.fromkeys(label for index in self._all for label in index.labels)
        places = {label: code for code, label in enumerate(labels)}
        self.labels = np.array(list(labels), object)
        self.is_pitched: Flags = self.labels != DRUMS_LABEL
        recoded = (np.array([places[label] for label in index.labels], np.int32)[index.codes] for index in self._all)
        self.codes = _joined(list(recoded))
        names = dict.fromkeys(name for index in self._all for name in index.values)
        self.values = {name: _joined([_values(index, name) for index in self._all]) for name in names}

    def first_of(self, index: EventIndex) -> int:
        return int(self._firsts[self._all.index(index)])

    def problem(self, number: int, cause: str, clip: int | None = None) -> Problem:
        place = int(self._firsts.searchsorted(number, "right")) - 1
        index = self._all[place]
        own = int(number - self._firsts[place])
        return index.problem(index.clip_of(own) if clip is None else clip, own, cause)

    @cached_property
    def is_global(self) -> Flags:
        """For each event, whether its label means the same in every clip."""
        return np.asarray(_joined([index.names_globally() for index in self._all]))


def _values(index: EventIndex, name: str) -> Any:
    return index.values[name] if name in index.values else np.full(len(index.codes), np.nan)


def _joined(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
