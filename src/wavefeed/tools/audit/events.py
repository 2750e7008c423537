"""What a scan looks for in labels in time."""

from collections.abc import Iterator, Mapping

import numpy as np

from wavefeed.corpus.corpus import Corpus, clips_of, with_matched_events
from wavefeed.corpus.events.index import EventIndex, clip_seconds
from wavefeed.corpus.events.marks import Reading
from wavefeed.corpus.events.matching import LATE_SECONDS, Places
from wavefeed.errors import BadFileError, Problem
from wavefeed.stores.tables.events import event_names
from wavefeed.tools.audit.findings import Finding


def event_findings(corpus: Corpus, sources: Mapping[str, str]) -> Iterator[Finding]:
    """For the events that the corpus has, and for those of the `sources`."""
    for name, source in sources.items():
        try:
            corpus, found = with_matched_events(corpus, name, source, Reading(name))
        except BadFileError as error:
            yield Finding("error", "bad_events", error.args[0])
            continue
        yield from (Finding("warning", "stray_events", problem) for problem in found.strays)
    clips = clips_of(corpus)
    for name in event_names(clips.stored):
        index = EventIndex(clips, name, may_lack=True)
        seconds = clip_seconds(clips)
        places = Places(clips)
        for row in range(len(clips)):
            own = index.of_clip(row)
            path = clips.column("path")[row]
            clip = clips.column("id")[row]
            if own.start == own.stop:
                yield Finding("warning", "no_events", Problem(path, None, f"clip {clip} has no {name}.", clip), row)
                continue
            last = own.start + int(np.argmax(index.end[own]))
            left_seconds = places.recording_seconds[row] - places.starts[row]
            if index.end[last] > max(left_seconds, seconds[row]) + LATE_SECONDS:
                cause = f"lasts {seconds[row]:.2f} s, but has {name} up to {index.end[last]:.2f} s."
                yield Finding("warning", "events_beyond", index.problem(row, last, cause), row)
