"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wavefeed.errors import WavefeedError

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Layout = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The layout, such as folder or kaldi, if it is not recognised.")
]
Split = Annotated[str | None, typer.Option(metavar="TEXT", help="Take only this split.")]
Columns = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Our columns and theirs, as in path=0,speaker=1,text=2.")
]
AudioRoot = Annotated[Path | None, typer.Option(metavar="PATH", help="Where the manifest's relative paths start.")]
Encoding = Annotated[str, typer.Option(metavar="TEXT", help="The manifest's text encoding.")]
OnError = Annotated[str, typer.Option(metavar="TEXT", help="raise, or skip to leave bad clips out and list them.")]
Engine = Annotated[str, typer.Option(metavar="TEXT", help="threads, or ray to share the work out on a cluster.")]
RayAddress = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The cluster's address. Without it, Ray starts on this machine.")
]
Page = Annotated[Path, typer.Option("--output", "-o", metavar="PAGE", help="The HTML file to write.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Decides what the effects draw.")]
Augment = Annotated[
    list[str] | None, typer.Option(metavar="TEXT", help="An effect, as in 'gain[db=0~6]'. Repeat it for more.")
]


def corpus_options(context: typer.Context) -> dict[str, Any]:
    """The arguments of `Corpus.open` among a command's."""
    names = ("layout", "split", "audio_root", "encoding", "on_error")
    options = {name: value for name, value in context.params.items() if name in names}
    mapping: dict[str, int | str] = {}
    for pair in context.params["columns"].split(",") if context.params.get("columns") else ():
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not ours or not theirs:
            raise WavefeedError(f"--columns has {pair!r}. Write ours=theirs, as in path=0,speaker=1,text=2.")
        mapping[ours] = int(theirs) if theirs.isdecimal() else theirs
    return options | {"columns": mapping}


def is_recipe(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def refuse_all_but(context: typer.Context, source: str, *allowed: str) -> None:
    """Other options would be ignored for this kind of source."""
    for parameter in context.command.params:
        given = context.params.get(str(parameter.name))
        if (
            parameter.opts[0].startswith("-")
            and parameter.name not in (*allowed, "as_json")
            and given not in (parameter.default, (), [])
        ):
            raise WavefeedError(f"{parameter.opts[0]} does not go with {source}.")
