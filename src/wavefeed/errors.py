"""What goes wrong, in words that a user can act on."""

import contextlib
import difflib
import json
import logging
import numbers
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

# Control characters, those that turn the direction of writing, and the stand-ins for bytes that are no text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_flags: dict[str, str] = {}  # The running command's, by argument. Not a context variable, which threads would miss.


def printable(text: str) -> str:
    """One line in which a terminal finds nothing to obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def warn(message: str, *values: object, logger: str = "wavefeed") -> None:
    texts = (each if isinstance(each, numbers.Number) else printable(str(each)) for each in values)
    logging.getLogger(logger).warning(message, *texts)


@contextlib.contextmanager
def spelt_as_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Meanwhile, `argument` and `OptionError` give these flags in place of Python's names."""
    _flags.update(flags)
    try:
        yield
    finally:
        _flags.clear()


def argument(name: str, value: object = ...) -> str:
    """An argument for a remedy, as the user would write it: `layout="folder"`, or to a command `--layout folder`."""
    if name not in _flags:
        return f"{name}={'' if value is ... else value if value is None else json.dumps(value, ensure_ascii=False)}"
    if isinstance(value, list):
        value = ",".join(value)
    if isinstance(value, Mapping):
        value = ",".join(f"{key}={each}" for key, each in value.items())
    return _flags[name] if value is ... else f"{_flags[name]} {shlex.quote(str(value))}"


class WavefeedError(Exception):
    """Any error that a user can cause. The message names the place, the cause and the remedy."""

    def __str__(self) -> str:
        return "\n".join(map(printable, self._message().split("\n")))

    def _message(self) -> str:
        return super().__str__()


class OptionError(WavefeedError):
    """Its arguments are the option, as in `rate` or `rate=8000`, the complaint, and any word that goes before both."""

    @property
    def option(self) -> str:
        """A recipe points at this key's line."""
        return str(self.args[0]).partition("=")[0]

    def _message(self) -> str:
        written, complaint, *before = self.args
        if self.option in _flags:
            value = written.partition("=")[2].strip("\"',")
            written = argument(self.option, value or ...)
        return " ".join([*before, written, complaint])


@dataclass(frozen=True)
class Problem:
    """One bad item. `file` is the manifest and `line` its line, from 1; with no manifest, the item's own file."""

    file: str
    line: int | None
    cause: str
    id: str | None = None

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return printable(f"{place}: {self.cause}")

    def error(self) -> WavefeedError:
        return WavefeedError(f"{self} To leave bad items out, use {argument('on_error', 'skip')}.")


class BadFileError(WavefeedError):
    """Its one argument is the `Problem`, for a caller that may skip the file."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    return f"{f'Did you mean {nearest[0]!r}? ' if nearest else ''}Choose from: {', '.join(names)}."
