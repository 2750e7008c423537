"""Keeping events through an export, at the times that they have in the exported files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wavefeed.corpus.events.sidecars import EXPORT_FOLDER
from wavefeed.errors import WavefeedError
from wavefeed.fields.field import Field
from wavefeed.fields.framed import Framed
from wavefeed.stores.tables.events import event_names
from wavefeed.system.files import atomic_write
from wavefeed.tools.export.names import distinct_paths

Events = dict[str, list[dict[str, Any]]]  # One file's, by their name.


def event_fields(output: Framed, like: Field) -> dict[str, Field]:
    """Every event of the corpus, as it is heard in `like`: those features, or their audio."""
    names = event_names(output.sound.read.source.clips.stored)
    for chain in (*output.sound.all_chains, *output.chains):
        if names and (lost := chain.unfollowed()):
            raise WavefeedError(
                f"The corpus's {' and '.join(names)} cannot follow the effect {lost}, so the export would lose them. "
                "Leave that effect out, or export a corpus without those events."
            )
    return {name: output.audio.events(name, like, may_lack=True) for name in names}


def write_events(folder: Path, by_id: Iterable[tuple[str, Events]]) -> None:
    """A file of JSON Lines for each name, which `Corpus.open` finds."""
    for earlier in folder.glob(f"{EXPORT_FOLDER}/*.jsonl"):
        earlier.unlink()
    lines: dict[str, list[str]] = {}
    for clip, events in by_id:
        for name, own in events.items():
            records = own or [{"start": None, "end": None}]  # So that a clip without any is known to have none.
            lines.setdefault(name, []).extend(json.dumps({"id": clip} | each, ensure_ascii=False) for each in records)
    stems = distinct_paths([name.replace("/", "_") for name in lines])
    for stem, written in zip(stems, lines.values(), strict=True):
        with atomic_write(folder / EXPORT_FOLDER / f"{stem}.jsonl") as out:
            out.write("".join(f"{line}\n" for line in written).encode())
