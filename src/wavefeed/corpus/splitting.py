"""Dividing a corpus's rows into parts."""

from collections.abc import Mapping

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import key_of, permuted
from wavefeed.stores.clips import Clips


def assign_parts(clips: Clips, shares: Mapping[str, float], by: str | None, seed: int) -> Integers:
    """Each row's part, by its place in `shares`. Every part with a share gets at least one group of rows."""
    if not isinstance(shares, Mapping):
        raise WavefeedError(f'Give the parts as a dict, such as {{"train": 0.9, "dev": 0.1}}, not {shares!r}.')
    weights = np.array([checks.number(f"The share of {name!r}", share, 0, 1) for name, share in shares.items()])
    if abs(weights.sum() - 1) > 1e-6:
        raise WavefeedError(f"The shares add up to {weights.sum():g}. Make them add up to 1.")
    groups = _groups(clips, [by] * (by is not None) + ["track"] * ("track" in clips.names))
    sizes = np.bincount(groups)
    parts = np.flatnonzero(weights)
    if len(sizes) < len(parts):
        raise WavefeedError(f"{len(parts)} parts need more than {len(sizes)} {by or 'clip'} group(s). Ask for fewer.")
    order = permuted(key_of(checks.seed(seed), "split"), len(sizes), np.arange(len(sizes)))
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    part_of_group = np.empty(len(sizes), np.int64)
    first = 0
    for done, (part, share) in enumerate(zip(parts, np.cumsum(weights[parts]), strict=True), 1):
        end = min(max(int(middles.searchsorted(share * len(clips))), first + 1), len(sizes) - len(parts) + done)
        part_of_group[order[first:]] = part
        first = end
    return part_of_group[groups]


def _groups(clips: Clips, names: list[str | None]) -> Integers:
    """A number for each row, shared by rows that are linked through equal values in any of the named columns."""
    labels = np.arange(len(clips))
    codes = [clips.column(str(name)).codes()[0] for name in names]
    while True:
        before = labels.copy()
        for code in codes:
            known = code >= 0
            lowest = np.full(len(clips), len(clips))
            np.minimum.at(lowest, code[known], labels[known])
            labels[known] = lowest[code[known]]
        if np.array_equal(before, labels):
            return np.asarray(np.unique(labels, return_inverse=True)[1], np.int64)
