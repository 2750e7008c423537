"""Train a small classifier of speakers or sounds, and score it on clips that it has not heard. Two cores are enough.

python examples/train_classifier.py LibriSpeech/dev-clean speaker
python examples/train_classifier.py ESC-50 category
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

import wavefeed as wf

SECONDS, WIDTH = 1.0, 64
EFFECTS = ["gain[db=-10..10]", "noise[snr=10..40,p=0.5]", "spec_augment[frequency_size=8,time_size=10]"]


def held_out(labels: list[object]) -> np.ndarray:
    """Every third clip of each class, from its second on."""
    _, classes = np.unique(labels, return_inverse=True)
    is_held_out = np.zeros(len(labels), bool)
    for each in range(classes.max() + 1):
        is_held_out[np.flatnonzero(classes == each)[1::3]] = True
    return is_held_out


def main(arguments: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="a folder, a manifest or a pack")
    parser.add_argument("column", help="the column that holds each clip's class")
    parser.add_argument("--split", help="if the corpus has several")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args(arguments)

    corpus = wf.Corpus.open(options.corpus, split=options.split)
    names, is_held_out = corpus.classes(options.column), held_out(corpus.table[options.column].to_pylist())
    common = {"seconds": SECONDS, "features": "kaldi", "labels": {options.column: names}}
    train = wf.Excerpts(corpus.filter(~is_held_out), pad="repeat", min_dbfs=-50, mixup=0.3, augment=EFFECTS, **common)
    test = wf.Excerpts(corpus.filter(is_held_out), hop_seconds=SECONDS / 2, pad="repeat", **common)

    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.BatchNorm1d(80),
        torch.nn.Conv1d(80, WIDTH, 5, stride=2),
        torch.nn.ReLU(),
        torch.nn.Conv1d(WIDTH, WIDTH, 3),
        torch.nn.ReLU(),
        torch.nn.AdaptiveAvgPool1d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(WIDTH, len(names)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    evenly = {"weigh_by": options.column, "temperature": 100}
    for batch in wf.Loader(train, batch_size=32, batches_per_epoch=options.steps, device="cpu", **evenly):
        loss = torch.nn.functional.cross_entropy(model(batch["features"]), batch[options.column])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    votes, truths = defaultdict(lambda: torch.zeros(len(names))), {}
    model.eval()
    with torch.no_grad():
        for batch in wf.Loader(test, batch_size=64, shuffle=False, device="cpu"):
            rows = zip(batch["ids"], model(batch["features"]).softmax(1), batch[options.column], strict=True)
            for clip, chances, target in rows:
                votes[clip] += chances
                truths[clip] = target.argmax()
    accuracy = float(np.mean([votes[clip].argmax() == truths[clip] for clip in truths]))
    print(f"{accuracy:.0%} of {len(truths)} held-out clips are classed right, among {len(names)} classes.")
    return accuracy


if __name__ == "__main__":
    main()
