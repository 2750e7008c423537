"""A scan as one web page. Its script gets the rows as JSON, and draws only those in view."""

import base64
import contextlib
import hashlib
import io
import json
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import soundfile

from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.corpus.mapping.meter import Measures
from wavefeed.corpus.summary import Histogram, counted, headline, length_histogram
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import as_float
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.system.markup import tag
from wavefeed.tools.audit.classes import class_counts, classes_by_column
from wavefeed.tools.audit.findings import Finding
from wavefeed.tools.audit.scan import Scanned
from wavefeed.tools.preview import figures
from wavefeed.tools.preview.page import write_page

_BARS, _MOST_CLASSES, _TEXT_CHARACTERS = 30, 60, 120
_PLAYED_SECONDS, _MOST_PLAYERS = 10, 200
_MP3_RATES_HZ = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_TITLES = {  # With each measure's unit, and its digits.
    "lufs": ("Loudness", "LUFS", 1),
    "peak_dbfs": ("Peak", "dBFS", 1),
    "bandwidth_hz": ("Bandwidth", "Hz", 0),
    "dc": ("DC", "", 4),
    "silent_share": ("Silent share", "", 2),
    "clipped_share": ("Clipped share", "", 4),
    "channel_correlation": ("Channel correlation", "", 3),
}


def write_report(file: Path, corpus: Corpus, scanned: Scanned, name: str) -> None:
    clips = clips_of(corpus)
    content = {
        "columns": _columns(clips, scanned),
        "findings": [[each.severity, each.kind, str(each.problem), each.row, each.twin] for each in scanned.findings],
        "sounds": _sounds(clips, scanned.findings),
    }
    script = files(__package__).joinpath("report.js").read_text("utf-8")
    kinds = Counter((each.severity, each.kind) for each in scanned.findings)
    options = [tag("option", f"{kind} ({count:,})", value=kind) for (_, kind), count in kinds.items()]
    errors = sum(each.severity == "error" for each in scanned.findings)
    totals = f"{headline(clips)}; {counted(errors, 'error')}, {counted(len(scanned.findings) - errors, 'warning')}"
    choice = tag("select", tag("option", "All kinds", value=""), *options, id="kind", aria_label="Kind of finding")
    search = tag("input", id="search", type="search", placeholder="Search", aria_label="Search the clips")
    sections = [
        tag("section", tag("h2", name), tag("p", totals), tag("div", *_histograms(clips, scanned), class_="charts")),
        *(_classes(column, counts) for column, counts in class_counts(corpus.table).items()),
        tag("section", tag("h2", "Findings"), choice, tag("div", id="findings")),
        tag("section", tag("h2", "Clips"), search, tag("div", id="clips")),
        # No tag can begin or end inside it.
        tag(
            "script",
            json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
            id="scan",
            type="application/json",
        ),
        tag("script", script),
    ]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    write_page(file, sections, "wavefeed scan", f"; script-src 'sha256-{digest}'")


def _histograms(clips: Clips, scanned: Scanned) -> list[Element]:
    found = [figures.histogram(length_histogram(clips, _BARS))] if len(clips) else []
    for name, (title, unit, digits) in _TITLES.items():
        if values := [value for value in _measure(scanned, name) if value is not None]:
            low = min(values)
            counts, edges = np.histogram(values, _BARS, (low, max(*values, low + 10.0**-digits * _BARS)))
            found.append(figures.histogram(Histogram(unit, edges.tolist(), counts.tolist()), title, digits))
    return found


def _classes(column: str, counts: dict[str, int]) -> Element:
    items = list(counts.items())
    if len(items) > _MOST_CLASSES:
        items = items[: _MOST_CLASSES // 2] + items[-_MOST_CLASSES // 2 :]
    most = max(counts.values(), default=1)
    bars = [
        tag("li", tag("span", name), tag("span", f"{count:,}"), style=f"--share:{count / most:.1%}")
        for name, count in items
    ]
    note = f" {len(counts):,}" + "; the largest and the smallest" * (len(items) < len(counts))
    return tag("section", tag("h2", f"Classes in {column}", tag("small", note)), tag("ul", *bars, class_="classes"))


def _columns(clips: Clips, scanned: Scanned) -> dict[str, list[Any]]:
    table = clips.table
    kinds = [dict[str, None]() for _ in scanned.measures]
    for each in scanned.findings:
        if each.row is not None:
            kinds[each.row][each.kind] = None
    columns: dict[str, list[Any]] = {"id": table["id"].to_pylist(), "findings": list(map(" ".join, kinds))}
    columns |= {name: list(map(", ".join, rows)) for name, rows in classes_by_column(table).items()}
    for name in (name for name in ("split", "speaker", "stem", "text") if name in table.column_names):
        columns[name] = [str(value or "")[:_TEXT_CHARACTERS] for value in table[name].to_pylist()]
    rates, frames = clips.integers("rate").tolist(), clips.integers("frames").tolist()
    columns["seconds"] = [round(count / rate, 2) if rate else None for count, rate in zip(frames, rates, strict=True)]
    columns["rate"] = [rate or None for rate in rates]
    for name in Measures._fields:
        columns[name] = [value and round(value, _TITLES[name][2]) for value in _measure(scanned, name)]
    return {name: values for name, values in columns.items() if any(each not in (None, "") for each in values)}


def _measure(scanned: Scanned, name: str) -> list[Any]:
    return [each and getattr(each, name) for each in scanned.measures]


def _sounds(clips: Clips, findings: list[Finding]) -> dict[int, str]:
    """By row, the start of the first clips of every kind of finding."""
    turns = Counter[str]()
    ranked = []
    for each in findings:
        turns[each.kind] += 1
        ranked += [(turns[each.kind], row) for row in (each.row, each.twin) if row is not None]
    rows = dict.fromkeys(row for _, row in sorted(ranked, key=lambda pair: pair[0]))
    sounds: dict[int, str] = {}
    for row in (row for row in rows if clips.column("rate")[row] and clips.column("frames")[row]):
        with contextlib.suppress(WavefeedError):  # That is its finding.
            sounds[row] = _mp3(clips.select(np.array([row])))
        if len(sounds) == _MOST_PLAYERS:
            break
    return sounds


def _mp3(clip: Clips) -> str:
    rate = next((each for each in _MP3_RATES_HZ if each >= clip.column("rate")[0]), _MP3_RATES_HZ[-1])
    reader = ClipReader(clip, rate, mono=False)
    samples = as_float(reader.window(0, 0, min(int(reader.lengths[0]), _PLAYED_SECONDS * rate)))
    content = io.BytesIO()
    soundfile.write(content, samples[:2].T.clip(-1, 1), rate, format="MP3")
    return base64.b64encode(content.getvalue()).decode()
