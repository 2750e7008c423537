"""Data-parallel training with plain PyTorch. The model, a small autoencoder of mel frames, only stands in for yours.

    torchrun --nproc-per-node 2 examples/train_torchrun.py lj.pack last.pt

Run it again, with any number of processes: it goes on from the checkpoint, and no batch is lost or seen twice.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed
from torch.nn.parallel import DistributedDataParallel

import wavefeed as wf


def train(corpus: str, checkpoint: Path, epochs: int, batch_seconds: float, steps_left: int, device: str) -> None:
    loader = wf.Loader(wf.Speech(corpus, text=None), batch_seconds=batch_seconds, epochs=epochs, device=device)
    network = torch.nn.Sequential(torch.nn.Conv1d(80, 16, 1), torch.nn.Conv1d(16, 80, 1)).to(device)
    model, optimizer = DistributedDataParallel(network), torch.optim.Adam(network.parameters())
    parts = {"model": network, "optimizer": optimizer, "loader": loader}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)

    rank = torch.distributed.get_rank()
    while steps_left and loader.state_dict()["epoch"] < epochs:
        for batch in loader:
            features = batch["features"]
            real = torch.arange(features.shape[2], device=device) < batch["feature_lengths"][:, None]
            real &= ~batch["repeat"][:, None]  # A filler keeps the ranks in step, and should not count.
            loss = ((model(features) - features).abs().mean(1) * real).sum() / real.sum().clamp(min=1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            clips = "a filler" if batch["repeat"].all() else " ".join(batch["ids"])
            print(f"rank {rank}: loss {loss.item():.3f} on {clips}\n", end="", flush=True)
            if not (steps_left := steps_left - 1):
                break
        if rank == 0:  # The loader's state is the same on all ranks.
            torch.save({name: part.state_dict() for name, part in parts.items()}, f"{checkpoint}.new")
            Path(f"{checkpoint}.new").replace(checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="a speech corpus with one split, a pack, or a pack's URL")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch-seconds", type=float, default=200)
    parser.add_argument("--stop-after", type=int, default=-1, help="save and stop after this many steps")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    train(options.corpus, options.checkpoint, options.epochs, options.batch_seconds, options.stop_after, device)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
