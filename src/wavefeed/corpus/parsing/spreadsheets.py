"""Keeping text from being run as a formula when a CSV is opened in a spreadsheet."""

import re

AUDIO_EXPORT_NAME = "wavefeed-audio.json"  # Marks a folder whose CSV we wrote, with a ' before formula-like text.
GUARD_COLUMN = "wavefeed"  # An empty column that says the same of a single CSV. Reading removes the ' again.

_FORMULA = re.compile(r"'*\s*[-+=@]")
_PADDED = re.compile(r"\'\"(\s.*|.*\s)\"", re.DOTALL)


def guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def guarded_id(name: str) -> str:
    """Reading trims each field, which would make two ids one."""
    return name if name == name.strip() else f'\'"{name}"'


def unguarded(text: str) -> str:
    if padded := _PADDED.fullmatch(text):
        return padded[1]
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
