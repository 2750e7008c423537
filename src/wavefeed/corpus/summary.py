"""A corpus at a glance."""

from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Reals
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import event_columns
from wavefeed.stores.tables.frames import frame_names
from wavefeed.system.markup import html_of, tag

_SHOWN_ROWS = 10
_TEXT_CHARACTERS, _OTHER_CHARACTERS = 120, 24
_REASONS = {
    "empty": "without samples",
    "empty text": "with empty text",
    "too few notes": "with too few notes",
    "min_seconds": "under min_seconds",
    **{limit: f"over {limit}" for limit in ("max_seconds", "max_frames", "max_tokens")},
}


class Histogram(NamedTuple):
    unit: str
    edges: list[float]
    counts: list[int]


def audio_seconds(clips: Clips) -> float:
    return float(_durations(clips).sum())


def length_histogram(clips: Clips, bars: int) -> Histogram:
    lengths = _durations(clips)
    unit = "s"
    if not len(lengths):
        lengths = clips.integers("frames").astype(float)
        unit = "notes" if clips.holds_notes().any() else "frames"
    counts, edges = np.histogram(lengths, bars)
    return Histogram(unit, edges.tolist(), counts.tolist())


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{plural * (count != 1)}"


def left_out_counts(left_out: dict[str, int]) -> list[str]:
    """As in `8 clips over max_seconds`: `max_seconds: 8` would read as the limit."""
    return [f"{counted(count, 'clip')} {_REASONS.get(reason, reason)}" for reason, count in left_out.items()]


def headline(clips: Clips) -> str:
    seconds = audio_seconds(clips)
    if len(clips) and clips.holds_notes().all():
        return f"{counted(len(clips), 'piece')}, {counted(int(clips.integers('frames').sum()), 'note')}"
    duration = f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds:,.0f} s"
    return counted(len(clips), "clip") + f", {duration}" * bool(seconds)


def first_rows(clips: Clips, count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = clips.select(np.arange(min(len(clips), count))).table.select(_shown(clips)).to_pylist()
    return rows


def notebook_html(clips: Clips) -> str:
    rows = first_rows(clips, _SHOWN_ROWS)
    head = tag("tr", *(tag("th", name) for name in _shown(clips)))
    body = [tag("tr", *(tag("td", shortened(*item), style="text-align:left") for item in row.items())) for row in rows]
    caption = f"Corpus of {headline(clips)}" + f"; the first {len(rows)}:" * (len(rows) < len(clips))
    # These classes keep Jupyter from typesetting what lies between two dollar signs.
    shown = tag("div", tag("p", caption), tag("table", head, *body), class_="tex2jax_ignore mathjax_ignore")
    return html_of(shown)


def _shown(clips: Clips) -> list[str]:
    """The columns without events and frames, the most telling first."""
    names = (name for name in clips.names if name not in (*event_columns(clips.stored), *frame_names(clips.stored)))
    return sorted(names, key=lambda name: name not in ("id", "text"))


def _durations(clips: Clips) -> Reals:
    """In seconds, of the rows that hold audio or frames."""
    clips = clips.timed if frame_names(clips.stored) else clips
    frames, rates = clips.integers("frames"), clips.integers("rate")
    return np.asarray(frames[rates > 0] / rates[rates > 0])


def shortened(name: str, value: object) -> str:
    text = "" if value is None else str(value)
    half = (_TEXT_CHARACTERS if name in ("id", "text") else _OTHER_CHARACTERS) // 2
    return text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}"
