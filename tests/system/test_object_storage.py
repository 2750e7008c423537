"""Against moto's S3 server on loopback, behind a layer that counts requests and spoils some."""

import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import fsspec
import numpy as np
import pytest
from helpers import bits, refused, write_corpus, write_pieces, write_tracks, write_webdataset
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import wavefeed as wf
from wavefeed.stores import packing
from wavefeed.system.files import locked

pytestmark = pytest.mark.slow


class Server:
    def __init__(self):
        self.moto, self.fetches, self.faults = DomainDispatcherApplication(create_backend_app), Counter(), []
        self.whole_fetches = Counter()

    def __call__(self, environ, start_response):
        body = b"".join(self.moto(environ, start_response))
        fault, is_shard = None, "/shard-" in environ["PATH_INFO"] or environ["PATH_INFO"].endswith(".tar")
        if environ["REQUEST_METHOD"] == "GET" and is_shard and b"NoSuchKey" not in body:
            self.fetches[environ["PATH_INFO"]] += 1
            self.whole_fetches[environ["PATH_INFO"]] += environ.get("HTTP_RANGE", "bytes=0-").startswith("bytes=0-")
            fault = self.faults.pop(0) if self.faults else None
        if fault == "drop":
            yield body[: len(body) // 2]
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        elif fault == "damage":
            yield body[:2000] + bytes([body[2000] ^ 1]) + body[2001:]
        else:
            yield body


@pytest.fixture(scope="module")
def s3():
    server = Server()
    listening = make_server("127.0.0.1", 0, server, threaded=True)
    threading.Thread(target=listening.serve_forever, daemon=True).start()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{listening.port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        patch.setattr(packing, "_SHARD_BYTES", 24000)
        patch.setenv("WAVEFEED_OUTAGE_SECONDS", "2")
        fsspec.filesystem("s3").mkdir("bucket")
        yield server
    listening.shutdown()


@pytest.fixture(scope="module")
def local(s3, tmp_path_factory):
    """A pack of 32 shards or so, which is at s3://bucket/speech too."""
    folder = tmp_path_factory.mktemp("speech")
    corpus = wf.Corpus.open(write_corpus(folder / "in", np.random.default_rng(0).integers(600, 1800, 320)))
    corpus.pack("s3://bucket/speech")
    corpus.pack(folder / "pack")
    return folder / "pack"


@pytest.fixture(autouse=True)
def cache(s3, local, tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "cache"))
    s3.fetches.clear()
    s3.whole_fetches.clear()
    s3.faults.clear()
    return tmp_path / "cache/wavefeed-shards"


def quarter_cache(monkeypatch, pack):
    limit = sum(file.stat().st_size for file in pack.glob("shard-*")) // 4
    monkeypatch.setenv("WAVEFEED_CACHE_GB", str(limit / 1e9))
    return limit


def loader_of(place, **options):
    return wf.Loader(wf.Speech(place, augment="noise[snr=20~9]"), **{"batch_seconds": 0.2, "threads": 2} | options)


def test_the_store_holds_the_same_files_as_the_disk(local):
    stored = fsspec.filesystem("s3", use_listings_cache=False).cat("bucket/speech/*")
    assert {Path(name).name: content for name, content in stored.items()} == {
        file.name: file.read_bytes() for file in local.glob("[!.]*")
    }


def test_batches_and_states_are_those_from_disk(local, s3):
    ours, theirs = loader_of("s3://bucket/speech"), loader_of(local)
    assert list(map(bits, ours)) == list(map(bits, theirs))
    assert ours.state_dict() == theirs.state_dict()
    assert set(s3.fetches.values()) == {1}


def test_a_quarter_cache_fetches_each_shard_at_most_twice_an_epoch(local, s3, cache, monkeypatch):
    limit = quarter_cache(monkeypatch, local)
    ours, theirs = (loader_of(place, shuffle="shards") for place in ("s3://bucket/speech", local))
    orders = []
    for _ in range(2):
        s3.fetches.clear()
        s3.whole_fetches.clear()
        orders.append([])
        for batch, expected in zip(ours, theirs, strict=True):
            assert bits(batch) == bits(expected)
            with locked(cache):
                assert 0 < sum(file.stat().st_size for file in cache.glob("?" * 64)) <= limit
            orders[-1] += batch["ids"]
        assert max(s3.fetches.values()) <= 2
        assert sorted(orders[-1]) == sorted(f"c{row}" for row in range(320))
    assert set(orders[0][:20]) != set(orders[1][:20])


def test_ranks_on_one_host_share_what_they_fetch(local, s3, monkeypatch):
    quarter_cache(monkeypatch, local)
    program = """
import sys, wavefeed as wf
speech = wf.Speech("s3://bucket/speech", features=None)
for batch in wf.Loader(speech, batch_size=2, shuffle="shards", threads=1):
    print(*batch["ids"] * (not batch["repeat"].any()), flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", program], env=rank_variables(0), **pipes) as first,
        subprocess.Popen([sys.executable, "-c", program], env=rank_variables(1), **pipes) as second,
    ):
        seen = []
        for lines in zip(first.stdout, second.stdout, strict=True):  # In step, as training keeps them.
            seen += " ".join(lines).split()
            for rank in (first, second):
                print(file=rank.stdin, flush=True)
    assert len(set(seen)) == len(seen) == 320
    assert max(s3.fetches.values()) <= 2
    assert s3.fetches.total() < 1.25 * len(s3.fetches)


def rank_variables(rank):
    return os.environ | {"RANK": str(rank), "WORLD_SIZE": "2"}


@pytest.mark.parametrize("mix", ["remix", "aligned"])
def test_mixtures_keep_to_a_few_shards_too(s3, tmp_path, monkeypatch, mix):
    write_tracks(tmp_path / "songs", [3000, 3100, 3150, 3190] * 8, stems=("vocals", "drums"))
    corpus, url = wf.Corpus.open(tmp_path / "songs"), f"s3://bucket/{mix}"
    packs = [corpus.pack(place) for place in (url, tmp_path / "pack")]
    quarter_cache(monkeypatch, tmp_path / "pack")
    tasks = (wf.Mixtures(pack, stems=["vocals", "drums"], seconds=0.1, hop_seconds=0.05, mix=mix) for pack in packs)
    ours, theirs = (wf.Loader(task, batch_size=3, shuffle="shards", threads=1) for task in tasks)
    assert list(map(bits, ours)) == list(map(bits, theirs))
    assert max(s3.fetches.values()) <= 2
    reads = [read for k in range(len(theirs)) for row in theirs.explain(k) for read in row["reads"]]
    assert len({(read["id"], read["start"]) for read in reads}) == len(reads) == 2 * 32 * 6


def test_shards_are_fetched_before_they_are_due_and_no_thread_is_left(s3):
    batches = iter(loader_of("s3://bucket/speech", shuffle="shards", block_shards=1, threads=0))
    for _ in range(3):
        next(batches)
    deadline = time.monotonic() + 30
    while len(s3.fetches) < 3 and time.monotonic() < deadline:  # Three batches span two shards at most.
        time.sleep(0.01)
    assert len(s3.fetches) >= 3
    batches.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("wavefeed")]


@pytest.mark.parametrize("fault", ["drop", "damage"])
def test_a_spoiled_download_is_tried_again(local, s3, fault):
    s3.faults += [fault] * 2
    assert np.array_equal(wf.Corpus.open("s3://bucket/speech").audio(0), wf.Corpus.open(local).audio(0))
    assert list(s3.fetches.values()) == [3]


def test_a_damaged_download_is_never_used(s3, cache):
    s3.faults += ["damage"] * 99
    with refused("s3://bucket/speech/shard-00000", "checksum"):
        wf.Corpus.open("s3://bucket/speech").audio(0)
    assert not list(cache.glob("[!.]*"))


def test_only_our_own_files_make_room(local, cache, monkeypatch):
    limit = quarter_cache(monkeypatch, local)
    (cache / "folder").mkdir(parents=True)
    (cache / "train.tar").write_bytes(bytes(limit))
    assert len(list(loader_of("s3://bucket/speech", shuffle="shards"))) > 0
    assert (cache / "train.tar").stat().st_size == limit


def test_scan_checks_the_store_and_not_the_cache(command, s3, cache):
    write_corpus(Path("in"), [3000])
    command("pack", "in", "S3://bucket/scanned")
    samples = wf.Corpus.open("s3://bucket/scanned").audio(0)
    (copy,) = cache.glob("?" * 64)
    copy.write_bytes(bytes(copy.stat().st_size))
    assert command("scan", "s3://bucket/scanned")["errors"] == 0
    assert np.array_equal(wf.Corpus.open("s3://bucket/scanned").audio(0), samples)
    s3.faults += ["damage"] * 99
    assert "checksum" in command("scan", "s3://bucket/scanned", status=1)


def test_a_global_shuffle_of_more_than_the_cache_is_warned_of(local, monkeypatch, caplog):
    quarter_cache(monkeypatch, local)
    loader_of(wf.Corpus.open("s3://bucket/speech").filter(np.arange(320) < 3))
    assert not caplog.text
    loader_of("s3://bucket/speech")
    assert 'shuffle="shards"' in caplog.text
    wf.Speech(local, augment="overlay[source=s3://bucket/speech]")
    assert "source is larger than the cache" in caplog.text


def test_the_commands_and_recipes_take_urls(command, tmp_path):
    write_pieces(tmp_path / "midi", [100, 200])
    assert command("pack", "midi", "s3://bucket/notes/")["clips"] == 2
    assert command("scan", "s3://bucket/notes")["errors"] == 0
    (tmp_path / "run.yaml").write_text("corpus: s3://bucket/notes\nnotes:\nloader: {batch_size: 4}")
    assert command("run", "run.yaml")["rows"] == len(wf.Notes("midi"))
    assert "pack of other clips" in command("pack", "midi", "s3://bucket/speech", status=1)
    assert "is a URL" in command("export", "midi", "s3://bucket/windows", status=1)
    assert "bucket's name" in command("pack", "midi", "s3://missing/notes", status=1)
    assert "chain of URLs" in command("pack", "midi", "simplecache::s3://bucket/x", status=1)
    assert "is not a pack" in command("scan", "s3://bucket/nothing", status=1)


TARS = "s3://bucket/tars/part-{00..15}.tar"


@pytest.fixture(scope="module")
def tars(s3, tmp_path_factory):
    """16 tars of unequal sizes, which are at TARS too, with their indexes."""
    random = np.random.default_rng(0)
    shards = [random.integers(600, 1800, random.integers(9, 12)) for _ in range(16)]
    folder = write_webdataset(tmp_path_factory.mktemp("tars"), shards)
    fsspec.filesystem("s3").pipe({f"bucket/tars/{file.name}": file.read_bytes() for file in folder.iterdir()})
    wf.index_tars(TARS)
    s3.fetches.clear()
    s3.whole_fetches.clear()
    return folder


def as_new_host(s3, cache):
    shutil.rmtree(cache.parent, ignore_errors=True)
    s3.fetches.clear()
    s3.whole_fetches.clear()


@pytest.mark.parametrize("kind", ["tars", "pack"])
def test_each_of_four_ranks_fetches_its_quarter_of_one_stream(s3, cache, tars, local, kind):
    url, folder, pattern = (TARS, tars, "*.tar") if kind == "tars" else ("s3://bucket/speech", local, "shard-*")
    sizes = {file.name: file.stat().st_size for file in folder.glob(pattern)}
    stream = list(map(bits, loader_of(folder, shuffle="shards", lanes=4)))
    for rank in range(4):
        as_new_host(s3, cache)
        loader = loader_of(url, shuffle="shards", lanes=4, rank=rank, world_size=4)
        assert not s3.fetches
        assert list(map(bits, loader)) == stream[rank::4]
        fetched = sum(sizes[Path(name).name] for name in s3.fetches)
        assert max(s3.whole_fetches.values(), default=0) <= 1
        assert 0 < fetched <= 1.2 * sum(sizes.values()) / 4


def test_a_resume_fetches_only_the_tars_that_are_left(s3, cache, tars):
    options = {"shuffle": "shards", "lanes": 4, "rank": 1, "world_size": 4}
    batches = iter(first := loader_of(tars, **options))
    for _ in range(len(first) // 2):
        next(batches)
    state, rest = first.state_dict(), list(batches)
    as_new_host(s3, cache)
    (resumed := loader_of(TARS, **options)).load_state_dict(state)
    assert list(map(bits, resumed)) == list(map(bits, rest))
    needed = {int(name[1:].partition("c")[0]) for batch in rest for name in batch["ids"]}
    assert len(needed) < 4
    assert s3.fetches.keys() == {f"/bucket/tars/part-{number:02}.tar" for number in needed}
    assert max(s3.whole_fetches.values(), default=0) <= 1


def test_tars_without_a_stored_index_are_fetched_once(s3, tars):
    fsspec.filesystem("s3").pipe({f"bucket/bare/train/{file.name}": file.read_bytes() for file in tars.glob("*0.tar")})
    for _ in range(2):
        assert len(list(loader_of(wf.Corpus.open("s3://bucket/bare", split="train")))) > 2
    assert list(s3.fetches.values()) == [1, 1]


def test_a_tar_that_was_replaced_on_the_store_is_named_or_skipped(s3, tars):
    system, whole = fsspec.filesystem("s3"), (tars / "part-01.tar").read_bytes()
    for name in ("part-00.tar", "part-01.tar"):  # As copies, whose indexes say nothing of this place.
        for file in (name, f"{name}.wavefeed-index"):
            system.cp_file(f"bucket/tars/{file}", f"bucket/copy/{file}")
    system.pipe("bucket/copy/part-01.tar", whole.replace(b"clip", b"clap"))
    with refused("s3://bucket/copy/part-01.tar", "changed"):
        list(loader_of("s3://bucket/copy"))
    loader = loader_of("s3://bucket/copy", on_error="skip", max_skipped=1, batch_seconds=None, batch_size=4)
    assert {name[:2] for batch in loader for name in batch["ids"]} == {"s0"}
    assert len(loader.problems) == whole.count(b"clip")
    wf.index_tars("s3://bucket/copy/part-{00,01}.tar")
    assert wf.Corpus.open("s3://bucket/copy").table["text"][-1].as_py().startswith("clap")
    system.pipe("bucket/copy/part-01.tar", whole)
    with refused("s3://bucket/copy/part-01.tar", "changed since its index"):
        wf.Corpus.open("s3://bucket/copy")
    with refused("s3://bucket/copy/part-02.tar", "does not exist"):
        wf.Corpus.open("s3://bucket/copy/part-{00,02}.tar")
