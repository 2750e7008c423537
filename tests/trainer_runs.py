"""One small training job under each trainer. Run by torchrun, it does them all on several ranks."""

import importlib
import json
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

import wavefeed as wf

EPOCHS = 3


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(4))
        self.seen = []

    def forward(self, input_values, attention_mask=None, labels=None):
        peaks = input_values.abs().amax(1)
        if self.training:
            self.seen.append(input_values[:, 7].tolist())
        loss = (input_values[:, :4] * self.gain - 1).square().mean()
        return {"loss": loss, "logits": peaks[:, None] * self.gain}


def loader_of(corpus, augment="noise", **options):
    task = wf.Speech(corpus, collate="wav2vec2", rate=22050, text=wf.Text(), attention_mask=True, augment=augment)
    return wf.Loader(task, **{"batch_size": 2, "threads": 1} | options)


def validation_loader(corpus):
    return loader_of(corpus, augment=(), batch_size=3, shuffle=False)


def lightning_module(package):
    class Module(importlib.import_module(package).LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.counted = Model(), []

        def training_step(self, batch):
            return self.model(batch["input_values"])["loss"]

        def validation_step(self, batch, index, dataloader_idx=0):
            self.counted += [name for name, repeat in zip(batch["ids"], batch["repeat"], strict=True) if not repeat]
            peaks = self.model(batch["input_values"])["logits"][~batch["repeat"], 0]
            self.sums += torch.stack([peaks.sum(), torch.tensor(len(peaks))])

        test_step = validation_step

        def on_validation_epoch_start(self):
            self.sums = torch.zeros(2)

        on_test_epoch_start = on_validation_epoch_start

        def predict_step(self, batch):
            return self.model(batch["input_values"])["logits"]

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    return Module()


def lightning_trainer(package, **options):
    logging.getLogger(package).setLevel(logging.ERROR)
    ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options.setdefault("enable_checkpointing", "callbacks" in options)
    return importlib.import_module(package).Trainer(accelerator="cpu", devices=ranks, **quiet, **options)


def lightning(corpus, folder, stop=None, accumulate=1, saving="step", package="lightning.pytorch", size=2, **options):
    """Trains up to optimiser step `stop`, from the checkpoint in `folder` if there is one."""
    pl, file = importlib.import_module(package), folder / "last.ckpt"

    class Saving(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            if trainer.global_step == stop and saving != "max_steps":
                if saving == "exception":
                    trainer.save_checkpoint(file)
                raise InterruptedError

        def on_train_batch_end(self, trainer, *_):
            if saving == "step":
                trainer.save_checkpoint(file)

        def on_validation_end(self, trainer, module):
            if saving == "validation" and not trainer.sanity_checking:
                trainer.save_checkpoint(file)

        def on_train_epoch_end(self, trainer, module):
            if saving in ("epoch", "max_steps"):
                trainer.save_checkpoint(file)

    if saving == "max_steps" and stop is not None:
        options["max_steps"] = stop
    options |= {"accumulate_grad_batches": accumulate, "callbacks": [Saving()], "enable_checkpointing": False}
    trainer, module = lightning_trainer(package, max_epochs=EPOCHS, **options), lightning_module(package)
    try:
        loaders = loader_of(corpus, batch_size=size), validation_loader(corpus)
        trainer.fit(module, *loaders, ckpt_path=file if file.exists() else None)
    except InterruptedError:
        trainer.strategy.barrier()
    return module.model


def transformers_trainer(folder, model=None, callbacks=None, compute_metrics=None, datasets=(None, None), **options):
    import transformers

    from wavefeed.huggingface import Trainer

    options = {"num_train_epochs": EPOCHS, "learning_rate": 0.1, "save_steps": 1, "disable_tqdm": True} | options
    backend = "gloo" if torch.distributed.is_initialized() else None
    arguments = transformers.TrainingArguments(folder, use_cpu=True, ddp_backend=backend, report_to=[], **options)
    return Trainer(model or Model(), arguments, None, *datasets, callbacks=callbacks, compute_metrics=compute_metrics)


def transformers(corpus, folder, stop=None, accumulate=1, size=2, **options):
    class Stopping(importlib.import_module("transformers").TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop |= state.global_step == stop

    options |= {"gradient_accumulation_steps": accumulate, "datasets": (loader_of(corpus, batch_size=size), None)}
    trainer = transformers_trainer(folder, model := Model(), [Stopping()], **options)
    trainer.train(resume_from_checkpoint=any(folder.glob("checkpoint-*")))
    trainer.accelerator.wait_for_everyone()
    return model


def accelerate(corpus, folder, stop=None, accumulate=1, size=2):
    from accelerate import Accelerator

    from wavefeed.accelerate import prepare

    accelerator, plain = Accelerator(cpu=True, gradient_accumulation_steps=accumulate), Model()
    optimizer, loader = torch.optim.Adam(plain.parameters(), 0.1), loader_of(corpus, batch_size=size)
    model, optimizer, loader = prepare(accelerator, plain, optimizer, loader)
    if folder.exists():
        accelerator.load_state(folder)
    accelerator.wait_for_everyone()
    while loader.epoch < EPOCHS:
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["input_values"])["loss"])
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients and optimizer.state[plain.gain]["step"] == stop:
                accelerator.save_state(folder)
                accelerator.wait_for_everyone()
                return plain
    return plain


def broken_run(train, corpus, folder, stops, **options):
    """The batches that each leg saw, and the final weights."""
    models = [train(corpus, folder, stop, **options) for stop in (*stops, None)]
    return [model.seen for model in models], models[-1].gain.tolist()


def evaluations(corpus, folder):
    """Under each trainer: the mean peak of the clips, and which clips were counted."""
    from accelerate import Accelerator

    from wavefeed.accelerate import prepare

    trainer, module = lightning_trainer("lightning.pytorch"), lightning_module("lightning.pytorch")
    trainer.validate(module, validation_loader(corpus), verbose=False)
    total, count = trainer.strategy.reduce(module.sums.clone(), reduce_op="sum").tolist()
    results = {"lightning": {"peak": total / count, "count": count}}

    trainer = transformers_trainer(folder, compute_metrics=lambda each: {"peak": each.predictions[:, 0].mean()})
    metrics = trainer.evaluate(validation_loader(corpus))
    results["transformers"] = {"peak": metrics["eval_peak"], "loss": metrics["eval_loss"], "ids": trainer.evaluated_ids}

    loader = prepare(Accelerator(cpu=True), validation_loader(corpus))
    parts = [loader.gather({"ids": batch["ids"], "values": batch["input_values"]}) for batch in loader]
    peaks = [row[row != -100].abs().max() for part in parts for row in part["values"]]
    results["accelerate"] = {"peak": float(np.mean(peaks)), "ids": [name for part in parts for name in part["ids"]]}
    return results


def tensor_parallel(corpus, folder):
    """Both processes are one data-parallel rank."""
    loader = loader_of(corpus, augment=(), rank=0, world_size=1)
    trainer = transformers_trainer(folder)
    return [batch["ids"] for batch in loader], trainer.predict(loader).predictions.shape[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.distributed.init_process_group("gloo")
    corpus, out = wf.Corpus.open(sys.argv[1]), Path(sys.argv[2])
    results = {
        "evaluations": evaluations(corpus, out / "evaluation"),
        "shared": tensor_parallel(corpus, out / "shared"),
    }
    for train in (lightning, transformers, accelerate):
        name = train.__name__
        results[name] = {
            "whole": broken_run(train, corpus, out / f"{name} whole", ()),
            "broken": broken_run(train, corpus, out / f"{name} broken", (4, 6, 8)),
            "to finish alone": train(corpus, out / f"{name} to finish alone", 5).seen,
            "in threes": train(corpus, out / f"{name} begun in twos", size=3).seen,
            "finished": train(corpus, out / f"{name} begun alone").seen,
        }
    (out / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(results))
    torch.distributed.destroy_process_group()
