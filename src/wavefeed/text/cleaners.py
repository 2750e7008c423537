"""Tacotron 2's cleaners. Their odd readings stay, because trained models expect them."""

import re
from collections.abc import Callable

from anyascii import anyascii

from wavefeed.text.numbers import spell_numbers

_ABBREVIATIONS = {
    "mrs": "misess",
    "mr": "mister",
    "dr": "doctor",
    "st": "saint",
    "co": "company",
    "jr": "junior",
    "maj": "major",
    "gen": "general",
    "drs": "doctors",
    "rev": "reverend",
    "lt": "lieutenant",
    "hon": "honorable",
    "sgt": "sergeant",
    "capt": "captain",
    "esq": "esquire",
    "ltd": "limited",
    "col": "colonel",
    "ft": "fort",
}


def basic_cleaners(text: str) -> str:
    return re.sub(r"\s{2,}|[^\S ]", " ", text.lower())


def transliteration_cleaners(text: str) -> str:
    return basic_cleaners(_ascii_but_pounds(text).replace("£", "ps"))


def english_cleaners(text: str) -> str:
    text = spell_numbers(_ascii_but_pounds(text).lower()).replace("£", "ps")
    if "." in text:
        for short, word in _ABBREVIATIONS.items():  # In turn: one expansion can remove the next one's boundary.
            if f"{short}." in text:
                text = re.sub(rf"\b{short}\.", word, text)
    return basic_cleaners(text)


def _ascii_but_pounds(text: str) -> str:
    if text.isascii():
        return text
    # Models were trained on Unidecode's spellings, which differ from anyascii's for the long dash and the pound.
    spaced = re.sub(r"\s", " ", text).replace("—", "--")
    return "£".join(anyascii(part) for part in spaced.split("£"))


CLEANERS: dict[str, Callable[[str], str]] = {
    cleaner.__name__: cleaner for cleaner in (basic_cleaners, transliteration_cleaners, english_cleaners)
}
