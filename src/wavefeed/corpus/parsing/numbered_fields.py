"""Tables without a header, whose fields go by their numbers."""

import contextlib
import csv
import re
from pathlib import Path

from wavefeed.corpus.parsing.delimited import MOST_FIELD_LINES, quoted_record
from wavefeed.corpus.parsing.layout import Source

Lines = list[tuple[int, str]]


def numbered_fields(source: Source, file: Path, wanted: int = 0) -> list[tuple[int, list[str]]]:
    """Each line's number and fields. The field numbered `wanted` takes any further spaces, or further commas."""
    lines = list(source.lines(file))
    separator = _separator(file, [line for _, line in lines[:1000]])
    wrapping, lines = _wrapping_records(lines, separator) if separator else ({}, lines)
    if separator is None:
        split = [line.split(maxsplit=max(wanted, 1)) for _, line in lines]
    elif separator in "\t|":
        split = [line.split(separator) for _, line in lines]
    else:
        split = [next(csv.reader([line], delimiter=separator)) for _, line in lines]
        if wanted and min(map(len, split), default=0) == wanted + 1:
            split = [[*fields[:wanted], separator.join(fields[wanted:])] for fields in split]
    if all(len(field) > 1 and field[0] == field[-1] == '"' for fields in split for field in fields[:1]):
        split = [[field.removeprefix('"').removesuffix('"').replace('""', '"') for field in each] for each in split]
    records = wrapping | {number: fields for (number, _), fields in zip(lines, split, strict=True)}
    if not any(fields[-1].strip() for fields in records.values()):  # Each line ends with a separator.
        records = {number: fields[:-1] for number, fields in records.items()}
    stripped = ((number, [field.strip() for field in records[number]]) for number in sorted(records))
    return [(number, fields) for number, fields in stripped if any(fields)]


def _wrapping_records(lines: Lines, separator: str) -> tuple[dict[int, list[str]], Lines]:
    """The records whose quotes wrap what splitting each line would cut, by their first line; and the other lines."""
    texts = dict(lines)
    widths = {line.count(separator) + 1 for _, line in lines if separator in line and '"' not in line}
    records = {}
    for number, line in lines:
        is_open = any(field.startswith('"') and field.count('"') % 2 for field in line.split(separator))
        if not is_open or number not in texts:
            continue
        rest = (texts.get(number + ahead, "") + "\n" for ahead in range(MOST_FIELD_LINES))
        with contextlib.suppress(csv.Error):
            fields, count = quoted_record(rest, separator)
            if _wraps(fields, count, separator, widths):
                records[number] = fields
                for ahead in range(count):
                    texts.pop(number + ahead, None)
    return records, list(texts.items())


def _wraps(fields: list[str], line_count: int, separator: str, widths: set[int]) -> bool:
    """A quote may be plain text, as when speech opens in one row and closes in the next."""
    if separator in ",;":
        later_row = re.compile(rf"\n[^\s{separator}]+{separator}\S")  # In prose, a space follows the mark.
        return line_count > 1 and not any(map(later_row.search, fields))
    if line_count > 1:
        return separator not in "".join(fields)
    return len(fields) in widths


def _separator(file: Path, lines: list[str]) -> str | None:
    """One that most lines have. Texts hold commas, so outside a CSV those must come before any space."""
    patterns = {"\t": r"[^|]*\t", "|": r".*\|", ";": r"[^,]*;", ",": ".*,"}
    if file.suffix.lower() != ".csv":
        patterns |= {";": r"[^\s,]*;", ",": r"\S*,"}
    counts = {mark: sum(bool(re.match(pattern, line)) for line in lines) for mark, pattern in patterns.items()}
    return next((mark for mark, count in counts.items() if 2 * count > len(lines)), None)
