import multiprocessing
import threading
import time

import numba
import pytest
import torch
from helpers import bits, noise
from numba.extending import overload

import wavefeed as wf
from wavefeed.dsp import jit
from wavefeed.system import forking

pytestmark = pytest.mark.slow


def in_child(work):
    """What a forked process returns. One that hangs fails the test."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(work()))
    child.start()
    theirs.close()
    try:
        assert ours.poll(120)
        return ours.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize("remote", [False, True])
def test_a_child_goes_on_with_a_running_loader_whatever_its_threads_held(clips, pack, tmp_path, remote):
    foreign_lock = threading.Lock()  # As a library has it.

    def slow(batch):
        with foreign_lock:
            time.sleep(0.02)
        return batch

    task = wf.Speech(clips.pack(f"memory://{tmp_path.name}") if remote else pack)
    loader = wf.Loader(task, batch_size=2, threads=2, transform=slow)
    expected, batches = [bits(loader.batch(k)) for k in range(len(loader))], iter(loader)
    next(batches)
    work = lambda: [bits(loader.batch(0)), *map(bits, batches), bits(next(iter(loader)))]  # noqa: E731
    assert in_child(work) == [*expected, bits(loader.batch(len(loader)))]
    assert list(map(bits, batches)) == expected[1:]


def test_a_fork_does_not_wait_for_ever_for_a_users_callable(pack, monkeypatch):
    monkeypatch.setattr(forking, "_PATIENCE_SECONDS", 0.1)
    armed, entered, released = threading.Event(), threading.Event(), threading.Event()

    def waiting(samples, rate):
        if armed.is_set() and threading.current_thread().name.startswith("wavefeed"):
            entered.set()
            released.wait()
        return samples

    loader = wf.Loader(wf.Speech(pack, augment=[waiting]), batch_size=2, threads=1)
    expected, reader = bits(loader.batch(5)), threading.Thread(target=list, args=[loader])
    armed.set()
    reader.start()
    try:
        entered.wait()
        assert in_child(lambda: bits(loader.batch(5))) == expected
    finally:
        released.set()
        reader.join()


def test_a_fork_waits_for_a_compilation():
    compiling = threading.Event()

    def stub():
        raise NotImplementedError

    @overload(stub)
    def _slow_to_compile():
        compiling.set()
        time.sleep(0.3)
        return lambda: 1

    (thread := threading.Thread(target=numba.njit(lambda: stub()))).start()
    compiling.wait()
    assert in_child(jit.inlined(lambda: 2)) == 2
    thread.join()


def test_pytorchs_workers_augment_beside_a_running_loader(pack):
    augment = wf.Augment(["speed", "noise"])

    class Clips(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, row):
            return torch.as_tensor(loader.batch(row)["features"]), len(augment(noise(2000), 22050, seed=row))

    loader = wf.Loader(wf.Speech(pack, augment=["speed", "noise"]), batch_size=8, threads=2)
    for _ in loader:
        workers = torch.utils.data.DataLoader(Clips(), None, num_workers=2, multiprocessing_context="fork", timeout=120)
        for row, (features, samples) in enumerate(workers):
            assert torch.equal(features, torch.as_tensor(loader.batch(row)["features"]))
            assert samples > 0
