"""What a shard holds beside the table's columns: samples, or notes."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.resampler_rows import resampled_length
from wavefeed.media.decode import PCM16_SCALE, as_float
from wavefeed.media.info import HDF5_SCALE
from wavefeed.media.midi.piece import NOTE, PEDAL, TEMPO_MAP, Piece
from wavefeed.media.resample import fit_channels, fit_length, resample
from wavefeed.stores import pack_format
from wavefeed.stores.cancelling import cancelling_problem, cancels
from wavefeed.stores.clips import Clips
from wavefeed.stores.store import BadRowsError
from wavefeed.stores.tables.tables import integers
from wavefeed.stores.tables.tracks import shared_value

_ROW_BYTES = 256  # About what a row's plain columns take.


class Payload(ABC):
    """Attributes: the header's `storage`, the `table` as it will be in the pack, and the shard's own `fields`."""

    has_block_sums = True
    bitrate: int | None = None
    storage: str
    table: pa.Table
    fields: list[tuple[str, pa.DataType]]
    row_bytes: Integers

    @abstractmethod
    def stored(self, row: int) -> Any:
        """Raises BadRowsError."""

    @abstractmethod
    def columns(self, rows: list[Any]) -> list[pa.Array]: ...

    @abstractmethod
    def offsets(self, batch: pa.RecordBatch, shard: pa.Buffer, rows_before: int) -> Integers:
        """What the index holds to find each row of a batch in its shard."""


class NoteLists(Payload):
    has_block_sums = False  # Its shards are checked whole.

    def __init__(self, clips: Clips) -> None:
        self._clips = clips
        self.storage = pack_format.NOTES
        self.table = clips.table
        self.row_bytes = integers(self.table, "frames") * (NOTE.itemsize + 2 * PEDAL.itemsize)
        self.fields = list(zip(("notes", "pedals", "tempo_map"), (each.type for each in self.columns([])), strict=True))

    def stored(self, row: int) -> Piece:
        store, slot = self._clips.source(row)
        return store.piece(slot)

    def columns(self, rows: list[Piece]) -> list[pa.Array]:
        notes, pedals = [row.notes for row in rows], [row.pedals for row in rows]
        tempi = [np.empty(0, TEMPO_MAP) if row.tempo_map is None else row.tempo_map for row in rows]
        return [_struct_of_lists(notes, NOTE), _struct_of_lists(pedals, PEDAL), _struct_of_lists(tempi, TEMPO_MAP)]

    def offsets(self, batch: pa.RecordBatch, shard: pa.Buffer, rows_before: int) -> Integers:
        return rows_before + np.arange(len(batch))


def _struct_of_lists(rows: list[NDArray[np.void]], dtype: np.dtype[np.void]) -> pa.Array:
    joined = np.concatenate([np.empty(0, dtype), *rows])
    offsets = np.cumsum([0, *map(len, rows)])
    names = list(dtype.names or ())
    lists = [pa.LargeListArray.from_arrays(offsets, joined[name].copy()) for name in names]
    return pa.StructArray.from_arrays(lists, names)


class NoSamples(Payload):
    def __init__(self, clips: Clips) -> None:
        self.storage = pack_format.NO_AUDIO
        self.table = clips.table
        self.fields = [("audio_gain", pa.float32())]
        self.row_bytes = np.full(len(clips), _ROW_BYTES)

    def stored(self, row: int) -> None:
        return None

    def columns(self, rows: list[None]) -> list[pa.Array]:
        return [pa.array(np.ones(len(rows), np.float32))]

    def offsets(self, batch: pa.RecordBatch, shard: pa.Buffer, rows_before: int) -> Integers:
        return rows_before + np.arange(len(batch))


class PlainSamples(Payload):
    def __init__(self, clips: Clips, rate: int | None, channels: int | None, storage: str) -> None:
        self._clips = clips
        self._dtype = np.dtype(storage)
        self.storage = storage
        self.table = converted_table(clips.table, rate, channels)
        self.row_bytes = integers(self.table, "frames") * integers(self.table, "channels") * self._dtype.itemsize
        self.fields = [("audio", pa.large_list(pa.from_numpy_dtype(self._dtype))), ("audio_gain", pa.float32())]

    def stored(self, row: int) -> tuple[NDArray[Any], float]:
        samples = converted_samples(self._clips, self.table, row)
        if self._dtype == np.float32:
            return as_float(samples), 1.0
        return (samples, 1.0) if samples.dtype == np.int16 else quantised(samples)

    def columns(self, rows: list[tuple[NDArray[Any], float]]) -> list[pa.Array]:
        parts = [samples.ravel() for samples, _ in rows]
        joined = np.concatenate([np.empty(0, self._dtype), *parts])
        audio = pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, parts)]), joined)
        return [audio, pa.array([gain for _, gain in rows], pa.float32())]

    def offsets(self, batch: pa.RecordBatch, shard: pa.Buffer, rows_before: int) -> Integers:
        audio = batch["audio"]
        start = audio.values.buffers()[1].address - shard.address if len(audio.values) else 0
        return np.asarray(start + audio.offsets.to_numpy()[:-1] * self._dtype.itemsize)


def converted_samples(clips: Clips, converted: pa.Table, row: int) -> NDArray[Any]:
    """A whole clip, at the rate and with the channels that the table `converted` gives it."""
    own_rate, own_channels, own_frames = shape_of(clips.table, row)
    rate, channels, frames = shape_of(converted, row)
    store, slot = clips.source(row)
    samples = store.read(slot, 0, own_frames)
    if (rate, channels) == (own_rate, own_channels):
        return samples
    if channels == 1 < own_channels and cancels(samples):
        raise BadRowsError({0: cancelling_problem(clips, row)})
    return fit_length(resample(fit_channels(as_float(samples), channels), own_rate, rate), frames)


def shape_of(table: pa.Table, row: int) -> list[int]:
    return [table[name][row].as_py() for name in ("rate", "channels", "frames")]


def converted_table(table: pa.Table, rate: int | None, channels: int | None) -> pa.Table:
    """The table as it will be in the pack."""
    changes: dict[str, Integers] = {}
    if rate is not None:
        changes["rate"] = np.full(len(table), rate)
        changes["frames"] = resampled_length(integers(table, "frames"), integers(table, "rate"), rate)
    if channels is not None:
        changes["channels"] = np.full(len(table), shared_value(table, "channels", channels))
    for name, values in changes.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values))
    return table


def quantised(samples: Floats) -> tuple[NDArray[np.int16], float]:
    for part in (samples[:, :4096], samples):  # bytesep's 16-bit samples stay exact. Others fail at once.
        whole = np.rint(part.clip(-32768 / HDF5_SCALE, 1) * np.float32(HDF5_SCALE))
        if not np.array_equal(whole * np.float32(1 / HDF5_SCALE), part):
            break
    else:
        return whole.astype(np.int16), PCM16_SCALE / HDF5_SCALE
    highest = float(samples.max(initial=0)) * PCM16_SCALE / (PCM16_SCALE - 1)
    gain = float(np.float32(max(1.0, highest, -float(samples.min(initial=0)))))
    return np.rint(samples * np.float32(PCM16_SCALE / gain)).astype(np.int16), gain
