"""Columns from the parts of each path, as in `{split}/{speaker}/*/{id}.wav`."""

import os
import re
import unicodedata
from dataclasses import replace

import numpy as np

from wavefeed.corpus.parsing.delimited import TEXT_COLUMNS, as_numbers
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.errors import OptionError, WavefeedError, warn
from wavefeed.stores.tables.tables import CORE_COLUMNS
from wavefeed.stores.tables.values import texts

_MOST_FIELDS = 24
_TOKEN = re.compile(r"(\*\*/?|\*|\{\w*\})")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*?", "{}": "[^/]+?"}


def compiled_pattern(pattern: object) -> re.Pattern[str]:
    """A field takes as little as it can, and never a slash. Case does not matter."""
    if not isinstance(pattern, str) or len(pieces := _TOKEN.split(_usual(pattern))) > 2 * _MOST_FIELDS + 1:
        raise OptionError("pattern", f'must be text such as "{{speaker}}/*.wav", with up to {_MOST_FIELDS} fields.')
    parts: list[str] = []
    for place, piece in enumerate(pieces):
        name = piece[1:-1]
        if place % 2 == 0:
            if "{" in piece or "}" in piece:
                raise OptionError("pattern", f"has {piece!r}. Write a field as a name in braces, as in {{speaker}}.")
            parts.append(re.escape(piece))
        elif piece in _WILDCARDS:
            parts.append(_WILDCARDS[piece])
        elif name in CORE_COLUMNS[1:] or not name.isidentifier():
            raise OptionError("pattern", f"cannot make a column called {name!r}. Choose another name.")
        else:
            parts.append(f"(?P={name})" if piece in pieces[1:place:2] else f"(?P<{name}>[^/]+?)")
    return re.compile("".join(parts), re.IGNORECASE | re.DOTALL)


def with_pattern(source: Source, listing: Listing) -> Listing:
    """The rows whose paths fit it, from the corpus's folder on, with its fields as columns."""
    home = source.audio_root or (source.path if source.path.is_dir() else source.path.parent)
    root = f"{os.path.normpath(home.absolute()).rstrip('/')}/"
    fits = compiled_pattern(source.pattern).fullmatch
    paths = [os.path.normpath(path).removeprefix(root) for path in listing.places["path"].to_pylist()]
    matches = [fits(_usual(path)) for path in paths]
    found = list(filter(None, matches))
    if paths and not found:
        raise WavefeedError(
            f"{source.path}: no file fits the pattern {source.pattern!r}. The first is {paths[0]!r}. "
            "Write the pattern from this folder on, with ** for any folders."
        )
    if others := len(paths) - len(found):
        first = paths[matches.index(None)]
        warn("%s: %d file(s) do not fit the pattern, and were left out. The first: %s", source.path, others, first)
    listing = listing.kept(np.array(list(map(bool, matches)), bool))
    fields = {name: texts([each[name] for each in found]) for name in (found[0].groupdict() if found else ())}
    source.read_as.update(dict.fromkeys(fields, "the pattern"))
    places = listing.places.set_column(0, "id", fields.pop("id")) if "id" in fields else listing.places
    columns = {name: values if name in TEXT_COLUMNS else as_numbers(values) for name, values in fields.items()}
    return replace(listing, places=places, columns=listing.columns | columns)


def _usual(path: str) -> str:
    """macOS spells accents apart."""
    return unicodedata.normalize("NFC", path).removeprefix("./")
