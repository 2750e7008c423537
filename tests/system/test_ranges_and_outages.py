"""Tars on a web server on loopback that is slow, fails, denies listings or knows no ranges."""

import http.server
import re
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import bits, flac_bytes, noise, refused, write_tar

import wavefeed as wf
from wavefeed.corpus.formats.members import Members

pytestmark = pytest.mark.slow

TARS, CLIPS = 4, 60


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site, (path, _, query) = self.server.site, self.path.partition("?")
        file = site.root / path.lstrip("/")
        if time.monotonic() < site.down_until:
            return self.send_error(503) if site.answers else None
        if not file.is_file() or query != site.signature or (query and file.suffix != ".tar"):
            return self.send_error(site.missing)
        content, asked = file.read_bytes(), re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        is_part = bool(asked and site.knows_ranges)
        content = content[int(asked[1]) : int(asked[2]) + 1] if is_part else content
        if self.command == "GET" and file.suffix == ".tar":
            site.sent.append(len(content))
            content = bytes(len(content)) if site.garbled and site.garbled.pop() else content
        self.send_response(206 if is_part else 200)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", file.stat().st_mtime_ns)
        self.end_headers()
        return self.wfile.write(content * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "writer"))
    for number in range(TARS):
        members = {}
        for clip in range(number * CLIPS, (number + 1) * CLIPS):
            members |= {f"{clip}.flac": flac_bytes(noise(1500 + clip, clip)), f"{clip}.txt": b"a"}
        write_tar(tmp_path / f"site/train-{number}.tar", members)
    wf.index_tars(tmp_path / "site")
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "reader"))
    server = Server(("127.0.0.1", 0), Handler)
    server.site = SimpleNamespace(
        root=tmp_path / "site",
        url=f"http://127.0.0.1:{server.server_port}/train-{{0..{TARS - 1}}}.tar",
        down_until=0,
        answers=True,
        missing=404,
        signature="",
        knows_ranges=True,
        garbled=[],
        sent=[],
    )
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server.site
    server.shutdown()
    server.server_close()


def loader_of(place, **options):
    return wf.Loader(wf.Speech(wf.Corpus.open(place), features=None), batch_size=4, **{"threads": 2} | options)


def assert_as_from_disk(loader, site):
    local = loader_of(site.root)
    assert list(map(bits, loader)) == list(map(bits, local))
    assert loader.state_dict() == local.state_dict()


def test_the_first_batch_waits_for_no_tar_and_later_ones_come_from_the_cache(site):
    loader = loader_of(site.url)
    batches = iter(loader)
    next(batches)
    assert len(site.sent) <= 5 * 4
    assert max(site.sent) < 8000
    list(batches)
    loader.set_epoch(0)
    assert_as_from_disk(loader, site)
    site.sent.clear()
    list(loader)
    assert not site.sent


def test_a_corpus_beyond_the_cache_is_read_by_range_without_a_warning(site, monkeypatch, caplog):
    monkeypatch.setenv("WAVEFEED_CACHE_GB", "0.0005")
    assert_as_from_disk(loader_of(site.url), site)
    assert len(site.sent) == TARS * CLIPS
    assert not caplog.records


def test_a_new_host_fetches_the_stored_table(site, tmp_path, monkeypatch):
    (site.root / "train-0.tar").touch()
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "indexer"))
    wf.index_tars(site.root)
    built = wf.Corpus.open(site.root).table
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "new"))
    with monkeypatch.context() as patch:
        patch.setattr(Members, "read", None)
        assert (
            wf.Corpus.open(site.root).table == wf.Corpus.open(site.root, split="train", on_error="skip").table == built
        )
    for table in site.root.glob("*.wavefeed-table"):
        content = table.read_bytes()
        table.unlink()
        table.write_bytes(content.replace(b"train-0", b"train-9"))
    assert wf.Corpus.open(site.root).table == built


@pytest.mark.parametrize("way", [{"missing": 403}, {"knows_ranges": False}, {"garbled": [True] * 2}])
def test_a_server_s_ways_change_no_batch(site, way):
    vars(site).update(way)
    if "missing" in way:
        (site.root / "train-1.tar.wavefeed-index").unlink()
    assert_as_from_disk(loader_of(site.url), site)


def test_a_signature_is_in_no_message_and_no_file(site, tmp_path, monkeypatch, caplog):
    site.signature, site.missing = "sig=se%2Bcret", 403
    corpus = wf.Corpus.open(f"{site.url}?{site.signature}")
    assert_as_from_disk(wf.Loader(wf.Speech(corpus, features=None), batch_size=4), site)
    corpus.pack(tmp_path / "pack")
    site.down_until = np.inf
    monkeypatch.setenv("WAVEFEED_OUTAGE_SECONDS", "0.2")
    with pytest.raises(wf.WavefeedError) as raised:
        wf.Corpus.open(f"{site.url}?{site.signature}")
    assert "cret" not in f"{raised.value} {raised.value.__context__} {caplog.text} {corpus.table}"
    assert not any(b"cret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize("answers", [True, False])
def test_an_outage_is_logged_and_waited_for_but_never_skipped(site, monkeypatch, caplog, answers):
    loader, site.answers = loader_of(site.url, on_error="skip", max_skipped=1), answers
    site.down_until = time.monotonic() + 1
    assert bits(loader.batch(0)) == bits(loader_of(site.root).batch(0))
    assert "Trying again for up to 600 s" in caplog.text
    monkeypatch.setenv("WAVEFEED_OUTAGE_SECONDS", "0.3")
    site.down_until = np.inf
    with refused("cannot be reached", "WAVEFEED_OUTAGE_SECONDS"):
        loader.batch(1)
    with refused("cannot be reached", "503" * answers):
        wf.Corpus.open(site.url, on_error="skip")
