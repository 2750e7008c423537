"""Which folders of a corpus are its splits. A name alone cannot tell, since `train` may be a class beside `car`."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from wavefeed.corpus.parsing.splits import (
    ALL,
    ends_as_held_out,
    family_in,
    is_bare,
    split_family,
    split_names,
    splits_among,
)

_DEEPEST = 64

_Node = dict[str, "_Node"]


class Place(NamedTuple):
    """A folder's split, and the folders that lead to it less those that name splits."""

    split: str | None
    folders: tuple[str, ...]

    def columns(self) -> dict[str, str]:
        return {"split": self.split} if self.split else {}


class Tree:
    """The `Place` of each folder, by its path.

    Attributes:
        classes: Folders with a split's name that were taken for classes.
    """

    def __init__(self, folders: Iterable[str], wanted: Collection[str]) -> None:
        """`folders` are those that hold clips, as paths within the corpus. `wanted` is the user's `split=`."""
        self.classes: list[str] = []
        self._wanted = wanted
        self._is_asked = bool(wanted) and ALL not in wanted
        self._places: dict[str, Place] = {}
        root: _Node = {}
        for folder in set(folders):
            node = root
            for name in filter(None, folder.split("/", _DEEPEST)):
                node = node.setdefault(name, {})
        self._visit("", root, Place(None, ()), is_settled=False)

    def __getitem__(self, folder: str) -> Place:
        return self._places[folder]

    def _visit(self, path: str, node: _Node, place: Place, *, is_settled: bool) -> None:
        self._places[path] = place
        splits = {} if is_settled or not node else self._splits(path, node, place.split)
        for name, inner in node.items():
            split = name if name in self._wanted and name in splits else splits.get(name)
            is_plain = split is None or (split == name and not splits_among([name], is_asked=True))
            own = Place(split or place.split, (*place.folders, name) if is_plain else place.folders)
            is_held_out = len(node) > 1 and split_family(split or "") in ("test", "eval")
            self._visit(f"{path}/{name}" if path else name, inner, own, is_settled=is_settled or is_held_out)

    def _splits(self, path: str, node: _Node, outer: str | None) -> dict[str, str]:
        marked = splits_among(node, is_asked=self._is_asked and not outer and not splits_among(node) and _is_last(node))
        if not any(map(family_in, marked)) and all(splits_among(node[name]) for name in marked):
            marked = []  # In `tr/train` and `et/train`, the outer folders are languages.
        families, others = set(map(split_family, marked)), [name for name in node if name not in marked]
        if outer:  # DCASE's `dev_data` has a `train` and a `test` of its own.
            return split_names(marked) if len(families) > 1 and len(marked) > len(others) else {}
        if not marked and len(node) > 1:
            self.classes += [f"{path}/{name}".lstrip("/") for name in sorted(node) if ends_as_held_out(name)]
        if len(marked) == 1 and is_bare(marked[0]) and len(others) > 1 and not self._is_asked:
            if _depth(node[marked[0]]) in {_depth(node[name]) for name in others}:
                self.classes.append(f"{path}/{marked[0]}".lstrip("/"))
                return {}
        elif families == {"train"} and len(others) == 1:  # Whatever it is called, it may be held out.
            return split_names(marked) | {others[0]: others[0]}
        return split_names(marked)


def _depth(node: _Node) -> int:
    return 1 + max(map(_depth, node.values()), default=0)


def _is_last(node: _Node) -> bool:
    """Whether no folder below has surer splits."""
    return not any(splits_among(inner) or not _is_last(inner) for inner in node.values())
