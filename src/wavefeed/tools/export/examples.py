"""Saving any task's examples: a file for each, and a list of them that opens as a corpus."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.engine.job import Batch
from wavefeed.errors import WavefeedError
from wavefeed.fields.choosers.clips import ClipRead
from wavefeed.fields.events import event_records
from wavefeed.fields.features import FeatureFrames
from wavefeed.fields.field import Output
from wavefeed.fields.framed import Framed
from wavefeed.fields.waveform import Waveform
from wavefeed.stores.tables.tables import CORE_COLUMNS
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.excerpts import Excerpts
from wavefeed.tools.export.audio import AudioFiles
from wavefeed.tools.export.clips import Destination, SavedFile, file_stems, kept_columns, with_values
from wavefeed.tools.export.events import Events, event_fields, write_events
from wavefeed.tools.export.features import FeatureList, listed_stem, save_array
from wavefeed.tools.export.names import distinct_paths
from wavefeed.tools.export.passes import ordered_pass

_BATCH_SIZE, _BATCH_SECONDS = 8, 240
_RUN_CLIPS = 512  # What one task on Ray writes.
_FILE, _START, _TEXT, _EVENTS = " file", " start", " text", " events "  # No key of a user's starts with a space.


class _Example(NamedTuple):
    """`columns` has its other fields. If it is an excerpt, its id is its `clip`'s and a `suffix`."""

    clip: str
    suffix: str
    file: SavedFile
    start_seconds: float
    events: Events
    columns: dict[str, Any]


def export_examples(
    tasks: Sequence[Examples], loader_options: dict[str, Any], kind: str | None, out: AudioFiles, where: Destination
) -> dict[str, Any]:
    """The tasks have the same fields, for parts of one corpus. `kind` is `npy`, an audio format, or None for either."""
    clips = tasks[0]._graph.catalogue.whole if len(tasks) > 1 else tasks[0]._clips
    stems = file_stems(clips.table)
    savers = [_Saver(task, kind, out, stems) for task in tasks]
    first = savers[0]
    columns = kept_columns(clips, first.is_cropped)
    listing: AudioFiles | FeatureList = out
    if isinstance(first.main, FeatureFrames) and not first.gives_excerpts:
        listing = FeatureList(out.folder, first.main.features, columns)
    listing.begin(clips.table)

    total = sum(len(saver.task) * saver.main.sound.read.views for saver in savers)
    by_id: dict[str, _Example] = {}
    for run in itertools.chain.from_iterable(saver.runs(loader_options, where) for saver in savers):
        by_id |= {example.clip + example.suffix: example for example in run}
        where.progress(len(by_id), total)
    write_events(out.folder, ((name, example.events) for name, example in by_id.items()))

    examples = list(by_id.values())
    rows = pc.index_in(pa.array([example.clip for example in examples], pa.string()), columns["id"]).to_numpy()
    examples = [examples[place] for place in rows.argsort(kind="stable")]
    table = _with_examples(columns.take(np.sort(rows)), examples, first.gives_excerpts)
    skipped = total - len(examples) + sum(sum(task.left_out.values()) for task in tasks)
    return listing.finish(table, [example.file for example in examples]) | {"clips": len(table), "skipped": skipped}


class _Saver:
    """One field gives each example's file. A preset saves no other, and a user's other fields become columns."""

    def __init__(self, task: Examples, kind: str | None, out: AudioFiles, stems: Mapping[str, str]) -> None:
        self._out, self._stems = out, stems
        self._paths = dict(zip(*task._clips.table.select(["id", "path"]).to_pydict().values(), strict=True))
        chosen = _main_output(task, kind)
        file_field = chosen.field if kind in (None, "npy") else chosen.audio
        own_fields = task._binding.fields if task._binding.names_fields else {}
        self._others = [key for key, field in own_fields.items() if field is not file_field]
        if taken := {*CORE_COLUMNS}.intersection(self._others):
            raise WavefeedError(f"The field {min(taken)!r} would replace a column of the export. Rename it.")
        if file_field is not chosen.field and not own_fields and (later := chosen.chains[0].steps()):
            raise WavefeedError(
                f"Audio files cannot hold the effects on spectra: {', '.join(step.effect.name for step in later)}. "
                "Take those out of the recipe, or export its features with --format npy."
            )
        fields = {_FILE: file_field, _START: chosen.audio.start_time()}
        if task._graph.catalogue.word_windows:
            fields[_TEXT] = chosen.audio.column("text")
        events = event_fields(chosen, file_field)
        self._event_names = list(events)
        self.task = task._with_fields(fields | {_EVENTS + name: field for name, field in events.items()})
        self.main: Framed = self.task._graph.outputs[_FILE]  # type: ignore[assignment]

        read, size = self.main.sound.read, self.main.sound.size
        is_cut_up = task._numbering.windows is not None or _TEXT in fields
        self.gives_excerpts = isinstance(task, Excerpts) or is_cut_up or read.views > 1
        self.is_cropped = is_cut_up or bool(size and self.main.sound.uncropped(self.main.chains).max() > size)
        self.is_cropped |= read.is_looped or read.is_cut_to_shortest

    def runs(self, loader_options: dict[str, Any], where: Destination) -> Iterator[list[_Example]]:
        size = int(np.clip(_BATCH_SECONDS // self.task._longest_seconds().max(), 1, _BATCH_SIZE))
        sizes = {"batch_size": size, "run_batches": _RUN_CLIPS // size}
        return ordered_pass(self.task, loader_options, where.engine, finish=self._saved, collect=_joined, **sizes)

    def _saved(self, batch: Batch) -> list[_Example]:
        outputs = self.task._graphs.get(batch.get("rate"), self.task._graph).outputs
        places = itertools.product(np.flatnonzero(~batch["repeat"]).tolist(), range(self.main.sound.read.views))
        return [self._example(batch, outputs, row, view) for row, view in places]

    def _example(self, batch: Batch, outputs: Mapping[str, Output], row: int, view: int) -> _Example:
        main: Any = outputs[_FILE]
        has_views = main.sound.read.views > 1
        own = {key: values[row] for key, values in batch.items() if key.startswith(" ")}
        if has_views:
            own = {key: _of_view(value, view) for key, value in own.items()}
        clip = batch["ids"][row]
        start_seconds = float(own[_START])
        suffix = ""
        if self.gives_excerpts:
            suffix = f"@{round(start_seconds * main.sound.rate)}" + f"~{view}" * has_views
        name = self._stems[clip] + suffix
        stem = f"audio/{name}"
        if isinstance(main, FeatureFrames):
            stem = f"features/{name}" if self.gives_excerpts else listed_stem(name, self._paths[clip])
        columns = {"text": own[_TEXT]} if _TEXT in own else {}
        for key, folder in zip(self._others, distinct_paths(self._others, are_folders=True), strict=True):
            columns[key] = self._column_value(outputs[key], f"fields/{folder}/{name}", batch[key][row])
        events = {name: event_records(own[_EVENTS + name]) for name in self._event_names}
        return _Example(clip, suffix, self._file(main, stem, own[_FILE]), start_seconds, events, columns)

    def _file(self, output: Framed, stem: str, values: Any) -> SavedFile:
        if isinstance(output, Waveform):
            return self._out.write(stem, values, output.rate)
        return save_array(self._out.folder, stem, values, output.frame_rate)

    def _column_value(self, output: Output, stem: str, value: Any) -> Any:
        """Audio and features are saved as files, and the column has their paths."""
        if not isinstance(output, Framed):
            return value
        if isinstance(value, list):
            return [self._column_value(output, f"{stem}~{number}", each) for number, each in enumerate(value)]
        return self._file(output, stem, value).path


def _main_output(task: Examples, kind: str | None) -> Framed:
    """The first features of the examples' own clips, or else their first audio."""
    own = [each for each in task._graph.outputs.values() if isinstance(each, Framed) and each.sound.read.is_own]
    if not own:
        raise WavefeedError(
            "Only audio or features of the examples' own clips can be exported, which Mixtures and Tasks lack."
        )
    if any(read.options.mixup for read in task._graph.nodes(ClipRead)):
        raise WavefeedError("A file's columns cannot hold the mixed labels of mixup. Export without it.")
    if own[0].sound.read.source.holds_features:
        raise WavefeedError("There are no features to compute. Export a corpus of audio, with `features:` set.")
    features: list[Framed] = [each for each in own if isinstance(each, FeatureFrames)]
    if not task._binding.names_fields:  # A preset's main features come after its extra ones.
        features, own = features[-1:], features[-1:] or own
    if (kind == "npy" and not features) or (kind in (None, "npy") and features and not features[0].sound.read.is_mono):
        raise WavefeedError("npy files need `features:` and one channel. Set those, or export wav.")
    waveforms: list[Framed] = [each for each in own if isinstance(each, Waveform)]
    return ((features if kind in (None, "npy") else waveforms) or own)[0]


def _of_view(value: Any, view: int) -> Any:
    return {name: each[view] for name, each in value.items()} if isinstance(value, dict) else value[view]


def _joined(run: int, batches: Iterator[list[_Example]]) -> list[_Example]:
    return list(itertools.chain.from_iterable(batches))


def _with_examples(table: pa.Table, examples: list[_Example], are_excerpts: bool) -> pa.Table:
    """The table has the row of each example's clip."""
    keys = examples[0].columns if examples else ()
    columns = {key: pa.array([_storable(example.columns[key]) for example in examples]) for key in keys}
    if are_excerpts:
        earlier = table["source_seconds"].fill_null(0).to_numpy() if "source_seconds" in table.column_names else 0
        columns["id"] = pa.array([example.clip + example.suffix for example in examples], pa.string())
        columns["source_seconds"] = pa.array(np.add([example.start_seconds for example in examples], earlier))
    return with_values(table, **columns)


def _storable(value: Any) -> Any:
    """Arrow takes arrays of one axis, with their types, and lists of those."""
    if isinstance(value, Mapping):
        return {name: _storable(each) for name, each in value.items()}
    if isinstance(value, list) or np.ndim(value) > 1:
        return list(map(_storable, value))
    return value[()] if isinstance(value, np.ndarray) else value
