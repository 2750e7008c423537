"""Set WAVEFEED_FUZZ_COPIES for a larger sample."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from helpers import encode, noise, played, tone, write_midi, write_wav

COPIES = int(os.environ.get("WAVEFEED_FUZZ_COPIES", "15"))
LABELS = {
    "a.rttm": "SPEAKER a 1 0.1 0.2 <NA> <NA> ann <NA> <NA>\nSPEAKER a 2 0.3 0.1 <NA> <NA> bob <NA> <NA>\n",
    "a.ctm": "a 1 0.1 0.2 one 0.9\na 1 0.3 0.1 two 1\n",
    "a.lab": "0.1 0.2 one\n0.3\t0.4\ttwo\n",
    "a.tsv": "filename\tonset\toffset\tevent_label\tpitch\na.wav\t0.1\t0.2\tdog\t60\na.wav\t0.3\t0.4\tcat\t61\n",
    "a.jsonl": '{"id": "a", "start": 0.1, "duration": 0.2, "label": "one", "score": 1}\n' * 2,
    "a.TextGrid": '"ooTextFile"\n"TextGrid"\n0\n1\n<exists>\n1\n'
    '"IntervalTier"\n"words"\n0\n1\n2\n0\n0.2\n"one"\n0.2\n0.4\n""\n',
}


def write_originals(folder):
    sound = tone(300, 12000, 16000) + noise(12000, level=0.02)
    write_wav(folder / "a.wav", sound, 16000)
    write_wav(folder / "short.wav", sound[:40], 16000)
    write_wav(folder / "a.aiff", sound[:400], 16000)
    write_wav(folder / "a.flac", sound, 16000)
    write_wav(folder / "stereo.flac", [sound[:5000], sound[:5000] / 2], 16000, "PCM_24")
    soundfile.write(folder / "a.ogg", sound, 16000)
    codecs = {"mp3": "libmp3lame", "m4a": "aac", "aac": "aac", "opus": "libopus", "webm": "libopus"}
    for suffix, codec in codecs.items():
        encode(folder / f"a.{suffix}", sound, 16000, codec, {"fflags": "bitexact"})
    encode(folder / "alac.m4a", sound[:9000], 16000, "alac")
    for name in ("short.wav", "a.mp3", "a.opus"):
        (folder / f"joined {name}").write_bytes(2 * (folder / name).read_bytes())
    pedal = [(0, "set_tempo", {"tempo": 400000}), (9, "control_change", {"control": 64, "value": 99})]
    write_midi(folder / "a.mid", played(60, 0, 200) + pedal, played(62, 5, 300) + played(62, 100, 400))
    for name, text in LABELS.items():
        (folder / name).write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_damaged_files_are_read_or_refused_and_never_crash(tmp_path, seed):
    write_originals(folder := tmp_path / "originals")
    arguments = [sys.executable, Path(__file__).with_name("fuzzing.py"), folder, str(seed), str(COPIES)]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert result.returncode == 0, (result.stdout[-100:], result.stderr[-3000:])
    print(counts := json.loads(result.stdout.splitlines()[-1]))
    assert set(counts) == {"read", "refused"}
