import numpy as np
import pytest
import scipy.stats
from helpers import applied, noise, whole_batch

import wavefeed as wf
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.effects.spec import parse
from wavefeed.sampling.keys import Dice


def draws(spec, frames, count=20000):
    rows = Rows(np.empty((count, 80, 0), np.float32), np.full(count, frames), 100, Buffers())
    return parse(spec).draw(Dice((0,), np.arange(count), 0.0), rows)


def is_uniform(values, lowest, highest):
    counts = np.bincount(values.ravel() - lowest)
    return len(counts) == highest - lowest + 1 and scipy.stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(
    ("spec", "frames", "widest"),
    [("", 1200, 100), ("", 200, 40), ("[time_size=70,time_share=0.1]", 200, 20), ("[time_share=1]", 30, 30)],
)
def test_widths_and_places_have_the_paper_s_distribution(spec, frames, widest):
    drawn = draws(f"spec_augment{spec}", frames)
    assert is_uniform(drawn["frequency_width"], 0, 27)
    assert is_uniform(drawn["time_width"], 0, widest)
    assert is_uniform(drawn["frequency_start"][drawn["frequency_width"] == 20], 0, 60)
    assert (drawn["time_start"] + drawn["time_width"]).max() == frames


@pytest.mark.parametrize(("spec", "widest"), [("spec_augment", 6), ("spec_augment[frequency_share=1]", 13)])
def test_a_mask_leaves_half_of_a_few_bins(spec, widest):
    rows = Rows(np.empty((2000, 13, 0), np.float32), np.full(2000, 100), 100, Buffers())
    assert is_uniform(parse(spec).draw(Dice((0,), np.arange(2000), 0.0), rows)["frequency_width"], 0, widest)


def test_the_warped_point_moves_up_to_warp_frames_either_way():
    drawn = draws("spec_augment[warp=40]", 500)
    assert is_uniform(drawn["warp_to"] - drawn["warp_from"], -40, 40)
    assert is_uniform(drawn["warp_from"], 41, 458)


@pytest.mark.parametrize("fill", ["mean", "zero"])
@pytest.mark.parametrize("frames", [1, 2, 5, 333])
def test_the_result_is_the_warp_and_then_the_bands(fill, frames):
    values = noise((80, frames)) - 3
    ours, drawn = applied(f"spec_augment[warp=40,fill={fill}]", values, 100)
    knots = ([0, drawn[point], frames - 1] for point in ("warp_to", "warp_from"))
    places = np.interp(np.arange(frames), *knots) if frames > 2 else np.arange(frames)
    expected = np.array([np.interp(places, np.arange(frames), line) for line in values])
    filling = expected.mean() if fill == "mean" else 0
    for axis, view in (("frequency", expected), ("time", expected.T)):
        for start, width in zip(drawn[f"{axis}_start"], drawn[f"{axis}_width"], strict=True):
            view[start : start + width] = filling
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_whisper_s_silence_is_neither_masked_nor_part_of_the_mean(clips):
    plain, masked = (whole_batch(wf.Speech(clips, features="whisper", augment=each)) for each in ((), "spec_augment"))
    for before, after, length in zip(plain["features"], masked["features"], plain["feature_lengths"], strict=True):
        np.testing.assert_array_equal(before[:, length:], after[:, length:])
        np.testing.assert_allclose(after[after != before], before[:, :length].mean(), atol=1e-5)
