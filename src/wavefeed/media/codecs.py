"""Encoding and decoding again, for the marks that lossy codecs leave."""

import io
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import av
import numpy as np
import soundfile

from wavefeed.arrays import Floats
from wavefeed.media.raw_opus import OPUS_PACKET_MS, OPUS_RATES
from wavefeed.media.resample import fit_length, resample

_OPUS_OUTPUT_RATE = 48000  # FFmpeg decodes Opus at no other.
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_MOST_OPUS_BITRATE = 256000  # For each channel.
_MOST_AAC_BITS = 6  # For each sample.
_LAYOUTS = {1: "mono", 2: "stereo"}
_DECODERS = {"opus": "libopus", "mp3": "mp3float", "aac": "aac"}
_VORBIS_BITS = 0.73, 5.7  # For each sample, at its lowest and highest quality.
_VORBIS_RUN = 1 << 16  # libvorbis keeps what it is given at once on the stack.
_SETTINGS = {
    "opus": ("libopus", OPUS_RATES, {"application": "audio", "frame_duration": str(OPUS_PACKET_MS)}),
    "mp3": ("libmp3lame", _MP3_RATES, {"compression_level": "7"}),  # LAME's quick mode.
    "aac": ("aac", _MP3_RATES, {"aac_coder": "fast"}),
}


def round_trip(samples: Floats, rate: int, codec: str, bitrate: int) -> Floats:
    """Channels × frames after encoding and decoding, without the codec's delay. More than two are coded one by one."""
    channels, length = samples.shape
    if length == 0:
        return samples
    if channels not in _LAYOUTS:
        return np.concatenate([round_trip(channel[None], rate, codec, bitrate) for channel in samples])
    if codec == "vorbis":
        return _through_vorbis(samples, rate, bitrate)
    name, rates, options = _SETTINGS[codec]
    coded_rate = next((known for known in rates if known >= rate), rates[-1])
    encoder: Any = av.CodecContext.create(name, "w")
    encoder.sample_rate = coded_rate
    encoder.time_base = Fraction(1, coded_rate)
    encoder.layout = _LAYOUTS[channels]
    most_bitrates = {"opus": _MOST_OPUS_BITRATE * channels, "aac": _MOST_AAC_BITS * coded_rate * channels}
    encoder.bit_rate = min(bitrate, most_bitrates.get(codec, bitrate))
    encoder.format = "flt" if codec == "opus" else "fltp"
    encoder.options = dict(options)
    coded = resample(samples, rate, coded_rate)
    coded = fit_length(coded, max(1, coded.shape[1]))
    arranged = np.ascontiguousarray(coded.T.reshape(1, -1) if codec == "opus" else coded)
    frame = av.AudioFrame.from_ndarray(arranged, encoder.format.name, _LAYOUTS[channels])
    frame.sample_rate = coded_rate
    frame.pts = 0
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoded_rate = _OPUS_OUTPUT_RATE if codec == "opus" else coded_rate
    delay = -packets[0].pts * decoded_rate // coded_rate
    # MP3 frames delimit themselves, and one call for all of them is quicker.
    contents = [b"".join(packets)] if codec == "mp3" else map(bytes, packets)
    decoded = _decoded(codec, channels, contents, encoder.extradata if codec == "aac" else None)
    return fit_length(resample(decoded[:, delay:], decoded_rate, rate), length)


def _decoded(codec: str, channels: int, packets: Iterable[bytes], setup: bytes | None) -> Floats:
    """Channels × frames, with the delay left in."""
    decoder: Any = av.CodecContext.create(_DECODERS[codec], "r")
    decoder.layout = _LAYOUTS[channels]
    decoder.extradata = setup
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


def _through_vorbis(samples: Floats, rate: int, bitrate: int) -> Floats:
    """PyAV comes without libvorbis, and libsndfile sets it by quality, which rises with the bit rate's logarithm."""
    (channels, length) = samples.shape
    coded_rate = int(np.clip(rate, _MP3_RATES[0], _MP3_RATES[-1]))
    quality = np.interp(np.log(bitrate / (coded_rate * channels)), np.log(_VORBIS_BITS), (0, 1))
    frames = resample(samples, rate, coded_rate).T
    file = io.BytesIO()
    with soundfile.SoundFile(
        file, "w", coded_rate, channels, "VORBIS", None, "OGG", compression_level=1 - quality
    ) as out:
        for first in range(0, len(frames), _VORBIS_RUN):
            out.write(frames[first : first + _VORBIS_RUN])
    file.seek(0)
    decoded, _ = soundfile.read(file, dtype="float32", always_2d=True)
    return fit_length(resample(decoded.T, coded_rate, rate), length)
