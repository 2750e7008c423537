"""What opening learns is kept, and the tables of M4A and WebM give what decoding would."""

import threading

import av
import numpy as np
import pytest
from helpers import encode, noise, write_wav

import wavefeed as wf
from wavefeed.corpus.events import remembering
from wavefeed.media import ffmpeg
from wavefeed.stores import probing


@pytest.mark.parametrize(
    ("suffix", "codec", "rate"),
    [("m4a", "aac", 44100), ("m4a", "aac", 16000), ("webm", "libopus", 48000), ("webm", "libopus", 16000)],
)
@pytest.mark.parametrize("samples", [4096, 30001, 47040])
def test_lengths_come_without_decoding(tmp_path, monkeypatch, suffix, codec, rate, samples):
    encode(file := tmp_path / f"a.{suffix}", noise(samples), rate, codec)
    with av.open(file) as container:
        stream = container.streams.audio[0]
        declared = round(stream.duration * stream.time_base * rate) if suffix == "m4a" else np.inf
        expected = min(sum(frame.samples for frame in container.decode(stream)), declared)
    monkeypatch.setattr(ffmpeg, "audio_stream", None)
    assert wf.Corpus.open(file).table["frames"].to_pylist() == [expected]


@pytest.fixture
def probes(tmp_path, monkeypatch):
    for number in range(200):
        write_wav(tmp_path / f"{number}.aiff", noise(100))
    probed, probe = [], probing.probe
    monkeypatch.setattr(probing, "probe", lambda path, decoder: probed.append(path) or probe(path, decoder))
    return probed


def test_probing_goes_on_where_it_was_stopped(tmp_path, monkeypatch, probes):
    def stopping(path, decoder, probe=probing.probe):
        if path.endswith("/99.aiff"):  # The last by name.
            raise KeyboardInterrupt
        return probe(path, decoder)

    with monkeypatch.context() as patch:
        patch.setattr(probing, "probe", stopping)
        with pytest.raises(KeyboardInterrupt):
            wf.Corpus.open(tmp_path)
    probes.clear()
    assert len(wf.Corpus.open(tmp_path)) == 200
    assert len(probes) == 8


def test_a_host_probes_once(tmp_path, probes):
    ranks = [threading.Thread(target=wf.Corpus.open, args=[tmp_path]) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, ranks))
    assert len(probes) == 200


def test_matched_events_are_kept_until_the_file_or_the_corpus_changes(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(remembering, "_FEWEST_ROWS", 1)
    ids, file = clips.table["id"].to_pylist(), tmp_path / "who.rttm"

    def written(label):
        file.write_text("".join(f"SPEAKER {name} 1 0.01 0.02 <NA> <NA> {label}{name} <NA> <NA>\n" for name in ids))

    written("a")
    first = clips.with_events("who", file).table
    with monkeypatch.context() as patch:
        patch.setattr(remembering, "matched", None)
        assert clips.with_events("who", file).table == first
    assert clips.filter(np.arange(37) > 4).with_events("who", file).events(0, "who")["label"] == [f"a{ids[5]}"]
    written("b")
    assert clips.with_events("who", file).events(0, "who")["label"] == [f"b{ids[0]}"]
