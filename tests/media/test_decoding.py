import json
import os
import struct

import av
import numpy as np
import pytest
import soundfile
from helpers import encode, level_db, noise, refused, tone, whole_batch, write_wav
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.corpus.corpus import clips_of
from wavefeed.stores.reader import ClipReader


def ffmpeg_samples(path):
    with av.open(str(path)) as container:
        return np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)


def test_real_files_decode_as_ffmpeg_does_or_are_refused(shared):
    folder = shared / "data/formats"
    cut_short = {"scipy/test-44100Hz-le-1ch-4bytes-early-eof.wav"}
    corrections = {
        "scipy/test-44100Hz-2ch-32bit-float-be.wav": {
            "sample_rate": 44100,
            "channels": 2,
            "frames": 441,
            "rms": 0.5703,
        },
        "scipy/test-44100Hz-be-1ch-4bytes.wav": {"sample_rate": 44100, "channels": 1, "frames": 4410, "rms": 0.4985},
        "scipy/test-8000Hz-be-3ch-5S-24bit.wav": {"rms": 0.57735},
        "tinytag/ogg_with_image.ogg": {"frames": 4410},
        "tinytag/mpeg4_with_image.m4a": {"frames": 10348, "rms": 1.378e-5},  # Without AAC's end padding.
    }
    for name, listed in json.loads((folder / "expected.json").read_text()).items():
        expected = listed | corrections.get(name, {})
        if "frames" not in expected or name in cut_short:
            with refused(folder / name, "damaged"):
                wf.Corpus.open(folder / name)
            continue
        corpus = wf.Corpus.open(folder / name)
        audio, rate = corpus.audio(0), corpus.table["rate"][0].as_py()
        assert rate == (8000 if "8000 Hz" in listed.get("note", "") else expected["sample_rate"]), name
        assert audio.shape == (expected["channels"], expected["frames"] * rate // expected["sample_rate"]), name
        rms = np.linalg.norm(audio.astype(float)) / np.sqrt(max(audio.size, 1))
        assert rms == pytest.approx(expected["rms"], rel=3e-3, abs=2e-6), name


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_depth_is_scaled_by_its_own_format(tmp_path, subtype):
    stereo = np.stack([tone(440, 3000), tone(1000, 3000)])
    corpus = wf.Corpus.open(write_wav(tmp_path / "a.wav", stereo, subtype=subtype))
    tolerance = 1 / 128 if subtype == "PCM_U8" else 1 / 32768
    np.testing.assert_allclose(corpus.audio(0), stereo, rtol=0, atol=tolerance)
    mono = whole_batch(wf.Speech(corpus, features=None, text=None))["audio"][0]
    np.testing.assert_allclose(mono, stereo.mean(axis=0), rtol=0, atol=tolerance)


@pytest.mark.parametrize("settings", [{"bit_rate": 64000}, {"options": {"abr": "1"}, "bit_rate": 48000}])
@pytest.mark.parametrize("tagged", [False, True])
def test_an_mp3_has_its_decoded_length(tmp_path, settings, tagged):
    """The quiet half makes a variable rate vary."""
    samples = np.concatenate([noise(40000), np.zeros(60000, np.float32)])
    path = encode(tmp_path / "a.mp3", samples, 32000, "libmp3lame", {"write_xing": str(int(tagged))}, **settings)
    corpus, expected = wf.Corpus.open(path), ffmpeg_samples(path)
    assert corpus.table["frames"][0].as_py() == expected.shape[1] >= len(samples)
    np.testing.assert_allclose(corpus.audio(0), expected, rtol=0, atol=1e-5)


def test_real_untagged_mp3s_have_their_decoded_length(shared):
    corpus = wf.Corpus.open([shared / "data/commonvoice/old/en", shared / "data/commonvoice/current/tw"])
    assert corpus.table["frames"].to_pylist() == [ffmpeg_samples(p).shape[1] for p in corpus.table["path"].to_pylist()]


def test_mp3s_with_trailing_junk_or_cut_short(tmp_path):
    path = encode(tmp_path / "a.mp3", noise(50000), 32000, "libmp3lame", {"write_xing": "0"})
    clean = wf.Corpus.open(path).audio(0)
    path.write_bytes(path.read_bytes() + b"LYRICSBEGIN" + b"la " * 99)
    np.testing.assert_array_equal(wf.Corpus.open(path).audio(0), clean)
    tagged = encode(tmp_path / "b.mp3", noise(50000), 32000, "libmp3lame")
    tagged.write_bytes(tagged.read_bytes()[:5000])
    with refused("b.mp3", "cut short"):
        wf.Corpus.open(tagged)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3", "a.m4a"])
def test_a_window_is_a_slice_of_the_whole(tmp_path, name):
    path, samples = tmp_path / name, tone(300, 60000, 32000) + noise(60000, level=0.05)
    if name == "a.m4a":
        encode(path, samples, 32000, "aac")
    else:
        soundfile.write(path, samples, 32000)
    corpus = wf.Corpus.open(path)
    whole = corpus.audio(0)
    assert whole.shape == (1, 60000)
    for start, frames in [(0, 1), (31234, 5000), (59000, 9999), (60000, 5), (100, 0), (70000, None)]:
        expected = whole[:, start:][:, :frames]
        np.testing.assert_allclose(corpus.audio(0, start, frames), expected, rtol=0, atol=2e-3 * (name == "a.ogg"))


@pytest.mark.parametrize("declared", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_a_piped_wav_has_its_true_length(tmp_path, declared):
    content = bytearray(write_wav(tmp_path / "a.wav", noise(5000)).read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", declared)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_array_equal(wf.Corpus.open(tmp_path / "a.wav").audio(0)[0], noise(5000))


@pytest.mark.parametrize("content", [b"", b"ID3", b"<html>no</html>", b"ffconcat version 1.0\nfile good.wav\n"])
def test_other_content_under_an_audio_name_is_refused(tmp_path, content):
    write_wav(tmp_path / "good.wav", noise(500))
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for name in ("bad.wav", "bad.mp3", "bad.au"):
        (tmp_path / name).write_bytes(content)
        with refused(name, "damaged or in no known format"):
            wf.Corpus.open(tmp_path / name)
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208


def test_faults_that_show_only_when_reading(tmp_path):
    flac = write_wav(tmp_path / "cut.flac", noise(50000))
    flac.write_bytes(flac.read_bytes()[:30000])
    with refused("cut.flac", "damaged"):
        wf.Corpus.open(flac).audio(0)
    with refused("nan.wav", "NaN"):
        wf.Corpus.open(write_wav(tmp_path / "nan.wav", [0.1, np.nan], subtype="FLOAT")).audio(0)
    corpus = wf.Corpus.open(write_wav(tmp_path / "grown.wav", noise(500)))
    write_wav(tmp_path / "grown.wav", noise(600))
    with refused("grown.wav", "changed since"):
        corpus.audio(0)


def test_resampling_keeps_tones_and_removes_aliases(tmp_path):
    write_wav(tmp_path / "high.wav", tone(5000, 22050), subtype="FLOAT")
    write_wav(tmp_path / "low.wav", tone(1000, 22050), subtype="FLOAT")
    high, low = whole_batch(wf.Speech(tmp_path, features=None, text=None, rate=8000))["audio"][:, 500:-500]
    assert level_db(high) < -100
    np.testing.assert_allclose(low, tone(1000, 8000, 8000)[500:-500], rtol=0, atol=1e-4)


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    return wf.Corpus.open(write_wav(tmp_path_factory.mktemp("long") / "a.wav", noise((2, 99001)), 44100))


@given(st.sampled_from([8000, 16000, 22050, 22051, 48000]), st.sampled_from([None, 4000, 8000]), st.data())
def test_a_resampled_window_is_a_slice_of_the_resampled_whole(long_clip, rate, band_rate, data):
    reader = ClipReader(clips_of(long_clip), rate, mono=True, band_rate=band_rate)
    length = int(reader.lengths[0])
    assert length == int(99001 * rate / 44100 + 0.5)
    start = data.draw(st.integers(0, length - 1))
    count = data.draw(st.integers(1, length - start))
    whole = reader.window(0, 0, length)
    np.testing.assert_allclose(reader.window(0, start, count), whole[:, start : start + count], rtol=0, atol=1e-5)


def test_windows_near_the_end_of_real_vorbis_and_awkward_flac_files(shared):
    names = ["noise/background/hens.ogg", "formats/audiomentations/perfect-alley1.ogg"]
    for name in [*names, "formats/tinytag/with_padded_id3_header.flac"]:
        corpus = wf.Corpus.open(shared / "data" / name)
        whole = corpus.audio(0)
        for start in whole.shape[1] - np.geomspace(1, whole.shape[1], 12).astype(int):
            np.testing.assert_allclose(corpus.audio(0, start, 99), whole[:, start : start + 99], rtol=0, atol=2e-3)


@pytest.mark.parametrize("container", ["NIST", "RF64", "W64", "AU", "CAF", "OGG", "AIFF"])
def test_half_a_file_is_refused_in_any_container(tmp_path, container):
    file = write_wav(tmp_path / "a.wav", noise(90000), subtype=None, format=container)
    assert wf.Corpus.open(file).table["frames"][0].as_py() == 90000
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with refused("a.wav", "damaged"):
        wf.Corpus.open(file).audio(0)


def test_chained_ogg_streams_are_all_read(tmp_path):
    parts = [write_wav(tmp_path / f"{n}.ogg", noise(30000, n), subtype="VORBIS").read_bytes() for n in range(2)]
    (tmp_path / "both.ogg").write_bytes(b"".join(parts))
    assert wf.Corpus.open(tmp_path / "both.ogg").audio(0).shape[1] == pytest.approx(60000, abs=2048)
