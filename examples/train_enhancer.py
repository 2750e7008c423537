"""Train a small speech enhancer on simulated scenes alone. Two cores are enough.

    python examples/train_enhancer.py LibriSpeech noises

It is scored on speakers and noises that it never heard, in rooms that it never heard either.
"""

import argparse
import itertools
from collections.abc import Sequence

import torch

import wavefeed as wf

RATE_HZ, FFT_SIZE, HIDDEN = 16000, 512, 128
SHARES = {"train": 0.7, "test": 0.3}


class Enhancer(torch.nn.Module):
    """It masks the spectrogram, by how far each point stands out from its frequency's mean."""

    def __init__(self) -> None:
        super().__init__()
        bins = FFT_SIZE // 2 + 1
        self.register_buffer("window", torch.hann_window(FFT_SIZE))
        self.layers = torch.nn.Sequential(
            torch.nn.Conv1d(bins, HIDDEN, 3, padding=1),
            torch.nn.ReLU(),
            torch.nn.Conv1d(HIDDEN, HIDDEN, 5, padding=4, dilation=2),
            torch.nn.ReLU(),
            torch.nn.Conv1d(HIDDEN, bins, 1),
        )

    def forward(self, noisy: torch.Tensor) -> torch.Tensor:
        spectra = torch.stft(noisy[:, 0], FFT_SIZE, FFT_SIZE // 2, window=self.window, return_complex=True)
        levels = (spectra.abs() + 1e-4).log()
        masks = self.layers(levels - levels.mean(-1, keepdim=True)).sigmoid()
        return torch.istft(masks * spectra, FFT_SIZE, FFT_SIZE // 2, window=self.window, length=noisy.shape[-1])[
            :, None
        ]


def scenes(speech: wf.Corpus, noises: wf.Corpus, said_effects: list[str], noise_effects: list[str]) -> wf.Examples:
    said, room = wf.Audio(seconds=2, min_dbfs=-40).apply(said_effects), wf.shoebox(absorption="0.4..0.8")
    noise = wf.Audio(noises, seconds=2, pad="repeat").apply(noise_effects)
    noisy = wf.mix(said.convolve(room), noise, snr="-5..10")
    return wf.Examples(speech, {"noisy": noisy, "clean": said.convolve(room, early_ms=50)}, rate=RATE_HZ)


def main(arguments: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", help="a corpus with several speakers")
    parser.add_argument("noises", help="a corpus with several noises")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args(arguments)

    speech = wf.Corpus.open(options.speech, split="all").split(SHARES, by="speaker")
    noises = wf.Corpus.open(options.noises).split(SHARES)
    varied = ["speed[factor=log(0.5..2)]", "equalizer[n=4]", "noise[color=white|pink|brown,snr=-10..20,p=0.5]"]
    train = scenes(speech["train"], noises["train"], ["speed[factor=0.75..1.3]", "equalizer"], varied)
    loader = wf.Loader(train, batch_size=16, oversample=16 * options.steps, threads=1, device="cpu")

    torch.manual_seed(0)
    model = Enhancer()
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for batch in itertools.islice(loader, options.steps):
        errors = (model(batch["noisy"]) - batch["clean"]).square().sum(-1) / batch["clean"].square().sum(-1)
        optimiser.zero_grad()
        errors.log10().mean().backward()
        optimiser.step()

    test = wf.Loader(
        scenes(speech["test"], noises["test"], [], []), batch_size=128, oversample=128, seed=1, device="cpu"
    )
    batch = test.batch(0)
    with torch.no_grad():
        before, after = (
            sum(map(wf.metrics.si_sdr, batch["clean"], each)) / len(each)
            for each in (batch["noisy"], model(batch["noisy"]))
        )
    print(f"SI-SDR on held-out speakers and noises: {before:.2f} dB before, {after:.2f} dB after")
    return float(after - before)


if __name__ == "__main__":
    main()
