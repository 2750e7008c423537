"""The clips that a layout found, as columns. Layouts that yield a dict for each clip end up here too."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.corpus.parsing.layout import ROOT_SEARCHES, ROOT_VARIABLE, Row, Source, Window
from wavefeed.corpus.parsing.records import keys_of
from wavefeed.stores.tables.values import (
    WHITESPACE,
    Values,
    amended,
    by_chunk,
    concatenated,
    escaped,
    filled,
    flags,
    kept,
    listed,
    repeated,
    texts,
    typed,
)
from wavefeed.system.places import is_url

# As `Window`. A start of NaN means the whole file, which any end must then fit. An end of NaN is the file's own.
WINDOW = np.dtype([("start_seconds", "f8"), ("end_seconds", "f8"), ("rounded", "?"), ("in_samples", "?")])

NO_AUDIO = "none"  # The `_decoder` of a row that has no audio.

_NO_WINDOW = (math.nan, math.nan, False, False)
_HINTS = ("_content", "_decoder", "_any_suffix")
_NO_COLUMNS = ("id", "path", "_origin", "_window", *_HINTS)


@dataclass(frozen=True)
class Listing:
    """The clips of a corpus, before their files are looked at.

    Attributes:
        places: Each clip's `id` if it has one, its absolute `path`, and the `manifest` and `line` that named it.
        windows: Of type `WINDOW`.
        columns: What else the corpus's table is to hold.
        hints: The rows' `_content`, `_decoder` and `_any_suffix`, where any row has them.
    """

    places: pa.Table
    windows: NDArray[np.void]
    columns: dict[str, Values]
    hints: dict[str, Values]

    @classmethod
    def of_rows(cls, given: Iterable[Row]) -> "Listing":
        if isinstance(given, Listing):
            return given
        rows = list(given)
        names = keys_of(rows, "The manifest")
        origins = [row.get("_origin", (None, None)) for row in rows]
        places = {
            "id": texts([row.get("id") or None for row in rows]),
            "path": texts(_absolute(row["path"] for row in rows)),
            "manifest": texts([origin[0] for origin in origins]).dictionary_encode(),
            "line": typed([origin[1] for origin in origins]),
        }
        return cls(
            pa.table(places),
            np.array([tuple(row.get("_window") or _NO_WINDOW) for row in rows], WINDOW),
            {name: [row.get(name) for row in rows] for name in names if name not in _NO_COLUMNS},
            {name: [row.get(name) for row in rows] for name in _HINTS if name in names},
        )

    @classmethod
    def of_lines(
        cls, manifest: Path, lines: Integers, columns: dict[str, Values], windows: NDArray[np.void] | None = None
    ) -> "Listing":
        """`columns` holds the `path`, as `located` gives it, and any `id`."""
        ids = texts(columns.get("id", repeated(None, len(lines))))
        places = {
            "id": pc.if_else(is_empty, None, ids) if pc.any(is_empty := pc.equal(ids, "")).as_py() else ids,
            "path": columns["path"],
            "manifest": pa.DictionaryArray.from_arrays(np.zeros(len(lines), np.int32), [escaped(str(manifest))]),
            "line": lines,
        }
        others = {name: values for name, values in columns.items() if name not in _NO_COLUMNS and len(lines)}
        return cls(pa.table(places), no_windows(len(lines)) if windows is None else windows, others, {})

    @classmethod
    def joined(cls, parts: list["Listing"]) -> "Listing":
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else cls.of_rows([])
        counts = list(map(len, parts))
        places = pa.concat_tables((part.places for part in parts), promote_options="default")
        windows = np.concatenate([part.windows for part in parts])
        columns = _stacked([part.columns for part in parts], counts)
        return cls(places, windows, columns, _stacked([part.hints for part in parts], counts))

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Row]:
        """The same clips as rows."""
        columns = {name: listed(values) for name, values in (self.columns | self.hints).items()}
        for row, place in enumerate(self.places.to_pylist()):
            start, end, *kinds = self.windows[row].item()
            window = None if math.isnan(start) else Window(start, None if math.isnan(end) else end, *kinds)
            origin = {"_origin": (Path(place["manifest"]), place["line"])} if place["manifest"] else {}
            own = {name: values[row] for name, values in columns.items()}
            yield own | {"id": place["id"], "path": place["path"], "_window": window} | origin

    def kept(self, wanted: Flags) -> "Listing":
        if wanted.all():
            return self
        columns, hints = ({name: kept(each[name], wanted) for name in each} for each in (self.columns, self.hints))
        return Listing(self.places.filter(wanted), self.windows[wanted], columns, hints)


def no_windows(count: int) -> NDArray[np.void]:
    return np.full(count, np.array(_NO_WINDOW, WINDOW))


def absolute_place(path: Path) -> str:
    """As a listing holds it."""
    return escaped(_absolute([path])[0])


def located(source: Source, written: Values, folder: Path) -> pa.ChunkedArray:
    """`Source.locate` for a column, with absolute results."""
    if isinstance(written, list):
        return texts(_absolute(source.locate(str(path), folder) for path in written))
    paths = texts(written)
    if pc.any(pc.match_substring_regex(paths, rf"^[.{WHITESPACE}]|\\|[{WHITESPACE}]$")).as_py():
        paths = by_chunk(lambda some: pc.replace_substring(pc.utf8_trim(some, WHITESPACE), "\\", "/"), paths)
    if pc.any(pc.match_substring_regex(paths, "^[~${]")).as_py():
        paths = pc.replace_substring_regex(paths, ROOT_VARIABLE, "")
        paths = pc.replace_substring_regex(paths, "^~/", f"{Path.home()}/")
    is_absolute = flags(pc.starts_with(paths, "/"))
    # The first relative paths decide where the others start. pathlib tidies those with a `.` or an empty part.
    odd = flags(pc.match_substring_regex(paths, r"//|/\./|^\.?$|/\.?$"))
    odd[np.flatnonzero(~is_absolute)[:ROOT_SEARCHES]] = True
    tidied = listed(located(source, paths.filter(odd).to_pylist(), folder))
    root = escaped(_absolute([source.root_of(folder)])[0].removesuffix("/.").rstrip("/") + "/")

    def from_root(some: pa.ChunkedArray) -> pa.ChunkedArray:
        if pc.any(is_dotted := pc.starts_with(some, "./")).as_py():
            some = pc.if_else(is_dotted, pc.utf8_slice_codeunits(some, 2), some)
        return pc.binary_join_element_wise(pc.if_else(pc.starts_with(some, "/"), "", root), some, "")

    return amended(paths if is_absolute.all() else by_chunk(from_root, paths), odd, tidied)


def without_suffixes(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """As `os.path.splitext`."""
    usual = os.path.splitext(paths[0].as_py())[1] if len(paths) else ""  # noqa: PTH122
    if usual and pc.all(pc.ends_with(paths, usual)).as_py():
        stems = pc.binary_slice(paths.cast(pa.binary()), 0, -len(usual.encode())).cast(pa.string())
        odd = flags(pc.ends_with(stems, "/")) | flags(pc.ends_with(stems, ".")) | ~filled(stems)
    else:
        stems = pc.list_element(pc.split_pattern(paths, ".", max_splits=1, reverse=True), 0)
        odd = ~flags(pc.match_substring_regex(paths, r"[^./]\.[^./]*$"))
    return amended(stems, odd, [os.path.splitext(path)[0] for path in paths.filter(odd).to_pylist()])  # noqa: PTH122


def _stacked(parts: list[dict[str, Values]], counts: list[int]) -> dict[str, Values]:
    """A part that lacks a column gets nulls."""
    names = dict.fromkeys(name for part in parts for name in part)
    nulls = [repeated(None, count) for count in counts]
    return {
        name: concatenated([part.get(name, empty) for part, empty in zip(parts, nulls, strict=True)]) for name in names
    }


def _absolute(paths: Iterable[object]) -> list[str]:
    here = os.getcwd().rstrip("/")  # noqa: PTH109  # Plain text is several times quicker than pathlib.
    return [path if path.startswith("/") or is_url(path) else f"{here}/{path}" for path in map(str, paths)]
