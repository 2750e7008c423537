"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from wavefeed.cli.output import progress_bar, show
from wavefeed.errors import WavefeedError

app = typer.Typer(
    help="Fast, reproducible, augmented training batches from audio corpora.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command()
def demo(
    keep: Annotated[Path | None, typer.Option(help="Keep the demo's files in this new folder.")] = None,
    as_json: Json = False,
) -> None:
    """Synthesise a small corpus, pack it, and feed batches from it."""
    from wavefeed.cli.measure import measure, report
    from wavefeed.demo.project import write_demo
    from wavefeed.recipe.recipe import Recipe

    with contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        corpus, recipe = write_demo(Path(folder))
        loader = Recipe.load(recipe).loader()
        result = measure(loader, 10 * len(loader))
        opening = [f"Synthesised and packed {len(corpus)} clips. The recipe:", "", recipe.read_text("utf-8")]
    show(result, [*opening, *report(result)], as_json)


@app.command()
def pack(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Folders, manifests or packs.")],
    out: Annotated[Path, typer.Argument(help="The pack's folder.")],
    rate: Annotated[int | None, typer.Option(help="Resample to this many hertz.")] = None,
    channels: Annotated[int | None, typer.Option(help="1 averages the channels; more copies mono.")] = None,
    storage: Annotated[str, typer.Option(help="int16 or float32.")] = "int16",
    layout: Annotated[str | None, typer.Option(help="The layout, if it is not recognised.")] = None,
    split: Annotated[str | None, typer.Option(help="Pack only this split.")] = None,
    columns: Annotated[str | None, typer.Option(help="Our columns and theirs, as in path=0,speaker=1,text=2.")] = None,
    audio_root: Annotated[Path | None, typer.Option(help="Where the manifest's relative paths start.")] = None,
    encoding: Annotated[str, typer.Option(help="The manifest's text encoding.")] = "utf-8-sig",
    on_error: Annotated[str, typer.Option(help="raise, or skip to leave bad clips out and list them.")] = "raise",
    as_json: Json = False,
) -> None:
    """Decode corpora once into a pack. Run it again to resume, or to take in changed files."""
    from wavefeed.corpus.corpus import Corpus, pack_with_progress
    from wavefeed.corpus.tables import integers

    with progress_bar("Packing") as progress:
        corpus = Corpus.open(
            sources,
            layout=layout,
            split=split,
            columns=_column_mapping(columns),
            audio_root=audio_root,
            encoding=encoding,
            on_error=on_error,
        )
        packed = pack_with_progress(corpus, out, rate, channels, storage, progress)
    seconds = float((integers(packed.table, "frames") / integers(packed.table, "rate")).sum())
    skipped = [str(problem) for problem in packed.problems]
    summary = f"Packed {len(packed):,} clips ({seconds / 3600:.2f} hours) into {out}; {len(skipped)} skipped"
    show(
        {"pack": str(out), "clips": len(packed), "audio_seconds": seconds, "skipped": skipped},
        [*skipped, summary],
        as_json,
    )


@app.command()
def run(
    recipe: Annotated[Path, typer.Argument(help="A YAML recipe.")],
    batches: Annotated[int | None, typer.Option(min=1, help="How many batches; one epoch by default.")] = None,
    threads: Annotated[int | None, typer.Option(help="Override the recipe's threads.")] = None,
    as_json: Json = False,
) -> None:
    """Stream a recipe, and print its speed, its padding share and the time per stage."""
    from wavefeed.cli.measure import measure, report
    from wavefeed.recipe.recipe import Recipe

    overrides = {} if threads is None else {"threads": threads}
    result = measure(Recipe.load(recipe).loader(**overrides), batches)
    show(result, report(result), as_json)


@app.command()
def export(
    source: Annotated[Path, typer.Argument(help="A YAML recipe, or a corpus for plain tacotron2 features.")],
    out: Annotated[Path, typer.Argument(help="A new folder.")],
    as_json: Json = False,
) -> None:
    """Save each clip's features as .npy at its true length, with a list that opens as a corpus."""
    from wavefeed.export.features import export_features
    from wavefeed.recipe.recipe import Recipe, task_and_loader_options
    from wavefeed.tasks.speech import Speech

    options: dict[str, Any] = {}
    with progress_bar("Exporting") as progress:
        if source.suffix.lower() in (".yaml", ".yml"):
            task, options = task_and_loader_options(Recipe.load(source))
        else:
            task = Speech(source, text=None)
        assert isinstance(task, Speech)
        result = export_features(task, options, out, progress)
    show(
        result,
        [f"Exported {result['clips']:,} clips, listed in {result['list']}; {result['skipped']} skipped"],
        as_json,
    )


def _column_mapping(text: str | None) -> dict[str, int | str]:
    mapping: dict[str, int | str] = {}
    for pair in text.split(",") if text else ():
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not ours or not theirs:
            raise WavefeedError(f"--columns has {pair!r}. Write ours=theirs, as in path=0,speaker=1,text=2.")
        mapping[ours] = int(theirs) if theirs.isdecimal() else theirs
    return mapping


def main() -> None:
    try:
        app(prog_name="wavefeed")
    except (WavefeedError, OSError) as error:
        print(f"wavefeed: {error}", file=sys.stderr)
        sys.exit(1)
