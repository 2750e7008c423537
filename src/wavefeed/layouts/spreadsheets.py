"""Keeping text from being run as a formula when a CSV is opened in a spreadsheet."""

import re

AUDIO_EXPORT_NAME = "wavefeed-audio.json"  # Marks the folders in which we guarded the text, and so must unguard it.
GUARD_COLUMN = "wavefeed"  # An empty column that marks a lone CSV likewise.

_FORMULA = re.compile(r"'*\s*[-+=@]")


def guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
