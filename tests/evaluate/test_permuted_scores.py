import numpy as np
import pytest
import torch
from helpers import noise, refused, write_tracks, write_wav
from torchmetrics.functional.audio import permutation_invariant_training, scale_invariant_signal_distortion_ratio

import wavefeed as wf
from wavefeed.evaluate.models import imported


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_the_best_assignment_and_the_improvement_are_torchmetrics(tmp_path, command, count):
    stems, rng = [f"s{number + 1}" for number in range(count)], np.random.default_rng(count)
    samples = write_tracks(tmp_path / "refs", [3000] * 3, stems, channels=1)
    references = np.array(list(samples.values())).reshape(3, count, -1)
    estimates = (rng.uniform(0, 1, (3, count, count)) ** 3 @ references + noise(references.shape)).astype(np.float32)
    theirs = torch.tensor(references).double()
    best, _ = permutation_invariant_training(
        torch.tensor(estimates).double(), theirs, scale_invariant_signal_distortion_ratio
    )
    before = scale_invariant_signal_distortion_ratio(theirs.sum(1, keepdim=True).expand_as(theirs), theirs).mean(1)

    given, corpus = iter(estimates), wf.Corpus.open(tmp_path / "refs", layout="tracks")
    scores = wf.score(lambda _: next(given), corpus, stems=stems, metric=["si_sdr", "si_sdri"], permute=True)
    for name, expected in (("si_sdr", best), ("si_sdri", best - before)):
        by_track = [np.mean(list(each.values())) for each in scores[name]["tracks"].values()]
        assert by_track == pytest.approx(expected.tolist(), abs=1e-3)

    for name, estimate in zip(samples, estimates.reshape(3 * count, -1), strict=True):
        write_wav(tmp_path / f"out/{name}.wav", estimate, 8000, "FLOAT")
    shown = command("evaluate", "refs", "out", "--layout", "tracks", "--metric", "si_sdri", "--permute")
    assert shown["si_sdri"]["overall"] == pytest.approx((best - before).mean().item(), abs=1e-3)


def test_a_function_as_the_metric(tmp_path, command):
    samples = write_tracks(tmp_path / "refs", [3000], ["speech", "noise"], channels=1)

    def closeness(reference, estimate, rate):
        assert reference.shape == estimate.shape == (3000,)
        return torch.tensor(rate - np.abs(reference - estimate).max())

    options = {"corpus": tmp_path / "refs", "stems": ["noise", "speech"], "permute": True}
    scores = wf.score(lambda _: np.array(list(samples.values())), metric=[closeness, "sdr"], **options)
    assert (scores["closeness"]["overall"], scores["closeness"]["aggregate"]) == (8000, "mean over tracks")
    assert scores["sdr"]["overall"] > 60
    with refused("Track 't0'", "must give one number"):
        wf.score(lambda mixture: np.stack([mixture] * 2), metric=lambda reference, *_: reference, **options)
    with refused("two called lambda"):
        wf.score(abs, metric=[lambda *_: 1, lambda *_: 2], **options)

    (tmp_path / "mine.py").write_text("def hz(reference, estimate, rate): return rate")
    assert command("evaluate", "refs", "refs", "--metric", "mine.py:hz")["hz"]["overall"] == 8000


def test_our_own_functions_stand_for_their_names_and_a_failing_one_names_its_track(tmp_path):
    write_tracks(tmp_path, [9000], ["speech", "noise"], channels=1)
    options = {"separator": lambda mixture: mixture / 2, "corpus": tmp_path, "stems": "speech"}
    names = ["sdr", "si_sdr", "global_sdr", "framewise_sdr", "bss_eval"]
    assert wf.score(metric=[getattr(wf.metrics, name) for name in names], **options) == wf.score(
        metric=names, **options
    )
    with pytest.raises(ZeroDivisionError, match="track 't0'"):
        wf.score(metric=lambda reference, estimate, rate: rate / 0, **options)


def test_a_conditional_separator_may_work_in_place(tmp_path):
    write_tracks(tmp_path, [3000], ["speech", "noise"], channels=1)
    options = {"corpus": tmp_path, "stems": ["speech", "noise"], "conditional": True, "metric": ["sdr", "si_sdri"]}
    in_place = wf.score(lambda mixture, condition: np.multiply(mixture, 0.5, out=mixture), **options)
    assert in_place == wf.score(lambda mixture, condition: mixture * 0.5, **options)


def test_a_stem_that_is_alone_in_its_mixture_does_not_spoil_the_improvement(tmp_path):
    write_tracks(tmp_path, [3000] * 2, ["vocals", "drums"], channels=1)
    (tmp_path / "t1/vocals.wav").unlink()
    corpus = wf.Corpus.open(tmp_path, layout="tracks")
    scores = wf.score(lambda mixture: mixture + noise(mixture.shape, 7, 1e-3), corpus, stems="drums", metric="si_sdri")
    assert scores["si_sdri"]["overall"] == pytest.approx(0, abs=0.1)
    assert scores["si_sdri"]["left_out"] == [{"track": "t1", "stem": "drums", "cause": "alone in its mixture"}]


def test_a_metric_s_file_must_exist(tmp_path):
    with refused("absent.py", "Check its path"):
        imported(f"{tmp_path}/absent.py:closeness", "metric", callable)
