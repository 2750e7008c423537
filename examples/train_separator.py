"""Train a small mask network to split vocals from accompaniment. Two cores are enough.

    python examples/train_separator.py musdb18hq runs/first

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
STEMS = ["vocals", "accompaniment"]


class MaskNetwork(lightning.LightningModule):
    """Shares out each point of the spectrogram among the stems, for each channel on its own."""

    def __init__(self) -> None:
        super().__init__()
        bins = FFT_SIZE // 2 + 1
        self.register_buffer("window", torch.hann_window(FFT_SIZE), persistent=False)
        self.layers = torch.nn.Sequential(
            torch.nn.Conv1d(bins, HIDDEN, 1),
            torch.nn.ReLU(),
            torch.nn.Conv1d(HIDDEN, HIDDEN, 5, padding=2),
            torch.nn.ReLU(),
            torch.nn.Conv1d(HIDDEN, len(STEMS) * bins, 1),
        )

    def forward(self, mixture: torch.Tensor) -> torch.Tensor:
        """Batch × channels × samples to batch × stems × channels × samples."""
        spectra = torch.stft(mixture.flatten(0, 1), FFT_SIZE, FFT_SIZE // 2, window=self.window, return_complex=True)
        masks = self.layers(spectra.abs().log1p()).unflatten(1, (len(STEMS), -1)).softmax(1)
        masked = (masks * spectra[:, None]).flatten(0, 1)
        stems = torch.istft(masked, FFT_SIZE, FFT_SIZE // 2, window=self.window, length=mixture.shape[-1])
        return stems.unflatten(0, (*mixture.shape[:2], len(STEMS))).transpose(1, 2)

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.l1_loss(self(batch["mixture"]), torch.stack([batch[stem] for stem in STEMS], 1))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 1e-3)


def main(arguments: Sequence[str] | None = None, callbacks: Sequence[lightning.Callback] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="MUSDB18, or any corpus of stems with a train and a test split")
    parser.add_argument("out", type=Path, help="for the pack, checkpoints, logs and statistics")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batches-per-epoch", type=int, default=100)
    parser.add_argument("--every", type=int, default=100, help="steps between scores and checkpoints")
    parser.add_argument("--devices", type=int, default=1, help="processes")
    options = parser.parse_args(arguments)

    wf.Corpus.open(options.corpus).pack(options.out / "pack", rate=RATE_HZ)
    train, test = (wf.Corpus.open(options.out / "pack", split=split) for split in ("train", "test"))
    task = wf.Mixtures(train, stems=STEMS, seconds=1.0, augment=["gain[db=0~3]", "swap_channels[p=0.5]"])
    loader = wf.Loader(task, batch_size=4, batches_per_epoch=options.batches_per_epoch, threads=1, device="cpu")
    scoring = {"stems": STEMS, "segment": 10 * RATE_HZ, "every_n_steps": options.every}
    held_out = SeparationEvaluation(test, **scoring, checkpoints=options.out / "checkpoints")
    best = ModelCheckpoint(options.out, "best", monitor="val/sdr", mode="max", every_n_train_steps=options.every)

    torch.manual_seed(0)
    model = MaskNetwork()
    trainer = lightning.Trainer(
        max_epochs=options.epochs,
        devices=options.devices,
        default_root_dir=options.out,
        logger=CSVLogger(options.out),
        callbacks=[held_out, best, *callbacks],
    )
    saved = options.out.glob("checkpoints/step=*.ckpt")
    trainer.fit(model, loader, ckpt_path=max(saved, key=lambda file: int(file.stem[len("step=") :]), default=None))
    if trainer.is_global_zero:
        for name, corpus in (("training", train), ("held-out", test)):
            scores = wf.score(wf.Separator(model, segment=10 * RATE_HZ), corpus, stems=STEMS)["sdr"]
            print(f"SDR on the {name} audio:", ", ".join(f"{stem} {db:.2f} dB" for stem, db in scores["stems"].items()))


if __name__ == "__main__":
    main()
