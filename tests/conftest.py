import atexit
import collections
import gc
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import noise, write_corpus, write_wav
from hypothesis import settings

import wavefeed as wf
from wavefeed.corpus.formats.known import LAYOUTS
from wavefeed.effects.spec import EFFECTS
from wavefeed.tools.cli.main import main

os.environ["WAVEFEED_CACHE"] = tempfile.mkdtemp()
atexit.register(shutil.rmtree, os.environ["WAVEFEED_CACHE"], ignore_errors=True)

# Seeded, and without a deadline, since a first call may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Files of slow tests go first, so that neither worker is left alone with one at the end."""
    slow = collections.Counter(item.path for item in items if item.get_closest_marker("slow"))
    every = collections.Counter(item.path for item in items)
    items.sort(key=lambda item: -slow[item.path] / every[item.path])


def pytest_collection_finish():
    """Trainers collect garbage at every start, and would walk through all imported modules each time."""
    gc.collect()
    gc.freeze()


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


@pytest.fixture(scope="session")
def deepspeech(shared):
    folder = shared / "reference/deepspeech"
    return json.loads((folder / "sample_augmentations.json").read_text())["cases"], np.load(
        folder / "sample_augmentations.npz"
    )


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command in a scratch folder. Gives its JSON result, or its message if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["wavefeed", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as exit_:
            main()
        output = capsys.readouterr()
        assert exit_.value.code == status, output.err
        return json.loads(output.out) if output.out else output.err

    return run
