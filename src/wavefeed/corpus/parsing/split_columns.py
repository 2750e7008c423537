"""A listing's column of splits, and finding one under another name."""

import re
from dataclasses import replace

from wavefeed.corpus.parsing import splits
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.stores.tables.values import Values, coded, filled, listed, texts

_COLUMNS = re.compile(r"(?:\w+_)?(?:splits?|subset|set|partition|part|usage|mode|fold|dataset|phase|stage)(?:_\w+)?")
_FLAG = re.compile(r"(?:(?:is|in|for)_)?(train(?:ing)?|test(?:ing)?|dev|val|validation|eval|holdout)|is_(valid)")
_FLAG_VALUES = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
CLASS_COLUMNS = ("label", "class", "category", "word", "text")


def with_column_of_splits(source: Source, listing: Listing) -> Listing:
    """From a column such as `subset` or `is_test`, which stays."""
    for name, values in () if has_splits(listing) else listing.columns.items():
        if name == "train" and _has_tags_as_flags(listing):
            continue
        if _FLAG.fullmatch(name) or _COLUMNS.fullmatch(name) or _starts_with_a_split(name, values):
            codes, written = coded(texts(values))
            names = _splits_in_column(name, [value or "" for value in written])
            if 2 * sum(map(bool, names)) >= max(sum(map(bool, written)), 1):
                source.read_as["split"] = name
                return with_splits(listing, texts([a or b for a, b in zip(names, written, strict=True)]).take(codes))
    return listing


def has_splits(listing: Listing) -> bool:
    return bool(filled(listing.columns.get("split", [])).any())


def families_of(names: Values) -> set[str]:
    distinct = set(names) if isinstance(names, list) else names.unique().to_pylist()
    return {splits.split_family(str(name or "train")) for name in distinct}


def with_splits(listing: Listing, names: Values) -> Listing:
    return replace(listing, columns=listing.columns | {"split": names})


def _has_tags_as_flags(listing: Listing) -> bool:
    """Beside columns `car` and `bus` of 0 and 1, a column `train` is a tag too."""
    firsts = (
        str(first)
        for name, values in listing.columns.items()
        if not _FLAG.fullmatch(name)
        for first in listed(values[:1])
    )
    return sum(first.lower() in _FLAG_VALUES for first in firsts) > 1


def _starts_with_a_split(column: str, values: Values) -> bool:
    """A quick test, which spares us reading all of every column."""
    first = listed(values[:1])
    return column not in CLASS_COLUMNS and any(isinstance(each, str) and splits.is_bare(each) for each in first)


def _splits_in_column(column: str, values: list[str]) -> list[str | None]:
    """The split that each of a column's distinct values stands for, if any."""
    if flag := _FLAG.fullmatch(column):
        own = flag[1] or flag[2]
        names = {True: own, False: "test" if splits.split_family(own) == "train" else "train"}
        is_flag = all(value.lower() in _FLAG_VALUES for value in values if value)
        return [names[_FLAG_VALUES[value.lower()]] if is_flag and value else None for value in values]
    families = families_of(list(filter(None, values)))
    # Without a training set, `cv` is rather Common Voice.
    found = [value if splits.family_in(value, abbreviated="train" in families) else None for value in values]
    holds_only_splits = "train" in families and len(families) > 1 and all(map(splits.is_bare, filter(None, values)))
    return found if _COLUMNS.fullmatch(column) or holds_only_splits else [None] * len(values)
