"""Parquet files, manifests and audio files on a web server on loopback, which also plays the Hub."""

import http.server
import json
import re
import threading
from types import SimpleNamespace
from urllib.parse import unquote

import fsspec
import huggingface_hub.constants
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import bits, encode, flac_bytes, noise, refused, write_wav

import wavefeed as wf
from wavefeed.media import remote
from wavefeed.stores.fetched import FetchedStore

pytestmark = pytest.mark.slow


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site, (path, _, query) = self.server.site, self.path.partition("?")
        if site.is_down:
            return self.send_error(503)
        if path.startswith("/api/"):
            return self.answer(200, json.dumps(self.of_the_hub(site.root, path, query)).encode())
        file = site.root / unquote(re.sub("^/datasets/o/n/resolve/[^/]+", "", path)).lstrip("/")
        if not file.is_file() or query != site.signature:
            return self.send_error(404)
        content, asked = file.read_bytes(), re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        content = content[int(asked[1]) : int(asked[2]) + 1] if asked else content
        site.sent += [(path, len(content))] * (self.command == "GET")
        return self.answer(206 if asked else 200, content, file.stat().st_mtime_ns)

    do_HEAD = do_POST = do_GET

    def of_the_hub(self, root, path, query):
        if "/paths-info/" in path:
            files = [
                root
                / unquote(re.search("paths=([^&]*)", self.rfile.read(int(self.headers["Content-Length"])).decode())[1])
            ]
        elif found := re.search("/tree/[^/]+/?(.*)", path):
            files = (root / unquote(found[1])).glob("**/*" if "recursive=true" in query.lower() else "*")
        else:
            return {"id": "o/n"}
        return [
            {
                "type": "file" if each.is_file() else "directory",
                "oid": "a",
                "size": each.stat().st_size,
                "path": str(each.relative_to(root)),
            }
            for each in files
            if each.exists()
        ]

    def answer(self, status, content, stamp=0):
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", stamp)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WAVEFEED_OUTAGE_SECONDS", "2")
    server = Server(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    server.site = SimpleNamespace(root=tmp_path / "site", url=url, is_down=False, signature="", sent=[])
    server.site.root.mkdir()
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server.site
    server.shutdown()
    server.server_close()


def write_parquet(file, count, samples=1500, duration=lambda frames: frames / 22050, **options):
    lengths = [samples + 7 * clip + 1 for clip in range(count)]
    audio = [{"bytes": flac_bytes(noise(each, each)), "path": "a.flac"} for each in lengths]
    file.parent.mkdir(exist_ok=True)
    table = pa.table({"audio": audio, "text": list(map(str, lengths)), "duration": list(map(duration, lengths))})
    pq.write_table(table, file, **{"row_group_size": 10} | options)


def loader_of(corpus, **options):
    return wf.Loader(wf.Speech(corpus, features=None), batch_size=8, **{"threads": 2} | options)


def assert_same(corpus, local, **options):
    assert corpus.table.drop_columns("path") == local.table.drop_columns("path")
    ours, theirs = loader_of(corpus, **options), loader_of(local, **options)
    assert list(map(bits, ours)) == list(map(bits, theirs))
    assert ours.state_dict() == theirs.state_dict()


def sent_bytes(site):
    return sum(size for _, size in site.sent)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "none", "use_dictionary": False},
        {"compression": "zstd"},
        {"data_page_version": "2.0", "use_dictionary": False},
    ],
)
def test_parquet_with_durations_opens_by_its_footers(site, options, monkeypatch):
    for number in range(2):
        write_parquet(site.root / f"{number}.parquet", 400, 40000, row_group_size=50, **options)
    corpus = wf.Corpus.open(site.url + "/{0..1}.parquet")
    assert sent_bytes(site) < 0.02 * sum(file.stat().st_size for file in site.root.iterdir())
    if options.get("compression") != "zstd":
        monkeypatch.setattr(FetchedStore, "read", None)  # A batch is decoded in one call.
    some = np.arange(800) % 20 == 0
    assert_same(corpus.filter(some), wf.Corpus.open(site.root).filter(some), shuffle="shards")


def test_rounded_durations_are_not_trusted(site):
    write_parquet(site.root / "a.parquet", 60, duration=lambda frames: round(frames / 22050, 2))
    assert_same(wf.Corpus.open(site.url + "/a.parquet"), wf.Corpus.open(site.root / "a.parquet"))


def test_a_wrong_duration_is_found_when_its_clip_is_read(site):
    write_parquet(site.root / "a.parquet", 60, duration=lambda frames: (frames - 100 * (frames == 1522)) / 22050)
    with refused("a.parquet", "has 1522 samples", "gave 1422", "Correct the column"):
        list(loader_of(wf.Corpus.open(site.url + "/a.parquet")))


def test_a_parquet_file_that_is_missing_or_changes(site):
    with refused("a.parquet", "does not exist"):
        wf.Corpus.open(site.url + "/a.parquet")
    write_parquet(site.root / "a.parquet", 60)
    corpus = wf.Corpus.open(site.url + "/a.parquet")
    write_parquet(site.root / "a.parquet", 60, 1600)
    with refused("has changed"):
        corpus.audio(0)


def test_only_what_a_hub_name_names_is_fetched(site, monkeypatch):
    for language in ("en", "en_us"):
        for split in ("train", "test"):
            write_parquet(site.root / f"{language}/{split}-00000-of-00001.parquet", 12)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": site.url})
    assert_same(wf.Corpus.open("hf://o/n/en", split="test"), wf.Corpus.open(site.root / "en", split="test"))
    assert len(wf.Corpus.open("hf://datasets/o/n@refs/convert/parquet/en_us/train-00000-of-00001.parquet")) == 12
    assert {path.partition("resolve/")[2] for path, _ in site.sent} == {
        "main/en/test-00000-of-00001.parquet",
        "refs%2Fconvert%2Fparquet/en_us/train-00000-of-00001.parquet",
    }


@pytest.fixture
def manifest(site):
    names = [f"wavs/{number}.{('wav', 'flac', 'mp3')[number % 3]}" for number in range(20)]
    for number, name in enumerate(names):
        write_wav(site.root / name, noise(9000 + number, number)) if "mp3" not in name else encode(
            site.root / name, noise(9000), 22050, "mp3"
        )
    (site.root / "all.csv").write_text("path,text\n" + "".join(f"{name},a\n" for name in names))
    return site.root / "all.csv"


@pytest.mark.parametrize("most_uncached_bytes", [0, 1 << 20])
def test_manifests_and_their_audio_may_lie_at_urls(site, manifest, tmp_path, monkeypatch, most_uncached_bytes):
    monkeypatch.setattr(remote, "_MOST_UNCACHED_BYTES", most_uncached_bytes)
    local = wf.Corpus.open(manifest)
    assert_same(wf.Corpus.open(site.url + "/all.csv"), local)
    assert_same(wf.Corpus.open(manifest, audio_root=site.url), local)
    (listed := tmp_path / "urls.csv").write_text(manifest.read_text().replace("wavs/", f"{site.url}/wavs/"))
    corpus = wf.Corpus.open(listed)
    assert corpus.table["path"][0].as_py() == f"{site.url}/wavs/0.wav"
    assert_same(corpus.pack(tmp_path / "pack"), local.pack(tmp_path / "local"))
    site.sent.clear()
    assert len(wf.Corpus.open(listed)) == 20
    assert not site.sent


def test_signatures_are_used_but_never_shown(site, manifest):
    site.signature = "sig=a%2Fb//secret"
    urls = [f"{site.url}/wavs/{name}?{site.signature}" for name in ("0.wav", "1.flac", "gone.wav")]
    corpus = wf.Corpus.open(pa.table({"path": urls}), on_error="skip")
    assert corpus.table["id"].to_pylist() == ["0", "1"]
    np.testing.assert_array_equal(corpus.audio(1), wf.Corpus.open(manifest).audio(1))
    assert "gone.wav does not exist" in str(corpus.problems[0])
    assert "secret" not in repr((corpus.table.to_pylist(), corpus.problems))


def test_an_outage_is_never_taken_for_a_bad_clip(site, manifest, monkeypatch):
    write_parquet(site.root / "a.parquet", 60)
    corpora = [wf.Corpus.open(f"{site.url}/{name}", on_error="skip") for name in ("all.csv", "a.parquet")]
    monkeypatch.setenv("WAVEFEED_OUTAGE_SECONDS", "0.1")
    site.is_down = True
    for corpus in corpora:
        with refused("cannot be reached", "503"):
            loader_of(corpus, on_error="skip", max_skipped=1).batch(0)
    with refused("cannot be reached", "503"):
        wf.Corpus.open(manifest, audio_root=site.url, on_error="skip")
