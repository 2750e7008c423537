"""Flips one bit of one stored file at a time, and reads it in a forked process. `python bit_flips.py 2000` counts."""

import contextlib
import json
import logging
import os
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
from helpers import FIXTURES, bits, write_corpus, write_pieces, write_webdataset

import wavefeed as wf

OUTCOMES = {0: "right", 1: "refused", 2: "wrong data", 3: "another exception"}
PARTS = {"header": "*.json", "index": "*.ipc", "shard": "*.arrow"}


def loader_of(place):
    corpus = wf.Corpus.open(place)
    task = wf.Notes(corpus, length=4) if place.name == "notes" else wf.Speech(corpus, features=None, text=None)
    return corpus, wf.Loader(task, batch_size=2, threads=0)


def everything(place):
    corpus, loader = loader_of(place)
    return corpus.table.to_pylist(), [*map(bits, loader)]


def resumed(place, file):
    loader = loader_of(place)[1]
    try:
        state = json.loads(file.read_bytes())
    except ValueError as error:  # Parsing a checkpoint is the trainer's part.
        raise wf.WavefeedError from error
    loader.load_state_dict(state)
    return [*map(bits, loader)]


def targets(folder):
    """By name: a file, and a function that reads it."""
    source = wf.Corpus.open(write_corpus(folder / "source", [300, 500, 400, 200, 350, 450]))
    for storage in ("int16", "float32", "flac", "opus", "original"):
        source.pack(folder / storage, storage=storage)
    wf.Corpus.open(write_pieces(folder / "midi", [9, 12])).pack(folder / "notes")
    released = wf.Corpus.open(shutil.copytree(FIXTURES / "pack-v1-int16", folder / "released"))
    packs = ("int16", "float32", "notes", "flac", "opus", "original")
    found = {
        f"{pack} {part}": (next((folder / pack).glob(pattern)), lambda pack=pack: everything(folder / pack))
        for pack in packs
        for part, pattern in PARTS.items()
    }

    def released_clips():
        corpus = wf.Corpus.open(folder / "released")
        return corpus.table.to_pylist(), [corpus.audio(row).tobytes() for row in range(len(released))]

    for part, pattern in PARTS.items():
        found[f"released {part}"] = next((folder / "released").glob(pattern)), released_clips

    def copied():
        with tempfile.TemporaryDirectory() as out:
            wf.Corpus.open(folder / "int16").pack(out)
            return everything(Path(out))

    found["copied shard"] = found["int16 shard"][0], copied

    wf.index_tars(tars := write_webdataset(folder / "tars", [[300, 500, 400]]))
    next(tars.glob("*.wavefeed-table")).unlink()  # Or no index would be read.
    found["tar index"] = next(tars.glob("*.wavefeed-index")), lambda: on_a_new_host(tars)
    everything(tars), everything(folder / "source")
    for name, pattern, place in [("tar table", "table.ipc", tars), ("header cache", "*.arrow", folder / "source")]:
        file = min((folder / "cache").rglob(pattern), key=lambda file: b".mid" in file.read_bytes())
        found[name] = file, lambda place=place: everything(place)

    loader = loader_of(folder / "int16")[1]
    loader.set_epoch(12)
    next(iter(loader))
    (state := folder / "state.json").write_text(json.dumps(loader.state_dict()))
    return found | {"loader state": (state, lambda: resumed(folder / "int16", state))}


def on_a_new_host(tars):
    usual = os.environ["WAVEFEED_CACHE"]
    with tempfile.TemporaryDirectory() as os.environ["WAVEFEED_CACHE"], contextlib.ExitStack() as stack:
        stack.callback(os.environ.update, WAVEFEED_CACHE=usual)
        return everything(tars)


def outcome(read, expected):
    if (child := os.fork()) == 0:
        status = 3
        try:
            signal.alarm(60)
            status = 0 if read() == expected else 2
        except wf.WavefeedError:
            status = 1
        except Exception:  # noqa: BLE001
            traceback.print_exc()
        finally:
            os._exit(status)
    return OUTCOMES.get(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "signal")


def counts(folder, flips, seed=0):
    os.environ["WAVEFEED_CACHE"] = str(folder / "cache")
    cases = [(name, file, read, read()) for name, (file, read) in targets(folder).items()]
    random, found = np.random.default_rng(seed), {name: Counter() for name, *_ in cases}
    for flip in range(flips):
        name, file, read, expected = cases[flip % len(cases)]
        damaged = bytearray(whole := file.read_bytes())
        damaged[random.integers(len(whole))] ^= 1 << random.integers(8)
        file.write_bytes(damaged)
        found[name][outcome(read, expected)] += 1
        file.write_bytes(whole)
    return found


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(counts(Path(scratch), int(sys.argv[1]))))
