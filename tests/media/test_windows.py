import io
import json
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import bytes_read, encode, noise, refused, tone

import wavefeed as wf
from wavefeed.media import ffmpeg, sndfile
from wavefeed.media.decode import as_float, decode, probe
from wavefeed.media.packets import kept
from wavefeed.media.sources import Embedded, SideBySide

SPEECH_MODE = {"bit_rate": 12000, "options": {"application": "voip"}}
ENCODINGS = {
    "variable.mp3": (44100, "libmp3lame", None, {"bit_rate": 48000, "options": {"abr": "1"}}),
    "untagged.mp3": (32000, "libmp3lame", {"write_xing": "0"}, {"bit_rate": 48000, "options": {"abr": "1"}}),
    "tiny frames.mp3": (24000, "libmp3lame", None, {"bit_rate": 8000}),
    "noise filled.m4a": (44100, "aac", None, {"bit_rate": 32000}),
    "fragments.m4a": (16000, "aac", {"movflags": "empty_moov", "frag_duration": "1000000"}, {}),
    "lossless.m4a": (16000, "alac", None, {}),
    "music.opus": (48000, "libopus", None, {"bit_rate": 96000}),
    "speech mode.opus": (16000, "libopus", None, SPEECH_MODE),
    "music.webm": (48000, "libopus", None, {"bit_rate": 96000}),
    "speech mode.webm": (16000, "libopus", {"live": "1"}, SPEECH_MODE),
}


@pytest.fixture(scope="module")
def encoded(shared, tmp_path_factory):
    """Six seconds of music, which stays voiced throughout, in each encoding."""
    folder = tmp_path_factory.mktemp("encoded")
    music = with_pyav(next((shared / "data/stems/musdb18/test").glob("*.mp4"))).mean(axis=0)
    for name, (rate, codec, container_options, settings) in ENCODINGS.items():
        encode(folder / name, soxr.resample(music, 44100, rate), rate, codec, container_options, **settings)
    soundfile.write(folder / "vorbis.ogg", np.stack([music, music[::-1]], axis=1), 44100)
    with av.open(folder / "vorbis.ogg") as source, av.open(folder / "vorbis.webm", "w") as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    content = (folder / "untagged.mp3").read_bytes()
    (folder / "leading junk.mp3").write_bytes(b"ID3\3\0\0\0\0\0\0" + bytes(77) + content)
    return folder


@pytest.fixture(scope="module")
def long_encoded(tmp_path_factory):
    """Files that are too large to be read whole for each window."""
    folder, samples = tmp_path_factory.mktemp("long"), noise(48000 * 20)
    for name, codec in {"a.mp3": "libmp3lame", "a.m4a": "aac", "a.opus": "libopus", "a.webm": "libopus"}.items():
        encode(folder / name, samples, 48000, codec, bit_rate=192000)
    soundfile.write(folder / "a.ogg", samples, 48000, compression_level=0)
    soundfile.write(folder / "a.flac", samples, 48000)
    return folder


@pytest.fixture
def only_packets(monkeypatch):
    """Take away the decoders that go through a file from its start."""
    monkeypatch.delattr(ffmpeg, "decode")
    monkeypatch.delattr(sndfile, "decode")


def with_pyav(path, stream=0):
    with av.open(str(path)) as container:
        to_floats = av.AudioResampler("fltp")
        return np.hstack([to_floats.resample(frame)[0].to_ndarray() for frame in container.decode(audio=stream)])


def assert_windows_are_slices(media, info, whole, tolerance, places=12):
    random = np.random.default_rng(0)
    for start in [*random.integers(info.frames, size=places).tolist(), 0, info.frames - 1]:
        count = min(int(random.integers(1, info.rate)), info.frames - start)
        window = as_float(decode(media, info, start, count))
        np.testing.assert_allclose(window, whole[:, start : start + count], rtol=0, atol=tolerance, err_msg=str(media))


def test_windows_of_every_real_file_are_slices_of_the_whole(shared):
    folder = shared / "data/formats"
    for name, listed in json.loads((folder / "expected.json").read_text()).items():
        if listed.get("frames") and "early-eof" not in name:
            info = probe(path := str(folder / name))
            assert probe(Embedded(folder / name, 0, (folder / name).stat().st_size)) == info, name
            whole = as_float(decode(path, info, 0, info.frames))
            assert_windows_are_slices(path, info, whole, 2e-3 * name.endswith((".opus", ".ogg", ".webm")))


@pytest.mark.parametrize("name", [*ENCODINGS, "vorbis.ogg", "vorbis.webm", "leading junk.mp3"])
def test_windows_come_from_their_own_packets_and_match_another_decoder(encoded, only_packets, name):
    info = probe(path := str(encoded / name))
    is_ogg = name.endswith((".ogg", ".opus"))
    expected = soundfile.read(path, dtype="float32", always_2d=True)[0].T if is_ogg else with_pyav(path)
    assert 0 <= expected.shape[1] - info.frames <= 1024 * name.endswith(".m4a")  # AAC's end padding.
    tolerance = {".opus": 2e-3, ".webm": 2e-3, ".ogg": 1e-6, ".mp3": 5e-6}.get(Path(name).suffix, 0)
    assert_windows_are_slices(path, info, expected, tolerance, places=30)
    np.testing.assert_allclose(decode(path, info, 0, info.frames), expected[:, : info.frames], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["a.opus", "a.webm"])
def test_windows_of_a_sound_that_stays_voiced_are_slices_of_the_whole(tmp_path, only_packets, name):
    samples = tone(300, 200000, 48000) + noise(200000, level=0.05)
    info = probe(path := str(encode(tmp_path / name, samples, 48000, "libopus", bit_rate=24000)))
    assert_windows_are_slices(path, info, decode(path, info, 0, info.frames), 2e-3)


def test_frames_behind_a_tag_count_towards_an_mp3s_length(encoded):
    content = (encoded / "untagged.mp3").read_bytes()
    joined = content + b"TAG" + bytes(125) + content
    assert probe(lambda: io.BytesIO(joined)).frames > 1.9 * probe(lambda: io.BytesIO(content)).frames


def test_windows_of_each_stem_of_a_stem_file_are_exact(shared, only_packets):
    path = next((shared / "data/stems/musdb18/train").glob("*.mp4"))
    for stream in range(5):
        media = SideBySide(path, stream)
        assert_windows_are_slices(media, probe(media, "ffmpeg"), with_pyav(path, stream), 0)


@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.opus", "a.ogg", "a.webm", "a.flac"])
def test_a_later_window_reads_little_of_a_clip_inside_another_file(long_encoded, tmp_path, name):
    (tmp_path / "archive").write_bytes(bytes(512) + (content := (long_encoded / name).read_bytes()) + bytes(512))
    info = probe(media := Embedded(tmp_path / "archive", 512, len(content)))
    first = decode(media, info, info.frames - 9000, 3000)
    before = bytes_read()
    np.testing.assert_array_equal(decode(media, info, info.frames - 9000, 3000), first)
    assert 0 < bytes_read() - before < len(content) / 3


def test_a_replaced_file_is_indexed_anew(tmp_path):
    """The frames of the two lie at other places, and the modification time is put back."""
    settings = {"bit_rate": 48000, "options": {"abr": "1"}}
    path = encode(tmp_path / "a.mp3", noise(60000), 32000, "libmp3lame", **settings)
    corpus, status = wf.Corpus.open(path), path.stat()
    corpus.audio(0, 30000, 999)
    encode(path, tone(300, 60000), 32000, "libmp3lame", bit_rate=96000)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(ffmpeg, "decode")
        np.testing.assert_allclose(corpus.audio(0, 30000, 999), with_pyav(path)[:, 30000:30999], rtol=0, atol=5e-6)


def test_kept_indexes_stay_within_their_limit(long_encoded, tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_KEPT_BYTES", 80_000)
    for number in range(9):
        shutil.copy(long_encoded / "a.mp3", tmp_path / f"{number}.mp3")
    corpus = wf.Corpus.open(tmp_path)
    for row in range(9):
        corpus.audio(row, 5000, 10)
    assert 40_000 < sum(index.size_bytes for index in kept._shelf.indexes.values()) <= 80_000


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_flac_in_memory_is_exact(subtype, only_packets):
    soundfile.write(file := io.BytesIO(), noise((3, 30000)).T * 0.77, 44100, subtype, format="FLAC")

    def media():
        return io.BytesIO(file.getvalue())

    expected = soundfile.read(media(), dtype="float32")[0].T
    np.testing.assert_array_equal(as_float(decode(media, probe(media), 0, 30000)), expected)
    np.testing.assert_array_equal(as_float(decode(media, probe(media), 5000, 24000)), expected[:, 5000:29000])


@pytest.mark.parametrize(("name", "subtype"), [("a.flac", "PCM_16"), ("a.ogg", "OPUS"), ("a.ogg", "VORBIS")])
def test_one_wrong_bit_is_refused_where_the_format_has_checksums(tmp_path, name, subtype):
    soundfile.write(path := tmp_path / name, noise(160000), 16000, subtype)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with refused(name, "damaged"):
        wf.Corpus.open(path).audio(0)
