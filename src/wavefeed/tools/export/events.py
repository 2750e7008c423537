"""Keeping events through an export, at the times that they have in the exported files."""

import copy
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from wavefeed.corpus.events.sidecars import EXPORT_FOLDER
from wavefeed.effects.chain import Chain
from wavefeed.errors import WavefeedError
from wavefeed.pipeline.timed_labels import TimedLabels
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import event_names
from wavefeed.system.files import atomic_write
from wavefeed.tasks.task import Task, pipeline_of
from wavefeed.tools.export.names import distinct_paths

Events = dict[str, list[dict[str, Any]]]  # One file's, by their name.
AnyTask = TypeVar("AnyTask", bound=Task[Any])


def all_events(clips: Clips, chain: Chain) -> TimedLabels:
    names = event_names(clips.stored)
    if names and (lost := chain.unfollowed()):
        raise WavefeedError(
            f"The corpus's {' and '.join(names)} cannot follow the effect {lost}, so the export would lose them. "
            "Leave that effect out, or export a corpus without those events."
        )
    return TimedLabels(clips, names, None, [], of_stems=True)


def with_all_events(task: AnyTask, *, waveforms: bool) -> AnyTask:
    """The task, giving every event of its corpus. `waveforms` says that only those will be saved."""
    pipeline, twin = pipeline_of(task), copy.copy(task)
    chain = pipeline.sizes.chain
    if waveforms and (later := chain.steps("spectrogram", "features")):
        raise WavefeedError(
            f"Audio files cannot hold the effects on spectra: {', '.join(step.effect.name for step in later)}. "
            "Take those out of the recipe, or export its features with --format npy."
        )
    twin._pipeline = replace(pipeline, timed=all_events(pipeline.clips, chain))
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
