"""A corpus at a glance."""

from typing import NamedTuple

import numpy as np

from wavefeed.corpus.clips import Clips
from wavefeed.markup import html_of, tag

_SHOWN_ROWS = 10
_CELL_CHARACTERS = 80


class Histogram(NamedTuple):
    unit: str
    edges: list[float]
    counts: list[int]


def audio_seconds(clips: Clips) -> float:
    frames, rates = clips.integers("frames"), clips.integers("rate")
    return float((frames[rates > 0] / rates[rates > 0]).sum())


def length_histogram(clips: Clips, bars: int) -> Histogram:
    frames, rates = clips.integers("frames"), clips.integers("rate")
    if rates.any():
        lengths, unit = frames[rates > 0] / rates[rates > 0], "s"
    else:
        lengths, unit = frames.astype(float), "frames" if clips.integers("channels").all() else "notes"
    counts, edges = np.histogram(lengths, bars)
    return Histogram(unit, edges.tolist(), counts.tolist())


def headline(clips: Clips) -> str:
    seconds = audio_seconds(clips)
    if len(clips) and not clips.integers("channels").any():
        return f"{len(clips):,} pieces, {clips.integers('frames').sum():,} notes"
    duration = f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds:,.0f} s"
    return f"{len(clips):,} clips" + f", {duration}" * bool(seconds)


def notebook_html(clips: Clips) -> str:
    rows = clips.select(np.arange(min(len(clips), _SHOWN_ROWS))).table.to_pylist()
    head = tag("tr", *(tag("th", name) for name in clips.names))
    body = [tag("tr", *(tag("td", _cell(value), style="text-align:left") for value in row.values())) for row in rows]
    caption = f"Corpus of {headline(clips)}" + f"; the first {len(rows)}:" * (len(rows) < len(clips))
    # These classes keep Jupyter from typesetting what lies between two dollar signs.
    shown = tag("div", tag("p", caption), tag("table", head, *body), class_="tex2jax_ignore mathjax_ignore")
    return html_of(shown)


def _cell(value: object) -> str:
    text, half = "" if value is None else str(value), _CELL_CHARACTERS // 2
    return text if len(text) <= _CELL_CHARACTERS else f"{text[:half]}…{text[-half:]}"
