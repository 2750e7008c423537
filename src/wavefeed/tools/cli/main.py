"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from wavefeed.system.progress import progress_bar
from wavefeed.tools.cli import options
from wavefeed.tools.cli.command import Command
from wavefeed.tools.cli.compiling import compile_ahead
from wavefeed.tools.cli.exporting import export
from wavefeed.tools.cli.mapping import map_corpus
from wavefeed.tools.cli.output import refuse_foreign_page, show
from wavefeed.tools.cli.previewing import preview
from wavefeed.tools.cli.scanning import scan
from wavefeed.tools.cli.separation import evaluate, index, separate

_USAGE_STATUS = 2  # What Typer gives for a wrong option. For us it is a user's error like any other.

app = typer.Typer(
    help="Fast, reproducible, augmented training batches from audio corpora.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120, "help_option_names": ["-h", "--help"]},
)


@app.command(cls=Command)
def demo(
    keep: Annotated[Path | None, options.path("Keep the demo's files in this new folder.")] = None,
    page: options.Page = Path("wavefeed-demo.html"),
    as_json: options.Json = False,
) -> None:
    """Try all four tasks on made-up corpora. It prints their speed, and writes their preview page."""
    from wavefeed.tools.cli.measure import measure, report
    from wavefeed.tools.demo.project import write_demo
    from wavefeed.tools.preview.page import checked_page, section, write_page
    from wavefeed.tools.recipe.recipe import Recipe

    page = checked_page(page)
    refuse_foreign_page(page)
    with contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        results = {}
        lines = []
        sections = []
        for recipe in write_demo(Path(folder)):
            loader = Recipe.load(recipe).loader()
            result = results[recipe.stem] = measure(loader, 100)
            sections.append(section(recipe.name, loader, examples=3, folder=f"{Path(folder).absolute()}/"))
            lines += [f"# {recipe.name}", *recipe.read_text("utf-8").split("\n"), *report(result), ""]
    write_page(page, sections)
    show(results | {"page": str(page)}, [*lines, f"To see and hear these examples, open {page.absolute()}"], as_json)


@app.command(cls=Command)
def pack(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(help="Folders, manifests or packs.")],
    out: Annotated[str, typer.Argument(help="The pack's folder, or a URL such as s3://bucket/speech.")],
    rate: Annotated[int | None, options.number("Resample to this many hertz.")] = None,
    channels: Annotated[int | None, options.number("1 averages the channels; more copies mono.")] = None,
    storage: Annotated[str, options.text("int16, float32, flac, opus, or original to copy the files.")] = "int16",
    bitrate: Annotated[int | None, options.number("Bits a second of each clip, for opus.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a pack of other clips.")] = False,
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
    """Write corpora into a pack. Run it again to resume, or to take in changed files."""
    from wavefeed.corpus.corpus import Corpus, clips_of, pack_with_progress
    from wavefeed.corpus.summary import audio_seconds, headline
    from wavefeed.system.engines import Engine

    where = Engine(engine, ray_address)
    with progress_bar("Packing") as progress:
        corpus = Corpus.open(sources, **options.corpus_options(context))
        stored_as = {"rate": rate, "channels": channels, "storage": storage, "bitrate": bitrate}
        packed = pack_with_progress(corpus, out, **stored_as, replace=replace, engine=where, progress=progress)
    skipped = [str(problem) for problem in packed.problems]
    summary = f"Packed {headline(clips_of(packed))}, into {out}; {len(skipped)} skipped"
    result = {"pack": out, "clips": len(packed), "audio_seconds": audio_seconds(clips_of(packed)), "skipped": skipped}
    show(result, [*skipped, summary], as_json)


@app.command(cls=Command)
def run(
    recipe: Annotated[Path, typer.Argument(help="A YAML recipe, or a task or a loader as file.py:name.")],
    batches: Annotated[int | None, options.number("How many batches; one epoch by default.", least=1)] = None,
    threads: Annotated[int | None, options.number("Override the recipe's threads.")] = None,
    device: Annotated[str | None, options.text("Override its device, as with cuda.")] = None,
    compute: Annotated[str | None, options.text("Override where it computes: host or device.")] = None,
    as_json: options.Json = False,
) -> None:
    """Stream a recipe and time it. It prints the speed, the padding share and the time per stage."""
    from wavefeed.tools.cli.measure import measure, report
    from wavefeed.tools.recipe.recipe import Recipe

    given = {"threads": threads, "device": device, "compute": compute}
    overrides = {name: value for name, value in given.items() if value is not None}
    result = measure(Recipe.load(recipe).loader(**overrides), batches)
    show(result, report(result), as_json)


for command in (scan, preview, export, index, separate, evaluate):
    app.command(cls=Command)(command)
app.command("map", cls=Command)(map_corpus)
app.command("compile", cls=Command)(compile_ahead)


def main() -> None:
    try:
        app(prog_name="wavefeed")
    except SystemExit as ending:
        sys.exit(1 if ending.code == _USAGE_STATUS else ending.code)
