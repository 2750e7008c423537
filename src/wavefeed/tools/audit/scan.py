"""Reading a whole corpus, before training does."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wavefeed.corpus.corpus import Corpus, clips_of, read_as
from wavefeed.corpus.mapping.meter import Measures
from wavefeed.corpus.parsing.walking import first_file, places_in
from wavefeed.corpus.summary import audio_seconds, first_rows, length_histogram
from wavefeed.errors import Problem
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.stores.packing import Progress
from wavefeed.system.threads import ordered_map, usable_cores
from wavefeed.text.text import Text
from wavefeed.tools.audit.classes import class_counts
from wavefeed.tools.audit.events import event_findings
from wavefeed.tools.audit.findings import Finding, Inspector, unreadable
from wavefeed.tools.audit.listening import ClipFacts, listen

_HISTOGRAM_BARS = 10
_SHOWN_ROWS = 3


class Scanned(NamedTuple):
    findings: list[Finding]  # Errors first.
    measures: list[Measures | None]


def scan(
    corpus: Corpus, folders: list[Path], text: Text | None, events: Mapping[str, str], progress: Progress
) -> Scanned:
    """The corpus should have been opened to skip bad rows, which then are findings too.

    Audio in `folders` should be in the corpus. `events` are the sources of labels in time to check, by name.
    """
    clips = clips_of(corpus)
    threads = usable_cores()
    heard = []
    damage = [problem for store in clips.stores for problem in store.damage()]
    results = ordered_map(functools.partial(listen, clips), range(len(corpus)), threads=threads, ahead=8 * threads)
    with contextlib.closing(results):
        for result in results:
            heard.append(result)
            progress(len(heard), len(corpus))
    findings = [Finding("error", "damaged_pack", problem) for problem in damage]
    findings += [*map(unreadable, corpus.problems), *Inspector(clips).findings(heard, text)]
    findings += [*_of_folders(corpus, folders), *event_findings(corpus, events)]
    findings.sort(key=lambda each: (each.severity, each.problem.file, each.problem.line or 0))
    return Scanned(findings, [each.measures if isinstance(each, ClipFacts) else None for each in heard])


def _of_folders(corpus: Corpus, folders: list[Path]) -> Iterator[Finding]:
    if len(corpus) == 0 and not corpus.problems:
        yield Finding("error", "empty_corpus", Problem("The corpus", None, "lists no clips. Check the path."))
    known = {*map(os.path.normpath, corpus.table["path"].to_pylist())}
    faulty = "\n".join(map(str, corpus.problems))
    for folder in (folder.absolute() for folder in folders if first_file(folder, AUDIO_SUFFIXES)):
        files = (os.path.normpath(folder / place) for place in places_in(folder, AUDIO_SUFFIXES)[1])
        if unlisted := [file for file in files if file not in known and Path(file).name not in faulty]:
            cause = f"and {len(unlisted) - 1} more audio file(s) in the folder belong to no row."
            yield Finding("warning", "unlisted_audio", Problem(unlisted[0], None, cause))


def overview(corpus: Corpus) -> dict[str, Any]:
    table = corpus.table
    clips = clips_of(corpus)

    def tally(name: str) -> dict[str, int]:
        values = table[name].to_pylist() if name in table.column_names else []
        return dict(Counter(str(value) for value in values if value).most_common())

    return {
        "layouts": list(dict.fromkeys(each["layout"] for each in read_as(corpus))),
        "fields": [{ours: each[ours] for ours in each if ours != "layout"} for each in read_as(corpus)],
        "first_rows": first_rows(clips, _SHOWN_ROWS),
        "clips": len(table),
        "hours": audio_seconds(clips) / 3600,
        **{f"{name.removesuffix('s')}s": tally(name) for name in ("rate", "channels", "split", "stem")},
        "speakers": len(tally("speaker")),
        "classes": class_counts(table),
        "lengths": length_histogram(clips, _HISTOGRAM_BARS)._asdict(),
    }
