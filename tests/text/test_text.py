import json
import re

import inflect
import pytest
from helpers import refused
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.text.cleaners import CLEANERS, english_cleaners

ORACLE = inflect.engine()


def test_matches_tacotron2(shared):
    reference = json.loads((shared / "reference/tacotron2/text.json").read_text("utf-8"))
    text = wf.Text("english_cleaners")
    assert list(text.symbols) == reference["symbols"]
    assert len(text) == 148
    assert len(reference["cases"]) == 80
    for case in reference["cases"]:
        ids = text.encode(case["input"])
        assert text.decode(ids) == case.get("right_sequence_to_text", case["sequence_to_text"])
        if "defect" not in case:
            assert ids == case["sequence"]
        for name in CLEANERS.keys() & case.keys():
            if "defect" not in case or name != "english_cleaners":
                assert CLEANERS[name](case["input"]) == case[name]


_GROUPS = st.lists(st.sampled_from([0, 0, 1, 12, 20, 99, 100, 101, 340, 999]), min_size=1, max_size=12)
NUMBERS = st.integers(0, 10**36 - 1) | _GROUPS.map(lambda groups: int("".join(f"{g:03}" for g in groups)))


@given(NUMBERS.filter(lambda number: not 1000 < number < 3000))
def test_cardinals_match_inflect(number):
    assert english_cleaners(str(number)) == ORACLE.number_to_words(number, andword="")


@given(NUMBERS)
def test_ordinals_match_inflect(number):
    assert english_cleaners(f"{number}th") == ORACLE.number_to_words(ORACLE.ordinal(number))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("£1 or £1,000", "one pound or one thousand pounds"),
        ("the £ sign", "the ps sign"),
        ("$2.5", "two dollars, fifty cents"),
        ("$2.500", "two dollars, fifty cents"),
        ("$3.459", "three point four hundred fifty-nine dollars"),
        ("$,5", "$,five"),
        ("1" + "0" * 36, "one" + " zero" * 36),
        ("mr.st.", "misterst."),
    ],
)
def test_awkward_readings(written, read):
    assert english_cleaners(written) == read


def test_a_number_beyond_pythons_digit_limit_is_read_digit_by_digit():
    assert english_cleaners("$" + "7" * 5000) == "seven " * 5000 + "dollars"


@given(st.text(st.sampled_from("_~{}$£.,019 \nAHstnd") | st.characters(codec="utf-8")))
def test_any_text_encodes_without_the_padding_id(written):
    text = wf.Text()
    ids = text.encode(written)
    assert all(0 < index < 148 for index in ids)
    assert not re.search(r"\d", re.sub(r"\{.*?\}", "", text.decode(ids)))


def test_dropped_symbols_are_counted_and_logged_once(caplog):
    text = wf.Text()
    text.encode("50% & {XX9}")
    text.encode("1%")
    assert text.dropped == {"%": 2, "&": 1, "@XX9": 1}
    assert [record.args[0] for record in caplog.records] == ["'%', '&', '@XX9'"]


def test_custom_alphabet_and_cleaners():
    text = wf.Text(["basic_cleaners", str.strip], alphabet=" ɛɔ_{}ny")
    assert text.encode(" Ɛny  {ɔ}_!") == [2, 7, 8, 1, 5, 3, 6, 4]
    assert text.decode([2, 7, 0, 99, -1, 4]) == "ɛn_"
    assert (len(text), dict(text.dropped)) == (9, {"!": 1})


def test_bad_settings_are_refused():
    with refused("english_cleaner", "Did you mean 'english_cleaners'"):
        wf.Text("english_cleaner")
    with refused("'a' more than once"):
        wf.Text(alphabet="aba")
    with refused("'' is not a character"):
        wf.Text(alphabet=["a", ""])


def test_phones_of_several_characters_match_longest_first():
    text = wf.Text(None, alphabet=["t", "ʃ", "tʃ", "iː", "i", "p", " "])
    assert text.encode("tʃiːp ʃip") == [3, 4, 6, 7, 2, 5, 6]
    assert text.decode(text.encode("tʃiːp ʃip")) == "tʃiːp ʃip"


def test_a_separator_keeps_phones_apart_and_unknown_ones_whole():
    text = wf.Text(None, alphabet=["T", "H", "TH", "AH0"], separator=" ")
    assert text.encode("T H  TH AH0 AH1") == [1, 2, 3, 4]
    assert (text.decode([1, 2, 3]), text.dropped) == ("T H TH", {"AH1": 1})


def test_phones_that_the_cleaners_would_change_are_refused():
    with refused("'AH0'", "cleaners=None"):
        wf.Text(alphabet=["AH0", "T"])
