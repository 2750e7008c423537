"""10 s excerpts with log-mel and four rolls of 88 keys, on one core, beside soundfile, NumPy and `torch.stft`."""

import functools
import random
from pathlib import Path

import librosa
import numpy as np
import pyarrow as pa
import soundfile
import torch
from torch.utils.data import DataLoader

import wavefeed as wf
from benchmarks.speech import first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

RATE_HZ, HOP, FFT_SIZE, MELS, SECONDS = 16000, 160, 2048, 229, 10  # As Kong et al.'s piano transcriber has them.
PIECES, SHORT_SECONDS, ROWS, BATCH_ROWS = 8, 120, 128, 16
FRAMES, PITCHES = SECONDS * RATE_HZ // HOP + 1, range(21, 109)

Notes = dict[str, np.ndarray]


class _Peer(torch.utils.data.Dataset):
    """It reads int16, keeps the notes in memory and bisects them, and marks all onsets and offsets at once."""

    def __init__(self, files: list[Path], notes: Notes) -> None:
        self._files, self._notes, self._reach = files, notes, np.maximum.accumulate(notes["end"])
        self._window = torch.hann_window(FFT_SIZE)
        self._filters = torch.from_numpy(librosa.filters.mel(sr=RATE_HZ, n_fft=FFT_SIZE, n_mels=MELS, fmin=30))

    def __len__(self) -> int:
        return ROWS

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        first = random.randrange((SHORT_SECONDS - SECONDS) * RATE_HZ)
        stored = soundfile.read(self._files[index % PIECES], SECONDS * RATE_HZ, first, dtype="int16")[0]
        samples = torch.from_numpy(np.multiply(stored, np.float32(2**-15)))
        parts = torch.view_as_real(
            torch.stft(samples, FFT_SIZE, HOP, window=self._window, return_complex=True)
        ).square_()
        features = (self._filters @ (parts[..., 0] + parts[..., 1])).clamp_(min=1e-5).log_()
        begin, notes, rolls = first / RATE_HZ, self._notes, np.zeros((4, len(PITCHES), FRAMES), np.float32)
        own = slice(self._reach.searchsorted(begin), notes["start"].searchsorted(begin + SECONDS))
        starts, ends = (np.rint((notes[name][own] - begin) * RATE_HZ / HOP).astype(int) for name in ("start", "end"))
        lines, velocities = notes["pitch"][own] - PITCHES[0], notes["velocity"][own] / 127
        for line, start, end, velocity in zip(
            lines.tolist(), starts.clip(0).tolist(), ends.clip(0).tolist(), velocities.tolist(), strict=True
        ):
            rolls[0, line, start:end], rolls[3, line, start:end] = 1, velocity
        for roll, frames in ((rolls[1], starts), (rolls[2], ends)):
            inside = (frames >= 0) & (frames < FRAMES)
            roll[lines[inside], frames[inside]] = 1
        return features, torch.from_numpy(rolls)


def run(workload: Workload) -> None:
    played = wf.Corpus.open(workload.data / "midi" / "maestro").notes(0)
    notes = {name: played[name][played["start"] < SHORT_SECONDS] for name in ("start", "end", "pitch", "velocity")}
    (short, files), (long, _) = (_pack(workload.folder / f"rolls {laps}", notes, laps) for laps in (1, 10))
    features = wf.Features(rate=RATE_HZ, n_fft=FFT_SIZE, hop=HOP, mels=MELS, fmin=30, power=2)

    def ours(corpus: wf.Corpus, rolls: dict[str, range]) -> wf.Loader:
        task = wf.Excerpts([corpus] * (BATCH_ROWS // PIECES), seconds=SECONDS, features=features, rolls=rolls)
        return wf.Loader(task, batch_size=BATCH_ROWS, batches_per_epoch=ROWS // BATCH_ROWS, threads=0, device="cpu")

    loaders = {
        "With rolls": ours(short, {"notes": PITCHES}),
        "Without": ours(short, {}),
        "With rolls, from recordings ten times as long": ours(long, {"notes": PITCHES}),
        "Peer": DataLoader(_Peer(files, notes), BATCH_ROWS),
    }
    with cores(1):
        seconds = median_seconds({name: functools.partial(first_epoch, each) for name, each in loaders.items()})
    rows = [[name, f"{1000 * each / ROWS:.2f}", f"{seconds['Peer'] / each:.1f}×"] for name, each in seconds.items()]
    print_table(["Batches", "ms a row", "Against the peer"], rows)


def _pack(folder: Path, notes: Notes, laps: int) -> tuple[wf.Corpus, list[Path]]:
    """Noise, under the notes of a real performance that is played `laps` times."""
    (folder / "audio").mkdir(parents=True)
    files, draws = [folder / "audio" / f"{piece}.wav" for piece in range(PIECES)], np.random.default_rng(0)
    tables = []
    for file in files:
        soundfile.write(file, draws.integers(-9999, 9999, laps * SHORT_SECONDS * RATE_HZ, np.int16), RATE_HZ)
        for lap in range(laps):
            times = {name: notes[name] + lap * SHORT_SECONDS for name in ("start", "end")}
            tables.append(pa.table(notes | times | {"id": [file.stem] * len(notes["start"])}))
    return wf.Corpus.open(folder / "audio").with_events("notes", pa.concat_tables(tables)).pack(folder / "pack"), files
