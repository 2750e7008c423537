"""Ray is held to loopback: it would otherwise look for a cloud's metadata service, and for its own outside address."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import refused, write_corpus, write_pieces, write_wav, write_webdataset

import wavefeed as wf
from wavefeed.stores import packing
from wavefeed.stores.files import FileStore
from wavefeed.tools.export import notes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def loopback_only(tmp_path_factory):
    assert "ray" not in sys.modules, "Ray reads some of these variables when it is imported"
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_DATA_USAGE_DISABLED", "1")
        patch.setenv("RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED", "1")
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="module")
def cluster(loopback_only):
    import ray

    yield ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1", num_cpus=2)
    ray.shutdown()


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_SHARD_BYTES", 12000)
    return wf.Corpus.open(write_corpus(tmp_path / "in", [2000] * 12))


def files(folder):
    return {file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def deadly(corpus, name, deaths, marks):
    """Reading this file kills the worker, so many times."""

    class Deadly(FileStore):
        def part(self, slots):
            own = super().part(slots)
            return Deadly(own._entries, own._infos, own._cache, own._stamps)

        def read(self, slot, *arguments):
            samples = super().read(slot, *arguments)
            if self.entry(slot).id == name and len(list(marks.iterdir())) < deaths:
                (marks / str(os.getpid())).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return samples

    marks.mkdir()
    corpus._clips.stores[0].__class__ = Deadly
    return corpus


def test_the_command_starts_a_ray_of_its_own(loopback_only, corpus, tmp_path):
    arguments = [sys.executable, "-m", "wavefeed", "pack", "in", "ray", "--engine", "ray"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=200)
    assert done.stdout.startswith("Packed 12 clips")
    assert np.array_equal(wf.Corpus.open(tmp_path / "ray").audio(11), corpus.audio(11))


def test_the_command_joins_a_cluster_by_its_address(cluster, corpus, tmp_path):
    import ray

    address = ["--engine", "ray", "--ray-address", cluster.address_info["gcs_address"]]
    subprocess.run(
        [sys.executable, "-m", "wavefeed", "pack", "in", "ray", *address], cwd=tmp_path, check=True, timeout=200
    )
    assert len(ray._private.state.jobs()) == 2  # Ours, and the command's.
    assert np.array_equal(wf.Corpus.open(tmp_path / "ray").audio(11), corpus.audio(11))


def test_a_pack_is_the_same_although_a_worker_is_killed(cluster, corpus, tmp_path):
    corpus.pack(tmp_path / "threads", rate=16000)
    deadly(corpus, "c7", 1, tmp_path / "deaths").pack(tmp_path / "ray", rate=16000, engine="ray")
    assert len(list((tmp_path / "deaths").iterdir())) == 1
    assert len(files(tmp_path / "ray")) > 5
    assert files(tmp_path / "ray") == files(tmp_path / "threads")


@pytest.mark.parametrize("storage", ["original", "flac", "opus"])
def test_encoded_packs_are_the_same(cluster, corpus, tmp_path, storage):
    for engine in ("threads", "ray"):
        packed = corpus.pack(tmp_path / engine / "first", storage=storage, engine=engine)
        packed.pack(tmp_path / engine / "copy", storage="original", engine=engine)
    assert files(tmp_path / "ray") == files(tmp_path / "threads")


def test_a_file_that_always_kills_its_worker_is_named(cluster, corpus, tmp_path):
    with refused("c7.wav", "3 workers died"):
        deadly(corpus, "c7", 99, tmp_path / "deaths").pack(tmp_path / "ray", engine="ray")
    with refused("not a finished pack"):
        wf.Corpus.open(tmp_path / "ray")


def test_a_file_that_does_not_decode_is_named_or_skipped(cluster, corpus, tmp_path):
    write_wav(tmp_path / "in/wavs/c4.wav", np.full(2000, np.nan), subtype="FLOAT")
    with refused("metadata.csv", "5", "c4.wav"):
        wf.Corpus.open(tmp_path / "in").pack(tmp_path / "ray", engine="ray")
    pack = wf.Corpus.open(tmp_path / "in", on_error="skip").pack(tmp_path / "ray", engine="ray")
    assert (len(pack), [problem.id for problem in pack.problems]) == (11, ["c4"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["in", "--augment", "overlay[source=in/wavs,snr=9~3]", "--format", "flac"],
        ["run.yaml"],
        ["run.yaml", "--format", "wav"],
        ["midi", "--augment", "transpose"],
        ["midi", "--format", "mid"],
    ],
    ids=" ".join,
)
def test_exports_are_the_same(cluster, corpus, command, tmp_path, monkeypatch, arguments):
    monkeypatch.setattr("wavefeed.tools.export.examples._RUN_CLIPS", 8)
    monkeypatch.setattr(notes, "_NOTES_PER_GROUP", 128)
    monkeypatch.setattr(notes, "_GROUPS_PER_FILE", 4)
    write_pieces(tmp_path / "midi", [100, 300])
    corpus.pack(tmp_path / "pack")
    (tmp_path / "run.yaml").write_text("corpus: pack\nspeech: {augment: ['noise[snr=9~3]']}\nloader: {seed: 3}")
    for engine in ("threads", "ray"):
        command("export", arguments[0], engine, *arguments[1:], "--engine", engine)
    assert len(files(tmp_path / "ray")) > 4
    assert files(tmp_path / "ray") == files(tmp_path / "threads")


def test_tars_are_indexed_as_by_threads(cluster, tmp_path):
    folder = write_webdataset(tmp_path / "tars", [[600, 700]] * 3)
    wf.index_tars(folder, engine="ray")
    by_ray = files(folder)
    for index in folder.glob("*.wavefeed-index"):
        index.unlink()
    shutil.rmtree(Path(os.environ["WAVEFEED_CACHE"], "tars"), ignore_errors=True)
    wf.index_tars(folder)
    assert len(by_ray) == 7
    assert files(folder) == by_ray


def test_an_address_needs_the_engine(corpus, tmp_path):
    with refused("goes with the engine ray"):
        corpus.pack(tmp_path / "out", ray_address="127.0.0.1:1")


def test_map_on_ray_gives_what_threads_give(cluster, corpus, tmp_path):
    def ends(batch):
        return {"ends": batch["audio"][:, 0, -4:], "process": [os.getpid()] * len(batch["ids"])}

    here = corpus.map(ends, tmp_path / "here", batch_seconds=0.4).table
    there = corpus.map(ends, tmp_path / "there", batch_seconds=0.4, engine="ray").table
    assert there["ends"] == here["ends"]
    assert os.getpid() not in there["process"].to_pylist()
