import gc
import itertools
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import RATE, bits, refused, write_corpus, write_wav

import wavefeed as wf


@pytest.fixture(scope="module")
def task(pack):
    return wf.Speech(pack)


@pytest.fixture
def spoilt(tmp_path):
    """Twelve clips, of which c3 and c4 open but do not decode."""
    write_corpus(tmp_path, [900] * 12)
    for name in ("c3", "c4"):
        write_wav(tmp_path / f"wavs/{name}.wav", np.full(900, np.nan), subtype="FLOAT")
    return wf.Speech(tmp_path)


def ids(batches):
    return [batch["ids"] for batch in batches]


def position(loader):
    return loader.state_dict()["epoch"], loader.state_dict()["cursor"]


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("wavefeed")]


def test_passes_run_on_across_short_epochs(task):
    loader = wf.Loader(task, batch_size=10, batches_per_epoch=3)
    batches = [names for _ in range(4) for names in ids(loader)]
    assert len(batches) == 12
    assert all(len({*itertools.chain(*batches[first : first + 4])}) == 37 for first in (0, 4, 8))


def test_drop_last(task):
    assert [len(names) for names in ids(wf.Loader(task, batch_size=10, drop_last=True))] == [10] * 3
    with refused("fill no whole batch"):
        wf.Loader(task, batch_size=40, drop_last=True)


def test_slowed_clips_stay_within_the_budget(pack):
    task = wf.Speech(pack, features=None, augment=["speed[factor=0.7~0.2]", "speed[factor=0.9:1]"])
    loader = wf.Loader(task, batch_seconds=4, epochs=3)
    sizes = [batch["audio"].size / RATE for _ in range(3) for batch in loader]
    assert 3 < max(sizes) <= 4
    with refused(".wav", "can take", "batch_seconds=1", "max_seconds"):
        wf.Loader(task, batch_seconds=1, epochs=3)


def test_batches_are_the_users_own(task):
    loader = wf.Loader(task, batch_size=4, threads=2, device="cpu")
    views = [batch["features"][0, :3] for _ in range(3) for batch in loader]
    direct = wf.Loader(task, batch_size=4)
    assert all(np.array_equal(view, direct.batch(k)["features"][0, :3]) for k, view in enumerate(views))
    expected = bits(direct.batch(0))
    for value in direct.batch(0).values():
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            value[...] = 1
    assert bits(direct.batch(0)) == expected


def test_tensors_and_the_transform(task):
    arrays = wf.Loader(task, batch_size=4).batch(0)
    batch = next(
        iter(wf.Loader(task, batch_size=4, device="cpu", transform=lambda b: b | {"top": b["features"].amax()}))
    )
    assert batch.pop("top") == arrays["features"].max()
    assert bits({key: value.numpy() if torch.is_tensor(value) else value for key, value in batch.items()}) == bits(
        arrays
    )
    assert batch["tokens"].dtype == torch.int64
    with refused("cuda:99", "GPU"):
        wf.Loader(task, batch_size=4, device="cuda:99").batch(0)


@pytest.mark.parametrize("threads", [0, 3])
def test_an_error_reaches_the_caller_in_its_turn(spoilt, threads):
    loader, seen = wf.Loader(spoilt, batch_size=1, shuffle=False, threads=threads), []
    with refused("metadata.csv:4:", "c3.wav", "NaN", 'on_error="skip"'):
        seen.extend(batch["ids"][0] for batch in loader)
    assert (seen, position(loader), our_threads()) == (["c0", "c1", "c2"], (0, 3), [])


@pytest.mark.parametrize("error", [ZeroDivisionError, StopIteration])
@pytest.mark.parametrize("threads", [0, 2])
def test_a_users_error_is_never_taken_for_the_epochs_end(task, threads, error):
    def failing(batch):
        raise error

    with pytest.raises((ZeroDivisionError, RuntimeError)):
        list(wf.Loader(task, batch_size=4, threads=threads, transform=failing))


def test_skipping_keeps_the_plan(spoilt):
    loader = wf.Loader(spoilt, batch_size=4, shuffle=False, on_error="skip", max_skipped=0.2)
    batches = list(loader)
    assert ids(batches) == [["c0", "c1", "c2", "c5"], ["c8", "c5", "c6", "c7"], ["c8", "c9", "c10", "c11"]]
    assert [np.flatnonzero(batch["repeat"]).tolist() for batch in batches] == [[3], [0], []]
    assert [(problem.id, problem.line) for problem in loader.problems] == [("c3", 4), ("c4", 5)]
    assert [row["id"] for row in loader.explain(1)] == batches[1]["ids"]
    assert wf.Loader(spoilt, batch_size=12, on_error="skip", max_skipped=0.2).batch(0)["repeat"].sum() == 2
    with refused("2 of 12", "max_skipped=0.1"):
        list(wf.Loader(spoilt, batch_size=1, on_error="skip", max_skipped=0.1))


def test_a_vanished_file_is_never_skipped(spoilt, tmp_path):
    (tmp_path / "wavs/c0.wav").unlink()
    with refused("metadata.csv:1:", "c0.wav cannot be read now"):
        list(wf.Loader(spoilt, batch_size=4, on_error="skip", max_skipped=1))


def test_no_thread_outlives_its_iterator(task):
    gc.collect()
    loader = wf.Loader(task, batch_size=2, threads=3)
    iterator = iter(loader)
    assert not our_threads()
    next(iterator)
    assert our_threads()
    del iterator
    assert not our_threads()
    iterator = iter(loader)
    for _ in range(len(loader)):
        next(iterator)
    assert not our_threads()


@pytest.mark.parametrize("while_waiting", [True, False])
def test_ctrl_c_leaves_no_thread(task, while_waiting):
    main, once = threading.main_thread().ident, threading.Lock()

    def interrupting(batch):
        time.sleep(0.05)
        if while_waiting and once.acquire(blocking=False):
            signal.pthread_kill(main, signal.SIGINT)
            time.sleep(0.05)
        return batch

    def train():
        for _ in wf.Loader(task, batch_size=2, threads=3, transform=interrupting):
            if not while_waiting:
                signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not our_threads()


def test_a_program_exits_with_an_iterator_still_open(pack, tmp_path):
    pack.pack(tmp_path)
    code = f"import wavefeed as wf; it = iter(wf.Loader(wf.Speech({str(tmp_path)!r}), batch_size=2)); next(it)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120, check=True).stderr == b""


def test_prefetching_is_bounded(task):
    made = []
    iterator = iter(wf.Loader(task, batch_size=1, threads=2, transform=made.append))
    next(iterator)
    deadline = time.monotonic() + 30
    while len(made) < 5 and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.1)
    assert len(made) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("packed", [False, True])
def test_memory_and_descriptors_stay_flat(ljspeech, noise_folder, tmp_path, packed):
    """An epoch's batches come to 26 MB, so a leak would show many times over."""
    corpus = ljspeech.pack(tmp_path) if packed else ljspeech
    loader = wf.Loader(
        wf.Speech(corpus, audio=True, augment=f"overlay[source={noise_folder}]"), batch_seconds=30, threads=2
    )
    usage = []
    gc.collect()
    for _ in range(20):
        assert sum(len(batch["ids"]) for batch in loader) == 32
        private_mb = int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
        usage.append((private_mb, len(list(Path("/proc/self/fd").iterdir()))))
    assert usage[-1][0] - usage[4][0] < 25
    assert usage[-1][1] == usage[0][1]


@pytest.mark.parametrize("options", [{}, {"collate": "tacotron2"}, {"seconds": 0.05, "text": None, "audio": True}])
@pytest.mark.parametrize("domain", ["spectrogram", "features"])
def test_python_calls_do_not_grow_with_the_rows(tmp_path, noise_folder, domain, options):
    """Python for each row would hold the GIL, and end thread scaling at about four cores."""
    corpus = wf.Corpus.open(write_corpus(tmp_path / "clips", range(2000, 2128))).pack(tmp_path / "pack")
    specs = [
        "speed",
        "pitch_shift[p=0.5]",
        "resample[p=0.5]",
        f"overlay[source={noise_folder},p=0.9]",
        "volume",
        f"time_mask[domain={domain}]",
        f"frequency_mask[domain={domain}]",
    ]
    task = wf.Speech(corpus, augment=specs, columns=["frames", "path"], **options)

    def calls(batch_size):
        loader, events = wf.Loader(task, batch_size=batch_size, threads=0, device="cpu"), []
        list(loader)
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            batch = next(iter(loader))
        finally:
            sys.setprofile(None)
        assert len(batch["ids"]) == batch_size
        return events.count("call") + events.count("c_call")

    few, many = calls(16), calls(128)
    assert few > 100
    assert many - few <= 2 * (128 - 16)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": None},
        {"batch_size": 0},
        {"seed": -1},
        {"threads": 1.5},
        {"clock": 2},
        {"on_error": "ignore"},
        {"compute": "gpu"},
    ],
)
def test_bad_options_are_named(task, options):
    with refused(*options):
        wf.Loader(task, **{"batch_size": 4} | options)
