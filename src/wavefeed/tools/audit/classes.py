"""The classes of a corpus, and faults among them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from wavefeed.stores.tables.events import event_columns
from wavefeed.stores.tables.tags import is_list

_COLUMNS = (
    *("label", "labels", "class", "classes", "category", "tag", "tags", "positive_labels"),
    *("genre", "emotion", "instrument", "language", "scene_label", "event_label", "intent", "keyword", "word"),
)


def classes_by_column(table: pa.Table) -> dict[str, list[tuple[str, ...]]]:
    """For each column of classes or tags, each row's."""
    names = [name for name in _COLUMNS if name in table.column_names and name not in event_columns(table)]
    plain = [name for name in names if is_list(table[name].type) or not pa.types.is_nested(table[name].type)]
    return {name: list(map(_as_tags, table[name].to_pylist())) for name in plain}


def class_counts(table: pa.Table) -> dict[str, dict[str, int]]:
    found = classes_by_column(table).items()
    return {name: dict(Counter(tag for tags in rows for tag in tags).most_common()) for name, rows in found}


def faults_of_classes(
    name: str, rows: list[tuple[str, ...]], splits: list[str | None]
) -> Iterator[tuple[str, int, str]]:
    """Each warning's kind, the first row that has it, and its cause."""
    counts = Counter[str]()
    firsts = dict[str, int]()
    homes = dict[str, set[str]]()
    for row, (tags, split) in enumerate(zip(rows, splits, strict=True)):
        for tag in tags:
            counts[tag] += 1
            firsts.setdefault(tag, row)
            homes.setdefault(tag, set()).add(split or "train")
    usual: dict[str, str] = {}
    is_divided = len(set().union(*homes.values())) > 1
    is_shared = any(len(each) > 1 for each in homes.values())  # If none is, as with speakers, that is on purpose.
    for tag, count in counts.most_common():
        if (other := usual.setdefault("".join(tag.casefold().split()), tag)) != tag:
            cause = f"has the {name} {tag!r} ({count:,} clips), but {counts[other]:,} have {other!r}. Spell them alike."
            yield "label_spelling", firsts[tag], cause
        elif is_divided and is_shared and len(homes[tag]) == 1:
            cause = f"has the {name} {tag!r}, whose {count:,} clip(s) are all in {min(homes[tag])}."
            yield "class_in_one_split", firsts[tag], cause


def _as_tags(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list) else [value]
    return tuple(sorted({str(each) for each in values if each not in (None, "")}))
