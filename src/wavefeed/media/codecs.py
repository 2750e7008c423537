"""Lossy codecs without a container."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import av
import numpy as np

from wavefeed.arrays import Floats
from wavefeed.media.raw_opus import OPUS_PACKET_MS, OPUS_RATES
from wavefeed.media.resample import fit_length, resample

_OPUS_OUTPUT_RATE = 48000  # FFmpeg decodes Opus at no other.
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_MOST_OPUS_BITRATE = 256000  # For each channel.
_LAYOUTS = {1: "mono", 2: "stereo"}
_SETTINGS = {
    "opus": ("libopus", OPUS_RATES, {"application": "audio", "frame_duration": str(OPUS_PACKET_MS)}),
    "mp3": ("libmp3lame", _MP3_RATES, {"compression_level": "7"}),  # LAME's quick mode.
}


def round_trip(samples: Floats, rate: int, codec: str, bitrate: int) -> Floats:
    """Channels × frames after encoding and decoding, without the codec's delay. More than two are coded one by one."""
    channels, length = samples.shape
    if length == 0:
        return samples
    if channels not in _LAYOUTS:
        return np.concatenate([round_trip(channel[None], rate, codec, bitrate) for channel in samples])
    name, rates, options = _SETTINGS[codec]
    coded_rate = next((known for known in rates if known >= rate), rates[-1])
    encoder: Any = av.CodecContext.create(name, "w")
    encoder.sample_rate, encoder.time_base, encoder.layout = coded_rate, Fraction(1, coded_rate), _LAYOUTS[channels]
    encoder.bit_rate = min(bitrate, _MOST_OPUS_BITRATE * channels) if codec == "opus" else bitrate
    encoder.format, encoder.options = "flt" if codec == "opus" else "fltp", dict(options)
    coded = resample(samples, rate, coded_rate)
    coded = fit_length(coded, max(1, coded.shape[1]))
    arranged = np.ascontiguousarray(coded.T.reshape(1, -1) if codec == "opus" else coded)
    frame = av.AudioFrame.from_ndarray(arranged, encoder.format.name, _LAYOUTS[channels])
    frame.sample_rate, frame.pts = coded_rate, 0
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoded_rate = _OPUS_OUTPUT_RATE if codec == "opus" else coded_rate
    delay = -packets[0].pts * decoded_rate // coded_rate
    # MP3 frames delimit themselves, and one call for all of them is quicker.
    decoded = _decoded(codec, channels, map(bytes, packets) if codec == "opus" else [b"".join(packets)])
    return fit_length(resample(decoded[:, delay:], decoded_rate, rate), length)


def _decoded(codec: str, channels: int, packets: Iterable[bytes]) -> Floats:
    """Channels × frames, with the delay left in."""
    decoder: Any = av.CodecContext.create("libopus" if codec == "opus" else "mp3float", "r")
    decoder.layout = _LAYOUTS[channels]
    if codec == "opus":
        decoder.options = {"request_sample_fmt": "flt"}
    fifo = av.AudioFifo()
    for packet in packets:
        for frame in decoder.decode(av.Packet(packet)):
            frame.pts = None
            fifo.write(frame)
    whole: Any = fifo.read()
    samples: Floats = whole.to_ndarray()
    return samples if whole.format.is_planar else samples.reshape(-1, channels).T
