"""Mozilla Common Voice, in every generation of its header."""

from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.layout import Layout, Row, Source, canonical_split
from wavefeed.errors import WavefeedError, suggestion

_USUAL_LISTS = ("train", "dev", "test")
_COUNTS = ("up_votes", "down_votes")


class CommonVoice(Layout):
    name = "commonvoice"

    def recognises(self, source: Source) -> bool:
        needed = {_theirs(source)["path"], _theirs(source)["text"]}
        manifests = sorted(source.path.glob("*.tsv")) if source.path.is_dir() else [source.path]
        return any(needed <= set(_header(source.first_line(manifest))) for manifest in manifests)

    def rows(self, source: Source) -> Iterator[Row]:
        for manifest in _manifests(source):
            yield from _rows(source, manifest)


def _manifests(source: Source) -> list[Path]:
    if not source.path.is_dir():
        return [source.path]
    lists = {canonical_split(file.stem): file for file in source.path.glob("*.tsv")}
    names = [source.split] if source.split else [name for name in _USUAL_LISTS if name in lists] or ["validated"]
    if names[0] not in lists:
        raise WavefeedError(
            f"{source.path}: has no {names[0]}.tsv. Name a list as split=. {suggestion(names[0], lists)}"
        )
    return [lists[name] for name in names]


def _rows(source: Source, manifest: Path) -> Iterator[Row]:
    lines = source.lines(manifest)
    header_number, header_line = next(lines, (1, ""))
    header, theirs = _header(header_line), _theirs(source)
    for ours in ("path", "text", *source.columns):
        if theirs[ours] not in header:
            raise WavefeedError(
                f"{manifest}:{header_number}: the header has no column {theirs[ours]!r}. "
                f"Name the one that holds the {ours} in `columns`. {suggestion(theirs[ours], header)}"
            )
    positions = {name: index for index, name in enumerate(header) if name and name not in theirs.values()}
    positions |= {ours: header.index(name) for ours, name in theirs.items() if name in header}
    for number, line in lines:
        fields = [_unquoted(field) for field in line.split("\t")]
        if len(fields) <= max(positions["path"], positions["text"]) or any(fields[len(header) :]):
            cause = f"has {len(fields)} fields, but the header has {len(header)}. Remove any stray tab or line break."
            source.reject(manifest, number, cause)
            continue
        fields += [""] * (len(header) - len(fields))  # Editors strip trailing tabs.
        row: Row = {name: fields[index] for name, index in positions.items()}
        counts = {name: row[name].strip() for name in _COUNTS if name in row}
        if not all(count.isdecimal() for count in counts.values() if count):
            source.reject(manifest, number, "has votes that are not whole numbers. Remove any stray tab.")
            continue
        row |= {name: int(count) if count else None for name, count in counts.items()}
        path = source.locate(row["path"], manifest.parent / "clips")
        row["path"] = path if path.suffix else Path(f"{path}.mp3")  # The first release left the suffix out.
        yield {"id": path.stem, "split": manifest.stem, **row, "_origin": (manifest, number)}


def _theirs(source: Source) -> dict[str, str]:
    chosen = {ours: str(name).strip().lower() for ours, name in source.columns.items()}
    return {"path": "path", "text": "sentence", "speaker": "client_id"} | chosen


def _header(line: str) -> list[str]:
    return [name.strip().lower() for name in line.split("\t")]


def _unquoted(field: str) -> str:
    # Old releases quote as CSV does, new ones not at all; a doubled quote inside quotes tells them apart.
    wrapped = field.startswith('"') and field.endswith('"') and '""' in field[1:-1]
    return field[1:-1].replace('""', '"') if wrapped else field
