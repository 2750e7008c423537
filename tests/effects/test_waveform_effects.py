import io
import itertools

import numpy as np
import pyloudnorm
import pytest
import scipy.signal
import scipy.stats
import soundfile
from helpers import RATE, applied, every_effect, level_db, noise, refused, strongest_hz, tone, write_wav
from hypothesis import given, settings
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.effects.spec import parse


def run(spec, samples, rate=RATE, seed=0):
    return wf.Augment(spec)(samples, rate, seed=seed)


def test_sample_effects_match_deepspeech(deepspeech):
    cases, arrays = deepspeech
    cases = [case for case in cases if "input" in case]
    assert len(cases) == 14
    for case in cases:
        augment = wf.Augment(f"deepspeech[{case['spec']}]")
        ours = augment(arrays[case["input"]], case["sample_rate"], seed=0, clock=case["clock"])
        tolerance = 1e-2 if case["spec"].startswith("resample") else 1e-6
        np.testing.assert_allclose(ours, arrays[case["output"]], rtol=0, atol=tolerance, err_msg=case["spec"])


def test_reverb_matches_scipy_on_a_long_stereo_clip():
    dry = noise((2, 30000))
    wet = dry.astype(float)
    for prime in (17, 19, 23, 29, 31):
        wet += scipy.signal.lfilter([1], np.r_[1, np.zeros(int(3 * (prime / 17) * RATE / 1000) - 1), -(10**-0.2)], dry)
    expected = wet * np.abs(dry).max() / np.abs(wet).max()
    np.testing.assert_allclose(run("reverb[delay=3,decay=4]", dry), expected, rtol=0, atol=1e-6)


def test_simple_effects():
    clip = noise((3, 1001), level=0.8)
    for spec, expected in {
        "gain[db=20]": 10 * clip,
        "polarity": -clip,
        "swap_channels": clip[::-1],
        "clip[threshold=0.1]": clip.clip(-0.1, 0.1),
        "clip[threshold=0.5,relative=true]": clip.clip(-np.abs(clip).max() / 2, np.abs(clip).max() / 2),
        "shift[ms=7]": np.pad(clip, ((0, 0), (7, 0)))[:, :-7],
        "shift[ms=-7]": np.pad(clip, ((0, 0), (0, 7)))[:, 7:],
        "shift[ms=5000]": 0 * clip,
        "shift[ms=1700,wrap=true]": np.roll(clip, 1700, axis=1),
        "shift[ms=-30,wrap=true]": np.roll(clip, -30, axis=1),
        "resample[rate=2000]": clip,
    }.items():
        np.testing.assert_allclose(run(spec, clip, 1000), expected, rtol=1e-6, err_msg=spec)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 9])
@pytest.mark.parametrize(
    ("spec", "edges"),
    [
        ("lowpass[cutoff=3000", 3000),
        ("lowpass[cutoff=40", 40),
        ("highpass[cutoff=20", 20),
        ("highpass[cutoff=23000", 23000),
        ("bandpass[low=300,high=3400", [300, 3400]),
        ("bandpass[low=20,high=20000", [20, 20000]),
        ("bandpass[low=990,high=1010", [990, 1010]),
    ],
)
def test_filters_match_scipys_butterworth(spec, edges, order):
    clip = noise((2, 20003))
    sections = scipy.signal.butter(order, edges, spec.partition("[")[0], fs=48000, output="sos")
    expected = scipy.signal.sosfilt(sections, clip)
    np.testing.assert_allclose(run(f"{spec},order={order}]", clip, 48000), expected, rtol=0, atol=1e-5)


def test_filters_beyond_half_the_rate():
    np.testing.assert_array_equal(run("lowpass[cutoff=4000]", noise(99), 8000), noise(99))
    for spec in ("highpass[cutoff=100:4000]", "bandpass[high=3900~100]", "equalizer[center=5000]"):
        with refused(spec, "below half the rate, 4000 Hz"):
            run(spec, noise(99), 8000)


@pytest.mark.parametrize(
    ("shape", "gains_db"), [("peak", [0, 9, 0]), ("lowshelf", [9, 4.5, 0]), ("highshelf", [0, 4.5, 9])]
)
def test_the_equalizers_response(shape, gains_db):
    response = run(f"equalizer[n=1,center=1000,gain=9,q=0.7,shape={shape}]", np.eye(1, 16000)[0], 16000)
    np.testing.assert_allclose(20 * np.log10(np.abs(np.fft.rfft(response)))[[0, 1000, 8000]], gains_db, atol=1e-3)


def test_equalizer_bands_are_the_cookbooks_peaks():
    result, drawn = applied("equalizer[n=4~2,q=2~1]", noise((1, 5000)), RATE)
    expected = noise(5000)
    assert len(set(drawn["center"])) == drawn["n"] > 1
    for center, gain, q in zip(drawn["center"], drawn["gain"], drawn["q"], strict=True):
        angle, root = 2 * np.pi * center / RATE, 10 ** (gain / 40)
        b, a = ([1 + x, -2 * np.cos(angle), 1 - x] for x in np.sin(angle) / (2 * q) * np.array([root, 1 / root]))
        expected = scipy.signal.lfilter(b, a, expected)
    np.testing.assert_allclose(result[0], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("rate", [8000, 48000])
@pytest.mark.parametrize(("color", "db_per_octave"), [("white", 0), ("pink", -3.01), ("brown", -6.02)])
def test_noise_has_its_ratio_and_slope(color, db_per_octave, rate):
    clean = np.stack([tone(440, 400_000, rate)] * 2)
    added = run(f"noise[snr=10,color={color}]", clean, rate) - clean
    assert level_db(clean) - level_db(added) == pytest.approx(10, abs=1e-3)
    assert abs(np.corrcoef(np.diff(added))[0, 1]) < 0.01
    hz, power = scipy.signal.welch(added[0], rate, nperseg=4096)
    lows = 100 * 2.0 ** np.arange(np.log2(rate / 800))
    octaves = [10 * np.log10(np.mean((power * hz ** (-db_per_octave / 3.01))[(hz >= f) & (hz < 2 * f)])) for f in lows]
    assert np.ptp(octaves) < 1


def test_random_fields_are_normal_and_independent():
    first, second = (applied("add[stddev=1]", np.zeros((64, 4001)), 1, key=np.array([key]))[0] for key in (5, 6))
    assert scipy.stats.kstest(first.ravel(), "norm").pvalue > 0.01
    assert scipy.stats.kurtosis(first.ravel()) == pytest.approx(0, abs=0.04)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(first, 16, 1)):
        assert abs(np.mean(first * other)) < 0.008  # Four deviations of this mean.
        assert abs(np.corrcoef(first.ravel() ** 2, other.ravel() ** 2)[0, 1]) < 0.008


@pytest.mark.parametrize("channels", [1, 2, 5])
@pytest.mark.parametrize("rate", [16000, 48000])
def test_loudness_matches_pyloudnorm(ljspeech, rate, channels):
    speech = np.concatenate([ljspeech.audio(0)[0], np.zeros(50000, np.float32), ljspeech.audio(1)[0] / 30])
    clip = np.stack([np.roll(speech, 999 * n) / (1 + n) for n in range(channels)])[:, :288000]
    measured = pyloudnorm.Meter(rate, filter_class="DeMan").integrated_loudness(run("loudness[lufs=-31]", clip, rate).T)
    assert measured == pytest.approx(-31, abs=0.02 if rate == 48000 else 0.12)  # Its high-pass gains with lower rates.


@pytest.mark.parametrize("samples", [9600, 96000])
def test_loudness_of_the_standards_sine(samples):
    assert np.abs(run("loudness[lufs=-3.01]", tone(997, samples, 48000), 48000)).max() == pytest.approx(1, abs=2e-3)
    np.testing.assert_array_equal(run("loudness", tone(997, samples, level=1e-5)), tone(997, samples, level=1e-5))


@pytest.mark.parametrize("channels", [1, 2])
def test_real_impulse_responses_match_direct_convolution(shared, channels):
    rooms, dry = wf.Corpus.open(shared / "data/rir"), noise((channels, 70001))
    assert len(rooms) == 5
    for row in rooms.table.to_pylist():
        response = soundfile.read(row["path"], always_2d=True)[0].T[:channels]
        response = np.broadcast_to(response, (channels, response.shape[1]))
        direct = np.abs(response).max(axis=0).argmax()
        wet = scipy.signal.fftconvolve(dry, response, axes=1)[:, direct : direct + dry.shape[1]]
        ours = run(wf.effects.ImpulseResponse(row["path"]), dry, row["rate"])
        np.testing.assert_allclose(ours, wet * np.linalg.norm(dry) / np.linalg.norm(wet), rtol=0, atol=2e-6)


def test_an_array_gets_the_first_channels_of_a_larger_room(tmp_path):
    responses = noise((8, 300), level=0.05)
    responses[:, 20] = 0.9
    dry = noise((1, 3000), 1).repeat(4, axis=0)
    wet = scipy.signal.fftconvolve(dry, responses[:4], axes=1)[:, 20:3020]
    ours = run(f"impulse_response[{write_wav(tmp_path / 'room.wav', responses, subtype='FLOAT')}]", dry)
    np.testing.assert_allclose(ours, wet * np.linalg.norm(dry) / np.linalg.norm(wet), rtol=0, atol=2e-6)


def test_a_room_with_too_few_channels_is_refused(tmp_path):
    room = write_wav(tmp_path / "stereo.wav", noise((2, 300)))
    array = write_wav(tmp_path / "array.wav", noise((4, 3000)))
    with refused("stereo.wav", "2 channels, too few for sound with 4", "mono"):
        wf.Excerpts(array, channels=None, augment=f"one_of[gain,impulse_response[{room}]]")
    with refused("stereo.wav", "too few"):
        run(f"impulse_response[{room}]", noise((3, 3000)))


@pytest.mark.parametrize(("spec", "peak"), [("volume", 1), ("volume[dbfs=-1]", 0.8913), ("volume[dbfs=-20]", 0.1)])
def test_volume_is_in_decibels_below_full_scale(spec, peak):
    clip = noise((2, 999))
    np.testing.assert_allclose(run(spec, clip), clip * peak / np.abs(clip).max(), rtol=1e-4)


def test_an_impulse_response_at_another_rate_keeps_the_timing(tmp_path):
    room = write_wav(tmp_path / "room.wav", 0.5 * np.eye(1, 9000, 3000)[0] + 0.1 * np.eye(1, 9000, 6000)[0], 48000)
    wet = run(f"impulse_response[{room}]", np.eye(1, 5000, 700)[0], 16000)
    assert (wet.argmax(), wet[1200:].argmax() + 1200) == (700, 1700)
    with refused("quiet.wav", "silent"):
        run(f"impulse_response[{write_wav(tmp_path / 'quiet.wav', np.zeros(99))}]", noise(99))


@pytest.mark.parametrize("factor", [0.8, 1.0, 1.1])
def test_speed_changes_pitch_and_length(factor):
    faster = run(f"speed[factor={factor}]", np.stack([tone(1000, RATE), tone(300, RATE)]))
    assert faster.shape == (2, int(RATE / factor + 0.5))
    expected = np.stack([tone(hz * factor, faster.shape[1]) for hz in (1000, 300)])
    np.testing.assert_allclose(faster[:, 500:-500], expected[:, 500:-500], rtol=0, atol=1e-4)


@pytest.mark.parametrize("hz", [60, 440, 3100])
@pytest.mark.parametrize(
    ("spec", "pace", "pitch"),
    [
        ("time_stretch[factor=0.5]", 0.5, 1),
        ("time_stretch[factor=1.3]", 1.3, 1),
        ("pitch_shift[semitones=7]", 1, 2 ** (7 / 12)),
        ("pitch_shift[semitones=-3]", 1, 2 ** (-3 / 12)),
    ],
)
def test_stretch_and_shift_keep_a_tone_pure_and_in_time(spec, pace, pitch, hz):
    clip = np.concatenate([tone(hz, 2 * RATE), np.zeros(RATE, np.float32)])
    result = run(spec, np.stack([clip, clip / 2]))
    np.testing.assert_allclose(result[1], result[0] / 2, atol=1e-6)
    assert result.shape[1] == round(len(clip) / pace)
    assert np.flatnonzero(np.abs(result[0]) > 0.25)[-1] / RATE == pytest.approx(2 / pace, abs=0.04)
    steady = result[0, 1000 : 1000 + RATE]
    assert strongest_hz(steady, RATE) == pytest.approx(hz * pitch, abs=1, rel=1e-3)
    assert np.abs(np.abs(scipy.signal.hilbert(steady))[3000:-3000] - 0.5).max() < 0.03


def test_resample_removes_only_the_top():
    result = run("resample[rate=8000]", tone(3000, 9999) + tone(4300, 9999))
    np.testing.assert_allclose(
        result[500:-500], tone(3000, 9999)[500:-500], rtol=0, atol=6e-4
    )  # soxr's ripple: 0.01 dB.


@pytest.mark.parametrize("codec", ["opus", "mp3"])
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 1), (22050, 2), (44100, 3), (96000, 1)])
def test_a_click_stays_where_it_was(codec, rate, channels):
    clip, places = np.zeros((channels, rate // 2 + 7), np.float32), rate // 4 + 1500 * np.arange(channels)
    clip[np.arange(channels), places] = 0.9
    result = run(f"codec[format={codec},bitrate=96000]", clip, rate)
    assert result.shape == clip.shape
    np.testing.assert_array_equal(np.abs(result).argmax(axis=1), places)


@pytest.mark.parametrize(("codec", "bitrates"), [("opus", [3200, 12000, 64000]), ("mp3", [3200, 24000, 96000])])
def test_more_bits_code_real_speech_better_to_its_end(ljspeech, codec, bitrates):
    speech = ljspeech.audio(0, 3000, 30000)[0]
    errors = [run(f"codec[format={codec},bitrate={bitrate}]", speech) - speech for bitrate in bitrates]
    ratios = [level_db(speech) - level_db(error) for error in errors]
    assert all(worse + 2 < better for worse, better in itertools.pairwise(ratios))
    assert level_db(speech[-100:]) - level_db(errors[-1][-100:]) > 6
    assert np.corrcoef(run(f"codec[format={codec},bitrate=96000]", 9 * speech), (9 * speech).clip(-1, 1))[0, 1] > 0.97


def test_mulaw_matches_libsndfile_and_clips():
    every_value, file = np.arange(-32767, 32768, dtype=np.int16), io.BytesIO()
    soundfile.write(file, every_value, 8000, "ULAW", format="wav")
    expected = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]
    np.testing.assert_array_equal(run("codec[format=mulaw]", every_value / 32768), expected)
    np.testing.assert_array_equal(run("codec[format=mulaw]", np.array([-5, 1.01])), expected[[0, -1]])


@settings(max_examples=20)
@given(st.sampled_from([0, 1, 2, 15, 33, 700]), st.integers(1, 3), st.integers(0, 99))
def test_waveform_effects_take_any_clip_and_leave_the_input_alone(noise_folder, length, channels, seed):
    source = noise_folder / "a.wav" if channels > 2 else noise_folder  # Its other file is too small a room.
    for spec in [spec for spec in every_effect(source, p=1) if parse(spec).domain == "sample"]:
        for samples in (noise((channels, length)), np.zeros((channels, length), np.float32)):
            before = samples.copy()
            result = run(spec, samples, seed=seed)
            assert np.isfinite(result).all()
            assert before.any() or np.abs(result).max(initial=0) < 1e-3, spec
            assert (result.size > 0) == (length > 0)
            np.testing.assert_array_equal(samples, before)


@pytest.mark.parametrize("spec", ["time_stretch[factor=0.9]", "time_stretch[factor=1.1]", "pitch_shift[semitones=1]"])
def test_stretching_keeps_the_very_end(spec):
    ending = tone(2000, 220)
    assert 0.7 < np.sum(run(spec, np.pad(ending, (RATE, 0))) ** 2) / np.sum(ending**2) < 1.5
