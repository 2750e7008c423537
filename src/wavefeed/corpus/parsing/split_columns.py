"""A listing's column of splits, and other columns that may hold them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from wavefeed.corpus.parsing import splits
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.stores.tables.values import Values, coded, listed, texts

_SPLIT_COLUMN = re.compile(r"(?:^|_)(?:splits?|subset|set|partition|part|usage|mode|fold|dataset|phase|stage)(?:_|$)")
_FLAG_VALUES = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_OTHER_COLUMNS = ("split", "source_split", "label", "class", "category", "word", "text", "speaker")


def families_of(names: Values) -> set[str]:
    distinct = set(names) if isinstance(names, list) else names.unique().to_pylist()
    return {splits.split_family(str(name or "train")) for name in distinct}


def with_splits(listing: Listing, names: Values) -> Listing:
    return replace(listing, columns=listing.columns | {"split": names})


def splits_in_column(name: str, values: Values) -> Values:
    """Its values, or what they stand for in a flag such as `is_test`."""
    codes, written = coded(texts(values))
    own = splits.family_in(name)
    if not own or not all(value.lower() in _FLAG_VALUES for value in written if value):
        return texts(values)
    other = "test" if own == "train" else "train"
    return texts([value and (own if _FLAG_VALUES[value.lower()] else other) for value in written]).take(codes)


def doubtful_column(columns: Mapping[str, Values]) -> str | None:
    """One that tells held-out rows from others, if it is read as splits."""
    for name, values in columns.items():
        starts_with_a_split = any(isinstance(each, str) and splits.is_bare(each) for each in listed(values[:1]))
        if name in _OTHER_COLUMNS or not (starts_with_a_split or splits.family_in(name) or _SPLIT_COLUMN.search(name)):
            continue
        names = set(filter(None, coded(splits_in_column(name, values))[1]))
        # Without a training set, `cv` is rather Common Voice.
        families = {splits.family_in(each, abbreviated="train" in families_of(list(names))) for each in names}
        is_plain = _SPLIT_COLUMN.search(name) or None not in families
        if is_plain and len(families) > 1 and not families.isdisjoint(splits.HELD_OUT):
            return name
    return None
