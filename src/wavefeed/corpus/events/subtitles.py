"""Subtitles in SRT and WebVTT."""

import html
import re

from wavefeed.corpus.events.marks import Marks, Reading, bad
from wavefeed.corpus.parsing.layout import Source

_CUE_TIMES = re.compile(r"\d:\d\d[.,]\d+ *--> *\d")


def subtitles(source: Source, _reading: Reading) -> Marks:
    """A cue's label is its text on one line, without markup."""
    import pysubs2

    lines = source.all_lines(source.path)
    kind = source.path.suffix.lower()[1:]
    numbers = [number for number, line in enumerate(lines, 1) if "-->" in line]
    for number in (number for number in numbers if not _CUE_TIMES.search(lines[number - 1])):
        raise bad(source.path, number, "should read `00:00:01.000 --> 00:00:02.500`. Mend the line.")
    # The library would take a cue's name, or a note, for more text of the cue before it.
    blocks = re.split(r"\n\s*\n", "\n".join(lines))
    cues = [block[block.rfind("\n", 0, block.index("-->")) + 1 :] for block in blocks if "-->" in block]
    events = pysubs2.SSAFile.from_string("\n\n".join(cues), kind).events
    if len(events) != len(numbers):
        raise bad(source.path, None, f"has {len(numbers)} cues, but only {len(events)} can be read. Mend their times.")
    labels = [" ".join(html.unescape(event.plaintext).split()) for event in events]
    return Marks(numbers, [each.start / 1000 for each in events], [each.end / 1000 for each in events], labels)
