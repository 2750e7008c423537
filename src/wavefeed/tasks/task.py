"""What the tasks share, users' own too."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.pipeline.user_tasks import UserPipeline

Kind = TypeVar("Kind", bound=Pipeline, covariant=True)


class Task(Generic[Kind]):
    """Examples, numbered from 0, for a `Loader` to make batches of. For your own, write `__len__` and `make`."""

    _pipeline: Kind  # Only our own tasks have one.

    def __len__(self) -> int:
        if not _is_ours(self):
            raise WavefeedError(f"{type(self).__qualname__} needs a method __len__, which counts its examples.")
        return len(self._pipeline)

    def make(self, examples: Integers, rng: np.random.Generator) -> Mapping[str, Any]:
        """The batch of these examples. Several threads call it at once, and all its randomness must come from `rng`."""
        raise WavefeedError(f"{type(self).__qualname__} needs a method make(examples, rng), which returns a dict.")

    def seconds(self) -> ArrayLike | None:
        """Each example's length, by which `batch_seconds` buckets them."""
        return None

    def settings(self) -> Any:
        """Plain data on what shapes the batches. A loader refuses a state that was saved with other settings."""
        return None


def pipeline_of(task: Task[Kind]) -> Kind:
    if not _is_ours(task):
        return cast(Kind, UserPipeline(task))
    _refuse_own_methods(task)
    return task._pipeline


def _refuse_own_methods(task: Task[Kind]) -> None:
    """Our tasks make their batches without these methods, so a subclass's would have no effect."""
    for name in ("make", "__len__", "seconds", "settings"):
        method = vars(task).get(name, getattr(type(task), name))
        if callable(method) and method is not getattr(Task, name):
            raise WavefeedError(
                f"{type(task).__qualname__} has its own {name}, which a built-in task never calls. To change batches, "
                "give the Loader a transform. To choose clips, filter the corpus. For anything else, subclass Task."
            )


def _is_ours(task: object) -> bool:
    return isinstance(getattr(task, "_pipeline", None), Pipeline)
