"""Decoding with FFmpeg, for what libsndfile cannot read or reads wrongly."""

import contextlib
import errno
import itertools
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.packets.mp4_boxes import AAC_SAMPLES
from wavefeed.media.sources import Media, SideBySide, opened

# Without both lists, a playlist under an audio file's name would make FFmpeg read other files.
_ONE_FILE_ONLY = {
    "protocol_whitelist": "none",
    "format_whitelist": "wav,w64,flac,mp3,ogg,mov,matroska,aac,aiff,nistsphere,caf,au",
}
# Before version 19, PyAV raises for a tag that is not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_LEAST_GAP_SECONDS = 0.015  # Less than a usual packet, and more than timestamps are rounded by.
_HARMLESS_SECONDS = 0.025  # In all: one packet, which recorders drop in files that are otherwise sound.
_MOST_GAP_SECONDS = 600  # In all. A damaged timestamp could ask for days of silence.


def probe(media: Media) -> MediaInfo:
    with audio_stream(media) as stream:
        container_format = stream.container.format.name
        rate = stream.codec_context.rate
        declared = round((stream.duration or 0) * stream.time_base * rate)
        gaps: dict[int, int] = {}
        if isinstance(media, SideBySide) and declared and _is_even(stream):  # Decoding MUSDB18 would take minutes.
            if (frames := min(_count_frames(stream), declared)) + 2 * stream.codec_context.frame_size < declared:
                raise BadMediaError.damaged(f"cut short at {frames} of {declared} samples")
        elif container_format == "mp3":
            frames = _count_frames(stream)
            if stream.start_time and frames + 2 * stream.codec_context.frame_size < declared:  # Only tags give a start.
                raise BadMediaError.damaged(f"cut short at {frames} of {declared} samples")
        else:
            length = _length_by_table(stream)
            frames, gaps = (length, {}) if length else length_and_gaps(stream)
            if sum(gaps.values()) > _MOST_GAP_SECONDS * rate:
                raise BadMediaError.gaps(gaps, rate, f" The limit for filling them is {_MOST_GAP_SECONDS} s.")
            if container_format == "caf" and stream.codec_context.name.startswith("pcm") and frames < stream.frames:
                raise BadMediaError.damaged(f"cut short at {frames} of {stream.frames} samples")
            if container_format.startswith("mov") and declared:  # The decoder leaves AAC's end padding in.
                frames = min(frames, declared)
        return MediaInfo(rate, stream.codec_context.channels, frames, "gapped" if gaps else "ffmpeg")


def length_and_gaps(stream: Any) -> tuple[int, dict[int, int]]:
    """The samples with those that were lost, and how many were lost before each decoded sample that follows a gap.

    Live recordings stamp some packets late, and then catch up. So only lateness that stays to the end counts.
    """
    return _with_gaps(stream, [(frame.pts, frame.samples) for frame in _frames(stream)])


def _length_by_table(stream: Any) -> int | None:
    """What decoding would give, for AAC in MP4 whose delay only FFmpeg can tell."""
    context, entries = stream.codec_context, stream.index_entries
    if not stream.container.format.name.startswith("mov") or (context.name, context.profile) != ("aac", "LC"):
        return None
    if len(entries) < 2 or len(entries) != stream.frames or stream.time_base * context.rate != 1:
        return None
    first, last = entries[0], entries[len(entries) - 1]
    is_even = last.timestamp - first.timestamp == AAC_SAMPLES * (len(entries) - 1)
    is_whole = last.pos + last.size <= stream.container.size and not last.is_discard
    return len(entries) * AAC_SAMPLES + first.timestamp if is_even and is_whole and first.timestamp <= 0 else None


def _with_gaps(stream: Any, pieces: list[tuple[int | None, int]]) -> tuple[int, dict[int, int]]:
    stamps, counts = np.array(pieces, np.float64).reshape(-1, 2).T
    length = int(counts.sum())
    firsts = np.cumsum(counts) - counts
    rate = stream.codec_context.rate
    late = stamps * float(stream.time_base * rate) - firsts
    if len(late) < 2 or np.isnan(late).any():
        return length, {}
    jitter = -np.diff(late).min()
    steps = np.diff(np.minimum.accumulate(late[::-1])[::-1])
    after = np.flatnonzero(steps > max(_LEAST_GAP_SECONDS * rate, 2 * jitter))
    gaps = {int(firsts[piece + 1]): round(steps[piece]) for piece in after}
    lost = sum(gaps.values())
    return (length + lost, gaps) if lost > _HARMLESS_SECONDS * rate else (length, {})


def _is_even(stream: Any) -> bool:
    """Whether MP4's table gives all packets the same time."""
    steps = np.diff([entry.timestamp for entry in stream.index_entries])
    return not len(steps) or bool(steps.max() < 1.5 * np.median(steps))


def decode(
    media: Media, info: MediaInfo, start: int, count: int, room: Floats, gaps: Mapping[int, int] | None = None
) -> NDArray[np.generic]:
    """Up to `count` frames as channels × frames, inside `room`. FFmpeg's seeks are inexact, so it starts from 0.

    It leaves `room` as it is in the `gaps`.
    """
    out = room[: count * info.channels].reshape(count, info.channels)
    position = -start
    decoded = 0
    with audio_stream(media) as stream:
        to_interleaved_floats = av.AudioResampler(format="flt")
        for frame in _frames(stream):
            if (frame.rate, frame.layout.nb_channels) != info[:2]:
                raise BadMediaError.damaged("its rate or channels change midway")
            first = position + (gaps.get(decoded, 0) if gaps else 0)
            position, decoded = first + frame.samples, decoded + frame.samples
            if position > 0 and first < count:
                plane: Any = to_interleaved_floats.resample(frame)[0].planes[0]
                samples = np.frombuffer(plane, np.float32, frame.samples * info.channels)
                out[max(first, 0) : position] = samples.reshape(-1, info.channels)[max(-first, 0) : count - first]
            if position >= count:
                break
    return out[: max(position, 0)].T


def first_packet(stream: Any) -> tuple[Any, int]:
    """The packet, and how many samples the decoder is to drop from its start on."""
    packet = next(stream.container.demux(stream))
    return packet, _skipped(packet)[0]


@contextlib.contextmanager
def audio_stream(media: Media) -> Iterator[Any]:
    with opened(media) as file:
        try:
            with av.open(file, "r", container_options=_ONE_FILE_ONLY, **_ANY_TAGS) as container:
                streams = container.streams.audio[int(media.name) if isinstance(media, SideBySide) else 0 :]
                if not streams or streams[0].codec_context is None or not streams[0].codec_context.rate:
                    raise BadMediaError.damaged("an audio stream is missing, or cannot be decoded")
                yield streams[0]
        except av.FFmpegError as error:
            raise BadMediaError.damaged(error.strerror) from error
        except OSError as error:
            if error.errno != errno.EINVAL:  # FFmpeg seeks before the start of a file that is too short for its format.
                raise
            raise BadMediaError.damaged("too short to hold audio") from error


def _packets(stream: Any) -> Iterator[Any]:
    is_mp3 = stream.container.format.name == "mp3"
    packets = (packet for packet in stream.container.demux(stream) if packet.size)
    packet: Any
    for packet, following in itertools.pairwise(itertools.chain(packets, [None])):
        # What follows an MP3's last frame, such as a tag, comes as a packet without the sync bits.
        if following is not None or not is_mp3 or bytes(packet) >= b"\xff\xe0\0\0\0":
            yield packet


def _frames(stream: Any) -> Iterator[Any]:
    for packet in itertools.chain(_packets(stream), [None]):
        yield from stream.decode(packet)


def _skipped(packet: Any) -> tuple[int, ...]:
    """The samples to drop at the start and at the end."""
    has_any = packet.has_sidedata("skip_samples")
    return struct.unpack_from("<II", bytes(packet.get_sidedata("skip_samples"))) if has_any else (0, 0)


def _count_frames(stream: Any) -> int:
    """The decoded length, without decoding: an MP3 header's figure is a guess unless the encoder wrote a tag."""
    ticks = skipped = 0
    for packet in _packets(stream):
        ticks += packet.duration
        at_start, at_end = _skipped(packet)
        skipped += at_start + at_end * (stream.container.format.name == "mp3")  # MP4's last duration is net of it.
    total: int = round(ticks * stream.time_base * stream.codec_context.rate)
    return max(0, total - skipped)
