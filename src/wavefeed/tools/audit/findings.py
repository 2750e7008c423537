"""The faults that a scan looks for."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed.corpus.parsing.splits import split_family
from wavefeed.errors import Problem, argument
from wavefeed.stores.clips import Clips
from wavefeed.stores.perturbed import SPEED_COLUMN
from wavefeed.stores.tables.tables import integers
from wavefeed.stores.tables.tracks import INSTRUMENT
from wavefeed.text.text import Text, garbles_phones, look_up
from wavefeed.tools.audit.classes import classes_by_column, faults_of_classes
from wavefeed.tools.audit.fingerprints import Fingerprint, copies
from wavefeed.tools.audit.listening import ClipFacts, band_powers_of
from wavefeed.tools.audit.sound import faults_of_sound, is_silent

_CHARACTERS_PER_SECOND = (1, 40)  # Mandarin is spoken at about 4, English at about 15.
_MENDED = {
    "joined": ("joined", "was joined from several files, or has stray bytes. All its audio is read, in order."),
    "gapped": ("gaps", "has gaps, where its timestamps jump over lost audio. They are filled with silence."),
}


@dataclass(frozen=True)
class Finding:
    """An `error` would stop training or teach something wrong. A `warning` may be intended."""

    severity: str
    kind: str
    problem: Problem
    row: int | None = None
    twin: int | None = None  # The row that it is a copy of.


class Inspector:
    def __init__(self, clips: Clips) -> None:
        self._clips = clips
        self._table = clips.table
        self._ids: list[str] = clips.table["id"].to_pylist()
        self._splits = [split and split_family(split) for split in self._column("split")]
        self._classes = classes_by_column(self._table)

    def findings(self, heard: list[ClipFacts | Problem], text: Text | None) -> Iterator[Finding]:
        yield from self._of_content(heard)
        yield from self._of_mending(heard)
        yield from self._of_ids()
        yield from self._of_copies(heard)
        yield from self._of_classes()
        yield from self._of_overlaps()
        yield from self._of_text(text)
        yield from self._of_stems()
        yield from self._of_speakers()

    def _of_content(self, heard: list[ClipFacts | Problem]) -> Iterator[Finding]:
        rates, stems = self._column("rate"), self._column("stem")
        for row, (each, frames) in enumerate(zip(heard, self._column("frames"), strict=True)):
            if isinstance(each, Problem):
                yield unreadable(each, row)
            elif frames == 0 and self._clips.source(row)[0].has_audio:
                yield self._found("error", "empty_audio", row, "has no samples. Remove it.")
            elif each.unclosed_notes:
                cause = f"has {each.unclosed_notes} note(s) that never end, and are dropped."
                yield self._found("warning", "unclosed_notes", row, cause)
            else:
                faults = faults_of_sound(each, rates[row], is_stem=stems[row] is not None)
                yield from (self._found("warning", kind, row, cause) for kind, cause in faults)

    def _of_mending(self, heard: list[ClipFacts | Problem]) -> Iterator[Finding]:
        """Once for each file, however many rows it has."""
        listed = set()
        for row, each in enumerate(heard):
            store, slot = self._clips.source(row)
            if isinstance(each, Problem):
                continue
            if each.stray_bytes:
                cause = f"has {each.stray_bytes} stray byte(s), which were passed over. Check its notes."
                yield self._found("warning", "stray_bytes", row, cause)
            if (clip := store.encoded(slot)) and clip.info.decoder in _MENDED and clip.files not in listed:
                listed.add(clip.files)
                kind, cause = _MENDED[clip.info.decoder]
                yield self._found("warning", kind, row, cause)

    def _of_ids(self) -> Iterator[Finding]:
        taken = set[tuple[str, str]]()
        for row, (name, split) in enumerate(zip(self._ids, self._column("split"), strict=True)):
            written = re.sub(r"#\d+$", "", name)  # Ids may start anew in each split.
            if (written, split) in taken and written != name and not self._is_part(row):
                yield self._found("error", "duplicate_id", row, f"repeats the id {written!r}. Remove or rename one.")
            taken.add((written, split))

    def _of_copies(self, heard: list[ClipFacts | Problem]) -> Iterator[Finding]:
        tracks, speeds = self._column("track"), self._column(SPEED_COLUMN)
        for row, first, how in self._copies(heard):
            other = self._ids[first]
            if self._splits[row] != self._splits[first]:
                cause = f"is in {self._splits[row]}, and{how} as {other} in {self._splits[first]}. Remove one."
                yield self._found("error", "shared_audio", row, cause, first)
            elif not how or ((tracks[row] is None or tracks[row] != tracks[first]) and speeds[row] is None):
                yield self._found("warning", "duplicate_audio", row, f"has the same content{how} as {other}.", first)
            for name, classes in self._classes.items():
                if classes[row] != classes[first] and classes[row] and classes[first] and tracks[row] is None:
                    own, others = ", ".join(classes[row]), ", ".join(classes[first])
                    cause = f"has the {name} {own!r}, but its copy {other} has {others!r}. Correct one."
                    yield self._found("warning", "conflicting_labels", row, cause, first)

    def _copies(self, heard: list[ClipFacts | Problem]) -> list[tuple[int, int, str]]:
        """Each with the first row that has its content, and words for how they differ."""
        firsts = dict[bytes, int]()
        exact = dict[int, int]()
        prints = [Fingerprint()] * len(heard)
        for row, each in enumerate(heard):
            if isinstance(each, ClipFacts) and not is_silent(each) and (each.measures or not self._is_audio(row)):
                if (first := firsts.setdefault(each.digest, row)) == row:
                    prints[row] = each.fingerprint
                else:
                    exact[row] = first
        seconds = integers(self._table, "frames") / integers(self._table, "rate").clip(1)
        changed = dict(copies(prints, seconds, functools.partial(band_powers_of, self._clips)))
        found = {row: (first, ", at another gain, rate or codec,") for row, first in changed.items()}
        found |= {row: found.get(first, (first, "")) for row, first in exact.items()}
        return [(row, *found[row]) for row in sorted(found)]

    def _is_audio(self, row: int) -> bool:
        return bool(self._clips.column("rate")[row])

    def _of_classes(self) -> Iterator[Finding]:
        for name, classes in self._classes.items():
            for kind, row, cause in faults_of_classes(name, classes, self._splits):
                yield self._found("warning", kind, row, cause)

    def _of_overlaps(self) -> Iterator[Finding]:
        parts = []
        for row, frames in enumerate(self._column("frames")):
            store, slot = self._clips.source(row)
            if (entry := store.entry(slot)) and entry.is_part and not entry.content:
                parts.append((entry.path, entry.channel or 0, entry.first_frame, entry.first_frame + frames, row))
        for _, group in itertools.groupby(sorted(parts), lambda part: part[:2]):
            ends: dict[str, int] = {}
            for *_, first, end, row in group:
                split = self._splits[row]
                if others := [other for other, reach in ends.items() if other != split and reach > first]:
                    cause = f"is in {split}, and overlaps a part in {others[0]}. Remove one."
                    yield self._found("error", "shared_audio", row, cause)
                ends[split] = max(end, ends.get(split, 0))

    def _is_part(self, row: int) -> bool:
        """Parts of one file that have no ids of their own are numbered after it, which is no fault."""
        has_times = {"start", "end"} & set(self._table.column_names)
        file = self._table["path"][row].as_py().rpartition(".")[0]
        return bool(has_times) and file.endswith(self._ids[row].rpartition("#")[0])

    def _of_text(self, text: Text | None) -> Iterator[Finding]:
        if "text" not in self._table.column_names:
            return
        has_phones = False
        for row, (written, frames, rate) in enumerate(zip(*map(self._column, ("text", "frames", "rate")), strict=True)):
            written = "" if written is None else str(written).strip()
            if not written:
                yield self._found("error", "empty_text", row, "has no text. Add it, or remove the clip.")
                continue
            if text is not None:
                if not has_phones and (has_phones := garbles_phones(text, written)):
                    remedy = f"Give {argument('text', 'none')} and your phones as {argument('alphabet')}."
                    cause = f"is the first with phones as its text, which the cleaner spells as words. {remedy}"
                    yield self._found("warning", "phones", row, cause)
                kept, dropped = look_up(text, written)
                if listed := ", ".join(map(repr, sorted(set(dropped))[:8])):
                    cause = f"has {listed} in its text, which the alphabet drops."
                    yield self._found("warning" if kept else "error", "dropped_characters", row, cause)
            # With some slack, since short clips are mostly the silence around their word.
            low, high = _CHARACTERS_PER_SECOND
            if rate and frames and not low * (frames / rate - 3) <= len(written) <= high * (frames / rate + 0.25):
                cause = f"has {len(written)} characters for {frames / rate:.2f} s. Check that the text is this clip's."
                yield self._found("warning", "text_ratio", row, cause)

    def _of_stems(self) -> Iterator[Finding]:
        if "stem" not in self._table.column_names or not integers(self._table, "rate").all():
            return
        tracks: dict[tuple[str, str], list[int]] = {}
        for row, key in enumerate(zip(self._splits, self._column("track"), strict=True)):
            tracks.setdefault(key, []).append(row)
        seconds = integers(self._table, "frames") / integers(self._table, "rate")
        stems = self._column("stem")
        for (_, track), rows in tracks.items():
            longest = rows[int(np.argmax(seconds[rows]))]
            for row in rows:
                if track is not None and seconds[row] < seconds[longest]:
                    missing = round((seconds[longest] - seconds[row]) * self._table["rate"][row].as_py())
                    outcome = "counts as silent there" if INSTRUMENT in self._table.column_names else "cannot be scored"
                    cause = f"is {missing} samples shorter than {stems[longest]}. Pad it, or it {outcome}."
                    yield self._found("warning", "unequal_stems", row, cause)

    def _of_speakers(self) -> Iterator[Finding]:
        homes: dict[str, list[str]] = {}
        for row, (speaker, split) in enumerate(zip(self._column("speaker"), self._splits, strict=True)):
            if speaker not in (None, "") and split and split not in (seen := homes.setdefault(str(speaker), [])):
                seen.append(split)
                if len(seen) > 1:
                    cause = f"is in {split}, but its speaker is in {seen[0]} too."
                    yield self._found("warning", "shared_speaker", row, cause)

    def _column(self, name: str) -> list[Any]:
        return list(self._table[name].to_pylist()) if name in self._table.column_names else [None] * len(self._table)

    def _found(self, severity: str, kind: str, row: int, cause: str, twin: int | None = None) -> Finding:
        store, slot = self._clips.source(row)
        if entry := store.entry(slot):
            return Finding(severity, kind, entry.problem(cause), row, twin)
        path = self._table["path"][row].as_py()
        name = self._ids[row]
        return Finding(severity, kind, Problem(path, None, f"clip {name} {cause}", name), row, twin)


def unreadable(problem: Problem, row: int | None = None) -> Finding:
    """The kind is told from the cause's words, since packs store their problems with no other field to tell it by."""
    marks = {
        "missing": "does not exist",
        "truncated": "cut short|ends after|lost sync",
        "non_finite": "NaN or infinite",
        "undecodable": "damaged|was joined from",
        "left_out": "was left out",
    }
    kind = next((kind for kind, mark in marks.items() if re.search(mark, problem.cause)), "bad_row")
    return Finding("warning" if kind == "left_out" else "error", kind, problem, row)
