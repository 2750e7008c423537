"""What a field is: a description that a user writes, and a node that makes it for one corpus.

A `Field` only records its kind and arguments, so it can serve any number of tasks. A task *binds* it: the kind, a
subclass of `Node`, checks the arguments against the corpus, and binds the fields that it is derived from.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.effects.chain import ParsedEffects
from wavefeed.effects.ranges import Range
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.spread import Scope
from wavefeed.fields.padding import DEFAULT_PADDING, Padding
from wavefeed.system.extras import is_tensor

if TYPE_CHECKING:
    from wavefeed.fields.graph import Graph

_serials = itertools.count()


class Field:
    """Something that each example has. The methods of `Audio` give fields, and so does `each`."""

    _seconds: float | None = None  # What an `Audio` is cropped to.
    _scope: Scope | None = None  # A preset's released one.

    def __init__(
        self, kind: type["Node"], *arguments: Any, inputs: Sequence["Field"] = (), anchor: "Field | None" = None
    ) -> None:
        """An `anchor` is a field that it only refers to, as `of=` does."""
        self._kind = kind
        self._arguments = arguments
        self._serial = next(_serials)
        self._anchor = anchor
        self._inputs = [each for each in (*arguments, *inputs, anchor) if isinstance(each, Field)]

    def _lineage(self, *, with_anchors: bool = True) -> Iterator["Field"]:
        """The field, and all that it is derived from."""
        unseen = [self]
        seen = set[Field]()
        while unseen:
            if (field := unseen.pop()) not in seen:
                seen.add(field)
                unseen += [each for each in field._inputs if with_anchors or each is not field._anchor]
                yield field

    def _as_output(self) -> tuple[type["Node"], tuple[Any, ...]]:
        """The kind that puts it into a batch, with that kind's arguments."""
        return self._kind, self._arguments


@dataclass(frozen=True)
class Site:
    """Where a field is being bound.

    Attributes:
        key: The first of the task's keys that needs it.
        shrinks: What later effects can multiply its length by, if that is below 1. A crop reads that much more.
        is_room: Whether it is an impulse response, of which one channel means the first rather than their mean.
    """

    graph: "Graph"
    field: Field
    key: str
    shrinks: tuple[float, ...] = ()
    padding: Padding = DEFAULT_PADDING
    is_room: bool = False

    def output(self, field: Any, *, padded: bool = False) -> "Output":
        """A field that this one needs, as it goes into the batch, or `padded` even if it goes in packed."""
        padding = self.graph.padding_of(field)
        return self.graph.output(field, self.key, replace(padding, packed=False) if padded else padding)


class Node:
    """A bound field. Binding is cheap, since a task binds again once clips are left out: `prepare` does the work.

    Attributes:
        identity: Plain data on what it does. With that of its inputs, it decides its `scope`.
        readers: The nodes that use its samples or values, rather than only its draws and times.
        chains: Its effects, after those of the audio that it comes from.
        ranges: What it draws by itself, by the names that `Audio.drawn` takes.
        follows_time: Whether it needs the time maps of its origins.
    """

    identity: Any = None
    scope = Scope()
    chains: Sequence[ParsedEffects] = ()
    ranges: Mapping[str, Sequence[Range]] = {}
    follows_time = False

    def __init__(self, site: Site) -> None:
        self.field, self.key, self.padding = site.field, site.key, site.padding
        self.readers: list[Node] = []

    @property
    def all_chains(self) -> list[ParsedEffects]:
        """The effects on all that it is made of, where `chains` has only those on the first part."""
        return list(self.chains)

    def limits(self) -> dict[str, Any]:
        """For each reason to leave out clips of the task's corpus, which of them it applies to."""
        return {}

    def prepare(self) -> None:
        """Once the clips are settled: load what batches need, and refuse what cannot work."""

    def runs_on_device(self) -> bool:
        """If not, what it reads has to stay on the host."""
        return True

    @cached_property
    def may_upload(self) -> bool:
        """Whether all that reads it can run on a device."""
        return all(reader.runs_on_device() and reader.may_upload for reader in self.readers)


class Output(Node, ABC):
    """A node whose values can go into a batch."""

    @property
    def suffixes(self) -> Sequence[str]:
        """What its keys add to the field's."""
        return [""]

    @abstractmethod
    def values(self, job: Job) -> dict[str, Any]:
        """An array or a list for each suffix: a pure function of the job. Call it through `job.once`."""

    def batch(self, job: Job, key: str) -> Batch:
        if job.request.plain:
            return {key: self.unpadded(job)}
        return {key + suffix: values for suffix, values in job.once(self.values).items()}

    def unpadded(self, job: Job) -> list[Any]:
        """A copy of each example's value, or a dict of them if there are several. Views and listed clips are lists."""
        arrays = {suffix: _on_host(values) for suffix, values in job.once(self.values).items()}
        lengths, counts = arrays.pop("_lengths", None), arrays.pop("_counts", None)
        by_name = {suffix.removeprefix("_"): _unpadded(values, lengths) for suffix, values in arrays.items()}
        rows = by_name.get("")
        if rows is None:
            rows = [dict(zip(by_name, each, strict=True)) for each in zip(*by_name.values(), strict=True)]
        if counts is None:
            return list(rows)
        return [rows[end - count : end] for count, end in zip(counts, np.cumsum(counts), strict=True)]


class Counted(ABC):
    """An output that `batch_tokens` bounds."""

    @abstractmethod
    def most_tokens(self) -> Integers:
        """For each of the task's clips, or one figure for all."""


def _on_host(values: Any) -> Any:
    return values.cpu().numpy() if is_tensor(values) else values


def _unpadded(values: Any, lengths: Any) -> Any:
    if lengths is None:
        return list(values.copy())
    if np.ndim(lengths):
        return [_unpadded(*pair) for pair in zip(values, lengths, strict=True)]
    return values[:lengths] if isinstance(values, list) else values[..., :lengths].copy()
