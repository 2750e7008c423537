"""From a loader's options to its plan."""

import functools
import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.errors import OptionError, WavefeedError, warn
from wavefeed.loader.weighting import Weighting
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.sampling.blocks import ShardedUnits
from wavefeed.sampling.buckets import Block, Bucket, by_length
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.plan import Plan
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips

_FEWEST_REMIXED_TRACKS = 4


@dataclass
class Planning:
    """The options that decide which examples make up a batch. `Loader` describes them."""

    seed: int
    batch_size: int | None
    batch_seconds: float | None
    shuffle: bool | str
    drop_last: bool
    block_shards: int | None
    weighting: Weighting

    def __post_init__(self) -> None:
        self.seed, self.drop_last = checks.whole("seed", self.seed, 0), checks.flag("drop_last", self.drop_last)
        self.batch_size = checks.optional_whole("batch_size", self.batch_size)
        self.batch_seconds = checks.optional_number("batch_seconds", self.batch_seconds, 0)
        self.block_shards = checks.optional_whole("block_shards", self.block_shards)
        if not isinstance(self.shuffle, bool | np.bool_) and self.shuffle != "shards":
            raise OptionError("shuffle", f'shuffle must be true, false or "shards", not {self.shuffle!r}.')
        self.shuffle = "shards" if self.shuffle == "shards" else bool(self.shuffle)
        if self.batch_size is None and self.batch_seconds is None:
            raise WavefeedError("The loader needs batch_size, batch_seconds or both.")
        if self.block_shards and self.shuffle != "shards":
            raise OptionError("block_shards", 'block_shards goes with shuffle="shards". Set that too, or leave it out.')
        self._digests: dict[str, str] = {}

    def fingerprint(self) -> dict[str, Any]:
        """After planning, since the order also rests on which clips share a weight or a shard."""
        always = ("seed", "batch_size", "batch_seconds", "shuffle", "drop_last")
        optional = {"block_shards": self.block_shards, **vars(self.weighting), **self._digests}
        given = {name: value for name, value in optional.items() if value is not None}
        return {name: getattr(self, name) for name in always} | given

    def planned(self, pipeline: Pipeline) -> tuple[Pipeline, Plan]:
        """Remixing comes back as a copy, which holds an order for each stem."""
        units, in_order = None, False
        if self.weighting or self._is_local(pipeline):
            windows, units = pipeline.windows.arranged(functools.partial(self._order, pipeline))
            pipeline, in_order = replace(pipeline, windows=windows), units is None
        blocks = (
            self._blocks(pipeline, units)
            if units
            else [self._buckets(pipeline, self._longest(pipeline), Block(), None)]
        )
        plan = Plan(
            blocks,
            len(pipeline),
            seed=self.seed,
            shuffle=bool(self.shuffle),
            drop_last=self.drop_last,
            in_order=in_order,
        )
        if any(bucket.rows % pipeline.rows_multiple for bucket in plan.buckets):
            raise WavefeedError(
                f"The conditional targets take turns, so batch_size must be a multiple of {pipeline.rows_multiple}."
            )
        if plan.batches_per_pass == 0:
            raise WavefeedError(
                f"{len(pipeline)} examples fill no whole batch. Make batches smaller, or unset drop_last."
            )
        return pipeline, plan

    def _is_local(self, pipeline: Pipeline) -> bool:
        return self.shuffle == "shards" and pipeline.windows.reads_shards

    def _longest(self, pipeline: Pipeline) -> Reals | None:
        if self.batch_seconds is None:
            return None
        seconds = pipeline.longest_seconds()
        if seconds.max() > self.batch_seconds:
            raise WavefeedError(
                f"{pipeline.windows.describe(int(seconds.argmax()))}: can take {seconds.max():.2f} s, more than "
                f"batch_seconds={self.batch_seconds:g}. Raise that, or give the task seconds= to crop long "
                "clips, or max_seconds= to leave them out."
            )
        return seconds

    def _buckets(
        self, pipeline: Pipeline, seconds: Reals | None, block: Block, windows: Windows | None
    ) -> list[Bucket]:
        rows = self.batch_size or len(pipeline)
        if seconds is not None and self.batch_seconds is not None:
            if len(seconds) == len(pipeline):
                return by_length(block, seconds, self.batch_seconds, self.batch_size, self.drop_last)
            rows = min(int(self.batch_seconds / seconds[0] + 1e-9), rows)
        return [Bucket(len(pipeline), rows) if block.units is None else Bucket.of(block, windows, rows)]

    def _blocks(self, pipeline: Pipeline, units: Units) -> list[list[Bucket]]:
        """They are the same in every pass, since an epoch's length depends on them."""
        whole = self._whole(pipeline.clips, units)
        buckets = functools.partial(self._buckets, pipeline, self._longest(pipeline), windows=units.windows)
        if not self._is_local(pipeline):
            return [buckets(whole)]
        sharded = self._sharded(pipeline.clips, units, whole)
        block_shards = self.block_shards or sharded.usual_block_shards
        while True:
            blocks = list(map(buckets, sharded.blocks(block_shards)))
            if not self.drop_last or len(blocks) == 1 or all(block[0].size >= block[0].rows for block in blocks):
                return blocks
            block_shards *= 2  # A block without a whole batch would never be seen.

    def _order(self, pipeline: Pipeline, units: Units) -> Order:
        assert units.windows is not None
        whole = self._whole(pipeline.clips, units)
        if not self._is_local(pipeline):
            return Order(functools.partial(_unchanged, whole), units.windows, self.seed, units.pool)
        sharded = self._sharded(pipeline.clips, units, whole)
        blocks_of = functools.partial(sharded.blocks, self.block_shards or sharded.usual_block_shards)
        if units.remixed and not self.block_shards:
            tracks = len(units.windows.counts) / (count := len(blocks_of()))
            if count > 1 and tracks < _FEWEST_REMIXED_TRACKS:
                warn(
                    "A block of shards holds only about %.0f track(s) of %s to remix. Raise block_shards.",
                    tracks,
                    units.pool,
                )
        return Order(blocks_of, units.windows, self.seed, units.pool)

    def _whole(self, clips: Clips, units: Units) -> Block:
        if not self.weighting:
            return Block(np.flatnonzero(units.windows.counts) if units.windows else None)
        groups, names, rates = self.weighting.rates(clips, units)
        self._note("weighted groups", groups, *names)
        return Block(kept := np.flatnonzero(rates), rates[kept])

    def _sharded(self, clips: Clips, units: Units, whole: Block) -> ShardedUnits:
        shards = clips.shards() if units.shard_rows is None else clips.shards()[units.shard_rows]
        self._note("shards", shards)
        return ShardedUnits(whole, shards)

    def _note(self, name: str, numbers: Any, *labels: str) -> None:
        hashed = hashlib.blake2b(repr((self._digests.get(name), labels)).encode(), digest_size=8)
        hashed.update(np.ascontiguousarray(numbers, "<i4").data)
        self._digests[name] = hashed.hexdigest()


def _unchanged(whole: Block, key: int) -> list[Block]:
    return [whole]
