"""Tables without a header, whose fields go by their numbers."""

import csv
import re
from pathlib import Path

from wavefeed.corpus.parsing.layout import Source


def numbered_fields(source: Source, file: Path, wanted: int = 0) -> list[tuple[int, list[str]]]:
    """Each line's number and fields. The field numbered `wanted` takes any further spaces, or further commas."""
    lines = list(source.lines(file))
    separator = _separator(file, [line for _, line in lines[:1000]])
    if separator is None:
        split = [line.split(maxsplit=max(wanted, 1)) for _, line in lines]
    elif separator in "\t|":
        split = [line.split(separator) for _, line in lines]
    else:
        split = [next(csv.reader([line], delimiter=separator)) for _, line in lines]
        if wanted and min(map(len, split)) == wanted + 1:
            split = [[*fields[:wanted], separator.join(fields[wanted:])] for fields in split]
    if all(len(field) > 1 and field[0] == field[-1] == '"' for fields in split for field in fields[:1]):
        split = [[field.removeprefix('"').removesuffix('"').replace('""', '"') for field in each] for each in split]
    if not any(fields[-1].strip() for fields in split):  # Each line ends with a separator.
        split = [fields[:-1] for fields in split]
    stripped = ([field.strip() for field in fields] for fields in split)
    return [(number, fields) for (number, _), fields in zip(lines, stripped, strict=True) if any(fields)]


def _separator(file: Path, lines: list[str]) -> str | None:
    """One that most lines have. Texts hold commas, so outside a CSV those must come before any space."""
    patterns = {"\t": r"[^|]*\t", "|": r".*\|", ";": r"[^,]*;", ",": ".*,"}
    if file.suffix.lower() != ".csv":
        patterns |= {";": r"[^\s,]*;", ",": r"\S*,"}
    counts = {mark: sum(bool(re.match(pattern, line)) for line in lines) for mark, pattern in patterns.items()}
    return next((mark for mark, count in counts.items() if 2 * count > len(lines)), None)
