"""Numbers in English words, read as Tacotron 2 reads them."""

import re

_SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = (
    *("", " thousand", " million", " billion", " trillion", " quadrillion", " quintillion"),
    *(" sextillion", " septillion", " octillion", " nonillion", " decillion"),
)
_IRREGULAR_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}


def spell_numbers(text: str) -> str:
    """Replace every run of ASCII digits by words."""
    if not re.search(r"[0-9]", text):
        return text
    text = re.sub(r"(?<=[0-9]),+(?=[0-9])", "", text)
    text = re.sub(r"£([0-9]+)", lambda found: _counted(found[1], "pound"), text)
    text = re.sub(r"\$([0-9.]*[0-9])", lambda found: _dollars(found[1]), text)
    text = re.sub(r"(?<![0-9])([0-9]+)\.([0-9]+)", r"\1 point \2", text)
    text = re.sub(r"(?<![0-9])([0-9]+)(?:st|nd|rd|th)", lambda found: _ordinal(found[1]), text)
    return re.sub(r"[0-9]+", lambda found: _year_or_cardinal(found[0]), text)


def _counted(digits: str, unit: str) -> str:
    return f"{digits} {unit}" if digits.lstrip("0") == "1" else f"{digits} {unit}s"


def _dollars(amount: str) -> str:
    dollars, _, fraction = amount.partition(".")
    cents = fraction.rstrip("0").ljust(2, "0")
    if "." in fraction:
        return f"{amount} dollars"
    if len(cents) > 2:  # Finer than cents.
        return f"{dollars or 0}.{fraction} dollars"
    parts = [_counted(digits, unit) for digits, unit in ((dollars, "dollar"), (cents, "cent")) if digits.strip("0")]
    return ", ".join(parts) or "zero dollars"


def _year_or_cardinal(digits: str) -> str:
    significant = digits.lstrip("0")
    if len(significant) != 4 or not 1000 < int(significant) < 3000 or 2000 <= int(significant) < 2010:
        return _cardinal(digits, " ")
    century, year = divmod(int(significant), 100)
    if year == 0:
        return f"{_below_hundred(century)} hundred"
    return f"{_below_hundred(century)} {'oh ' if year < 10 else ''}{_below_hundred(year)}"


def _ordinal(digits: str) -> str:
    def last_word(found: re.Match[str]) -> str:
        return _IRREGULAR_ORDINALS.get(found[0]) or re.sub("y$", "ie", found[0]) + "th"

    return re.sub(r"[a-z]+$", last_word, _cardinal(digits, " and "))


def _cardinal(digits: str, before_tens: str) -> str:
    significant = digits.lstrip("0")
    if len(significant) > 3 * len(_SCALES):
        return " ".join(_SMALL[int(digit)] for digit in significant)
    words = ""
    for scale in reversed(range(len(_SCALES))):
        hundreds, rest = divmod(int(significant or 0) // 1000**scale % 1000, 100)
        parts = [f"{_SMALL[hundreds]} hundred"] * (hundreds > 0) + [_below_hundred(rest)] * (rest > 0)
        if parts:
            joint = ", " if scale or hundreds else before_tens
            words += (joint if words else "") + before_tens.join(parts) + _SCALES[scale]
    return words or "zero"


def _below_hundred(number: int) -> str:
    if number < len(_SMALL):
        return _SMALL[number]
    tens, units = divmod(number, 10)
    return f"{_TENS[tens]}-{_SMALL[units]}" if units else _TENS[tens]
