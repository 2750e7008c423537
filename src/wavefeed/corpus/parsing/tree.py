"""Which folders of a corpus are its splits. A name alone cannot tell, since `train` may be a class beside `car`."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from wavefeed.corpus.parsing.splits import BY_PATH, are_plain_splits, family_in, split_family, split_names

_DEEPEST = 64

_Node = dict[str, "_Node"]


class FolderPlace(NamedTuple):
    """A folder's split, and the folders that lead to it less those that name splits."""

    split: str | None
    folders: tuple[str, ...]

    def columns(self) -> dict[str, str]:
        return {"split": self.split} if self.split else {}


class Tree:
    """The `FolderPlace` of each folder, by its path.

    Attributes:
        doubts: Folders whose names may mark splits, and that were taken for plain ones.
    """

    def __init__(self, folders: Iterable[str], wanted: Collection[str], split_from: tuple[str, ...]) -> None:
        """`folders` are those that hold clips, as paths within the corpus. `wanted` is the user's `split=`."""
        self.doubts: list[str] = []
        self._wanted, self._split_from = wanted, split_from
        self._places: dict[str, FolderPlace] = {}
        root: _Node = {}
        for folder in set(folders):
            node = root
            for name in filter(None, folder.split("/", _DEEPEST)):
                node = node.setdefault(name, {})
        self._visit("", root, FolderPlace(None, ()), is_settled=not split_from)

    def __getitem__(self, folder: str) -> FolderPlace:
        return self._places[folder]

    def _visit(self, path: str, node: _Node, place: FolderPlace, *, is_settled: bool) -> None:
        self._places[path] = place
        splits = {} if is_settled else self._splits(path, node, place.split)
        for name, inner in node.items():
            split = name if name in self._wanted and name in splits else splits.get(name)
            own = FolderPlace(split, place.folders) if split else FolderPlace(place.split, (*place.folders, name))
            is_held_out = len(node) > 1 and split_family(split or "") in ("test", "eval")
            self._visit(f"{path}/{name}" if path else name, inner, own, is_settled=is_settled or is_held_out)

    def _splits(self, path: str, node: _Node, outer: str | None) -> dict[str, str]:
        marked = sorted(name for name in node if family_in(name, abbreviated=True))
        is_spelt = any(map(family_in, marked))
        # Within a split, only a further division counts, as DCASE's `dev_data` has a `train` and a `test`.
        if len(set(map(split_family, marked))) < 2 and (outer or not is_spelt):
            return {}
        if not is_spelt and all(node[name] and are_plain_splits(node[name]) for name in marked):
            return {}  # In `tr/train` and `et/train`, the outer folders are languages.
        if are_plain_splits(node) or (self._split_from == BY_PATH and len(node) > 1):
            return split_names(marked)
        if len(node) > 1:
            self.doubts.append(f"{path}/{marked[0]}".lstrip("/"))
        return {}
