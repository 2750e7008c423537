import json

import numpy as np
import pytest
import soundfile
import torch
from helpers import museval_metrics, noise, refused
from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio

import wavefeed as wf

NAMES = ("SDR", "ISR", "SIR", "SAR")


def musdb(shared, folder, split):
    corpus = wf.Corpus.open(shared / "data/stems" / folder, split=split)
    return {stem: corpus.audio(row) for row, stem in enumerate(corpus.table["stem"].to_pylist())}


def live(references, estimates, window, hop):
    arrays = (each.transpose(0, 2, 1).astype(float) for each in (references, estimates))
    return museval_metrics().bss_eval(*arrays, window=window, hop=hop)[:4]


def test_reference_values(shared):
    signals = np.load(shared / "reference/bytesep/sdr_signals.npz")
    expected = json.loads((shared / "reference/bytesep/sdr.json").read_text())
    reference, estimate = (signals[name].transpose(0, 2, 1) for name in ("reference", "estimate"))
    theirs, one, zero = expected["museval"], reference[1], 0 * reference[1]
    edges = [wf.metrics.sdr(*pair) for pair in ((one, one), (one, zero), (zero, estimate[1]), (zero, zero))]
    for ours, values in [
        (wf.metrics.sdr(reference, estimate), expected["calculate_sdr"]),
        (edges, list(expected["calculate_sdr_edge_cases_source1"].values())),
        (wf.metrics.global_sdr(reference, estimate), expected["mdx_global_sdr"]),
        (wf.metrics.bss_eval(reference, estimate, window=2000, hop=2000), [theirs["joint"][name] for name in NAMES]),
        (
            [wf.metrics.framewise_sdr(*pair, 2000) for pair in zip(reference, estimate, strict=True)],
            theirs["one_source_at_a_time_sdr"],
        ),
    ]:
        np.testing.assert_allclose(ours, np.array(values, float), rtol=0, atol=1e-4)


def test_museval_s_published_scores(shared):
    stems = musdb(shared, "musdb18_wav", "train")
    references = np.stack([stems["vocals"], stems["drums"] + stems["bass"] + stems["other"]])
    estimates = np.random.RandomState(0).random_sample((2, 300032, 2)).transpose(0, 2, 1)
    ours = wf.metrics.bss_eval(references, estimates)
    published = json.loads(next(shared.glob("data/stems/reference_scores/museval/*")).read_text())["targets"]
    for source, target in enumerate(published):
        expected = [[frame["metrics"][name] for frame in target["frames"]] for name in NAMES]
        np.testing.assert_allclose(np.array(ours)[:, source], expected, rtol=0, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "split", "count"), [("musdb18_wav", "test", 4), ("musdb18_wav", "train", 2)])
def test_real_stems_match_a_live_museval(shared, folder, split, count):
    stems = musdb(shared, folder, split)
    references = np.stack([stems[name] for name in ("vocals", "drums", "bass", "other")[:count]])
    estimates = np.tanh(2 * references + 0.3 * np.roll(stems["mixture"], 3, axis=1)) / 2
    np.testing.assert_allclose(
        wf.metrics.bss_eval(references, estimates, 66150, 44100),
        live(references, estimates, 66150, 44100),
        rtol=0,
        atol=0.01,
    )


def test_mir_eval_s_mono_signals_match_a_live_museval(shared):
    references, estimates = (
        np.stack([soundfile.read(file)[0][None] for file in sorted(shared.glob(f"data/stems/*/bss_eval/{side}02/*"))])
        for side in ("ref", "est")
    )
    np.testing.assert_allclose(
        wf.metrics.bss_eval(references, estimates, 10**6), live(references, estimates, 10**6, 10**6), rtol=0, atol=0.01
    )


def test_doubled_channels_and_silent_sources_change_nothing():
    """Two equal channels make museval's equations singular."""
    references = noise((2, 1, 9000))
    estimates = references + 0.2 * references[::-1] + noise((2, 1, 9000), 1, 0.02)
    expected = live(references, estimates, 4000, 4000)
    wider = [np.concatenate([each, 0 * each[:1]]).repeat(2, axis=1) for each in (references, estimates)]
    ours = np.array(wf.metrics.bss_eval(*wider, 4000))
    np.testing.assert_allclose(ours[:, :2], expected, rtol=0, atol=1e-4)
    assert np.isnan(ours[:, 2]).all()
    assert (wf.metrics.bss_eval(references[:1], estimates[:1]).sir == np.inf).all()


def test_si_sdr():
    reference, estimate = noise((3, 1, 500)), 3 * noise((3, 1, 500)) + noise((3, 1, 500), 1)
    tensors = torch.from_numpy(reference), torch.from_numpy(estimate).requires_grad_()
    expected = scale_invariant_signal_distortion_ratio(*tensors[::-1])[:, 0].detach()
    np.testing.assert_allclose(wf.metrics.si_sdr(*tensors), expected, atol=1e-4)
    one = reference[0]
    np.testing.assert_equal(
        [wf.metrics.si_sdr(*pair) for pair in ((one, -one), (one, 0 * one), (0 * one, one))], [150, -150, np.nan]
    )


@pytest.mark.parametrize("name", wf.metrics.__all__)
def test_nothing_is_broadcast(name):
    metric = getattr(wf.metrics, name)
    with refused("(1, 50)", "(2, 50)"):
        metric(noise((1, 50)), noise((2, 50)))
    with refused("last axis"):
        metric(noise((50, 2)), noise((50, 2)))
    with refused("estimate", "NaN"):
        metric(noise(50), noise(50) * np.nan)
