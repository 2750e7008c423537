"""From a loader's options to its plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.corpus.clips import Clips
from wavefeed.errors import WavefeedError, suggestion
from wavefeed.sampling.blocks import shard_blocks
from wavefeed.sampling.buckets import Block, Bucket, by_length
from wavefeed.sampling.plan import Plan
from wavefeed.sampling.windows import Windows
from wavefeed.tasks.task import Task, Units


@dataclass
class Planning:
    """The options that decide which examples make up a batch. `Loader` describes them."""

    seed: int
    batch_size: int | None
    batch_seconds: float | None
    shuffle: bool | str
    drop_last: bool
    weights: Any
    temperature: float | None
    weigh_by: str | None
    block_shards: int | None

    def __post_init__(self) -> None:
        self.seed, self.drop_last = checks.whole("seed", self.seed, 0), checks.flag("drop_last", self.drop_last)
        self.batch_size = checks.optional_whole("batch_size", self.batch_size)
        self.batch_seconds = checks.optional_number("batch_seconds", self.batch_seconds, 0)
        self.block_shards = checks.optional_whole("block_shards", self.block_shards)
        self.temperature = checks.optional_number("temperature", self.temperature, 0.1)
        if not isinstance(self.shuffle, bool | np.bool_) and self.shuffle != "shards":
            raise WavefeedError(f'shuffle must be true, false or "shards", not {self.shuffle!r}.')
        self.shuffle = "shards" if self.shuffle == "shards" else bool(self.shuffle)
        if self.batch_size is None and self.batch_seconds is None:
            raise WavefeedError("The loader needs batch_size, batch_seconds or both.")
        if self.block_shards and self.shuffle != "shards":
            raise WavefeedError('block_shards goes with shuffle="shards". Set that too, or leave it out.')
        if self.weights is not None and self.temperature is not None:
            raise WavefeedError("weights and temperature both set the shares. Give one of them.")
        if self.weigh_by is not None and not self._weighted:
            raise WavefeedError("weigh_by names the groups that weights or temperature mix. Give one of those too.")
        if self.weights is not None:
            self.weights = _checked_weights(self.weights, self.weigh_by)

    @property
    def _weighted(self) -> bool:
        return self.weights is not None or self.temperature is not None

    def fingerprint(self) -> dict[str, Any]:
        always = ("seed", "batch_size", "batch_seconds", "shuffle", "drop_last")
        return {name: value for name, value in vars(self).items() if name in always or value is not None}

    def planned(self, task: Task) -> tuple[Task, Plan]:
        """The task comes back as a copy if it draws by plans of its own."""
        units, in_order = None, False
        if self._weighted or (self.shuffle == "shards" and task._reads_shards):
            task, units = task._arranged(lambda units: self._sequence(task._clips, units))
            in_order = units is None
        blocks = (
            [self._buckets(task, self._longest(task), Block(), None)]
            if units is None
            else self._blocks_of_buckets(task, units)
        )
        plan = Plan(
            blocks, len(task), seed=self.seed, shuffle=bool(self.shuffle), drop_last=self.drop_last, in_order=in_order
        )
        if any(bucket.rows % task._rows_multiple for bucket in plan.buckets):
            raise WavefeedError(
                f"The conditional targets take turns, so batch_size must be a multiple of {task._rows_multiple}."
            )
        if plan.batches_per_pass == 0 and len(blocks) == 1:
            raise WavefeedError(f"{len(task)} examples fill no whole batch. Make batches smaller, or unset drop_last.")
        if plan.fewest_batches == 0:
            raise WavefeedError("A block of shards fills no whole batch. Raise block_shards, or unset drop_last.")
        return task, plan

    def _longest(self, task: Task) -> Reals | None:
        if self.batch_seconds is None:
            return None
        seconds = task._longest_seconds()
        if seconds.max() > self.batch_seconds:
            raise WavefeedError(
                f"{task._describe(int(seconds.argmax()))}: can take {seconds.max():.2f} s, more than "
                f"batch_seconds={self.batch_seconds:g}. Raise that, or leave long clips out with max_seconds."
            )
        return seconds

    def _buckets(self, task: Task, seconds: Reals | None, block: Block, windows: Windows | None) -> list[Bucket]:
        rows = self.batch_size or len(task)
        if seconds is not None and self.batch_seconds is not None:
            if len(seconds) == len(task):
                return by_length(block, seconds, self.batch_seconds, self.batch_size, self.drop_last)
            rows = min(int(self.batch_seconds / seconds[0] + 1e-9), rows)
        return [Bucket(len(task), rows) if block.units is None else Bucket.of(block, windows, rows)]

    def _blocks_of_buckets(self, task: Task, units: Units) -> list[list[Bucket]]:
        blocks = self._blocks(task._clips, units, local=task._reads_shards)
        seconds = self._longest(task)
        return [self._buckets(task, seconds, block, units.windows) for block in blocks]

    def _sequence(self, clips: Clips, units: Units) -> Plan:
        assert units.windows is not None
        blocks = [[Bucket.of(block, units.windows, 1)] for block in self._blocks(clips, units, local=True)]
        return Plan(blocks, units.windows.total, seed=self.seed, shuffle=True, name=units.pool)

    def _blocks(self, clips: Clips, units: Units, *, local: bool) -> list[Block]:
        whole = Block()
        if self._weighted:
            rates = self._rates(clips, units)
            whole = Block(kept := np.flatnonzero(rates), rates[kept])
        elif units.windows is not None:
            whole = Block(np.flatnonzero(units.windows.counts))
        if self.shuffle == "shards" and local:
            return shard_blocks(whole, units.of(clips.shards()), self.block_shards)
        return [whole]

    def _rates(self, clips: Clips, units: Units) -> Reals:
        """How often in a pass each unit's examples come up. A pass keeps the length of the groups that take part."""
        groups, names = self._groups(clips)
        groups = units.of(groups)
        counts = np.bincount(groups, units.windows.counts if units.windows else None, len(names))
        if self.temperature is not None:
            shares = (counts / counts.max()) ** (1 / self.temperature)
        else:
            shares = self._shares(names)
            if not units.pool and len(empty := np.flatnonzero((shares > 0) & (counts == 0))):
                raise WavefeedError(
                    f"{names[empty[0]]} has a weight but no examples. Check the task's limits, or make it 0."
                )
        shares = shares * (counts > 0)
        if not shares.any():
            raise WavefeedError("All corpora of a stem have the weight 0. Raise one.")
        rates = shares / shares.sum() * counts[shares > 0].sum() / np.maximum(counts, 1)
        return np.asarray(rates[groups] * (1 if units.windows is None else units.windows.counts > 0))

    def _groups(self, clips: Clips) -> tuple[Any, list[str]]:
        if self.weigh_by is None:
            count = max(clips.members) + 1
            if count == 1:
                raise WavefeedError("There is one corpus to mix. Give the task a list, or name a column as weigh_by.")
            return clips.by_store(clips.members, np.int32), [f"Corpus {number + 1}" for number in range(count)]
        column = clips.column(self.weigh_by)
        if (row := column.first_missing()) is not None:
            raise WavefeedError(
                f"Clip {clips.column('id')[row]} has no {self.weigh_by}. Add that value, or filter the clip out."
            )
        codes, values = column.codes()
        return codes, list(map(str, values))

    def _shares(self, names: list[str]) -> Reals:
        if isinstance(self.weights, list):
            if len(self.weights) != len(names):
                raise WavefeedError(f"Got {len(self.weights)} weights for {len(names)} corpora. Give one each.")
            return np.array(self.weights)
        for name in sorted(name for name in self.weights.keys() - set(names) if self.weights[name]):
            raise WavefeedError(
                f"weights names {name!r}, which no clip has as {self.weigh_by}. {suggestion(name, names)}"
            )
        for name in sorted(set(names) - self.weights.keys()):
            raise WavefeedError(f"weights lacks the {self.weigh_by} {name!r}. Add it; 0 leaves it out.")
        return np.array([self.weights[name] for name in names])


def _checked_weights(weights: Any, weigh_by: str | None) -> list[float] | dict[str, float]:
    if not isinstance(weights, list | tuple | np.ndarray if weigh_by is None else Mapping):
        raise WavefeedError(
            f"weights must be a list with one for each corpus, or with weigh_by a dict, not {weights!r}."
        )
    listed = weights.values() if isinstance(weights, Mapping) else weights
    values = [checks.number("A weight", each, 0) for each in listed]
    if not 0 < sum(values) < math.inf:
        raise WavefeedError("At least one weight must be above 0.")
    return values if weigh_by is None else dict(zip(map(str, weights), values, strict=True))
