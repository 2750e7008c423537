"""Telling whether an encoder would change what transcripts say."""

import re
import unicodedata
from typing import NamedTuple

from wavefeed.text.text import Text, garbles_phones, look_up, takes_english

# Words that show a sentence to be English. "was", "is", "to" and the like are common in other languages too.
_ENGLISH = re.compile(
    r"\b(?:the|and|that|this|with|you|your|they|their|there|she|his|him|it|its|our|have|were|been|would|could|"
    r"from|which|what|who|when|not)\b",
    re.IGNORECASE,
)
# English writes these with or without their accents.
_LOANWORD = re.compile(
    "(?:à|après|attaché|blasé|café|canapé|château|cliché|communiqué|coöperat(?:e|ion)|coupé|crème|crêpe|début|décor|"
    "déjà|éclair|élite|entrée|exposé|façade|fête|fiancée?|jalapeño|matinée|mêlée|naïve(?:ly|té)?|née|passé|pâté|"
    "piñata|protégée?|purée|résumé|risqué|rôle|rosé|sauté(?:ed)?|séance|señor(?:a|ita)?|soirée|soufflé|tête|touché|"
    "voilà)s?"
)
# Common words of other languages that often need no accent. None is an English word or a common name.
_NOT_ENGLISH = re.compile(
    r"\b(?:und|ist|nicht|ich|eine[mnr]?|sind|habe|auf|auch|das|der|het|een|niet|ik|zijn|heeft|les|une|dans|avec|nous|"
    r"vous|sont|je|que|una|uma|por|tengo|tiene|che|della|sono|och|att|ikke|jeg|nie|jest|yang|dengan|tidak|saya|itu|"
    r"untuk|ang|mga|kwa|katika|bir)\b"
)
_MARKUP = re.compile(r"<[\w/ -]+>|\[[\w/ -]+\]")  # As in <unk> and [noise].
_WORD = re.compile(r"[^\W\d_]+")
_SPOKEN_SIGNS = frozenset("%&+=@$£€°")
# A fraction or a date, a time, a decimal comma and a minus: 3/4 would become "threefour", and 1,5 "fifteen".
_NUMBER_FORM = re.compile(r"[0-9][/:][0-9]|[0-9],[0-9]{1,2}(?![0-9,])|(?<![\w-])[-−][0-9]")
_SIGN_CATEGORIES = ("Sc", "Sm", "So", "No")  # Currencies, mathematics, other signs, and such numbers as ½ and ².


class Loss(NamedTuple):
    """What happens to one transcript, and the share of a corpus's transcripts in which that is let pass."""

    cause: str
    tolerated_share: float


_FOREIGN = "is not English, and english_cleaners would respell it"
_SURELY_FOREIGN = Loss(_FOREIGN, 0)
_FOREIGN_WORD = Loss(_FOREIGN, 0.01)
_FOREIGN_NAME = Loss(_FOREIGN, 0.25)
_FOREIGN_NUMBER = Loss("is not English, and english_cleaners would read its numbers in English", 0.01)
_MISREAD = Loss("has a sign or a form of number that english_cleaners would misread", 0.01)
_SPOKEN_MARKUP = Loss("has a tag in brackets, which would become a spoken word", 0.01)
_PHONES = Loss("is written in phones, which the cleaners would take for words", 0.01)
_DROPPED_LETTER = Loss("has letters or digits that the alphabet lacks", 0)
_DROPPED_SIGN = Loss("has a sign that is spoken, but that the alphabet lacks", 0.01)


def loss_in(encoder: Text, text: str) -> Loss | None:
    """Case, punctuation and spacing are no loss, and nor is the accent of a loanword or a name in English."""
    if garbles_phones(encoder, text):
        return _PHONES
    if takes_english(encoder) and not text.isascii() and (loss := _respelling(text)):
        return loss
    if takes_english(encoder) and _has_foreign_number(text):
        return _FOREIGN_NUMBER
    _, dropped = look_up(encoder, text)
    if any(tag[0] in dropped for tag in _MARKUP.findall(text)):
        return _SPOKEN_MARKUP
    if any(unicodedata.category(character)[0] in "LMN" for symbol in dropped for character in symbol):
        return _DROPPED_LETTER
    if not _SPOKEN_SIGNS.isdisjoint(dropped):
        return _DROPPED_SIGN
    return _MISREAD if takes_english(encoder) and _is_misread(text) else None


def _is_misread(text: str) -> bool:
    """Signs beyond ASCII are transliterated, as € is to "eur". Only the pound is read out."""
    signs = (each for each in text if not each.isascii() and each != "£")
    return bool(_NUMBER_FORM.search(text)) or any(unicodedata.category(each) in _SIGN_CATEGORIES for each in signs)


def _has_foreign_number(text: str) -> bool:
    return bool(re.search("[0-9]", text) and _NOT_ENGLISH.search(text.lower()) and not _ENGLISH.search(text))


def _respelling(text: str) -> Loss | None:
    words = _WORD.findall(unicodedata.normalize("NFKC", text))
    changed = [word for word in words if not word.isascii() and not _LOANWORD.fullmatch(word.lower())]
    is_english = _ENGLISH.search(text) is not None
    if any(map(_is_in_another_script, changed)):
        return _FOREIGN_WORD if is_english else _SURELY_FOREIGN
    if is_english or not changed:
        return None
    if all(word.istitle() for word in changed):
        return _FOREIGN_NAME
    return _SURELY_FOREIGN if len(changed) > 1 else _FOREIGN_WORD


def _is_in_another_script(word: str) -> bool:
    """One Greek letter is a symbol, as in "2 μm"."""
    scripts = [unicodedata.name(letter, "").partition(" ")[0] for letter in word]
    others = [script for script in scripts if script not in ("LATIN", "MODIFIER")]
    return others not in ([], ["GREEK"])
