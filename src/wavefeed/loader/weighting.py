"""Mixing corpora, or the values of a column, by weight or by temperature."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.errors import OptionError, WavefeedError, suggestion
from wavefeed.sampling.order import Units
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.tags import Tags, is_list


@dataclass
class Weighting:
    """`Loader` describes these options."""

    weights: Any
    temperature: float | None
    weigh_by: str | None

    def __post_init__(self) -> None:
        self.temperature = checks.optional_number("temperature", self.temperature, 0.1)
        if self.weights is not None and self.temperature is not None:
            raise OptionError("weights", "and temperature both set the shares. Give one of them.")
        if self.weigh_by is not None and not self:
            raise OptionError("weigh_by", "names the groups that weights or temperature mix. Give one of those too.")
        if self.weights is not None:
            self.weights = _checked_weights(self.weights, self.weigh_by)

    def __bool__(self) -> bool:
        return self.weights is not None or self.temperature is not None

    def rates(self, clips: Clips, units: Units) -> tuple[Any, list[str], Reals]:
        """Each unit's group, the groups' names, and how often each unit's examples come up in a pass."""
        tags = self._groups(clips)
        groups, names, is_single = tags.codes, list(map(str, tags.values)), len(tags.codes) == len(tags.counts)
        examples = units.windows.counts if units.windows else None
        if is_single:
            groups = groups if units.rows is None else groups[units.rows]
            counts = np.bincount(groups, examples, len(names))
        else:  # A clip with k tags counts as 1/k of a clip for each.
            by_clip = np.bincount(
                np.arange(len(tags.counts)) if units.rows is None else units.rows, examples, len(tags.counts)
            )
            counts = np.bincount(groups, (by_clip / tags.counts)[tags.rows], len(names))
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
        rates = (shares / shares.sum() * counts[shares > 0].sum() / np.where(counts > 0, counts, 1))[groups]
        if not is_single:
            rates = _rounded(np.bincount(tags.rows, rates) / tags.counts)[
                slice(None) if units.rows is None else units.rows
            ]
        return groups, names, np.asarray(rates * (1 if examples is None else examples > 0))

    def _groups(self, clips: Clips) -> Tags:
        if self.weigh_by is None:
            count = max(clips.members) + 1
            if count == 1:
                raise WavefeedError("There is one corpus to mix. Give the task a list, or name a column as weigh_by.")
            codes, names = clips.by_store(clips.members, np.int32), [f"Corpus {number + 1}" for number in range(count)]
        elif is_list((column := clips.column(self.weigh_by)).type):
            tags = Tags.of(column)
            if len(lacking := np.r_[np.flatnonzero(tags.counts == 0), tags.rows[tags.codes < 0]]):
                raise _lacking(clips, lacking[0], self.weigh_by)
            return tags
        else:
            codes, names = codes_of(clips, self.weigh_by)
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


def codes_of(clips: Clips, name: str) -> tuple[Any, list[Any]]:
    """For each clip a number that stands for its value in a column, and the values."""
    if (row := clips.column(name).first_missing()) is not None:
        raise _lacking(clips, row, name)
    return clips.column(name).codes()


def _lacking(clips: Clips, row: int, name: str) -> WavefeedError:
    return WavefeedError(f"Clip {clips.column('id')[row]} has no {name}. Add that value, or filter the clip out.")


def _rounded(rates: Reals) -> Reals:
    """Within 1 %. Each distinct rate costs time in every batch, and tags combine in countless ways."""
    fractions, exponents = np.frexp(rates)
    return np.asarray(np.ldexp(np.rint(fractions * 128) / 128, exponents))


def _checked_weights(weights: Any, weigh_by: str | None) -> list[float] | dict[str, float]:
    if not isinstance(weights, list | tuple | np.ndarray if weigh_by is None else Mapping):
        raise OptionError(
            "weights", f"must be a list with one for each corpus, or with weigh_by a dict, not {weights!r}."
        )
    listed = weights.values() if isinstance(weights, Mapping) else weights
    values = [checks.number("A weight", each, 0) for each in listed]
    if not 0 < sum(values) < math.inf:
        raise WavefeedError("At least one weight must be above 0.")
    return values if weigh_by is None else dict(zip(map(str, weights), values, strict=True))
