"""Our MP3 decoder, against FFmpeg's."""

import itertools

import av
import numpy as np
import pytest
import soxr
from helpers import noise, whole_batch

import wavefeed as wf
from wavefeed.media import batch, ffmpeg, serving

RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
MODES = {
    "mono": (1, {"bit_rate": 32000}),
    "stereo": (2, {"bit_rate": 64000, "options": {"joint_stereo": "0"}}),
    "joint": (2, {"bit_rate": 48000, "options": {"abr": "1"}}),
    "no reservoir": (2, {"bit_rate": 64000, "options": {"reservoir": "0"}}),
}


@pytest.fixture
def only_ours(monkeypatch):
    """Take away both of FFmpeg's ways."""
    monkeypatch.setattr(batch, "_steps", np.zeros_like(batch._steps))
    monkeypatch.setitem(batch._STEPS, serving.MP3, batch._STEPS[serving.MP3][:2])
    monkeypatch.delattr(ffmpeg, "decode")


def by_ffmpeg(path):
    with av.open(str(path)) as container:
        return np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])


def by_lame(path, rate, channels, settings):
    """Tones, noise and clicks, which call for long and short blocks, in channels that are partly alike."""
    times = np.arange(2 * rate) / rate
    common = 0.2 * np.sin(2 * np.pi * 440 * times) + noise(len(times), level=0.05) + 0.6 * (times * 3 % 1 < 0.002)
    samples = np.stack([common + noise(len(times), channel + 1, 0.2) * (times > 1) for channel in range(channels)])
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libmp3lame", rate, layout=["mono", "stereo"][channels - 1], **settings)
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32), "fltp", stream.layout.name)
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def assert_agrees(path):
    corpus, expected = wf.Corpus.open(path), by_ffmpeg(path)
    rate, whole = corpus.table["rate"][0].as_py(), corpus.audio(0)
    assert whole.shape == expected.shape, path
    np.testing.assert_allclose(whole, expected, rtol=0, atol=1e-5, err_msg=str(path))
    start = whole.shape[1] // 2
    np.testing.assert_array_equal(corpus.audio(0, start, 999), whole[:, start : start + 999])
    for new_rate in (16000, 8000):
        ours = whole_batch(wf.Excerpts(corpus, rate=new_rate, channels=None))["audio"][0]
        theirs = soxr.resample(expected.T, rate, new_rate).T
        assert ours.shape == theirs.shape
        window = np.hanning(ours.shape[1])
        error, sound = (np.fft.rfft(each * window)[:, : ours.shape[1] * 7 // 16] for each in (ours - theirs, theirs))
        assert np.linalg.norm(error) <= np.linalg.norm(sound) * 10 ** (-70 / 20), path


@pytest.mark.parametrize(("rate", "mode"), list(itertools.product(RATES, MODES)))
def test_what_lame_writes(tmp_path, only_ours, rate, mode):
    assert_agrees(by_lame(tmp_path / "a.mp3", rate, *MODES[mode]))


def test_every_real_file(shared):
    files = [file for file in sorted((shared / "data").rglob("*.mp3")) if file.stat().st_size > 1000]
    readable = [file for file in files if len(wf.Corpus.open([file, files[0]], on_error="skip")) == 2]
    assert len(readable) >= len(files) - 2 > 10
    for file in readable:
        assert_agrees(file)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["mono", "joint"])
def test_damage_inside_frames_gives_finite_sound_or_our_error(tmp_path, mode):
    """The headers stay whole, so that the damage reaches the decoder."""
    random, outcomes = np.random.default_rng(0), []
    for rate in (8000, 22050, 48000):
        content = np.frombuffer(by_lame(tmp_path / "a.mp3", rate, *MODES[mode]).read_bytes(), np.uint8)
        with av.open(str(tmp_path / "a.mp3")) as container:
            frames = np.array([(packet.pos, packet.size) for packet in container.demux() if packet.size])
        for copy in range(60):
            starts, sizes = frames[random.integers(len(frames), size=1 + copy)].T
            damaged = content.copy()
            damaged[starts + 4 + ((sizes - 4) * random.random(len(sizes)) ** 3).astype(int)] = random.integers(256)
            damaged[starts[:2] + 3] ^= np.uint8(copy % 4 << 4)  # The kinds of joint stereo.
            (path := tmp_path / f"{rate}-{copy}.mp3").write_bytes(damaged.tobytes())
            try:
                outcomes.append(np.isfinite(whole_batch(wf.Excerpts(path, rate=8000, channels=None))["audio"]).all())
            except wf.WavefeedError:
                outcomes.append(None)
    assert outcomes.count(True) > 50
    assert False not in outcomes


@pytest.mark.parametrize("rate", [44100, 22050])
def test_intensity_stereo(tmp_path, only_ours, rate):
    """LAME never writes it. With its flag set, a silent second channel is filled from the first."""
    path = by_lame(tmp_path / "a.mp3", rate, 2, {"bit_rate": 32000})
    content, plain = np.frombuffer(path.read_bytes(), np.uint8).copy(), by_ffmpeg(path)
    with av.open(str(path)) as container:
        content[[packet.pos + 3 for packet in container.demux() if packet.size]] |= 0x10
    path.write_bytes(content.tobytes())
    assert abs(by_ffmpeg(path) - plain).max() > 0.01
    np.testing.assert_allclose(wf.Corpus.open(path).audio(0), by_ffmpeg(path), rtol=1e-4, atol=1e-4)
