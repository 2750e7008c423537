"""Train a small CTC recogniser on any speech corpus, in the corpus's own alphabet.

    python examples/train_recogniser.py LJSpeech-1.1

The error that it prints is on the clips that it trains on: it shows that the data is right, not that the model is good.
"""

import argparse
from collections.abc import Sequence

import torch

import wavefeed as wf

MELS, HIDDEN, STRIDE = 80, 192, 2
EFFECTS = ["noise[snr=20..40,p=0.5]", "frequency_mask[n=1,size=0..8]", "time_mask[n=1,size=0..60]"]


class Recogniser(torch.nn.Module):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.first = torch.nn.Conv1d(MELS, HIDDEN, 5, STRIDE, padding=2)
        self.blocks = torch.nn.ModuleList(
            torch.nn.Sequential(
                torch.nn.Conv1d(HIDDEN, HIDDEN, 15, padding=7, groups=HIDDEN),
                torch.nn.Conv1d(HIDDEN, HIDDEN, 1),
                torch.nn.BatchNorm1d(HIDDEN),
                torch.nn.GELU(),
            )
            for _ in range(5)
        )
        self.last = torch.nn.Conv1d(HIDDEN, symbols, 1)

    def forward(self, batch: dict) -> tuple[torch.Tensor, torch.Tensor]:
        """Log-probabilities as steps × batch × symbols, and each row's steps."""
        hidden = self.first(batch["features"])
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.last(hidden).log_softmax(1).permute(2, 0, 1), (batch["feature_lengths"] + STRIDE - 1) // STRIDE


def edit_distance(one: str, other: str) -> int:
    costs = list(range(len(other) + 1))
    for row, ours in enumerate(one, 1):
        above, costs = costs, [row]
        for column, theirs in enumerate(other):
            costs.append(min(above[column] + (ours != theirs), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]


@torch.no_grad()
def character_error(model: Recogniser, loader: wf.Loader, text: wf.Text) -> float:
    errors = characters = 0
    for batch in loader:
        scores, steps = model(batch)
        for row, tokens in enumerate(batch["tokens"]):
            heard = text.decode(scores[: steps[row], row].argmax(1).unique_consecutive())
            said = text.decode(tokens)
            errors += edit_distance(heard, said)
            characters += len(said)
    print(f"said:  {said}\nheard: {heard}")
    return errors / characters


def main(arguments: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="a folder, a manifest or a pack with transcripts")
    parser.add_argument("--split", help="if the corpus has several")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--batch-seconds", type=float, default=36, help="longer clips are left out")
    options = parser.parse_args(arguments)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    corpus = wf.Corpus.open(options.corpus, split=options.split)
    text = wf.Text(str.lower, alphabet=sorted(set("".join(corpus.classes("text")).lower())))  # Id 0 is CTC's blank.
    features = wf.Features.preset("kaldi", mels=MELS, normalize="utterance")

    def loader_with(effects: list[str]) -> wf.Loader:
        task = wf.Speech(corpus, features=features, text=text, augment=effects, max_seconds=options.batch_seconds)
        return wf.Loader(task, batch_seconds=options.batch_seconds, threads=1, device=device)

    torch.manual_seed(0)
    loader = loader_with(EFFECTS)
    model = Recogniser(len(text)).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs=options.epochs, steps_per_epoch=len(loader))
    for epoch in range(options.epochs):
        for batch in loader:
            scores, steps = model(batch)
            loss = torch.nn.functional.ctc_loss(
                scores, batch["tokens"], steps, batch["token_lengths"], zero_infinity=True
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")
    error = character_error(model.eval(), loader_with([]), text)
    print(f"Character error: {error:.1%}")
    return error


if __name__ == "__main__":
    main()
