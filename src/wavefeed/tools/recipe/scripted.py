"""A task or a loader that was built in Python, as a recipe."""

import inspect
import re
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.loader.loader import Loader, arguments_of
from wavefeed.system.references import imported
from wavefeed.tasks.task import Task

_BATCH_SIZE = 8  # For a task that comes without a loader.


def is_scripted(source: object) -> bool:
    """A file without a name counts too, so that its error can ask for one."""
    return re.search(r"\.py(:\w*)?$", str(source)) is not None


class Scripted:
    """`file.py:name` is a task, a loader, or a function without arguments that returns one."""

    def __init__(self, reference: str) -> None:
        reference += ":" * reference.endswith(".py")
        value = imported(reference, "task or loader", lambda each: isinstance(each, Task | Loader) or _builds(each))
        value = value() if _builds(value) else value
        if not isinstance(value, Task | Loader):
            raise WavefeedError(f"{reference}: returns {value!r:.80}. Have it return a task or a loader.")
        self._arguments: dict[str, Any] = {"task": value, "batch_size": _BATCH_SIZE}
        if isinstance(value, Loader):
            self._arguments = arguments_of(value)

    def task(self) -> Task:
        task: Task = self._arguments["task"]
        return task

    def loader_options(self, overrides: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in self._arguments.items() if name != "task"} | overrides


def _builds(value: Any) -> bool:
    if not inspect.isfunction(value):
        return False
    return all(each.default is not each.empty for each in inspect.signature(value).parameters.values())
