"""Stems, and the tracks that they belong to."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.errors import OptionError, WavefeedError, argument, suggestion
from wavefeed.stores.tables.tables import column, integers

StemChoice = str | Sequence[str] | Mapping[str, str | Sequence[str] | None]

MIXTURE_NAMES = ("mixture", "mix", "noisy", "mix_both", "mix_clean", "mix_single")
ACCOMPANIMENT_NAMES = ("accompaniment", "no_vocals", "instrumental")
ACCOMPANIMENT_PARTS = ("drums", "bass", "other")
_LIBRIMIX = {"mix_clean": "s1 s2", "mix_both": "noise s1 s2", "mix_single": "noise s1"}  # And s3 with s2.
INSTRUMENT = "instrument"  # The column of a second name, which several rows of a track may share.
REST = "rest"
ABSENT = -1
MISSING_CHOICES = ("raise", "silence")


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


def names_in(table: pa.Table) -> list[str]:
    """What rows can be asked for by: their stem, or their instrument."""
    instruments = column(table, INSTRUMENT).drop_null().unique().to_pylist() if INSTRUMENT in table.column_names else []
    return list(dict.fromkeys([*stems_in(table), *map(str, instruments)]))


def stored_parts(parts: list[str], stored: Collection[str]) -> list[str]:
    """Names that `stem_rows` takes, for these parts. MUSDB18 does not store its accompaniment."""
    others = [name for name in ACCOMPANIMENT_NAMES if name in stored][:1]
    if not others and set(stored) - {"vocals", *MIXTURE_NAMES} == set(ACCOMPANIMENT_PARTS):
        others = list(ACCOMPANIMENT_PARTS)
    others = others or ["no_vocals"] * ("vocals" in stored)
    stand_ins = {name: others for name in ACCOMPANIMENT_NAMES if others and name not in stored}
    parts = [name for part in parts for name in stand_ins.get(part, [part])]
    if missing := [part for part in parts if part != REST and {part, part.removeprefix("no_")}.isdisjoint(stored)]:
        raise WavefeedError(
            f"The corpus has no stem {missing[0]!r}. {suggestion(missing[0], stored)} "
            "If its files are no stems, open it with the layout `folder`."
        )
    return parts


def mixture_name(stored: Collection[str], stems: Mapping[str, list[str]]) -> str:
    """Of LibriMix's and WHAM!'s several mixtures, the one that the stems add up to."""
    mixtures = [name for name in MIXTURE_NAMES if name in stored] or ["mixture"]
    if len(mixtures) == 1 or mixtures[0] not in _LIBRIMIX:
        return mixtures[0]
    asked = " ".join(sorted({part.replace("s3", "s2") for parts in stems.values() for part in parts}))
    if fitting := [name for name in mixtures if _LIBRIMIX[name] == asked]:
        return fitting[0]
    raise WavefeedError(
        f"The corpus has the mixtures {', '.join(mixtures)}, and the stems add up to none of them. "
        f"Choose one, as in {argument('mixture', mixtures[0])}."
    )


def track_names(table: pa.Table) -> pa.Array:
    return column(table, "track").unique()


def stem_rows(table: pa.Table, name: str, stems: Mapping[str, list[str]] | None = None) -> Integers:
    """The rows of a stem, an instrument, `no_<either>`, or the `rest` that none of `stems` takes."""
    stored = names_in(table)
    if name in stored or not (name == REST or name.startswith("no_")):
        return _rows_named(table, name)
    if name != REST:
        return np.setdiff1d(source_rows(table), _rows_named(table, name.removeprefix("no_")))
    taken = [part for parts in (stems or {}).values() for part in parts]
    if taken.count(REST) > 1:
        raise OptionError("stems", f'has "{REST}" twice. Name the parts of one of them.')
    rows = source_rows(table)
    for part in (part for part in taken if part != REST):
        if (excepted := _excepted_by(part)) is not None:
            rows = np.intersect1d(rows, _rows_named(table, excepted))
        rows = np.setdiff1d(rows, _rows_named(table, part))
    return rows


def source_rows(table: pa.Table) -> Integers:
    """The rows that add up to their track's mixture. No sound is in two of them."""
    stems = [stem for stem in stems_in(table) if stem not in MIXTURE_NAMES and not stem.startswith("mix_")]
    sums = [stem for stem in stems if _excepted_by(stem) in (*stems, "vocals")]
    if set(ACCOMPANIMENT_PARTS) <= set(stems):
        stems = [stem for stem in stems if stem not in sums]
    elif len(sums) > 1:
        raise WavefeedError(f"The stems {' and '.join(sums)} hold the same sounds. Filter out all but one of them.")
    return np.flatnonzero(pc.is_in(column(table, "stem"), pa.array(stems, pa.string())))


def _excepted_by(name: str) -> str | None:
    """The stem that this one is all but."""
    return "vocals" if name in ACCOMPANIMENT_NAMES else name[3:] if name.startswith("no_") else None


def _rows_named(table: pa.Table, name: str) -> Integers:
    kind = INSTRUMENT if INSTRUMENT in table.column_names and name not in stems_in(table) else "stem"
    return np.flatnonzero(pc.equal(column(table, kind).cast(pa.string()), name).fill_null(False))


def track_column(table: pa.Table) -> pa.Array:
    return column(table, "track" if "track" in table.column_names else "id")


def rows_by_track(table: pa.Table, name: str, rows: Integers, tracks: pa.Array, *, may_lack: bool = False) -> Integers:
    """Tracks × the rows that are summed into the stem `name`. Where a track has fewer, the last are ABSENT."""
    names = track_column(table)
    numbers = pc.index_in(names.take(rows), tracks).fill_null(-1).to_numpy()
    order = numbers.argsort(kind="stable")[np.count_nonzero(numbers < 0) :]
    rows = rows[order]
    numbers = numbers[order]
    places = np.arange(len(rows)) - numbers.searchsorted(numbers)
    if places.any():
        _refuse_twice(table.take(rows), name)
    grid = np.full((len(tracks), places.max(initial=0) + 1), ABSENT)
    grid[numbers, places] = rows
    if not may_lack and len(gaps := np.flatnonzero(grid[:, 0] == ABSENT)):
        track = tracks[gaps[0]]
        silence = f", give {argument('missing', 'silence')}," * (name not in MIXTURE_NAMES)
        raise WavefeedError(
            f"{table['path'][pc.index(names, track).as_py()]}: track {track.as_py()!r} has no {name}. Add that stem"
            f"{silence or ','} or filter the track out."
        )
    return grid


def _refuse_twice(table: pa.Table, name: str) -> None:
    """Only instruments come several to a stem. Any other repeat is two tracks of one name."""
    seen = set()
    for row in table.select({"id", "path", "track", "stem", INSTRUMENT} & set(table.column_names)).to_pylist():
        track = row.get("track", row["id"])
        stem = row.get("stem") or name
        key = track, stem, None if row.get(INSTRUMENT) is None else row["id"]
        if key in seen:
            raise WavefeedError(
                f"{row['path']}: track {track!r} has {stem} twice. Remove one, or "
                'give the tracks different names with with_column("track", …).'
            )
        seen.add(key)


def shared_value(table: pa.Table, name: str, wanted: int | None) -> int:
    """The `rate` or the `channels` to read all rows at."""
    values = integers(table, name)
    if not integers(table, "rate").all():
        raise WavefeedError("The corpus lists features or notes. Give it audio.")
    if name == "channels" and wanted is None and np.isin(values, (1, values.max())).all():
        return int(values.max())  # Mono fills every channel.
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
