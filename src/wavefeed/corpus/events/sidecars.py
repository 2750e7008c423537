"""The events that lie beside a corpus's audio: TextGrids, MIDI files, and those that an export wrote."""

import functools
import os
from pathlib import Path

import numpy as np

from wavefeed.corpus.events.finding import Pairs
from wavefeed.corpus.events.marks import Annotations, Reading
from wavefeed.corpus.events.matching import Places, attached, late_events, matched
from wavefeed.corpus.events.reading import annotations_in, tiers_of
from wavefeed.corpus.formats.exported import is_export
from wavefeed.errors import BadFileError, warn
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import free_name

EXPORT_FOLDER = "events"

_SUFFIXES = (".TextGrid", ".textgrid", ".midi", ".mid", ".MID")
_PROBED_ROWS = 32


def with_sidecars(clips: Clips, opened: Path, reading: Reading) -> Clips:
    """A row whose file is missing or bad gets no value. That is an error only for a task that asks for its events."""
    if len(clips) == 0 or clips.holds_notes().any():
        return clips
    folder = opened if opened.is_dir() else opened.parent
    if is_export(folder):
        for file in sorted(folder.glob(f"{EXPORT_FOLDER}/*.jsonl")):
            clips = matched(clips, file.stem, annotations_in(file, reading), "row").clips
        return clips
    paths = clips.column("path")
    if not any(_beside(paths[row]) for row in np.unique(np.linspace(0, len(clips) - 1, _PROBED_ROWS, dtype=int))):
        return clips
    faults: list[BadFileError] = []

    @functools.cache
    def tiers_beside(audio: str, seconds: float) -> dict[str, Annotations]:
        tiers: dict[str, Annotations] = {}
        for file in _beside(audio):
            try:
                is_slakh_stem = file.parent != Path(audio).parent  # Too few of its song's notes to judge the tempo by.
                own = tiers_of(file, reading, trusts_tempo=is_slakh_stem or file.name == "all_src.mid")
                for each in own.values():
                    late_events(each, np.array([seconds]))
                tiers |= own
            except BadFileError as error:
                faults.append(error)
        return tiers

    places = Places(clips)
    by_row = list(map(tiers_beside, paths.chunked().to_pylist(), places.recording_seconds.tolist()))
    if faults:
        warn("%d file(s) of events beside the audio cannot be read. The first: %s", len(faults), faults[0])
    for tier in dict.fromkeys(tier for tiers in by_row for tier in tiers):
        rows = [row for row, tiers in enumerate(by_row) if tier in tiers]
        distinct = {id(by_row[row][tier]): by_row[row][tier] for row in rows}
        numbers = {key: number for number, key in enumerate(distinct)}
        pairs = Pairs(np.array([numbers[id(by_row[row][tier])] for row in rows]), np.array(rows))
        annotations = Annotations.joined(list(distinct.values()))
        is_absent = ~np.isin(np.arange(len(clips)), rows)
        clips = attached(clips, free_name(tier, clips.names), places, annotations, pairs, is_absent)
    return clips


def _beside(audio: str) -> list[Path]:
    """Slakh keeps each stem's notes in a folder of their own, and all of them in one file beside the mix."""
    stem = os.path.splitext(audio)[0]  # noqa: PTH122
    folder, _, name = stem.rpartition("/")
    places = [stem + suffix for suffix in _SUFFIXES]
    places += [f"{folder.removesuffix('stems')}MIDI/{name}.mid"] * folder.endswith("/stems")
    places += [f"{folder}/all_src.mid"] * (name == "mix")
    return [Path(place) for place in places if os.path.isfile(place)]  # noqa: PTH113
