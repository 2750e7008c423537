"""Keeping text from being run as a formula when a CSV is opened in a spreadsheet."""

import re

AUDIO_EXPORT_NAME = "wavefeed-audio.json"  # Marks a folder whose CSV we wrote, with a ' before formula-like text.
GUARD_COLUMN = "wavefeed"  # An empty column that says the same of a single CSV. Reading removes the ' again.

_FORMULA = re.compile(r"'*\s*[-+=@]")


def guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
