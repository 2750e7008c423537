import time

import pytest
from helpers import noise, write_wav

import wavefeed as wf

IPA = "\xf0\u0259 \u0283\u02c8\u026ap"


@pytest.mark.parametrize(
    ("text", "is_phones"),
    [
        (IPA, True),
        ("HH AH0 L OW1 .", True),
        ("DH AH SH IH P", True),
        ("ni3 hao3", True),
        ("caf\xe9 Stra\xdfe", False),
        ("THE SHIP", False),
        ("B B C", False),
        ("a {K AE1 T}", False),
    ],
)
def test_a_cleaner_that_spells_phones_as_words_asks_once_for_an_alphabet(caplog, text, is_phones):
    encoder = wf.Text()
    for _ in range(2):
        encoder.encode(text)
    assert sum("phonemes" in message and "alphabet" in message for message in caplog.messages) == is_phones


def test_phones_with_spaces_between_them_are_an_alphabet(command, tmp_path):
    assert wf.Text(None, alphabet="HH AH0 L", separator=" ").encode("L AH0") == [3, 2]
    assert wf.Text(None, alphabet="t ts a").encode("tsa t") == [2, 3, 4, 1]
    write_wav(tmp_path / "a.wav", noise(9000))
    (tmp_path / "list.txt").write_text(f"a.wav|{IPA}", "utf-8")
    assert "phones" in [each["kind"] for each in command("scan", "list.txt")["problems"]]
    assert command("scan", "list.txt", "--text", "none", "--alphabet", " ".join(IPA))["problems"] == []


@pytest.mark.parametrize(
    "unit", ["{", "{}", "}{{", " ", "1", "1,", ",", "$.", "1.", "dr.", "\xa3", "\xe9", "AH0 ", "a"]
)
def test_long_runs_take_time_in_proportion(unit):
    started = time.process_time()
    wf.Text().encode(f"1 {unit * (100_000 // len(unit))}x")
    assert time.process_time() - started < 5  # A quadratic search takes minutes.
