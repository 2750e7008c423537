"""The commands, and the device, on fields that a user's file defines."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import whole_batch

import wavefeed as wf

SCRIPT = """
import wavefeed as wf
said = wf.Audio().apply("gain[db=-6]")
task = wf.Examples("pack", {
    "fbank": said.features(wf.Features.preset("kaldi", rate=8000)),
    "following": wf.Audio(column="next"),
    "<b>peak": wf.each(lambda audio: abs(audio).max(), audio=said),
})
loader = wf.Loader(task, batch_size=6)
def built():
    return task
if __name__ == "__main__":
    raise SystemExit("Training began.")
"""


@pytest.fixture
def script(talks, tmp_path):
    talks.pack(tmp_path / "pack")
    (tmp_path / "data.py").write_text(SCRIPT)


@pytest.mark.parametrize(("name", "batches"), [("task", 3), ("loader", 4), ("built", 3)])
def test_run_takes_a_task_a_loader_or_a_function(script, command, name, batches):
    assert command("run", f"data.py:{name}")["batches"] == batches


def test_a_wrong_name_lists_the_right_ones(script, command):
    assert re.search("data.py.*built, loader, task", command("run", "data.py:said", status=1))


def test_the_preview_shows_every_audio_and_features_field(script, command):
    command("preview", "data.py:task", "-o", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert all(text in page for text in ("fbank, after", "following, after", "kHz", "&lt;b&gt;peak"))


def test_an_export_keeps_every_field(script, command, talks):
    assert command("export", "data.py:task", "out")["clips"] == len(talks)
    exported = wf.Corpus.open("out").table.to_pylist()
    for row in (0, 7):
        said = talks.audio(row)[0] * 10 ** (-6 / 20)
        expected = wf.Features.preset("kaldi", rate=8000)(said)
        np.testing.assert_allclose(np.load(exported[row]["path"]), expected, atol=1e-3)
        assert exported[row]["<b>peak"] == pytest.approx(abs(said).max())
        following, _ = soundfile.read(Path("out", exported[row]["following"]))
        np.testing.assert_array_equal(following, talks.audio(row + 1)[0])


def test_the_device_agrees_with_the_host(talks):
    said = wf.Audio(seconds=0.3).apply("gain", "lowpass")
    fields = {
        "audio": said,
        "fbank": said.features(wf.Features.preset("kaldi", rate=8000), "spec_augment"),
        "mixed": wf.mix(said, wf.Audio(other="speaker").apply("polarity")),
        "others": wf.Audio(column="others").apply("noise"),
        "peak": wf.each(lambda audio: abs(audio).max(), audio=wf.Audio(same="speaker")),
    }
    task = wf.Examples(talks, fields)
    host, device = whole_batch(task), whole_batch(task, device="cpu", compute="device")
    assert list(host) == list(device)
    for key in fields:
        np.testing.assert_allclose(device[key], host[key], rtol=0, atol=2e-2 if key == "fbank" else 1e-4)
