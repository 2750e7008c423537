"""fairseq's manifests for wav2vec and HuBERT: a root folder, then `path<TAB>frames`, with texts in a file beside it."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.formats.table import splits_of_each
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.corpus.parsing.listing import Listing, located
from wavefeed.corpus.parsing.records import ZIPPED, Records, are_zipped, line_blocks, trimmed
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.values import filled, flags, repeated

_ROW = r"^[^\t]+\t *\d+(\.0)?$"
_TEXT_SUFFIXES = (".wrd", ".ltr", ".phn")


class Fairseq(Layout):
    name = "fairseq"

    def recognises(self, source: Source) -> bool:
        return bool(_manifests(source))

    def rows(self, source: Source) -> Listing:
        source.refuse_columns("in fairseq's format")
        if not (found := _manifests(source)):
            raise WavefeedError(f"{source.path}: has no TSV of a root folder and then `path<TAB>frames`. Check it.")
        return Listing.joined([_listing(source, *each) for each in splits_of_each(source, found).items()])


def _manifests(source: Source) -> list[Path]:
    def suits(file: Path) -> bool:
        root, row, *_ = [*(line.strip() for _, line in source.first_lines(file)), "", ""]
        path = row.partition("\t")[0].strip().lower()
        is_root = "\t" not in root and not root.lower().endswith(LISTED_SUFFIXES)
        return is_root and bool(re.match(_ROW, row)) and (path.endswith(LISTED_SUFFIXES) or ".zip:" in path)

    return list(filter(suits, source.files("*.tsv") if source.path.is_dir() else [source.path]))


def _lines(source: Source, file: Path) -> pa.ChunkedArray:
    return trimmed(pa.chunked_array([block for _, block in line_blocks(source, file)], pa.string()))


def _listing(source: Source, manifest: Path, split: Row) -> Listing:
    lines = _lines(source, manifest)
    numbers = np.flatnonzero(filled(lines))
    root = lines[numbers[0]].as_py().replace("\\", "/")
    lines = lines.take(numbers[1:])
    paths = trimmed(pc.list_element(pc.split_pattern(lines, "\t"), 0))
    fields = {name: repeated(value, len(lines)) for name, value in split.items()} | {"path": paths}
    source.read_as["path"] = "field 0"
    if file := next(filter(Path.is_file, map(manifest.with_suffix, _TEXT_SUFFIXES)), None):
        fields["text"], source.read_as["text"] = _texts(source, file, manifest, len(lines)), f"*{file.suffix}"
    records = Records(numbers[1:] + 1, fields, {}, [])
    is_odd = ~flags(pc.match_substring_regex(lines, _ROW))
    faults = {"should read: path, a tab, and the number of frames.": is_odd, ZIPPED: are_zipped(paths)}
    records = records.kept(records.reject_where(source, manifest, faults))
    paths = records.fields["path"]
    if not source.audio_root:
        paths = pc.binary_join_element_wise(
            pc.if_else(pc.starts_with(paths, "/"), "", f"{root.rstrip('/')}/"), paths, ""
        )
    return Listing.of_lines(manifest, records.lines, records.fields | {"path": located(source, paths, manifest.parent)})


def _texts(source: Source, file: Path, manifest: Path, count: int) -> pa.ChunkedArray:
    """Only their order ties them to the clips, and an empty line may be an empty text."""
    texts = _lines(source, file)
    is_filled = filled(texts)
    if is_filled.sum() == count:
        texts = texts.filter(is_filled)
    elif len(texts) != count:
        raise WavefeedError(
            f"{file}: has {len(texts)} lines, but {manifest.name} lists {count} clips. Give each clip one line."
        )
    if file.suffix == ".ltr":  # Letters between spaces, and a | after each word.
        texts = trimmed(pc.replace_substring(pc.replace_substring(texts, " ", ""), "|", " "))
    return texts
