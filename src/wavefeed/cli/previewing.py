"""The `preview` command."""

from pathlib import Path
from typing import Annotated

import typer

from wavefeed.cli import options
from wavefeed.cli.output import show


def preview(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A YAML recipe, a ready one such as basic-mid, or a corpus.")],
    page: options.Page = Path("preview.html"),
    examples: Annotated[int | None, typer.Option(min=1, help="How many; 6 by default, or all of a step.")] = None,
    step: Annotated[int | None, typer.Option(min=0, help="Show the batch of this training step, from 0.")] = None,
    rank: Annotated[int, typer.Option(min=0, help="The rank that took that step.")] = 0,
    world_size: Annotated[int, typer.Option(min=1, help="How many ranks the run had.")] = 1,
    augment: options.Augment = None,
    features: Annotated[str | None, typer.Option(help="For a corpus: show this preset's features.")] = None,
    seed: options.Seed = 0,
    layout: options.Layout = None,
    split: options.Split = None,
    columns: options.Columns = None,
    audio_root: options.AudioRoot = None,
    encoding: options.Encoding = "utf-8-sig",
    on_error: options.OnError = "raise",
    as_json: options.Json = False,
) -> None:
    """Write a page to see and hear examples on. It shows them before and after their effects."""
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.loader.placement import batch_of_step, rank_and_world
    from wavefeed.recipe.recipe import Recipe, is_named
    from wavefeed.report.defaults import default_loader
    from wavefeed.report.page import checked_page, section, write_page

    page, ranks = checked_page(page), rank_and_world(rank, world_size)
    if options.is_recipe(source) or is_named(source):
        options.refuse_all_but(context, "a recipe; set it there", "page", "examples", "step", "rank", "world_size")
        loader = Recipe.load(source).loader(device=None, compute="auto")
    else:
        loader = default_loader(
            Corpus.open(source, **options.corpus_options(context)), augment, features, seed, on_error
        )
    batch = None if step is None else batch_of_step(step, *ranks, loader._epoch_batches)
    title = source if step is None else f"{source}, step {step}" + f" of rank {rank}" * (world_size > 1)
    write_page(page, [section(title, loader, batch=batch, examples=examples)])
    show({"page": str(page), "batch": batch}, [f"Open {page.absolute()}"], as_json)
