"""The `scan` command."""

import dataclasses
import logging
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from wavefeed.errors import WavefeedError
from wavefeed.system.progress import progress_bar
from wavefeed.tools.cli import options
from wavefeed.tools.cli.output import aligned, show

_BAR_WIDTH, _MOST_WARNINGS, _MOST_CLASSES = 40, 50, 1000
_TEXT_HELP = "The cleaner to check the alphabet after; none to skip."


def scan(
    context: typer.Context,
    paths: Annotated[list[str], typer.Argument(help="Folders, manifests or packs.")],
    clean: Annotated[Path | None, options.path("Write the rows without errors to this new CSV or JSONL.")] = None,
    page: Annotated[Path | None, options.path("Write a web page of the measures and findings.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Count warnings as errors.")] = False,
    text: Annotated[str, typer.Option(help=_TEXT_HELP)] = "english_cleaners",
    alphabet: Annotated[str | None, options.text("Your characters, or phones with spaces between them.")] = None,
    events: Annotated[list[str] | None, options.text("Labels in time to check, as in words=ali.ctm.")] = None,
    layout: options.LayoutName = None,
    pattern: options.Pattern = None,
    split: options.SplitName = None,
    split_from: options.SplitFrom = "auto",
    columns: options.ColumnMapping = None,
    audio_root: options.AudioRoot = None,
    encoding: options.Encoding = "utf-8-sig",
    as_json: options.Json = False,
) -> None:
    """Say what a corpus holds and what is wrong with it. It decodes every file, and errors give exit status 1."""
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.text.text import Text
    from wavefeed.tools.audit import scan as audit
    from wavefeed.tools.audit.cleaning import CleanedManifest
    from wavefeed.tools.audit.report import write_report
    from wavefeed.tools.preview.page import checked_page

    page = page and checked_page(page)
    encoder = None if text == "none" and not alphabet else Text(None if text == "none" else text, alphabet=alphabet)
    if not all("=" in each for each in events or ()):
        raise WavefeedError("--events takes a name and a file or folder, as in --events words=ali.ctm.")
    sources = dict(each.split("=", 1) for each in events or ())
    skipped = logging.getLogger("wavefeed.skipped")
    skipped.disabled = True  # Every one is listed below.
    try:
        with progress_bar("Opening"):
            corpus = Corpus.open(paths, **options.corpus_options(context), on_error="skip")
    finally:
        skipped.disabled = False
    cleaned = CleanedManifest(corpus, clean) if clean else None
    result = audit.overview(corpus)
    if not as_json:  # Before decoding, which takes long, so that a wrong guess is seen at once.
        show(result, [*_how_it_was_read(result), *_overview(result)], as_json)
    with progress_bar("Scanning") as progress:
        folders = [Path(path) for path in paths if Path(path).is_dir() and not split]
        scanned = audit.scan(corpus, folders, encoder, sources, progress)
    findings = scanned.findings
    errors = [each for each in findings if strict or each.severity == "error"]
    result |= {"errors": len(errors), "warnings": len(findings) - len(errors)}
    result["problems"] = [
        {"severity": each.severity, "kind": each.kind, **dataclasses.asdict(each.problem)} for each in findings
    ]
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(each.kind for each in findings).items())
    lines = _listed(findings)
    lines.append(f"{result['errors']} error(s), {result['warnings']} warning(s)" + f" ({kinds})" * bool(kinds))
    if cleaned:
        result["cleaned"] = {"file": str(clean), "clips": cleaned.write(without={each.row for each in errors})}
        lines.append(f"Wrote {result['cleaned']['clips']:,} clips to {clean}")
    if page:
        write_report(page, corpus, scanned, ", ".join(paths))
        result["page"] = str(page)
        lines.append(f"Wrote {page}")
    show(result, lines, as_json)
    if errors:
        raise typer.Exit(1)


def _listed(findings: list[Any]) -> list[str]:
    """Every error, and the first warnings of each kind."""
    lines = []
    counts = Counter[str]()
    for each in findings:
        counts[each.kind] += each.severity == "warning"
        if each.severity == "error" or counts[each.kind] <= _MOST_WARNINGS:
            lines.append(f"{each.severity}: {each.problem}")
    more = {kind: count - _MOST_WARNINGS for kind, count in counts.items() if count > _MOST_WARNINGS}
    return lines + [f"warning: {count:,} more of {kind}, which --json and --page list." for kind, count in more.items()]


def _how_it_was_read(result: dict[str, Any]) -> list[str]:
    from wavefeed.corpus.summary import shortened

    lines = [f"Layout: {', '.join(result['layouts'])}", f"Splits: {_tally(result['splits']) or 'none'}"]
    mappings = (", ".join(f"{ours} from {theirs}" for ours, theirs in each.items()) for each in result["fields"])
    lines += [f"Fields: {mapping}" for mapping in dict.fromkeys(mappings) if mapping]
    if rows := result["first_rows"]:
        width = max(map(len, rows[0]))
        for number, row in enumerate(rows):
            lines.append(f"Row {number}:")
            lines += [f"  {name:<{width}}  {shortened(name, value)}".rstrip() for name, value in row.items()]
    return [*lines, ""]


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{value} ({count:,})" for value, count in counts.items())


def _overview(result: dict[str, Any]) -> list[str]:
    totals = [f"{result['clips']:,} clips"]
    if result["hours"]:
        totals.append(f"{result['hours']:.2f} hours ({3600 * result['hours']:,.0f} s)")
    if result["speakers"]:
        totals.append(f"{result['speakers']:,} speakers")
    lines = [", ".join(totals)]
    for name in ("rates", "channels", "stems"):
        if tally := _tally(result[name]):
            lines.append(f"{name.capitalize()}: {tally}")
    for name, classes in result["classes"].items():
        shown = _tally(dict(list(classes.items())[:_MOST_CLASSES]))
        lines.append(f"Classes in {name} ({len(classes):,}): {shown}")
    unit, edges, counts = result["lengths"].values()
    if any(counts):
        bins = zip(edges, edges[1:], counts, strict=False)
        cells = [[f"  {low:.1f} to {high:.1f} {unit}", f"{count:,}"] for low, high, count in bins]
        bars = ["#" * -(-_BAR_WIDTH * count // max(counts)) for count in counts]
        lines += ["Lengths:", *(f"{line} {bar}".rstrip() for line, bar in zip(aligned(cells), bars, strict=True))]
    return [*lines, ""]
