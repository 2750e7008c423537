import contextlib

import numpy as np
import pytest
from helpers import noise, refused, whole_batch, write_wav

import wavefeed as wf

LEFT, OTHER = noise(9000), noise(9000, 1)


@pytest.mark.parametrize(
    ("channels", "subtype", "cancels"),
    [
        ([LEFT, -LEFT], "PCM_16", True),
        ([LEFT, -0.95 * LEFT + OTHER / 100], "FLOAT", True),
        ([LEFT, OTHER, -LEFT, -OTHER], "PCM_24", True),
        ([LEFT, OTHER], "PCM_16", False),
        ([LEFT, 0 * LEFT], "PCM_16", False),
        ([0 * LEFT, 0 * LEFT], "PCM_16", False),
    ],
)
def test_channels_that_cancel_are_a_bad_clip_where_they_are_averaged(command, tmp_path, channels, subtype, cancels):
    write_wav(tmp_path / "in/a.wav", np.stack(channels), subtype=subtype)
    wf.Corpus.open("in").pack("pack")
    for work in (
        lambda: list(wf.Loader(wf.Speech("in", text=None), batch_size=1)),
        lambda: whole_batch(wf.Excerpts("pack", seconds=0.2, rate=16000)),
        lambda: wf.Corpus.open("in").pack("mono", channels=1),
        lambda: wf.Corpus.open("pack").pack("flac", channels=1, storage="flac"),
    ):
        with refused("a.wav", "channels that cancel") if cancels else contextlib.nullcontext():
            work()
    assert whole_batch(wf.Excerpts("in", channels=None))["audio"].shape[1] == len(channels)
    assert [each["kind"] for each in command("scan", "in")["problems"]].count("cancelling_channels") == cancels


def test_a_clip_that_cancels_can_be_skipped(tmp_path):
    for name, right in [("a", OTHER), ("b", -LEFT), ("c", LEFT)]:
        write_wav(tmp_path / f"in/{name}.wav", np.stack([LEFT, right]))
    corpus = wf.Corpus.open(tmp_path / "in", on_error="skip")
    pack = corpus.pack(tmp_path / "pack", channels=1)
    assert (pack.table["id"].to_pylist(), [problem.id for problem in pack.problems]) == (["a", "c"], ["b"])
    assert set(whole_batch(wf.Speech(corpus, text=None), on_error="skip", max_skipped=0.5)["ids"]) == {"a", "c"}


def test_stereo_that_cancels_for_a_moment_is_good(tmp_path):
    file = write_wav(tmp_path / "a.wav", np.stack([LEFT, np.r_[-LEFT[:4500], OTHER[4500:]]]), 9000)
    audio = whole_batch(wf.Excerpts(file, seconds=0.5, hop_seconds=0.5))["audio"]
    assert audio.any(axis=(1, 2)).tolist() == [False, True]
