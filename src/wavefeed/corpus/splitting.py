"""Dividing a corpus's rows into parts."""

from collections.abc import Mapping

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.corpus.recordings import merged, recording_groups, separate
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import key_of, permuted
from wavefeed.stores.clips import Clips


def assign_parts(
    clips: Clips, shares: Mapping[str, float], by: str | None, seed: int, whole_recordings: bool
) -> Integers:
    """Each row's part, by its place in `shares`. Every part with a share gets at least one group of rows."""
    if not isinstance(shares, Mapping):
        raise WavefeedError(f'Give the parts as a dict, such as {{"train": 0.9, "dev": 0.1}}, not {shares!r}.')
    weights = np.array([checks.number(f"The share of {name!r}", share, 0, 1) for name, share in shares.items()])
    if abs(weights.sum() - 1) > 1e-6:
        raise WavefeedError(f"The shares add up to {weights.sum():g}. Make them add up to 1.")
    groups = _groups(clips, by, whole_recordings)
    sizes = np.bincount(groups)
    parts = np.flatnonzero(weights)
    if len(sizes) < len(parts):
        raise _too_few_groups(clips, by, len(sizes), len(parts))
    order = permuted(key_of(checks.seed(seed), "split"), len(sizes), np.arange(len(sizes)))
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    part_of_group = np.empty(len(sizes), np.int64)
    first = 0
    for done, (part, share) in enumerate(zip(parts, np.cumsum(weights[parts]), strict=True), 1):
        end = min(max(int(middles.searchsorted(share * len(clips))), first + 1), len(sizes) - len(parts) + done)
        part_of_group[order[first:]] = part
        first = end
    return part_of_group[groups]


def _groups(clips: Clips, by: str | None, whole_recordings: bool) -> Integers:
    names = [str(by)] * (by is not None) + ["track"] * ("track" in clips.names)
    groups = merged(separate(len(clips)), (clips.column(name).codes()[0].astype(np.int64) for name in names))
    return recording_groups(clips, groups) if whole_recordings else groups


def _too_few_groups(clips: Clips, by: str | None, groups: int, parts: int) -> WavefeedError:
    cause = f"{parts} parts need more than {groups} {by or 'clip'} group(s)."
    if _groups(clips, by, whole_recordings=False).max(initial=-1) + 1 < parts:
        return WavefeedError(f"{cause} Ask for fewer.")
    return WavefeedError(
        f"{cause} Rows of one recording stay together, or held-out audio would be trained on. Add recordings, "
        "or pass whole_recordings=False if the parts may share them."
    )
