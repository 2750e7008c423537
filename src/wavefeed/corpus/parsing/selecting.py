"""Which rows `split=` takes, for layouts and packs alike. No clip is both trained on and held out."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags
from wavefeed.corpus.parsing.splits import ALL, HELD_OUT, chosen_splits, split_family
from wavefeed.errors import WavefeedError, argument, warn
from wavefeed.stores.tables.tables import unknown_split
from wavefeed.stores.tables.values import Values, coded, flags, grouped, texts

CONTAINER_PATH = r"(?i)\.(parquet|arrow|sdb|tar)(\?.*)?$"  # A file that holds many recordings.


def rows_in_splits(
    place: object,
    splits: Values,
    wanted: Sequence[str],
    paths: Callable[[], Values],
    parts: Callable[[Flags], list[Values]],
    may_be_empty: Collection[str] = (),
) -> Flags:
    """Given each row's split. `paths` gives its file, or null, and `parts` what tells rows of one file apart."""
    codes, written = coded(splits)
    names = [str(name) if name else None for name in written]
    chosen: set[str | None] = set()
    for split in wanted:
        found = chosen_splits(set(names), split)
        if not found and split not in may_be_empty:
            raise unknown_split(place, split, set(filter(None, names)))
        chosen.update(found)
    is_chosen = np.array([name in chosen for name in names], bool)[codes]
    families = np.array([split_family(name or "train") for name in names])
    is_training = is_chosen & (families == "train")[codes]
    is_held_out = np.isin(families, HELD_OUT)[codes]
    if ALL in wanted or not is_training.any() or not is_held_out.any():
        return is_chosen
    is_shared = is_training & _are_among(is_held_out, texts(paths()), parts)
    if not is_shared.any():
        return is_chosen
    if not (is_chosen & ~is_shared).any():
        remedy = f"Remove them from one, or use them on purpose with {argument('split', ALL)}."
        raise WavefeedError(f"{place}: every clip for training is in a held-out split too. {remedy}")
    warn("%s: %d clip(s) for training are in a held-out split too, and stay only there.", place, is_shared.sum())
    return np.asarray(is_chosen & ~is_shared)


def _are_among(others: Flags, paths: pa.ChunkedArray, parts: Callable[[Flags], list[Values]]) -> Flags:
    """Which rows are the same part of the same file as one of the `others`."""
    found = flags(pc.is_in(paths, paths.filter(others).drop_null().combine_chunks()))
    if not (found & ~others).any():
        return found
    found &= ~flags(pc.match_substring_regex(paths, CONTAINER_PATH))
    fields = [paths.filter(found), *map(texts, parts(found))]
    codes, _ = grouped(pc.binary_join_element_wise(*fields, "\n", null_handling="replace"))
    found[found] = np.isin(codes, codes[others[found]])
    return found
