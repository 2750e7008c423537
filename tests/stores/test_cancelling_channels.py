import numpy as np
import pytest
from helpers import noise, whole_batch, write_wav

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
def test_channels_that_cancel_are_named_once_where_they_are_averaged(
    command, caplog, tmp_path, channels, subtype, cancels
):
    for name in "ab":
        write_wav(tmp_path / f"in/{name}.wav", np.stack(channels), subtype=subtype)
    wf.Corpus.open("in").pack("pack")
    for work in (
        lambda: list(wf.Loader(wf.Speech("in", text=None), batch_size=1)),
        lambda: whole_batch(wf.Excerpts("pack", seconds=0.2, rate=16000)),
        lambda: wf.Corpus.open("in").pack("mono", channels=1),
    ):
        caplog.clear()
        work()
        assert sum("channels that cancel" in message for message in caplog.messages) == cancels
    caplog.clear()
    whole_batch(wf.Excerpts("in", channels=None))
    assert not caplog.messages
    assert [each["kind"] for each in command("scan", "in")["problems"]].count("cancelling_channels") == 2 * cancels
