"""Choosing what to show of a loader, and laying it out."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from wavefeed.corpus.places import as_path
from wavefeed.corpus.summary import headline, length_histogram
from wavefeed.errors import WavefeedError
from wavefeed.loader.loader import Loader
from wavefeed.loader.stream import Made
from wavefeed.markup import Child, html_of, tag
from wavefeed.report import figures
from wavefeed.report.panels import panels
from wavefeed.storage.files import atomic_write
from wavefeed.tasks.task import Tally

_EXAMPLES = 6
_CLOCKS = {"clock 0": 0.0, "clock ½": 0.5, "clock 1": 1.0}
_PADDING_BATCHES = 16
_HISTOGRAM_BARS = 30
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


def checked_page(file: Path) -> Path:
    if file.suffix.lower() not in (".html", ".htm"):
        raise WavefeedError(f"{file}: would be overwritten with a web page. Give a name that ends in .html.")
    return as_path(file)


def write_page(file: Path, sections: list[Element]) -> None:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", "wavefeed preview"),
        tag("style", files(__package__).joinpath("page.css").read_text("utf-8")),
    )
    page = tag("html", head, tag("body", tag("h1", "wavefeed preview"), *sections), lang="en")
    with atomic_write(file) as out:
        out.write(f"<!doctype html>\n{html_of(page)}".encode(errors="replace"))


def section(title: str, loader: Loader, *, batch: int | None = None, examples: int | None = None) -> Element:
    """All rows of one `batch`, or else a few from each of the first batches, since one batch's rows are alike."""
    stream = loader._stream
    task, numbers = stream.task, [batch] if batch is not None else range(min(_PADDING_BATCHES, loader._epoch_batches))
    shown, plain = task._previewed(effects=True), task._previewed(effects=False)

    @functools.lru_cache(maxsize=2 + len(_CLOCKS))
    def made(number: int, clock: float | None = None, effects: bool = True) -> Made:
        clocks = stream.clock if clock is None else (clock, clock)
        return replace(stream, task=shown if effects else plain, clock=clocks).make(number, explain=True)

    tally, places = Tally(), []
    for number in numbers:
        tally.add(made(number).tally)
        places += [(row, number) for row in range(len(made(number).batch["ids"]))]
    places = sorted(
        (number, row) for row, number in sorted(places)[: examples or (_EXAMPLES if batch is None else None)]
    )

    def example(place: int, number: int, row: int) -> Element:
        after = made(number)
        versions = {"before": made(number, effects=False).batch, "after": after.batch}
        parts = [*_heading(after, number, row), *panels(shown, versions, row), _draws(after.explanation, row)]
        if task._scheduled() and place < _EXAMPLES:
            later = {label: made(number, clock) for label, clock in _CLOCKS.items()}
            parts += [tag("h4", "Over training"), *panels(shown, {at: each.batch for at, each in later.items()}, row)]
            parts.append(_scheduled_draws({at: each.explanation for at, each in later.items()}, row))
        return tag("article", *parts)

    measured = f"batch {numbers[0]}" if len(numbers) == 1 else f"batches 0 to {numbers[-1]}"
    facts = {
        "Corpus": headline(task._clips),
        "Epoch": f"{len(task):,} examples in {loader._epoch_batches:,} batches; seed {stream.seed}",
        "Padding": f"{1 - tally.true_steps / tally.padded_steps:.1%} of {measured}",
        "Schedules": "; ".join(task._scheduled()) or "None, so an example is the same at clock 0, ½ and 1",
    }
    lengths = figures.histogram(length_histogram(task._clips, _HISTOGRAM_BARS))
    overview = tag("article", _definitions(facts.items()), lengths, class_="line")
    return tag("section", tag("h2", title), overview, *(example(place, *at) for place, at in enumerate(places)))


def _heading(made: Made, number: int, row: int) -> list[Child]:
    name, texts = made.batch["ids"][row], made.batch.get("text", made.batch.get("real_text"))
    name = name if isinstance(name, str) else " + ".join(clip for clips in name.values() for clip in clips)
    repeat = "; stands in for another" * bool(made.batch["repeat"][row])
    return [
        tag("h3", name, tag("small", f" batch {number}, row {row}{repeat}")),
        tag("p", str(texts[row]), dir="auto", class_="text") if isinstance(texts, list) else None,
    ]


def _draws(explanation: Any, row: int) -> Element:
    notes = explanation[row]
    reads = notes.get("reads", [_without(notes, "id", "repeat", "clock", "effects")])
    origin = [*(("read", _shown(read)) for read in reads), ("clock", _shown(notes["clock"]))]
    return _definitions([*origin, *map(_effect, notes["effects"])])


def _scheduled_draws(explanations: dict[str, Any], row: int) -> Element:
    """Only the effects whose values change."""
    by_effect = zip(*(each[row]["effects"] for each in explanations.values()), strict=True)
    changing = [versions for versions in by_effect if any(each != versions[0] for each in versions)]
    return _definitions(
        (label, "{}: {}".format(*_effect(drawn)))
        for versions in changing
        for label, drawn in zip(explanations, versions, strict=True)
    )


def _effect(drawn: dict[str, Any]) -> tuple[str, str]:
    values = _shown(_without(drawn, "effect", "applied"))
    return drawn["effect"], (values or "applied") if drawn.get(
        "applied", True
    ) else f"not applied ({values})".removesuffix(" ()")


def _without(values: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _definitions(entries: Iterable[tuple[str, str]]) -> Element:
    return tag("dl", *(part for name, text in entries for part in (tag("dt", name), tag("dd", text))))


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={_shown(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
