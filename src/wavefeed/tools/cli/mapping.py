"""The `map` command."""

from pathlib import Path
from typing import Annotated

import typer

from wavefeed.tools.cli import options
from wavefeed.tools.cli.output import show


def map_corpus(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A folder, a manifest or a pack.")],
    function: Annotated[str, typer.Argument(help="A function of a batch, as file.py:name or module:name.")],
    out: Annotated[Path, typer.Argument(help="The folder for its outputs.")],
    rate: Annotated[int | None, options.number("Resample to this many hertz.")] = None,
    channels: Annotated[int, options.number("1 averages the channels; more copies mono.")] = 1,
    batch_seconds: Annotated[float, options.number("The most that rows × longest row may come to.")] = 200,
    device: Annotated[str | None, options.text("Give it PyTorch tensors there, as with cuda.")] = None,
    engine: options.EngineName = "threads",
    ray_address: options.RayAddress = None,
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
    """Run a function over a corpus, and keep what it gives as Parquet. Run it again to resume."""
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.system.references import imported

    corpus = Corpus.open(source, **options.corpus_options(context))
    how = {
        name: context.params[name] for name in ("rate", "channels", "batch_seconds", "device", "engine", "ray_address")
    }
    mapped = corpus.map(imported(function, "function", callable), out, **how)
    skipped = [str(problem) for problem in mapped.problems]
    summary = f"Mapped {len(mapped):,} clips into {out}; {len(skipped)} skipped"
    show({"out": str(out), "clips": len(mapped), "skipped": skipped}, [*skipped, summary], as_json)
