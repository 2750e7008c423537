"""Damaged input, limits, the cache of headers, and packing that is cut off."""

import contextlib
import gzip
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from helpers import every_effect, noise, played, refused, write_corpus, write_midi, write_tar, write_wav
from hypothesis import given, settings
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.corpus.corpus import read_as
from wavefeed.effects.spec import parse
from wavefeed.media import plain_headers

PIECES = [
    *(bytes([each]) for each in b'\0\xff\n\r\t ,;|"[]{}:=~-.9'),
    b"1e999",
    b"nan",
    b"null",
    b"\\ud800",
    b"9" * 30,
    b"[]",
    b"",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(PIECES) | st.binary(max_size=4)),
    min_size=1,
    max_size=3,
)
RECORDING = '{"id": "a", "sources": [{"type": "file", "channels": [0], "source": "wavs/a.wav"}], "duration": 1}'
MANIFESTS = {
    "metadata.csv": "a|one|one\na|two|two",
    "list.txt": "wavs/a.wav|one\nwavs/a.wav|two",
    "table.csv": 'id,path,text,start,end,split,audio_channel\nx,wavs/a.wav,"o,ne",0,0.5,dev,0\n'
    "y,wavs/a.wav,two,0.1,0.2,dev,0",
    "train.tsv": "client_id\tpath\tsentence\tup_votes\nann\ta.wav\tone\t2",
    "nemo.json": '{"audio_filepath": "wavs/a.wav", "offset": 0.1, "duration": 0.5, "text": "one", "n": 1}\n' * 2,
    "cuts.jsonl": f'{{"id": "c", "start": 0, "duration": 1, '
    f'"supervisions": [{{"id": "s", "start": 0, "duration": 1}}], "recording": {RECORDING}}}',
    "audio.json": f"[{RECORDING}]",
    "wav.scp": "a wavs/a.wav\nb flac -c -d -s wavs/a.wav |",
    "segments": "u a 0 0.5\nv a 0.5 -1 0",
    "brain.csv": "ID,duration,wav,start,stop,spk_id,wrd\nu,0.5,$data_root/wavs/a.wav,100,500,ann,one",
    "brain.json": '{"u": {"wav": {"file": "wavs/a.wav", "start": 9, "stop": 500}, "words": "one", "length": 1},\n'
    '"v": {"wav": "{data_root}/wavs/a.wav", "words": "two"}}',
    "fairseq.tsv": "wavs\na.wav\t800\na.wav\t800",
    "files.json": '{"audio_filename": "wavs/a.wav", "text_filepath": "files.json", "_skipme": 0}\n' * 2,
}
CUT = MANIFESTS["cuts.jsonl"].replace('"id": "s",', '"id": "s", "channel": 0, "text": "one",')
# For folders: the layout, the file that is damaged, its content, and the other files, where None is audio.
# `x.tar:a.wav` is a member of a tar.
FOLDERS = [
    ("fairseq", "train.ltr", "o n e |\nt w o |", {"train.tsv": ".\na.wav\t800\na.wav\t800", "a.wav": None}),
    ("transcripts", "transcripts.txt", 'a\tone two\n( b "three" )', {"a.wav": None, "b.wav": None}),
    (
        "textgrids",
        "a.TextGrid",
        '"ooTextFile" "TextGrid" 0 1 <exists> 1 "IntervalTier" "ann" 0 1 2 0 0.2 "a b" 0.2 0.9 "c d"',
        {"a.wav": None},
    ),
    ("esc50", "esc50.csv", "filename,fold,target,category\na.wav,1,0,dog", {"a.wav": None}),
    ("urbansound8k", "urbansound8k.csv", "slice_file_name,fsID,start,end\na.wav,1,0.5,2", {"a.wav": None}),
    ("fsd50k", "dev.csv", 'fname,labels,mids,split\na,"Bark,Dog","/m/0,/m/1",val', {"a.wav": None}),
    (
        "audioset",
        "eval_segments.csv",
        '# YTID, start_seconds, end_seconds, positive_labels\na, 0.0, 1.0, "/m/0,/m/1"',
        {"a.wav": None},
    ),
    ("speech_commands", "testing_list.txt", "no/a_0.wav", {"validation_list.txt": "", "no/a_0.wav": None}),
    ("folder", "splits.json", '{"train": ["a"], "test": ["b.wav"]}', {"a.wav": None, "b.wav": None}),
    (
        "slakh",
        "t/metadata.yaml",
        "UUID: 1a\nstems:\n  S00:\n    inst_class: Bass\n    is_drum: false\n",
        {"t/mix.wav": None, "t/stems/S00.wav": None},
    ),
    (
        "moisesdb",
        "t/data.json",
        '{"artist": "x", "stems": [{"stemName": "bass", "tracks": [{"id": "a", "trackType": "y", "has_bleed": 0}]}]}',
        {"t/bass/a.wav": None},
    ),
    ("webdataset", "x.tar:a.json", '{"speaker": "ann", "text": "one", "n": 1, "tags": ["x"]}', {"x.tar:a.wav": None}),
    (
        "nemo_tars",
        "m.json",
        '{"audio_filepath": "a.wav", "shard_id": 0, "offset": 0.1, "duration": 0.5, "text": "one"}\n' * 2,
        {"audio_0.tar:a.wav": None},
    ),
    ("shar", "cuts.0.jsonl.gz", CUT, {"recording.0.tar:c.wav": None, "recording.0.tar:c.json": "{}"}),
]


def edited(content, edits):
    for share, removed, inserted in edits:
        place = int(share * len(content))
        content = content[:place] + inserted + content[place + removed :]
    return content


def open_and_read(path):
    """Anything but a WavefeedError fails the test."""
    with contextlib.suppress(wf.WavefeedError):
        corpus = wf.Corpus.open(path, on_error="skip")
        for row, clip in enumerate(corpus.table.to_pylist()):
            assert len(corpus.audio(row)[0] if clip["channels"] else corpus.notes(row)["end"]) == clip["frames"]


@pytest.mark.slow
@pytest.mark.parametrize("name", MANIFESTS)
def test_damaged_manifests(tmp_path, name):
    for folder in ("wavs", "clips"):
        write_wav(tmp_path / folder / "a.wav", noise(800), 800)
    if name == "segments":
        (tmp_path / "wav.scp").write_text(MANIFESTS["wav.scp"])
    (tmp_path / name).write_text(MANIFESTS[name])
    assert len(wf.Corpus.open(tmp_path / name)) > 0

    @settings(max_examples=200)
    @given(EDITS)
    def check(edits):
        (tmp_path / name).write_bytes(edited(MANIFESTS[name].encode(), edits))
        open_and_read(tmp_path / name)

    check()


def write_files(folder, contents):
    tars = {}
    for place, content in contents.items():
        name, _, member = place.partition(":")
        if member:
            tars.setdefault(name, {})[member] = content
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    for name, members in tars.items():
        write_tar(folder / name, members)


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "name", "text", "others"), FOLDERS, ids=[each[0] for each in FOLDERS])
def test_damaged_files_beside_the_audio(tmp_path, layout, name, text, others):
    audio = write_wav(tmp_path / "a.wav", noise(800), 800).read_bytes()
    contents = {other: audio if content is None else content.encode() for other, content in others.items()}
    write_files(folder := tmp_path / "corpus", contents | {name: text.encode()})
    corpus = wf.Corpus.open(folder, split_from=name if layout == "folder" else "auto")
    assert (read_as(corpus)[0]["layout"], len(corpus) > 0) == (layout, True)

    @settings(max_examples=int(os.environ.get("WAVEFEED_FUZZ_COPIES", "40")))
    @given(EDITS)
    def check(edits):
        write_files(folder, contents | {name: edited(text.encode(), edits)})
        open_and_read(folder)
        if layout == "folder":
            with contextlib.suppress(wf.WavefeedError):
                wf.Corpus.open(folder, split_from=name)
            with contextlib.suppress(wf.WavefeedError):
                wf.Corpus.open(folder, layout=layout, split_from=None).with_table(folder / name)

    check()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wav.sdb", "opus.sdb", "a.rmi", "a.wav", "a.flac"])
def test_damaged_containers(shared, tmp_path, name):
    midi = write_midi(tmp_path / "x.mid", played(60, 0, 9) + played(62, 5, 300)).read_bytes()
    (tmp_path / "a.rmi").write_bytes(struct.pack("<4sI8sI", b"RIFF", len(midi) + 12, b"RMIDdata", len(midi)) + midi)
    for suffix in ("wav", "flac"):
        write_wav(tmp_path / f"a.{suffix}", noise(20))
    file = shared / "reference/deepspeech" / name if name.endswith("sdb") else tmp_path / name
    assert len(wf.Corpus.open(file)) > 0
    content = file.read_bytes()

    @settings(max_examples=150)
    @given(EDITS, st.booleans())
    def check(edits, in_place):
        edits = [(share**4, len(inserted) if in_place else removed, inserted) for share, removed, inserted in edits]
        (tmp_path / name).write_bytes(edited(content, edits))
        open_and_read(tmp_path / name)

    check()


@settings(max_examples=400)
@given(
    st.sampled_from(
        [
            *every_effect("x"),
            "gain[db=-3:2~1]",
            "lowpass[cutoff=900,order=2]",
            "transpose[low=3]",
            "speed[factor=0.9|1]",
        ]
    ),
    EDITS,
)
def test_damaged_specs(spec, edits):
    try:
        effect = parse(edited(spec.encode(), edits).decode(errors="replace"))
    except wf.WavefeedError:
        return
    assert parse(str(effect)) == effect


def test_limits(tmp_path):
    with refused("many.wav", "300 channels", "limits"):
        wf.Corpus.open(write_wav(tmp_path / "many.wav", np.zeros((300, 301))))
    content = bytearray(write_wav(tmp_path / "long.flac", noise(50)).read_bytes())
    content[21] |= 0x0F
    (tmp_path / "long.flac").write_bytes(content)
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
    (tmp_path / "list.txt").write_text("a.wav|one\na.wav|" + "a" * 10_000_001)
    (tmp_path / "list.jsonl.gz").write_bytes(gzip.compress(b'{"path": "a.wav"}\n' + b"\n" * 30_000_000))
    with (tmp_path / "big.mid").open("wb") as file:
        file.truncate(33 << 20)
    for name, fragment in (
        ("long.flac", "100 hours"),
        ("list.txt", ":2: has over"),
        ("list.jsonl.gz", "200-fold"),
        ("big.mid", "32 MB"),
    ):
        with refused(name, fragment):
            wf.Corpus.open(tmp_path / name)
    for text, fragment in (
        (bomb, "100,000 values"),
        ("[" * 5000, "32 deep"),
        ("a: &a [*a]", "values"),
        ("#" * (2 << 20), "1 MB"),
    ):
        (tmp_path / "run.yaml").write_text(text)
        with refused("run.yaml", fragment):
            wf.Recipe.load(tmp_path / "run.yaml")


def test_plain_headers_agree_with_libsndfile(shared):
    found = {file: plain_headers.probe(str(file)) for file in shared.glob("data/**/*") if file.is_file()}
    assert sum(map(bool, found.values())) > 80
    for file in filter(found.get, found):
        theirs = soundfile.info(file)
        assert found[file][:3] == (theirs.samplerate, theirs.channels, theirs.frames), file


def test_headers_are_cached_outside_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEFEED_CACHE", str(tmp_path / "cache"))
    folder, reads, probe = write_corpus(tmp_path / "corpus", [50, 60, 70]), [], plain_headers.probe
    monkeypatch.setattr(plain_headers, "probe", lambda path: reads.append(path) or probe(path))
    files, table = sorted(folder.rglob("*")), wf.Corpus.open(folder).table
    assert (wf.Corpus.open(folder).table, len(reads), sorted(folder.rglob("*"))) == (table, 3, files)
    write_wav(folder / "wavs/c1.wav", noise(61))
    assert (wf.Corpus.open(folder).table["frames"].to_pylist(), len(reads)) == ([50, 61, 70], 4)
    next((tmp_path / "cache").rglob("*.arrow")).write_text('{"cut')
    assert len(wf.Corpus.open(folder)) == 3
    monkeypatch.setenv("WAVEFEED_CACHE", str(folder / "metadata.csv"))  # Nothing can be written there.
    assert len(wf.Corpus.open(folder)) == 3


PACKER = """
import os, resource, signal, sys
import wavefeed as wf
from wavefeed.stores import packing
packing._SHARD_BYTES = 50_000
corpus, out, calls = wf.Corpus.open(sys.argv[1]), sys.argv[2], 0

def child(work):
    if (pid := os.fork()) == 0:
        try:
            work()
        finally:
            sys.stdout.flush()
            os._exit(0)
    return pid

def pack(name, kill_at=-1, most_bytes=resource.RLIM_INFINITY):
    def count(*_):
        global calls
        if (calls := calls + 1) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, resource.RLIM_INFINITY))
    import threading
    threading.setprofile(count)
    sys.setprofile(count)
    try:
        corpus.pack(f"{out}/{name}")
    except wf.WavefeedError as error:
        print(error)
    return calls

corpus.pack(f"{out}/first")  # Loading the kernels takes more calls than packing does.
total = pack("whole")
sys.setprofile(None)
calls = 0
for number in range(1, 13):
    os.waitpid(child(lambda: pack(f"killed{number}", total * number // 13 - number * 37)), 0)
os.waitpid(child(lambda: pack("full", most_bytes=20_000)), 0)
for pid in [child(lambda: pack("shared")) for _ in range(2)]:
    os.waitpid(pid, 0)
"""


@pytest.mark.slow
def test_packing_that_is_killed_runs_out_of_room_or_races(clips, tmp_path, monkeypatch):
    monkeypatch.setattr("wavefeed.stores.packing._SHARD_BYTES", 50_000)
    source = os.path.commonpath(clips.table["path"].to_pylist()) + "/.."
    result = subprocess.run(
        [sys.executable, "-c", PACKER, source, tmp_path], capture_output=True, text=True, check=True, timeout=120
    )
    assert "Free some space" in result.stdout

    def content(folder):
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    expected = content(tmp_path / "whole")
    assert content(tmp_path / "shared") == expected
    broken = [folder for folder in tmp_path.iterdir() if not (folder / "wavefeed-pack.json").exists()]
    assert len(broken) > 6
    for folder in broken:
        with refused(folder):
            wf.Corpus.open(folder)
    for folder in tmp_path.iterdir():
        wf.Corpus.open(source).pack(folder)
        assert content(folder) == expected
