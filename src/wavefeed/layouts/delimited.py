"""Tables with a header, as programs and spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wavefeed.errors import WavefeedError
from wavefeed.layouts.layout import Row, Source
from wavefeed.media.decode import AUDIO_SUFFIXES

_SEPARATORS = "\t,;|"
_MOST_TITLE_LINES = 20
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_SWALLOWED_ROW = re.compile(rf"[\r\n].*(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})(?:[\t,;|]|$)", re.I | re.M)


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    quoted: bool  # Whether fields follow CSV's quoting. Those of a plain TSV do not, and may hold a lone quote.


def column_name(written: object) -> str:
    """A column's name, whatever its case and spacing."""
    return re.sub(r"[\s_-]+", "_", str(written).strip().lower())


def find_header(source: Source, manifest: Path, suits: Callable[[list[str]], bool]) -> Header | None:
    """The first of the file's first lines whose names suit."""
    for number, line in itertools.islice(source.first_lines(manifest), _MOST_TITLE_LINES):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            names = [column_name(name.strip().strip('"')) for name in line.split(separator)]
            if suits(names):
                if '"' in line:
                    names = list(map(column_name, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
                if not suits(names):
                    raise WavefeedError(f"{manifest}:{number}: the header's quotes do not pair up. Close them.")
                return Header(number, separator, names, separator in ",;" or '"' in line)
    return None


def records(source: Source, manifest: Path, header: Header, needed: list[str]) -> Iterator[tuple[int, Row]]:
    """Each row's line and its fields by name. Fields after the `needed` ones may be missing, as editors strip tabs."""
    if repeated := [name for name in header.names if name and header.names.count(name) > 1]:
        raise WavefeedError(f"{manifest}:{header.line}: the header has {repeated[0]!r} twice. Rename one.")
    fewest = 1 + max(map(header.names.index, needed))
    for number, fields in _quoted(source, manifest, header) if header.quoted else _plain(source, manifest, header):
        fields = [field.strip() for field in fields]
        if not any(fields):
            continue
        if len(fields) < fewest or any(fields[len(header.names) :]):
            remedy = "Put quotes round text that holds the separator" if header.quoted else "Remove any stray separator"
            cause = f"has {len(fields)} fields, but the header has {len(header.names)}. {remedy} or a line break."
            source.reject(manifest, number, cause)
            continue
        yield number, {name: field for name, field in itertools.zip_longest(header.names, fields, fillvalue="") if name}


def with_numbers(rows: list[Row], but: set[str]) -> list[Row]:
    """The rows, with each column that holds only plain numbers converted. `007` is no plain number."""
    for name in {name for row in rows for name in row} - but:
        values: list[Any] = [row[name] for row in rows if row.get(name, "") != ""]
        if values and all(isinstance(value, str) and _DECIMAL.fullmatch(value) for value in values):
            convert = int if all(map(_INTEGER.fullmatch, values)) else float
            for row in rows:
                row[name] = convert(row[name]) if row.get(name) else None
    return rows


def _plain(source: Source, manifest: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    for number, line in source.lines(manifest):
        if number > header.line:
            yield number, list(map(_unquoted, line.split(header.separator)))


def _unquoted(field: str) -> str:
    # Some TSV writers quote as CSV does, others not at all; a doubled quote inside quotes tells them apart.
    wrapped = field.startswith('"') and field.endswith('"') and '""' in field[1:-1]
    return field[1:-1].replace('""', '"') if wrapped else field


def _quoted(source: Source, manifest: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    lines = source.all_lines(manifest)
    done = header.line
    while done < len(lines):
        rest = (lines[index] + "\n" for index in range(done, len(lines)))
        reader = csv.reader(rest, delimiter=header.separator, strict=True, skipinitialspace=True)
        first = done
        try:
            for fields in reader:
                if first + reader.line_num > done + 1 and any(map(_SWALLOWED_ROW.search, fields)):
                    raise csv.Error("a quote runs on over later rows")
                yield done + 1, fields
                done = first + reader.line_num
        except csv.Error as error:
            done += 1  # Only this line is lost: reading starts afresh at the next.
            remedy = 'Close the quote, and write a quote within quotes as "".'
            source.reject(manifest, done, f"is not valid CSV ({error}). {remedy}")
