"""Peeks, limits and loops that were left early, under each trainer."""

import json
import os
import subprocess
import sys
from itertools import islice

import pytest
import trainer_runs as runs
from accelerate import Accelerator

import wavefeed as wf
from wavefeed.accelerate import prepare

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STARTED_WITH_PYTHON = """
import json, os, sys
import lightning
import trainer_runs as runs

corpus, out = sys.argv[1:]
loader = runs.loader_of(corpus)
steps = len(loader)
if "LOCAL_RANK" not in os.environ:
    next(iter(loader))
trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, barebones=True)
trainer.fit(module := runs.lightning_module("lightning.pytorch"), loader)
rows = sum(map(len, trainer.predict(module, runs.validation_loader(corpus))))
with open(f"{out}/{trainer.global_rank}.json", "w") as file:
    json.dump({"steps": steps, "seen": module.model.seen, "predicted": rows}, file)
trainer.strategy.barrier()
"""


def marks(loader, numbers):
    return [loader.batch(number)["input_values"][:, 7].tolist() for number in numbers]


@pytest.mark.slow
def test_lightnings_own_processes_agree_on_the_length_and_predict_each_clip_once(thirteen, tmp_path):
    (script := tmp_path / "train.py").write_text(STARTED_WITH_PYTHON)
    path = os.pathsep.join(sys.path)
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": path}
    subprocess.run([sys.executable, script, thirteen, tmp_path], env=variables, cwd=tmp_path, check=True, timeout=600)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first["steps"] == second["steps"] == 7
    assert first["seen"] + second["seen"] == marks(runs.loader_of(thirteen), [0, 2, 4, 6, 1, 3, 5, 0])
    assert first["predicted"] + second["predicted"] == 13


@pytest.mark.parametrize("peeks", [1, 3])
@pytest.mark.parametrize("limit", [1, 3])
def test_lightning_with_limits_gives_new_batches_and_whole_validations(thirteen, peeks, limit):
    train, dev = runs.loader_of(thirteen), runs.loader_of(thirteen)
    for _ in range(peeks):
        next(iter(train))
    module, ids = runs.lightning_module("lightning.pytorch"), sorted(wf.Corpus.open(thirteen).table["id"].to_pylist())
    trainer = runs.lightning_trainer("lightning.pytorch", max_epochs=3, limit_train_batches=limit)
    trainer.fit(module, train, dev)
    assert module.model.seen == marks(train, [7 * epoch + step for epoch in range(3) for step in range(limit)])
    assert sorted(module.counted[-39:]) == sorted(ids * 3)
    assert len(module.counted) - 39 in (3, 4)  # The sanity check's two batches.
    for stage in (trainer.validate, trainer.test):
        list(islice(dev, 2))
        module.counted = []
        stage(module, dev, verbose=False)
        assert sorted(module.counted) == ids


def test_transformers_trains_and_evaluates_whole_epochs_after_early_loops(thirteen, tmp_path):
    loader = runs.loader_of(thirteen)
    list(islice(loader, 3))
    options = {"save_strategy": "no", "num_train_epochs": 1, "datasets": (loader, None)}
    (trainer := runs.transformers_trainer(tmp_path, model := runs.Model(), **options)).train()
    assert model.seen == marks(loader, range(7))
    loader.load_state_dict(loader.state_dict() | {"epoch": 0, "cursor": 3, "checksum": None})
    trainer.evaluate(loader)
    assert (len(trainer.evaluated_ids), loader.state_dict()["cursor"]) == (13, 3)


def test_accelerate_knows_an_epochs_last_batch_after_a_loop_that_stopped_early(thirteen):
    loader = prepare(Accelerator(cpu=True), runs.loader_of(thirteen))
    list(islice(loader, 5))
    assert [loader.end_of_dataloader for _ in loader] == [False] * 6 + [True]


def test_accelerate_resumes_training_but_not_a_validation_that_was_left_early(thirteen, tmp_path):
    def prepared():
        accelerator = Accelerator(cpu=True)
        return accelerator, *prepare(accelerator, runs.loader_of(thirteen), runs.validation_loader(thirteen))

    accelerator, train, dev = prepared()
    list(islice(train, 2)), list(islice(dev, 2))
    accelerator.save_state(tmp_path)
    accelerator, train, dev = prepared()
    accelerator.load_state(tmp_path)
    assert (sum(1 for _ in train), sum(1 for _ in dev)) == (5, 5)


def fit(module, *loaders, checkpoint=None, **options):
    trainer = runs.lightning_trainer("lightning.pytorch", **options)
    trainer.fit(module, *loaders, ckpt_path=checkpoint)
    return trainer


def test_a_new_trainer_gives_the_same_model_new_batches_and_another_model_the_first(thirteen, tmp_path):
    loader = runs.loader_of(thirteen)
    module, other, resumed = (runs.lightning_module("lightning.pytorch") for _ in range(3))
    for _ in range(3):
        trainer = fit(module, loader, max_steps=2)
    assert module.model.seen == marks(loader, [0, 1, 7, 8, 14, 15])
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    fit(resumed, runs.loader_of(thirteen), checkpoint=tmp_path / "last.ckpt", max_epochs=2)
    assert resumed.model.seen == marks(loader, range(16, 28))
    fit(other, loader, max_steps=2)
    assert other.model.seen == marks(loader, [0, 1])


@pytest.mark.parametrize("limit", [2, 1.0])
def test_a_loader_may_also_validate_in_the_middle_of_its_training(thirteen, limit):
    loader, module = runs.loader_of(thirteen), runs.lightning_module("lightning.pytorch")
    fit(module, loader, loader, max_epochs=2, val_check_interval=3, limit_val_batches=limit)
    assert module.model.seen == marks(loader, range(14))
