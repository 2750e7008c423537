"""Mozilla Common Voice, in every generation of its header."""

import functools
from collections.abc import Iterator
from pathlib import Path

from wavefeed.errors import WavefeedError, suggestion
from wavefeed.layouts import delimited
from wavefeed.layouts.layout import Layout, Row, Source, canonical_split

_USUAL_LISTS = ("train", "dev", "test")
_COUNTS = ("up_votes", "down_votes")


class CommonVoice(Layout):
    name = "commonvoice"

    def recognises(self, source: Source) -> bool:
        path, text = _theirs(source)["path"], _theirs(source)["text"]

        def suits(manifest: Path, names: list[str]) -> bool:
            own_marks = "up_votes" in names or (manifest.parent / "clips").is_dir()
            return path in names and ("sentence" in names or text in names) and own_marks

        manifests = source.files("*.tsv") if source.path.is_dir() else [source.path]
        return any(delimited.find_header(source, each, functools.partial(suits, each)) for each in manifests)

    def rows(self, source: Source) -> Iterator[Row]:
        for manifest in _manifests(source):
            yield from _rows(source, manifest)


def _manifests(source: Source) -> list[Path]:
    if not source.path.is_dir():
        return [source.path]
    lists = {canonical_split(file.stem): file for file in source.files("*.tsv")}
    usual = [name for name in _USUAL_LISTS if name in lists] or (list(lists) if len(lists) == 1 else ["validated"])
    names = [source.split] if source.split else usual
    if names[0] not in lists:
        remedy = f"Name a list as split=. {suggestion(names[0], lists)}"
        raise WavefeedError(f"{source.path}: has no {names[0]}.tsv. {remedy}")
    return [lists[name] for name in names]


def _rows(source: Source, manifest: Path) -> Iterator[Row]:
    theirs = _theirs(source)
    header = delimited.find_header(source, manifest, lambda names: not set(theirs.values()).isdisjoint(names))
    header = header or delimited.Header(1, "\t", [], quoted=False)
    for ours in ("path", "text", *source.columns):
        if theirs[ours] not in header.names:
            raise WavefeedError(
                f"{manifest}:{header.line}: the header has no column {theirs[ours]!r}. "
                f"Name the one that holds the {ours} in `columns`. {suggestion(theirs[ours], header.names)}"
            )
    for number, record in delimited.records(source, manifest, header, [theirs["path"], theirs["text"]]):
        row = {name: value for name, value in record.items() if name not in theirs.values()}
        row |= {ours: record[name] for ours, name in theirs.items() if name in record}
        counts = {name: row[name].removesuffix(".0") for name in _COUNTS if name in row}
        if not all(count.isdecimal() and len(count) < 10 for count in counts.values() if count):
            source.reject(manifest, number, "has votes that are not whole numbers. Mend them, or any stray separator.")
            continue
        row |= {name: int(count) if count else None for name, count in counts.items()}
        path = source.locate(row["path"], manifest.parent / "clips")
        row["path"] = path if path.suffix else Path(f"{path}.mp3")  # The first release left the suffix out.
        yield {"id": path.stem, "split": manifest.stem, **row, "_origin": (manifest, number)}


def _theirs(source: Source) -> dict[str, str]:
    chosen = {ours: delimited.column_name(name) for ours, name in source.columns.items()}
    return {"path": "path", "text": "sentence", "speaker": "client_id"} | chosen
