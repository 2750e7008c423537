"""From a file, a folder or a table to annotations."""

import glob
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.corpus import in_memory
from wavefeed.corpus.events import jams, lists, nist
from wavefeed.corpus.events.marks import Annotations, Marks, Reading, annotations_of, bad
from wavefeed.corpus.events.pulse import has_real_tempo
from wavefeed.corpus.events.subtitles import subtitles
from wavefeed.corpus.parsing import praat
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.walking import files_in, first_file, name_of, shared_folder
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
    *(
        {suffix}
        for suffix in (".jams", ".rttm", ".ctm", ".stm", ".vtt", ".srt", ".lab", ".ann", *lists.MOMENT_SUFFIXES)
    ),
    *({suffix} for suffix in (".tsv", ".csv", ".jsonl", ".txt")),
)
_READERS = {".rttm": nist.rttm, ".ctm": nist.ctm, ".stm": nist.stm, ".srt": subtitles, ".vtt": subtitles}


def annotations_in(given: Any, reading: Reading) -> Annotations:
    """A file that does not name its recordings gets its place in the folder, or its own name, as theirs."""
    if not in_memory.is_table(given):
        return Annotations.joined([_of_file(file, reading).named(name) for file, name in event_files(given)])
    marks = lists.of_table(in_memory.NAME, in_memory.as_arrow(given), reading)
    if marks.recordings is None and len(marks.lines):
        raise WavefeedError("The table of events has no column `id`. Add one, with each event's row or recording.")
    return annotations_of(in_memory.NAME, marks, reading.unit_seconds).named("")


def event_files(given: Any) -> list[tuple[Path, str]]:
    """With their places in the folder."""
    if not (path := as_path(given)).exists():
        found = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207  # pathlib takes no absolute pattern.
        if not found:
            raise WavefeedError(f"{path}: does not exist. Check the path of the events.")
        return [(Path(file), name_of(file[len(shared_folder(found)) :])) for file in found]
    return list(files_in(path, next((kind for kind in _KINDS if first_file(path, kind)), set().union(*_KINDS))))


def tiers_of(file: Path, reading: Reading, *, trusts_tempo: bool = True) -> dict[str, Annotations]:
    """All that a TextGrid, JAMS or MIDI file holds, by name. Unless it `trusts_tempo`, a performance has no beats."""
    if file.suffix.lower() in MIDI_SUFFIXES:
        events = _of_midi(file, reading, trusts_tempo)
        return {name: Annotations.of(file, each, is_in_seconds=True) for name, each in events.items()}
    tiers = (jams.tiers if file.suffix.lower() == ".jams" else _of_textgrid)(reading.source(file))
    return {name: annotations_of(file, marks, reading.unit_seconds) for name, marks in tiers.items()}


def _of_textgrid(source: Source) -> dict[str, Marks]:
    tiers = {
        name: [(each.line, each.start, each.end, each.text) for each in intervals]
        for name, intervals in praat.tiers(source).items()
    }
    for name, rows in list(tiers.items()):  # The Montreal Forced Aligner has `ana - words` and `ben - words`.
        if name.endswith((" - words", " - phones")):
            tiers.setdefault(name.rpartition(" - ")[2], []).extend(rows)
    return {name: Marks.of_rows(rows) for name, rows in tiers.items()}


def _of_file(file: Path, reading: Reading) -> Annotations:
    kind = "." + file.name.lower().removesuffix(".gz").rpartition(".")[2]
    wanted = reading.tier or reading.name
    if kind in (TEXTGRID_SUFFIX, ".jams", *MIDI_SUFFIXES):
        tiers = tiers_of(file, reading)
        if wanted in tiers:
            return tiers[wanted]
        if not reading.tier and (kind in MIDI_SUFFIXES or len(tiers) == 1):
            return next(iter(tiers.values()))
        raise bad(file, None, f"has no tier {wanted!r}. Give one of {', '.join(map(repr, tiers))} as tier=.")
    if kind == ".parquet":
        marks = lists.of_table(file, parquet_file(file).read(), reading)
    else:
        marks = (lists.any_list if reading.columns else _READERS.get(kind, lists.any_list))(
            reading.source(file), reading
        )
    return annotations_of(file, marks, reading.unit_seconds)


def _of_midi(file: Path, reading: Reading, trusts_tempo: bool) -> dict[str, pa.StructArray]:
    """A note's label is its program's number, or `drums`."""
    try:
        piece, beats = midi.read_with_beats(str(file))
    except BadMediaError as error:
        raise bad(file, None, str(error)) from error
    notes = piece.notes
    ends = piece.sustained_ends(pedal_threshold(reading.sustain))
    labels = pa.array([*map(str, range(128)), DRUMS_LABEL]).take(np.where(notes["is_drum"], 128, notes["program"]))
    values = {name: notes[name].copy() for name in ("pitch", "velocity")}
    tiers = {"notes": events_of(notes["start"].copy(), ends, labels, values)}
    if trusts_tempo or has_real_tempo(piece):
        kinds = np.where(beats.beat == 0, "downbeat", "beat").tolist()
        tiers["beats"] = events_of(beats.seconds, beats.seconds, kinds, {"bar": beats.bar, "beat": beats.beat})
    return tiers
