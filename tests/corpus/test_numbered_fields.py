"""Quotes in side tables that have no header."""

import csv

import pytest
from helpers import noise, write_wav

import wavefeed as wf


@pytest.fixture
def corpus(tmp_path):
    for name in "abcde":
        write_wav(tmp_path / "clips" / f"{name}.wav", noise(300))
    return wf.Corpus.open(tmp_path / "clips")


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("after", [[], ["ana"]])
@pytest.mark.parametrize("text", ["two\nlines", "a gap\n\nbetween", 'say "hi"\nagain', "one{separator}field"])
def test_a_field_that_a_spreadsheet_quotes_stays_whole(corpus, tmp_path, separator, after, text):
    texts = ["first", text.format(separator=separator), "third", "fourth", "fifth"]
    with (tmp_path / "texts.csv").open("w", newline="") as out:
        rows = ([name, each, *after] for name, each in zip("abcde", texts, strict=True))
        csv.writer(out, delimiter=separator).writerows(rows)
    assert corpus.with_table(tmp_path / "texts.csv", columns={"text": 1}).table["text"].to_pylist() == texts


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("after", [[], ['ana"']])
def test_speech_that_opens_in_one_row_and_closes_in_another_keeps_its_rows(corpus, tmp_path, separator, after):
    texts = ["first", '"Come in,', "she said,", 'and sit."', "fifth"]
    lines = [separator.join([name, each, *after]) for name, each in zip("abcde", texts, strict=True)]
    (tmp_path / "texts.txt").write_text("\n".join(lines))
    assert corpus.with_table(tmp_path / "texts.txt", columns={"text": 1}).table["text"].to_pylist() == texts


@pytest.mark.parametrize("separator", ",;")
def test_such_speech_swallows_no_row_of_a_csv(corpus, tmp_path, separator):
    texts = ["first", '"Come in', "she said", 'and sit."', "fifth"]
    (tmp_path / "texts.csv").write_text("\n".join(map(separator.join, zip("abcde", texts, strict=True))))
    assert corpus.with_table(tmp_path / "texts.csv", columns={"text": 1}).table["text"].to_pylist()[2:] == texts[2:]
