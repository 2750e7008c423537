"""What the public tasks share."""

from typing import Generic, TypeVar

from wavefeed.pipeline.pipeline import Pipeline

Kind = TypeVar("Kind", bound=Pipeline, covariant=True)


class Task(Generic[Kind]):
    """Examples, numbered from 0, for a `Loader` to make batches of."""

    _pipeline: Kind

    def __len__(self) -> int:
        return len(self._pipeline)


def pipeline_of(task: Task[Kind]) -> Kind:
    return task._pipeline
