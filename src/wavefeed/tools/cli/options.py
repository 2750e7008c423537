"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from wavefeed.errors import WavefeedError


def text(description: str) -> Any:
    return typer.Option(metavar="TEXT", help=description)


def path(description: str) -> Any:
    return typer.Option(metavar="PATH", help=description)


def number(description: str, least: int | None = None) -> Any:
    return typer.Option(metavar="N", min=least, help=description)


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
LayoutName = Annotated[str | None, text("The layout, such as folder or kaldi, if it is not recognised.")]
SplitName = Annotated[str | None, text("Take only this split, or merge several, as in train,dev.")]
Pattern = Annotated[str | None, text("Columns from the paths, as in '{speaker}/*/{id}.wav'.")]
SplitFrom = Annotated[str, text("The column or the lists that hold the splits, path, or none.")]
ColumnMapping = Annotated[str | None, text("Our columns and theirs, as in path=0,speaker=1,text=2.")]
AudioRoot = Annotated[Path | None, path("Where the manifest's relative paths start.")]
Encoding = Annotated[str, text("The manifest's text encoding.")]
OnError = Annotated[str, text("raise, or skip to leave bad clips out and list them.")]
EngineName = Annotated[str, text("threads, or ray to share the work out on a cluster.")]
RayAddress = Annotated[str | None, text("The cluster's address. Without it, Ray starts on this machine.")]
Page = Annotated[Path, typer.Option("--output", "-o", metavar="PAGE", help="The HTML file to write.")]
Seed = Annotated[int, number("Decides what the effects draw.", least=0)]
EffectSpecs = Annotated[list[str] | None, text("An effect, as in 'gain[db=-6..6]'. Repeat it for more.")]


def corpus_options(context: typer.Context) -> dict[str, Any]:
    """The arguments of `Corpus.open` among a command's."""
    names = ("layout", "pattern", "split", "audio_root", "encoding", "on_error")
    options = {name: value for name, value in context.params.items() if name in names}
    sources = context.params.get("split_from", "auto")
    options["split_from"] = None if sources.lower() == "none" else sources.split(",")
    mapping: dict[str, int | str] = {}
    for pair in context.params["columns"].split(",") if context.params.get("columns") else ():
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not ours or not theirs:
            raise WavefeedError(f"--columns has {pair!r}. Write ours=theirs, as in path=0,speaker=1,text=2.")
        mapping[ours] = int(theirs) if theirs.isdecimal() else theirs
    return options | {"columns": mapping}


def is_recipe(source: str) -> bool:
    """A YAML file, or a task or a loader as `file.py:name`."""
    return re.search(r"\.(ya?ml|py(:\w*)?)$", source, re.IGNORECASE) is not None


def refuse_all_but(context: typer.Context, source: str, *allowed: str) -> None:
    """Refuse the options that this kind of source would silently ignore."""
    for parameter in context.command.params:
        is_given = context.params.get(str(parameter.name)) not in (parameter.default, (), [])
        if is_given and parameter.opts[0].startswith("-") and parameter.name not in (*allowed, "as_json"):
            raise WavefeedError(f"{parameter.opts[0]} does not go with {source}.")
