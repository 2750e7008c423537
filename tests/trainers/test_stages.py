import importlib
import pickle

import lightning
import numpy as np
import pytest
import torch
import trainer_runs as runs
import transformers
from accelerate import Accelerator
from helpers import refused, write_tracks

import wavefeed as wf
from wavefeed.accelerate import prepare
from wavefeed.lightning import SeparationEvaluation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
both_names = pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])


@both_names
def test_every_stage_of_lightning_takes_loaders_from_a_data_module(thirteen, package):
    class Data(importlib.import_module(package).LightningDataModule):
        def train_dataloader(self):
            return runs.loader_of(thirteen)

        def val_dataloader(self):
            return [runs.validation_loader(thirteen), runs.loader_of(thirteen, batch_size=5)]

        test_dataloader = val_dataloader

        def predict_dataloader(self):
            return runs.validation_loader(thirteen)

    ids, module = wf.Corpus.open(thirteen).table["id"].to_pylist(), runs.lightning_module(package)
    trainer = runs.lightning_trainer(package, max_epochs=2, num_sanity_val_steps=0, reload_dataloaders_every_n_epochs=1)
    for stage, passes in ((trainer.fit, 4), (trainer.validate, 2), (trainer.test, 2)):
        module.counted = []
        stage(module, datamodule=Data())
        assert sorted(module.counted) == sorted(ids * passes)
    assert len({tuple(batch) for batch in module.model.seen}) == 14
    assert len(torch.cat(trainer.predict(module, datamodule=Data()))) == 13


def test_a_transform_gets_arrays_under_lightning_and_the_loader_gives_them_again_afterwards(thirteen):
    loader = runs.loader_of(thirteen, transform=lambda batch: {"input_values": batch["input_values"].astype("f4")})
    trainer = runs.lightning_trainer("lightning.pytorch", max_steps=2, precision="64-true")
    trainer.fit(module := runs.lightning_module("lightning.pytorch"), loader)
    assert len(module.model.seen) == 2
    assert isinstance(loader.batch(0)["input_values"], np.ndarray)
    assert type(pickle.loads(pickle.dumps(trainer.callbacks[-1]))) is type(trainer.callbacks[-1])


@both_names
def test_separation_is_scored_under_either_name(tmp_path, package):
    class Half(importlib.import_module(package).LightningModule):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.tensor(0.5))

        def forward(self, mixture):
            return mixture * self.gain

        def training_step(self, batch):
            return (self(batch["mixture"]) - batch["vocals"]).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    write_tracks(tmp_path / "songs", [4000], ["vocals", "bass"])
    scoring = SeparationEvaluation(tmp_path / "songs", stems=["vocals"], segment=999, every_n_steps=2)
    loader = wf.Loader(wf.Mixtures(tmp_path / "songs", stems=["vocals", "bass"], seconds=0.1), batch_size=2)
    options = {"callbacks": [scoring], "enable_checkpointing": False, "default_root_dir": tmp_path}
    runs.lightning_trainer(package, max_steps=2, **options).fit(Half(), loader)
    assert scoring.scores["sdr"]["overall"] == pytest.approx(3, abs=0.2)  # Half of two like noises.


def test_the_stock_trainer_is_told_which_class_to_use(thirteen, tmp_path):
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, report_to=[])
    trainer = transformers.Trainer(runs.Model(), arguments, train_dataset=runs.loader_of(thirteen))
    for use in (trainer.train, lambda: trainer.evaluate(trainer.train_dataset)):
        with refused("wavefeed.huggingface.Trainer"):
            use()
    with refused("wavefeed.accelerate.prepare"):
        Accelerator(cpu=True).skip_first_batches(runs.loader_of(thirteen), 2)


def test_transformers_evaluates_several_loaders_batch_by_batch_during_training(thirteen, tmp_path):
    rows = []

    def counted(each, compute_result):
        rows.append(len(each.predictions))
        return {"rows": sum(rows)} if compute_result else None

    datasets = runs.loader_of(thirteen), {"a": runs.validation_loader(thirteen), "b": runs.loader_of(thirteen)}
    options = {"eval_strategy": "epoch", "batch_eval_metrics": True, "save_strategy": "no"}
    trainer = runs.transformers_trainer(tmp_path, compute_metrics=counted, datasets=datasets, **options)
    trainer.train()
    logged = [value for entry in trainer.state.log_history for key, value in entry.items() if key.endswith("_rows")]
    assert logged == [13, 26, 39, 52, 65, 78]


def test_a_checkpoint_of_another_loader_is_refused(thirteen, clips, tmp_path):
    runs.transformers(thirteen, tmp_path, stop=2)
    with refused("wavefeed_loader.json", "another loader", "corpus", "ignore_data_skip"):
        runs.transformers(clips, tmp_path)


def test_only_values_with_an_entry_for_each_row_are_gathered(thirteen):
    loader = prepare(Accelerator(cpu=True), runs.loader_of(thirteen))
    with refused("no batch"):
        loader.gather([])
    batch = next(iter(loader))
    with refused("each of the batch's 2 rows"):
        loader.gather(batch["input_values"].mean())


def test_evaluating_on_the_training_loader_leaves_its_position_alone(thirteen, tmp_path):
    loader = runs.loader_of(thirteen)
    options = {"eval_strategy": "steps", "eval_steps": 5, "save_strategy": "no", "num_train_epochs": 2}
    runs.transformers_trainer(tmp_path, model := runs.Model(), datasets=(loader, loader), **options).train()
    assert model.seen == [loader.batch(number)["input_values"][:, 7].tolist() for number in range(14)]


@pytest.mark.parametrize("step", [3, 4, 7, 11])
def test_a_short_loader_beside_a_long_one_repeats_no_draws_and_resumes(thirteen, tmp_path, step):
    class Both(type(runs.lightning_module("lightning.pytorch"))):
        def training_step(self, batch):
            return super().training_step(batch["short"])

    def seen(**resuming):
        saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
        loaders = {"long": runs.loader_of(thirteen), "short": runs.loader_of(thirteen, batch_size=5)}
        trainer = runs.lightning_trainer("lightning.pytorch", max_epochs=2, callbacks=[saving], limit_val_batches=0)
        trainer.fit(module := Both(), loaders, **resuming)
        return module.model.seen

    whole = seen()
    assert len(set(map(tuple, whole))) == 14
    assert seen(ckpt_path=tmp_path / f"step={step}.ckpt") == whole[step:]
