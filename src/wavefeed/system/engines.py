"""Where the jobs of `pack` and `export` run."""

import contextlib
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

from wavefeed import checks
from wavefeed.errors import WavefeedError
from wavefeed.system.extras import require
from wavefeed.system.threads import Item, Result, ordered_map


@dataclass(frozen=True)
class Engine:
    name: str = "threads"
    ray_address: str | None = None
    gpus: int = 0  # For each task on Ray.

    def __post_init__(self) -> None:
        if checks.choice("engine", self.name, ("threads", "ray")) == "ray":
            require("ray.data", "ray", "The engine ray")
        elif self.ray_address is not None:
            raise WavefeedError("A Ray address goes with the engine ray. Ask for that too, or leave the address out.")

    def runs(self, work: Callable[[range], Result], count: int, run_length: int) -> Generator[Result, None, None]:
        """Split range(count) into runs. Without Ray they run one after another; `within_job` gives each threads."""
        runs = (range(first, min(first + run_length, count)) for first in range(0, count, run_length))
        with self.map(work, runs, threads=0) as results:
            yield from results

    def within_job(
        self, function: Callable[[Item], Result], jobs: Iterable[Item], *, threads: int
    ) -> contextlib.closing[Generator[Result, None, None]]:
        threads = 0 if self.name == "ray" else threads  # A task on Ray has one core.
        return contextlib.closing(ordered_map(function, jobs, threads=threads, ahead=2 * threads))

    def map(
        self, function: Callable[[Item], Result], jobs: Iterable[Item], *, threads: int
    ) -> contextlib.closing[Generator[Result, None, None]]:
        """Results in the order of the jobs. On Ray a job may run twice, and function, jobs and results must pickle."""
        if self.name == "threads":
            return contextlib.closing(ordered_map(function, jobs, threads=threads, ahead=threads))
        from wavefeed.system.on_ray import ray_map

        return contextlib.closing(ray_map(function, jobs, self.ray_address, self.gpus))
