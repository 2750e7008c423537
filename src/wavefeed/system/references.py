"""What a user's own code defines, named on the command line as `file.py:name` or `module:name`."""

import importlib
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError, suggestion


def imported(reference: str, kind: str, fits: Callable[[Any], bool]) -> Any:
    """The value must be of that `kind`, which `fits` tells. A file's `__name__` is not `__main__`."""
    place, _, name = reference.rpartition(":")
    if not place:
        raise WavefeedError(f"{reference!r} names no {kind}. Write file.py:name or module:name.")
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise WavefeedError(f"{place}: is no file. Check its path, which starts at the current folder.")
    sys.path.insert(0, str(Path(place).absolute().parent if is_file else Path.cwd()))  # As Python does for a script.
    try:
        names = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    except ModuleNotFoundError as error:
        raise WavefeedError(f"{place}: cannot be imported ({error}). Install that, or give a file's path.") from error
    if not fits(names.get(name)):
        known = [each for each, value in names.items() if fits(value) and not each.startswith("_")]
        raise WavefeedError(f"{place}: has no {kind} {name!r}. {suggestion(name, known)}")
    return names[name]
