"""A user's subclass of `Task`, as the loader needs it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Reals
from wavefeed.errors import WavefeedError
from wavefeed.pipeline.choosing import Chooser
from wavefeed.pipeline.columns import Columns
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.sampling.keys import Dice, key_of, seeded
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.clips import Clips


@dataclass
class _Numbers(Chooser):
    count: int

    reads_shards = False

    @property
    def examples(self) -> int:
        return self.count

    def cuts(self, dice: Dice) -> list[Cuts]:
        return []


class UserPipeline(Pipeline):
    """It knows of no clips: what an example reads is up to the task."""

    def __init__(self, task: Any) -> None:
        self._task, self._name, clips = task, type(task).__qualname__, Clips(pa.table({}), [], (), ())
        super().__init__(clips, _Numbers(len(task)), {}, Columns(clips, (), ()), {})
        method = type(task).seconds  # From the class, since a task may well have an attribute of that name.
        self._seconds = method(task) if callable(method) else None
        if len(self) == 0:
            raise WavefeedError(f"{self._name} has no examples. Check its __len__.")

    def make(self, job: Job) -> Batch:
        key = key_of(*job.dice.scope, "make", *job.dice.examples.tolist())
        batch = seeded(lambda rng: self._task.make(job.examples.copy(), rng), key)()
        if not isinstance(batch, Mapping) or "repeat" in batch:
            raise WavefeedError(f"{self._name}.make must return a dict, without the key `repeat`, not {batch!r:.80}.")
        job.note(lambda at: {"example": int(job.examples[at]), "repeat": bool(job.repeat[at])})
        return {**batch, "repeat": job.repeat}

    def longest_seconds(self) -> Reals:
        if (given := self._seconds) is None:
            raise WavefeedError(f"batch_seconds needs the examples' lengths. Give {self._name} a method seconds().")
        seconds = np.array(given, float)
        if seconds.shape != (len(self),) or not (np.isfinite(seconds) & (seconds > 0)).all():
            raise WavefeedError(f"{self._name}.seconds must give {len(self)} positive numbers, one for each example.")
        return seconds

    def fingerprint(self) -> dict[str, Any]:
        try:
            settings = json.loads(json.dumps(type(self._task).settings(self._task), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise WavefeedError(f"{self._name}.settings must give plain data, as JSON holds it ({error}).") from error
        lengths = {} if self._seconds is None else {"lengths": key_of(self.longest_seconds().tobytes().hex())}
        return {"task": self._name, "examples": len(self), "settings": settings, **lengths}
