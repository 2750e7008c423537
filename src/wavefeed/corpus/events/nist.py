"""NIST's lists of events: RTTM for speakers' turns, CTM for words, and STM for utterances."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers
from wavefeed.corpus.events.marks import NO_CHANNEL, Marks, Reading, bad
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.records import line_blocks
from wavefeed.stores.tables.values import coded, flags

_RTTM_FORM = "SPEAKER recording channel start duration <NA> <NA> speaker"
# Ids and names may hold spaces. Two fields follow the name, or in old files one.
_RTTM_LINE = re.compile(r"SPEAKER (.+?) (\S+) ([-+\d.,eE]+) ([-+\d.,eE]+) ([^\d\s]\S*) (\S+) (.+?)(?: \S+ \S+| \S+)?")
_STM_IGNORED = "ignore_time_segment_in_scoring"


def rttm(source: Source, _reading: Reading) -> Marks:
    numbers, lines = _split_lines(source, 8, _RTTM_FORM)
    is_turn = flags(pc.equal(_field(lines, 0), "SPEAKER"))
    numbers = numbers[is_turn]
    lines = lines if is_turn.all() else lines.filter(is_turn)
    is_odd = flags(pc.greater(pc.list_value_length(lines), 10)) | flags(pc.not_equal(_field(lines, 5), "<NA>"))
    if is_odd.any():
        lines = pa.chunked_array([list(map(_regrouped, lines.to_pylist()))], lines.type)
    recordings, channels, starts, durations, labels = (_field(lines, place) for place in (1, 2, 3, 4, 7))
    return Marks(numbers, starts, durations, labels, recordings, {}, _channels(channels), ends_are_durations=True)


def ctm(source: Source, _reading: Reading) -> Marks:
    numbers, lines = _split_lines(source, 5, "recording channel start duration word")
    recordings, channels, starts, durations, words = (_field(lines, place) for place in range(5))
    sixth = pc.binary_join(pc.list_slice(lines, 5, 6), "")
    is_number = pc.match_substring_regex(sixth, r"^(\d+|\d*\.\d+)$")
    values = {"confidence": pc.if_else(is_number, sixth, None).cast(pa.float64())} if flags(is_number).any() else {}
    return Marks(numbers, starts, durations, words, recordings, values, _channels(channels), ends_are_durations=True)


def stm(source: Source, reading: Reading) -> Marks:
    """The labels are the texts, or under the name `speakers` those."""
    numbers, lines = _split_lines(source, 5, "recording channel speaker start end text")
    words = pc.replace_substring_regex(
        pc.binary_join(pc.list_slice(lines, 5), " "), r"^<[^ ]*,[^ ]*>( |$)|^<(?i:o|NA)>( |$)", ""
    )
    is_kept: Flags = ~flags(pc.equal(pc.utf8_lower(words), _STM_IGNORED))
    recordings, channels, speakers, starts, ends = (_field(lines, place).filter(is_kept) for place in range(5))
    labels = speakers if (reading.tier or reading.name) in ("speaker", "speakers") else words.filter(is_kept)
    return Marks(numbers[is_kept], starts, ends, labels, recordings, {}, _channels(channels))


def _split_lines(source: Source, fewest: int, form: str) -> tuple[Integers, pa.ChunkedArray]:
    """The numbers and fields of the lines that are not blank and no comments."""
    blocks = [block for _, block in line_blocks(source, source.path)]
    lines = pc.ascii_trim_whitespace(pa.chunked_array(blocks, pa.string()))
    is_comment = flags(pc.starts_with(lines, ";;")) | flags(pc.starts_with(lines, "#"))
    is_kept = ~is_comment & flags(pc.not_equal(lines, ""))
    numbers = np.flatnonzero(is_kept) + 1
    fields = pc.ascii_split_whitespace(lines.filter(is_kept))
    for number in numbers[flags(pc.less(pc.list_value_length(fields), fewest))][:1].tolist():
        raise bad(source.path, number, f"should read `{form}`. Mend the line.")
    return numbers, fields


def _field(lines: pa.ChunkedArray, place: int) -> pa.ChunkedArray:
    return pc.list_element(lines, place)


def _regrouped(fields: list[str]) -> list[str]:
    """With the words of an id or a name as one field."""
    found = _RTTM_LINE.fullmatch(" ".join(fields))
    return ["SPEAKER", *found.groups()] if found else fields


def _channels(written: pa.ChunkedArray) -> Integers:
    """Files that give every line one number mean nothing by it. Lhotse counts channels from 0, and NIST from 1."""
    codes, names = coded(written)
    known = {"A": 0, "B": 1}
    if len(names) > 1:
        known |= {name: int(name) - ("0" not in names) for name in names if re.fullmatch(r"\d{1,9}", name)}
    return np.array([known.get(name, NO_CHANNEL) for name in names], np.int64)[codes]
