"""What goes wrong, in words that a user can act on."""

import difflib
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass

warn = logging.getLogger("wavefeed").warning

# Control characters, those that turn the direction of writing, and the stand-ins for bytes that are no text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line in which a terminal finds nothing to obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class WavefeedError(Exception):
    """Any error that a user can cause. The message names the place, the cause and the remedy."""


class OptionError(WavefeedError):
    """Its arguments are the option, as in `rate` or `rate=8000`, the complaint, and any word that goes before both."""

    @property
    def option(self) -> str:
        """A recipe points at this key's line."""
        return str(self.args[0]).partition("=")[0]

    def __str__(self) -> str:
        return " ".join([*self.args[2:], *self.args[:2]])


@dataclass(frozen=True)
class Problem:
    """One bad item. `file` is the manifest and `line` its line, from 1; with no manifest, the item's own file."""

    file: str
    line: int | None
    cause: str
    id: str | None = None

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}" if self.line is None else f"{self.file}:{self.line}: {self.cause}"

    def error(self) -> WavefeedError:
        return WavefeedError(f'{self} To leave bad items out, use on_error="skip" (--on-error skip).')


class BadFileError(WavefeedError):
    """Its one argument is the `Problem`, for a caller that may skip the file."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    return f"{f'Did you mean {nearest[0]!r}? ' if nearest else ''}Choose from: {', '.join(names)}."
