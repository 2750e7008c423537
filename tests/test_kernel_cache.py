"""Against one tiny kernel, in new processes."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

KERNEL = """
from wavefeed.dsp.jit import kernel

@kernel
def scaled(value):
    return value * {factor}
"""
PROGRAM = """
import logging, resource, signal, sys
logging.basicConfig()
logging.getLogger("wavefeed").setLevel("DEBUG")
import tiny
if "full" in sys.argv:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
print(tiny.scaled(2.5 if "float" in sys.argv else 7))
"""


@pytest.fixture
def run(tmp_path):
    """Gives the result, whether it was compiled, and whether that was announced."""

    def run(*arguments, factor=2, **variables):
        (tmp_path / "tiny.py").write_text(KERNEL.format(factor=factor))
        folders = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "WAVEFEED_CACHE": str(tmp_path / "second")}
        command, variables = [sys.executable, "-B", "-c", PROGRAM, *arguments], os.environ | folders | variables
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=True)
        return float(done.stdout), "Compiling tiny.scaled" in done.stderr, "is compiling" in done.stderr

    return run


def largest_entry(folder):
    return max(folder.rglob("*.kernel"), key=lambda file: file.stat().st_size)


def test_compiling_is_announced_once_and_a_damaged_entry_is_compiled_anew(run, tmp_path):
    assert run() == (14, True, True)
    whole = (entry := largest_entry(tmp_path)).read_bytes()
    for damaged in (whole[:1000] + bytes(1000) + whole[2000:], whole[:20]):
        entry.write_bytes(damaged)
        assert run() == (14, True, False)
    assert run() == (14, False, False)
    assert run("float") == (5, True, False)


def test_a_failed_write_costs_only_time_and_the_old_source_is_never_run(run, tmp_path):
    run()
    assert run("full", factor=3)[:2] == (21, True)
    assert run(factor=3)[:2] == (21, True)
    assert len(list((tmp_path / "cache/kernels").iterdir())) == 2  # The kernel and the announcement.


def test_another_processors_code_is_never_run(run, tmp_path):
    run()
    ours = largest_entry(tmp_path)
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert run(**generic)[:2] == (14, True)
    for entry in set(tmp_path.rglob("*.kernel")) - {ours}:
        entry.write_bytes(ours.read_bytes())
    assert (run(**generic)[:2], run()[:2]) == ((14, True), (14, False))


def test_the_second_folder_serves_if_the_first_cannot_be_written(run, tmp_path):
    (tmp_path / "cache").touch()
    assert [run()[:2] for _ in range(2)] == [(14, True), (14, False)]
    assert run(WAVEFEED_CACHE=str(tmp_path / "cache"))[:2] == (14, True)


def test_the_command_compiles_a_recipe_ahead_or_says_that_it_cannot_keep_the_kernels(clips, tmp_path):
    clips.pack(tmp_path / "pack")
    (tmp_path / "run.yaml").write_text("corpus: pack\nspeech: {features: null}\nloader: {batch_size: 4}")
    (tmp_path / "file").touch()

    def wavefeed(command, cache):
        variables = os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "WAVEFEED_CACHE"), str(tmp_path / cache))
        arguments = [sys.executable, "-m", "wavefeed", command, tmp_path / "run.yaml"]
        return subprocess.run(arguments, env=variables, capture_output=True, text=True, check=False)

    assert "cannot be written" in wavefeed("compile", "file").stderr
    assert str(tmp_path / "cache") in wavefeed("compile", "cache").stdout
    entries = {file: file.stat().st_ino for file in tmp_path.rglob("*.kernel")}
    assert wavefeed("run", "cache").returncode == 0
    assert {file: file.stat().st_ino for file in tmp_path.rglob("*.kernel")} == entries


def test_the_command_needs_no_recipe(command):
    assert command("compile")["folders"]
