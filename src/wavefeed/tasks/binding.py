"""From a dict of fields to the nodes that make them, for the clips that the fields can use."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed.corpus.summary import left_out_counts
from wavefeed.engine.numbering import Numbering
from wavefeed.errors import OptionError, WavefeedError, suggestion, warn
from wavefeed.features.features import Features, as_features
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.choosers.clips import ClipRead
from wavefeed.fields.choosers.word_windows import word_windows
from wavefeed.fields.each import Each
from wavefeed.fields.features import FeatureFrames
from wavefeed.fields.field import Field, Node
from wavefeed.fields.framed import Framed
from wavefeed.fields.graph import Graph
from wavefeed.fields.padding import Padding

OWN_RATE = "own"

# A clip that is beyond several limits counts for the first.
_LIMITS = (
    *("empty", "empty text", "min_seconds", "max_seconds", "no events"),
    *("shorter than a frame", "max_frames", "max_tokens"),
)


@dataclass(frozen=True)
class Binding:
    """What a task is made of. A preset's errors name its options, so it has no need to `name_fields` in them."""

    fields: Mapping[str, Field]
    paddings: Mapping[str, Padding]
    rate: int | str | None = None
    names_fields: bool = False

    def usable(self, catalogue: Catalogue) -> tuple[Catalogue, dict[str, int]]:
        """The clips, or windows of words, that are within all limits. Also how many each limit left out."""
        catalogue, wordless = self._in_word_windows(catalogue)
        beyond: dict[str, list[Any]] = {limit: [] for limit in _LIMITS}
        for node in self._graph(catalogue, self._rates(catalogue)[-1]).nodes(Node):
            with self._blaming(node.key):
                for limit, flags in node.limits().items():
                    beyond[limit].append(flags)
        is_kept = np.ones(len(catalogue.clips), bool)
        left_out = {}
        for limit, all_flags in beyond.items():
            is_beyond = is_kept & functools.reduce(np.logical_or, all_flags, False)
            if is_beyond.any():
                left_out[limit] = int(is_beyond.sum())
                is_kept &= ~is_beyond
        if not left_out:
            return catalogue, wordless
        counts = ", ".join(left_out_counts(left_out))
        if not is_kept.any():
            raise WavefeedError(f"All {len(is_kept)} clips were left out ({counts}). Loosen those limits.")
        warn("Left out %d of %d clips (%s).", (~is_kept).sum(), len(is_kept), counts)
        return catalogue.select(np.flatnonzero(is_kept)), left_out | wordless

    def graphs(self, catalogue: Catalogue) -> dict[int | None, Graph]:
        """Ready to make batches: one, or one for each rate that the clips have."""
        graphs = {rate: self._graph(catalogue, rate) for rate in self._rates(catalogue)}
        for graph in graphs.values():
            graph.assign_scopes()
            for node in graph.nodes(Node):
                with self._blaming(node.key):
                    node.prepare()
            self._check_keys(graph)
        return graphs

    def numbering(self, graph: Graph) -> Numbering:
        """Each clip is one example, unless an `Audio` cuts it into several."""
        cutting = [read for read in graph.nodes(ClipRead) if read.windows is not None]
        windows = [read.windows for read in cutting if read.windows is not None]
        for read, own in zip(cutting, windows, strict=True):
            if not np.array_equal(own.counts, windows[0].counts):
                raise WavefeedError(
                    f"The fields {cutting[0].key!r} and {read.key!r} cut the clips into different examples. "
                    "Derive both from one Audio."
                )
        return Numbering(graph.catalogue.clips, windows[0] if windows else None)

    def _graph(self, catalogue: Catalogue, rate: int | None) -> Graph:
        graph = Graph(catalogue, self.fields, self.paddings, rate, self._features, self.rate == OWN_RATE)
        for key, field in self.fields.items():
            with self._blaming(key):
                graph.outputs[key] = graph.output(field, key, self.paddings.get(key, Padding()))
        return graph

    @functools.cached_property
    def _features(self) -> Features | None:
        """Those at the highest rate, so that no others are made from audio that lacks their top band."""
        found = []
        for key, field in self.fields.items():
            with self._blaming(key):
                lineage = field._lineage() if isinstance(field, Field) else ()
                found += [as_features(each._arguments[1]) for each in lineage if issubclass(each._kind, FeatureFrames)]
        return max(found, key=lambda features: features.rate, default=None)

    def _rates(self, catalogue: Catalogue) -> list[int | None]:
        if isinstance(self.rate, str):
            return sorted(catalogue.clips.column("rate").distinct())
        return [self.rate or (self._features.rate if self._features else None)]

    def _in_word_windows(self, catalogue: Catalogue) -> tuple[Catalogue, dict[str, int]]:
        """With how many clips have no words, if any."""
        graph = self._graph(catalogue, self._rates(catalogue)[-1])
        if not (cutting := [read for read in graph.nodes(ClipRead) if read.options.between]):
            return catalogue, {}
        first = cutting[0]
        with self._blaming(first.key):
            if any(read.field is not first.field for read in cutting):
                raise OptionError("between", "can cut the clips in one way only. Derive the fields from one Audio.")
            assert first.size is not None
            most_samples = first.size
            for output in (each for each in graph.nodes(Framed) if each.sound.read.field is first.field):
                samples = first.size
                for chain in reversed([*output.sound.chains, *output.chains]):
                    samples = chain.longest_input(samples)
                most_samples = min(most_samples, samples)
            rows, windows = word_windows(first.source, str(first.options.between), most_samples)
        if wordless := len(catalogue.clips) - len(np.unique(rows)):
            warn("Left out %d of %d clips, which have no %s.", wordless, len(catalogue.clips), first.options.between)
        catalogue = catalogue.select(rows)
        catalogue.word_windows = windows
        return catalogue, {"without words": wordless} if wordless else {}

    def _check_keys(self, graph: Graph) -> None:
        owners = dict.fromkeys(["ids", "repeat", *["rate"] * (self.rate == OWN_RATE)], "every batch")
        for key, output in graph.outputs.items():
            for name in (key + suffix for suffix in output.suffixes):
                if name in owners:
                    raise WavefeedError(f"The field {key!r} gives the key {name!r}, as {owners[name]} does. Rename it.")
                owners[name] = f"the field {key!r}"
        unknown = [key for key in self.paddings if key not in self.fields]
        if unknown and not graph.nodes(Each):  # That may give keys of its own.
            raise OptionError("pad", f"names {unknown[0]!r}, which is no field. {suggestion(unknown[0], self.fields)}")

    @contextlib.contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except WavefeedError as error:
            if not self.names_fields:
                raise
            raise WavefeedError(f"Field {key!r}: {error}") from error
