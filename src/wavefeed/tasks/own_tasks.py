"""A user's subclass of `Task`, as `Examples` with one field that makes the whole batch."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Reals
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.numbering import Numbering
from wavefeed.errors import WavefeedError
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.field import Field, Output, Site
from wavefeed.sampling.keys import key_of, seeded
from wavefeed.stores.clips import Clips
from wavefeed.tasks.binding import Binding
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.task import Task


def as_examples(task: Task) -> Examples:
    if not isinstance(task, Examples):
        return _OwnExamples(task)
    for name in ("make", "__len__", "seconds", "settings"):
        method = vars(task).get(name, getattr(type(task), name))
        if callable(method) and method is not getattr(Examples, name):
            raise WavefeedError(
                f"{type(task).__qualname__} has its own {name}, which a built-in task never calls. To change batches, "
                "give the Loader a transform. To choose clips, filter the corpus. For anything else, subclass Task."
            )
    return task


class _Numbers(Numbering):
    """It knows of no clips: what an example reads is up to the task, which alone can say what has changed."""

    reads_shards = False

    def __init__(self, count: int, fingerprint: dict[str, Any]) -> None:
        super().__init__(Clips(pa.table({}), [], (), ()))
        self._count, self._fingerprint = count, fingerprint

    @property
    def examples(self) -> int:
        return self._count

    def ids(self, job: Job) -> None:
        return None

    def digested(self) -> Iterator[Any]:
        yield self._fingerprint

    def describe(self, example: int) -> str:
        return f"Example {example}"


class _WholeBatch(Output):
    def __init__(self, site: Site, task: Task) -> None:
        super().__init__(site)
        self._task = task

    def values(self, job: Job) -> Batch:
        key = key_of(*job.dice.scope, "make", *job.dice.examples.tolist())
        batch = seeded(lambda rng: self._task.make(job.examples.copy(), rng), key)()
        if not isinstance(batch, Mapping) or "repeat" in batch:
            name = type(self._task).__qualname__
            raise WavefeedError(f"{name}.make must return a dict, without the key `repeat`, not {batch!r:.80}.")
        job.note(lambda place: {"example": int(job.examples[place])})
        return dict(batch)

    def batch(self, job: Job, key: str) -> Batch:
        return self.values(job)


class _OwnExamples(Examples):
    def __init__(self, task: Task) -> None:
        self._task = task
        self._name = type(task).__qualname__
        self._count = len(task)
        method = type(task).seconds  # From the class, since a task may well have an attribute of that name.
        self._seconds = method(task) if callable(method) else None
        if self._count == 0:
            raise WavefeedError(f"{self._name} has no examples. Check its __len__.")
        self._described = self._own_description()
        numbers = _Numbers(self._count, self._described)
        self._bind(Catalogue(numbers.clips), Binding({"": Field(_WholeBatch, task)}, {}), numbers)

    def _longest_seconds(self) -> Reals:
        if self._seconds is None:
            raise WavefeedError(f"batch_seconds needs the examples' lengths. Give {self._name} a method seconds().")
        seconds = np.array(self._seconds, float)
        if seconds.shape != (self._count,) or not (np.isfinite(seconds) & (seconds > 0)).all():
            raise WavefeedError(f"{self._name}.seconds must give {self._count} positive numbers, one for each example.")
        return seconds

    def _own_description(self) -> dict[str, Any]:
        try:
            settings = json.loads(json.dumps(type(self._task).settings(self._task), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise WavefeedError(f"{self._name}.settings must give plain data, as JSON holds it ({error}).") from error
        lengths = {} if self._seconds is None else {"lengths": key_of(self._longest_seconds().tobytes().hex())}
        return {"task": self._name, "examples": self._count, "settings": settings, **lengths}
