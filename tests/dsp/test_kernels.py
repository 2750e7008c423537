import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import wavefeed
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import kernel
from wavefeed.dsp.vector import LANES, decayed, floats_at, load, logarithm, square_root, store

MEL = "import numpy as np, wavefeed as wf; print(wf.Features()(np.sin(np.arange(9999.) ** 1.5)).sum())"


def run(code, **variables):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True, check=True
    )


@kernel
def logarithms_and_roots(values, logarithms, roots):
    for index in range(0, len(values), LANES):
        vector = load(floats_at(values.ctypes.data), index)
        store(floats_at(logarithms.ctypes.data), index, logarithm(vector))
        store(floats_at(roots.ctypes.data), index, square_root(vector))


def test_vector_functions_are_within_a_few_roundings():
    values = np.concatenate([np.geomspace(1e-25, 1e30, 4096), np.linspace(0.5, 2, 4096)]).astype(np.float32)
    logarithms, roots = np.empty((2, len(values)), np.float32)
    logarithms_and_roots(values, logarithms, roots)
    np.testing.assert_allclose(logarithms, np.log(values.astype(float)), rtol=2.5e-7)
    np.testing.assert_allclose(roots, np.sqrt(values.astype(float)), rtol=2.5e-7)


@kernel
def decay(values):
    for index in range(0, len(values), LANES):
        store(floats_at(values.ctypes.data), index, decayed(load(floats_at(values.ctypes.data), index)))


def test_decay_is_the_exponential_until_it_ends_in_zero():
    nepers = np.concatenate([[0, 1e-20, 87, 1e9], np.geomspace(1e-9, 86.9, 4092)]).astype(np.float32)
    decay(gains := nepers.copy())
    assert gains[:4].tolist() == [1, 1, 0, 0]
    np.testing.assert_allclose(gains[4:], np.exp(-nepers[4:].astype(float)), rtol=1e-5)


def test_a_buffer_is_reused_only_when_nothing_refers_to_it():
    buffers = Buffers(spares=2)
    for hold in (lambda array: array[1:, ::2].T, lambda array: torch.from_numpy(array)[0], memoryview):
        array = buffers.take("a", (4, 100))
        address, holder = array.ctypes.data, hold(array)
        del array
        gc.collect()
        other = buffers.take("a", (4, 100))
        assert other.ctypes.data != address
        del holder
        assert buffers.take("a", (3, 100)).ctypes.data == address


@pytest.mark.slow
def test_the_cache_is_announced_reused_mended_and_never_stale(tmp_path):
    package = shutil.copytree(Path(wavefeed.__file__).parent, tmp_path / "wavefeed", ignore=lambda *_: ["__pycache__"])
    variables = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = run(MEL, **variables), run(MEL, **variables)
    assert first.stderr.count("compiling") == 1
    assert (second.stderr, second.stdout) == ("", first.stdout)
    for entry in (tmp_path / "cache").rglob("*.kernel"):
        entry.write_bytes(entry.read_bytes()[:40])
    assert run(MEL, **variables).stdout == first.stdout
    vector = package / "dsp" / "vector.py"
    vector.write_text(vector.read_text("utf-8").replace("math.log(2)", "math.log(3)"), "utf-8")
    assert run(MEL, **variables).stdout != first.stdout


@pytest.mark.slow
def test_a_processor_without_avx_gives_the_same_features(tmp_path):
    code = f"{MEL}; from wavefeed.dsp.vector import LANES; print(LANES)"
    total, lanes = run(
        code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", NUMBA_CACHE_DIR=str(tmp_path)
    ).stdout.split()
    assert lanes == "4"
    np.testing.assert_allclose(float(total), float(run(MEL).stdout), rtol=1e-4)


def test_importing_loads_no_heavy_library():
    loaded = run("import sys, wavefeed; print(*sys.modules)").stdout.split()
    assert not {"numpy", "numba", "pyarrow", "torch", "av", "scipy"} & set(loaded)
    assert all(getattr(wavefeed, name).__name__.endswith(name) for name in wavefeed.__all__)
