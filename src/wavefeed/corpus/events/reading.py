"""From a file, a folder or a table to annotations."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.corpus import in_memory
from wavefeed.corpus.events import lists
from wavefeed.corpus.events.marks import Annotation, Mark, Reading, annotations_of, bad
from wavefeed.corpus.events.pulse import has_real_tempo
from wavefeed.corpus.parsing import praat
from wavefeed.corpus.parsing.walking import files_in, first_file
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.media.info import BadMediaError
from wavefeed.media.midi import reading as midi
from wavefeed.media.midi.piece import pedal_threshold
from wavefeed.media.parquet import parquet_file
from wavefeed.stores.tables.events import DRUMS_LABEL, events_of
from wavefeed.system.places import as_path

TEXTGRID_SUFFIX = ".textgrid"

# A folder is read for the first of these kinds that it has, since plain text may be transcripts or notes.
_KINDS = (
    {TEXTGRID_SUFFIX},
    MIDI_SUFFIXES,
    *({suffix} for suffix in (".rttm", ".ctm", ".lab", ".ann", ".tsv", ".csv", ".jsonl", ".txt")),
)
_NO_EVENTS = Mark(1, None)


def annotations_in(given: Any, reading: Reading) -> list[Annotation]:
    """A file that does not name its recordings gets its place in the folder, or its own name, as theirs."""
    if in_memory.is_table(given):
        marks = lists.of_table(in_memory.NAME, in_memory.as_arrow(given), reading)
        found = annotations_of(in_memory.NAME, marks, reading.unit_seconds)
        if any(each.recording is None for each in found):
            raise WavefeedError("The table of events has no column `id`. Add one, with each event's row or recording.")
        return found
    if not (path := as_path(given)).exists():
        raise WavefeedError(f"{path}: does not exist. Check the path of the events.")
    suffixes = next((kind for kind in _KINDS if first_file(path, kind)), set().union(*_KINDS))
    return [
        each._replace(recording=name) if each.recording is None else each
        for file, name in files_in(path, suffixes)
        for each in _of_file(file, reading)
    ]


def tiers_of(file: Path, reading: Reading, *, trusts_tempo: bool = True) -> dict[str, Annotation]:
    """All that a TextGrid or a MIDI file holds, by name. Unless it `trusts_tempo`, a performance has no beats."""
    if file.suffix.lower() in MIDI_SUFFIXES:
        events = _of_midi(file, reading, trusts_tempo)
        return {name: Annotation(str(file), None, None, each, True) for name, each in events.items()}
    tiers = {
        name: [Mark(each.line, None, each.start, each.end, each.text) for each in intervals]
        for name, intervals in praat.tiers(reading.source(file)).items()
    }
    for name, marks in list(tiers.items()):  # The Montreal Forced Aligner has `ana - words` and `ben - words`.
        if name.endswith((" - words", " - phones")):
            tiers.setdefault(name.rpartition(" - ")[2], []).extend(marks)
    return {name: annotations_of(file, [_NO_EVENTS, *marks], reading.unit_seconds)[0] for name, marks in tiers.items()}


def _of_file(file: Path, reading: Reading) -> list[Annotation]:
    kind, wanted = "." + file.name.lower().removesuffix(".gz").rpartition(".")[2], reading.tier or reading.name
    if kind in (TEXTGRID_SUFFIX, *MIDI_SUFFIXES):
        tiers = tiers_of(file, reading)
        if wanted in tiers or (not reading.tier and (kind in MIDI_SUFFIXES or len(tiers) == 1)):
            return [tiers.get(wanted) or next(iter(tiers.values()))]
        raise bad(file, None, f"has no tier {wanted!r}. Give one of {', '.join(map(repr, tiers))} as tier=.")
    marks: Iterable[Mark]
    if kind in (".rttm", ".ctm"):
        marks = (lists.rttm if kind == ".rttm" else lists.ctm)(reading.source(file))
    elif kind == ".parquet":
        marks = lists.of_table(file, parquet_file(file).read(), reading)
    else:
        marks = lists.any_list(reading.source(file), reading)
    return annotations_of(file, marks, reading.unit_seconds) or annotations_of(file, [_NO_EVENTS], 1)


def _of_midi(file: Path, reading: Reading, trusts_tempo: bool) -> dict[str, pa.StructArray]:
    """A note's label is its program's number, or `drums`."""
    try:
        piece, beats = midi.read_with_beats(str(file))
    except BadMediaError as error:
        raise bad(file, None, str(error)) from error
    notes, ends = piece.notes, piece.sustained_ends(pedal_threshold(reading.sustain))
    labels = pa.array([*map(str, range(128)), DRUMS_LABEL]).take(np.where(notes["is_drum"], 128, notes["program"]))
    values = {name: notes[name].copy() for name in ("pitch", "velocity")}
    tiers = {"notes": events_of(notes["start"].copy(), ends, labels, values)}
    if trusts_tempo or has_real_tempo(piece):
        kinds = np.where(beats.beat == 0, "downbeat", "beat").tolist()
        tiers["beats"] = events_of(beats.seconds, beats.seconds, kinds, {"bar": beats.bar, "beat": beats.beat})
    return tiers
