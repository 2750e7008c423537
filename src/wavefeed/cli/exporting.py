"""The `export` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wavefeed.cli import options
from wavefeed.cli.output import progress_bar, show
from wavefeed.errors import WavefeedError

_FORMAT_HELP = "npy for features; wav or flac for audio. By default wav with --augment or no features, else npy."


def export(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="A YAML recipe, or a corpus.")],
    out: Annotated[Path, typer.Argument(help="A new folder.")],
    file_format: Annotated[str | None, typer.Option("--format", help=_FORMAT_HELP)] = None,
    manifest: Annotated[str, typer.Option(help="The audio's manifest: csv or jsonl.")] = "csv",
    bits: Annotated[int, typer.Option(help="The audio's depth: 16 or 24.")] = 16,
    augment: options.Augment = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides what the effects draw.")] = 0,
    rate: Annotated[int | None, typer.Option(min=1, help="Resample audio to this many hertz.")] = None,
    features: Annotated[str | None, typer.Option(help="The preset for npy files; tacotron2 by default.")] = None,
    layout: options.Layout = None,
    split: options.Split = None,
    columns: options.Columns = None,
    audio_root: options.AudioRoot = None,
    encoding: options.Encoding = "utf-8-sig",
    on_error: options.OnError = "raise",
    as_json: options.Json = False,
) -> None:
    """Save each clip's features or augmented audio, with a list that opens as a corpus."""
    from wavefeed import checks
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.export.audio import AudioFiles, export_corpus, export_task_audio
    from wavefeed.export.features import export_features
    from wavefeed.features.presets import WHISPER_SECONDS
    from wavefeed.recipe.recipe import Recipe, task_and_loader_options
    from wavefeed.tasks.speech import Speech

    if file_format is not None:
        checks.choice("format", file_format, ("npy", "wav", "flac"))
    result: dict[str, Any]
    with progress_bar("Exporting") as progress:
        if options.is_recipe(source):
            options.refuse_beside_recipe(context, "file_format", "manifest", "bits", "as_json")
            task, loading = task_and_loader_options(Recipe.load(source), audio=file_format in ("wav", "flac"))
            if not isinstance(task, Speech):
                raise WavefeedError(f"{source}: this task cannot be exported. Export a speech recipe, or a corpus.")
            if (file_format or ("npy" if task.features else "wav")) == "npy":
                result = export_features(task, loading, out, progress)
            else:
                result = export_task_audio(
                    task, loading, AudioFiles(out, file_format or "wav", bits, manifest), progress
                )
        else:
            corpus = Corpus.open(source, **options.corpus_options(context))
            if (file_format or ("wav" if augment and not features else "npy")) == "npy":
                most = WHISPER_SECONDS if str(features).startswith("whisper") else None  # Rather than crop unasked.
                task = Speech(
                    corpus, features=features or "tacotron2", rate=rate, text=None, augment=augment, max_seconds=most
                )
                result = export_features(task, {"seed": seed, "on_error": on_error, "max_skipped": 1}, out, progress)
            elif features:
                raise WavefeedError(f"--features is for npy files, not {file_format}. Leave one of the two out.")
            else:
                files = AudioFiles(out, file_format or "wav", bits, manifest)
                result = export_corpus(corpus, augment, rate, seed, files, progress)
            result["skipped"] += len(corpus.problems)
    summary = f"Exported {result['clips']:,} clips, listed in {result['list']}; {result['skipped']} skipped"
    show(result, [summary], as_json)
