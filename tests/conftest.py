import os
from pathlib import Path

import numpy as np
import pytest
from helpers import noise, write_corpus, write_wav
from hypothesis import settings

import wavefeed as wf
from wavefeed.augment.spec import EFFECTS
from wavefeed.corpus.layouts import LAYOUTS

# Seeded, and without a deadline, since a first call may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if "WAVEFEED_TEST_DATA" not in os.environ:
        pytest.skip("WAVEFEED_TEST_DATA does not name the folder of real data and reference values")
    return Path(os.environ["WAVEFEED_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def ljspeech(shared):
    return wf.Corpus.open(shared / "data" / "ljspeech")


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """37 clips of noise, from 0.05 to 0.6 s."""
    lengths = np.random.default_rng(0).integers(1100, 13000, 37)
    return wf.Corpus.open(write_corpus(tmp_path_factory.mktemp("clips"), lengths))


@pytest.fixture(scope="session")
def pack(clips, tmp_path_factory):
    return clips.pack(tmp_path_factory.mktemp("pack"))


@pytest.fixture(scope="session")
def noise_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    write_wav(folder / "a.wav", noise(9000, 101), 22050)
    write_wav(folder / "b.wav", noise((2, 5000), 102), 16000)
    return folder


@pytest.fixture(autouse=True)
def _forget_registrations():
    before = [(registry, dict(registry)) for registry in (EFFECTS, LAYOUTS)]
    yield
    for registry, content in before:
        registry.clear()
        registry.update(content)
