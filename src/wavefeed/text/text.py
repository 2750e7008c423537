"""Text to symbol ids and back."""

import itertools
import re
import string
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wavefeed import checks
from wavefeed.errors import OptionError, WavefeedError, warn
from wavefeed.text.cleaners import CLEANERS, english_cleaners, transliteration_cleaners

_VOWELS = ("AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW")
_CONSONANTS = (*"BDFGKLMNPRSTVWYZ", "CH", "DH", "HH", "JH", "NG", "SH", "TH", "ZH")
_PHONES = sorted([*_CONSONANTS, *(vowel + stress for vowel in _VOWELS for stress in ("", "0", "1", "2"))])
_TACOTRON2_ALPHABET = (*"-!'(),.:;? ", *string.ascii_uppercase, *string.ascii_lowercase, *(f"@{p}" for p in _PHONES))
_BRACES = re.compile(r"\{(.+?)\}", re.DOTALL)
_IPA = re.compile("[\u0250-\u02af\u02c8\u02cc\u02d0]")  # Its own letters, and its marks of stress and length.
# Phones that are written apart: ARPAbet's, or syllables with tone numbers.
_SPACED_PHONES = re.compile(rf"(?:(?:{'|'.join(_PHONES)}|[a-z]+[1-5]|sp|sil|spn|[|,.?!])(?:\s+|$)){{2,}}+")
_REPORTING = threading.Lock()

UTF8 = "utf8"

Cleaner = str | Callable[[str], str]


class Text:
    """Cleans text and looks it up in an alphabet. Id 0 is padding and is never emitted.

    Args:
        cleaners: `english_cleaners`, `transliteration_cleaners`, `basic_cleaners`, a `str -> str` callable, a list of
            these to run in order, or None. `utf8` keeps any text as it is: a byte's id is its value plus 1.
        alphabet: Symbols that get the ids from 1 on. The default is Tacotron 2's, with ARPAbet phones in braces.
            A symbol may have several characters, as the phone `tʃ` has; the longest that matches is taken.
            Such symbols may be given as one string, with spaces between them.
        separator: What stands between symbols, such as a space in `HH AH0 L OW1`. It gets no id.

    Attributes:
        symbols: The symbol of each id.
        dropped: How often each character or phone outside the alphabet was met. Each is logged the first time.

    Example:
        >>> text = Text("english_cleaners")
        >>> text.decode(text.encode("Dr. Ito paid £20 for a {K AE1 T}"))
        'doctor ito paid twenty pounds for a {K AE1 T}'
    """

    def __init__(
        self,
        cleaners: Cleaner | Sequence[Cleaner] | None = "english_cleaners",
        *,
        alphabet: Sequence[str] | None = None,
        separator: str | None = None,
    ) -> None:
        listed = [] if cleaners is None else cleaners if isinstance(cleaners, list | tuple) else [cleaners]
        known = CLEANERS | {UTF8: _utf8_bytes}
        self._cleaners = [each if callable(each) else known[checks.choice("cleaner", each, known)] for each in listed]
        self._is_bytes = _utf8_bytes in self._cleaners
        if self._is_bytes:
            if alphabet is not None or _utf8_bytes in self._cleaners[:-1]:
                raise WavefeedError("utf8 makes bytes of the text. List it last, and give no alphabet.")
            alphabet = list(map(chr, range(256)))
        self._has_phones = alphabet is None
        if isinstance(alphabet, str) and alphabet.count(" ") > 1:
            alphabet = alphabet.split() + [" "] * (separator is None)
        self._transliterates = any(CLEANERS[name] in self._cleaners for name in CLEANERS.keys() - {"basic_cleaners"})
        self._warned_of_phones = False
        self.symbols = ("_", *(_TACOTRON2_ALPHABET if alphabet is None else _checked_alphabet(alphabet)))
        self._ids = {symbol: index for index, symbol in enumerate(self.symbols) if index}
        self.dropped: Counter[str] = Counter()
        self._separator = separator
        self._pattern = None
        if separator is not None and (alphabet is None or not isinstance(separator, str) or not separator):
            raise OptionError("separator", "must be text, and needs the alphabet whose symbols it stands between.")
        if alphabet is not None and (longer := sorted((each for each in alphabet if each[1:]), key=len, reverse=True)):
            self._pattern = re.compile("|".join([*map(re.escape, longer), "."]), re.DOTALL)
            named = [cleaner for cleaner in self._cleaners if cleaner in CLEANERS.values()]
            if lost := next((symbol for symbol in longer for cleaner in named if cleaner(symbol) != symbol), None):
                raise OptionError("alphabet", f"has {lost!r}, which the cleaners change. Give cleaners=None.", "The")

    def __len__(self) -> int:
        return len(self.symbols)

    def encode(self, text: str) -> list[int]:
        if not isinstance(text, str):
            raise WavefeedError(f"Text to encode must be a string, not {text!r}.")
        ids, unknown = look_up(self, text)
        if not self._warned_of_phones and garbles_phones(self, text):
            self._report_phones(text)
        if unknown:
            self._report(unknown, text)
        return ids

    def decode(self, ids: Iterable[Any]) -> str:
        """Ids to text, without padding and unknown ids. A run of phones gets one pair of braces."""
        try:
            symbols = [self.symbols[index] for index in map(int, ids) if 0 < index < len(self)]
        except (TypeError, ValueError, RuntimeError) as error:
            raise WavefeedError("decode takes one flat row of ids. For a batch, decode each of its rows.") from error
        if self._is_bytes:
            return "".join(symbols).encode("latin-1").decode(errors="replace")
        if not self._has_phones:
            return (self._separator or "").join(symbols)
        return "".join(
            "{" + " ".join(phone[1:] for phone in run) + "}" if are_phones else "".join(run)
            for are_phones, run in itertools.groupby(symbols, key=lambda symbol: len(symbol) > 1)
        )

    def _fingerprint(self) -> str:
        cleaners = ",".join(map(checks.qualified_name, self._cleaners))
        if self._is_bytes:
            return cleaners
        if self._pattern or self._separator:
            return f"{cleaners} into {list(self.symbols[1:])}, separated by {self._separator!r}"
        return cleaners if self._has_phones else f"{cleaners} into {''.join(self.symbols[1:])!r}"

    def _cleaned(self, text: str) -> str:
        for cleaner in self._cleaners:
            if not isinstance(text := cleaner(text), str):
                raise WavefeedError(f"Cleaner {checks.qualified_name(cleaner)} returned {text!r}. It must return text.")
        return text

    def _split(self, text: str) -> Iterable[str]:
        if self._separator:
            return filter(None, map(str.strip, text.split(self._separator if self._separator != " " else None)))
        return self._pattern.findall(text) if self._pattern else text

    def _report_phones(self, text: str) -> None:
        with _REPORTING:
            is_first = not self._warned_of_phones
            self._warned_of_phones = True
        if is_first:
            remedy = "Give the phones as an alphabet, without a cleaner: Text(None, alphabet=[...])."
            warn("%.60r looks like phonemes, which the cleaner spells as %.60r. %s", text, self._cleaned(text), remedy)

    def _report(self, unknown: list[str], text: str) -> None:
        with _REPORTING:
            new = sorted(set(unknown) - self.dropped.keys())
            self.dropped.update(unknown)
        if new:
            remedy = "To keep such symbols, give Text an alphabet."
            warn("Dropping %s, which the alphabet lacks (first in %.80r). %s", ", ".join(map(repr, new)), text, remedy)


def _utf8_bytes(text: str) -> str:
    """A character for each byte."""
    return text.encode(errors="surrogatepass").decode("latin-1")


def takes_english(encoder: Text) -> bool:
    """Whether its first transliteration is a side effect of reading English, rather than one that was asked for."""
    ascii_cleaners = (each for each in encoder._cleaners if each in (english_cleaners, transliteration_cleaners))
    return next(ascii_cleaners, None) is english_cleaners


def garbles_phones(encoder: Text, text: str) -> bool:
    """Whether the text is written in phones, which the encoder's cleaners would take for words."""
    if not encoder._transliterates:
        return False
    if not text.isascii() and _IPA.search(text):
        return True
    return bool(_SPACED_PHONES.fullmatch(text.strip()) and re.search(r"[A-Z]{2}|\d", text))


def look_up(encoder: Text, text: str) -> tuple[list[int], list[str]]:
    """The text's ids, and its symbols that have none. Unlike `Text.encode`, it neither counts nor logs those."""
    symbols: list[str] = []
    for index, part in enumerate(_split_at_braces(text) if encoder._has_phones else [text]):
        symbols += [f"@{phone}" for phone in part.split()] if index % 2 else encoder._split(encoder._cleaned(part))
    ids = list(filter(None, map(encoder._ids.get, symbols)))
    return ids, [symbol for symbol in symbols if symbol not in encoder._ids] if len(ids) < len(symbols) else []


def _split_at_braces(text: str) -> list[str]:
    """Words and phones in turn. Behind the last `}`, each `{` would start a search to the end."""
    end = text.rfind("}") + 1
    *parts, last = _BRACES.split(text[:end])
    return [*parts, last + text[end:]]


def _checked_alphabet(alphabet: Any) -> Sequence[str]:
    if not isinstance(alphabet, str | list | tuple) or not alphabet:
        raise OptionError("alphabet", f"must be a string or a list of symbols, not {alphabet!r}.", "The")
    for symbol in alphabet:
        if not isinstance(symbol, str) or not symbol:
            raise OptionError("alphabet", f"entry {symbol!r} is not a character or a phone. Remove it.", "The")
    if repeated := [symbol for symbol, count in Counter(alphabet).items() if count > 1]:
        raise OptionError("alphabet", f"has {repeated[0]!r} more than once. List each symbol once.", "The")
    return alphabet
