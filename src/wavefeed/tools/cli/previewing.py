"""The `preview` command."""

from pathlib import Path
from typing import Annotated

import typer

from wavefeed.errors import WavefeedError
from wavefeed.tools.cli import options
from wavefeed.tools.cli.output import refuse_foreign_page, show


def preview(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A YAML recipe, file.py:name, or a corpus.")],
    page: options.Page = Path("preview.html"),
    examples: Annotated[int | None, options.number("How many; 6 by default, or all of a step.", least=1)] = None,
    step: Annotated[int | None, options.number("Show the batch of this training step, from 0.", least=0)] = None,
    rank: Annotated[int | None, options.number("The rank that took that step.", least=0)] = None,
    world_size: Annotated[int | None, options.number("How many ranks the run had.", least=1)] = None,
    augment: options.EffectSpecs = None,
    features: Annotated[str | None, options.text("For speech: a preset, such as whisper.")] = None,
    seed: options.Seed = 0,
    layout: options.LayoutName = None,
    pattern: options.Pattern = None,
    split: options.SplitName = None,
    split_from: options.SplitFrom = "auto",
    columns: options.ColumnMapping = None,
    audio_root: options.AudioRoot = None,
    encoding: options.Encoding = "utf-8-sig",
    on_error: options.OnError = "raise",
    as_json: options.Json = False,
) -> None:
    """Write a page to see and hear examples on. It shows them before and after their effects."""
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.loader.loader import feed_of
    from wavefeed.loader.placement import RankStep, rank_and_world
    from wavefeed.tools.preview.defaults import default_loader
    from wavefeed.tools.preview.page import checked_page, section, write_page
    from wavefeed.tools.recipe.recipe import Recipe, is_named

    page = checked_page(page)
    refuse_foreign_page(page)
    if step is None and (rank, world_size) != (None, None):
        raise WavefeedError("--rank and --world-size say whose step it is. Give --step too.")
    if is_recipe := options.is_recipe(source) or is_named(source):
        options.refuse_all_but(context, "a recipe; set it there", "page", "examples", "step", "rank", "world_size")
        loader = Recipe.load(source).loader(device=None, compute="auto", transform=None)
    else:
        corpus = Corpus.open(source, **options.corpus_options(context))
        loader = default_loader(corpus, augment, features, seed, on_error)
    title = source
    turn = None
    feed = feed_of(loader)
    if step is not None:
        ranks = rank_and_world((feed.rank or 0) if rank is None else rank, world_size or feed.world_size or 1)
        turn = RankStep.of_step(step, *ranks, feed.epoch_batches)
        title += f", step {step}" + f" of rank {ranks[0]}" * (ranks[1] > 1) + " with default options" * (not is_recipe)
    write_page(page, [section(title, loader, turn=turn, examples=examples)])
    result = {"page": str(page), "batch": turn and turn.batch, "skipped": list(map(str, loader.problems))}
    show(result, [f"Open {page.absolute()} ({page.stat().st_size / 1e6:.1f} MB)"], as_json)
