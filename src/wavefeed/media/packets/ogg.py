"""The packets of Opus, Vorbis or FLAC in an Ogg file.

As in FFmpeg, the samples are those of all packets, less Opus's pre-skip and the padding that the last page declares.
The pages' times give neither the length nor a packet's place: cutting, joining or remuxing a file shifts them.
"""

import struct
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.media import joins
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.packets import ogg_pages, xiph
from wavefeed.media.packets.index import PACKET, Content, PacketIndex, Packets, Pages
from wavefeed.media.packets.ogg_pages import OggStream
from wavefeed.media.raw_opus import OPUS_RATES

_OPUS, _VORBIS, _FLAC = _MARKS = b"OpusHead", b"\1vorbis", b"\x7fFLAC"
_FLAC_SYNC = 0xFF  # No block of metadata begins with it.
# Where files were cut or joined without decoding, the times jump by up to about a packet.
_MOST_SEAM_PACKETS = 2
_LEAST_SEAM_SECONDS = 0.05
_SECONDS_PER_SEAM = 2  # Jumps that come more often are packets lost one by one, as in a call.


def probe(file: BinaryIO, opus_rate: int | None = None) -> MediaInfo | None:
    """None for a joined file, and where `index` gives none."""
    content = Content(file)
    stream = ogg_pages.stream_of(content, _MARKS)
    if stream is None or (stream.pages[-1]["place"] < content.size and joins.files_within(file)):
        return None
    found = _indexed(content, stream, opus_rate)
    return found and MediaInfo(found.rate, found.channels, found.frames, "ogg")


def index(content: Content, opus_rate: int | None = None) -> PacketIndex | None:
    """None for another codec, or for packets that are empty or malformed. Damage and gaps raise BadMediaError.

    Opus is decoded at `opus_rate`, by default at the rate that it was made from.
    """
    stream = ogg_pages.stream_of(content, _MARKS)
    return stream and _indexed(content, stream, opus_rate)


def _indexed(content: Content, stream: OggStream, opus_rate: int | None) -> PacketIndex | None:
    _refuse_damage(content, int(stream.pages[-1]["place"]))
    if len(stream.heads) < 3:
        return None

    def packet(number: int) -> bytes:
        return ogg_pages.part(content, stream.pages, *stream.offsets[number : number + 2]).tobytes()

    head = packet(0)
    if head.startswith(_OPUS):
        return _opus(stream, head, opus_rate)
    return _vorbis(stream, head, packet) if head.startswith(_VORBIS) else _flac(stream, head)


def _refuse_damage(content: Content, end: int) -> None:
    """Tags may follow the sound pages, but no more pages and no other file."""
    if end == content.size:
        return
    joins.refuse_joined(content.file)
    if joins.holds_ogg_page(content.file, end + 1, content.size):
        raise BadMediaError.damaged(f"it has a gap or a spoiled page at byte {end:,}")
    if ogg_pages.MARK.startswith(content.part(end, end + len(ogg_pages.MARK)).tobytes()):
        raise BadMediaError.damaged(f"cut short or spoiled within its last page, at byte {end:,}")


def _opus(stream: OggStream, head: bytes, rate: int | None) -> PacketIndex | None:
    layout = xiph.opus_layout(head)
    first = _first_audio(stream, 2)
    packets = _timed(stream, first, xiph.opus_samples(stream.heads[first:]))
    if layout is None or packets is None:
        return None
    delay, source_rate = struct.unpack_from("<HI", head, 10)
    if rate not in OPUS_RATES:  # A source below Opus's least rate is taken as unknown, which is what 0 means.
        rate = next((known for known in OPUS_RATES if known >= source_rate >= OPUS_RATES[0]), xiph.OPUS_RATE)
    assert rate is not None
    ticks = xiph.OPUS_RATE // rate
    padding = _checked_padding(stream.pages, packets, first, xiph.OPUS_RATE)
    frames = (int(packets[-1]["start"]) - padding - delay) // ticks
    packets["start"] //= ticks
    return PacketIndex(
        "libopus",
        packets,
        rate,
        len(layout.mapping),
        max(0, frames),
        delay=delay // ticks,
        pre_roll=int(xiph.OPUS_PRE_ROLL_SECONDS * rate),
        setup=head,
        pages=stream.pages,
        has_feedback=xiph.may_have_speech_mode(stream.heads[first:], layout),
    )


def _vorbis(stream: OggStream, head: bytes, packet: Callable[[int], bytes]) -> PacketIndex | None:
    if len(head) != 30:
        return None
    channels, rate = struct.unpack_from("<BI", head, 11)
    no_comments = b"\3vorbis" + bytes(8) + b"\1"
    setup = bytes([2, len(head), len(no_comments)]) + head + no_comments + packet(2)
    first = _first_audio(stream, 3)
    packets = _timed(stream, first, xiph.vorbis_samples(stream.heads[first:], setup))
    if packets is None or not rate or not channels:
        return None
    last_start, frames = packets["start"][-2:].tolist()
    padding = _checked_padding(stream.pages, packets, first, rate)
    if padding <= frames - last_start:  # Vorbis pads only its last packet, so more comes from a join.
        frames -= padding
    return PacketIndex(
        "vorbis", packets, rate, channels, frames, pre_roll=xiph.VORBIS_PRE_ROLL, setup=setup, pages=stream.pages
    )


def _flac(stream: OggStream, head: bytes) -> PacketIndex | None:
    setup = head[17:51]  # STREAMINFO
    fields = int.from_bytes(setup[10:18])
    rate = fields >> 44
    channels = (fields >> 41 & 7) + 1
    bits = (fields >> 36 & 31) + 1
    first = int((stream.heads[:, 0] == _FLAC_SYNC).argmax())
    if stream.offsets[-1] == stream.offsets[-2]:  # FFmpeg's encoder ends with an empty packet.
        stream = stream._replace(offsets=stream.offsets[:-1], heads=stream.heads[:-1])
    packets = _timed(stream, first, xiph.flac_samples(stream.heads[first:]))
    if packets is None or len(setup) != 34 or not rate:
        return None
    _checked_padding(stream.pages, packets, first, rate)  # FLAC has none, but it may have gaps.
    frames = int(packets[-1]["start"])
    sample_type = np.int16 if bits <= 16 else np.int32
    return PacketIndex(
        "flac", packets, rate, channels, frames, setup=setup, sample_type=sample_type, pages=stream.pages
    )


def _first_audio(stream: OggStream, header_count: int) -> int:
    """Its packet's number. The recording of a broadcast may begin with the rest of a packet, which is of no use."""
    last_header_page = int(np.searchsorted(stream.pages["packets"], header_count))
    page = stream.pages[min(last_header_page + 1, len(stream.pages) - 1)]
    is_rest = page["flags"] & ogg_pages.CONTINUES and page["offset"] == stream.offsets[header_count]
    return header_count + bool(is_rest)


def _timed(stream: OggStream, first: int, samples: Integers | None) -> Packets | None:
    """The packets from number `first` on, which hold that many samples each."""
    sizes = np.diff(stream.offsets[first:])
    if samples is None or len(sizes) == 0 or not sizes.all():
        return None
    packets = np.zeros(len(sizes) + 1, PACKET)
    packets["offset"] = stream.offsets[first:]
    packets["size"][:-1] = sizes
    packets["start"][1:] = samples.cumsum()
    return packets


def _checked_padding(pages: Pages, packets: Packets, first: int, rate: int) -> int:
    """How much earlier the last page says that it ends than the page before makes one expect. Gaps are refused.

    `first` is the number of the first of `packets` in the stream.
    """
    timed = np.flatnonzero((pages["granule"] != -1) & (pages["packets"] > first))
    if len(timed) == 0:
        return 0
    ends = packets["start"].take(pages["packets"][timed] - first, mode="clip")
    late = pages["granule"][timed] - ends
    if (late[:-1] != late[0]).any() or late[-1] > late[0] or (np.diff(pages["sequence"][timed[0] : -1]) != 1).any():
        _refuse_gaps(pages, timed, ends, late, int(np.diff(packets["start"]).max()), rate)
    if not pages[-2]["flags"] & ogg_pages.ENDS:
        return 0
    end_before, late_before = (ends[-2], late[-2]) if len(timed) > 1 else (0, 0)
    return int(min(max(0, late_before - late[-1]), ends[-1] - end_before))


def _refuse_gaps(pages: Pages, timed: Integers, ends: Integers, late: Integers, longest_packet: int, rate: int) -> None:
    """Silence cannot fill them, since a page's time does not tell which of its packets the gap lies before.

    The pages numbered `timed` end at the samples `ends`, and say that they end `late` samples after those.
    """
    lost_pages = pages["sequence"][timed] - timed
    has_lost_page = (np.diff(lost_pages) != 0) & (np.diff(late) != 0)
    # Live recordings stamp some packets late, and then catch up. So only lateness that stays to the end counts.
    jumps = np.diff(np.minimum.accumulate(late[::-1])[::-1])
    seam = max(_MOST_SEAM_PACKETS * longest_packet, _LEAST_SEAM_SECONDS * rate)
    is_gap = has_lost_page | (jumps > seam)
    if jumps.sum() > 2 * seam + longest_packet * ends[-1] / rate / _SECONDS_PER_SEAM:
        is_gap |= jumps > 0
    if is_gap.any():
        gaps = dict(zip(ends[:-1][is_gap].tolist(), jumps[is_gap].tolist(), strict=True))
        raise BadMediaError.gaps(gaps, rate)
