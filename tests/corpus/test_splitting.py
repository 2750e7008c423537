"""No recording ends up in two parts of a corpus that is split at random."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import flac_bytes, noise, refused, write_corpus, write_pieces, write_texts, write_wav, write_webdataset

import wavefeed as wf

HALVES = {"train": 0.5, "dev": 0.5}


def ids(corpus):
    return corpus.table["id"].to_pylist()


def assert_apart(corpus, origin_of, **options):
    """`origin_of` tells from an id what must not be shared."""
    for seed in range(4):
        train, dev = (
            {origin_of(name) for name in ids(part)} for part in corpus.split(HALVES, seed=seed, **options).values()
        )
        assert train
        assert dev
        assert not train & dev


@pytest.fixture
def segments(tmp_path):
    """Four overlapping parts of each of six recordings. Speakers pair the recordings up, and change within them."""
    lines = ["id,path,start,end,speaker,text"]
    for number in range(6):
        write_wav(tmp_path / f"talks/r{number}.wav", noise(8000, number), 8000)
        for part in range(4):
            lines.append(f"r{number}_{part},r{number}.wav,{part / 8},{part / 8 + 0.5},s{number // 2}{part},word")
    write_texts(tmp_path, {"talks/all.csv": "\n".join(lines)})
    return wf.Corpus.open(tmp_path / "talks/all.csv")


def recording_of(name):
    return name[:2]


@pytest.mark.parametrize("by", [None, "speaker"])
def test_segments_of_a_file_stay_together_also_in_a_pack(segments, tmp_path, by):
    assert_apart(segments, recording_of, by=by)
    assert_apart(segments.pack(tmp_path / "pack", rate=4000), recording_of, by=by)


def test_a_file_is_one_recording_however_its_path_is_spelt(segments, tmp_path):
    (tmp_path / "link").symlink_to("talks")
    folders = ("talks", "link", "talks/../talks")
    rows = [{"id": f"r{n}_{folder}", "path": f"{tmp_path}/{folder}/r{n}.wav"} for n in range(6) for folder in folders]
    assert_apart(wf.Corpus.open(pa.Table.from_pylist(rows)), recording_of)


def test_a_recording_in_several_files_stays_together(tmp_path):
    write_corpus(tmp_path, [500] * 12)
    corpus = wf.Corpus.open(tmp_path).with_column("recording", np.arange(12) // 3)
    assert_apart(corpus, lambda name: int(name[1:]) // 3)


def test_kaldi_s_segments_stay_together(segments, tmp_path):
    lines = "".join(f"r{n}_{part} r{n} 0.{part} 0.{part + 1}\n" for n in range(6) for part in range(4))
    scp = "".join(f"r{n} {tmp_path}/talks/r{n}.wav\n" for n in range(6))
    write_texts(tmp_path, {"kaldi/wav.scp": scp, "kaldi/segments": lines})
    assert_apart(wf.Corpus.open(tmp_path / "kaldi"), recording_of)


def test_both_microphones_of_an_utterance_stay_together(tmp_path):
    for number in range(8):
        write_texts(tmp_path, {f"txt/p225/p225_{number}.txt": "Hello."})
        for mic in (1, 2):
            write_wav(tmp_path / f"wav48_silence_trimmed/p225/p225_{number}_mic{mic}.wav", noise(500, (number, mic)))
    assert_apart(wf.Corpus.open(tmp_path), lambda name: name.partition("_mic")[0])


def before_marks(name):
    return name.partition("#")[0].partition("@")[0].partition(":")[0]


def test_a_clip_stays_with_its_copies(clips, pack, tmp_path):
    moved = shutil.copytree(clips.table["path"][0].as_py().rpartition("/wavs")[0], tmp_path / "moved")
    for other in (clips, pack, moved):
        assert_apart(clips + other, before_marks)


def test_embedded_clips_are_divided_but_stay_with_their_copies(tmp_path):
    table = pa.table({"audio": [flac_bytes(noise(300, seed)) for seed in range(8)]})
    pq.write_table(table, tmp_path / "a.parquet")
    write_webdataset(tmp_path / "tars", [[300] * 8])
    for number, place in enumerate((table, tmp_path / "a.parquet", tmp_path / "tars")):
        corpus = wf.Corpus.open(place)
        packed = corpus.pack(tmp_path / f"pack{number}")
        assert [len(part) for part in packed.split(HALVES).values()] == [4, 4]
        assert_apart(corpus + packed, before_marks)


def test_exported_copies_and_windows_stay_with_their_clips(tmp_path, command):
    original = wf.Corpus.open(write_corpus(tmp_path / "lj", [9000] * 8))
    write_texts(tmp_path, {"windows.yaml": "corpus: lj\nexcerpts: {seconds: 0.1, views: 3}\n"})
    command("export", "lj", "copy", "--format", "wav", "--augment", "speed")
    command("export", "windows.yaml", "windows", "--format", "wav")
    assert_apart(wf.Corpus.open("windows"), before_marks)
    assert_apart(wf.Corpus.open("windows/audio"), before_marks)
    joined = original + "copy" + "windows"
    assert_apart(joined, before_marks)
    assert_apart(joined.pack("pack"), before_marks)


@pytest.mark.parametrize("file_format", ["wav"])
def test_exported_segments_stay_with_their_recording(segments, command, file_format):
    command("export", "talks/all.csv", "copy", "--format", file_format)
    assert_apart(wf.Corpus.open("copy"), recording_of)


def test_exported_windows_of_notes_stay_with_their_piece(tmp_path, command):
    write_pieces(tmp_path / "midi", [40] * 6)
    write_texts(tmp_path, {"notes.yaml": "corpus: midi\nnotes: {length: 8, step: 4}\n"})
    command("export", "notes.yaml", "windows")
    assert_apart(wf.Corpus.open("windows"), before_marks)


def test_where_nothing_is_shared_the_parts_are_those_of_single_rows(clips, tmp_path):
    """The second corpus has the first one's ids and lengths, but other sounds."""
    for row, length in enumerate(clips.table["frames"].to_pylist()):
        write_wav(tmp_path / f"c{row}.wav", noise(length, 100 + row))
    joined = clips + tmp_path
    assert ids(joined.split(HALVES)["dev"]) == ids(joined.split(HALVES, whole_recordings=False)["dev"])
    assert ids(clips.split({"train": 0.9, "dev": 0.1})["dev"]) == ["c11", "c14", "c15", "c19"]  # As released.


def test_one_recording_is_divided_only_on_request(segments):
    one = segments.filter([name.startswith("r0") for name in ids(segments)])
    with refused("one recording stay together", "whole_recordings=False"):
        one.split(HALVES)
    assert [len(part) for part in one.split(HALVES, whole_recordings=False).values()] == [2, 2]


def test_held_out_clips_are_not_dealt_out_again(tmp_path):
    for number, name in enumerate(("train/a", "train/b", "test/c", "test/d")):
        write_wav(tmp_path / f"{name}.wav", noise(100, number))
    with refused("several splits: test, train", 'split="all"'):
        wf.Corpus.open(tmp_path).split(HALVES)
    assert [len(part) for part in wf.Corpus.open(tmp_path, split="all").split(HALVES).values()] == [2, 2]
