"""A function over a corpus: its outputs, resuming, ranks and changes."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import noise, refused, write_corpus, write_wav

import wavefeed as wf


class Model:
    def __init__(self):
        self.seen, self.fails_after, self.change = [], None, lambda outputs: outputs

    def __call__(self, batch):
        codes = (batch["audio"][:, :, ::100].repeat(2, axis=1) * 1000).astype(np.int16)
        outputs = {"codes": codes, "codes_lengths": -(-batch["audio_lengths"] // 100), "name": batch["ids"]}
        outputs["peak"] = np.abs(batch["audio"]).max(axis=(1, 2))
        if self.fails_after is not None and len(self.seen) >= self.fails_after:
            return self.change(outputs)
        self.seen += batch["ids"]
        return outputs


def assert_right(corpus):
    assert corpus.table["name"].to_pylist() == corpus.table["id"].to_pylist()
    framed = corpus.with_frames("codes", rate=220.5)
    for row in range(len(corpus)):
        expected = (corpus.audio(row)[:, ::100].repeat(2, axis=0) * 1000).astype(np.int16)
        assert np.array_equal(framed.frames(row, "codes"), expected)
        assert framed.frames(row, "codes").dtype == np.int16
        assert corpus.table["peak"][row].as_py() == np.abs(corpus.audio(row)).max()


def test_outputs_are_joined_by_id_and_kept_as_parquet(pack, tmp_path):
    model, part = Model(), pack.filter(np.arange(37) % 3 > 0)
    assert_right(part.map(model, tmp_path, batch_seconds=2))
    assert_right(pack.map(model, tmp_path, batch_seconds=2))
    assert_right(part.map(model, tmp_path))
    assert (
        sorted(model.seen) == sorted(pq.read_table(tmp_path)["id"].to_pylist()) == sorted(pack.table["id"].to_pylist())
    )
    assert len(wf.Corpus.open(tmp_path).with_frames("codes", rate=220.5)) == 37


def test_changed_audio_gets_new_outputs(tmp_path):
    listed, model = write_corpus(tmp_path / "in", [3000, 4000, 5000]), Model()
    before = wf.Corpus.open(listed).map(model, tmp_path / "out")
    write_wav(Path(before.table["path"][1].as_py()), noise(4000, 77))
    assert_right(wf.Corpus.open(listed).map(model, tmp_path / "out"))
    assert model.seen[3:] == [before.table["id"][1].as_py()]
    assert len(pq.read_table(tmp_path / "out")) == 3


@pytest.mark.parametrize(
    ("change", "fragments"),
    [
        (lambda outputs: outputs | {"peak": outputs["peak"][1:]}, ["'peak' with 3 value(s)", "of 4"]),
        (lambda outputs: outputs | {"peak": outputs["peak"] * np.nan}, ["The peak of clip", "NaN"]),
        (lambda outputs: outputs | {"codes_lengths": outputs["codes_lengths"] + 500}, ["The codes of clip", "shape"]),
        (lambda outputs: outputs["peak"], ["Return a dict"]),
        (lambda outputs: 1 / 0, ["ZeroDivisionError"]),
    ],
)
def test_a_fault_loses_nothing(clips, tmp_path, change, fragments):
    model = Model()
    model.fails_after, model.change = 9, change
    with refused(*fragments):
        clips.map(model, tmp_path, batch_seconds=2)
    model.fails_after = None
    assert_right(clips.map(model, tmp_path, batch_seconds=2))
    assert len(model.seen) == 37


def test_another_function_or_folder_is_refused(clips, tmp_path):
    clips.map(lambda batch: {"size": batch["audio_lengths"]}, tmp_path / "out")
    assert (
        clips.map(lambda batch: {"size": batch["audio_lengths"] + 0}, tmp_path / "out").table["size"]
        == clips.table["frames"]
    )
    with refused("holds other outputs"):
        clips.map(lambda batch: {"size": batch["audio_lengths"] + 1}, tmp_path / "out")
    with refused("holds other outputs", "22050"):
        clips.map(lambda batch: {"size": batch["audio_lengths"] + 0}, tmp_path / "out", rate=8000)
    with refused("new or an empty"):
        clips.map(Model(), tmp_path)


def test_bad_clips_can_be_skipped(tmp_path):
    corpus = wf.Corpus.open(write_corpus(tmp_path / "in", [3000, 4000, 5000]), on_error="skip")
    Path(corpus.table["path"][1].as_py()).write_bytes(b"gone")
    mapped = corpus.map(Model(), tmp_path / "out")
    assert (len(mapped), len(mapped.problems)) == (2, 1)
    assert_right(mapped)


def test_the_command_gives_tensors(command, pack, clips, tmp_path):
    (tmp_path / "f.py").write_text("def power(batch):\n    return {'power': batch['audio'].square().sum((1, 2))}\n")
    folder = str(Path(clips.table["path"][0].as_py()).parent)
    assert command("map", folder, "f.py:power", "out", "--device", "cpu")["clips"] == 37
    assert pq.read_table("out").sort_by("id")["power"][0].as_py() == pytest.approx(
        np.square(clips.audio(0)).sum(), 1e-4
    )


def test_version_1_opens(tmp_path):
    kept = wf.Corpus.open(Path(__file__).parents[1] / "fixtures/map-v1").with_frames("codes", rate=100)
    assert kept.frames(0, "codes").tolist() == [[0, 1, 2], [3, 4, 5]]


SCRIPT = """
import sys, time, wavefeed as wf
def width(batch):
    with open(sys.argv[3], "a") as log:
        log.write(" ".join(batch["ids"]) + "\\n")
    time.sleep(0.05)
    return {"width": [batch["audio"].shape[-1]] * len(batch["ids"]), "first": batch["audio"][:, 0, :3]}
mapped = wf.Corpus.open(sys.argv[1]).map(width, sys.argv[2], batch_seconds=0.7)
print(mapped.table.select(["id", "width", "first"]).to_pydict())
"""


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_killed_at_random_points_it_repeats_only_what_was_unfinished(clips, tmp_path, ranks):
    folder, logs = str(Path(clips.table["path"][0].as_py()).parent), [tmp_path / f"log{n}" for n in range(ranks)]

    def started(out, rank, world_size, log):
        arguments, variables = [folder, tmp_path / out, log], {"RANK": str(rank), "WORLD_SIZE": str(world_size)}
        return subprocess.Popen([sys.executable, "-c", SCRIPT, *arguments], env=os.environ | variables, stdout=-1)

    def batches():
        return [line for log in logs if log.exists() for line in log.read_text().splitlines()]

    expected, rng = started("whole", 0, 1, tmp_path / "log").communicate()[0], random.Random(ranks)
    for _ in range(3):
        goal = len(batches()) + rng.randint(2, 4)
        processes = [started("out", rank, ranks, log) for rank, log in enumerate(logs)]
        while len(batches()) < goal and processes[0].poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.06))
        for process in processes:
            process.kill()
            process.communicate()
    processes = [started("out", rank, ranks, log) for rank, log in enumerate(logs)]
    assert [process.communicate()[0] for process in processes] == [expected] * ranks
    assert set(batches()) == set((tmp_path / "log").read_text().splitlines())
    assert sum(count - 1 for count in Counter(batches()).values()) <= 3 * ranks
    assert all(log.exists() for log in logs)
