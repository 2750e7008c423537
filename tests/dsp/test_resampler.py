"""The resampler against closed forms and soxr, and its promises about windows and memory."""

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import kernel
from wavefeed.dsp.resampler import input_span, resample_channel, room_for
from wavefeed.dsp.resampler_rows import resampled
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import floats_at

STEPS = [1 / 15360, 1 / 3, 0.5, 0.9137, 1 - 1e-9, 1.088, 1.378125, 1.999, 2, 2.75625, 3, 7.3, 8, 12, 17.5, 441]
FLOOR = 10 ** (-93 / 20)  # The interpolator, the cut tail of the filter and rounding add up to -95 dB at worst.
GUARD = 64


@kernel
def _call(source, held_first, step, first, out, room):
    source_at, out_at = floats_at(source.ctypes.data), floats_at(out.ctypes.data)
    resample_channel(source_at, held_first, len(source), step, first, len(out), out_at, room)


def window(held, held_first, step, first, count, room=None):
    """Resample with NaN around the input and in the room, and check that nothing is written around the output."""
    if room is None:
        buffers = Buffers(spares=1)
        room_for(np.array([step]), buffers).fill(np.nan)
        room = room_for(np.array([step]), buffers)
    source = np.pad(held.astype(np.float32), GUARD, constant_values=np.nan)
    out = np.full(count + 2 * GUARD, np.nan, np.float32)
    _call(source[GUARD:-GUARD], held_first, float(step), first, out[GUARD:-GUARD], room)
    assert np.isnan(out[:GUARD]).all()
    assert np.isnan(out[-GUARD:]).all()
    assert np.isfinite(out[GUARD:-GUARD]).all()
    return out[GUARD:-GUARD]


def resample(clip, step, count):
    return resampled(Rows.single(clip, 1), np.array([step], float), np.array([count])).row(0)


def span(step, first, count):
    starts, ends = input_span(np.array([step], float), np.array([first]), np.array([count]))
    return int(starts[0]), int(ends[0])


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def resampled_tone(frequency, step, first=12_345, count=2000):
    """An endless tone resampled, and its closed form. `frequency` is a share of the lower Nyquist frequency."""
    start, end = span(step, first, count)
    radians = np.pi * frequency / max(step, 1)
    out = window(np.cos(radians * np.arange(end - start) + 1), start, step, first, count)
    return out, np.cos(radians * (np.arange(first, first + count) * step - start) + 1)


@pytest.mark.parametrize("step", STEPS)
def test_a_tone_in_the_passband_comes_out_without_delay_loss_or_images(step):
    for frequency in (0, 0.013, 0.31, 0.62, 0.87, 0.91):
        np.testing.assert_allclose(*resampled_tone(frequency, step), rtol=0, atol=FLOOR)


@pytest.mark.parametrize("step", [step for step in STEPS if step > 1])
def test_a_tone_above_the_new_nyquist_frequency_leaves_no_alias(step):
    for frequency in (1, 1.0007, 1.01, *np.linspace(1.02, step, 5)):
        assert np.abs(resampled_tone(frequency, step)[0]).max() < FLOOR


@pytest.mark.parametrize("step", [0.25, 0.5, 0.93, 1.05, 2, 2.75625])
def test_a_tone_in_the_transition_band_is_only_made_quieter(step):
    for frequency in np.linspace(0.92, 0.99, 15):
        out, tone = resampled_tone(frequency, step)
        np.testing.assert_allclose(out, tone * (out @ tone) / (tone @ tone), rtol=0, atol=FLOOR)


def test_the_steepest_step_keeps_a_low_tone_and_removes_a_high_one():
    step = 15_360
    radians = np.pi / step * np.arange(200 * step)
    out = window(np.cos(0.6 * radians) + np.cos(1.3 * radians), 0, step, 95, 10)
    np.testing.assert_allclose(out, np.cos(0.6 * np.pi * np.arange(95, 105)), rtol=0, atol=FLOOR)


@pytest.mark.parametrize("step", [0.9137, 2.75625])
def test_positions_do_not_drift_in_ten_billion_samples(step):
    np.testing.assert_allclose(*resampled_tone(0.8, step, first=int(1e10 / step)), rtol=0, atol=FLOOR)


# The filters differ by 0.0001 at whole ratios. At others soxr's passband sags by 0.001 and its slope is 2 % steeper,
# so the gains differ by up to 0.005.
@pytest.mark.parametrize(
    ("from_rate", "to_rate", "tolerance"),
    [(48_000, 16_000, 1e-3), (8000, 16_000, 1e-3), (44_100, 16_000, 4e-3), (22_050, 24_000, 4e-3)],
)
def test_noise_comes_out_as_from_soxr(from_rate, to_rate, tolerance):
    clip = noise(2, 30_000)
    clip[:, :100] = 0  # Between its stages, soxr drops what rings before the first sample.
    expected = soxr.resample(clip.T, from_rate, to_rate, "HQ").T
    np.testing.assert_allclose(resample(clip, from_rate / to_rate, expected.shape[1]), expected, rtol=0, atol=tolerance)


@settings(deadline=None, derandomize=True)  # The first call compiles the kernel.
@given(
    step=st.sampled_from([1, *STEPS]) | st.floats(0.1, 20),
    length=st.integers(0, 40) | st.integers(0, 40_000),
    place=st.floats(0, 1.1),
    count=st.integers(0, 40) | st.integers(0, 20_000),
)
def test_a_window_made_from_its_input_span_has_the_bits_of_the_whole(step, length, place, count):
    clip, first, count = noise(length), int(place * min(length / step, 50_000)), min(count, int(1e6 / step))
    start, end = np.clip(span(step, first, count), 0, length)
    whole = window(clip, 0, step, 0, first + count + 50)
    assert window(clip[start:end], start, step, first, count).tobytes() == whole[first : first + count].tobytes()


@pytest.mark.parametrize("step", [0.5, 1, 1.05, 3, 20])
@pytest.mark.parametrize("length", [0, 1, 7, 17, 1000])
def test_samples_that_are_not_held_count_as_zero(step, length):
    clip, count = noise(length), int(5000 / step)
    padded = np.pad(clip, (1501, 30_000))
    np.testing.assert_array_equal(window(clip, 1501, step, 0, count), window(padded, 0, step, 0, count))


@pytest.mark.parametrize(("first", "count"), [(0, 5), (0, 50), (12, 3), (15, 40), (35, 5), (12, 0)])
def test_a_step_of_one_copies(first, count):
    clip = noise(20)
    np.testing.assert_array_equal(window(clip, 10, 1, first, count), np.pad(clip, (10, 50))[first : first + count])


def test_a_room_serves_its_steps_in_any_order():
    clip, steps = noise(9000), [1.05, 1.05, 12, 1, 0.1, 3, 1.05]
    room = room_for(np.array(steps), Buffers())
    for step in steps:
        np.testing.assert_array_equal(window(clip, 0, step, 0, 3000, room), window(clip, 0, step, 0, 3000))


def test_empty_clips_give_silence_and_empty_requests_nothing():
    np.testing.assert_array_equal(resample(noise(2, 0), 1.1, 9), np.zeros((2, 9)))
    assert resample(noise(2, 9), 1.1, 0).shape == (2, 0)
