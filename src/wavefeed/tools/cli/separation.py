"""The commands for source separation."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wavefeed.errors import WavefeedError
from wavefeed.system.progress import progress_bar
from wavefeed.tools.cli import options
from wavefeed.tools.cli.output import aligned, show

_METRIC_HELP = (
    "sdr (the default), si_sdr, si_sdri, global_sdr, framewise_sdr, bss_eval, or a function of (reference, estimate, "
    "rate) as file.py:name or module:name. Repeat it for more."
)


def index(
    workspace: Annotated[Path, options.path("The folder that the YAML's paths start at.")],
    config_yaml: Annotated[Path, typer.Option("--config_yaml", "--config-yaml", help="bytesep's index YAML.")],
    as_json: options.Json = False,
) -> None:
    """Write the index of segments that bytesep's own trainer reads. wavefeed needs none."""
    from wavefeed.tools.recipe.bytesep import IndexConfig

    file, counts = IndexConfig(config_yaml, workspace).write_index()
    lines = [f"{source}: {count:,} segments" for source, count in counts.items()]
    show({"index": str(file), "segments": counts}, [*lines, f"Wrote {file}"], as_json)


def evaluate(
    context: typer.Context,
    references: Annotated[Path, typer.Argument(help="A corpus with stems.")],
    estimates: Annotated[Path, typer.Argument(help="A folder for each track, or for each stem.")],
    metric: Annotated[list[str] | None, options.text(_METRIC_HELP)] = None,
    stems: Annotated[str | None, options.text("As in vocals,bass. By default all that were estimated.")] = None,
    plot: Annotated[Path | None, options.path("Draw the scores into this PNG, SVG or PDF file.")] = None,
    fit_length: Annotated[bool, typer.Option("--fit-length", help="Cut or zero-fill estimates to fit.")] = False,
    permute: Annotated[bool, typer.Option("--permute", help="Assign each track's estimates as scores best.")] = False,
    missing: Annotated[str, options.text("silence leaves out the stems that a reference track lacks.")] = "raise",
    mixture: Annotated[str | None, options.text("Which mixture, if the corpus has several.")] = None,
    layout: options.LayoutName = None,
    split: options.SplitName = None,
    as_json: options.Json = False,
) -> None:
    """Score separated files against their references."""
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.evaluate.estimates import score_files
    from wavefeed.evaluate.plot import new_figure, save_plot
    from wavefeed.evaluate.scoring import for_json
    from wavefeed.evaluate.track_scores import Scorer
    from wavefeed.system.references import imported

    names = _listed(",".join(metric or ["sdr"]))
    metrics = [imported(name, "class or function", callable) if ":" in name else name for name in names]
    scorer = Scorer(metrics, permute)
    figure = plot and new_figure(plot)
    with progress_bar("Scoring") as progress:
        corpus = Corpus.open(references, **options.corpus_options(context))
        scores = score_files(
            corpus,
            estimates,
            _listed(stems or ""),
            scorer,
            missing=missing,
            mixture=mixture,
            fit=fit_length,
            progress=progress,
        )
    show(for_json(scores), [line for name, score in scores.items() for line in _table(name, score)], as_json)
    if plot:
        save_plot(figure, scores, plot)


def separate(
    model: Annotated[str, typer.Argument(help="What builds the model, as file.py:Class or module:function.")],
    sources: Annotated[list[Path], typer.Argument(help="Files, or corpora.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="Gets a folder for each track, with a WAV for each stem.")],
    stems: Annotated[str, options.text("What the model gives, in its order, as in vocals,accompaniment.")],
    checkpoint: Annotated[Path | None, options.path("A state dict, or Lightning's or bytesep's file.")] = None,
    arg: Annotated[list[str] | None, options.text("An argument of the model, as key=value.")] = None,
    rate: Annotated[int | None, options.number("The model's rate, if it is not the files'.", least=1)] = None,
    channels: Annotated[int | None, options.number("The model's channels, if not the files'.", least=1)] = None,
    segment_seconds: Annotated[float, typer.Option(help="How much the model gets at a time.")] = 30.0,
    batch_size: Annotated[int, options.number("Segments in a batch.")] = 1,
    overlap: Annotated[str, options.text("center, or the share to cross-fade over, such as 0.25.")] = "center",
    conditional: Annotated[bool, typer.Option("--conditional", help="The model takes a one-hot stem.")] = False,
    device: Annotated[str | None, options.text("Such as cuda.")] = None,
    mixture: Annotated[str | None, options.text("Which mixture, if the corpus has several.")] = None,
    layout: options.LayoutName = None,
    split: options.SplitName = None,
    as_json: options.Json = False,
) -> None:
    """Run your model over audio files, or over a corpus's mixtures."""
    from wavefeed import checks
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.evaluate.models import build_model, load_weights
    from wavefeed.evaluate.separator import Separator
    from wavefeed.tools.export.stems import Separation

    separation = Separation(
        Corpus.open(sources, layout=layout, split=split), _listed(stems), rate, channels, out, mixture
    )
    built = build_model(model, dict(map(_argument, arg or [])))
    if checkpoint:
        load_weights(built, checkpoint)
    share = float(overlap) if overlap.replace(".", "", 1).isdecimal() else overlap
    segment = round(checks.number("segment_seconds", segment_seconds) * separation.rate)
    separator = Separator(built, segment=segment, batch_size=batch_size, overlap=share, device=device)
    with progress_bar("Separating") as progress:
        files = separation.write(separator, conditional, progress)
    show({"files": list(map(str, files))}, [f"Wrote {len(files)} files into {out}"], as_json)


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _argument(pair: str) -> tuple[str, Any]:
    import yaml

    from wavefeed.tools.recipe.document import NumberLoader

    key, equals, value = pair.partition("=")
    try:
        if equals:
            return key.strip(), yaml.load(value, NumberLoader)
    except yaml.YAMLError:
        pass
    raise WavefeedError(f"--arg has {pair!r}. Write key=value, as in channels=2 or sizes=[16,32].")


def _table(name: str, score: dict[str, Any]) -> list[str]:
    from wavefeed.evaluate.track_scores import heading

    rows = [*score["tracks"].items(), (score["aggregate"], score["stems"])]
    cells = [
        [heading(name), *score["stems"]],
        *([label, *(f"{db:.2f}" for db in row.values())] for label, row in rows),
    ]
    left_out = [f"Left out {each['stem']} of {each['track']}: {each['cause']}" for each in score["left_out"]]
    return [*aligned(cells), *left_out, f"Overall {name}: {score['overall']:.2f}" + " dB" * (heading(name) != name), ""]
