"""The names by which a side table may know a corpus's rows."""

import functools
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES
from wavefeed.corpus.parsing.side_tables import SideTable
from wavefeed.corpus.parsing.walking import name_of
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.values import Values, listed

_SAMPLED_RECORDS = 10_000
_DEEPEST = 8


class ClipNames:
    """A row goes by its id, or else by the longest end of its path that a record has. Suffixes do not matter."""

    def __init__(self, ids: Sequence[str | None], paths: Sequence[str] = ()) -> None:
        self._ids, self._paths = list(map(_usual, ids)), list(map(_usual, paths))

    def __len__(self) -> int:
        return len(self._ids)

    @functools.cached_property
    def _last_parts(self) -> set[str]:
        return {name.rpartition("/")[2] for name in (*self._ids, *self._paths)}

    def names_a_clip(self, value: Any) -> bool:
        return isinstance(value, str | int) and _usual(value).rpartition("/")[2] in self._last_parts

    def named_count(self, values: Values) -> int:
        return len(set(filter(self.names_a_clip, listed(values[:: len(values) // _SAMPLED_RECORDS + 1]))))

    def best_key(self, columns: Mapping[str, Values]) -> str:
        """The column that names most clips."""
        return max(columns, key=lambda name: self.named_count(columns[name]))

    def places_in(self, table: SideTable, key: str) -> list[int | None]:
        """Each row's record."""
        keys = list(map(_usual, listed(table.columns[key])))
        records = dict[str, list[int]]()
        for place, name in enumerate(keys):
            records.setdefault(name, []).append(place)
        records.pop("", None)
        found = [next(filter(records.__contains__, self._names(row)), None) for row in range(len(self._ids))]
        if not any(found) and self._paths:  # The table's paths may start with folders that ours lack.
            records = {}
            for place, name in enumerate(keys):
                records.setdefault(name.rpartition("/")[2], []).append(place)
            found = [next(filter(records.__contains__, self._names(row)), None) for row in range(len(self._ids))]
        if not any(found) and found:
            raise WavefeedError(
                f"{table.origins[0]}: names no row. Its {key} is {keys[0]!r:.80}, and the rows' are such as "
                f"{self._ids[0]!r}. Say which column names them, or which both have, with on=."
            )
        self._refuse_ambiguity(table, records, found)
        return [records[name][0] if name else None for name in found]

    def _names(self, row: int) -> list[str]:
        parts = self._paths[row].split("/") if self._paths else []
        ends = ["/".join(parts[-count:]) for count in range(min(len(parts), _DEEPEST), 0, -1)]
        return [self._ids[row], *self._paths[row : row + 1], *ends]

    def _refuse_ambiguity(self, table: SideTable, records: dict[str, list[int]], found: list[str | None]) -> None:
        files: dict[str, str] = {}
        for row, name in enumerate(found):
            if name and len(records[name]) > 1:
                first, again = (table.origins[place] for place in records[name][:2])
                remedy = "Keep one record for each clip, or add labels in time with with_events."
                raise WavefeedError(f"{again}: names {name!r} again, after {first}. {remedy}")
            if name and name != self._ids[row] and files.setdefault(name, self._paths[row]) != self._paths[row]:
                raise WavefeedError(
                    f"{table.origins[records[name][0]]}: {name!r} may be {files[name]} or {self._paths[row]}. "
                    "Add the folder to its name, or filter the corpus first."
                )


def _usual(value: Any) -> str:
    """Spreadsheets drop spaces at the ends, and change odd ones."""
    name = "" if value is None else unicodedata.normalize("NFKC", str(value)).replace("\\", "/").strip()
    name = name.replace("/ ", "/")
    return (name_of(name) if name.lower().endswith(LISTED_SUFFIXES) else name).strip().removeprefix("./")
