"""Clips that a manifest wants at another speed or volume than their files have, as Lhotse's transforms do."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.resampler import input_span
from wavefeed.dsp.resampler_rows import resampled
from wavefeed.dsp.rows import Rows
from wavefeed.media.decode import as_float
from wavefeed.media.info import MediaInfo
from wavefeed.media.request import new_requests
from wavefeed.stores.store import Entry, FileRequests, Store
from wavefeed.stores.tables.tables import integers

SPEED_COLUMN, VOLUME_COLUMN = "speed_factor", "volume_factor"


def perturbed(table: pa.Table, store: Store) -> tuple[pa.Table, Store]:
    """The table with the lengths that its factors give, and a store that applies them."""
    if SPEED_COLUMN not in table.column_names:
        return table, store
    speeds, volumes = (np.asarray(table[name].fill_null(1.0)) for name in (SPEED_COLUMN, VOLUME_COLUMN))
    frames = integers(table, "frames")
    lengths = np.floor(frames / speeds + 0.5).astype(np.int64)
    for name, values in {"frames": lengths, SPEED_COLUMN: speeds, VOLUME_COLUMN: volumes}.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values))
    return table, PerturbedStore(store, frames, speeds, volumes)


class PerturbedStore(Store):
    """A changed clip has no `entry`, so that nothing takes its file for the clip."""

    def __init__(self, files: Store, frames: Integers, speeds: Reals, volumes: Reals) -> None:
        self._files, self._frames, self._speeds, self._volumes = files, frames, speeds, volumes
        self._is_changed = (speeds != 1) | (volumes != 1)

    def requests(self, slots: Integers) -> FileRequests:
        requests = self._files.requests(slots)
        requests.records[self._is_changed[slots]] = new_requests(1)
        return requests

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        if not self._is_changed[slot] or not count:
            return self._files.read(slot, start * bool(count), count, room)
        steps = self._speeds[[slot]]
        starts = np.array([start])
        counts = np.array([count])
        firsts, ends = np.clip(input_span(steps, starts, counts), 0, self._frames[slot])
        samples = as_float(self._files.read(slot, int(firsts[0]), int(ends[0] - firsts[0])))
        rows = Rows.single(samples, 1, float(self._volumes[slot]))
        if steps[0] != 1:
            rows = resampled(rows, steps, counts, (firsts, starts)).computed()
        return np.array(rows.row(0))

    def stamp(self, slot: int) -> str:
        return f"{self._files.stamp(slot)} {self._speeds[slot]} {self._volumes[slot]}"

    def entry(self, slot: int) -> Entry | None:
        return None if self._is_changed[slot] else self._files.entry(slot)

    def info(self, slot: int) -> MediaInfo:
        return self._files.info(slot)

    def part(self, slots: Integers) -> Store:
        return PerturbedStore(self._files.part(slots), self._frames[slots], self._speeds[slots], self._volumes[slots])
