"""Stems, and the tracks that they belong to."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.errors import OptionError, WavefeedError, argument, suggestion
from wavefeed.tables.tables import column, integers

StemChoice = str | Sequence[str] | Mapping[str, str | Sequence[str] | None]

MIXTURE_NAMES = ("mixture", "mix", "noisy", "mix_both", "mix_clean")
ACCOMPANIMENT_NAMES = ("accompaniment", "no_vocals", "instrumental")
ACCOMPANIMENT_PARTS = ("drums", "bass", "other")


def named_stems(choice: StemChoice) -> dict[str, list[str]]:
    """Each stem, with the stored ones that add up to it."""
    names: Any = [choice] if isinstance(choice, str) else choice
    if isinstance(names, list | tuple | Mapping) and names and all(isinstance(name, str) for name in names):
        given: Any = names if isinstance(names, Mapping) else dict.fromkeys(names)
        stems = {name: [parts or name] if isinstance(parts, str | None) else parts for name, parts in given.items()}
        if len(stems) == len(names) and all(_distinct_names(parts) for parts in stems.values()):
            return {name: list(parts) for name, parts in stems.items()}
    example = '{"backing": ["drums", "bass"]}'
    raise OptionError("stems", f"must be a list of different names, or a dict such as {example}, not {choice!r}.")


def _distinct_names(parts: Any) -> bool:
    is_list = isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts)
    return is_list and 0 < len(parts) == len(set(parts))


def stems_in(table: pa.Table) -> list[str]:
    if "stem" not in table.column_names or len(table) == 0:
        raise WavefeedError(
            f"{table['path'][0] if len(table) else 'The corpus is empty'}: no stems were found. Open a folder for each "
            f"track with {argument('layout', 'tracks')}, or for each stem with {argument('layout', 'stem_folders')}."
        )
    return list(column(table, "stem").drop_null().unique().to_pylist())


def stored_parts(parts: list[str], stored: Collection[str]) -> list[str]:
    """The names in the corpus for these parts. MUSDB18 does not store its accompaniment."""
    others = [name for name in ACCOMPANIMENT_NAMES if name in stored][:1]
    if not others and set(stored) - {"vocals", *MIXTURE_NAMES} == set(ACCOMPANIMENT_PARTS):
        others = list(ACCOMPANIMENT_PARTS)
    stand_ins = {name: others for name in ACCOMPANIMENT_NAMES if others and name not in stored}
    parts = [name for part in parts for name in stand_ins.get(part, [part])]
    if parts == ["mixture"]:
        parts = [name for name in MIXTURE_NAMES if name in stored][:1] or parts
    if missing := [part for part in parts if part not in stored]:
        raise WavefeedError(
            f"The corpus has no stem {missing[0]!r}. {suggestion(missing[0], stored)} "
            "If its files are no stems, open it with the layout `folder`."
        )
    return parts


def track_names(table: pa.Table) -> pa.Array:
    return column(table, "track").unique()


def stem_rows(table: pa.Table, stem: str) -> Integers:
    return np.flatnonzero(pc.equal(column(table, "stem"), stem).fill_null(False))


def rows_by_track(table: pa.Table, rows_of: Sequence[tuple[str, Integers]], tracks: pa.Array | None = None) -> Integers:
    """Tracks × stems of rows, from each stem's rows. The tracks are those that have any of the stems, unless given."""
    names = column(table, "track" if "track" in table.column_names else "id")
    if tracks is None:
        tracks = names.take(np.sort(np.concatenate([rows for _, rows in rows_of]))).unique()
    grid = np.full((len(tracks), len(rows_of)), -1)
    for place, (stem, rows) in enumerate(rows_of):
        numbers = pc.index_in(names.take(rows), tracks).fill_null(-1).to_numpy()
        rows, numbers = rows[numbers >= 0], numbers[numbers >= 0]
        grid[numbers, place] = rows
        if len(repeats := rows[grid[numbers, place] != rows]):
            raise WavefeedError(
                f"{table['path'][repeats[0]]}: track {names[repeats[0]].as_py()!r} has {stem} twice. Remove one, or "
                'give the tracks different names with with_column("track", …).'
            )
    if len(gaps := np.argwhere(grid < 0)):
        track, stem = tracks[gaps[0, 0]], rows_of[gaps[0, 1]][0]
        raise WavefeedError(
            f"{table['path'][pc.index(names, track).as_py()]}: track {track.as_py()!r} has no {stem}. Add that stem, "
            "or filter the track out."
        )
    return grid


def shared_value(table: pa.Table, name: str, wanted: int | None) -> int:
    """The `rate` or the `channels` to read all rows at."""
    values = integers(table, name)
    if not integers(table, "rate").all():
        raise WavefeedError("The corpus lists features or notes. Give it audio.")
    if wanted is None and len(odd := np.flatnonzero(values != values[0])):
        raise WavefeedError(
            f"{table['path'][odd[0]]}: has {name} {values[odd[0]]}, but {table['path'][0]} has {values[0]}. "
            f"Choose one as {argument(name)}."
        )
    if name == "channels" and wanted not in (None, 1) and len(odd := np.flatnonzero(~np.isin(values, (1, wanted)))):
        raise WavefeedError(
            f"{table['path'][odd[0]]}: has {values[odd[0]]} channels, which cannot become {wanted}. "
            f"Use {argument('channels', 1)}, or the clips' own channels."
        )
    return wanted or int(values[0])
