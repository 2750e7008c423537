"""Train a small mask network to separate stems. Two cores are enough.

    python examples/train_separator.py musdb18hq runs/music
    python examples/train_separator.py noisy runs/speech --stems speech,noise  # See make_noisy_speech.py.

The validation tracks pick the checkpoint, and the test tracks are scored once, at the end.
Run the same line again after a crash: it goes on from the latest checkpoint, with the batches it would have seen.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import wavefeed as wf
from wavefeed.lightning import SeparationEvaluation

RATE_HZ, FFT_SIZE, HIDDEN = 22050, 1024, 256
SEGMENT = 10 * RATE_HZ


class MaskNetwork(lightning.LightningModule):
    """Shares out each point of the spectrogram among the stems, for each channel on its own."""

    def __init__(self, stems: list[str]) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.stems = stems
        bins = FFT_SIZE // 2 + 1
        self.register_buffer("window", torch.hann_window(FFT_SIZE), persistent=False)
        self.layers = torch.nn.Sequential(
            torch.nn.Conv1d(bins, HIDDEN, 1),
            torch.nn.ReLU(),
            torch.nn.Conv1d(HIDDEN, HIDDEN, 5, padding=2),
            torch.nn.ReLU(),
            torch.nn.Conv1d(HIDDEN, len(stems) * bins, 1),
        )

    def forward(self, mixture: torch.Tensor) -> torch.Tensor:
        """Batch × channels × samples to batch × stems × channels × samples."""
        spectra = torch.stft(mixture.flatten(0, 1), FFT_SIZE, FFT_SIZE // 2, window=self.window, return_complex=True)
        masks = self.layers(spectra.abs().log1p()).unflatten(1, (len(self.stems), -1)).softmax(1)
        masked = (masks * spectra[:, None]).flatten(0, 1)
        stems = torch.istft(masked, FFT_SIZE, FFT_SIZE // 2, window=self.window, length=mixture.shape[-1])
        return stems.unflatten(0, (*mixture.shape[:2], len(self.stems))).transpose(1, 2)

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        targets = torch.stack([batch[stem] for stem in self.stems], 1)
        return torch.nn.functional.l1_loss(self(batch["mixture"]), targets)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 1e-3)


def main(arguments: Sequence[str] | None = None, callbacks: Sequence[lightning.Callback] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="MUSDB18, or any corpus of stems with train, valid and test splits")
    parser.add_argument("out", type=Path, help="for the pack, checkpoints, logs and statistics")
    parser.add_argument("--stems", type=lambda text: text.split(","), default="vocals,accompaniment")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batches-per-epoch", type=int, default=100)
    parser.add_argument("--every", type=int, default=100, help="steps between scores and checkpoints")
    parser.add_argument("--devices", type=int, default=1, help="processes")
    options = parser.parse_args(arguments)

    wf.Corpus.open(options.corpus).pack(options.out / "pack", rate=RATE_HZ)
    train, valid, test = (wf.Corpus.open(options.out / "pack", split=split) for split in ("train", "valid", "test"))
    effects = ["gain[db=-6..6]", "swap_channels[p=0.5]", "speed[factor=0.8..1.2]"]
    task = wf.Mixtures(train, stems=options.stems, seconds=1.0, augment=effects, master="limiter")
    loader = wf.Loader(task, batch_size=8, batches_per_epoch=options.batches_per_epoch, threads=1, device="cpu")
    scoring = {"stems": options.stems, "metric": ["si_sdri", "sdr"]}
    checkpoints = options.out / "checkpoints"
    scores = SeparationEvaluation(
        valid, **scoring, segment=SEGMENT, every_n_steps=options.every, checkpoints=checkpoints
    )
    best = ModelCheckpoint(options.out, "best", monitor="val/si_sdri", mode="max", every_n_train_steps=options.every)

    torch.manual_seed(0)
    model = MaskNetwork(options.stems)
    trainer = lightning.Trainer(
        max_epochs=options.epochs,
        devices=options.devices,
        default_root_dir=options.out,
        logger=CSVLogger(options.out),
        callbacks=[scores, best, *callbacks],
    )
    saved = checkpoints.glob("step=*.ckpt")
    trainer.fit(model, loader, ckpt_path=max(saved, key=lambda file: int(file.stem[len("step=") :]), default=None))
    if trainer.is_global_zero:
        separator = wf.Separator(MaskNetwork.load_from_checkpoint(best.best_model_path), segment=SEGMENT)
        for name, score in wf.score(separator, test, **scoring).items():
            print(
                f"{name} on the test tracks:", ", ".join(f"{stem} {db:.2f} dB" for stem, db in score["stems"].items())
            )


if __name__ == "__main__":
    main()
