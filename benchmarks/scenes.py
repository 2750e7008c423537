"""Scenes: URGENT's recipe without codecs, and conversations of 30 s with the roll of who speaks."""

import contextlib
import functools
import io
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.fft
import soundfile
import soxr
from lhotse import CutSet, Recording, SupervisionSegment
from lhotse.workflows.meeting_simulation import ConversationalMeetingSimulator

import wavefeed as wf
from benchmarks.speech import first_epoch
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload

_RATE_HZ, _ROWS, _BATCHES = 16000, 32, 8
_CROP, _EARLY, _PACKET = 4 * _RATE_HZ, _RATE_HZ // 20, _RATE_HZ // 50
_TALK, _SPEAKERS, _PLACES, _ROLL_HOP = 30 * _RATE_HZ, 64, 4, 160
_DAMAGE = "some_of[resample[rate=8000],clip[threshold=0.1..0.9,relative=true],packet_loss,n=0..2]"


def run(workload: Workload) -> None:
    workload = workload.at(_RATE_HZ, "scenes")
    speech = wf.Corpus.open(workload.pack)
    speech = speech.with_column("speaker", np.arange(len(speech)) % _SPEAKERS)
    rooms = wf.Corpus.open(
        [workload.data / "rir" / name for name in ("impulse_response_0.wav", "rir48000.wav", "sim_1ch.wav")]
    )
    rooms = rooms.pack(workload.folder / "rooms.pack", rate=_RATE_HZ, channels=1, storage="float32")
    table = workload.wavs.table.to_pydict()
    peer = _Peer(
        table["path"], table["frames"], workload.noise_wavs, [rooms.audio(row)[0] for row in range(len(rooms))]
    )

    said, room, noise = wf.Audio(seconds=4), wf.Audio(rooms), wf.Audio(workload.noise_pack, seconds=4, pad="repeat")
    noisy = wf.mix(said.convolve(room), noise, snr="-5..20", measure="active").apply(_DAMAGE)
    urgent = wf.Examples(speech, {"noisy": noisy, "clean": said.convolve(room, early_ms=50)})
    talk = wf.concat(wf.Audio().apply("gain"), wf.Audio(speech).apply("gain"), seconds=30, gap="-1..1.5")
    meeting = wf.mix(talk, wf.Audio(workload.noise_pack, seconds=30, pad="repeat"), snr="10..25")

    def conversations(audio: wf.Audio) -> wf.Examples:
        return wf.Examples(speech, {"audio": audio, "who": audio.roll("speaker", _PLACES, rate=100, crowded="drop")})

    cases = [
        ("URGENT", urgent, "NumPy + SciPy + soundfile", peer.urgent),
        ("Conversations", conversations(talk), "NumPy + soundfile", functools.partial(peer.talks, False)),
        (
            "The same in noise",
            conversations(meeting),
            "NumPy + soundfile",
            functools.partial(peer.talks, True),
        ),
        ("Conversations", conversations(talk), "Lhotse's simulator", _Lhotse(table["path"]).talks),
    ]
    rows = []
    for title, task, against, make in cases:
        loader = wf.Loader(task, batch_size=_ROWS, batches_per_epoch=_BATCHES, threads=0)
        contenders = {"ours": functools.partial(first_epoch, loader), "peer": functools.partial(_epoch, make)}
        with cores(1):
            ours, theirs = median_seconds(contenders).values()
        rows.append(
            [title, against, *(f"{_ROWS * _BATCHES / each:,.0f}" for each in (ours, theirs)), f"{theirs / ours:.1f}×"]
        )
    print_table(["Scenes", "Against", "wavefeed, rows a second", "Peer", "Ratio"], rows)


def _epoch(make: Callable[[], object]) -> None:
    for _ in range(_BATCHES):
        make()


class _Peer:
    """It keeps noises and rooms in memory, reads only the crop, transforms it once, and writes into the batch."""

    def __init__(self, paths: list[str], lengths: list[int], noises: Sequence[Path], rooms: list[np.ndarray]) -> None:
        self._paths, self._lengths, self._rooms = paths, lengths, rooms
        self._noise = np.tile(np.concatenate([soundfile.read(file, dtype="float32")[0] for file in noises]), 3)

    def urgent(self) -> np.ndarray:
        noisy, clean = batch = np.zeros((2, _ROWS, _CROP), np.float32)
        for row in range(_ROWS):
            clip, room = random.randrange(len(self._paths)), random.choice(self._rooms)
            start = random.randint(0, max(0, self._lengths[clip] - _CROP))
            said = np.multiply(soundfile.read(self._paths[clip], _CROP, start, dtype="int16")[0], np.float32(2**-15))
            size, direct = scipy.fft.next_fast_len(len(said) + len(room), real=True), int(abs(room).argmax())
            spectrum = scipy.fft.rfft(said, size)
            wet, clean[row, : len(said)] = (
                scipy.fft.irfft(spectrum * scipy.fft.rfft(each, size), size)[direct : direct + len(said)]
                for each in (room, room[: direct + _EARLY])
            )
            noise = self._some_noise(len(wet))
            wet += noise * np.float32(
                np.sqrt(_active_power(wet) / _active_power(noise)) * 10 ** (random.uniform(-5, 20) / -20)
            )
            wet = _damaged(wet)
            noisy[row, : len(wet)] = wet
        return batch

    def talks(self, in_noise: bool) -> tuple[np.ndarray, np.ndarray]:
        audio = np.zeros((_ROWS, _TALK), np.float32)
        rolls = np.zeros((3, _ROWS, _PLACES, _TALK // _ROLL_HOP), np.float32)
        for row, samples in enumerate(audio):
            start, end, turns = 0, 0, dict[int, list[tuple[int, int]]]()
            while start + self._lengths[clip := random.randrange(len(self._paths))] <= _TALK:
                end = start + self._lengths[clip]
                gain = np.float32(2**-15 * 10 ** (random.uniform(-6, 6) / 20))
                samples[start:end] += soundfile.read(self._paths[clip], dtype="int16")[0] * gain
                turns.setdefault(clip % _SPEAKERS, []).append((start // _ROLL_HOP, (end - 1) // _ROLL_HOP))
                start = end + int(random.uniform(-1, 1.5) * _RATE_HZ)
            longest = sorted(turns.values(), key=lambda own: sum(first - last for first, last in own))
            for place, own in enumerate(longest[:_PLACES]):
                for first, last in own:
                    rolls[0, row, place, first:last] = rolls[1, row, place, first] = rolls[2, row, place, last] = 1
            if in_noise:
                heard, noise = samples[:end], self._some_noise(end)
                heard += noise * np.float32(
                    np.sqrt(heard @ heard / (noise @ noise)) * 10 ** (random.uniform(10, 25) / -20)
                )
        return audio, rolls

    def _some_noise(self, length: int) -> np.ndarray:
        start = random.randrange(len(self._noise) - length)
        return self._noise[start : start + length]


def _active_power(samples: np.ndarray) -> float:
    frames = samples[: len(samples) // 512 * 512].reshape(-1, 512)
    powers = np.einsum("ij,ij->i", frames, frames)
    return float(powers[powers >= 0.01 * powers.mean()].mean()) + 1e-12


def _damaged(samples: np.ndarray) -> np.ndarray:
    kinds = random.sample(range(3), random.randint(0, 2))
    if 0 in kinds:
        samples = soxr.resample(soxr.resample(samples, _RATE_HZ, 8000), 8000, _RATE_HZ)[: len(samples)]
    if 1 in kinds:
        most = random.uniform(0.1, 0.9) * max(samples.max(), -samples.min())
        np.clip(samples, -most, most, out=samples)
    if 2 in kinds:
        packets = samples[: len(samples) // _PACKET * _PACKET].reshape(-1, _PACKET)
        packets[random.sample(range(len(packets)), int(random.uniform(0.05, 0.25) * len(packets)))] = 0
    return samples


class _Lhotse:
    """Its meetings are simulated ahead, untimed. Only loading them and making their speakers' masks is timed."""

    def __init__(self, paths: list[str]) -> None:
        cuts = [Recording.from_file(path).to_cut() for path in paths[:512]]
        for number, cut in enumerate(cuts):
            cut.supervisions = [
                SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, speaker=str(number % _SPEAKERS))
            ]
        options = {"num_speakers_per_meeting": _PLACES, "max_utterances_per_speaker": 2, "max_duration_per_speaker": 20}
        with contextlib.redirect_stderr(io.StringIO()):
            meetings = ConversationalMeetingSimulator().simulate(CutSet.from_cuts(cuts), num_meetings=64, **options)
        self._meetings = [meeting.truncate(duration=min(30, meeting.duration)) for meeting in meetings]

    def talks(self) -> list:
        chosen = random.sample(self._meetings, _ROWS)
        return [(meeting.load_audio(), meeting.speakers_audio_mask()[:, ::_ROLL_HOP]) for meeting in chosen]
