"""The kernels at each vector width, whatever this processor has. Each width is compiled in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import every_effect, noise, whole_batch, write_corpus, write_tracks, write_wav

import wavefeed as wf
from wavefeed.dsp.vector import LANES


def arrays_of(folder):
    """A batch for each effect that has a kernel, each kind of feature kernel, and mixing."""
    specs = [spec for spec in every_effect(folder / "noise") if "codec" not in spec] + ["noise[color=pink]"]
    speech, linear = wf.Corpus.open(folder / "speech"), wf.Features.preset("kaldi", log=None, rate=22050)
    tasks = {
        spec.partition("[")[0] + str(n): wf.Speech(speech, features=linear, augment=spec)
        for n, spec in enumerate(specs)
    }
    tasks["mfcc"] = wf.Speech(speech, features=wf.Features(mfcc=13, normalize="utterance"), augment="time_mask")
    tasks["rates"] = wf.Speech(speech, features=None, rate=11025, input_rate=4000)
    tasks["stems"] = wf.Mixtures(folder / "songs", stems=["vocals", "drums"], seconds=0.1111, augment="gain")
    batches = {name: whole_batch(task, clock=0.5) for name, task in tasks.items()}
    return {name: batch.get("features", batch.get("audio", batch.get("mixture"))) for name, batch in batches.items()}


@pytest.mark.slow
@pytest.mark.parametrize("lanes", sorted({4, 8, 16} - {LANES}))
def test_another_lane_count_gives_the_same_batches(tmp_path, lanes):
    """All other tests hold this processor's own lane count against their oracles."""
    write_corpus(tmp_path / "speech", [700, 3001, 20011])
    write_tracks(tmp_path / "songs", [2001])
    write_wav(tmp_path / "noise/a.wav", noise((2, 5000), 102), 16000)
    variables = os.environ | {"WAVEFEED_LANES": str(lanes), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__, tmp_path], env=variables, check=True)
    theirs = np.load(tmp_path / f"{lanes}.npz")
    for name, ours in arrays_of(tmp_path).items():
        # Sums run in another order, and filters work in blocks of another length.
        np.testing.assert_allclose(theirs[name], ours, rtol=0, atol=1e-4 * np.abs(ours).max(), err_msg=name)


if __name__ == "__main__":
    np.savez(Path(sys.argv[1], f"{LANES}.npz"), **arrays_of(Path(sys.argv[1])))
