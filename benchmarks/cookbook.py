"""Each recipe of the cookbook, as it is written there."""

import contextlib
import functools
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_BATCHES = 4


def run(workload: Workload) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    cookbook, rows = import_module("cookbook"), []
    data, folder = workload.data.absolute(), workload.folder / "cookbook"
    folder.mkdir()
    with contextlib.chdir(folder), cores(1):
        cookbook.lay_out(data)
        for title in cookbook.scripts():
            work = functools.partial(_examples, cookbook.names_of(title)["loader"])
            rows.append([title, f"{work() / median_seconds({title: work})[title]:,.0f}"])
    print_table(["Recipe", "Examples a second"], rows)


def _examples(loader: Any) -> int:
    return sum(len(loader.batch(number)["ids"]) for number in range(_BATCHES))
