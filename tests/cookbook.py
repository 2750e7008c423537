"""The files that the cookbook's recipes name, and running a recipe. The benchmark uses them too."""

import json
import re
import sys
from pathlib import Path

import numpy as np
from helpers import write_texts

import wavefeed as wf

COOKBOOK = Path(__file__).parents[1] / "docs/cookbook"
# What the recipes call their corpora, and the excerpts that stand in for them.
EXCERPTS = {
    "LibriSpeech/train-clean-100": "librispeech/LibriSpeech/test-clean",
    "musan/noise": "noise/background",
    "rirs": "rir",
    "sounds": "noise",
    "songs": "noise/background",
    "musdb18hq": "stems/musdb18_wav",
    "maestro-v3.0.0": "midi/maestro",
    "meetings/hens.ogg": "noise/background/hens.ogg",
    "piano/piece.wav": "noise/background/running_tap.wav",
    "piano/piece.midi": "midi/maestro/2018/MIDI-Unprocessed_Chamber3_MID--AUDIO_10_R3_2018_wav--1.midi",
}
TURNS = [("ann", 0.5, 3.0), ("bob", 3.0, 2.0), ("cat", 4.0, 1.5), ("dan", 4.5, 0.2)]
_SCRIPT = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def scripts():
    """By title, the opening lines of its page and its own."""
    found = {}
    for page in ("speech", "scenes", "frames", "music"):
        opening, *sections = (COOKBOOK / f"{page}.md").read_text("utf-8").split("\n## ")
        for section in sections:
            found[section.partition("\n")[0]] = _SCRIPT.search(opening)[1], _SCRIPT.search(section)[1]
    return found


def names_of(title):
    """Runs the recipe in the current folder, and gives its variables."""
    sys.path.insert(0, str(Path.cwd()))
    try:
        exec("".join(scripts()[title]), names := {"__name__": __name__})
    finally:
        sys.path.pop(0)
    return names


def lay_out(data):
    """Into the current folder. The audio is real; labels and codes are made up, so that tests can follow them."""
    for name, excerpt in EXCERPTS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).symlink_to(data / excerpt)
    speech, songs = (wf.Corpus.open(name).table.to_pylist() for name in ("LibriSpeech/train-clean-100", "songs"))
    _save(_counting(speech, 25, (), np.int32), "speech_tokens")
    _save(_counting(songs, 44100 / 2048, (64,), np.float16), "latents")
    for folder, value in (("chords", 9), ("f0", 440.0)):
        _save({name: each * 0 + value for name, each in _counting(songs, 100, (), int).items()}, folder)
    calls = [f"{song['id']},{start},{start + 1},{bird}" for song in songs for start, bird in ((0.5, "owl"), (3, "jay"))]
    beats = "".join(f"{beat / 2 + 0.2}\t{beat % 4 + 1}\n" for beat in range(8))
    lines = {
        "train.km": [" ".join(map(str, each[:-1])) for each in _counting(speech, 50, (), int).values()],
        "speaker_model.py": ["def embed(audio, lengths):", "    return audio[:, 0, :192]"],
        "clotho.jsonl": [json.dumps({"path": song["path"], "captions": list("abcde")}) for song in songs],
        "talks.jsonl": [json.dumps(_talk(speech[row : row + row % 3])) for row in range(len(speech))],
        "meetings.rttm": [f"SPEAKER hens 1 {at} {seconds} <NA> <NA> {who} <NA> <NA>" for who, at, seconds in TURNS],
        "meetings.uem": ["hens 1 0.4 6.0"],
        "calls.csv": ["id,start,end,label", *calls],
    }
    write_texts(Path(), {name: "\n".join(each) + "\n" for name, each in lines.items()})
    write_texts(Path(), {f"latents/{each['id']}.json": json.dumps({"prompt": f"about {each['id']}"}) for each in songs})
    write_texts(Path(), {f"beats/{song['id']}.beats": beats for song in songs})


def _talk(clips):
    question = [
        *({"type": "audio", "audio": clip["path"]} for clip in clips),
        {"type": "text", "text": "What is said?"},
    ]
    answer = " ".join(clip["text"] for clip in clips) or "Nothing."
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def _counting(clips, rate, lines, dtype):
    """For each clip, arrays whose frames hold their own numbers."""
    counts = {clip["id"]: round(clip["frames"] / clip["rate"] * rate) for clip in clips}
    return {name: np.broadcast_to(np.arange(count, dtype=dtype), (*lines, count)) for name, count in counts.items()}


def _save(arrays, folder):
    for name, array in arrays.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        np.save(f"{folder}/{name}.npy", array)
