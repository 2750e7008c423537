"""Convolution with recorded or simulated rooms."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.dsp.convolution import Filter, convolve
from wavefeed.dsp.levels import amplify, energy
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import advanced, floats_at
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.source import Residents, SourceEffect, bad_source
from wavefeed.errors import WavefeedError
from wavefeed.limits import MOST_RESPONSE_SECONDS
from wavefeed.media.decode import as_float
from wavefeed.sampling.keys import Dice
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError

_KEPT_BYTES = 128 << 20
_CHECKED_AT_ONCE = 64
_RECORD_FIELDS = 5


class ImpulseResponse(SourceEffect, NativeEffect):
    """Convolve with one clip of `source`, whose peak counts as the direct sound. Timing, length and power are kept.

    The clip's n channels get the response's first n. A mono response acts on all alike.
    """

    name = "impulse_response"

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return super().draw(dice, rows) | {"row": (dice.uniform("row") * len(self._corpus)).astype(np.int64)}

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        source = self._loaded(rows.rate)
        (count, channels, width) = rows.values.shape
        places = np.flatnonzero(drawn["applied"])
        responses = [source.response(row, channels) for row in drawn["row"][places].tolist()]
        if not responses:
            return rows
        records = np.zeros((count, channels, _RECORD_FIELDS), np.int64)
        records[places] = [response.records for response in responses]
        room = Scratch(2 * int(records[..., 0].max()) + width)
        return rows.each(_reverberate, records, room, where=drawn["applied"], keeping=responses)

    def _load(self, rate: int) -> "_Responses":
        return _Responses(self._corpus, rate)

    def _check_channels(self, channels: int) -> None:
        own = clips_of(self._corpus).integers("channels")
        if len(lacking := np.flatnonzero((own > 1) & (own < channels))):
            raise _too_few_channels(self._corpus.table["path"][lacking[0]], own[lacking[0]], channels)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        source_id = self._corpus.table["id"][values.pop("row")].as_py()
        return values | {"source_id": source_id}


class _Response(NamedTuple):
    """A channel's record is its filter's size and addresses, and the samples after and before the direct sound."""

    filters: list[Filter]
    records: Integers


class _Responses:
    """Spectra are made when first needed, and kept while there is room."""

    def __init__(self, corpus: Corpus, rate: int) -> None:
        self._paths = corpus.table["path"]
        self.reader = ClipReader(clips_of(corpus), rate, mono=False)
        self._kept: dict[tuple[int, int], _Response] = {}
        self.on_devices = Residents()
        self._room_bytes = _KEPT_BYTES
        if len(corpus) == 0:
            raise WavefeedError("The source is empty. Give it at least one impulse response.")
        if self.reader.lengths.max() > MOST_RESPONSE_SECONDS * rate:
            path = self._paths[self.reader.lengths.argmax()]
            raise WavefeedError(
                f"{path}: lasts over {MOST_RESPONSE_SECONDS} s. Leave only impulse responses in the source."
            )
        for row in range(min(len(corpus), _CHECKED_AT_ONCE)):
            self.response(row, 1)

    def samples(self, row: int, channels: int) -> Floats:
        """That many channels, or one, with a peak of 1."""
        try:
            samples = as_float(self.reader.window(row, 0, int(self.reader.lengths[row])))
        except BadRowsError as error:
            raise bad_source(error) from error
        if 1 < len(samples) < channels:
            raise _too_few_channels(self._paths[row], len(samples), channels)
        samples = samples[:channels]
        if not samples.any():
            raise WavefeedError(f"{self._paths[row]}: is silent, so it is no impulse response. Remove it.")
        return np.asarray(samples / np.abs(samples).max())

    def response(self, row: int, channels: int) -> _Response:
        if (row, channels) in self._kept:
            return self._kept[row, channels]
        samples = self.samples(row, channels)
        direct = int(np.abs(samples).max(axis=0).argmax())
        filters = [Filter.of(line, direct) for line in samples]
        reach = (samples.shape[1] - 1 - direct, direct)
        records = [(each.size, each.spectrum.ctypes.data, each.twiddles.ctypes.data, *reach) for each in filters]
        response = _Response(filters, np.resize(records, (channels, _RECORD_FIELDS)))
        if self._room_bytes > 0:
            self._room_bytes -= sum(each.spectrum.nbytes for each in filters)
            self._kept[row, channels] = response
        return response

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_room_bytes": _KEPT_BYTES}  # Its addresses mean nothing to a copy.


def _too_few_channels(path: object, own: int, channels: int) -> WavefeedError:
    return WavefeedError(
        f"{path}: has {own} channels, too few for sound with {channels}. Use responses with at least {channels}, or "
        "mono ones, which act on all channels alike."
    )


@row_kernel
def _reverberate(turn: int, values: Floats, lengths: Integers, records: Integers, room: Floats) -> None:
    row, clip, length = this_row(turn, values, lengths)
    work = floats_at(room.ctypes.data)
    dry_energy = energy(clip, length)
    for channel in range(len(clip)):
        record = records[row, channel]
        wet = floats_at(clip[channel].ctypes.data)
        dry = advanced(work, 2 * record[0])
        move(wet, dry, length)
        convolve(dry, length, wet, (record[3], record[4]), (record[0], record[1], record[2]), work)
    amplify(clip, length, math.sqrt(dry_energy / max(energy(clip, length), 1e-30)), math.inf)
