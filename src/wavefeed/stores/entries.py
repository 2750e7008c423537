"""A million clips' entries and headers, held as columns. The object for one is made when it is asked for."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.media.info import DECODERS, MediaInfo
from wavefeed.stores.store import Entry

HEADER = np.dtype([("rate", "i4"), ("channels", "i8"), ("frames", "i8"), ("decoder", "i1")])
PART = np.dtype([("first_frame", "i8"), ("is_part", "?"), ("channel", "i4")])  # Channel −1 is all of them.


@dataclass(frozen=True)
class Entries:
    places: pa.Table  # `id`, `path`, `manifest` and `line`.
    contents: list[Any] | None
    parts: NDArray[np.void]

    @functools.cached_property
    def _columns(self) -> list[Any]:
        """Asking the table for them takes as long as reading a row."""
        return list(self.places.columns)

    def __getitem__(self, slot: int) -> Entry:
        name, path, manifest, line = [column[slot].as_py() for column in self._columns]
        first_frame, is_part, channel = self.parts[slot].item()
        origin = None if manifest is None else (manifest, line)
        content = self.contents[slot] if self.contents else None
        return Entry(name, path, origin, content, first_frame, is_part, None if channel < 0 else channel)


@dataclass(frozen=True)
class Infos:
    headers: NDArray[np.void]

    def __getitem__(self, slot: int) -> MediaInfo:
        rate, channels, frames, decoder = self.headers[slot].item()[:4]
        return MediaInfo(rate, channels, frames, DECODERS[decoder])


def decoder_numbers(names: pa.Array) -> NDArray[np.int8]:
    return np.asarray(pc.index_in(names, pa.array(DECODERS)).fill_null(-1), np.int8)
