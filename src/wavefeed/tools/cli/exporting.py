"""The `export` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wavefeed.errors import WavefeedError
from wavefeed.system.progress import progress_bar
from wavefeed.tools.cli import options
from wavefeed.tools.cli.output import show

_FOR_ANY_SOURCE = ("file_format", "engine", "ray_address")
_FORMAT_HELP = "npy for features, wav or flac for audio, parquet or mid for notes. By default what suits the source."


def export(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A YAML recipe, file.py:name, a ready recipe, or a corpus.")],
    out: Annotated[Path, typer.Argument(help="A new folder.")],
    file_format: Annotated[str | None, typer.Option("--format", help=_FORMAT_HELP)] = None,
    manifest: Annotated[str, options.text("The audio's manifest: csv or jsonl.")] = "csv",
    bits: Annotated[int, options.number("The audio's depth: 16 or 24.")] = 16,
    augment: options.EffectSpecs = None,
    seed: options.Seed = 0,
    rate: Annotated[int | None, options.number("Resample audio to this many hertz.", least=1)] = None,
    features: Annotated[str | None, options.text("The preset for npy files; tacotron2 by default.")] = None,
    base: Annotated[str | None, options.text("For a ready recipe: the corpus that gives all splits.")] = None,
    extra: Annotated[list[str] | None, options.text("For a ready recipe: a corpus that joins train.")] = None,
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
    """Save features, augmented audio or windows of notes. The folder opens as a corpus."""
    from wavefeed import checks
    from wavefeed.corpus.corpus import Corpus, clips_of
    from wavefeed.system.engines import Engine
    from wavefeed.system.places import as_path
    from wavefeed.tools.export.clips import Destination
    from wavefeed.tools.recipe.recipe import Recipe, is_named, notes_of

    where = Engine(engine, ray_address)
    folder = as_path(out).absolute()
    given: Recipe | Corpus
    if is_named(source):
        options.refuse_all_but(context, "a ready recipe", *_FOR_ANY_SOURCE, "seed", "base", "extra", "on_error")
        extras = [Corpus.open(path, on_error=on_error) for path in extra or ()]
        given = Recipe.named(source, base=Corpus.open(base, on_error=on_error) if base else None, extra=extras or None)
    elif options.is_recipe(source):
        options.refuse_all_but(context, "a recipe; set it there", *_FOR_ANY_SOURCE, "manifest", "bits")
        given = Recipe.load(source)
    elif base or extra:
        raise WavefeedError("--base and --extra go with a ready recipe. Name one, such as basic-mid.")
    else:
        given = Corpus.open(source, **options.corpus_options(context))
    notes: Any = notes_of(given) if isinstance(given, Recipe) else None
    if isinstance(given, Corpus) and clips_of(given).holds_notes().any():
        options.refuse_all_but(context, "notes", *_FOR_ANY_SOURCE, "seed", "augment", *options.corpus_options(context))
        notes = given, {"augment": augment}, {}
    with progress_bar("Exporting") as progress:
        destination = Destination(folder, where, progress)
        if notes:
            from wavefeed.tools.export.notes import export_notes

            kind = checks.choice("format for notes", file_format or "parquet", ("parquet", "mid"))
            result = export_notes(notes[0], notes[1], {"seed": seed} | notes[2], kind, destination)
            counts = ", ".join(f"{count:,} for {split}" for split, count in result["windows"].items())
            summary = f"Exported windows into {out}: {counts}; {result['skipped']} pieces skipped"
        else:
            checks.choice("format", file_format or "npy", ("npy", "wav", "flac"))
            result = _export_clips(given, context.params, destination)
            summary = f"Exported {result['clips']:,} clips, listed in {result['list']}; {result['skipped']} skipped"
            if result.get("scaled"):
                summary += f"; {result['scaled']:,} scaled down to fit, by their export_gain"
    destination.tidy()
    show(result, [summary], as_json)


def _export_clips(given: Any, asked: dict[str, Any], destination: Any) -> dict[str, Any]:
    from wavefeed.tasks.own_tasks import as_examples
    from wavefeed.tools.export.audio import AudioFiles
    from wavefeed.tools.export.corpora import tasks_for_corpus
    from wavefeed.tools.export.examples import export_examples
    from wavefeed.tools.recipe.recipe import Recipe, task_and_loader_options

    kind = asked["file_format"]
    files = AudioFiles(destination.folder, "flac" if kind == "flac" else "wav", asked["bits"], asked["manifest"])
    if isinstance(given, Recipe):
        task, loading = task_and_loader_options(given)
        return export_examples([as_examples(task)], loading, kind, files, destination)
    features = asked["features"]
    augment = list(asked["augment"] or ())
    if kind == "npy" or not (kind or augment):
        features = features or "tacotron2"
    if features and kind not in (None, "npy"):
        raise WavefeedError(f"--features is for npy files, not {kind}. Leave one of the two out.")
    loading = {"seed": asked["seed"], "on_error": asked["on_error"], "max_skipped": 1}
    tasks = tasks_for_corpus(given, features, augment, asked["rate"])
    result = export_examples(tasks, loading, kind, files, destination)
    return result | {"skipped": result["skipped"] + len(given.problems)}
