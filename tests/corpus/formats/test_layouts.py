import shutil

import pytest
from helpers import noise, refused, write_corpus, write_wav

import wavefeed as wf

CV_HEADERS = [
    "client_id path sentence up_votes down_votes age gender accent",
    "client_id path sentence up_votes down_votes age gender accents variant locale segment",
    "client_id path sentence_id sentence sentence_domain up_votes down_votes age gender accents variant locale segment",
    "sentence new_column client_id path",
]


def contents(corpus, *names):
    return corpus.table.select(["id", "frames", *(names or ["text"])]).to_pylist()


@pytest.fixture
def folder(tmp_path):
    return write_corpus(tmp_path / "corpus", [500, 600, 700], ['He said "go', "Crème\u2028brûlée", "007"])


def write_tsv(path, header, sentences):
    rows = []
    for number, sentence in enumerate(sentences):
        name = f"{path.stem}{number}.mp3"
        write_wav(path.parent / "clips" / name, noise(500), format="WAV")
        known = {"client_id": f"s{number}", "path": name, "sentence": sentence, "up_votes": "2", "sentence_id": "ab1"}
        rows.append([known.get(column, "") for column in header.split()])
    path.write_text("".join("\t".join(row) + "\n" for row in [header.split(), *rows]), "utf-8")
    return path


def test_real_ljspeech_and_its_filelist_agree(shared, ljspeech):
    assert contents(wf.Corpus.open(shared / "data/ljspeech/filelist.txt")) == contents(ljspeech)
    assert len(ljspeech) == 32
    assert contents(ljspeech)[1] == {"id": "LJ001-0002", "frames": 41885, "text": "in being comparatively modern."}


def test_real_common_voice(shared):
    root = shared / "data/commonvoice"
    current = wf.Corpus.open(root / "current/tw")
    assert (len(current), current.classes("split"), current.classes("rate")) == (28, ["test", "train"], [32000])
    assert current.table["text"][1].as_py() == "Ɛnyɛ adammɔ."
    assert [len(wf.Corpus.open(root / "current/tw", split=name)) for name in ("validation", "other")] == [0, 2]
    old = wf.Corpus.open(root / "old/en")
    assert (len(old), old.table["text"][4].as_py()) == (20, '"Thank you," said the boy.')
    with refused("en_with_locale_segment.tsv:2:", "common_voice_en_20005954.mp3 does not exist"):
        wf.Corpus.open(root / "tsv_only/en_with_locale_segment.tsv")


@pytest.mark.parametrize("header", CV_HEADERS)
def test_common_voice_columns_are_found_by_name_and_quotes_are_kept(tmp_path, header):
    written = ['"An open quote', "plain", '"Wholly quoted."', '"""Old"" style"']
    corpus = wf.Corpus.open(write_tsv(tmp_path / "train.tsv", header, written))
    assert corpus.table["text"].to_pylist() == [*written[:3], '"Old" style']
    assert corpus.table["speaker"].to_pylist() == ["s0", "s1", "s2", "s3"]


def test_common_voice_splits(tmp_path):
    for name, count in (("train", 3), ("dev", 2), ("test", 1), ("validated", 4)):
        write_tsv(tmp_path / f"{name}.tsv", CV_HEADERS[0], ["a"] * count)
    assert wf.Corpus.open(tmp_path).table["split"].to_pylist() == ["train"] * 3 + ["dev"] * 2 + ["test"]
    assert [len(wf.Corpus.open(tmp_path, split=name)) for name in ("dev", "valid", "validated")] == [2, 2, 4]
    with refused("Did you mean 'train'"):
        wf.Corpus.open(tmp_path, split="trian")
    with refused("several splits: dev, test, train"):
        wf.Speech(tmp_path)


@pytest.mark.parametrize("sentence", ["a\tb", "a\nb"])
def test_a_stray_separator_in_common_voice_is_refused(tmp_path, sentence):
    with refused("train.tsv:"):
        wf.Corpus.open(write_tsv(tmp_path / "train.tsv", CV_HEADERS[0], ["fine", sentence]))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace("|", " | "),
    ],
)
@pytest.mark.parametrize("line", ["{id}|{text}|{text}", "{id}|{text}", "{id}|{text}|", "wavs/{id}.wav|{text}"])
def test_lists_as_people_save_them(folder, change, line):
    clean = contents(wf.Corpus.open(folder))
    assert [row["text"] for row in clean] == ['He said "go', "Crème\u2028brûlée", "007"]
    (folder / "metadata.csv").write_bytes(change("".join(line.format(**row) + "\n" for row in clean)).encode())
    assert contents(wf.Corpus.open(folder)) == clean


def test_ljspeech_takes_the_normalised_text(folder):
    (folder / "metadata.csv").write_text("c0|In 1455|In fourteen fifty-five\n")
    assert contents(wf.Corpus.open(folder), "text", "raw_text")[0].items() >= {
        ("text", "In fourteen fifty-five"),
        ("raw_text", "In 1455"),
    }
    assert wf.Corpus.open(folder, columns={"text": 1}).table["text"].to_pylist() == ["In 1455"]


@pytest.mark.parametrize("line", ["wavs/c0.wav|17|hello\n", "c0|17|hello\n"])
def test_named_fields(folder, line):
    (folder / "list.txt").write_text(line)
    corpus = wf.Corpus.open(folder / "list.txt", columns={"speaker": 1, "text": 2})
    assert contents(corpus, "text", "speaker") == [{"id": "c0", "frames": 500, "text": "hello", "speaker": "17"}]


@pytest.mark.parametrize("line", ["wavs/c0.wav|17|hello\n", "c0|hello|17\n"])
def test_speaker_ids_are_not_taken_for_text(folder, line):
    (folder / "list.txt").write_text(line)
    with refused("list.txt", "whole number", 'columns={"path": 0, "speaker": 1, "text": 2}'):
        wf.Corpus.open(folder / "list.txt")


def test_ids_do_not_depend_on_the_location(folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "elsewhere")
    for place in (folder, moved):
        (tmp_path / "list.txt").write_text(f"{place}/wavs/c0.wav|a\n{place}/wavs/c1.wav|b\n{place}/wavs/c0.wav|c\n")
        assert wf.Corpus.open(tmp_path / "list.txt").table["id"].to_pylist() == ["c0", "c1", "c0#2"]
    (tmp_path / "list.txt").write_text("c2.wav|a\n")
    assert contents(wf.Corpus.open(tmp_path / "list.txt", audio_root=moved / "wavs"))[0]["frames"] == 700


def test_bad_lines_are_named_or_skipped(folder):
    (folder / "wavs/c1.wav").write_bytes(b"RIFF junk")
    (folder / "list.txt").write_text("wavs/c0.wav|a\n\nwavs/c1.wav|b\nwavs/gone.wav|c\nwavs/c2.wav\n")
    with refused("list.txt:5:", "no text field", 'on_error="skip"'):
        wf.Corpus.open(folder / "list.txt")
    with refused("metadata.csv:2:", "c1.wav is damaged"):
        wf.Corpus.open(folder)
    corpus = wf.Corpus.open(folder / "list.txt", on_error="skip")
    assert corpus.table["id"].to_pylist() == ["c0"]
    assert sorted((problem.line, problem.id) for problem in corpus.problems) == [(3, "c1"), (4, "gone"), (5, None)]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_another_encoding_is_named_and_can_be_given(folder, encoding, line):
    (folder / "metadata.csv").write_text("c0|plain\nc1|Crème\n", encoding)
    with refused(f"metadata.csv:{line}:", "encoding="):
        wf.Corpus.open(folder)
    assert wf.Corpus.open(folder, encoding=encoding).table["text"][1].as_py() == "Crème"


def test_a_plain_folder(tmp_path):
    for name in ("b/é.WAV", "a.wav", "a.flac", "b/._é.wav", ".hidden/c.wav"):
        write_wav(tmp_path / "audio" / name, noise(100))
    write_wav(tmp_path / "outside/d.wav", noise(100))
    (tmp_path / "audio/linked").symlink_to(tmp_path / "outside")
    (tmp_path / "audio/b/loop").symlink_to(tmp_path / "audio")
    (tmp_path / "audio/notes.txt").write_text("not audio")
    assert wf.Corpus.open(tmp_path / "audio").table["id"].to_pylist() == ["a", "a#2", "b/é", "linked/d"]


def test_unusable_paths_and_options(tmp_path, folder):
    with refused("gone", "cannot be opened"):
        wf.Corpus.open(tmp_path / "gone")
    (tmp_path / "empty").mkdir()
    with refused("empty", "holds no known manifest", ".wav"):
        wf.Corpus.open(tmp_path / "empty")
    (tmp_path / "notes.txt").write_text("some words\n")
    with refused("notes.txt:1:", "no known layout"):
        wf.Corpus.open(tmp_path / "notes.txt")
    with refused("Did you mean 'ljspeech'"):
        wf.Corpus.open(folder, layout="ljspech")
    with refused("has no split 'train'"):
        wf.Corpus.open(folder, split="train")


def test_a_users_layout(folder):
    @wf.register
    class Semicolons(wf.Layout):
        name = "semicolons"

        def recognises(self, source):
            return source.path.suffix == ".semi"

        def rows(self, source):
            for number, line in source.lines(source.path):
                text, path = line.split(";")
                yield {"path": source.locate(path, source.path.parent), "text": text, "_origin": (source.path, number)}

    (folder / "a.semi").write_text("one|two;wavs/c1.wav\nthree;gone.wav\n")
    corpus = wf.Corpus.open(folder / "a.semi", on_error="skip")
    assert contents(corpus) == [{"id": "wavs/c1", "frames": 600, "text": "one|two"}]
    assert corpus.problems[0].line == 2


def test_a_field_never_stands_in_for_another(tmp_path):
    write_corpus(tmp_path, [900, 900])
    (tmp_path / "metadata.csv").write_text("c0|ana|hello|\nc1|bob")
    with refused("metadata.csv:2", "no text field"):
        wf.Corpus.open(tmp_path, columns={"speaker": 1, "text": 2})
    assert wf.Corpus.open(tmp_path).table["text"].to_pylist() == ["hello", "bob"]
    (tmp_path / "list.txt").write_text("wavs/c0.wav|one\nwavs/c1.wav|two | three\nwavs/c0.wav|four|")
    with refused("list.txt:2", "extra |"):
        wf.Corpus.open(tmp_path / "list.txt")


def test_sound_with_a_rare_suffix_is_read_or_named(tmp_path):
    write_wav(tmp_path / "a.wav", noise(800))
    write_wav(tmp_path / "b.wav", noise(800)).rename(tmp_path / "b.m4b")
    (tmp_path / "c.wma").write_bytes(bytes(range(256)))
    with refused("c.wma", "convert"):
        wf.Corpus.open(tmp_path)
    assert wf.Corpus.open(tmp_path, on_error="skip").table["id"].to_pylist() == ["a", "b"]
