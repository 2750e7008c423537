"""Which rows of a corpus the annotations' ids name."""

import enum
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers
from wavefeed.corpus.events.marks import Annotations
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES
from wavefeed.errors import BadFileError
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.values import flags, grouped, texts

_SUFFIX = rf"([^/])(?i:{'|'.join(map(re.escape, LISTED_SUFFIXES))})$"


class Rule(enum.IntEnum):
    """In the order in which they are tried."""

    RECORDING = enum.auto()
    FILE = enum.auto()  # The id is the end of the rows' path.
    ID = enum.auto()
    TRACK = enum.auto()
    ENDS_WITH_ID = enum.auto()  # As `audio/a` does for the row `a`.
    FILE_NAME = enum.auto()  # Where no id fits otherwise, as when labels lie at another depth than the audio.


class Pairs(NamedTuple):
    """Annotations by number, ascending, each with a row that it names."""

    numbers: Integers
    rows: Integers

    def kept(self, wanted: Flags) -> "Pairs":
        return Pairs(self.numbers[wanted], self.rows[wanted])

    def firsts(self, count: int) -> Integers:
        """The first row of each of that many annotations, or −1."""
        firsts = np.full(count, -1)
        firsts[self.numbers[::-1]] = self.rows[::-1]
        return firsts


_NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64))


def rows_named(
    clips: Clips, annotations: Annotations, *, by_id_alone: bool, refuses: bool = True
) -> tuple[Integers, Pairs]:
    """Each annotation's Rule, 0 if it names no row, and the pairs. It `refuses` an id that fits several files."""
    written = annotations.heads["recording"]
    names = _without_suffixes(written)
    count = len(annotations)

    def having(column: str) -> Pairs:
        if column not in clips.names or (by_id_alone and column != "id"):
            return _NO_PAIRS
        values = texts(clips.column(column).chunked())
        return _equal(values, written if names is written else pc.if_else(pc.is_in(written, values), written, names))

    found = {Rule.RECORDING: having("recording"), Rule.ID: having("id"), Rule.TRACK: having("track")}
    paths = texts(clips.column("path").chunked())
    codes, is_first = grouped(paths)
    path_codes = codes.astype(np.int64)
    stems = _without_suffixes(paths.filter(is_first))
    stem_codes = grouped(stems)[0][path_codes]
    files = _NO_PAIRS if by_id_alone else _ending_with(stems, path_codes, pc.utf8_ltrim(names, "/"))
    # Parts of a file that have no ids of their own are `a`, `a#2` and so on, and `a` means them all.
    own = found[Rule.ID].firsts(count)[files.numbers]
    files = files.kept((own < 0) | (stem_codes[files.rows] == stem_codes[own]))
    others = files.kept(stem_codes[files.rows] != stem_codes[files.firsts(count)[files.numbers]])
    is_unclear = ~np.isin(others.numbers, np.append(found[Rule.RECORDING].numbers, found[Rule.TRACK].numbers))
    if refuses and is_unclear.any():
        number, row = (int(each[0]) for each in others.kept(is_unclear))
        both = sorted(stems[path_codes[each]].as_py() for each in (files.firsts(count)[number], row))
        cause = f"the id {annotations.recording(number)!r} fits {both[0]} and {both[1]}. Use the corpus's ids."
        raise BadFileError(annotations.problem(number, cause))
    found[Rule.FILE] = files.kept(~np.isin(files.numbers, others.numbers[~is_unclear]))
    rules = np.zeros(count, np.int64)
    chosen = []

    def choose(rule: Rule, pairs: Pairs) -> None:
        chosen.append(pairs.kept(rules[pairs.numbers] == 0))
        rules[chosen[-1].numbers] = rule

    for rule in sorted(found):
        choose(rule, found[rule])
    endings = pc.if_else(rules == 0, names, None)
    while flags(has_folder := pc.match_substring(endings, "/")).any():
        endings = pc.replace_substring_regex(pc.if_else(has_folder, endings, None), "^[^/]*/", "", max_replacements=1)
        choose(Rule.ENDS_WITH_ID, _equal(texts(clips.column("id").chunked()), endings))
    if not rules.any() and not by_id_alone and count:
        theirs, ours = _tails(names, 1), _tails(stems, 1)
        if len(theirs.unique()) == len(names.unique()) and len(ours.unique()) == len(stems.unique()):
            choose(Rule.FILE_NAME, _equal(ours.take(path_codes), theirs))
    numbers, rows = map(np.concatenate, zip(*chosen, strict=True))
    order = numbers.argsort(kind="stable")
    return rules, Pairs(numbers[order], rows[order])


def _equal(values: pa.ChunkedArray, names: pa.ChunkedArray) -> Pairs:
    """Each name with the rows that have it as their value."""
    encoded = values.combine_chunks().dictionary_encode(null_encoding="encode")
    codes = np.asarray(encoded.indices)
    wanted = pc.index_in(names, encoded.dictionary, skip_nulls=True)
    return _sharing(codes, np.asarray(wanted.fill_null(-1)))


def _sharing(row_codes: Integers, wanted: Integers) -> Pairs:
    by_code = Windows(np.bincount(row_codes, minlength=wanted.max(initial=0) + 1))
    pairs = Windows(np.where(wanted < 0, 0, by_code.counts[wanted]))
    numbers, steps = pairs.locate(np.arange(pairs.total))
    return Pairs(numbers, row_codes.argsort(kind="stable")[by_code.firsts(wanted[numbers]) + steps])


def _ending_with(stems: pa.ChunkedArray, path_codes: Integers, names: pa.ChunkedArray) -> Pairs:
    """Each name with the rows whose paths end with it."""
    depths = np.asarray(pc.count_substring(names, "/")) + 1
    found = [_NO_PAIRS]
    for depth in np.unique(depths).tolist():
        tails = _tails(stems, depth).combine_chunks().dictionary_encode()
        wanted = np.where(depths == depth, pc.index_in(names, tails.dictionary).fill_null(-1), -1)
        found.append(_sharing(np.asarray(tails.indices)[path_codes], wanted))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def _tails(paths: pa.ChunkedArray, depth: int) -> pa.ChunkedArray:
    """The last parts of each path."""
    parts = pc.split_pattern(pc.binary_join_element_wise("", paths, "/"), "/", max_splits=depth, reverse=True)
    return pc.binary_join(pc.list_slice(parts, 1), "/")


def _without_suffixes(names: pa.ChunkedArray) -> pa.ChunkedArray:
    if not flags(pc.match_substring(names, ".")).any() and not flags(pc.match_substring(names, "\\")).any():
        return names
    names = pc.replace_substring(names, "\\", "/")
    usual = "." + names[0].as_py().rpartition(".")[2]
    if usual in LISTED_SUFFIXES and flags(pc.ends_with(names, usual)).all():  # Far quicker than the pattern.
        return pc.binary_slice(names.cast(pa.binary()), 0, -len(usual)).cast(pa.string())
    return pc.replace_substring_regex(names, _SUFFIX, r"\1")
