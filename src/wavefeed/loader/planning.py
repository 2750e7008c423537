"""From a loader's options to its plan."""

import copy
import functools
import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.errors import OptionError, WavefeedError, warn
from wavefeed.loader.grouping import Grouping
from wavefeed.loader.weighting import Weighting
from wavefeed.sampling.blocks import ShardedUnits
from wavefeed.sampling.buckets import Block, Bucket, Neighbours, Shares, by_length, by_two_lengths
from wavefeed.sampling.groups import GroupedPlan
from wavefeed.sampling.lanes import DealtPlan, StripedPlan
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.packing import packed
from wavefeed.sampling.plan import Plan, Runs
from wavefeed.sampling.windows import Windows
from wavefeed.tasks.examples import Examples

_SIZES = ("batch_size", "batch_seconds", "batch_tokens", "quadratic_seconds", "bucket_run")
_WEIGHTING = ("weights", "temperature", "weigh_by", "shares_of", "oversample")
BATCH_OPTIONS = (*_SIZES, *_WEIGHTING)  # They may change in the middle of a pass.

_FEWEST_REMIXED_TRACKS = 4


@dataclass
class Planning:
    """The options that decide which examples make up a batch. `Loader` describes them.

    Attributes:
        longest_seconds: Stands in for the task's, to find out how other lengths would be batched.
    """

    task: Examples
    seed: int
    batch_size: int | None
    batch_seconds: float | None
    batch_tokens: int | None
    shuffle: bool | str
    drop_last: bool
    block_shards: int | None
    lanes: int | None
    weighting: Weighting
    grouping: Grouping
    quadratic_seconds: float | None = None
    bucket_run: int | None = None
    batches_per_epoch: int | None = None
    longest_seconds: Reals | None = None

    def __post_init__(self) -> None:
        self.seed = checks.seed(self.seed)
        self.drop_last = checks.flag("drop_last", self.drop_last)
        self.batch_size = checks.optional_whole("batch_size", self.batch_size)
        self.batch_seconds = checks.optional_number("batch_seconds", self.batch_seconds, 0)
        self.batch_tokens = checks.optional_whole("batch_tokens", self.batch_tokens)
        self.block_shards = checks.optional_whole("block_shards", self.block_shards)
        self.lanes = checks.optional_whole("lanes", self.lanes)
        self.quadratic_seconds = checks.optional_number("quadratic_seconds", self.quadratic_seconds, 1e-3)
        self.bucket_run = checks.optional_whole("bucket_run", self.bucket_run)
        self.bucket_run = None if self.bucket_run == 1 else self.bucket_run
        self.batches_per_epoch = checks.optional_whole("batches_per_epoch", self.batches_per_epoch)
        if self.quadratic_seconds and self.batch_seconds is None:
            raise OptionError("quadratic_seconds", "says what a clip costs of batch_seconds. Give that too.")
        if self.bucket_run and self.batch_seconds is None and self.batch_tokens is None:
            raise OptionError("bucket_run", "needs buckets by length. Give batch_seconds or batch_tokens.")
        if self.bucket_run and (self.lanes or self.grouping):
            raise OptionError("bucket_run", "does not go with lanes or group_by, which order the batches. Remove one.")
        if not isinstance(self.shuffle, bool | np.bool_) and self.shuffle != "shards":
            raise OptionError("shuffle", f'must be true, false or "shards", not {self.shuffle!r}.')
        self.shuffle = "shards" if self.shuffle == "shards" else bool(self.shuffle)
        if self.batch_size is None and self.batch_seconds is None and self.batch_tokens is None:
            raise WavefeedError("The loader needs batch_size, batch_seconds or batch_tokens.")
        for name in ("block_shards", "lanes"):
            if getattr(self, name) and self.shuffle != "shards":
                raise OptionError(name, 'goes with shuffle="shards". Set that too, or leave it out.')
        if (self.weighting or self.grouping) and not self.task._clips.names:
            raise WavefeedError(
                "Weights and groups rest on a corpus's columns, which a task of your own does not show."
            )
        self._digests: dict[str, str] = {}
        self.neighbours: list[Neighbours] = []  # For each bucket, unless clips may be drawn from anywhere.

    def fingerprint(self) -> dict[str, Any]:
        """After planning, since the order also rests on which clips share a weight or a shard."""
        always = ("seed", "batch_size", "batch_seconds", "shuffle", "drop_last")
        others = ("batch_tokens", "quadratic_seconds", "bucket_run", "block_shards", "lanes")
        optional = {name: getattr(self, name) for name in others}
        optional |= vars(self.weighting) | vars(self.grouping) | self._digests
        given = {name: value for name, value in optional.items() if value is not None}
        return {name: getattr(self, name) for name in always} | given

    def order_options(self) -> dict[str, Any]:
        """The same, less the limits on a batch. Those count only through the buckets that they lead to."""
        limits = ("batch_size", "batch_seconds", "batch_tokens", "quadratic_seconds", "token counts")
        return {name: value for name, value in self.fingerprint().items() if name not in limits}

    def unplanned(self) -> "Planning":
        """A copy without the arrays that planning has cached."""
        return replace(self)

    def with_batch_options(self, options: Mapping[str, Any]) -> "Planning":
        """An unplanned copy with these BATCH_OPTIONS, and without those that are missing."""
        weighting = Weighting(*map(options.get, _WEIGHTING))
        return replace(self, weighting=weighting, **{name: options.get(name) for name in _SIZES})  # type: ignore[arg-type]

    def plan(self) -> Plan:
        """For remixing, this also replaces `task` by a copy that holds an order for each stem."""
        units = None
        in_order = False
        multiple = self.task._rows_multiple
        if self.grouping:
            return self._grouped_plan()
        if self.weighting or self._is_local() or self.task._clip_rates() is not None:
            self.task = copy.copy(self.task)
            self.task._numbering, units = self.task._numbering.arranged(self._order)
            in_order = units is None
        blocks = self._blocks(units) if units else [self._buckets(Block())]
        count = len(self.task)
        self._note_neighbours(blocks)
        if self.lanes and self._is_local():
            kind = StripedPlan if in_order else DealtPlan
            plan: Plan = kind(blocks, count, seed=self.seed, drop_last=self.drop_last, lanes=self.lanes)
        else:
            runs = Runs(self.bucket_run or 1, across_passes=self.batches_per_epoch is not None)
            order = {"shuffle": bool(self.shuffle), "drop_last": self.drop_last, "in_order": in_order}
            plan = Plan(blocks, count, seed=self.seed, runs=runs, **order)
        if any(bucket.rows % multiple for bucket in plan.buckets):
            raise WavefeedError(f"The conditional targets take turns, so batch_size must be a multiple of {multiple}.")
        if plan.batches_per_pass == 0:
            remedy = "Make batches smaller, unset drop_last, or use each several times with oversample."
            raise WavefeedError(f"{count} examples fill no whole batch. {remedy}")
        return plan

    def most_batch_seconds(self) -> float:
        """Infinite for examples that have no duration."""
        try:
            return self.batch_seconds or (self.batch_size or 1) * float(self.task._longest_seconds().max())
        except WavefeedError:
            return np.inf

    def _grouped_plan(self) -> Plan:
        if self.shuffle == "shards" or self.batch_tokens:
            raise OptionError("group_by", 'takes clips from anywhere. Remove shuffle="shards" and batch_tokens.')
        if self.task._clip_rates() is not None:
            raise OptionError("group_by", 'takes clips of any rate. Give the task one, in place of rate="own".')
        if (units := self.task._numbering.arranged(self._order)[1]) is None:
            raise OptionError("group_by", "needs examples that each come from one clip, which mixtures do not.")
        rows = self.batch_size or math.inf
        if self._seconds is not None and self.batch_seconds is not None:
            rows = min(rows, self.batch_seconds / self._seconds.max() + 1e-9)
        groups, values = self.grouping.groups(self.task._clips, units, self._whole(units), int(rows))
        if (self.batch_size or 0) % groups.size:
            raise OptionError(f"batch_size={self.batch_size}", f"must be a multiple of group_size={groups.size}.")
        self._note("groups", values)
        options = {"shuffle": bool(self.shuffle), "drop_last": self.drop_last}
        plan = GroupedPlan(groups, units.windows, len(self.task), seed=self.seed, **options)
        self._note_neighbours([plan.buckets])
        return plan

    def _note_neighbours(self, blocks: list[list[Bucket]]) -> None:
        for buckets in blocks if self.weighting or self._is_local() else ():
            if units := [bucket.units for bucket in buckets if bucket.units is not None]:
                self.neighbours += [Neighbours(units)] * len(buckets)

    def _longest_seconds(self) -> Reals:
        return self.task._longest_seconds() if self.longest_seconds is None else self.longest_seconds

    def _is_local(self) -> bool:
        return self.shuffle == "shards" and self.task._numbering.reads_shards

    @functools.cached_property
    def _shares(self) -> Shares:
        assert self.batch_tokens is not None
        if (tokens := self.task._most_tokens()).max() > self.batch_tokens:
            raise WavefeedError(
                f"{self.task._numbering.describe(int(tokens.argmax()))}: has {tokens.max()} tokens, more than "
                f"batch_tokens={self.batch_tokens}. Raise that, or give the task max_tokens= to leave such clips out."
            )
        self._note("token counts", tokens)
        seconds = self._seconds
        if seconds is None:
            seconds = self._longest_seconds() if self.task._has_durations else np.ones(1)
        of_tokens = tokens / self.batch_tokens
        return Shares(np.maximum(of_tokens, seconds / (self.batch_seconds or np.inf)), tokens / seconds)

    @functools.cached_property
    def _seconds(self) -> Reals | None:
        if self.batch_seconds is None:
            return None
        seconds = self._longest_seconds()
        if self.quadratic_seconds:
            seconds = seconds + seconds**2 / self.quadratic_seconds
        if seconds.max() > self.batch_seconds:
            raise WavefeedError(
                f"{self.task._numbering.describe(int(seconds.argmax()))}: can take {seconds.max():.2f} s, more than "
                f"batch_seconds={self.batch_seconds:g}. Raise that, or give the task seconds= to crop long "
                "clips, or max_seconds= to leave them out."
            )
        return seconds

    def _buckets(self, block: Block, windows: Windows | None = None) -> list[Bucket]:
        if (clip_rates := self.task._clip_rates()) is None:
            return self._buckets_of_one_rate(block, windows)
        units = np.arange(len(clip_rates)) if block.units is None else block.units
        buckets = []
        for rate in np.unique(clip_rates[units]):
            here = clip_rates[units] == rate
            buckets += self._buckets_of_one_rate(
                Block(units[here], None if block.rates is None else block.rates[here]), windows
            )
        return buckets

    def _buckets_of_one_rate(self, block: Block, windows: Windows | None) -> list[Bucket]:
        rows = self.batch_size or len(self.task) * (self.weighting.oversample or 1)
        seconds = self._seconds
        if self.batch_tokens is not None:
            shares = self._shares
            if windows is not None and block.units is not None:  # Its units are clips, not examples.
                return [Bucket.of(block, windows, min(int(1 / shares.of_batch.max() + 1e-9), rows))]
            if self.task._packs_tokens() and block.rates is None:
                return packed(block.units, shares.of_batch, 1, self.batch_size)
            return by_two_lengths(block, shares, self.batch_size, self.drop_last, self.bucket_run or 1)
        if seconds is not None and self.batch_seconds is not None:
            if self.task._is_packed() and block.rates is None:
                return packed(block.units, seconds, self.batch_seconds, self.batch_size)
            if len(seconds) == len(self.task):
                return by_length(
                    block, seconds, self.batch_seconds, self.batch_size, self.drop_last, self.bucket_run or 1
                )
            rows = min(int(self.batch_seconds / seconds[0] + 1e-9), rows)
        return [Bucket(len(self.task), rows) if block.units is None else Bucket.of(block, windows, rows)]

    def _blocks(self, units: Units) -> list[list[Bucket]]:
        """The buckets of each block of shards. Every pass has the same blocks, or epochs would differ in length."""
        whole = self._whole(units)
        buckets = functools.partial(self._buckets, windows=units.windows)
        if not self._is_local():
            return [buckets(whole)]
        sharded = self._sharded(units, whole)
        block_shards, lanes = self.block_shards or sharded.usual_block_shards, self.lanes or 1
        if lanes > sharded.shard_count:
            raise OptionError(f"lanes={lanes}", f"is more than the corpus's {sharded.shard_count} shard(s). Lower it.")
        while True:
            blocks = list(map(buckets, sharded.blocks(block_shards)))
            if not self.drop_last or len(blocks) == lanes or all(block[0].size >= block[0].rows for block in blocks):
                return blocks
            block_shards *= 2  # A block without a whole batch would never be seen.

    def _order(self, units: Units) -> Order:
        assert units.windows is not None
        whole = self._whole(units)
        if not self._is_local():
            return Order(functools.partial(_unchanged, whole), units.windows, self.seed, units.pool)
        sharded = self._sharded(units, whole)
        blocks_of = functools.partial(sharded.blocks, self.block_shards or sharded.usual_block_shards)
        if units.remixed and not self.block_shards:
            tracks = len(units.windows.counts) / (count := len(blocks_of()))
            if count > 1 and tracks < _FEWEST_REMIXED_TRACKS:
                held = f"about {tracks:.0f} track(s) of {units.pool}"
                warn("A block of shards holds only %s to remix. Raise block_shards.", held)
        return Order(blocks_of, units.windows, self.seed, units.pool)

    def _whole(self, units: Units) -> Block:
        if not self.weighting:
            return Block(np.flatnonzero(units.windows.counts) if units.windows else None)
        groups, names, rates = self.weighting.rates(self.task._clips, units)
        if self.task._numbering.ignores_weights and not rates.all():
            raise OptionError("weights", "has a 0, but mixup would still mix those clips in. Filter them out instead.")
        self._note("weighted groups", groups, *names)
        return Block(kept := np.flatnonzero(rates), rates[kept])

    def _sharded(self, units: Units, whole: Block) -> ShardedUnits:
        shards = self.task._clips.shards()[slice(None) if units.shard_rows is None else units.shard_rows]
        self._note("shards", shards)
        return ShardedUnits(whole, shards, self.lanes or 1)

    def _note(self, name: str, numbers: Any, *labels: str) -> None:
        hashed = hashlib.blake2b(repr((self._digests.get(name), labels)).encode(), digest_size=8)
        hashed.update(np.ascontiguousarray(numbers, "<i4").data)
        self._digests[name] = hashed.hexdigest()


def _unchanged(whole: Block, key: int) -> list[Block]:
    return [whole]
