"""The files that the benchmarks read, made when first needed."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

import wavefeed as wf

RATE_HZ = 22050
FILES = 2048


@dataclass(frozen=True)
class Workload:
    data: Path
    folder: Path
    rate_hz: int = RATE_HZ

    def at(self, rate_hz: int, purpose: str = "") -> "Workload":
        (folder := self.folder / f"{purpose}{rate_hz}").mkdir()
        return Workload(self.data, folder, rate_hz)

    @functools.cached_property
    def wavs(self) -> wf.Corpus:
        """Distinct files, each an LJSpeech clip with its own trim and gain: too many for any processor cache."""
        clips = wf.Corpus.open(self.data / "ljspeech").pack(self.folder / "clips.pack", rate=self.rate_hz)
        random = np.random.default_rng(0)
        (self.folder / "speech" / "wavs").mkdir(parents=True)
        lines = []
        for number in range(FILES):
            row = number % len(clips)
            samples = clips.audio(row)[0, random.integers(2000) :] * random.uniform(0.5, 1)
            soundfile.write(self.folder / "speech" / "wavs" / f"{number:04}.wav", samples, self.rate_hz, "PCM_16")
            lines.append(f"{number:04}|{clips.table['text'][row]}\n")
        (self.folder / "speech" / "metadata.csv").write_text("".join(lines), "utf-8")
        return wf.Corpus.open(self.folder / "speech")

    @functools.cached_property
    def pack(self) -> Path:
        self.wavs.pack(self.folder / "speech.pack")
        return self.folder / "speech.pack"

    @functools.cached_property
    def noise_pack(self) -> Path:
        wf.Corpus.open(self.data / "noise" / "background").pack(
            self.folder / "noise.pack", rate=self.rate_hz, channels=1
        )
        return self.folder / "noise.pack"

    @functools.cached_property
    def noise_wavs(self) -> list[Path]:
        """The same noise, at the speech's rate, so that no peer has to resample."""
        noise = wf.Corpus.open(self.noise_pack)
        files = [self.folder / f"noise{row}.wav" for row in range(len(noise))]
        for row, file in enumerate(files):
            soundfile.write(file, noise.audio(row)[0], self.rate_hz, "PCM_16")
        return files

    def effects(self, mask_domain: str) -> list[str]:
        return [
            f"overlay[source={self.noise_pack},snr=10..20]",
            "volume[dbfs=-18..-8]",
            f"frequency_mask[n=2,size=14~13,domain={mask_domain}]",
            f"time_mask[n=2,size=300~290,domain={mask_domain}]",
        ]
