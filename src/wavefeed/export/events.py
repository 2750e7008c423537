"""Keeping events through an export, at the times that they have in the exported files."""

import copy
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from wavefeed.annotations.sidecars import EXPORT_FOLDER
from wavefeed.augment.chain import Chain
from wavefeed.errors import warn
from wavefeed.export.names import distinct_paths
from wavefeed.pipeline.timed_labels import TimedLabels
from wavefeed.storage.files import atomic_write
from wavefeed.stores.clips import Clips
from wavefeed.tables.events import event_names
from wavefeed.tasks.task import Task, pipeline_of

Events = dict[str, list[dict[str, Any]]]  # One file's, by their name.
AnyTask = TypeVar("AnyTask", bound=Task[Any])


def all_events(clips: Clips, chain: Chain) -> TimedLabels:
    names = event_names(clips.stored)
    if names and (lost := chain.unfollowed()):
        warn("The export leaves out the %s, which cannot follow the effect %s.", " and ".join(names), lost)
        names = []
    return TimedLabels(clips, names, None, [], of_stems=True)


def with_all_events(task: AnyTask, *, waveforms: bool) -> AnyTask:
    """For `waveforms`, the task loses its effects on spectra, which they do not hold."""
    pipeline, twin = pipeline_of(task), copy.copy(task)
    sizes = replace(pipeline.sizes, chain=pipeline.sizes.chain.on_waveforms()) if waveforms else pipeline.sizes
    twin._pipeline = replace(pipeline, sizes=sizes, timed=all_events(pipeline.clips, sizes.chain))
    return twin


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
