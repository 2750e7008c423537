"""Lhotse's Shar: `cuts.N.jsonl.gz`, and `recording.N.tar` with each cut's audio. A row is a supervision, or a cut."""

import math
import re
from collections.abc import Iterator
from typing import Any

from wavefeed.corpus.formats.members import Members
from wavefeed.corpus.formats.tarred import (
    TarFiles,
    TarLayout,
    named_files,
    names_a_folder,
    records,
    split_named_by,
)
from wavefeed.corpus.parsing.layout import Row, Source, Window
from wavefeed.corpus.parsing.records import keys_of
from wavefeed.errors import Problem
from wavefeed.system.finding import Located

_PART = re.compile(r"recording(\..+)?\.tar|cuts(\..+)?\.jsonl\.gz")
_LABELS = ("id", "text", "speaker", "language", "gender")


class Shar(TarLayout):
    name = "shar"
    finds_numbers = False

    def files(self, source: Source) -> TarFiles:
        named = named_files(source)
        if named and names_a_folder(source):  # With the cuts too, so that a lost tar is noticed.
            folders = dict.fromkeys(file.folder.location for file in named)
            named = [file for folder in folders for file in source.finder.files_in(folder)]
        parts = [(file.folder, found[1] or found[2] or "") for file in named if (found := _PART.fullmatch(file.name))]
        shards = list(dict.fromkeys(parts))
        tars = [source.finder.file(folder.place(f"recording{number}.tar")) for folder, number in shards]
        cuts = [source.finder.file(folder.place(f"cuts{number}.jsonl.gz")) for folder, number in shards]
        is_shar = any(tar.status for tar in tars) and any(manifest.status for manifest in cuts)
        return TarFiles(tars, cuts) if is_shar else TarFiles([], [])

    def collect(self, source: Source, members: Members) -> None:
        source.refuse_columns("in Lhotse's format")
        manifests = dict(zip(*self.files(source), strict=True))
        for own in members.read(list(manifests)):
            if (cuts := records(source, manifests[own.tar])) is not None:
                split = split_named_by(source, own.tar)
                audio = list(zip(own.names, own.numbers, strict=True))[::2]  # Each is followed by its recording.
                rows = [split | row for row in _rows(source, own.tar, manifests[own.tar], list(cuts), audio)]
                columns: dict[str, Any] = {name: [row.get(name) for row in rows] for name in keys_of(rows, own.tar)}
                members.add(columns.pop("_content", []), columns, columns.pop("_window", None))


def _rows(
    source: Source, tar: Located, manifest: Located, cuts: list[tuple[int, Row | None]], audio: list[tuple[str, int]]
) -> Iterator[Row]:
    """As in Lhotse, the cuts and the audio are paired by their order."""
    if len(cuts) != len(audio):
        cause = f"has {len(cuts)} cuts, but {tar.name} has {len(audio)}. Write the shard again."
        source.report(Problem(str(manifest), None, cause))
        return
    for (line, cut), (name, member) in zip(cuts, audio, strict=True):
        if cut is None:
            continue
        try:
            if name.rpartition(".")[0] != cut["id"] or member < 0:
                cause = f"cut {cut['id']!r} has no audio: {tar.name} has {name} in its place."
                source.report(Problem(str(manifest), line, f"{cause} Write the shard again.", str(cut["id"])))
                continue
            rows = [_row(cut, each) for each in cut.get("supervisions") or [{"id": cut["id"]}]]
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            source.report(Problem(str(manifest), line, f"is not as Lhotse writes cuts ({error!r}). Write it again."))
        else:
            yield from (row | {"_content": member} for row in rows)


def _row(cut: Row, described: Row) -> Row:
    """The member holds just the cut, so times count from its start."""
    stored = cut["recording"]["sources"][0]["channels"]
    wanted = described.get("channel", stored)
    wanted = wanted if isinstance(wanted, list) else [wanted]
    if 1 < len(wanted) < len(stored):
        raise ValueError("it takes some of several channels")
    start = float(described.get("start", 0))
    end = start + float((cut | described)["duration"])
    if not math.isfinite(end):
        raise ValueError("a time is not finite")
    row: Row = {name: str(described[name]) for name in _LABELS if described.get(name) is not None}
    row |= {"recording": str(cut["recording"]["id"]), "start": start, "end": end, "_window": Window(start, end)}
    return row | {"audio_channel": stored.index(wanted[0]) if len(wanted) < len(stored) else None}
