"""How often each example comes up in a pass: by weights, by temperature or by oversampling."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.errors import OptionError, WavefeedError, suggestion
from wavefeed.sampling.order import Units
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.tags import Tags, is_list

_SHARED = ("examples", "seconds")


@dataclass
class Weighting:
    """`Loader` describes these options."""

    weights: Any
    temperature: float | None
    weigh_by: str | None
    shares_of: str | None
    oversample: int | None

    def __post_init__(self) -> None:
        self.temperature = checks.optional_number("temperature", self.temperature, 0.1)
        self.oversample = checks.optional_whole("oversample", self.oversample)
        if self.weights is not None and self.temperature is not None:
            raise OptionError("weights", "and temperature both set the shares. Give one of them.")
        if self.shares_of is not None and checks.choice("shares_of", self.shares_of, _SHARED) == "examples":
            self.shares_of = None  # States from before there was a choice have none.
        for name in ("weigh_by", "shares_of"):
            if getattr(self, name) is not None and not self._mixes_groups:
                raise OptionError(name, "is for the groups that weights or temperature mix. Give one of those too.")
        if self.weights is not None and not isinstance(self.weights, str):
            self.weights = _checked_weights(self.weights, self.weigh_by)

    def __bool__(self) -> bool:
        return any(each is not None for each in (self.weights, self.temperature, self.oversample))

    def rates(self, clips: Clips, units: Units) -> tuple[Any, list[str], Reals]:
        """Each unit's group, the groups' names, and how often each unit's examples come up in a pass."""
        if self.oversample and units.pool:
            raise OptionError("oversample", "is not for mixtures. For more of them, lower the task's hop_seconds.")
        rows = np.arange(len(clips)) if units.rows is None else units.rows
        examples = units.windows.counts if units.windows else np.ones(len(rows), np.int64)
        if self._mixes_groups:
            groups, names, rates = self._of_groups(clips, units, rows, examples)
        else:
            rates = np.ones(len(rows)) if self.weights is None else self._of_column(clips, rows, examples)
            groups = rates.astype(np.float32).view(np.int32)
            names = []
        return groups, names, np.asarray(rates * (examples > 0) * (self.oversample or 1))

    @property
    def _mixes_groups(self) -> bool:
        return self.temperature is not None or not isinstance(self.weights, str | None)

    def _of_column(self, clips: Clips, rows: Integers, examples: Integers) -> Reals:
        column = clips.column(self.weights)
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            raise OptionError("weights", f"names a column of {column.type}. Give one of numbers, or use weigh_by.")
        values = np.asarray(column.numpy(), float)[rows]
        if not (is_weight := np.isfinite(values) & (values >= 0)).all():
            raise clips.lacking(rows[is_weight.argmin()], f"{self.weights} that is a number from 0 up")
        if not (values * examples).any():
            raise WavefeedError("At least one weight must be above 0.")
        values = values / values.max()
        return _rounded(values * examples[values > 0].sum() / (values * examples).sum())

    def _of_groups(
        self, clips: Clips, units: Units, rows: Integers, examples: Integers
    ) -> tuple[Any, list[str], Reals]:
        tags = self._groups(clips)
        groups = tags.codes
        names = list(map(str, tags.values))
        is_single = len(tags.codes) == len(tags.counts)
        amounts: Any = examples
        if self.shares_of == "seconds":
            amounts = _seconds(clips)[rows] * (examples > 0)
        if is_single:
            groups = groups[rows]
            sizes = np.bincount(groups, amounts, len(names))
        else:  # A clip with k tags counts as 1/k of a clip for each.
            by_clip = np.bincount(rows, amounts, len(tags.counts))
            sizes = np.bincount(groups, (by_clip / tags.counts)[tags.rows], len(names))
        if self.temperature is not None:
            shares = (sizes / sizes.max()) ** (1 / self.temperature)
        else:
            shares = self._shares(names)
            if not units.pool and len(empty := np.flatnonzero((shares > 0) & (sizes == 0))):
                raise WavefeedError(
                    f"{names[empty[0]]} has a weight but no examples. Check the task's limits, or make it 0."
                )
        shares = shares * (sizes > 0)
        if not shares.any():
            raise WavefeedError("All corpora of a stem have the weight 0. Raise one.")
        rates = (shares / shares.sum() * sizes[shares > 0].sum() / np.where(sizes > 0, sizes, 1))[groups]
        if not is_single:
            rates = _rounded(np.bincount(tags.rows, rates) / tags.counts)[rows]
        return groups, names, rates

    def _groups(self, clips: Clips) -> Tags:
        if self.weigh_by is None:
            count = max(clips.members) + 1
            if count == 1:
                raise WavefeedError("There is one corpus to mix. Give the task a list, or name a column as weigh_by.")
            codes = clips.by_store(clips.members, np.int32)
            names = [f"Corpus {number + 1}" for number in range(count)]
        elif is_list((column := clips.column(self.weigh_by)).type):
            tags = Tags.of(column)
            if len(lacking := np.r_[np.flatnonzero(tags.counts == 0), tags.rows[tags.codes < 0]]):
                raise clips.lacking(lacking[0], self.weigh_by)
            return tags
        else:
            codes, names = clips.codes(self.weigh_by)
        return Tags(np.broadcast_to(1, len(codes)), codes, names)

    def _shares(self, names: list[str]) -> Reals:
        if isinstance(self.weights, list):
            if len(self.weights) != len(names):
                raise WavefeedError(f"Got {len(self.weights)} weights for {len(names)} corpora. Give one each.")
            return np.array(self.weights)
        if unknown := [name for name in self.weights.keys() - set(names) if self.weights[name]]:
            name = min(unknown)
            raise OptionError(
                "weights", f"names {name!r}, which no clip has as {self.weigh_by}. {suggestion(name, names)}"
            )
        if lacking := set(names) - self.weights.keys():
            raise OptionError("weights", f"lacks the {self.weigh_by} {min(lacking)!r}. Add it; 0 leaves it out.")
        return np.array([self.weights[name] for name in names])


def _seconds(clips: Clips) -> Reals:
    if not (rates := clips.integers("rate")).all():
        raise OptionError('shares_of="seconds"', "needs a corpus of audio. Leave it out.")
    return clips.integers("frames") / rates


def _rounded(rates: Reals) -> Reals:
    """Within 1 %. Each distinct rate costs time in every batch, and tags combine in countless ways."""
    fractions, exponents = np.frexp(rates)
    return np.asarray(np.ldexp(np.rint(fractions * 128) / 128, exponents))


def _checked_weights(weights: Any, weigh_by: str | None) -> list[float] | dict[str, float]:
    if not isinstance(weights, list | tuple | np.ndarray if weigh_by is None else Mapping):
        raise OptionError(
            "weights", f"must be a list with one for each corpus, a column, or with weigh_by a dict, not {weights!r}."
        )
    listed = weights.values() if isinstance(weights, Mapping) else weights
    values = [checks.number("A weight", each, 0) for each in listed]
    if not 0 < sum(values) < math.inf:
        raise WavefeedError("At least one weight must be above 0.")
    return values if weigh_by is None else dict(zip(map(str, weights), values, strict=True))
