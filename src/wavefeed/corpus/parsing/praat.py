"""Praat's TextGrids. The long and the short form hold the same numbers and quoted texts, and all else is comment.

We read them ourselves because no library tells the line of a bad interval.
"""

import codecs
import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from wavefeed.corpus.parsing.layout import Source
from wavefeed.errors import BadFileError, Problem

_TOKEN = re.compile(r'"((?:[^"]++|"")*+)"|(?<!\S)([-+]?\.?\d\S*)|!.*')


class Interval(NamedTuple):
    """With its times as written."""

    line: int
    start: str
    end: str
    text: str


def tiers(source: Source) -> dict[str, list[Interval]]:
    """Without the intervals that have no text. A point is an event of no length."""
    with source.path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE):  # As Praat saves any text beyond ASCII.
            source = dataclasses.replace(source, encoding="utf-16")
    tokens = _tokens(source.text(source.path))
    line = 1

    def take(kinds: str) -> list[str]:
        """For each `n` a number, and for each `t` a text."""
        nonlocal line
        taken = []
        for kind in kinds:
            line, found, value = next(tokens, (line, "", ""))
            if found != kind:
                raise _bad(source, line, "is cut short, or is no TextGrid in text form. Save it again with Praat.")
            taken.append(value)
        return taken

    def count(written: str) -> range:
        if not re.fullmatch(r"\d{1,18}", written):
            raise _bad(source, line, f"has {written:.30} where a count belongs. Save it again with Praat.")
        return range(int(written))

    found: dict[str, list[Interval]] = {}
    for _ in count(take("ttnnn")[-1]):
        kind, name, *_, size = take("ttnnn")
        intervals = found.setdefault(name, [])
        for _ in count(size):
            times = take("nn" if kind == "IntervalTier" else "n")
            interval = Interval(line, times[0], times[-1], take("t")[0].strip())
            intervals += [interval] if interval.text or kind != "IntervalTier" else []
    if extra := next(tokens, None):
        raise _bad(source, extra[0], "has more intervals than it declares. Save it again with Praat.")
    return found


def _bad(source: Source, line: int, cause: str) -> BadFileError:
    return BadFileError(Problem(str(source.path), line, cause))


def _tokens(text: str) -> Iterator[tuple[int, str, str]]:
    line, place = 1, 0
    for match in _TOKEN.finditer(text):
        line = line + text.count("\n", place, match.start())
        place = match.start()
        if match[1] is not None:
            yield line, "t", match[1].replace('""', '"')
        elif match[2]:
            yield line, "n", match[2]
