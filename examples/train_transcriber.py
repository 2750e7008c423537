"""Train a small network to find piano notes' onsets, and score it on held-out pieces. It needs mir_eval.

    python examples/train_transcriber.py maestro-v3.0.0 runs/piano

It plays MAESTRO's MIDI files on a toy synthesiser, so it needs no recordings. With `--unmoved` the labels stay where
they were before the effects, as they would in a pipeline that does not know of them.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import mir_eval
import numpy as np
import pyarrow as pa
import soundfile
import torch

import wavefeed as wf

RATE_HZ, HOP, PITCHES, WIDTH = 16000, 320, range(21, 109), 128
FEATURES = wf.Features(rate=RATE_HZ, n_fft=1024, hop=HOP, mels=160, fmin=30, floor=1e-3)
EFFECTS = ["speed[factor=0.891|0.944|1|1.059|1.122]", "pitch_shift[semitones=-2|-1|1|2,p=0.2]", "gain[db=-6..6]"]


def synthesised(pieces: wf.Corpus, folder: Path, seconds: float) -> wf.Corpus:
    """The start of each piece as decaying harmonics, with its notes as events."""
    folder.mkdir(parents=True, exist_ok=True)
    times, harmonics, tables = np.arange(2 * RATE_HZ) / RATE_HZ, np.arange(1, 7)[:, None], []
    hertz = {pitch: harmonics * mir_eval.util.midi_to_hz(pitch) for pitch in range(128)}
    keys = {
        pitch: (np.sin(2 * np.pi * hz * times) * (hz < RATE_HZ / 2) / harmonics).sum(0) * np.exp(-3 * times)
        for pitch, hz in hertz.items()
    }
    for row in range(len(pieces)):
        notes, samples = pieces.notes(row), np.zeros(round((seconds + 2) * RATE_HZ))
        notes = {name: notes[name][notes["start"] < seconds] for name in ("start", "end", "pitch", "velocity")}
        notes["end"] = np.minimum(notes["end"], notes["start"] + 2)
        for start, end, pitch, velocity in zip(*notes.values(), strict=True):
            sound = keys[pitch][: round((end - start) * RATE_HZ)]
            release = np.minimum(1, np.arange(len(sound))[::-1] / 160)
            samples[round(start * RATE_HZ) :][: len(sound)] += sound * release * velocity / 1270
        soundfile.write(folder / f"{row}.wav", samples.clip(-1, 1), RATE_HZ)
        tables.append(pa.table(notes | {"id": [str(row)] * len(notes["start"])}))
    return wf.Corpus.open([folder / f"{row}.wav" for row in range(len(pieces))]).with_events(
        "notes", pa.concat_tables(tables)
    )


def onset_f1(model: torch.nn.Module, corpus: wf.Corpus) -> float:
    """The mean over pieces. A note is found if its pitch is right and its onset is within 50 ms."""
    scores = []
    for row in range(len(corpus)):
        chances = model(torch.from_numpy(FEATURES(corpus.audio(row)[0]))[None])[0].sigmoid()
        is_peak = (chances > 0.5) & (chances == torch.nn.functional.max_pool1d(chances, 5, 1, 2))
        (lines, frames), notes = is_peak.numpy().nonzero(), corpus.events(row, "notes")
        sides = (notes["start"], notes["pitch"]), (frames * HOP / RATE_HZ, lines + PITCHES[0])
        pairs = [
            part
            for starts, pitches in sides
            for part in (starts[:, None] + np.array([0, 0.1]), mir_eval.util.midi_to_hz(pitches))
        ]
        scores.append(mir_eval.transcription.precision_recall_f1_overlap(*pairs, offset_ratio=None)[2])
    return float(np.mean(scores))


def main(arguments: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="MIDI files with a train and a test split")
    parser.add_argument("out", type=Path, help="a folder for the synthesised audio")
    parser.add_argument("--seconds", type=float, default=120, help="how much of each piece to play")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--unmoved", action="store_true", help="leave the labels where they were before the effects")
    options = parser.parse_args(arguments)
    train, test = (
        synthesised(wf.Corpus.open(options.corpus, split=split), options.out / split, options.seconds)
        for split in ("train", "test")
    )

    def loader(effects: Sequence[str]) -> wf.Loader:
        task = wf.Excerpts(
            train, seconds=2, hop_seconds=0.25, features=FEATURES, augment=effects, rolls={"notes": PITCHES}
        )
        return wf.Loader(task, batch_size=8, batches_per_epoch=options.steps, threads=1, device="cpu")

    torch.manual_seed(0)
    layers = (
        torch.nn.Conv1d(FEATURES.mels, WIDTH, 5, padding=2),
        torch.nn.ReLU(),
        torch.nn.Conv1d(WIDTH, len(PITCHES), 1),
    )
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(FEATURES.mels), *layers)
    torch.nn.init.constant_(model[-1].bias, -4)  # Onsets are rare.
    optimizer, plain = torch.optim.Adam(model.parameters(), 4e-3), loader([])
    for step, batch in enumerate(loader(EFFECTS)):
        onsets = (plain.batch(step) if options.unmoved else batch)["notes_onsets"]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            model(batch["features"]), onsets, pos_weight=torch.tensor(10)
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        score = onset_f1(model.eval(), test)
    print(f"Onset F1 on {len(test)} held-out pieces: {score:.3f}")
    return score


if __name__ == "__main__":
    main()
