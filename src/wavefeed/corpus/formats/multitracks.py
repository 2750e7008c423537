"""Tracks with a file for each instrument, which their metadata names: Slakh and MoisesDB."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from wavefeed.corpus.formats.stems import TrackFolders
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.walking import files_in, folder_of
from wavefeed.errors import BadFileError, Problem
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.stores.tables.tracks import INSTRUMENT

_SLAKH_FILE, _MOISES_FILE = "metadata.yaml", "data.json"
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # It gives only text, lists and dicts.
_DEEPEST_YAML = 32
_UNREADABLE = (
    BadFileError,
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    yaml.YAMLError,
)
_REMEDY = "Copy it again, or open the folder with the layout `tracks`."


class Slakh(TrackFolders):
    name = "slakh"

    def recognises(self, source: Source) -> bool:
        first = source.first_audio
        if first is None or first == source.path:
            return False
        track = first.parent.parent if first.parent.name == "stems" != source.path.name else first.parent
        return (track / "stems").is_dir() and any(
            "inst_class" in line for _, line in source.first_lines(track / _SLAKH_FILE)
        )

    def rows(self, source: Source) -> Iterator[Row]:
        @functools.cache
        def classes(file: Path) -> dict[str, str] | None:
            try:
                stems = _yaml_of(source.text(file))["stems"]
                return {stem: each["inst_class"].lower().removesuffix(" (continued)") for stem, each in stems.items()}
            except _UNREADABLE as error:
                source.report(_problem(file, "gives no instrument classes", error))
                return None

        for row in super().rows(source):
            if row["path"].parent.name != "stems":
                yield row | {INSTRUMENT: None}
            elif (own := classes(file := row["path"].parent.with_name(_SLAKH_FILE))) is None:
                continue
            elif row["stem"] in own:
                yield row | {INSTRUMENT: own[row["stem"]].replace(" ", "_")}
            else:
                source.report(Problem(str(file), None, f"does not list the stem {row['stem']}. {_REMEDY}"))


class MoisesDb(Layout):
    name = "moisesdb"

    def recognises(self, source: Source) -> bool:
        first = source.first_audio
        if first is None or source.path in (first, first.parent):
            return False
        return any('"stemName"' in line for _, line in source.first_lines(first.parent.with_name(_MOISES_FILE)))

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("MoisesDB")
        by_track: dict[Path, dict[Path, str]] = {}
        for file, name in files_in(source.path, AUDIO_SUFFIXES):
            by_track.setdefault(file.parent.parent, {})[file] = name
        places = source.places_of(
            [_above_track(name) for names in by_track.values() for name in names.values()], is_known=True
        )
        for folder, names in by_track.items():
            try:
                listed = _moises_files(json.loads(source.text(folder / _MOISES_FILE)), folder)
            except _UNREADABLE as error:
                source.report(_problem(folder / _MOISES_FILE, "lists no stems", error))
                continue
            for file in sorted(listed.keys() ^ names.keys()):
                cause = "does not exist. Copy it again." if file in listed else f"is not in {_MOISES_FILE}. Remove it."
                source.report(Problem(str(file), None, cause))
            for file, name in names.items():
                if file in listed:
                    place = places[_above_track(name)]
                    track = "/".join([*place.folders, (folder.name or folder.resolve().name)])
                    yield {"id": name, "path": file, **place.columns(), "track": track, **listed[file]}


def _yaml_of(text: str) -> Any:
    """The loader recurses in C, where deep nesting may overflow the stack and end the process."""
    depth = 0
    for event in yaml.parse(text, _YAML_LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST_YAML:
            raise ValueError(f"it nests over {_DEEPEST_YAML} deep, which is the limit")
    return yaml.load(text, _YAML_LOADER)


def _problem(file: Path, complaint: str, error: Exception) -> Problem:
    line = None
    cause = str(error)
    if isinstance(error, BadFileError):
        problem: Problem = error.args[0]
        return problem
    if isinstance(error, json.JSONDecodeError):
        line, cause = error.lineno, error.msg
    elif isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        line = error.problem_mark.line + 1
        cause = str(error.problem)
    elif isinstance(error, KeyError):
        cause = f"the key {error} is missing"
    elif isinstance(error, TypeError | AttributeError):
        cause = "a value is of the wrong type"
    return Problem(str(file), line, f"{complaint} ({cause:.120}). {_REMEDY}")


def _above_track(name: str) -> str:
    return folder_of(folder_of(folder_of(name)))


def _moises_files(song: Row, folder: Path) -> dict[Path, Row]:
    facts = {name: song.get(name) for name in ("artist", "song", "genre")}
    return {
        folder / stem["stemName"] / f"{each['id']}.{each.get('extension', 'wav')}": {
            "stem": stem["stemName"],
            INSTRUMENT: each.get("trackType") or stem["stemName"],
            "has_bleed": bool(each.get("has_bleed")),
            **facts,
        }
        for stem in song["stems"]
        for each in stem["tracks"]
    }
