"""Jobs as tasks of Ray Data."""

import contextlib
import functools
import logging
import os
import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import ray
import ray.cloudpickle
import ray.data

from wavefeed.errors import WavefeedError
from wavefeed.system.threads import Item, Result, watching_work

_ATTEMPTS = 3
_pickled: Callable[[object], bytes] = ray.cloudpickle.dumps


def ray_map(
    function: Callable[[Item], Result], jobs: Iterable[Item], address: str | None, gpus: int = 0
) -> Generator[Result, None, None]:
    items = [{"number": number, "job": _pickled(job)} for number, job in enumerate(jobs)]
    with _connected(address):
        actor = ray.remote(_Ledger).options(num_cpus=0, max_restarts=_ATTEMPTS, max_task_retries=_ATTEMPTS)
        ledger: Any = actor.remote()
        task = functools.partial(_run, ray.put(_pickled(function)), ledger)
        # A block for each job, since a retry runs its whole block again. The last try only reports the failure.
        dataset = ray.data.from_items(items, override_num_blocks=len(items))
        dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            results = dataset.map(task, num_cpus=1, num_gpus=gpus, max_retries=_ATTEMPTS)
        early: dict[int, Result] = {}
        due = 0
        try:
            with contextlib.closing(row for row in results.iter_rows()) as rows:
                for row in rows:
                    if isinstance(outcome := pickle.loads(row["outcome"]), WavefeedError):
                        raise outcome
                    early[int(row["number"])] = outcome
                    while due in early:
                        yield early.pop(due)
                        due += 1
        except ray.exceptions.WorkerCrashedError as error:
            raise WavefeedError(
                f"Ray's workers keep dying ({error}). Run it again once the cluster is sound."
            ) from error


@contextlib.contextmanager
def _connected(address: str | None) -> Iterator[None]:
    """A Ray that the caller has started is used, and left running."""
    if ray.is_initialized():
        yield
        return
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    address = address or os.environ.get("RAY_ADDRESS")
    own = {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    options: dict[str, Any] = {"address": address} if address else own
    try:
        ray.init(**options, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise WavefeedError(f"Ray at {options['address']} cannot be reached ({error}). Check the address.") from error
    try:
        yield
    finally:
        ray.shutdown()


class _Ledger:
    """Outlives the workers, and so can say what one was reading when it died."""

    def __init__(self) -> None:
        self._attempts: Counter[int] = Counter()
        self._files: dict[int, str] = {}

    def begin(self, number: int) -> tuple[int, str | None]:
        self._attempts[number] += 1
        return self._attempts[number], self._files.get(number)

    def note(self, number: int, file: str) -> None:
        self._files[number] = file


def _run(function: Any, ledger: Any, item: dict[str, Any]) -> dict[str, Any]:
    number = int(item["number"])
    attempt, file = ray.get(ledger.begin.remote(number))
    try:
        if attempt > _ATTEMPTS:
            raise WavefeedError(
                f"{file or f'Shard {number}'}: {_ATTEMPTS} workers died on its shard, the last at this point. "
                "Remove or mend it, or give the workers more memory."
            )
        # A call for each file is slow, so only a job that has failed before pays for it.
        with watching_work(None if attempt == 1 else lambda file: ray.get(ledger.note.remote(number, file))):
            outcome = _loaded(function)(pickle.loads(item["job"]))
    except WavefeedError as error:  # As a result, it reaches the user without Ray's tracebacks.
        outcome = WavefeedError(str(error))
    return {"number": number, "outcome": _pickled(outcome)}


@functools.lru_cache(maxsize=1)
def _loaded(function: Any) -> Any:
    return pickle.loads(ray.get(function))
