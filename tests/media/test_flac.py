import io

import av
import numpy as np
import pytest
import soundfile
from helpers import noise, tone
from hypothesis import given, settings
from hypothesis import strategies as st

from wavefeed.media.batch import decode_one
from wavefeed.media.decode import as_float
from wavefeed.media.info import MediaInfo


def ours(content, info, start=0, count=None):
    """None where the file is left to libsndfile."""
    count = info.frames - start if count is None else count
    room = np.empty(count * info.channels, np.float32)
    samples, _ = decode_one("", io.BytesIO(content), info, start, count, room)
    return samples if samples is None else as_float(samples)


def theirs(content):
    samples, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    return samples.T, MediaInfo(rate, samples.shape[1], len(samples), "libsndfile")


def signal(channels, frames, seed):
    """Stretches that call for each kind of subframe, and for each way to code a stereo pair."""
    random = np.random.default_rng(seed)
    sweep = tone(100 * (1 + seed % 50), frames, level=0.9) + noise(
        (channels, frames), seed, 10 ** -random.uniform(1, 5)
    )
    clicks = (random.random((channels, frames)) < 0.002) * 0.99
    kinds = [sweep, noise((channels, frames), seed, 0.999), 0 * sweep + 0.25, np.round(sweep * 64) / 64, clicks]
    kinds += [sweep * np.linspace(1, 0.1, channels)[:: random.choice([1, -1]), None]]
    choices = np.repeat(random.integers(len(kinds), size=frames // 5000 + 1), 5000)[:frames]
    return np.choose(choices, kinds).clip(-1, 0.999)


def by_libflac(samples, rate, subtype, level):
    soundfile.write(out := io.BytesIO(), samples.T, rate, subtype, format="FLAC", compression_level=level)
    return out.getvalue()


def by_ffmpeg(samples, rate, subtype, level):
    options = {"compression_level": str(round(12 * level)), "frame_size": str([16, 192, 1000, 4608, 30000][rate % 5])}
    kind, layout = ("s16", np.int16) if subtype == "PCM_16" else ("s32", np.int32), av.AudioLayout(f"{len(samples)}c")
    words = (samples.T.reshape(1, -1) * np.iinfo(kind[1]).max).astype(kind[1])
    with av.open(out := io.BytesIO(), "w", "flac") as container:
        stream = container.add_stream("flac", rate, options, layout=layout, format=kind[0])
        frame = av.AudioFrame.from_ndarray(words, kind[0], layout)
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return out.getvalue()


@settings(max_examples=150)
@given(
    st.sampled_from([by_libflac, by_ffmpeg]),
    st.sampled_from([1, 1, 2, 2, 2, 3, 8]),
    st.integers(20, 45000),
    st.sampled_from([16000, 11021, 44102, 48003, 8004, 37000]),
    st.sampled_from(["PCM_16", "PCM_24"]),
    st.sampled_from([0, 0.3, 0.6, 1]),
    st.integers(0, 999),
)
def test_what_two_encoders_write_equals_libsndfile_s_reading(encoder, channels, frames, rate, subtype, level, seed):
    expected, info = theirs(content := encoder(signal(channels, frames, seed), rate, subtype, level))
    np.testing.assert_array_equal(ours(content, info), expected)
    start, count = frames * seed // 2000, max(1, frames // 3)
    np.testing.assert_array_equal(ours(content, info, start, count), expected[:, start : start + count])


def test_real_recordings_are_exact(shared):
    files = list((shared / "data/librispeech").rglob("*.flac"))
    assert files
    for file in files:
        expected, info = theirs(file.read_bytes())
        np.testing.assert_array_equal(ours(file.read_bytes(), info), expected)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_damage_is_never_taken_for_sound(subtype):
    expected, info = theirs(content := by_libflac(signal(2, 30000, 1), 16000, subtype, 0.6))
    random, refusals = np.random.default_rng(0), 0
    for place in [*range(300), *random.integers(len(content), size=1200).tolist()]:
        flipped = content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]
        for damaged in (flipped, content[:place], content[:place] + bytes(len(content) - place)):
            samples = ours(damaged, info)
            refusals += samples is None
            assert samples is None or np.array_equal(samples, expected)
    assert refusals > 4000
