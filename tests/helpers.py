import contextlib
import importlib.util
import io
import re
import runpy
import tarfile
import types
from pathlib import Path

import av
import mido
import numpy as np
import pytest
import soundfile

import wavefeed as wf
from wavefeed.dsp.rows import Rows
from wavefeed.effects.spec import EFFECTS, parse
from wavefeed.sampling.keys import Dice

RATE = 22050
FIXTURES = Path(__file__).parent / "fixtures"


def noise(shape, seed=0, level=0.3):
    """Uniform noise that 16 bits hold exactly."""
    return (np.rint(np.random.default_rng(seed).uniform(-level, level, shape) * 32768) / 32768).astype(np.float32)


def tone(hz, samples, rate=RATE, level=0.5):
    return (level * np.sin(2 * np.pi * hz * np.arange(samples) / rate)).astype(np.float32)


def write_wav(path, samples, rate=RATE, subtype="PCM_16", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.asarray(samples).T, rate, subtype, **options)
    return path


def write_corpus(folder, lengths, texts=None, rate=RATE):
    """An LJSpeech-style folder of noise clips, named c0, c1, …"""
    texts = texts or [f"clip {'abc' * (number % 5)} {number}" for number in range(len(lengths))]
    for number, length in enumerate(lengths):
        write_wav(folder / "wavs" / f"c{number}.wav", noise(length, number), rate)
    (folder / "metadata.csv").write_text("".join(f"c{n}|{text}|{text}\n" for n, text in enumerate(texts)), "utf-8")
    return folder


def flac_bytes(samples, rate=RATE):
    soundfile.write(out := io.BytesIO(), np.asarray(samples).T, rate, "PCM_16", format="FLAC")
    return out.getvalue()


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def write_webdataset(folder, shards):
    """A tar for each list of lengths. Clip `s2c0` is the first of `part-02.tar`, and is noise of the seed (2, 0)."""
    for shard, lengths in enumerate(shards):
        members = {}
        for number, length in enumerate(lengths):
            members[f"s{shard}c{number}.flac"] = flac_bytes(noise(length, (shard, number)))
            members[f"s{shard}c{number}.txt"] = f"clip {'abc' * (number % 5)}".encode()
        write_tar(folder / f"part-{shard:02}.tar", members)
    return folder


def encode(path, samples, rate, codec, container_options=None, **settings):
    """Write mono samples through FFmpeg."""
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate, layout="mono", **settings)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=np.float64)) + 1e-30)


def strongest_hz(samples, rate):
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)))).argmax() * rate / len(samples)


def whole_batch(task, **options):
    """All of a task's examples, in order."""
    return wf.Loader(task, batch_size=len(task), shuffle=False, **options).batch(0)


def every_effect(source, p=0.7):
    """A spec for each effect that there is, with what it cannot do without."""
    needs = {
        "overlay": f"source={source},snr=30:0~3,",
        "impulse_response": f"source={source},",
        "chain": "speed,shift[p=0.5],time_mask[domain=signal],",
        "some_of": "gain,clip,chain[speed,polarity],codec[format=aac|vorbis,p=0.3],n=1..2,",
        "one_of": "codec[format=mp3],codec[format=mulaw],noise[color=pink],speed,",
    }
    return [f"{name}[{needs.get(name, '')}p={p}]" for name, effect in EFFECTS.items() if effect.domain != "notes"]


def applied(spec, values, rate, **drawn):
    """One row of channels or bins × time after an effect in any domain, and what was drawn for it."""
    effect, rows = parse(spec), Rows.single(np.asarray(values, np.float32), rate)
    drawn = effect.draw(Dice((), np.arange(1), 0.0), rows) | drawn
    return effect.apply(rows, drawn).row(0), effect._explain(drawn, 0, rate)


def bits(batch, but=()):
    return {
        key: (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
        for key, value in batch.items()
        if key not in but
    }


@contextlib.contextmanager
def refused(*fragments):
    """Expect a WavefeedError whose message holds these fragments, in order."""
    with pytest.raises(wf.WavefeedError, match="(?s)" + ".*".join(re.escape(str(part)) for part in fragments)):
        yield


def write_tracks(folder, lengths, stems=("vocals", "drums", "bass", "other"), rate=8000, channels=2):
    """A folder for each track, named t0, t1, … Returns the samples by id."""
    samples = {
        f"t{track}/{stem}": noise((channels, length), 10 * track + place, 0.2)
        for track, length in enumerate(lengths)
        for place, stem in enumerate(stems)
    }
    for name, values in samples.items():
        write_wav(folder / f"{name}.wav", values, rate)
    return samples


def museval_metrics():
    """Loaded alone, since the rest of museval needs the ffmpeg program."""
    folder = importlib.util.find_spec("museval").submodule_search_locations[0]
    return types.SimpleNamespace(**runpy.run_path(f"{folder}/metrics.py"))


def write_midi(path, *tracks, file_type=1, ticks_per_beat=500):
    """Tracks of (tick, kind, fields), written by mido. At the default tempo a tick is a millisecond."""
    file = mido.MidiFile(type=file_type, ticks_per_beat=ticks_per_beat)
    for events in tracks:
        track, now = file.add_track(), 0
        for tick, kind, fields in sorted(events, key=lambda event: event[0]):
            make = mido.MetaMessage if kind in ("set_tempo", "time_signature") else mido.Message
            track.append(make(kind, time=round(tick) - now, **fields))
            now = round(tick)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save(path)
    return path


def played(pitch, start_ms, end_ms, **fields):
    return [(start_ms, "note_on", {"note": pitch, **fields}), (end_ms, "note_off", {"note": pitch, **fields})]


def write_pieces(folder, counts):
    """MIDI files p0, p1, … of random notes, a fifth of them on the drums, with a pedal."""
    for number, count in enumerate(counts):
        random = np.random.default_rng(number)
        starts = random.integers(1, 300, count).cumsum()
        events = [
            (int(at), "control_change", {"control": 64, "value": int(random.integers(128))}) for at in starts[::5]
        ]
        for index, start in enumerate(starts.tolist()):
            fields = {"velocity": int(random.integers(1, 128)), "channel": 9 * (index % 5 == 0)}
            events += played(30 + index * 7 % 60, start, start + int(random.integers(1, 600)), **fields)
        write_midi(folder / f"p{number}.mid", events)
    return folder


def columns(path, *names, **options):
    return [tuple(row.get(name) for name in names) for row in wf.Corpus.open(path, **options).table.to_pylist()]


def write_texts(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def without_paths(value, digits=10):
    if isinstance(value, dict):
        return {key: without_paths(each, digits) for key, each in value.items() if key not in ("path", "filenames")}
    if isinstance(value, list):
        return [without_paths(each, digits) for each in value]
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def summary(batch):
    """Each array as its shape, its type, its largest value and a dozen of its values."""
    return {
        key: [
            list(value.shape),
            str(value.dtype),
            np.abs(value).max(initial=0).item(),
            value.ravel()[value.size // 24 :: 1 + value.size // 12].tolist(),
        ]
        if isinstance(value, np.ndarray)
        else value
        for key, value in batch.items()
    }


def bytes_read():
    """By this process so far, from any file, whether it was in memory or not."""
    return int(Path("/proc/self/io").read_text().split()[1])
