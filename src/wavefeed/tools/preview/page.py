"""Choosing what to show of a loader, and laying it out."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from wavefeed.corpus.summary import counted, headline, left_out_counts, length_histogram
from wavefeed.engine.job import Request
from wavefeed.errors import WavefeedError
from wavefeed.fields.events import Following
from wavefeed.fields.framed import Framed
from wavefeed.fields.labels import Labels
from wavefeed.loader.loader import Loader, feed_of
from wavefeed.loader.placement import RankStep
from wavefeed.loader.stream import LoaderParts, MadeBatch
from wavefeed.system.files import atomic_write
from wavefeed.system.markup import Child, html_of, tag
from wavefeed.system.places import as_path
from wavefeed.tasks.examples import Examples
from wavefeed.tools.preview import figures
from wavefeed.tools.preview.draws import changing_draws, definitions, draws, shown
from wavefeed.tools.preview.panels import Panels

_EXAMPLES = 6
_CLOCKS = {"clock 0": 0.0, "clock ½": 0.5, "clock 1": 1.0}
_PADDING_BATCHES = 16
_HISTOGRAM_BARS = 30
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


def checked_page(file: Path) -> Path:
    if file.suffix.lower() not in (".html", ".htm"):
        raise WavefeedError(f"{file}: would be overwritten with a web page. Give a name that ends in .html.")
    return as_path(file)


def write_page(file: Path, sections: list[Element], title: str = "wavefeed preview", more_policy: str = "") -> None:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY + more_policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", files(__package__).joinpath("page.css").read_text("utf-8")),
    )
    page = tag("html", head, tag("body", tag("h1", title), *sections), lang="en")
    with atomic_write(file) as out:
        out.write(f"<!doctype html>\n{html_of(page)}".encode(errors="replace"))


def section(
    title: str, loader: Loader, *, turn: RankStep | None = None, examples: int | None = None, folder: str = ""
) -> Element:
    """All rows of one `turn`, or else a few from each of the first batches, since one batch's rows are alike.

    Paths within `folder` are shown from there on.
    """
    feed = feed_of(loader)
    panels = Panels(feed.stream.task)
    task = panels.task
    stream = replace(feed.stream, task=task)
    numbers = [turn.batch] if turn else range(min(_PADDING_BATCHES, feed.epoch_batches))

    @functools.lru_cache(maxsize=2 + len(_CLOCKS))
    def made(number: int, clock: float | None = None, effects: bool = True) -> MadeBatch:
        request = Request(effects, plain=True)
        variant = replace(stream, request=request, clock=stream.clock if clock is None else (clock, clock))
        return variant.make(number, filler=bool(turn and turn.is_filler), explain=True)

    def example(place: int, number: int, row: int) -> Element:
        after = made(number)
        notes = _notes(after, row)
        versions = {"no effects": after.batch}
        if notes["effects"]:
            versions = {"before": made(number, effects=False).batch, "after": after.batch}
        parts = [
            *_heading(after, number, row),
            *_values(feed.stream.task, after, row),
            *panels.lines(versions, row),
            draws(notes, folder),
        ]
        if place < _EXAMPLES and (changes := changes_of(number, row)):
            later = {label: made(number, clock).batch for label, clock in _CLOCKS.items()}
            parts += [tag("h4", "Over training"), panels.lines(later, row)[0], definitions(changes)]
        return tag("article", *parts)

    def changes_of(number: int, row: int) -> list[tuple[str, str]]:
        clocks = _CLOCKS.items() if task._scheduled() else ()
        return changing_draws({label: _notes(made(number, clock), row) for label, clock in clocks})

    places: list[tuple[int, int]] = []
    for number in numbers:
        feed.book(made(number).problems.values(), made(number).tally)
        places += [(number, row) for row in range(len(made(number).batch["ids"]))]
    chosen = sorted(places, key=lambda place: place[1])[: examples or (None if turn else _EXAMPLES)]
    if task._scheduled() and not turn and not any(changes_of(*at) for at in chosen):
        chosen[-1] = next((at for at in places if changes_of(*at)), chosen[-1])
    articles = [example(place, *at) for place, at in enumerate(sorted(chosen))]
    return tag("section", tag("h2", title), _overview(feed, numbers, folder), *articles)


def _overview(feed: LoaderParts, numbers: Sequence[int], folder: str) -> Element:
    stream = feed.stream
    task = feed.stream.task
    per_pass = counted(sum(bucket.size for bucket in stream.plan.buckets), "example")
    measured = f"batch {numbers[0]}" if len(numbers) == 1 else f"batches 0 to {numbers[-1]}"
    schedules = "; ".join(dict.fromkeys(task._scheduled())).replace(folder, "")
    facts = [
        ("Corpus", headline(task._clips)),
        ("Epoch", f"{counted(feed.epoch_batches, 'batch', 'es')}; {per_pass} in a pass; seed {stream.seed}"),
        ("Padding", f"{feed.take_tally().padding_share:.1%} of {measured}"),
        ("Schedules", schedules or "None, so an example is the same at clock 0, ½ and 1"),
        *(("Left out", count) for count in left_out_counts(task.left_out)),
        *(("Skipped", str(problem)) for problem in feed.problems),
    ]
    lengths = figures.histogram(length_histogram(task._clips, _HISTOGRAM_BARS))
    return tag("article", definitions(facts), lengths, class_="line")


def _notes(made: MadeBatch, row: int) -> dict[str, Any]:
    assert made.explanation is not None
    return made.explanation[row]


def _heading(made: MadeBatch, number: int, row: int) -> list[Child]:
    name = made.batch["ids"][row]
    texts = made.batch.get("text")
    name = name if isinstance(name, str) else " + ".join(clip for clips in name.values() for clip in clips)
    repeat = "; a filler or a stand-in" * bool(made.batch["repeat"][row])
    return [
        tag("h3", name, tag("small", f" batch {number}, row {row}{repeat}")),
        tag("p", str(texts[row]), dir="auto", class_="text") if isinstance(texts, list) else None,
    ]


def _values(task: Examples, made: MadeBatch, row: int) -> list[Child]:
    """Classes by their names, and the values of a user's other fields that have no picture."""
    lines: list[Child] = []
    for key, output in task._graph.outputs.items():
        if isinstance(output, Labels) and np.ndim(made.batch[key][row]) == 1:
            shares = zip(output.classes, made.batch[key][row].tolist(), strict=True)
            text = ", ".join(name + f" ({share:.0%})" * (share < 1) for name, share in shares if share) or "none"
        elif task._binding.names_fields and key != "text" and not isinstance(output, Framed | Following):
            text = shown(made.batch[key][row])
        else:
            continue
        lines.append(tag("p", f"{key}: {text}", dir="auto", class_="text"))
    return lines
