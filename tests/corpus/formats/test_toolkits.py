"""Other toolkits' manifests, as their recipes write them."""

import json
import time

import lhotse
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import columns, flac_bytes, noise, refused, write_tar, write_texts, write_wav

import wavefeed as wf
from wavefeed.corpus.parsing.pipes import piped_file

SAMPLES = noise(16000)


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens the first of some files, beside two seconds of audio in `wav/a.wav`."""
    write_wav(tmp_path / "wav/a.wav", SAMPLES, 8000)
    monkeypatch.setenv("HOME", str(tmp_path))

    def open_files(files, **options):
        write_texts(tmp_path, {name: text.replace("ROOT", str(tmp_path)) for name, text in files.items()})
        return wf.Corpus.open(tmp_path / next(iter(files)), **options)

    return open_files


def entry(indent=None, **values):
    return json.dumps({"u": values}, indent=indent)


@pytest.mark.parametrize(
    ("files", "first", "last"),
    [
        ({"m.csv": "ID,duration,wav,start,stop,spk_id,wrd\nu,0.5,wav/a.wav,8000,12000,s,hi you"}, 8000, 12000),
        ({"m.csv": "ID,duration,wav,start,stop,wrd\nu,2.0,$data_root/wav/a.wav,0,4000,hi you"}, 0, 4000),
        ({"m.csv": "ID,duration,wav,start,stop,words\nu,2.0,ROOT/wav/a.wav,500,500,hi you"}, 500, None),
        ({"m.csv": "ID,duration,wav,start,stop,wrd\nu,1,wav/a.wav,1,2,hi you"}, 8000, None),
        ({"save/1/m.csv": "ID, duration, wav, wrd\n\nu, 2.0, {data_root}/wav/a.wav, hi you"}, 0, None),
        ({"m.json": entry(2, wav="{data_root}/wav/a.wav", length=2.0, words="hi you")}, 0, None),
        ({"m.json": entry(wav={"file": "wav/a.wav", "start": 800, "stop": 4000}, wrd="hi you")}, 800, 4000),
        ({"m.json": entry(wav={"file": "wav/a.wav", "start": 800}, wrd="hi you")}, 800, None),
        ({"train.tsv": "ROOT/wav\na.wav\t16000\n", "train.wrd": "hi you\n"}, 0, None),
        ({"train.tsv": "wav/\na.wav\t16000\n", "train.ltr": "h i | y o u |\n"}, 0, None),
        ({"m.tsv": "id\taudio\tn_frames\ttgt_text\nu\twav/a.wav\t16000\thi you"}, 0, None),
        ({"wav.scp": "u ffmpeg -i wav/a.wav -f wav -ar 16000 -ac 1 - |", "text": "u hi you"}, 0, None),
        ({"x/m.json": '{"audio_filepath": "~/wav/a.wav", "duration": 2, "text": "hi you"}'}, 0, None),
        ({"m.json": '{"audio_filepath": "wav/a.wav", "text_filepath": "~/a.txt"}', "a.txt": "hi you\n"}, 0, None),
        ({"m.json": '{"audio_filename": "wav/a.wav", "offset": 1, "duration": 0.5, "text": "hi you"}'}, 8000, 12000),
        (
            {"m.json": '{"audio_filepath": "b", "_skipme": 1}\n{"audio_filepath": "wav/a.wav", "text": "hi you"}'},
            0,
            None,
        ),
        ({"metadata.csv": "speech_file_name,image_file_name,text\nwav/a.wav,a.png,hi you"}, 0, None),
        ({"m.csv": "path;start;end;text\nwav/a.wav;1,250;1,500;hi you"}, 10000, 12000),
        ({"m.tsv": "path\tstart\tend\ttext\nwav/a.wav\t1\t1,5\thi you"}, 8000, 12000),
    ],
)
def test_a_manifest_gives_its_samples_and_its_text(opened, files, first, last):
    corpus = opened(files)
    assert corpus.table["text"].to_pylist() == ["hi you"]
    np.testing.assert_array_equal(corpus.audio(0)[0], SAMPLES[first:last])
    if first:
        assert corpus.table["start"].to_pylist() == [first / 8000]


@pytest.mark.parametrize(
    ("files", "fragments"),
    [
        ({"m.json": entry(2, wav={"files": ["a.wav", "b.wav"]})}, ["m.json:2", "several audio files"]),
        ({"m.csv": "ID,duration,wav,wav_opts\nu,1,wav/a.wav,start:0 stop:8000"}, ["m.csv:2", "wav_opts"]),
        ({"t.tsv": "wav\na.wav\t1\na.wav\t1", "t.wrd": "one"}, ["t.wrd", "1 lines", "2 clips"]),
        ({"m.csv": "ID,duration,wav,start,stop\nu,0.5,wav/a.wav,8.000,12.000"}, ["m.csv:2", "no number"]),
        ({"t.tsv": "wav\na.wav\t1\na.wav"}, ["t.tsv:3", "frames"]),
        ({"t.tsv": "id\taudio\tn_frames\nu\tfbank.zip:40:900\t9"}, ["t.tsv:2", "ZIP"]),
        ({"t.tsv": "audio\tn_frames\tsrc_text\ttgt_text\nwav/a.wav\t9\thi\thallo"}, ["src_text", "hallo", "columns="]),
        ({"wav.scp": "u wav/a.wav wav/a.wav"}, ["wav.scp:1", "several audio files"]),
        ({"m.json": '{"audio_filepath": ["wav/a.wav", "wav/a.wav"]}'}, ["m.json:1", "several audio files"]),
        ({"m.json": '{"audio_filepath": "wav/a.wav", "text_filepath": "gone.txt"}'}, ["m.json:1", "gone.txt"]),
        ({"metadata.csv": "clean_file_name,noisy_file_name\na.wav,b.wav"}, ["clean_file_name", "columns="]),
        ({"m.tsv": "path\tstart\tend\nwav/a.wav\t1,000\t1,500"}, ["m.tsv:2", "no number"]),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(opened, files, fragments):
    with refused(*fragments):
        opened(files)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [("tsv", "ROOT/wav\na.wav\t16000"), ("json", entry(wav="wav/a.wav")), ("csv", "ID,duration,wav\nu,2,wav/a.wav")],
)
def test_a_recipes_folder_has_its_splits(opened, tmp_path, suffix, text):
    opened({f"{name}.{suffix}": text for name in ("train", "valid")})
    assert columns(tmp_path, "split") == [("train",), ("dev",)]


def test_fairseq_keeps_an_empty_text_in_its_place_and_a_root_may_move(opened, tmp_path):
    corpus = opened({"t.tsv": "/gone\n" + "a.wav\t1\n" * 3, "t.wrd": "one\n\nthree\n"}, audio_root=tmp_path / "wav")
    assert corpus.table["text"].to_pylist() == ["one", "", "three"]


@pytest.mark.parametrize("column", ["file_name", "speech_file_name"])
def test_audio_folders_with_parquet_metadata(tmp_path, column):
    for split in ("test", "train"):
        write_wav(tmp_path / split / "a.wav", noise(50))
        pq.write_table(pa.table({column: ["a.wav"], "sentence": [split]}), tmp_path / split / "metadata.parquet")
    assert columns(tmp_path, "id", "text", split="train") == [("train/a", "train")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ffmpeg -nostdin -loglevel error -i 'a b.m4a' -acodec pcm_s16le -f wav pipe:1 |", ("a b.m4a", None)),
        ("ffmpeg -threads 1 -i a.mp3 -ar 16000 -map_channel 0.0.1  -f wav -threads 1 pipe:1 |", ("a.mp3", 1)),
        ("ffmpeg -i a.mp3 -f wav -ar 16000 -ab 16 -ac 1 - 2>/dev/null |", ("a.mp3", None)),
        ("sox a.wav -t wav - remix 2 |", ("a.wav", 1)),
        ("sph2pipe a.sph -f wav -c 1 -p |", ("a.sph", 0)),
        ("ffmpeg -ss 3 -i a.mp3 -f wav - |", None),
        ("ffmpeg -i a.mp3 -af atempo=1.1 -f wav - |", None),
        ("ffmpeg -f s16le -i a.raw -f wav - |", None),
        ("ffmpeg -i a.mp3 -i b.mp3 -f wav - |", None),
        ("sox a.wav -t wav - remix 1,2 |", None),
    ],
)
def test_the_pipes_that_recipes_write(command, expected):
    assert piped_file(command) == expected


@pytest.mark.parametrize("rate", [None, 16000])
def test_a_supervision_that_windows_share_is_one_row(tmp_path, rate):
    cut = lhotse.Recording.from_file(write_wav(tmp_path / "a.wav", SAMPLES, 8000)).to_cut()
    cut.supervisions = [lhotse.SupervisionSegment("u", "a", 0.1, 1.7, text="hi")]
    (cut.resample(rate) if rate else cut).cut_into_windows(0.7).to_file(tmp_path / "cuts.jsonl")
    assert columns(tmp_path / "cuts.jsonl", "id", "text", "frames") == [("u", "hi", 13600)]


@pytest.mark.parametrize("key", ["path", "audio_filepath"])
@pytest.mark.parametrize("odd", ['"text": "a\\ud800"', '"duration": ' + "9" * 400, '"offset": ' + "9" * 400])
def test_a_json_value_that_python_cannot_use_costs_only_its_row(opened, key, odd):
    corpus = opened({"m.jsonl": f'{{"{key}": "wav/a.wav"}}\n{{"{key}": "wav/a.wav", {odd}}}'}, on_error="skip")
    assert (len(corpus), [problem.line for problem in corpus.problems]) == (1, [2])


@pytest.mark.parametrize("key", ["path", "audio_filepath"])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("odd", ['"b": 0.5, "a": 1', '"b": {"c": 1}, "a": "x"', '"speaker": 1.5, "transcript": "x"'])
def test_a_skipped_json_line_leaves_no_trace_in_the_table(opened, key, place, odd):
    lines = [f'{{"{key}": "wav/a.wav", "a": {number}, "b": 2, "speaker": 7}}' for number in range(2)]
    expected = opened({"m.jsonl": "\n".join(lines)}).table
    lines.insert(place, f'{{{odd}, "{key}": ""}}')
    corpus = opened({"m.jsonl": "\n".join([*lines, "{"])}, on_error="skip")
    assert (corpus.table, sorted(problem.line for problem in corpus.problems)) == (expected, [place + 1, 4])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "path,text\n" + 'a","b\n' * 20000),
        ("m.jsonl", "".join(f'{{"path": "wav/a.wav", "key{number}": 1}}\n' for number in range(20000))),
    ],
    ids=["stray quotes", "new keys"],
)
def test_what_would_take_quadratic_time_is_refused_with_the_limit(opened, name, text):
    began = time.process_time()
    with refused(name, "limit"):
        opened({name: text}, on_error="skip")
    assert time.process_time() - began < 10  # Minutes, without the limit.


def test_tars_with_private_keys_in_a_folder_that_looks_like_a_pattern(tmp_path):
    members = {"a.flac": flac_bytes(noise(50)), "a.json": b'{"_origin": 7, "_window": "hann"}'}
    write_tar(tmp_path / "CO_OP_2/x_0.tar", members)
    for pattern in ("x_{0..0}.tar", "x__OP_0..0_CL_.tar"):
        assert columns(tmp_path / "CO_OP_2" / pattern, "origin", "window") == [(7, "hann")]
