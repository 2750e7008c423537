import json

import numpy as np
import pytest
from helpers import noise, refused, write_wav

import wavefeed as wf

TEXTS = ['One, "two"; three', "Grüße"]


@pytest.fixture
def opened(tmp_path):
    for number, name in enumerate(["a.wav", "sub/b é.wav"]):
        write_wav(tmp_path / name, noise(8000, number), 8000)

    def open_manifest(text, name="list.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return wf.Corpus.open(tmp_path / name, **options)

    return open_manifest


def test_deepspeechs_real_csv_files(shared):
    librivox = wf.Corpus.open(shared / "data/deepspeech/librivox").table
    assert (len(librivox), librivox["text"][0].as_py(), librivox["wav_filesize"][0].as_py()) == (
        5,
        "marie sighed",
        57964,
    )
    russian = wf.Corpus.open(shared / "data/deepspeech/russian_sample_data/ru.csv", layout="deepspeech")
    assert russian.table["text"].to_pylist() == ["бедняга ребят на его месте должен был быть я"]


@pytest.mark.parametrize(
    "text",
    [
        'wav_filename,wav_filesize,transcript\na.wav,9,"One, ""two""; three"\nsub/b é.wav,1,Grüße\n',
        '\ufeffWAV Filename , Transcript\r\n\r\na.wav, "One, ""two""; three"\r\n,\r\nsub\\b é.wav , Grüße\r\n\r\n',
        'My recordings;;\nsep=;\ntext;path;\n"One, ""two""; three";a.wav;\nGrüße;sub/b é.wav;',
        'file_name\ttranscription\na.wav\tOne, "two"; three\nsub/b é.wav\tGrüße',
        '"audio"\t"text"\n"a.wav"\t"One, ""two""; three"\n"sub/b é.wav"\t"Grüße"',
        'audio_file|text|speaker_name\na.wav|One, "two"; three|x\nsub/b é.wav|Grüße',
        "\n".join(
            json.dumps({"Audio Path": p, "text": t}) for p, t in zip(["a.wav", "sub/b é.wav"], TEXTS, strict=True)
        ),
    ],
)
def test_a_table_as_users_save_it(opened, text):
    assert opened(text).table.select(["id", "text"]).to_pydict() == {"id": ["a", "sub/b é"], "text": TEXTS}


def test_columns_keep_their_values(opened):
    text = 'clip,words,text,speaker,code,age,score\na.wav,12,x,1,007,30,0.5\na.wav,"two\nlines",y,2,8,,2\n'
    table = opened(text, columns={"path": "Clip", "text": 1}).table
    assert table.drop_columns(["path", "rate", "channels", "frames"]).to_pydict() == {
        "id": ["a", "a#2"],
        "text": ["12", "two\nlines"],
        "speaker": ["1", "2"],
        "code": ["007", "8"],
        "age": [30, None],
        "score": [0.5, 2.0],
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.wav,one, two", "3 fields"),
        ("a.wav", "1 fields"),
        ('a.wav,"never closed', "not valid CSV"),
        (",text", "names no audio file"),
        ("gone.wav,text", "does not exist"),
    ],
)
def test_a_bad_line_is_named_and_costs_no_other(opened, line, cause):
    text = f'path,text\na.wav,first\n{line}\na.wav,third\na.wav,5 foot 2"\n'
    with refused("list.csv:3:", cause):
        opened(text)
    assert opened(text, on_error="skip").table["text"].to_pylist() == ["first", "third", '5 foot 2"']


def test_times_select_a_part(opened):
    lines = [
        {"offset": 0.25, "duration": 0.5},
        {"duration": 0.5},
        {"duration": 0.96},
        {"offset": 0.5, "duration": 0.51},
    ]
    nemo = opened("\n".join(json.dumps({"audio_filepath": "a.wav", **line}) for line in lines), "m.json")
    table = opened("path,start,end,duration\na.wav,0.25,0.75,\na.wav,0,0.5,\na.wav,,,960\na.wav,0.5,,")
    for corpus in (nemo, table):
        for row, part in enumerate([slice(2000, 6000), slice(4000), slice(None), slice(4000, None)]):
            np.testing.assert_array_equal(corpus.audio(row)[0], noise(8000)[part])
    for times, cause in (("2000,6000", "lasts 1.000 s"), ("0.5,0.2", "no part"), ("0:01,0:02", "no number")):
        with refused("list.csv:2:", cause):
            opened(f"path,start,end\na.wav,{times}")


def test_a_folders_manifests_are_its_splits_or_an_error(opened, tmp_path):
    opened("path\na.wav", "corpus-train.csv")
    opened("path\nsub/b é.wav", "Validation.CSV")
    assert wf.Corpus.open(tmp_path).table["split"].to_pylist() == ["dev", "train"]
    opened("path\na.wav", "all.csv")
    with refused("several manifests", "all.csv"):
        wf.Corpus.open(tmp_path)
