"""Tables with a header, as programs and spreadsheets save them."""

import contextlib
import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from wavefeed.arrays import Flags
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.corpus.parsing.records import Fault, Records, end_to_end, keys_of, line_blocks, trimmed
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.stores.tables.values import WHITESPACE, Values, filled, flags, listed

TEXT_COLUMNS = ("id", "path", "text", "speaker", "split", "track", "stem")  # Never read as numbers.

_SEPARATORS = "\t,;|"
_MOST_TITLE_LINES = 20
MOST_FIELD_LINES = 50  # Of a quoted field in a TSV.
_MOST_REREADINGS = 10  # After each quote that is never closed, the lines that it ran over are read again.
_OWN_KEYS = ("_origin", "_window", "_content", "_decoder", "_any_suffix", "_member")  # A row's private keys.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_COMMA_DECIMAL = re.compile(_DECIMAL.pattern.replace(r"\.", ","))
_SWALLOWED_ROW = re.compile(rf"[\r\n].*(?:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})(?:[\t,;|]|$)", re.I | re.M)


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    quoted: bool  # Whether fields follow CSV's quoting. Those of a plain TSV do not, and may hold a lone quote.


def column_name(written: object) -> str:
    """A column's name, whatever its case and spacing."""
    name = re.sub(r"[\s_-]+", "_", str(written).strip().lower())
    return name[1:] if name in _OWN_KEYS else name


def distinct_names(names: Iterable[str]) -> list[str]:
    """`F0` and `f0` have one `column_name`. The last keeps it, and those before it become `f0_2` and so on."""
    found = list(names)
    taken = set(found)
    if len(taken) == len(found):
        return found
    lasts = {name: place for place, name in enumerate(found)}
    numbers = {name: itertools.count(2) for name in lasts}
    for place, name in enumerate(found):
        while place != lasts[name] and found[place] in taken:
            found[place] = f"{name}_{next(numbers[name])}"
    return found


def under_column_names(record: Row) -> Row:
    return dict(zip(distinct_names(map(column_name, record)), record.values(), strict=True))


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


def records(source: Source, manifest: Path, header: Header, needed: list[str]) -> Records:
    """Fields after the `needed` ones may be missing, as editors strip tabs.

    Arrow parses each line that is one whole record. After a stray quote it would merge rows, so Python takes the rest.
    """
    if repeated := [name for name, count in Counter(header.names).items() if name and count > 1]:
        raise WavefeedError(f"{manifest}:{header.line}: the header has {repeated[0]!r} twice. Rename one.")
    lines = pa.chunked_array([block for _, block in line_blocks(source, manifest)], pa.string())
    is_open = ~flags(pc.match_substring_regex(lines, f"^[{WHITESPACE}]*$"))
    is_open[: header.line] = False
    is_whole = is_open & _are_whole(lines, header)
    odd: dict[int, list[str]] = {}
    faults: list[Fault] = []
    width = len(header.names)
    fewest = 1 + max(map(header.names.index, needed))
    spare = iter(range(_MOST_REREADINGS * len(lines) + 100_000))
    for index in np.flatnonzero(is_open & ~is_whole).tolist():
        if not is_open[index]:
            continue
        try:
            fields, count = _quoted(lines, index, header, spare) if header.quoted else _plain(lines, index, header)
        except csv.Error as error:  # Only this line is lost: reading starts afresh at the next.
            remedy = 'Close the quote, and write a quote within quotes as "".'
            faults.append((index + 1, f"is not valid CSV ({error}). {remedy}"))
            if next(spare, None) is None:
                raise WavefeedError(
                    f"{manifest}:{faults[0][0]}: so many quotes are never closed that the file would be read over "
                    f"{_MOST_REREADINGS} times, which is the limit. {remedy}"
                ) from error
            continue
        is_open[index : index + count] = False
        fields = [field.strip() for field in fields]
        if len(fields) >= fewest and not any(fields[width:]):
            odd[index] = (fields + [""] * width)[:width]
        elif any(fields):
            remedy = "Put quotes round text that holds the separator" if header.quoted else "Remove any stray separator"
            faults.append(
                (index + 1, f"has {len(fields)} fields, but the header has {width}. {remedy} or a line break.")
            )
    is_whole &= is_open
    schema = pa.schema([(str(place), pa.string()) for place in range(width)])
    blocks = (lines if is_whole.all() else lines.filter(is_whole)).chunks
    table = pa.concat_tables(
        [schema.empty_table(), *(_parsed(block, schema, header) for block in blocks if len(block))]
    )
    indices = np.flatnonzero(is_whole)
    if odd:
        table = pa.concat_tables([table, pa.table(list(map(list, zip(*odd.values(), strict=True))), schema=schema)])
        order = (indices := np.r_[indices, list(odd)]).argsort(kind="stable")
        table = table.take(order)
        indices = indices[order]
    is_filled = np.logical_or.reduce([flags(pc.not_equal(column, "")) for column in table.columns])
    named = {name: column for name, column in zip(header.names, table.columns, strict=True) if name}
    return Records(indices + 1, named, {}, faults).kept(is_filled)


def as_numbers(values: Values) -> Values:
    """The column as numbers, if it holds only plain ones. `007` is no plain number. Empty fields become null."""
    if isinstance(values, list):
        if not all(isinstance(value, str | None) and (value or "").isascii() for value in values):
            return values
        strings = pa.chunked_array([values], pa.string())
    elif (strings := values).type != pa.string():
        return values
    if not _all_match(strings[:100], _DECIMAL) or not _all_match(strings, _DECIMAL):
        return values
    strings = pc.if_else(pc.equal(strings, ""), None, strings)
    if strings.null_count == len(strings):
        return values
    return strings.cast(pa.int64() if _all_match(strings, _INTEGER) else pa.float64())


def with_numbers(rows: list[Row], but: set[str]) -> list[Row]:
    """The rows, with `as_numbers` applied to each column."""
    for name in set(keys_of(rows, "The manifest")) - but:
        values: list[Any] = [row.get(name, "") for row in rows]
        if all(isinstance(value, str) for value in values) and (numbers := as_numbers(values)) is not values:
            for row, number in zip(rows, listed(numbers), strict=True):
                row[name] = number
    return rows


def with_points(
    times: dict[str, pa.ChunkedArray], others: dict[str, pa.ChunkedArray], separator: str
) -> dict[str, pa.ChunkedArray]:
    """The columns that have decimal commas, with points. Those of `others` must hold nothing but such numbers.

    `1,500` may be thousands, unless semicolons or another of the times say otherwise.
    """
    sure = r"^\d+,\d+$" if separator == ";" else r"^(0,\d+|\d+,(\d\d?|\d{4,}))$"
    has_commas = any(pc.any(pc.match_substring_regex(each, sure)).as_py() for each in times.values())
    found = dict(times) if has_commas else {}
    has_points = separator != ";" or any(pc.any(pc.match_substring(each, ".")).as_py() for each in times.values())
    if has_commas or not has_points:
        for name, each in others.items():
            if _all_match(each[:100], _COMMA_DECIMAL) and _all_match(each, _COMMA_DECIMAL):
                found[name] = each
    return {
        name: pc.replace_substring_regex(each, r"^(-?\d+),(\d+([eE][-+]?\d+)?)$", r"\1.\2")
        for name, each in found.items()
    }


def seconds_in(values: Values) -> NDArray[np.float64]:
    """NaN where there is no time, and infinity where it is no finite number."""
    if isinstance(values, list) or values.type not in (pa.string(), pa.float64(), pa.int64(), pa.null()):
        return np.array(list(map(_number, listed(values))), np.float64)
    if values.type != pa.string():
        numbers = values.cast(pa.float64())
        return np.where(flags(pc.is_nan(numbers)), np.inf, numbers)
    is_plain = flags(pc.match_substring_regex(values, f"^{_DECIMAL.pattern}$"))
    seconds = np.asarray(pc.if_else(is_plain, values, None).cast(pa.float64())).copy()
    is_odd = filled(values) & ~is_plain
    seconds[is_odd] = seconds_in(values.filter(is_odd).to_pylist())
    return seconds


def _number(time: Any) -> float:
    if time is None or time == "":
        return math.nan
    try:
        return math.inf if math.isnan(seconds := float(time)) else seconds
    except (ValueError, TypeError, OverflowError):
        return math.inf


def _all_match(strings: pa.ChunkedArray, pattern: re.Pattern[str]) -> bool:
    return bool(pc.all(pc.match_substring_regex(strings, f"^(?:{pattern.pattern})?$"), min_count=0).as_py())


def _are_whole(lines: pa.ChunkedArray, header: Header) -> Flags:
    """Which lines have a field for each name, and nothing that Arrow reads otherwise than Python."""
    separator = rf"\x{ord(header.separator):02x}"
    field = rf'(?:"(?:[^"]|"")*"| *(?:[^" {separator}][^{separator}]*)?)' if header.quoted else f"[^{separator}]*"
    is_whole = flags(pc.match_substring_regex(lines, rf"^{separator.join([field] * len(header.names))}\n$"))
    is_whole &= ~flags(pc.starts_with(lines, "\ufeff"))
    if header.quoted:
        return is_whole & flags(pc.less(pc.binary_length(lines), csv.field_size_limit()))
    return is_whole & ~flags(pc.match_substring_regex(lines, f'""|(?:^|{separator})"[^"]*$'))


def _parsed(lines: pa.StringArray, schema: pa.Schema, header: Header) -> pa.Table:
    table = pyarrow.csv.read_csv(
        end_to_end(lines),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=lines.nbytes, column_names=schema.names),
        pyarrow.csv.ParseOptions(delimiter=header.separator, quote_char=header.quoted and '"'),
        pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
    )
    return pa.table(list(map(trimmed, table.columns)), schema=schema)


def _plain(lines: pa.ChunkedArray, index: int, header: Header) -> tuple[list[str], int]:
    """A quote means nothing here, unless it wraps a line break as spreadsheets write it."""
    fields = lines[index].as_py()[:-1].split(header.separator)
    if fields[-1].startswith('"') and fields[-1].count('"') % 2:
        with contextlib.suppress(csv.Error):
            whole, count = _quoted(lines, index, header, iter(range(MOST_FIELD_LINES)))
            if len(whole) == len(header.names) and header.separator not in "".join(whole):
                return whole, count
    return list(map(_unquoted, fields)), 1


def _unquoted(field: str) -> str:
    # Some TSV writers quote as CSV does, others not at all; a doubled quote inside quotes tells them apart.
    wrapped = field.startswith('"') and field.endswith('"') and '""' in field[1:-1]
    return field[1:-1].replace('""', '"') if wrapped else field


def _quoted(lines: pa.ChunkedArray, index: int, header: Header, spare: Iterator[int]) -> tuple[list[str], int]:
    """The record that starts at a line, and how many lines it takes. Each line uses up one of `spare`."""
    rest = (lines[each].as_py() for each, _ in zip(range(index, len(lines)), spare, strict=False))
    return quoted_record(rest, header.separator)


def quoted_record(lines: Iterable[str], separator: str) -> tuple[list[str], int]:
    """The first record by CSV's quoting, and how many lines it takes. Raises csv.Error."""
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    fields = next(reader)
    if reader.line_num > 1 and any(map(_SWALLOWED_ROW.search, fields)):
        raise csv.Error("a quote runs on over later rows")
    return fields, reader.line_num
