"""The `compile` command."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from wavefeed.errors import WavefeedError
from wavefeed.system.progress import progress_bar
from wavefeed.tools.cli import options
from wavefeed.tools.cli.output import show

_RECIPE_BATCHES = 20  # An effect with a low probability is not in every batch.


def compile_ahead(
    recipes: Annotated[list[Path] | None, typer.Argument(help="Compile only what these recipes use.")] = None,
    as_json: options.Json = False,
) -> None:
    """Compile the kernels now, as for a container image: by default for every preset, effect and codec."""
    from wavefeed.dsp import jit
    from wavefeed.tools.demo.exercise import exercises
    from wavefeed.tools.recipe.recipe import Recipe

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, progress_bar("Compiling") as progress:
        loaders = [Recipe.load(recipe).loader() for recipe in recipes or ()]
        steps: list[Callable[[], object]] = [partial(each.batch, k) for each in loaders for k in range(_RECIPE_BATCHES)]
        steps = steps or exercises(Path(scratch))
        for done, step in enumerate(steps, 1):
            step()
            progress(done, len(steps))
    folders = jit.kernel_folders()
    if jit.unsaved_kernels:
        raise WavefeedError(
            f"{folders[0]}: cannot be written, nor can {folders[1]}, so {len(jit.unsaved_kernels)} kernel(s) were "
            "not kept. Free some space, or set NUMBA_CACHE_DIR to another folder."
        )
    filled = [str(folder) for folder in folders if any(folder.glob(f"*{jit.ENTRY_SUFFIX}"))]
    show({"folders": filled}, [f"The kernels are in {' and '.join(filled)}"], as_json)
