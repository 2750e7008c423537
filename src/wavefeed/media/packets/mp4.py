"""The packets of AAC or ALAC in an MP4 file, from the table that FFmpeg reads when it opens one."""

import numpy as np

from wavefeed.media.ffmpeg import audio_stream, first_packet
from wavefeed.media.packets.index import FIRST_NOISE_STATE, PACKET, PacketIndex
from wavefeed.media.packets.mp4_boxes import AAC_SAMPLES
from wavefeed.media.sources import Media


def index(media: Media, frames: int) -> PacketIndex | None:
    """None for edited tracks, and for AAC's other profiles, in which every packet depends on all before it."""
    with audio_stream(media) as stream:
        context = stream.codec_context
        rate = stream.codec_context.rate
        channels = stream.codec_context.channels
        codec = context.name
        setup = context.extradata or b""
        if codec == "aac" and context.profile == "LC":
            samples = AAC_SAMPLES
            sample_type: type = np.float32
        elif codec == "alac" and len(setup) >= 36:
            samples = int.from_bytes(setup[12:16])
            sample_type = np.int16 if setup[17] == 16 else np.int32
        else:
            return None
        entries = [(entry.pos, entry.timestamp, entry.size, 0) for entry in stream.index_entries]
        first, delay = first_packet(stream)
        if not entries or first.pos != entries[0][0] or (first.is_discard and delay < samples):
            return None
        samples_per_tick = float(stream.time_base * rate)
    packets = np.array([*entries, (0, 0, 0, 0)], PACKET)
    ticks, offsets, sizes = (packets[name][:-1] for name in ("start", "offset", "size"))
    is_even = (np.abs(np.diff(ticks) * samples_per_tick - samples) < samples / 2).all()
    if not is_even or offsets[0] < 0 or (sizes <= 0).any() or (np.diff(offsets) < sizes[:-1]).any():
        return None
    packets["start"] = np.arange(len(packets)) * samples
    if not 0 <= packets["start"][-1] - delay - frames < 3 * samples:
        return None
    if codec == "alac":  # Its last packet is shorter.
        packets["start"][-1] = delay + frames
    packets["noise"][0] = FIRST_NOISE_STATE
    return PacketIndex(codec, packets, rate, channels, frames, delay, samples * (codec == "aac"), setup, sample_type)
