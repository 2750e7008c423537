"""What trainers log of the loader, and hosts that are not at hand: DeepSpeed and Apple's mps."""

import csv
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trainer_runs as runs
from accelerate.utils import DeepSpeedPlugin
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import CSVLogger

from wavefeed.accelerate import prepare
from wavefeed.trainers.tensors import as_tensors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def slowly(batch):
    time.sleep(0.05)
    return batch


def test_lightning_logs_the_wait_and_the_slowest_stage(thirteen, tmp_path):
    logger, loader = CSVLogger(tmp_path), runs.loader_of(thirteen, transform=slowly)
    loader.batch(0)
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(accelerator="cpu", max_epochs=2, logger=logger, log_every_n_steps=7, **quiet)
    trainer.fit(runs.lightning_module("lightning.pytorch"), loader)
    with Path(logger.experiment.metrics_file_path).open() as file:
        rows = list(csv.DictReader(file))
    assert [row["step"] for row in rows] == ["6", "13"]
    assert 0 < float(rows[1]["data/waiting_share"]) <= 1
    assert float(rows[1]["data/slowest_stage/transform"]) > 0


def test_transformers_logs_them_beside_the_loss(thirteen, tmp_path):
    loader = runs.loader_of(thirteen, transform=slowly)
    trainer = runs.transformers_trainer(tmp_path, datasets=(loader, None), logging_steps=7, save_strategy="no")
    trainer.train()
    logged = trainer.state.log_history[1]
    assert 0 < logged["data/waiting_share"] <= 1
    assert {"loss", "data/slowest_stage/transform"} <= set(logged)


def test_deepspeed_is_told_the_batch_size(thirteen, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    plugin = DeepSpeedPlugin(zero_stage=2)
    assert plugin.is_auto("train_micro_batch_size_per_gpu")
    sizes = []

    def prepared(*objects):
        sizes.append(plugin.get_value("train_micro_batch_size_per_gpu"))
        return objects[0]

    state = SimpleNamespace(deepspeed_plugin=plugin)
    accelerator = SimpleNamespace(state=state, prepare=prepared, register_for_checkpointing=lambda *_: None)
    prepare(accelerator, runs.loader_of(thirteen, batch_size=5))
    assert sizes == [5]


def test_mps_gets_no_float64():
    batch = {"start": np.array([0.5]), "lengths": np.array([2**40])}
    assert [each.dtype for each in as_tensors(batch, torch.device("mps")).values()] == [torch.float32, torch.int64]
    assert as_tensors(batch, torch.device("cpu"))["start"].dtype == torch.float64
