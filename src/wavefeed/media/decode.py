"""Reading one file, with the decoder that its content calls for."""

import functools
import re
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.limits import MOST_CHANNELS, MOST_RATE_HZ
from wavefeed.media import joins, plain_headers, sndfile
from wavefeed.media.info import BadMediaError, Decoder, MediaInfo
from wavefeed.media.midi.piece import Piece
from wavefeed.media.sources import Media

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".mp4", ".oga", ".ogg"}
    | {".opus", ".rf64", ".sph", ".w64", ".wav", ".wave", ".webm"}
)
MIDI_SUFFIXES = frozenset({".kar", ".mid", ".midi", ".rmi", ".smf"})
PCM16_SCALE = 32768

_RATES, _MOST_HOURS = (100, MOST_RATE_HZ), 100
_MOST_SAMPLE = 1e12  # Far above 32-bit integers saved as floats, and its spectrum still fits in float32.
_MODULES = {"libsndfile": "sndfile", "numpy": "npy", "midi": "midi.reading", "note_lists": "midi.note_lists"}
_OGG = {"ogg": re.compile(b"OggS")}  # Stored packs and tar indexes may name any of these decoders for it.
_MARKS = {
    "ogg": _OGG,
    "libsndfile": _OGG | {"flac": re.compile(b"fLaC")},
    "ffmpeg": _OGG
    | {
        "mp4": re.compile(b"....ftyp", re.DOTALL),
        "mp3": re.compile(b"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
        "webm": re.compile(b"\x1a\x45\xdf\xa3"),
    },
}
_LEAST_FLAC_SHARE = 0.25  # For less of a file than this, libsndfile's seek is quicker than decoding all of it.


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
    if _container(head, "ffmpeg") == "mp3":
        found: MediaInfo | None = _module("packets.mp3").probe(file)
    elif _container(head, "ogg"):
        found = _module("packets.ogg").probe(file)
    else:
        found = plain_headers.parsed(file, head)
    return found


def _container(head: bytes, decoder: Decoder) -> str | None:
    """The format, if it is one whose packets we can find."""
    return next((name for name, mark in _MARKS[decoder].items() if mark.match(head)), None)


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
    if info.decoder in _MARKS and (direct := _directly(media, info, start, count, room)) is not None:
        samples = direct
    elif info.decoder == "ogg":
        raise BadMediaError.damaged("a packet of its audio cannot be decoded")
    else:
        samples = _module(info.decoder).decode(media, info, start, count, room)
    if samples.shape[1] != count:
        raise BadMediaError.damaged(f"it ends after {start + samples.shape[1]} of {info.frames} samples")
    if (
        samples.dtype != np.int16
        and info.decoder != "hdf5"
        and not -_MOST_SAMPLE <= samples.min() <= samples.max() <= _MOST_SAMPLE
    ):
        raise BadMediaError(f"holds NaN or infinite values, or some over {_MOST_SAMPLE:g}. Replace the file.")
    return samples


def _directly(media: Media, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[Any] | None:
    """The window from just its own bytes. None for an unusual or damaged file, which its decoder then judges."""
    with plain_headers.unbuffered(media) as file:
        head = file.read(plain_headers.HEAD_BYTES)
        container = _container(head, info.decoder)
        if container is None:
            return plain_headers.read_pcm16(file, head, info, start, count, room)
        samples: NDArray[Any] | None = None
        if container != "flac":
            samples = _module("packets.windows").decode(media, file, container, info, start, count, room)
        elif count >= _LEAST_FLAC_SHARE * info.frames:
            samples = _module("flac").decode(file, head, info, start, count, room)
        if samples is None and info.decoder == "libsndfile" and start + count == info.frames:
            joins.refuse_joined(file)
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
