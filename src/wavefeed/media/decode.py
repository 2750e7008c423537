"""Reading one file, with the decoder that its content calls for."""

import functools
import re
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.limits import MOST_CHANNELS, MOST_RATE_HZ
from wavefeed.media import batch, joins, plain_headers, serving, sndfile
from wavefeed.media.info import BadMediaError, Decoder, MediaInfo
from wavefeed.media.midi.piece import Piece
from wavefeed.media.sources import Media

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".mp4", ".oga", ".ogg"}
    | {".opus", ".rf64", ".sph", ".w64", ".wav", ".wave", ".webm"}
)
MIDI_SUFFIXES = frozenset({".kar", ".mid", ".midi", ".rmi", ".smf"})
PCM16_SCALE = 32768

_RATES = (100, MOST_RATE_HZ)
_MOST_HOURS = 100
_MODULES = {
    "libsndfile": "sndfile",
    "numpy": "npy",
    "ogg": "ogg_by_pyav",
    "midi": "midi.reading",
    "note_lists": "midi.note_lists",
}
_MP3_START = re.compile(b"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")


def probe(media: Media, decoder: Decoder | None = None) -> MediaInfo:
    """The content decides the decoder, unless it has no mark of its own and one is given."""
    if decoder is None and isinstance(media, str) and media.lower().endswith(".npy"):
        decoder = "numpy"
    if decoder is None and isinstance(media, str) and media.lower().endswith(tuple(MIDI_SUFFIXES)):
        decoder = "midi"
    if decoder in ("midi", "note_lists"):
        return MediaInfo(0, 0, len(_module(decoder).read(media).notes), decoder)
    if decoder in (None, "ogg"):
        with plain_headers.unbuffered(media) as file:
            if found := _plainly(file):
                return found
            decoder = "joined" if joins.files_within(file) else None
    info: MediaInfo = _module(decoder).probe(media) if decoder else _by_decoders(media)
    return info


def probe_single(media: Media) -> MediaInfo:
    """For audio that is known not to be joined."""
    with plain_headers.unbuffered(media) as file:
        found = _plainly(file)
    return found or _by_decoders(media)


def probe_opus_at(media: Media, rate: int) -> MediaInfo | None:
    """For Ogg Opus, which can be decoded at any of its rates. Other Ogg files keep their own."""
    with plain_headers.unbuffered(media) as file:
        info: MediaInfo | None = _module("packets.ogg").probe(file, rate)
    return info


def _by_decoders(media: Media) -> MediaInfo:
    info: MediaInfo = sndfile.probe(media) or _module("ffmpeg").probe(media)
    return info


def _plainly(file: BinaryIO) -> MediaInfo | None:
    """What a usual file holds, where the decoders would need Python for each packet or each small read."""
    head = file.read(plain_headers.HEAD_BYTES)
    if _MP3_START.match(head):
        found: MediaInfo | None = _module("packets.mp3").probe(file)
    elif head.startswith(b"OggS"):
        found = _module("packets.ogg").probe(file)
    elif head[4:8] == b"ftyp":
        found = _module("packets.lengths").of_mp4(file)
    elif head.startswith(b"\x1a\x45\xdf\xa3"):
        found = _module("packets.lengths").of_webm(file)
    else:
        found = plain_headers.parsed(file, head)
    return found


@functools.cache
def _module(name: str) -> Any:
    # FFmpeg is large, and most corpora never need it.
    return import_module(f"wavefeed.media.{_MODULES.get(name, name)}")


def decode(media: Media, info: MediaInfo, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
    """Exactly `count` finite frames from `start`, channels × frames: int16 for 16-bit PCM, otherwise float32.

    The result may lie in `room`, which must hold `count` × channels values.
    """
    try:
        room = np.empty(count * info.channels, np.float32) if room is None else room
    except MemoryError as error:
        raise BadMediaError(f"declares {count:,} samples, which do not fit in memory. Split or replace it.") from error
    if count == 0:
        return room.reshape(info.channels, 0)
    if info.decoder in ("libsndfile", "ffmpeg", "ogg"):
        with plain_headers.unbuffered(media) as file:
            direct, format_number = batch.decode_one(media, file, info, start, count, room)
            if direct is not None:
                return direct
            may_hide_a_join = info.decoder == "libsndfile" and format_number in (serving.FLAC, serving.OGG)
            if may_hide_a_join and start + count == info.frames:
                joins.refuse_joined(file)
    samples: NDArray[Any] = _module(info.decoder).decode(media, info, start, count, room)
    if samples.shape[1] != count:
        raise BadMediaError.damaged(f"it ends after {start + samples.shape[1]} of {info.frames} samples")
    if (
        samples.dtype != np.int16
        and info.decoder != "hdf5"
        and not -serving.MOST_SAMPLE <= samples.min() <= samples.max() <= serving.MOST_SAMPLE
    ):
        raise BadMediaError(f"holds NaN or infinite values, or some over {serving.MOST_SAMPLE:g}. Replace the file.")
    return samples


def within_limits(info: MediaInfo) -> MediaInfo:
    """A header that declares more than any real recording has would make us allocate without end."""
    is_too_large = info.channels > MOST_CHANNELS or info.frames > _MOST_HOURS * 3600 * info.rate
    if info.rate and (is_too_large or not _RATES[0] <= info.rate <= _RATES[1]):
        raise BadMediaError(
            f"declares {info.channels} channels at {info.rate} Hz for {info.frames / info.rate / 3600:.1f} hours. "
            f"The limits are {MOST_CHANNELS} channels, {_RATES[0]} to {_RATES[1]:,} Hz and {_MOST_HOURS} hours. "
            "Split or replace it."
        )
    return info


def read_piece(media: Media, info: MediaInfo) -> Piece:
    piece: Piece = _module(info.decoder).read(media)
    if len(piece.notes) != info.frames:
        raise BadMediaError.changed()
    return piece


def as_float(samples: NDArray[Any]) -> Floats:
    return samples * np.float32(1 / PCM16_SCALE) if samples.dtype == np.int16 else samples
