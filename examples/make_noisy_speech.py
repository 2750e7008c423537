"""Make a corpus of speech and noise stems, for train_separator.py. No speaker and no noise is in two splits.

python examples/make_noisy_speech.py LibriSpeech noises noisy
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import soundfile

import wavefeed as wf

RATE_HZ = 16000
SHARES = {"train": 0.6, "valid": 0.2, "test": 0.2}
TRACKS = {"train": 200, "valid": 20, "test": 20}
# A few recordings are not enough to learn from, so the training noise is varied widely.
VARIED = [
    "speed[factor=0.5..1.9]",
    "one_of[noise[snr=-30..30],noise[color=pink,snr=-30..30]]",
    "equalizer[n=5,gain=-15..15]",
]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", help="a corpus with at least three speakers")
    parser.add_argument("noise", help="at least three recordings")
    parser.add_argument("out", type=Path)
    options = parser.parse_args(arguments)

    speech = wf.Corpus.open(options.speech, split="all").split(SHARES, by="speaker")
    noise = wf.Corpus.open(options.noise).split(SHARES)
    for split, count in TRACKS.items():
        varied = VARIED if split == "train" else []
        effects = {"speech": "loudness[lufs=-26]", "noise": [*varied, "loudness[lufs=-31..-25]"]}
        sources = {"speech": speech[split], "noise": noise[split]}
        task = wf.Mixtures(sources, stems=list(sources), seconds=3, rate=RATE_HZ, channels=1, augment=effects)
        for track, batch in enumerate(wf.Loader(task, batch_size=1, batches_per_epoch=count)):
            (folder := options.out / split / f"{split}-{track:03}").mkdir(parents=True, exist_ok=True)
            for stem in sources:
                soundfile.write(folder / f"{stem}.wav", batch[stem][0, 0], RATE_HZ, "FLOAT")


if __name__ == "__main__":
    main()
