import errno
import fcntl
import hashlib
import os
import subprocess
import sys

import pytest

from wavefeed.system import cache
from wavefeed.system.folders import Listed


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A cache for two files, under NFS's rule that only a file open for writing can be locked."""
    flock = fcntl.flock

    def as_on_nfs(file, operation):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path))
    monkeypatch.setenv("WAVEFEED_CACHE_GB", "200e-9")
    return tmp_path / "wavefeed-shards"


def fetch(number, meanwhile=lambda: None):
    content = bytes([number]) * 100
    file = Listed("shard", hashlib.sha256(content).hexdigest(), len(content))
    assert bytes(cache.mapped(file, lambda out: (meanwhile(), out.write(content)), bool)) == content
    return file.sha256


def names(folder):
    return {file.name for file in folder.glob("[!.]*")}


def test_old_files_and_killed_downloads_make_room_on_nfs(folder):
    first = fetch(0)
    (folder / f"{'0' * 64}.part").write_bytes(bytes(100))
    assert {first, second := fetch(1)} == names(folder)
    assert {second, fetch(2)} == names(folder)


def test_a_download_that_is_under_way_is_not_evicted(folder):
    inner = []
    outer = fetch(0, meanwhile=lambda: inner.extend([fetch(1), fetch(2)]))
    assert names(folder) == {outer, inner[1]}


WITHOUT_FCNTL = """
import sys
sys.modules["fcntl"] = None
import wavefeed as wf
from wavefeed.tools.cli.main import app
app(["demo", "--keep", "demo"], standalone_mode=False)
for place in ("demo/speech.pack", "memory://speech", sys.argv[1]):
    pack = wf.Corpus.open("demo/noise").pack(place, replace=True)
    assert (pack.audio(0) == wf.Corpus.open("demo/noise").audio(0)).all()
"""


@pytest.mark.slow
def test_the_demo_and_packs_need_no_fcntl(clips, tmp_path):
    clips.pack(tmp_path / "locked before")
    subprocess.run([sys.executable, "-c", WITHOUT_FCNTL, "locked before"], cwd=tmp_path, check=True, timeout=200)
