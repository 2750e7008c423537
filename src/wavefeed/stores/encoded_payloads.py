"""What the shards of an encoded pack hold: FLAC or Opus files, or copies of the clips' own."""

import contextlib
import io
import zlib
from abc import abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.errors import OptionError, Problem, WavefeedError
from wavefeed.media.decode import as_float, probe
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.raw_opus import OPUS_RATES
from wavefeed.media.resample import fit_length, resample
from wavefeed.media.sources import Media, opened
from wavefeed.stores.clips import Clips
from wavefeed.stores.encoded import EncodedClip
from wavefeed.stores.pack_format import CODING, CODING_COLUMN
from wavefeed.stores.pack_payloads import Payload, converted_samples, converted_table, quantised, shape_of
from wavefeed.stores.store import BadRowsError
from wavefeed.stores.tables.tables import integers

_PCM24_SCALE = 1 << 23
_MOST_FLAC_CHANNELS = 8
_STAND_IN_RATE = 48000
_LEAST_OPUS_BITRATE = 6000  # For a file. Below this, little of the waveform is left.
_MOST_OPUS_BITRATE = 256000  # For a channel.
_SPEECH_BITRATE = 32000  # For a channel. Below this, speech sounds better in Opus's speech mode.
_MOST_SPEECH_SECONDS = 40


class _Stored(NamedTuple):
    contents: list[bytes]
    checksums: list[int]
    clip: EncodedClip


class _Files(Payload):
    def __init__(self, clips: Clips, table: pa.Table) -> None:
        self._clips = clips
        self.table = table
        self.fields = [
            ("audio", pa.large_list(pa.large_binary())),
            ("audio_gain", pa.float32()),
            (CODING_COLUMN, CODING),
        ]

    def columns(self, rows: list[_Stored]) -> list[pa.Array]:
        above = [None, *(row.contents for row in rows)]
        audio = [None if row.contents is other else row.contents for row, other in zip(rows, above, strict=False)]
        codings = [  # Arrow takes the keys that CODING names.
            row.clip._asdict() | row.clip.info._asdict() | {"sizes": [*map(len, row.contents)], "crc32": row.checksums}
            for row in rows
        ]
        values = audio, [row.clip.gain for row in rows], codings
        return [pa.array(each, kind) for each, (_, kind) in zip(values, self.fields, strict=True)]

    def offsets(self, batch: pa.RecordBatch, shard: pa.Buffer, rows_before: int) -> Integers:
        audio = batch["audio"]
        if len(audio.values) == 0:
            return np.zeros(len(batch), np.int64)
        _, bounds, content = audio.values.buffers()
        starts = np.frombuffer(bounds, np.int64)[audio.offsets.to_numpy()[:-1]]
        holders = np.maximum.accumulate(np.arange(len(audio)) * np.asarray(audio.is_valid()))
        return np.asarray(content.address - shard.address + starts[holders])


class _Encoding(_Files):
    def stored(self, row: int) -> _Stored:
        samples = converted_samples(self._clips, self.table, row)
        if samples.size == 0:
            rate, channels, frames = shape_of(self.table, row)
            return _Stored([], [], EncodedClip((), MediaInfo(rate, channels, frames, "libsndfile")))
        contents, details = self._encoded(row, samples)
        clip = EncodedClip((), probe(lambda: io.BytesIO(contents[0])), **details)
        return _Stored(contents, [*map(zlib.crc32, contents)], clip)

    @abstractmethod
    def _encoded(self, row: int, samples: NDArray[Any]) -> tuple[list[bytes], dict[str, Any]]:
        """The files, and the fields of their EncodedClip."""


class Flac(_Encoding):
    storage = "flac"

    def __init__(self, clips: Clips, rate: int | None, channels: int | None) -> None:
        super().__init__(clips, converted_table(clips.table, rate, channels))
        self.row_bytes = integers(self.table, "frames") * integers(self.table, "channels")  # Half of 16-bit PCM.

    def _encoded(self, row: int, samples: NDArray[Any]) -> tuple[list[bytes], dict[str, Any]]:
        from wavefeed.media.encode import flac_file, is_flac_rate  # FFmpeg is slow to import.

        rate = shape_of(self.table, row)[0]
        gain = 1.0
        if samples.dtype != np.int16:
            samples, gain = _whole_numbers(samples, is_resampled=rate != shape_of(self._clips.table, row)[0])
        parts = [samples] if len(samples) <= _MOST_FLAC_CHANNELS else samples[:, None]
        return [flac_file(part, rate if is_flac_rate(rate) else _STAND_IN_RATE) for part in parts], {"gain": gain}


def _whole_numbers(samples: Floats, *, is_resampled: bool) -> tuple[NDArray[Any], float]:
    """16 bits where they lose nothing, and after resampling, where 8 more would about double the file. Else 24."""
    whole, gain = quantised(samples)
    if is_resampled or np.array_equal(as_float(whole) * np.float32(gain), samples):
        return whole, gain
    highest = float(samples.max()) * _PCM24_SCALE / (_PCM24_SCALE - 1)
    gain = float(np.float32(max(1.0, highest, -float(samples.min()))))
    scaled = np.rint(samples * np.float32(_PCM24_SCALE / gain)).clip(-_PCM24_SCALE, _PCM24_SCALE - 1)
    return scaled.astype(np.int32) << 8, gain


class Opus(_Encoding):
    storage = "opus"

    def __init__(self, clips: Clips, rate: int | None, channels: int | None, bitrate: int | None) -> None:
        super().__init__(clips, converted_table(clips.table, rate, channels))
        rates, counts = integers(self.table, "rate"), integers(self.table, "channels")
        self.bitrate = bitrate
        self._bitrates = counts * np.where(rates > 24000, 64000, 32000) if bitrate is None else 0 * counts + bitrate
        for count in np.unique(counts).tolist():
            least, most = _LEAST_OPUS_BITRATE * (count if count > 2 else 1), _MOST_OPUS_BITRATE * count
            if bitrate is not None and not least <= bitrate <= most:
                limits = f"from {least} to {most} bits a second for clips of {count} channel(s)"
                raise OptionError("bitrate", f"must be {limits}, not {bitrate}.")
        # Four times too many: one thread codes a shard, and 128 MB would be nine hours of speech.
        self.row_bytes = 4 * integers(self.table, "frames") * self._bitrates // (8 * rates)

    def _encoded(self, row: int, samples: NDArray[Any]) -> tuple[list[bytes], dict[str, Any]]:
        from wavefeed.media.encode import opus_file  # FFmpeg is slow to import.

        rate = shape_of(self.table, row)[0]
        coded_rate = next((known for known in OPUS_RATES if known >= rate), OPUS_RATES[-1])
        coded = resample(as_float(samples), rate, coded_rate)
        coded = fit_length(coded, max(1, coded.shape[1]))
        gain = max(1.0, float(np.abs(coded).max()))  # Opus's speech mode clips at full scale.
        parts = [coded] if len(coded) <= 2 else coded[:, None]
        bitrate = int(self._bitrates[row]) // len(parts)
        # After a seek, the speech mode can take ten seconds to give the samples that it gives from the start.
        speech_mode = bitrate < _SPEECH_BITRATE * len(parts[0]) and coded.shape[1] <= _MOST_SPEECH_SECONDS * coded_rate
        contents = [opus_file(part / np.float32(gain), coded_rate, bitrate, speech_mode=speech_mode) for part in parts]
        return contents, {"gain": gain, "resampled": coded_rate != rate}


class Originals(_Files):
    """Rows that share a file must be neighbours, as `by_file` makes them. The first of them holds it."""

    storage = "original"

    def __init__(self, clips: Clips) -> None:
        super().__init__(clips, clips.table)
        self._encoded = [_encoded(clips, row) for row in range(len(clips))]
        self._last: _Stored | None = None
        # A file counts at the last of its rows, so that no shard or record batch ends among them.
        below = [*(clip.files for clip in self._encoded[1:]), None]
        self.row_bytes = np.array(
            [
                0 if clip.files == files else sum(_estimated_bytes(file, clip.info) for file in clip.files)
                for clip, files in zip(self._encoded, below, strict=True)
            ]
        )

    def stored(self, row: int) -> _Stored:
        store, slot = self._clips.source(row)
        store.read(slot, 0, shape_of(self.table, row)[2])  # So that a bad clip is found now, and not in training.
        clip = self._encoded[row]
        if self._last is None or self._last.clip.files != clip.files:
            try:
                contents = [*map(_content, clip.files)]
            except BadMediaError as error:  # The damage lies outside this row's part of the file.
                name = self._clips.column("id")[row]
                path = self._clips.column("path")[row]
                cause = f"the stored copy of it, which holds clip {name}, {error} Copy the source pack again."
                raise BadRowsError({0: Problem(path, None, cause, name)}) from error
            self._last = _Stored(contents, [*map(zlib.crc32, contents)], clip)
        return self._last._replace(clip=clip)


def by_file(clips: Clips) -> Clips:
    """The rows, with those of one file moved up to the first of them."""
    firsts: dict[tuple[Media, ...], int] = {}
    places = [firsts.setdefault(_encoded(clips, row).files, row) for row in range(len(clips))]
    return clips.select(np.argsort(places, kind="stable"))


def _encoded(clips: Clips, row: int) -> EncodedClip:
    store, slot = clips.source(row)
    if (clip := store.encoded(slot)) is None:
        raise WavefeedError(
            f"{clips.column('path')[row]}: is read as plain samples, from a pack or from HDF5, so the storage original "
            "has no audio file to copy. Choose the storage flac."
        )
    return clip


def _estimated_bytes(file: Media, info: MediaInfo) -> int:
    """Without reading it, since the shards are planned before any is written."""
    with contextlib.suppress(OSError):  # Writing the shard will name the file.
        if isinstance(file, str):
            return Path(file).stat().st_size
    return getattr(file, "size", info.frames * info.channels)


def _content(file: Media) -> bytes:
    with opened(file) as content:
        return content.read()
