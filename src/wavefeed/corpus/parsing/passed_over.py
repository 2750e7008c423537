"""Saying which files no layout read, or their texts, labels and splits would be lost without a word."""

import re
from pathlib import Path

import pyarrow as pa

from wavefeed.corpus.parsing.layout import Source
from wavefeed.errors import Problem, argument, warn

_MANIFEST_PATTERNS = ("*.csv", "*.tsv", "*.txt", "*.json", "*.jsonl", "*.parquet", "*.tar")
_ANNOTATION_SUFFIXES = (
    *(".stm", ".ctm", ".rttm", ".srt", ".vtt", ".trn", ".trs", ".eaf", ".cha", ".lab", ".phn", ".wrd", ".jams", ".ann"),
    *(".parquet", ".xlsx"),
)
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml", ".yaml", ".lst", ".list", ".scp", ".data", "")
_MOST_READ, _MOST_NAMED = 50, 5


def note_passed_over(source: Source, places: pa.Table) -> None:
    """A manifest in the folder itself is a problem. Other annotations get one warning."""
    used = {Path(name) for chunk in places["manifest"].chunks if len(chunk) for name in chunk.dictionary.to_pylist()}
    names = [Path(path).stem for path in places["path"][:50].to_pylist()]
    for file in [file for file in source.files(*_MANIFEST_PATTERNS) if file not in used][:20]:
        if file.suffix.lower() in (".csv", ".tsv", ".jsonl"):
            source.text(file)  # Raises if it is in another encoding.
        head = _head(source, file)
        mentions = (re.search(rf"(?<![\w ]){re.escape(name)}(\.\w+\b|[|,;\t])", head) for name in names)
        if not used and not _is_only_a_list(source, file) and (not head or any(mentions)):
            cause = f"may list clips, but was left out. Open it by itself, or give {argument('layout', 'folder')}."
            source.problems.append(Problem(str(file), None, cause))
    if not used and source.some_others:
        _warn_of_annotations(source, {path.rpartition("/")[2].partition(".")[0] for path in places["path"].to_pylist()})


def _warn_of_annotations(source: Source, stems: set[str]) -> None:
    known = {Path(problem.file) for problem in source.problems}
    others = [file for file in source.some_others if file not in known and not _is_only_a_list(source, file)]
    texts = [file for file in others if file.suffix.lower() in _TEXT_SUFFIXES]
    found = [file for file in others if file.suffix.lower() in _ANNOTATION_SUFFIXES]
    found += [file for file in texts if file.name.partition(".")[0] in stems]
    # Plain numbers stand in any text.
    words = {stem for stem in stems if len(stem) > 3 or not stem.isdecimal()}
    for file in [file for file in texts if file.name.partition(".")[0] not in stems][:_MOST_READ]:
        is_prose = file.name.lower().startswith(("readme", "licen"))
        if not is_prose and not words.isdisjoint(re.findall(r"[\w-]+", _head(source, file))):
            found.append(file)
    if found:
        shown = ", ".join(str(file.relative_to(source.path)) for file in found[:_MOST_NAMED])
        warn(
            "%s: was opened as plain audio, without %s%s, which may hold transcripts or labels. Open such a file by "
            "itself, add it as events, or give %s.",
            source.path,
            shown,
            " and others" * (len(found) > _MOST_NAMED),
            argument("layout", "folder"),
        )


def _is_only_a_list(source: Source, file: Path) -> bool:
    """Whether it gave a split, and has no further fields."""
    is_json = file.suffix.lower() == ".json"
    return file in source.read_lists and (is_json or not re.search(r"[\t,;|]", _head(source, file)))


def _head(source: Source, file: Path) -> str:
    return "\n".join(line for _, line in source.first_lines(file))
