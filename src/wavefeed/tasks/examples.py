"""Examples as dicts of fields. It is the one kind of task that the loader, the preview and the exports know."""

import contextlib
import copy
import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.corpus.corpus import CorpusLike
from wavefeed.effects.chain import ParsedEffects
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.numbering import Numbering
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.features.features import Features
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.features import FeatureFrames
from wavefeed.fields.field import Counted, Field, Node, Output
from wavefeed.fields.framed import Framed
from wavefeed.fields.frames import ArrayInTime
from wavefeed.fields.graph import Graph
from wavefeed.fields.padding import Padding
from wavefeed.fields.scenes.scene import Scene
from wavefeed.fields.sound import Read
from wavefeed.stores.clips import Clips
from wavefeed.stores.shards import Download
from wavefeed.tasks.binding import OWN_RATE, Binding
from wavefeed.tasks.task import Task


class Examples(Task):
    """An example for each clip of a corpus, made of any fields. docs/fields.md shows them.

    Args:
        corpus: A corpus, a path, or a list of them.
        fields: The batch's keys, each with its field. One of varying length also gives `<key>_lengths`.
        rate: Of every `Audio` that names none. By default the features' rate, or else the corpus's. With `own`, each
            batch holds clips of one rate, which it gives as `rate`.
        pad: By key, the value to pad with or a `Padding`. By default 0, and silence for features.
        cost: A column or an array with each clip's most tokens, for `Loader(batch_tokens=)`. By default those of the
            longest field of tokens.
        longest_first: The key of a field by whose lengths the rows of each batch are sorted.

    Attributes:
        left_out: How many clips were left out, by the reason.
    """

    _longest_first: str | None = None
    _cost: Integers | None = None
    _has_durations = True
    _rows_multiple = 1  # What a batch's rows must be a multiple of.
    _chains: Mapping[str, ParsedEffects] = {}  # A preset's, by which states without a digest are judged.

    def __init__(
        self,
        corpus: CorpusLike,
        fields: Mapping[str, Field],
        *,
        rate: int | str | None = None,
        pad: Mapping[str, float | Padding] | None = None,
        cost: str | ArrayLike | None = None,
        longest_first: str | None = None,
    ) -> None:
        if not isinstance(fields, Mapping) or not fields or not all(isinstance(key, str) for key in fields):
            raise OptionError("fields", f'must map keys to fields, as in {{"audio": Audio()}}, not {fields!r:.80}.')
        if not isinstance(pad, Mapping | None):
            raise OptionError("pad", f'must map keys to values, as in {{"labels": -100}}, not {pad!r:.80}.')
        paddings = {key: each if isinstance(each, Padding) else Padding(each) for key, each in (pad or {}).items()}
        rate = OWN_RATE if rate == OWN_RATE else checks.optional_whole("rate", rate)
        self._bind(Catalogue.of_audio(corpus), Binding(dict(fields), paddings, rate, names_fields=True))
        self._cost = None if cost is None else _checked_cost(cost, self._graph.catalogue)
        if longest_first is not None:
            outputs = self._graph.outputs.items()
            varying = [key for key, each in outputs if "_lengths" in each.suffixes and "_counts" not in each.suffixes]
            self._longest_first = checks.choice("longest_first", longest_first, varying)

    def __len__(self) -> int:
        return self._numbering.examples

    def features_of(self, key: str) -> Features:
        """The `Features` of that field, with the `mean` and `std` that `normalize="corpus"` measured."""
        found = {key: each for key, each in self._graph.outputs.items() if isinstance(each, FeatureFrames)}
        return found[checks.choice("field of features", key, found)].features

    def _bind(self, catalogue: Catalogue, binding: Binding, numbering: Numbering | None = None) -> None:
        catalogue, self.left_out = binding.usable(catalogue)
        self._binding = binding
        self._graphs = binding.graphs(catalogue)
        self._numbering = numbering or binding.numbering(self._graph)

    def _with_fields(self, fields: Mapping[str, Field]) -> "Examples":
        """The same examples with these fields too, and none packed. The others keep their draws."""
        twin = copy.copy(self)
        paddings = {key: replace(padding, packed=False) for key, padding in self._binding.paddings.items()}
        twin._binding = replace(self._binding, fields={**self._binding.fields, **fields}, paddings=paddings)
        twin._graphs = twin._binding.graphs(self._graph.catalogue)
        return twin

    @property
    def _graph(self) -> Graph:
        """If there are several, that of the highest rate."""
        return next(reversed(self._graphs.values()))

    @property
    def _clips(self) -> Clips:
        return self._numbering.clips

    def _graph_of(self, job: Job) -> Graph:
        if self._binding.rate != OWN_RATE:
            return self._graph
        return self._graphs[self._clips.column("rate")[job.located[0][0]]]

    def _row_order(self, job: Job) -> Integers | None:
        """Sorting is done before a batch is made, so that no audio has to be moved."""
        if self._longest_first is None:
            return None
        with contextlib.closing(job):
            lengths = self._graph_of(job).outputs[self._longest_first].values(job)["_lengths"]
        return np.argsort(-lengths.reshape(len(lengths), -1).max(axis=1), kind="stable")

    def _make(self, job: Job) -> Batch:
        """A pure function of the job, safe to call from many threads."""
        graph = self._graph_of(job)
        batch = Batch()
        given = set[Node]()
        job.follows_time = graph.follows_time
        for key, output in graph.outputs.items():
            own = output.batch(job, key)
            if clashes := own.keys() & {*batch, "repeat", *["ids"] * bool(self._clips.names)}:
                raise WavefeedError(f"The field {key!r} gives the key {min(clashes)!r}, which is taken. Rename one.")
            batch |= copy.deepcopy(own) if output in given else own
            given.add(output)
        if graph.is_one_of_rates:
            batch["rate"] = graph.rate
        if (ids := job.numbering.ids(job)) is not None:
            batch["ids"] = ids
            job.note(lambda place: {"id": ids[place]})
        job.note(lambda place: {"repeat": bool(job.repeat[place])})
        for notes in job.explanation or ():
            notes["effects"].sort(key=lambda drawn: drawn.get("view", 0))
        batch["repeat"] = job.repeat
        return batch if job.request.plain else self._formatted(batch, job)

    def _formatted(self, batch: Batch, job: Job) -> Batch:
        """A preset's keys, as a function of the finished batch."""
        return batch

    @functools.cached_property
    def _is_remote(self) -> bool:
        return any(read.source.clips.is_remote for read in self._graph.nodes(Read) if read.readers or self._graph.grids)

    def _downloads(self, job: Job) -> list[Download]:
        """All that the batch is going to fetch, as far as that is known without reading."""
        graph = self._graph_of(job)
        reads = [(read, job) for read in graph.nodes(Read) if read.readers]
        reads += [(read, job) for each in graph.nodes(ArrayInTime) for read in each.sound.reads[:1]]
        reads += [each for scene in graph.nodes(Scene) for each in scene.planned_reads(job)]
        found = (each for read, own in reads for each in read.source.clips.downloads(np.concatenate(read.planned(own))))
        return list({download.sha256: download for download in found}.values())

    def _budgeted(self) -> list[Framed]:
        """The fields that `batch_seconds` counts: those of the examples' own clips, if there are any."""
        outputs = self._graph.nodes(Framed)
        own = [each for each in outputs if each.sound.read.is_own] or outputs
        return [each for each in own if each.padding.fixed] or own

    def _longest_seconds(self) -> Reals:
        """The most room that each example can take in a batch, or one figure for all."""
        seconds = list(map(_room_seconds, self._budgeted()))
        seconds = seconds or [each.longest_seconds() for each in self._graph.nodes(ArrayInTime)]
        stored = self._clips.integers("frames") / self._clips.integers("rate").clip(1)
        return self._numbering.longest_seconds(functools.reduce(np.maximum, seconds or [stored]))

    def _is_packed(self) -> bool:
        """Whether rows lie end to end, without padding."""
        return bool(self._budgeted()) and all(output.padding.packed for output in self._budgeted())

    def _counted(self) -> list[Any]:
        """The fields that `batch_tokens` counts. Frames of real numbers count only if there are no tokens or codes."""
        outputs: list[Any] = [each for each in self._graph.nodes(Output) if isinstance(each, Counted)]
        reals = [each for each in outputs if isinstance(each, ArrayInTime) and "float" in each.kind.dtype]
        return [each for each in outputs if each not in reals] or reals

    def _packs_tokens(self) -> bool:
        """Whether `batch_tokens` bounds the sum of the rows. Presets' stored states rest on it not doing so."""
        if not self._binding.names_fields:
            return False
        if self._cost is not None:
            return any(padding.packed for padding in self._binding.paddings.values())
        counted = [each for each in self._counted() if each in self._graph.outputs.values()]
        return bool(counted) and all(each.padding.packed for each in counted)

    def _most_tokens(self) -> Integers:
        """The most room that each example's tokens can take in a batch."""
        counts = [each.most_tokens() for each in self._counted()] if self._cost is None else [self._cost]
        if not counts:
            raise OptionError("batch_tokens", "needs a task with transcripts or frames, or with a cost. Leave it out.")
        return np.asarray(self._numbering.by_example(functools.reduce(np.maximum, counts)))

    def _clip_rates(self) -> Integers | None:
        """If clips of different rates must not share a batch."""
        return self._clips.integers("rate") if len(self._graphs) > 1 else None

    def _scheduled(self) -> list[str]:
        """The effects that change over training."""
        nodes = self._graph.nodes(Node)
        chains = dict.fromkeys(chain for node in nodes for chain in node.all_chains)
        own = [name for node in nodes for name, ranges in node.ranges.items() if any(each.scheduled for each in ranges)]
        return [effect for chain in chains for effect in chain.scheduled()] + own

    @functools.cached_property
    def _described(self) -> dict[str, Any]:
        """Plain data on what shapes batches, from which a loader says what has changed since a state was saved."""
        fields = {f"field {key}": self._graph.described(field) for key, field in self._binding.fields.items()}
        pad = {key: repr(padding) for key, padding in self._binding.paddings.items()}
        return {"task": "examples", "corpus": self._clips.digest(), "rate": self._binding.rate, "pad": pad, **fields}


def _room_seconds(output: Framed) -> Reals:
    """Each clip of a list takes the room of the longest. A row without any counts as having one."""
    seconds = output.longest_seconds()
    read = output.sound.read
    return np.maximum(read.by_example(seconds.max()), seconds.max()) if read.is_listed else seconds


def _checked_cost(cost: Any, catalogue: Catalogue) -> Integers:
    counts = np.asarray(catalogue.whole.column(cost).numpy() if isinstance(cost, str) else cost)
    if counts.shape != (len(catalogue.whole),) or counts.dtype.kind not in "iuf":
        raise OptionError("cost", f"must be a column of numbers, or {len(catalogue.whole)} numbers: one for each clip.")
    counts = counts[catalogue.rows]
    if not (is_count := np.isfinite(counts) & (counts >= 0)).all():
        raise OptionError("cost", f"is no count for {catalogue.clips.describe(int(is_count.argmin()))}. Give it one.")
    return np.asarray(np.maximum(np.ceil(counts), 1), np.int64)
