"""Ogg files as converters leave them, against FFmpeg's own demuxer."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile
from helpers import level_db, noise, refused, tone, write_tar

import wavefeed as wf
from wavefeed.media import ffmpeg, sndfile
from wavefeed.media.decode import decode, probe
from wavefeed.media.info import MediaInfo
from wavefeed.media.packets import ogg_pages

RATE = 48000
CODECS = ["opus", "vorbis", "flac"]
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}


@pytest.fixture(autouse=True)
def only_packets(monkeypatch):
    """Take away the decoders that go through a file from its start."""
    monkeypatch.delattr(ffmpeg, "decode")


def sound(channels=2, frames=150_001):
    """Clicks make Vorbis switch between its blocks. Each channel has a tone of its own."""
    clicks = noise(frames, level=0.2) * (np.arange(frames) % 9000 < 300)
    return np.stack([tone(60 + 11 * channel, frames, RATE) / 2 + clicks for channel in range(channels)])


def written(path, codec, samples, rate=RATE, **container_options):
    if codec == "vorbis":
        soundfile.write(path, samples.T, rate, "VORBIS", format="OGG")
        return path
    with av.open(path, "w", format="ogg", container_options=container_options) as container:
        layout = LAYOUTS[len(samples)]
        stream = container.add_stream({"opus": "libopus"}.get(codec, codec), rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1).copy(), "flt", layout)
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def copied(source, target, keeps=lambda seconds: True, shift_seconds=0.0):
    """As `ffmpeg -c copy` does. A list of files goes through the concat demuxer."""
    options = {}
    if isinstance(source, list):
        (listing := target.with_suffix(".list")).write_text("".join(f"file {each.name}\n" for each in source))
        source, options = listing, {"format": "concat"}
    with av.open(source, **options) as old, av.open(target, "w") as new:
        stream, latest = new.add_stream_from_template(old.streams.audio[0]), -np.inf
        for packet in old.demux():
            if packet.size and keeps(packet.pts * packet.time_base):
                if options:  # With its side data, FFmpeg 8 would begin a new stream for each file, as `cat` does.
                    packet = bare(packet)
                packet.pts = packet.dts = latest = max(latest + 1, packet.pts + round(shift_seconds / packet.time_base))
                packet.stream = stream
                new.mux(packet)
    return target


def bare(packet):
    copy = av.Packet(bytes(packet))
    copy.pts, copy.duration, copy.time_base = packet.pts, packet.duration, packet.time_base
    return copy


def by_ffmpeg(path):
    """With libopus for Opus, from which FFmpeg's own decoder differs by more than rounding."""
    with av.open(path) as container:
        stream, to_floats = container.streams.audio[0], av.AudioResampler("flt")  # PyAV 17 crashes on 8 planes.
        decoder = stream.codec_context
        if decoder.name == "opus" and container.format.name == "ogg":
            decoder = av.CodecContext.create("libopus", "r")
            decoder.extradata, decoder.layout = stream.codec_context.extradata, stream.codec_context.layout
            decoder.options = {"request_sample_fmt": "flt"}
        frames = [frame for packet in container.demux(stream) for frame in decoder.decode(packet)]
        samples = np.hstack([to_floats.resample(frame)[0].to_ndarray() for frame in frames])
        return samples.reshape(-1, frames[0].layout.nb_channels).T


def assert_reads_as(place, expected, rate=RATE):
    corpus = wf.Corpus.open(place)
    (row,) = corpus.table.select(["channels", "frames", "rate"]).to_pylist()
    assert tuple(row.values()) == (*expected.shape, rate)
    np.testing.assert_allclose(corpus.audio(0), expected, rtol=0, atol=1e-5)
    for start in np.linspace(1, expected.shape[1] - 700, 7, dtype=int):
        np.testing.assert_allclose(corpus.audio(0, start, 700), expected[:, start : start + 700], rtol=0, atol=2e-3)


def pages_of(content):
    return [bytearray(b"OggS" + page) for page in content.split(b"OggS")[1:]]


def sealed(page):
    """With its checksum made anew, bit by bit as RFC 3533 gives it."""
    page[22:26], checksum = bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    return bytes(page[:22] + checksum.to_bytes(4, "little") + page[26:])


def with_opus_header(path, place, form, value):
    first, *others = pages_of(path.read_bytes())
    struct.pack_into(form, first, 28 + place, value)
    path.write_bytes(sealed(first) + b"".join(others))
    return path


def cut(source, target):
    return copied(source, target, lambda seconds: 0.7 < seconds < 2.6, -0.7)


CONVERSIONS = {
    "as it is": lambda a, b: a,
    "through Matroska": lambda a, b: copied(copied(a, b.with_suffix(".mka")), b),
    "cut after the place": cut,
    "cut before the place": lambda a, b: copied(a, b, lambda seconds: seconds > 1, -1.3),
    "starting late": lambda a, b: copied(a, b, shift_seconds=3600),
    "concatenated": lambda a, b: copied([a, a, a], b),
    "cuts concatenated": lambda a, b: copied([cut(a, b.with_stem("cut"))] * 6, b),
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("codec", CODECS)
def test_converted_files_are_read_as_ffmpeg_decodes_them(tmp_path, codec, conversion):
    file = CONVERSIONS[conversion](written(tmp_path / "a.ogg", codec, sound()), tmp_path / "b.ogg")
    write_tar(tmp_path / "a.tar", {"b.ogg": file.read_bytes()})
    wf.Corpus.open(file).pack(tmp_path / "pack", storage="original")
    for place in (file, tmp_path / "a.tar", tmp_path / "pack"):
        assert_reads_as(place, by_ffmpeg(file))


@pytest.mark.parametrize("suffix", [".webm", ".mp4"])
def test_opus_keeps_its_timing_through_another_container(tmp_path, suffix):
    original = written(tmp_path / "a.opus", "opus", sound())
    file = copied(copied(original, tmp_path / f"a{suffix}"), tmp_path / "b.opus")
    assert_reads_as(file, by_ffmpeg(file))
    window = wf.Corpus.open(file).audio(0, 90000, 9000)
    assert level_db(window - sound()[:, 90000:99000]) < level_db(window) - 10


def test_a_browsers_recording_is_read_after_remuxing(shared, tmp_path):
    """Its timestamps jump by one packet."""
    file = copied(shared / "data/formats/pydub/test5.webm", tmp_path / "a.opus")
    assert_reads_as(file, by_ffmpeg(file))


@pytest.mark.parametrize("channels", range(3, 9))
@pytest.mark.parametrize(("codec", "suffix"), [*((c, ".ogg") for c in CODECS), ("opus", ".webm"), ("vorbis", ".webm")])
def test_channels_are_in_ffmpegs_order(tmp_path, codec, suffix, channels):
    file = copied(written(tmp_path / "a.ogg", codec, sound(channels, 60000)), tmp_path / f"b{suffix}")
    assert_reads_as(file, by_ffmpeg(file))


@pytest.mark.parametrize(
    ("stated", "rate"), [(0, RATE), (1, RATE), (7999, RATE), (44100, RATE), (2**32 - 1, RATE), (22050, 24000)]
)
def test_an_odd_input_rate_loses_no_sound(tmp_path, stated, rate):
    file = with_opus_header(written(tmp_path / "a.opus", "opus", tone(9000, RATE, RATE)[None]), 12, "<I", stated)
    corpus = wf.Corpus.open(file)
    assert corpus.table["rate"].to_pylist() == corpus.table["frames"].to_pylist() == [rate]
    assert level_db(corpus.audio(0)) == pytest.approx(level_db(by_ffmpeg(file)), abs=0.5)


@pytest.mark.parametrize("gain_db", [-12, 3])
def test_the_output_gain_is_applied(tmp_path, gain_db):
    plain = by_ffmpeg(file := written(tmp_path / "a.opus", "opus", sound()))
    assert_reads_as(with_opus_header(file, 16, "<h", 256 * gain_db), plain * 10 ** (gain_db / 20))


def test_opus_files_from_two_rates_are_joined_at_the_higher(tmp_path):
    parts = [written(tmp_path / f"{rate}.opus", "opus", sound(2, 40000), rate) for rate in (16000, RATE)]
    (tmp_path / "both.opus").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_reads_as(tmp_path / "both.opus", np.hstack([by_ffmpeg(part) for part in parts]))


@pytest.mark.parametrize("codec", CODECS)
def test_a_broadcast_that_was_recorded_from_its_middle_is_read(tmp_path, codec):
    pages = pages_of(written(file := tmp_path / "a.ogg", codec, sound(2, 250_000)).read_bytes())
    file.write_bytes(b"".join(pages[:2] + pages[4:]))
    assert_reads_as(file, by_ffmpeg(file))


def test_the_first_of_several_streams_is_read(tmp_path):
    sources = [written(tmp_path / f"{n}.opus", "opus", sound(n)) for n in (1, 2)]
    with av.open(sources[0]) as first, av.open(sources[1]) as second, av.open(tmp_path / "both.ogg", "w") as both:
        streams = {each: both.add_stream_from_template(each.streams.audio[0]) for each in (first, second)}
        for source, stream in streams.items():
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    both.mux(packet)
    assert_reads_as(tmp_path / "both.ogg", by_ffmpeg(sources[0]))


@pytest.mark.parametrize("codec", CODECS)
def test_a_file_of_many_chunks_is_read_and_its_gaps_and_joins_are_seen(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(ogg_pages, "_CHUNK_BYTES", 70_000)
    content = written(file := tmp_path / "a.ogg", codec, noise((2, 700_000))).read_bytes()
    assert len(content) > 140_000
    assert_reads_as(file, whole := by_ffmpeg(file))
    (tmp_path / "twice.ogg").write_bytes(2 * content)
    assert_reads_as(tmp_path / "twice.ogg", np.hstack([whole, whole]))
    pages = pages_of(content)
    (tmp_path / "gap.ogg").write_bytes(b"".join(pages[:-3] + pages[-2:]))
    with refused("gap.ogg", "gap"):
        wf.Corpus.open(tmp_path / "gap.ogg")


def test_packets_that_were_lost_one_by_one_are_refused(tmp_path):
    whole = written(tmp_path / "a.opus", "opus", sound(1, 20 * RATE))
    with refused("b.opus", "gap", "aresample"):
        wf.Corpus.open(copied(whole, tmp_path / "b.opus", lambda seconds: round(50 * seconds) % 30 != 29))


def test_figures_that_libsndfile_gave_a_stored_index_still_serve(tmp_path, monkeypatch):
    """It leaves out what lies before time 0. Where its length is ours, it is not asked."""
    file = CONVERSIONS["cut before the place"](written(tmp_path / "a.ogg", "vorbis", sound()), tmp_path / "b.ogg")
    theirs = soundfile.read(file, dtype="float32")[0].T
    stored = MediaInfo(RATE, *theirs.shape, "libsndfile")
    assert stored.frames < probe(str(file)).frames
    np.testing.assert_array_equal(decode(str(file), stored, 5000, 999), theirs[:, 5000:5999])
    monkeypatch.delattr(sndfile, "decode")
    file = CONVERSIONS["through Matroska"](written(tmp_path / "a.opus", "opus", sound()), tmp_path / "b.opus")
    stored = MediaInfo(RATE, 2, soundfile.info(file).frames, "libsndfile")
    window = decode(lambda: io.BytesIO(file.read_bytes()), stored, 90000, 999)
    np.testing.assert_allclose(window, by_ffmpeg(file)[:, 90000:90999], rtol=0, atol=2e-3)
