"""Where clips lie that are inside a larger file: a database of samples, a file of stems or a Parquet file."""

import contextlib
import hashlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.errors import WavefeedError
from wavefeed.media.parquet import Cell
from wavefeed.media.parquet_places import PLACE, places_in
from wavefeed.media.sources import Embedded, SideBySide
from wavefeed.stores.stamps import stamp_of
from wavefeed.system.files import cache_folder
from wavefeed.system.folders import mapped_file
from wavefeed.system.sealed import read_sealed, write_sealed
from wavefeed.system.threads import ordered_map, usable_cores

_MOST_THREADS = 4  # Each holds a row group three times.


def insides_of(contents: list[Any]) -> dict[str, NDArray[Any]]:
    """Fields of each one's REQUEST. The size is 0 where the place is not known, so that the request is declined."""
    places, streams = np.zeros(len(contents), PLACE), np.zeros(len(contents), np.int32)
    cells: dict[tuple[Path, str], list[tuple[int, int, int]]] = defaultdict(list)
    for slot, content in enumerate(contents):
        if isinstance(content, Cell) and isinstance(content.path, Path) and content.column != "notes":
            cells[content.path, content.column].append((slot, content.group, content.row))
        elif isinstance(content, Embedded):
            places["offset"][slot], places["size"][slot] = content.offset, content.size
        elif isinstance(content, SideBySide) and isinstance(content.name, int) and content.content is None:
            places["size"][slot], streams[slot] = -1, content.name
        elif content is None:
            places["size"][slot] = -1
    threads = min(usable_cores(), _MOST_THREADS) if len(cells) > 1 else 0
    found = ordered_map(lambda key: _noted_places(*key), cells, threads=threads, ahead=threads)
    for wanted, own in zip(cells.values(), found, strict=True):
        slots, groups, rows = np.array(wanted).T
        if len(own):
            own = own[np.minimum(own["group"].searchsorted(groups) + rows, len(own) - 1)]
            places[slots[own["group"] == groups]] = own[own["group"] == groups]
    return {name: places[name] for name in PLACE.names or () if name != "group"} | {"stream": streams}


def _noted_places(path: Path, column: str) -> NDArray[np.void]:
    """Finding them reads the whole file, so the cache keeps them. None at all for a file that cannot be read."""
    name = hashlib.blake2b(repr((path, column)).encode(), digest_size=16).hexdigest()
    note = cache_folder() / "places" / f"{name}.arrow"
    version = f"{stamp_of(str(path))} {PLACE.descr}"
    with contextlib.suppress(OSError, ValueError):
        if (noted := read_sealed(mapped_file(note))).column_names == [version]:
            return np.asarray(noted[0]).view(PLACE).copy()
    places = np.zeros(0, PLACE)
    with contextlib.suppress(WavefeedError, OSError, pa.ArrowException):
        places = places_in(path, column)
        write_sealed(note, pa.table({version: places.view(np.int64)}))
    return places
