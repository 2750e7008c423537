"""Segments of stems, and their mixture."""

import copy
import hashlib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.augment.chain import Chain, Specs
from wavefeed.augment.effect import WAVEFORM_DOMAINS
from wavefeed.augment.level import Scaling
from wavefeed.corpus.corpus import CorpusLike
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans, spans_of
from wavefeed.errors import Problem, WavefeedError
from wavefeed.extras import is_tensor
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.order import Order
from wavefeed.stores.files import FileStore
from wavefeed.stores.reader import ClipReader
from wavefeed.tables import tracks
from wavefeed.tables.tables import column
from wavefeed.tasks.columns import ColumnChoice, Columns
from wavefeed.tasks.mixing import mix
from wavefeed.tasks.segments import Layer, Segments, longest
from wavefeed.tasks.stem_pools import Pool, gathered, ordered, per_stem, refuse_unknown
from wavefeed.tasks.task import Batch, Job, Task, Units, effect_stage, host_stages, padded, run_stages

_KEYS = ("mixture", "audio_lengths", "ids", "repeat")


class Mixtures(Task):
    """Segments of stems with their mixture, each batch × channels × samples. docs/separation.md has the details.

    Args:
        corpus: A corpus with stems, or a dict of stem to corpora. There, one without stems serves as that stem.
        stems: Names, or a dict such as `{"accompaniment": ["drums", "bass", "other"]}`.
        seconds: The length of a segment; None for whole tracks.
        hop_seconds: From one segment's start to the next. May be a dict by stem, and a list with one for each corpus.
        rate, channels: By default the corpus's own, which must then agree.
        mix: `remix` draws each stem on its own, `aligned` takes all from one place, `recorded` also reads the mixture.
        layers: How many segments are summed to make a stem; a number or a dict by stem.
        min_dbfs: Draw again in place of a segment whose RMS is below this; a number or a dict by stem.
        augment: Effects for every stem, or a dict of stem or `mixture` to effects.
        targets: Also give these stems joined along the channels, as `target`.
        conditional: Row n's `target` is only target n mod S, which a one-hot `condition` names.
        columns: Table columns to copy into the batch, from the first stem's clip.

    Attributes:
        rate, channels: Those of the batches.
    """

    def __init__(
        self,
        corpus: "CorpusLike | Mapping[str, CorpusLike]",
        *,
        stems: tracks.StemChoice,
        seconds: float | None = 3.0,
        hop_seconds: float | Sequence[float] | Mapping[str, float | Sequence[float]] = 0.1,
        rate: int | None = None,
        channels: int | None = None,
        mix: str = "remix",
        layers: int | Mapping[str, int] | None = None,
        min_dbfs: float | Mapping[str, float] | None = None,
        augment: Specs | Mapping[str, Specs] = None,
        targets: Sequence[str] | None = None,
        conditional: bool = False,
        columns: ColumnChoice = (),
    ) -> None:
        self._stems = tracks.named_stems(stems)
        self._mix = checks.choice("mix", mix, ("remix", "aligned", "recorded"))
        self._conditional = checks.flag("conditional", conditional)
        self._targets = list(tracks.named_stems(targets) if targets else self._stems if conditional else ())
        refuse_unknown("targets", self._targets, self._stems)
        self._rows_multiple = len(self._targets) if conditional else 1
        taken = [*_KEYS, *["target"] * bool(self._targets), *["condition"] * conditional]
        if clashes := [stem for stem in self._stems if stem in taken]:
            raise WavefeedError(
                f'Batches have a key {clashes[0]!r} already. Rename the stem: {{"mine": [{clashes[0]!r}]}}.'
            )
        read = self._stems | ({"mixture": ["mixture"]} if mix == "recorded" else {})
        self._layers = {
            stem: checks.whole("layers", count) for stem, count in per_stem("layers", layers, read, 1).items()
        }
        levels = per_stem("min_dbfs", min_dbfs, read, None)
        self._min_dbfs = {stem: checks.number("min_dbfs", db, -300, 0) for stem, db in levels.items() if db is not None}
        self._chains = self._parsed(augment)

        self._clips, parts = gathered(corpus, read, hop_seconds)
        table = self._clips.table
        self.rate = tracks.shared_value(table, "rate", checks.optional_whole("rate", rate))
        self.channels = tracks.shared_value(table, "channels", checks.optional_whole("channels", channels))
        self._size = None if seconds is None else round(checks.number("seconds", seconds, 0) * self.rate)
        if self._size == 0:
            raise WavefeedError(f"seconds={seconds} is less than one sample. Make it longer.")
        self._reader = ClipReader(self._clips, self.rate, mono=self.channels == 1)
        groups = [{stem: each} for stem, each in parts.items()] if mix == "remix" else [parts]
        pools = [
            Pool.of(
                table, group, self._reader.lengths, self.rate, self._size, max(map(self._layers.__getitem__, group))
            )
            for group in groups
        ]
        self._segments = Segments(
            self._reader,
            self.channels,
            self._size,
            {stem: self._size and chain.input_length(self._size) for stem, chain in self._chains.items()},
            self._layers,
            self._min_dbfs,
            pools,
            examples=max(pool.examples for pool in pools),
            in_order=len(pools) == 1 == pools[0].layers,
        )
        self._ids = column(table, "id")
        self._columns = Columns(self._clips.select(pools[0].first_rows), columns, [*taken, *read])
        for chain in self._chains.values():
            chain.prepare(self.rate)
        self._warn_if_slow()

    def __len__(self) -> int:
        return self._segments.examples

    def _fill_batches_of(self, rows: int) -> None:
        """Go round the segments if they are fewer than one batch, as bytesep does."""
        if rows > len(self):
            self._segments = replace(self._segments, examples=rows, in_order=False)

    def _arranged(self, order_of: Callable[[Units], Order]) -> tuple[Task, None]:
        task = copy.copy(self)
        pools = ordered(self._segments.pools, self._clips, order_of)
        task._segments = replace(self._segments, pools=pools, in_order=False)
        return task, None

    def _previewed(self, *, effects: bool) -> Task:
        task = copy.copy(self)
        task._chains = {stem: chain if effects else chain.muted() for stem, chain in self._chains.items()}
        return task

    def _rows_read(self, dice: Dice) -> Integers:
        return self._segments.rows_read(dice)

    def _parsed(self, augment: Any) -> dict[str, Chain]:
        by_stem = augment if isinstance(augment, Mapping) else dict.fromkeys(self._stems, augment)
        specs = per_stem("augment", by_stem, [*self._stems, "mixture"], None)
        chains = {stem: Chain(each, WAVEFORM_DOMAINS, "mixtures are waveforms") for stem, each in specs.items()}
        for effect, _ in chains["mixture"].steps(*WAVEFORM_DOMAINS):
            if effect._moves_time or effect.max_stretch > 1:
                raise WavefeedError(f"Effect {effect} would move the mixture against its stems. Put it on the stems.")
        changed = any(chains[stem].fingerprint() for stem in self._stems) or max(self._layers.values()) > 1
        if self._mix == "recorded" and changed:
            raise WavefeedError('A recorded mixture cannot follow layers or effects on its stems. Use mix="aligned".')
        return chains

    def _warn_if_slow(self) -> None:
        from_files = self._clips.by_store([isinstance(store, FileStore) for store in self._clips.stores], bool)
        unseekable = pc.match_substring_regex(self._clips.table["path"], r"(?i)\.(mp4|m4a|mp3|aac|webm)$")
        if self._size and (from_files & np.asarray(unseekable) & (self._reader.lengths > 10 * self._size)).any():
            logging.getLogger("wavefeed").warning("These tracks are decoded anew for each segment. Pack them first.")

    def _make(self, job: Job) -> Batch:
        layers = self._segments.read(job)
        job.lap("read")
        ids: list[dict[str, list[str]]] = [{} for _ in job.repeat]
        spans: dict[str, list[Any]] = {}
        stages = [
            effect_stage(step, scope=("mixture",), stem="mixture")
            for step in self._chains["mixture"].steps(*WAVEFORM_DOMAINS)
        ]
        if host_stages(stages, self.rate, job):  # All that comes before such an effect must be on the host too.
            job.device = None
        for layer in layers:
            for row, names in zip(ids, self._ids_of(layer), strict=True):
                row.setdefault(layer.stem, []).extend(names)
        for notes, row in zip(job.explanation or (), ids, strict=False):
            notes |= {"id": row, "reads": []}
        for layer in layers:
            self._note_reads(layer, job)
            spans.setdefault(layer.stem, []).extend(
                layer.parts if layer.stem == "mixture" else self._augmented(layer, job)
            )
        lengths = longest([part for parts in spans.values() for part in parts])
        width = self._size or int(lengths.max())
        lengths = np.minimum(lengths, width)
        out = self._mixed(spans, (len(lengths), self.channels, width), job)
        mixture = run_stages(stages, Rows(out["mixture"], lengths, self.rate, job.buffers), job)
        if not np.array_equal(mixture.lengths, lengths):
            raise WavefeedError(
                "An effect changed the mixture's length, so it no longer fits its stems. Put it on the stems."
            )
        job.tally.true_steps, job.tally.padded_steps = int(lengths.sum()), len(lengths) * width
        job.tally.audio_seconds = job.tally.true_steps / self.rate
        batch: Batch = out | {"mixture": padded(mixture, width, 0.0).values} | self._joined_targets(out, job)
        batch |= {"audio_lengths": lengths, "ids": ids, "repeat": job.repeat, **self._columns.of(layers[0].tracks)}
        job.lap("collate")
        return batch

    def _mixed(self, spans: dict[str, list[Any]], shape: tuple[int, int, int], job: Job) -> dict[str, Any]:
        if job.device is None:
            out = {stem: job.buffers.take(f"stem {stem}", shape) for stem in ("mixture", *self._stems)}
            mix(list(spans.values()), [out[stem] for stem in spans], None if "mixture" in spans else out["mixture"])
            job.lap("mix")
            return out
        from wavefeed.tasks.mixing_on_device import summed

        out = {stem: summed(parts, *shape[1:], job.device) for stem, parts in spans.items()}
        mixture = out["mixture"] if "mixture" in out else sum(out.values())
        job.lap(f"mix on {job.device.type}")
        return {"mixture": mixture} | out

    def _augmented(self, layer: Layer, job: Job) -> Sequence[Spans | Rows]:
        steps, lengths = self._chains[layer.stem].steps(*WAVEFORM_DOMAINS), layer.lengths
        # Gains are taken along when the samples are read.
        if all(isinstance(step.effect, Scaling) and step.effect._uniform for step in steps):
            outline = Rows(np.empty((len(lengths), self.channels, 0), np.float32), lengths, self.rate, job.buffers)
            for step in steps:
                assert isinstance(step.effect, Scaling)
                drawn = step.draw(job.dice.within(layer.stem, layer.number), outline)
                job.note_draws(step, drawn, self.rate, stem=layer.stem, layer=layer.number)
                for part in layer.parts:
                    part.records["scale"] *= step.effect._gains(drawn)[:, 0].astype(np.float32)
            return layer.parts
        stages = [
            # Aligned stems stay so, because they share the draws of effects that move time.
            effect_stage(
                step,
                scope=("" if self._mix == "aligned" and step.effect._moves_time else layer.stem, layer.number),
                stem=layer.stem,
                layer=layer.number,
            )
            for step in steps
        ]
        if host_stages(stages, self.rate, job):
            values = job.buffers.take(
                f"layer {layer.stem} {layer.number}", (len(lengths), self.channels, int(lengths.max()))
            )
            mix([layer.parts], [values])
        else:
            from wavefeed.tasks.mixing_on_device import summed

            values = summed([*layer.parts], self.channels, max(1, int(lengths.max())), job.device)
        job.lap("read")
        rows = run_stages(stages, Rows(values, lengths, self.rate, job.buffers), job)
        return [
            rows
            if is_tensor(rows.values)
            else spans_of(rows.values, np.minimum(rows.lengths, self._size or rows.lengths))
        ]

    def _ids_of(self, layer: Layer) -> list[list[str]]:
        flat, count = self._ids.take(layer.rows.ravel()).to_pylist(), layer.rows.shape[1]
        return [flat[first : first + count] for first in range(0, len(flat), count)]

    def _note_reads(self, layer: Layer, job: Job) -> None:
        for place, notes in enumerate(job.explanation or ()):
            notes["repeat"] = bool(job.repeat[place])
            for row, part in zip(layer.rows[place], layer.parts, strict=True):
                clip = {name: self._clips.table[name][row].as_py() for name in ("id", "path")}
                window = {"start": int(layer.starts[place]), "frames": int(part.records["count"][place])}
                notes["reads"].append({"stem": layer.stem, "layer": layer.number, **clip, **window})

    def _joined_targets(self, stems: dict[str, Any], job: Job) -> Batch:
        if not self._targets:
            return {}
        targets, (rows, channels, width) = [stems[stem] for stem in self._targets], stems["mixture"].shape
        shape = (rows, channels * (1 if self._conditional else len(targets)), width)
        target = targets[0].new_empty(shape) if is_tensor(targets[0]) else job.buffers.take("target", shape)
        for number, values in enumerate(targets):
            if self._conditional:
                target[number :: len(targets)] = values[number :: len(targets)]
            else:
                target[:, number * channels : (number + 1) * channels] = values
        one_hot = np.eye(len(targets), dtype=np.float32)[np.arange(rows) % len(targets)]
        return {"target": target} | ({"condition": one_hot} if self._conditional else {})

    def _longest_seconds(self) -> Reals:
        if self._size:
            return np.array([self._size / self.rate])
        most = [
            self._chains[stem].longest(pool.lengths[pool.lengths > 0], *WAVEFORM_DOMAINS)
            for pool in self._segments.pools
            for stem in pool.rows
        ]
        exact = self._segments.in_order and not self._min_dbfs
        return np.asarray((np.max(most, axis=0) if exact else np.concatenate(most).max(keepdims=True)) / self.rate)

    def _describe(self, example: int) -> str:
        return "A segment" if self._size else str(self._clips.table["path"][self._reader.lengths.argmax()])

    def _losses(self, problems: Collection[Problem]) -> int:
        """A bad clip spoils other examples in every pass, so its share of the segments is what counts."""
        bad = np.asarray(pc.is_in(self._ids, pa.array([problem.id for problem in problems], pa.string())))
        shares = [
            pool.windows.counts[bad[np.hstack(list(pool.rows.values()))].any(axis=1)].sum() / pool.windows.total
            for pool in self._segments.pools
        ]
        return int(np.ceil(max(shares) * len(self)))

    def _scheduled(self) -> list[str]:
        return [effect for chain in self._chains.values() for effect in chain.scheduled()]

    def _fingerprint(self) -> dict[str, Any]:
        hops = np.concatenate([pool.hops for pool in self._segments.pools]).astype("<i8")
        optional = {
            "layers": {stem: count for stem, count in self._layers.items() if count > 1},
            "min_dbfs": self._min_dbfs,
            "augment": {stem: chain.fingerprint() for stem, chain in self._chains.items() if chain.fingerprint()},
            "targets": self._targets,
            "conditional": self._conditional,
            "columns": self._columns.fingerprint,
        }
        return {
            "task": "mixtures",
            "corpus": self._clips.digest(),
            "stems": [[stem, *parts] for stem, parts in self._stems.items()],
            "seconds": self._size and self._size / self.rate,
            "hop_seconds": f"{hops.min() / self.rate:g}, {hashlib.blake2b(hops.tobytes(), digest_size=4).hexdigest()}",
            "rate": self.rate,
            "channels": self.channels,
            "mix": self._mix,
        } | {name: value for name, value in optional.items() if value}
