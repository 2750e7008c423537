"""The layouts of known corpora and toolkits."""

import io
import json
import tarfile
import unicodedata

import datasets
import lhotse
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import columns, noise, refused, write_corpus, write_texts, write_wav

import wavefeed as wf
from wavefeed.corpus.parsing.pipes import piped_file

ABIGAIL = "I'M ABIGAIL CLAFLIN"


@pytest.mark.parametrize(
    ("name", "count", "text"),
    [
        ("librispeech", 18, "IF THE READER WILL"),
        ("librispeech/LibriSpeech/test-clean", 17, "HE HOPED"),
        ("commonvoice/old", 20, ""),
        ("deepspeech/librivox", 5, ""),
        ("kaldi/ami", 2, ABIGAIL),
        ("kaldi/wenet", 2, "广州市"),
        ("kaldi/wenet/test/resources/dataset/data.list", 2, "广州市"),
        ("nemo/librispeech_manifest.json", 18, "if the reader"),
        ("nemo/ami_offset_manifest.json", 2, ABIGAIL.lower()),
        ("lhotse/test/fixtures/ami", 2, ABIGAIL),
        ("lhotse/test/fixtures/ljspeech/cuts.json", 2, "IN EIGHTEEN"),
        ("lhotse/test/fixtures/libri", 1, None),
        ("lhotse/test/fixtures/libri/audio.json", 1, None),
        ("noise", 6, None),
    ],
)
def test_real_corpora_open_by_themselves(shared, name, count, text):
    rows = columns(shared / "data" / name, "text")
    assert len(rows) == count
    assert rows[0][0] is None if text is None else rows[0][0].startswith(text)


@pytest.mark.parametrize(
    ("name", "fragments"),
    [
        ("kaldi/mini_librispeech", ["wav.scp:1", "never runs"]),
        ("lhotse/test/fixtures/mini_librispeech", ["supervisions.jsonl.gz:1", "never runs"]),
        ("lhotse/test/fixtures/ami/ES2011a_sups.jsonl.gz", [":1", "missing recording 'ES2011a'"]),
        ("commonvoice/tsv_only", ["segment.tsv:2", ".mp3", "does not exist"]),
    ],
)
def test_real_corpora_without_audio_say_so(shared, name, fragments):
    with refused(*fragments):
        wf.Corpus.open(shared / "data" / name)


def test_three_toolkits_name_the_samples_that_lhotse_reads(shared, monkeypatch):
    monkeypatch.chdir(shared / "data/lhotse")
    cuts = lhotse.CutSet.from_file("test/fixtures/ami/cuts.json").trim_to_supervisions()
    for name in ("kaldi/ami", "nemo/ami_offset_manifest.json", "lhotse/test/fixtures/ami/cuts.json"):
        for row, cut in enumerate(cuts):
            np.testing.assert_array_equal(wf.Corpus.open(shared / "data" / name).audio(row), cut.load_audio())


def test_librispeech_subsets(shared):
    corpus = wf.Corpus.open(shared / "data/librispeech")
    assert (corpus.classes("split"), corpus.classes("speaker")) == (
        ["dev-clean", "test-clean"],
        ["1089", "237", "2412", "61"],
    )
    assert [len(wf.Corpus.open(shared / "data/librispeech", split=split)) for split in ("test-clean", "valid")] == [
        17,
        1,
    ]
    assert len(wf.Speech(corpus.with_column("split", ["train-clean-100", "train-other-500"] * 9))) == 18


def test_text_beside_the_audio(tmp_path):
    names = [
        "tts/dev-clean/84/12/84_12_0_1.wav",
        "vctk/wav48/p1/p1_001_mic2.wav",
        "vctk/wav48/p315/p315_001_mic1.wav",
        "own/ann/a.WAV",
    ]
    for name in names:
        write_wav(tmp_path / name, noise(50))
    texts = {"tts/dev-clean/84/12/84_12_0_1.normalized.txt": "two", "tts/dev-clean/84/12/84_12_0_1.original.txt": "2"}
    write_texts(
        tmp_path, texts | {"vctk/txt/p1/p1_001.txt": "Please call.\n", "own/ann/a.lab": "\ufeffone\r\nmore\r\n"}
    )
    assert columns(tmp_path / "tts", "id", "text", "raw_text", "speaker", "split") == [
        ("84_12_0_1", "two", "2", "84", "dev-clean")
    ]
    assert columns(tmp_path / "vctk", "text", "speaker", "mic") == [("Please call.", "p1", "mic2")]
    assert "p315_001" in wf.Corpus.open(tmp_path / "vctk").problems[0].file
    assert columns(tmp_path / "own", "text", "speaker") == [("one more", "ann")]
    (tmp_path / "own/ann/a.lab").write_bytes("café".encode("cp1252"))
    with refused("a.lab", "encoding="):
        wf.Corpus.open(tmp_path / "own")


def test_a_folder_for_each_class(tmp_path):
    for name in ("train/cat/1", "train/dog/2", "train/dog/._2", "test/cat/3", "__MACOSX/test/cat/3"):
        write_wav(tmp_path / f"{name}.wav", noise(50))
    assert columns(tmp_path, "split", "label") == [("test", "cat"), ("train", "cat"), ("train", "dog")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("flac -c -d -s a/b.flac |", ("a/b.flac", None)),
        ("/usr/bin/sox 'a b.mp3' -r 16k -c 1 -b 16 -t wav - |", ("a b.mp3", None)),
        ("tools/sph2pipe -f wav -p -c 2 a.sph |", ("a.sph", 1)),
        ("sox a.wav -t wav - speed 0.9 |", None),
        ("sph2pipe -f wav -t 1:2 a.sph |", None),
        ("flac -c -d a.flac | sox - -t wav - |", None),
        ("cat a.wav |", None),
        ("|", None),
    ],
)
def test_only_plain_decoding_is_taken_from_a_pipe(command, expected):
    assert piped_file(command) == expected


def test_kaldi_channels_and_faults(tmp_path):
    samples = noise((2, 8000))
    write_wav(tmp_path / "a.sph", samples, 8000, format="NIST")
    files = {"wav.scp": f"a sph2pipe -f wav -c 2 a.sph |\nb touch {tmp_path}/ran |", "text": "u 007\nv  \nghost boo"}
    write_texts(
        tmp_path / "data", files | {"segments": "u\ta 0.5 -1\nv a 0 0.25 0\nw b 0 1\nx c 0 1\ny a 0,5 1\nu a 0 1"}
    )
    corpus = wf.Corpus.open(tmp_path / "data", on_error="skip", audio_root=tmp_path)
    assert corpus.table["text"].to_pylist() == ["007", ""]
    for each in (corpus, corpus.pack(tmp_path / "pack")):
        np.testing.assert_equal([each.audio(0), each.audio(1)], [samples[1:, 4000:], samples[:1, :2000]])
    places = [(problem.file.rpartition("/")[2], problem.line) for problem in corpus.problems]
    assert places == [("segments", 6), ("text", 3), ("wav.scp", 2), ("segments", 4), ("segments", 5)]
    assert not (tmp_path / "ran").exists()
    with refused("5 of 7 rows", "max_skipped=0.5"):
        wf.Corpus.open(tmp_path / "data", on_error="skip", audio_root=tmp_path, max_skipped=0.5)


def test_manifests_that_lhotse_writes(tmp_path):
    recording = lhotse.Recording.from_file(write_wav(tmp_path / "a.wav", noise((2, 8000)), 8000))
    supervisions = lhotse.SupervisionSet([lhotse.SupervisionSegment("u", "a", 0.25, 0.5, channel=1, text="hi")])
    for split in ("train", "dev"):
        supervisions.to_file(tmp_path / f"x_supervisions_{split}.jsonl.gz")
    lhotse.RecordingSet([recording]).to_file(tmp_path / "x_recordings.jsonl.gz")
    assert columns(tmp_path, "split", "text") == [("dev", "hi"), ("train", "hi")]
    np.testing.assert_array_equal(wf.Corpus.open(tmp_path).audio(0), recording.load_audio(1, 0.25, 0.5))
    cut = recording.to_cut()
    lhotse.CutSet([cut.truncate(offset=0.5), cut.perturb_tempo(1.1), cut.pad(2)]).to_file(tmp_path / "cuts.jsonl")
    corpus = wf.Corpus.open(tmp_path, on_error="skip")
    np.testing.assert_array_equal(corpus.audio(0), recording.load_audio(offset=0.5))
    assert ["transforms" in corpus.problems[0].cause, "mixed cut" in corpus.problems[1].cause] == [True, True]


def test_hugging_face_parquet_and_audio_folders(tmp_path):
    content = write_wav(tmp_path / "folder/train/a.wav", noise(50)).read_bytes()
    write_texts(tmp_path, {"folder/train/metadata.csv": "file_name,transcription\na.wav,hi"})
    assert columns(tmp_path / "folder", "split", "text") == [("train", "hi")]
    features = datasets.Features(
        {
            "audio": datasets.Audio(),
            "Sentence": datasets.Value("string"),
            "label": datasets.ClassLabel(names=["no", "yes"]),
        }
    )
    rows = [
        {"audio": {"bytes": content, "path": "a.wav"}, "Sentence": str(number), "label": number % 2}
        for number in range(5)
    ]
    (tmp_path / "data").mkdir()
    pq.write_table(
        pa.Table.from_pylist(rows, features.arrow_schema), tmp_path / "data/validation-00000.parquet", row_group_size=2
    )
    assert columns(tmp_path / "data", "id", "text", "label")[3] == ("dev/3", "3", "yes")
    np.testing.assert_array_equal(wf.Corpus.open(tmp_path / "data").audio(4, 7), noise((1, 50))[:, 7:])
    pq.write_table(pa.table({"audio_path": ["folder/train/a.wav"], "text": ["hi"]}), tmp_path / "list.parquet")
    assert columns(tmp_path / "list.parquet", "text", "frames") == [("hi", 50)]


def test_webdataset(tmp_path):
    members = {
        "x/a.flac": write_wav(tmp_path / "a.flac", noise(50)).read_bytes(),
        "x/a.cls": b"3",
        "x/._a.flac": b"junk",
    }
    members |= {
        "x/a.json": json.dumps({"transcript": "hi", "speaker_id": 7}).encode(),
        "b.flac": members["x/a.flac"],
        "b.txt": b"007\n",
    }
    (tmp_path / "a.flac").unlink()
    with tarfile.open(path := tmp_path / "train-0.tar", "w") as tar:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    assert columns(tmp_path, "id", "text", "speaker", "label", "split") == [
        ("x/a", "hi", "7", 3, "train"),
        ("b", "007", None, None, "train"),
    ]
    np.testing.assert_array_equal(wf.Corpus.open(path).audio(1), noise((1, 50)))
    whole = path.read_bytes()
    for size in (0, 600, 1024, 4096):
        path.write_bytes(whole[:size])
        with refused("train-0.tar", "damaged"):
            wf.Corpus.open(path)


def test_names_spelt_otherwise_on_disk(tmp_path):
    write_wav(tmp_path / unicodedata.normalize("NFD", "Zoë/café.WAV"), noise(50))
    write_texts(tmp_path, {"list.csv": "path,text\nzoë\\café.wav,hi"})
    assert columns(tmp_path / "list.csv", "id", "frames") == [("café", 50)]
    folder = write_corpus(tmp_path / "lj", [60, 70])
    (folder / "wavs/c1.wav").rename(folder / "wavs/c1.flac")
    assert columns(folder, "frames") == [(60,), (70,)]


def test_a_manifest_is_never_passed_over_in_silence(tmp_path):
    write_wav(tmp_path / "a.wav", noise(50))
    (tmp_path / "test.csv").write_text("path,text\na.wav,hi", "utf-16")
    with refused("test.csv:1", "encoding"):
        wf.Corpus.open(tmp_path)
    (tmp_path / "test.csv").write_text("clip,words\na.wav,hi")
    assert "test.csv" in wf.Corpus.open(tmp_path).problems[0].file
    assert wf.Corpus.open(tmp_path, layout="folder").problems == []


def test_one_odd_clip_or_word_does_not_hide_a_layout(tmp_path):
    for name in ("own/a", "own/b", "wrap/ESC/cat/1", "wrap/ESC/dog/2"):
        write_wav(tmp_path / f"{name}.wav", noise(50))
    write_texts(tmp_path, {"own/b.txt": "hi", "list.txt": "own/a.wav|p225|Hello there"})
    assert (columns(tmp_path / "own", "text"), columns(tmp_path / "wrap", "label")) == ([("hi",)], [("cat",), ("dog",)])
    assert columns(write_corpus(tmp_path / "lj", [9, 9], ["Hello", "Open it, file, and go"]), "id") == [
        ("c0",),
        ("c1",),
    ]
    with refused("one word", "columns="):
        wf.Corpus.open(tmp_path / "list.txt")


def test_lhotse_ids_may_start_anew_in_each_split(tmp_path):
    for split, length in (("test", 800), ("train", 900)):
        recording = lhotse.Recording.from_file(write_wav(tmp_path / f"{split}.wav", noise(length), 8000), "1")
        lhotse.RecordingSet([recording]).to_file(tmp_path / f"recordings_{split}.jsonl")
        supervision = lhotse.SupervisionSegment(split, "1", 0, recording.duration)
        lhotse.SupervisionSet([supervision]).to_file(tmp_path / f"supervisions_{split}.jsonl")
    assert columns(tmp_path, "split", "frames") == [("test", 800), ("train", 900)]
