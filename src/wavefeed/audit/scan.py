"""Reading a whole corpus, before training does."""

import contextlib
import functools
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.audit.findings import Finding, Inspector, unreadable
from wavefeed.audit.listening import listen
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.corpus.packing import Progress
from wavefeed.corpus.tables import holds_notes, integers
from wavefeed.parallel import ordered_map, usable_cores
from wavefeed.text.text import Text

_HISTOGRAM_BARS = 10


def scan(corpus: Corpus, text: Text | None, progress: Progress) -> list[Finding]:
    """Errors first. The corpus should have been opened to skip bad rows, which then are findings too."""
    clips, threads, heard = clips_of(corpus), usable_cores(), []
    damage = [problem for store in clips.stores for problem in store.damage()]
    results = ordered_map(functools.partial(listen, clips), range(len(corpus)), threads=threads, ahead=8 * threads)
    with contextlib.closing(results):
        for result in results:
            heard.append(result)
            progress(len(heard), len(corpus))
    findings = [Finding("error", "damaged_pack", problem) for problem in damage]
    findings += [*map(unreadable, corpus.problems), *Inspector(clips).findings(heard, text)]
    return sorted(findings, key=lambda each: (each.severity, each.problem.file, each.problem.line or 0))


def overview(table: pa.Table) -> dict[str, Any]:
    rates, frames = integers(table, "rate"), integers(table, "frames")
    seconds = frames[rates > 0] / rates[rates > 0]
    lengths, unit = (seconds, "s") if len(seconds) else (frames, "notes" if holds_notes(table).any() else "frames")
    counts, edges = np.histogram(lengths, _HISTOGRAM_BARS)

    def tally(name: str) -> dict[str, int]:
        values = table[name].to_pylist() if name in table.column_names else []
        return {str(value): count for value, count in Counter(filter(None, values)).most_common()}

    return {
        "clips": len(table),
        "hours": float(seconds.sum() / 3600),
        **{f"{name.removesuffix('s')}s": tally(name) for name in ("rate", "channels", "split", "stem")},
        "speakers": len(tally("speaker")),
        "lengths": {"unit": unit, "edges": edges.tolist(), "counts": counts.tolist()},
    }
